//! Another program as a tenant's workload. It runs its own jobs, and the tenant reports them.

mod program;
mod sublease;
mod timings;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{External, Interval, Mechanism, Nanos, Partition};
use tempfile::TempDir;

use self::program::Program;
pub use self::sublease::Sublease;
use self::timings::{KEYWORD, Timed, Timings};
use super::WorkerConfig;
use super::run::Run;
use crate::linux::channel::Channel;
use crate::linux::lease::LeaseManager;
use crate::linux::mps::{Control, VISIBLE_DEVICES, configure_child};
use crate::linux::protocol::{SmLimit, now};
use crate::linux::socket::{SOCKET_VARIABLE, Socket};
use crate::{PartitionState, Status};

/// The command's output is read this often. Waking for each line would slow its printing.
const TICK: Duration = Duration::from_millis(1);
/// A command may take this long to exit, plus the time of two jobs.
const EXIT_TIME: Nanos = Nanos::millis(10_000);

/// Refuses a command under a mechanism that cannot hold for it.
pub fn check(
    external: &External,
    mechanism: Mechanism,
    partition: &Partition,
    sm_limit: Option<&SmLimit>,
) -> Result<()> {
    const UNREWRITTEN: &str = "rewrites kernels, and a command launches its own";
    ensure!(partition.budget.is_none(), "a budget {UNREWRITTEN}");
    ensure!(
        mechanism.colors_memory() || !partition.launches_early(mechanism),
        "early launch {UNREWRITTEN}"
    );
    ensure!(
        !matches!(sm_limit, Some(SmLimit::Persistent(_))),
        "the confinement `persistent` {UNREWRITTEN}"
    );
    ensure!(
        external.joins || !mechanism.confines_sms(),
        "{mechanism} holds only for a command that joins its partition through the client \
         library; if this one does, say `joins = true`"
    );
    for (name, _) in &external.environment {
        ensure!(
            !name.starts_with("CUDA_MPS_")
                && ![VISIBLE_DEVICES, SOCKET_VARIABLE].contains(&name.as_str()),
            "a command cannot set {name}, through which it gets its partition"
        );
    }
    Ok(())
}

pub struct Supervised {
    /// The command can lease its partition under every mechanism, so one script works for all. This
    /// field drops first, so that a command that leaves as it exits is not kept waiting.
    manager: LeaseManager,
    program: Program,
    timings: Timings,
    mechanism: Mechanism,
    sublease: Sublease,
    timeout: Nanos,
    _socket_folder: TempDir,
}

impl Supervised {
    /// Starts the command, and waits for its first job.
    pub fn start(
        external: &External,
        config: &WorkerConfig,
        sublease: Sublease,
        broker: &Channel,
        signaled: &AtomicBool,
    ) -> Result<Self> {
        let name = external.words.first().cloned().unwrap_or_default();
        let started = Self::spawn(external, config, sublease)
            .and_then(|mut command| command.await_first_job(broker, signaled).map(|()| command));
        started.with_context(|| format!("`{name}`"))
    }

    fn spawn(external: &External, config: &WorkerConfig, sublease: Sublease) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let socket = Socket::bind(Some(&folder.path().join("socket")))?;
        let terms = sublease.terms.clone();
        let (mps, started_at) = (terms.mps_directory.clone().map(Control::new), now());
        let program = Program::start(external, mps, grace(Nanos(0), config.timeout), |command| {
            configure_child(command.env(SOCKET_VARIABLE, socket.path()), &terms);
        })?;
        let base_status = Status {
            gpu_uuid: terms.gpu_uuid.clone(),
            mechanism: config.mechanism.to_string(),
            pid: std::process::id(),
            ..Status::default()
        };
        Ok(Self {
            program,
            timings: Timings::new(started_at),
            manager: LeaseManager::new(Some(socket), base_status, vec![terms], Duration::ZERO)?,
            mechanism: config.mechanism,
            sublease,
            timeout: config.timeout,
            _socket_folder: folder,
        })
    }

    fn await_first_job(&mut self, broker: &Channel, signaled: &AtomicBool) -> Result<()> {
        // The other half of the broker's timeout is for stopping the command and reporting why.
        let (start, limit) = (now(), Nanos(self.timeout.0 / 2));
        while self.next_jobs()?.is_empty() {
            ensure!(
                !signaled.load(Relaxed) && !broker.is_readable(),
                "it was stopped before its first job"
            );
            if now() - start > limit {
                bail!(
                    "it printed no line `{KEYWORD} START END` within {limit}, which is half of \
                     FGPU_TIMEOUT; it must flush its standard output{}",
                    self.program.stderr_tail()?
                );
            }
        }
        self.program.check_mps()
    }

    /// Reports the jobs that begin from now on, until the run ends.
    pub fn run(&mut self, run: &Run<'_>) -> Result<()> {
        let (begin, name) = (now(), self.program.name.clone());
        while run.goes_on()? {
            for Timed { job, busy_since } in
                self.next_jobs().with_context(|| format!("`{name}`"))?
            {
                let until_end = |start| Interval {
                    start,
                    end: job.end,
                };
                if job.start >= begin {
                    run.gate.record_job(until_end(job.start));
                }
                if job.end > begin {
                    run.gate.record_busy(until_end(busy_since.max(begin)));
                }
            }
        }
        Ok(())
    }

    pub fn stop(mut self) -> Result<()> {
        drop(self.manager);
        let stopped = self.program.stop();
        stopped.with_context(|| format!("`{}`", self.program.name))
    }

    fn next_jobs(&mut self) -> Result<Vec<Timed>> {
        self.manager.step(&mut self.sublease, TICK)?;
        let output = self.program.read()?;
        let jobs = self.timings.read(&output, now())?;
        self.program.grace = grace(self.timings.longest, self.timeout);
        if !jobs.is_empty() && self.mechanism.confines_sms() {
            self.check_lease()?;
        }
        Ok(jobs)
    }

    fn check_lease(&self) -> Result<()> {
        let (partition, mechanism) = (&self.manager.status().partitions[0], self.mechanism);
        ensure!(
            partition.state == PartitionState::Held,
            "it ran a job without holding its partition, so {mechanism} did not hold for it"
        );
        let has_buffers = (partition.holder.iter()).any(|it| it.mapped_bytes > 0);
        ensure!(
            has_buffers || !mechanism.colors_memory(),
            "it ran a job with no colored buffer, so {mechanism} did not hold for it; PyTorch gets \
             colors through fgpu.compile"
        );
        Ok(())
    }
}

fn grace(longest_job: Nanos, timeout: Nanos) -> Duration {
    (EXIT_TIME + longest_job + longest_job)
        .min(Nanos(timeout.0 / 4))
        .into()
}
