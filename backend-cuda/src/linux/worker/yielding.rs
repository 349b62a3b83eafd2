//! Runs a worker's jobs under the mechanism `yield`.

use std::time::Duration;

use anyhow::Result;
use fgpu_core::{Nanos, Urgency};

use super::run::Run;
use crate::linux::launch_timer::{LaunchTimer, Runs};
use crate::linux::protocol::now;
use crate::linux::runtime::{JobId, Region, Runtime, StreamId};
use crate::linux::urgency_page::UrgencyPage;

const RUNS: Runs = Runs {
    most: 3,
    time: Duration::from_millis(30),
};

/// Times the launches of `job` for its checkpoints, and makes it ready for all SMs if it may become
/// urgent. The GPU must be quiet.
pub fn prepare(runtime: &mut Runtime, job: JobId, buffer: Region) -> Result<()> {
    let (commands, _) = runtime.commands_of(job)?;
    let times = LaunchTimer::new(runtime, buffer, &commands, RUNS)?.durations(&commands, &[])?;
    runtime.set_times(job, times.into_iter().map(|it| Nanos(it as u64)).collect())?;
    if runtime.assignment().urgency.is_some() {
        runtime.widened(|wide| wide.prepared(job)?.run(&*wide.stream(StreamId::OWN)?))?;
    }
    Ok(())
}

/// A best-effort job's first checkpoint, which is on the host and so costs no launch.
pub fn await_turn(runtime: &Runtime) {
    let Some((page, limit)) = runtime.urgency_page().zip(runtime.longest_yield()) else {
        return;
    };
    let start = now();
    while page.has_urgent_job() && now() - start < limit {
        std::thread::yield_now();
    }
}

/// A latency-critical tenant's bit in the page. It stays set between two urgent jobs, and is cleared
/// when this drops.
pub struct Flag {
    page: UrgencyPage,
    partition: usize,
}

impl Flag {
    pub fn of(runtime: &Runtime) -> Option<Self> {
        Some(Self {
            page: runtime.urgency_page()?.clone(),
            partition: runtime.assignment().lease.partition,
        })
    }

    fn set(&self, is_urgent: bool) {
        self.page.set_urgent(self.partition, is_urgent);
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        self.set(false);
    }
}

/// A latency-critical tenant's jobs.
pub struct Backlog<'a> {
    pub flag: &'a Flag,
    pub urgency: Urgency,
    /// Those of the next job and of all later ones.
    pub releases: &'a [Nanos],
    pub run: &'a Run<'a>,
}

impl Backlog<'_> {
    /// Runs the next job, and returns when it ended.
    pub fn run_job(&self, runtime: &mut Runtime, job: JobId) -> Result<Nanos> {
        self.flag.page.set_left(self.flag.partition, 1.0);
        let end = match self.raise_if_urgent() {
            true => runtime.widened(|wide| self.watch(wide, job)),
            false => self.watch(runtime, job),
        };
        self.flag.set(self.is_urgent(&self.releases[1..], 1.0));
        end
    }

    /// The host waits anyway, so it polls.
    fn watch(&self, runtime: &mut Runtime, job: JobId) -> Result<Nanos> {
        let stream = runtime.stream(StreamId::OWN)?;
        runtime.prepared(job)?.queue(&stream)?;
        let done = stream.mark()?;
        while !self.raise_if_urgent() && !done.is_complete()? {}
        stream.synchronize().map(|()| now())
    }

    fn raise_if_urgent(&self) -> bool {
        let is_urgent = self.is_urgent(self.releases, self.flag.page.left(self.flag.partition));
        if is_urgent {
            self.flag.set(true);
        }
        is_urgent
    }

    fn is_urgent(&self, releases: &[Nanos], left: f64) -> bool {
        self.urgency
            .begins(releases, left, self.flag.page.reaction())
            <= self.run.elapsed()
    }
}
