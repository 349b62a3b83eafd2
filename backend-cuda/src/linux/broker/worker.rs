//! The broker's handle on one worker process, and what is resident in it.

use std::os::unix::net::UnixStream;

use anyhow::Result;
use fgpu_core::{Bytes, Mechanism, Nanos, WorkloadSpec};

use super::Environment;
use super::gpu_process::GpuProcess;
use crate::linux::child::TENANT;
use crate::linux::lease::LeaseManager;
use crate::linux::protocol::LeaseTerms;
use crate::linux::worker::{Task, WorkerConfig};

/// A running worker stops itself if the broker is silent for this long.
const DEADLINE: Nanos = Nanos::millis(10_000);

pub struct Worker {
    pub process: GpuProcess,
    pub resident: Vec<WorkloadSpec>,
    /// The memory that the resident workloads keep from other tenants.
    pub held: Bytes,
}

impl Worker {
    /// Starts the process, with a connection to `server`. It joins, and replies with its census.
    pub fn spawn(
        env: &Environment,
        server: &mut LeaseManager,
        mechanism: Mechanism,
        index: usize,
    ) -> Result<Self> {
        let reference = (env.card.labeler()).map_or(Ok(None), |it| it.side_reference())?;
        let (side_reference, reference_page) = reference.unzip();
        let config = WorkerConfig {
            partition: index,
            mechanism,
            submission: env.submission,
            side_reference,
            probe_ptx: env.card.probe_ptx.clone(),
            deadline: DEADLINE.min(env.launcher.timeout.into()),
            timeout: env.launcher.timeout.into(),
        };
        let terms: &LeaseTerms = server.terms(index);
        let process = GpuProcess::spawn(env, TENANT, format!("tenant {index}"), terms)?;
        let (ours, theirs) = UnixStream::pair()?;
        server.adopt(ours, process.child.process.id());
        let descriptors = Vec::from_iter(std::iter::once(theirs.into()).chain(reference_page));
        process.send(&config, &descriptors);
        Ok(Self {
            process,
            resident: Vec::new(),
            held: Bytes(0),
        })
    }

    pub fn send(&self, task: &Task) {
        self.process.send(task, &[]);
    }
}
