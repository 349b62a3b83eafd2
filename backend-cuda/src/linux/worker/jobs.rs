//! Launches jobs, times them on the host, and keeps the proof that a neighbor was running.

use std::collections::VecDeque;

use anyhow::Result;
use fgpu_core::{Arrivals, Interval, Nanos};

use super::run::Run;
use super::yielding::{Backlog, Flag, await_turn};
use crate::linux::driver::{Event, Stream};
use crate::linux::protocol::now;
use crate::linux::runtime::{JobId, PreparedJob, Runtime, Session, StreamId, Submissions};

const FIRST_DEPTH: usize = 3;
const MAX_DEPTH: usize = 96;

/// Runs at least one job.
pub fn back_to_back(runtime: &mut Runtime, job: JobId, run: &Run<'_>) -> Result<()> {
    loop {
        timed_job(runtime, job, run)?;
        if !run.goes_on()? {
            return Ok(());
        }
    }
}

/// Launches each job when it is due. The runtime is free between jobs, so that the server can move
/// or pause the tenant. Returns whether any job ran.
///
/// It never sleeps, since waking would be added to the response times.
pub fn on_schedule(
    session: &Session,
    job: JobId,
    run: &Run<'_>,
    arrivals: &Arrivals,
) -> Result<bool> {
    let (mut jobs, mut flag) = (0, None);
    while run.goes_on()? {
        let (elapsed, raised) = (run.elapsed(), flag.take());
        if elapsed > Nanos(0)
            && arrivals.launch_of(jobs, elapsed) == Some(elapsed)
            && let Some(mut runtime) = session.try_enter_for_work()?
        {
            let urgency = runtime.assignment().urgency;
            flag = urgency.and_then(|_| raised.or_else(|| Flag::of(&runtime)));
            if let Some((flag, urgency)) = flag.as_ref().zip(urgency) {
                let releases = arrivals.releases_from(jobs, &elapsed);
                let backlog = Backlog {
                    flag,
                    urgency,
                    releases,
                    run,
                };
                let start = now();
                (run.gate).record_job(between(start, backlog.run_job(&mut runtime, job)?));
            } else {
                timed_job(&mut runtime, job, run)?;
            }
            jobs += 1;
        } else {
            std::thread::yield_now();
        }
    }
    Ok(jobs > 0)
}

fn timed_job(runtime: &mut Runtime, job: JobId, run: &Run<'_>) -> Result<()> {
    let (job, stream) = (runtime.prepared(job)?, runtime.stream(StreamId::OWN)?);
    let start = now();
    await_turn(runtime);
    let retries = job.run(&stream)?;
    run.gate.record_job(between(start, now()));
    run.gate.record_retries(retries);
    Ok(())
}

/// Like [`back_to_back`], but the stream always has a job queued.
pub fn saturate(runtime: &mut Runtime, job: JobId, run: &Run<'_>) -> Result<()> {
    let (job, stream) = (runtime.prepared(job)?, runtime.stream(StreamId::OWN)?);
    keep_queued(&job, &stream, run).and(stream.synchronize())?;
    job.finish(&stream)
}

/// Keeps several jobs queued. If the newest job that was queued by some moment is seen unfinished
/// at a later one, the stream had work at every moment between them; only such time counts as busy.
fn keep_queued(job: &PreparedJob, stream: &Stream, run: &Run<'_>) -> Result<()> {
    let mut submissions = Submissions::of(job);
    let mut job_start = now();
    job.queue(stream)?;
    let mut queued: VecDeque<Event> = [stream.mark()?].into();
    let mut accounted = now();
    let mut depth = FIRST_DEPTH;
    while run.goes_on()? {
        let next = (queued.len() < depth).then(|| job.queue(stream).and_then(|()| stream.mark()));
        let next = next.transpose()?;
        let checked_at = now();
        if queued.back().map_or(Ok(true), Event::is_complete)? {
            // The stream may have run dry while the host was away, so queue further ahead.
            depth = MAX_DEPTH.min(depth * 2);
        } else {
            run.gate.record_busy(between(accounted, checked_at));
        }
        accounted = checked_at;
        queued.extend(next);
        while queued.front().map_or(Ok(false), Event::is_complete)? {
            queued.pop_front();
            if !submissions.next_completed_a_job()? {
                run.gate.record_retries(1);
                continue;
            }
            let end = now();
            run.gate.record_job(between(job_start, end));
            job_start = end;
        }
    }
    Ok(())
}

fn between(start: Nanos, end: Nanos) -> Interval {
    Interval { start, end }
}
