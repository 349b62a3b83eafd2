//! A workload's job, made ready for one place. A tenant moves by changing its stage.
//!
//! Green contexts of one process share their memory and kernels, so only the streams and the graph
//! are made anew.

use std::sync::Arc;

use anyhow::Result;
use fgpu_core::Program;

use super::restraints::Restraints;
use crate::linux::driver::{Context, Stream};
use crate::linux::job::{Command, Job};
use crate::linux::protocol::Share;

pub struct Stage {
    /// First, so that it drains before anything that its work uses is dropped.
    pub stream: Stream,
    pub job: Job,
}

impl Stage {
    /// `context` is current, and `restraints` are those of its place.
    pub fn new(
        context: &Arc<Context>,
        restraints: &Restraints,
        share: &Share,
        program: &Program,
        commands: Vec<Command>,
    ) -> Result<Self> {
        let (stream, streams) = (Stream::new(context)?, program.stream_count());
        let restrained = commands
            .into_iter()
            .map(|it| restraints.for_job(it, streams));
        let submission = program.submission.unwrap_or(share.submission);
        let job = Job::new(restrained.collect::<Result<_>>()?, submission, &stream)?;
        Ok(Self { stream, job })
    }

    pub fn run_job(&self) -> Result<()> {
        self.job.queue(&self.stream).and(self.stream.synchronize())
    }
}
