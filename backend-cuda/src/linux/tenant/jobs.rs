//! Launches jobs, times them on the host, and keeps the proof that a neighbor was running.

use std::collections::VecDeque;

use anyhow::Result;
use fgpu_core::{Arrivals, Interval, Nanos};

use super::session::Session;
use crate::linux::driver::{Event, Stream};

const FIRST_DEPTH: usize = 3;
const MAX_DEPTH: usize = 96;

/// Runs at least one job and returns with the stream drained.
pub fn run(
    arrivals: Arrivals,
    stream: &Stream,
    queue_job: impl Fn() -> Result<()>,
    session: &Session<'_>,
) -> Result<()> {
    let ran = match arrivals {
        Arrivals::BackToBack => back_to_back(stream, queue_job, session),
        Arrivals::Saturating => saturate(stream, queue_job, session),
        _ => Err(anyhow::anyhow!("a card runs no scheduled arrivals")),
    };
    ran.and(stream.synchronize())
}

fn back_to_back(
    stream: &Stream,
    queue_job: impl Fn() -> Result<()>,
    session: &Session<'_>,
) -> Result<()> {
    loop {
        let start = session.now();
        queue_job()?;
        stream.synchronize()?;
        let end = session.now();
        session.record_job(Interval { start, end });
        if !session.goes_on()? {
            return Ok(());
        }
    }
}

/// Keeps several jobs queued. If the newest job that was queued by some moment is seen unfinished
/// at a later one, the stream had work at every moment between them; only such time counts as busy.
fn saturate(
    stream: &Stream,
    queue_job: impl Fn() -> Result<()>,
    session: &Session<'_>,
) -> Result<()> {
    let mut job_start = session.now();
    queue_job()?;
    let mut queued: VecDeque<Event<'_>> = [stream.mark()?].into();
    let mut accounted = session.now();
    let mut depth = FIRST_DEPTH;
    while session.goes_on()? {
        let next = (queued.len() < depth).then(|| queue_job().and_then(|()| stream.mark()));
        let next = next.transpose()?;
        let now = session.now();
        if queued.back().map_or(Ok(true), Event::is_complete)? {
            // The stream may have run dry while the host was away, so queue further ahead.
            depth = MAX_DEPTH.min(depth * 2);
        } else {
            session.record_busy(between(accounted, now));
        }
        accounted = now;
        queued.extend(next);
        while queued.front().map_or(Ok(false), Event::is_complete)? {
            queued.pop_front();
            let end = session.now();
            session.record_job(between(job_start, end));
            job_start = end;
        }
    }
    Ok(())
}

fn between(start: Nanos, end: Nanos) -> Interval {
    Interval { start, end }
}
