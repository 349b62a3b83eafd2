//! A job whose kernels are loaded and whose arguments are worked out, for one context.
//!
//! Colors do not cover the GPU's front end: beside a neighbor that saturates its own memory, each
//! separate launch starts about ten microseconds late. A graph pays that once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Dim3, Submission};
use fgpu_ptx::Progress;

use crate::linux::driver::{Function, Graph, Param, PinnedWord, Stream};

/// A job fails only after it has both lost this many launches and run for this long.
const LEAST_RETRIES: u64 = 10_000;
const RETRY_TIME: Duration = Duration::from_secs(2);

/// A launch with its arguments worked out.
#[derive(Clone)]
pub struct Command {
    pub function: Function,
    pub grid: Dim3,
    pub block: Dim3,
    pub params: Vec<Param>,
    /// As in [`super::Launch`].
    pub concurrency: u64,
}

impl Command {
    /// A launch of one dimension, that runs alone.
    pub fn new(
        function: &Function,
        blocks: u32,
        threads: u32,
        params: impl Into<Vec<Param>>,
    ) -> Self {
        Self {
            function: function.clone(),
            grid: blocks.into(),
            block: threads.into(),
            params: params.into(),
            concurrency: 1,
        }
    }

    pub fn launches_early(&self) -> bool {
        self.function.additions().launches_early
    }

    /// Queues the launch, to start once all earlier work in `stream` has ended.
    pub fn queue(&self, stream: &Stream) -> Result<()> {
        self.queue_behind(stream, false)
    }

    /// Queues the launch, which starts early if it can and directly follows one of our kernels.
    pub fn queue_behind(&self, stream: &Stream, follows_kernel: bool) -> Result<()> {
        (self.function).launch(stream, self.grid, self.block, &self.params, follows_kernel)
    }
}

/// A step in the submission of a job. Lane 0 is the stream that the job is submitted to. Every other
/// lane is a further stream, which must first wait for lane 0 and be waited for in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The job's next launch goes to this lane.
    Launch { lane: usize },
    /// Later work in `lane` waits for all that `other` has by now.
    Wait { lane: usize, other: usize },
}

impl Step {
    /// The steps of `count` launches, one after another.
    pub fn serial(count: usize) -> Vec<Self> {
        vec![Self::Launch { lane: 0 }; count]
    }
}

pub struct PreparedJob {
    /// The lanes from 1 on. They drain before the rest drops.
    lanes: Vec<Stream>,
    graph: Option<Graph>,
    /// The commands also keep the graph's kernels loaded.
    commands: Vec<Command>,
    steps: Vec<Step>,
    /// The word in which persistent blocks report their progress.
    progress: Option<Arc<PinnedWord>>,
}

impl PreparedJob {
    /// A graph keeps the context of `stream`, and with it the partition's SMs.
    pub fn new(
        commands: Vec<Command>,
        steps: Vec<Step>,
        submission: Submission,
        stream: &Stream,
    ) -> Result<Self> {
        let lanes = (steps.iter()).map(|&(Step::Launch { lane } | Step::Wait { lane, .. })| lane);
        let lanes = (0..lanes.max().unwrap_or(0)).map(|_| stream.sibling());
        let mut job = Self {
            lanes: lanes.collect::<Result<_>>()?,
            graph: None,
            commands,
            steps,
            progress: None,
        };
        if submission == Submission::Graph {
            job.graph = Some(stream.capture(|| job.queue(stream))?);
        }
        Ok(job)
    }

    /// A job that a client has recorded on its own streams.
    pub fn of_graph(graph: Graph) -> Self {
        Self {
            lanes: Vec::new(),
            graph: Some(graph),
            commands: Vec::new(),
            steps: Vec::new(),
            progress: None,
        }
    }

    pub fn with_progress(self, progress: Option<Arc<PinnedWord>>) -> Self {
        // A job of no launches reports nothing.
        let progress = progress.filter(|_| !self.commands.is_empty());
        Self { progress, ..self }
    }

    /// Runs the job to its end, and returns how many launches were lost and ran again.
    pub fn run(&self, stream: &Stream) -> Result<u64> {
        let (start, mut submissions) = (Instant::now(), Submissions::of(self));
        let mut retries = 0;
        loop {
            self.queue(stream).and(stream.synchronize())?;
            if submissions.next_completed_a_job()? {
                return Ok(retries);
            }
            retries += 1;
            ensure!(
                retries < LEAST_RETRIES || start.elapsed() < RETRY_TIME,
                "persistent blocks lost {retries} launches of one job, because other work fills \
                 all the partition's SMs, which the confinement `green` would wait for"
            );
        }
    }

    /// Once all submissions have ended, runs what is left of a job whose last one lost a launch.
    pub fn finish(&self, stream: &Stream) -> Result<()> {
        match self.progress {
            Some(_) => self.run(stream).map(drop),
            None => Ok(()),
        }
    }

    /// Submits the job once. Persistent blocks may lose a launch; see [`Submissions`].
    pub fn queue(&self, stream: &Stream) -> Result<()> {
        if let Some(graph) = &self.graph {
            return graph.launch(stream);
        }
        let lanes = Vec::from_iter(std::iter::once(stream).chain(&self.lanes));
        let (mut commands, mut ends_with_launch) = (self.commands.iter(), vec![false; lanes.len()]);
        for &step in &self.steps {
            match step {
                Step::Launch { lane } => {
                    let command = commands.next().context("a step has no launch")?;
                    let follows_kernel = std::mem::replace(&mut ends_with_launch[lane], true);
                    command.queue_behind(lanes[lane], follows_kernel)?;
                }
                Step::Wait { lane, other } => {
                    ends_with_launch[lane] = false;
                    lanes[lane].wait_for(&lanes[other].mark()?)?;
                }
            }
        }
        Ok(())
    }
}

/// Tells what became of each submission of a job, from now on.
///
/// A submission of persistent blocks either completes a job or loses a launch. It then skips the
/// rest, and the next submission skips what has run.
pub struct Submissions<'a>(Option<(&'a PinnedWord, Progress)>);

impl<'a> Submissions<'a> {
    /// Starts counting. No submission of `job` may be in flight.
    pub fn of(job: &'a PreparedJob) -> Self {
        Self(
            job.progress
                .as_deref()
                .map(|word| (word, word.get().into())),
        )
    }

    /// Accounts for one more submission that has ended. If several have, their order is unknown, so
    /// those that completed a job are counted first.
    pub fn next_completed_a_job(&mut self) -> Result<bool> {
        let Some((word, counted)) = &mut self.0 else {
            return Ok(true);
        };
        let reported = Progress::from(word.get());
        if reported.jobs != counted.jobs {
            counted.jobs = counted.jobs.wrapping_add(1);
            Ok(true)
        } else if reported.lost != counted.lost {
            counted.lost = counted.lost.wrapping_add(1);
            Ok(false)
        } else {
            bail!("persistent blocks left no proof that each block of a job ran exactly once")
        }
    }
}
