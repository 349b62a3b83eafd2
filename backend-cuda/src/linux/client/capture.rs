//! Graphs. The driver records each one, and the client keeps its launches too, so that the graph can
//! be made again on other SMs or under another budget.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use fgpu_core::Submission;

use super::closed_graph::set_throttle;
use super::state::ClientState;
use super::{Buffer, Error, attempt};
use crate::linux::runtime::{
    Job, JobId, Launch, ModuleId, PreparedJob, Region, Runtime, Step, StreamId, thread_id,
};

pub const ONLY_LAUNCHES: &str =
    "a graph is being captured, which can hold only launches, copies, fills and waits";

/// A graph that is being recorded.
pub struct Capture {
    pub thread: u64,
    /// The stream on which it began, and then those that have waited for it.
    pub lanes: Vec<StreamId>,
    launches: Vec<Launch>,
    steps: Vec<Step>,
    allocations: Vec<Arc<Region>>,
}

impl Capture {
    pub fn begin(runtime: &mut Runtime, first: StreamId) -> Result<Self> {
        let stream = runtime.stream(first)?;
        anyhow::ensure!(!stream.is_capturing(), ONLY_LAUNCHES);
        // Loading a module would spoil the graph.
        runtime.load_all();
        stream.begin_capture()?;
        stream.set_capturing(true);
        Ok(Self {
            thread: thread_id(),
            lanes: vec![first],
            launches: Vec::new(),
            steps: Vec::new(),
            allocations: Vec::new(),
        })
    }

    /// The capture that `stream` is part of, and its lane there.
    pub fn find(captures: &mut [Self], stream: StreamId) -> Option<(&mut Self, usize)> {
        captures.iter_mut().find_map(|capture| {
            let lane = capture.lanes.iter().position(|&it| it == stream)?;
            Some((capture, lane))
        })
    }

    pub fn add_launch(&mut self, lane: usize, launch: Launch, buffers: Vec<Arc<Region>>) {
        self.steps.push(Step::Launch { lane });
        self.launches.push(launch);
        self.allocations.extend(buffers);
    }

    /// Notes that `waiter`, which thereby is recorded too, has waited for the lane `other`.
    pub fn add_wait(&mut self, waiter: StreamId, other: usize) {
        if !self.lanes.contains(&waiter) {
            self.lanes.push(waiter);
        }
        let lanes = self.lanes.iter().position(|&it| it == waiter);
        self.steps
            .extend(lanes.map(|lane| Step::Wait { lane, other }));
    }

    pub fn end(self, runtime: &mut Runtime, state: &Arc<ClientState>) -> Result<Graph> {
        for &lane in &self.lanes {
            runtime.stream(lane)?.set_capturing(false);
        }
        let recorded = PreparedJob::of_graph(runtime.stream(self.lanes[0])?.end_capture()?);
        let job = Job::new(self.launches, self.steps, Submission::Graph);
        let job = runtime.add_prepared_job(job, recorded);
        Ok(Graph::new(job, None, self.allocations, state))
    }
}

/// Recorded work, which keeps the buffers that it uses.
pub struct Graph {
    pub(super) job: JobId,
    /// A closed graph's kernels, which nothing else can launch.
    module: Option<ModuleId>,
    allocations: Vec<Arc<Region>>,
    pub(super) state: Arc<ClientState>,
}

impl Graph {
    pub(super) fn new(
        job: JobId,
        module: Option<ModuleId>,
        allocations: Vec<Arc<Region>>,
        state: &Arc<ClientState>,
    ) -> Self {
        Self {
            job,
            module,
            allocations,
            state: Arc::clone(state),
        }
    }

    /// Holds those of its launches that would fill the memory system's queues just under their
    /// speed, and returns how many they are. It does nothing unless the partition has colors and a
    /// neighbor.
    ///
    /// That takes running the graph a few dozen times. The buffers in `written` get their present
    /// contents back before each run and at the end, so name all that it both reads and writes.
    pub fn throttle(&self, written: &[&Buffer]) -> Result<usize, Error> {
        attempt(|| set_throttle(self, written))
    }

    pub(super) fn largest_allocation(&self) -> Option<Region> {
        (self.allocations.iter().map(|it| **it)).max_by_key(|it| it.size)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Ok(mut runtime) = self.state.enter() {
            runtime.remove_job(self.job);
            if let Some(module) = self.module {
                runtime.remove_module(module);
            }
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Graph")
    }
}
