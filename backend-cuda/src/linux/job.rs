//! Launches that are submitted together.
//!
//! Colors do not cover the GPU's front end: beside a neighbor that saturates its own memory, each
//! separate launch starts about ten microseconds late. A graph pays that once.

use anyhow::Result;
use fgpu_core::{Dim3, Submission};

use super::driver::{Function, Graph, Param, Stream};

/// A launch with its arguments worked out.
#[derive(Clone)]
pub struct Command {
    pub function: Function,
    pub grid: Dim3,
    pub block: Dim3,
    pub params: Vec<Param>,
    /// As in [`fgpu_core::Launch`].
    pub stream: Option<u8>,
}

impl Command {
    pub fn queue(&self, stream: &Stream) -> Result<()> {
        self.function
            .launch(stream, self.grid, self.block, &self.params)
    }
}

pub struct Job {
    /// The streams that commands name, if they name several. They drain before the rest drops.
    lanes: Vec<Stream>,
    graph: Option<Graph>,
    /// Also keeps the graph's kernels loaded.
    commands: Vec<Command>,
}

impl Job {
    /// A graph keeps the context of `stream`, and with it the partition's SMs.
    pub fn new(commands: Vec<Command>, submission: Submission, stream: &Stream) -> Result<Self> {
        let highest = commands.iter().filter_map(|command| command.stream).max();
        let lanes = highest
            .filter(|&last| last > 0)
            .into_iter()
            .flat_map(|last| 0..=last);
        let mut job = Self {
            lanes: lanes.map(|_| stream.sibling()).collect::<Result<_>>()?,
            graph: None,
            commands,
        };
        if submission == Submission::Graph {
            job.graph = Some(stream.capture(|| job.queue(stream))?);
        }
        Ok(job)
    }

    pub fn launches(&self) -> u64 {
        self.commands.len() as u64
    }

    pub fn queue(&self, stream: &Stream) -> Result<()> {
        match &self.graph {
            Some(graph) => graph.launch(stream),
            None => (self.commands)
                .chunk_by(|a, b| a.stream.is_some() == b.stream.is_some())
                .try_for_each(|stretch| self.queue_stretch(stretch, stream)),
        }
    }

    /// The lanes branch off `stream` and join it again, so that it ends with the last of them.
    fn queue_stretch(&self, commands: &[Command], stream: &Stream) -> Result<()> {
        let lane = |command: &Command| self.lanes.get(usize::from(command.stream?));
        let is_parallel = commands.iter().any(|command| lane(command).is_some());
        let lanes = if is_parallel { &self.lanes[..] } else { &[] };
        for lane in lanes {
            lane.wait_for(&stream.mark()?)?;
        }
        for command in commands {
            command.queue(lane(command).unwrap_or(stream))?;
        }
        lanes
            .iter()
            .try_for_each(|lane| stream.wait_for(&lane.mark()?))
    }
}
