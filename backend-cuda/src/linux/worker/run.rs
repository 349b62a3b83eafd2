//! One run of a worker: its clock, and the reasons for which it ends.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, anyhow, bail, ensure};
use fgpu_core::Nanos;

use super::Task;
use crate::linux::channel::Channel;
use crate::linux::protocol::{Reply, now};
use crate::linux::runtime::Gate;

pub struct Run<'a> {
    /// Jobs are recorded here, on the clock that all processes share.
    pub gate: &'a Gate,
    origin: Nanos,
    started_at: Nanos,
    deadline: Nanos,
    signaled: &'a AtomicBool,
    stopped: AtomicBool,
}

impl<'a> Run<'a> {
    pub fn new(gate: &'a Gate, signaled: &'a AtomicBool, origin: Nanos, deadline: Nanos) -> Self {
        Self {
            gate,
            origin,
            started_at: now(),
            deadline,
            signaled,
            stopped: AtomicBool::new(false),
        }
    }

    /// Acknowledges the start and calls `jobs`, which must drain the GPU before it returns. Succeeds
    /// only if the broker ended the run with [`Task::Stop`].
    pub fn until_stopped(&self, broker: &Channel, jobs: impl FnOnce() -> Result<()>) -> Result<()> {
        broker.send(&Reply::Ok(()), &[])?;
        std::thread::scope(|scope| {
            // A second thread listens, so that no job waits for a system call.
            let listening = scope.spawn(|| {
                let task = broker.receive::<Task>();
                self.stopped.store(true, Relaxed);
                task
            });
            let ran = catch_unwind(AssertUnwindSafe(jobs));
            if let Err(error) = ran.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                broker.stop_reading();
                return Err(error);
            }
            match listening.join().map_err(|_| anyhow!("it panicked"))??.0 {
                Task::Stop => Ok(()),
                task => bail!("{task:?} is out of turn"),
            }
        })
    }

    /// The time on the schedule's clock, which stands at zero until the run begins.
    pub fn elapsed(&self) -> Nanos {
        now() - self.origin
    }

    /// Whether to queue another job.
    pub fn goes_on(&self) -> Result<bool> {
        ensure!(!self.signaled.load(Relaxed), "a signal told it to stop");
        let stopped = self.stopped.load(Relaxed);
        let silence = now() - self.gate.last_report().max(self.started_at);
        ensure!(
            stopped || silence <= self.deadline,
            "it stopped itself, because the broker was silent for {}",
            self.deadline
        );
        Ok(!stopped)
    }
}
