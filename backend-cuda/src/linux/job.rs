//! Launches that are submitted together.
//!
//! Colors do not cover the GPU's front end: beside a neighbor that saturates its own memory, each
//! separate launch starts about ten microseconds late. A graph pays that once.

use anyhow::Result;
use fgpu_core::{Dim3, Submission};

use super::driver::{Function, Graph, Param, Stream};

/// A launch with its arguments worked out.
pub struct Command {
    pub function: Function,
    pub grid: Dim3,
    pub block: Dim3,
    pub params: Vec<Param>,
}

impl Command {
    pub fn queue(&self, stream: &Stream) -> Result<()> {
        self.function
            .launch(stream, self.grid, self.block, &self.params)
    }
}

pub struct Job {
    graph: Option<Graph>,
    /// Also keeps the graph's kernels loaded.
    commands: Vec<Command>,
}

impl Job {
    /// A graph keeps the context of `stream`, and with it the partition's SMs.
    pub fn new(commands: Vec<Command>, submission: Submission, stream: &Stream) -> Result<Self> {
        let mut job = Self {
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
            None => self
                .commands
                .iter()
                .try_for_each(|command| command.queue(stream)),
        }
    }
}
