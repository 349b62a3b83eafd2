//! Launches and jobs in a form that holds under every assignment.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context as _, Result};
use fgpu_core::{Bandwidth, Bytes, Dim3, Nanos, Submission};

use super::{Command, KernelId, Pacing, PreparedJob, Runtime, Step, StreamId};
use crate::linux::driver::Param;
use crate::linux::protocol::Assignment;

/// A client may pass through many budgets, and each has its graph.
const MOST_PREPARATIONS: usize = 32;

#[derive(Clone)]
pub struct Launch {
    pub kernel: KernelId,
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_memory: Bytes,
    /// The arguments of the kernel as it was compiled.
    pub params: Vec<Param>,
    /// How many launches may run side by side with it, itself included, within its job. They share
    /// a budget.
    pub concurrency: u64,
}

/// The rates to which some launches of a job are held while it has no budget.
#[derive(Clone, Default)]
pub struct Throttle {
    /// The symbols of the kernels that are rewritten for the throttle.
    pub kernels: Vec<String>,
    /// For each launch of a job, its rate, if any. Accesses count as coalesced.
    pub rates: Vec<Option<Bandwidth>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JobId(u64);

/// An assignment, and how many streams share its budget if it has one.
type Conditions = (Assignment, Option<usize>);

/// Launches that are submitted together.
pub struct Job {
    launches: Vec<Launch>,
    steps: Vec<Step>,
    submission: Submission,
    throttle: Throttle,
    /// The time of each launch, or nothing if they have not been timed.
    times: Vec<Nanos>,
    /// The job as it is ready to launch under all the conditions that it has had, the latest last.
    preparations: Vec<(Conditions, Arc<PreparedJob>)>,
}

impl Job {
    pub fn new(launches: Vec<Launch>, steps: Vec<Step>, submission: Submission) -> Self {
        Self {
            launches,
            steps,
            submission,
            throttle: Throttle::default(),
            times: Vec::new(),
            preparations: Vec::new(),
        }
    }

    pub(super) fn forget_preparations(&mut self) {
        self.preparations.clear();
    }
}

impl Launch {
    /// A launch of one dimension that runs alone.
    pub fn new(kernel: KernelId, blocks: u32, threads: u32, params: impl Into<Vec<Param>>) -> Self {
        Self {
            kernel,
            grid: blocks.into(),
            block: threads.into(),
            shared_memory: Bytes(0),
            params: params.into(),
            concurrency: 1,
        }
    }
}

impl Runtime {
    pub fn add_job(&mut self, job: Job) -> JobId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = JobId(NEXT.fetch_add(1, Relaxed));
        self.jobs.insert(id, job);
        id
    }

    /// Adds a job that is `prepared` for the assignment in force already, but for any checkpoints.
    pub fn add_prepared_job(&mut self, mut job: Job, prepared: PreparedJob) -> JobId {
        if !self.assignment().yields() {
            job.preparations = vec![(self.conditions(), Arc::new(prepared))];
        }
        self.add_job(job)
    }

    pub fn remove_job(&mut self, id: JobId) {
        self.jobs.remove(&id);
    }

    pub fn launches_of(&mut self, id: JobId) -> Result<Vec<Launch>> {
        Ok(self.job(id)?.launches.clone())
    }

    pub fn set_throttle(&mut self, id: JobId, throttle: Throttle) -> Result<()> {
        let job = self.job(id)?;
        job.throttle = throttle;
        job.forget_preparations();
        Ok(())
    }

    /// Has the checkpoints of a job follow the `times` of its launches.
    pub fn set_times(&mut self, id: JobId, times: Vec<Nanos>) -> Result<()> {
        let job = self.job(id)?;
        job.times = times;
        job.forget_preparations();
        Ok(())
    }

    /// A job, ready to launch under the assignment in force.
    pub fn prepared(&mut self, id: JobId) -> Result<Arc<PreparedJob>> {
        self.last_job = Some(id);
        let job = self.jobs.get(&id).context("the job is gone")?;
        self.announce_reaction(&job.times);
        let (conditions, mut known) = (self.conditions(), job.preparations.iter());
        if let Some((_, prepared)) = known.find(|(it, _)| *it == conditions) {
            return Ok(Arc::clone(prepared));
        }
        let (launches, steps) = self.with_checkpoints(&job.launches, &job.steps, &job.times);
        let submission = job.submission;
        // No mechanism has both checkpoints and rates, so each rate stays with its launch.
        let (pacing, rates) = self.pacing_of(id)?;
        let commands = self.commands(&launches, &pacing)?;
        let commands = self.limits.complete(commands, &rates)?;
        // The job is recorded on a stream that has no other use meanwhile.
        let stream = self.stream(StreamId::OWN)?;
        let prepared = Arc::new(self.limits.job(commands, steps, submission, &stream)?);
        let preparations = &mut self.job(id)?.preparations;
        if preparations.len() == MOST_PREPARATIONS {
            preparations.remove(0);
        }
        preparations.push((conditions, Arc::clone(&prepared)));
        Ok(prepared)
    }

    /// A job's own [commands](Self::commands), and the rate to which each is held now.
    pub fn commands_of(&mut self, id: JobId) -> Result<(Vec<Command>, Vec<Option<Bandwidth>>)> {
        let ((pacing, rates), launches) = (self.pacing_of(id)?, self.launches_of(id)?);
        Ok((self.commands(&launches, &pacing)?, rates))
    }

    /// The throttle applies only where there is no budget.
    fn pacing_of(&mut self, id: JobId) -> Result<(Pacing, Vec<Option<Bandwidth>>)> {
        let (mut pacing, budget) = (self.pacing(), self.assignment().budget());
        let job = self.job(id)?;
        let mut rates = vec![budget; job.launches.len()];
        if budget.is_none() {
            pacing.throttled.clone_from(&job.throttle.kernels);
            rates.clone_from(&job.throttle.rates);
        }
        Ok((pacing, rates))
    }

    /// Launches with their kernels loaded, but without the arguments that `LaunchLimits` adds.
    pub fn commands(&mut self, launches: &[Launch], pacing: &Pacing) -> Result<Vec<Command>> {
        launches.iter().map(|it| self.command(it, pacing)).collect()
    }

    /// A launch that is ready to queue, and is held to the budget in force.
    pub fn limited(&mut self, launch: &Launch) -> Result<Command> {
        let command = self.command(launch, &self.pacing())?;
        let budget = self.assignment().budget();
        Ok(self.limits.complete(vec![command], &[budget])?.remove(0))
    }

    /// Runs a launch that is no part of a job, and so is held to no rate.
    pub fn run(&mut self, launch: &Launch) -> Result<()> {
        let command = self.command(launch, &Pacing::default())?;
        let commands = self.limits.complete(vec![command], &[])?;
        let stream = self.stream(StreamId::OWN)?;
        let job = (self.limits).job(commands, Step::serial(1), Submission::Stream, &stream)?;
        job.run(&stream).map(drop)
    }

    fn command(&mut self, launch: &Launch, pacing: &Pacing) -> Result<Command> {
        let streams = self.client_streams.len() as u64;
        let function = self.function(&launch.kernel, pacing)?;
        Ok(Command {
            function: function.with_shared_memory(launch.shared_memory)?,
            grid: launch.grid,
            block: launch.block,
            params: launch.params.clone(),
            concurrency: launch.concurrency.max(streams),
        })
    }

    fn conditions(&self) -> Conditions {
        let streams = self
            .assignment()
            .budget()
            .map(|_| self.client_streams.len());
        (self.assignment().clone(), streams)
    }

    fn job(&mut self, id: JobId) -> Result<&mut Job> {
        self.jobs.get_mut(&id).context("the job is gone")
    }
}
