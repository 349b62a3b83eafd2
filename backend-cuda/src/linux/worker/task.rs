//! What a broker tells a worker to run. Both are the same executable, so this may change freely.
//!
//! The partition itself, with its pages and its moves, comes from the server, as for any client.

use fgpu_core::{Arrivals, Bytes, External, Mechanism, Nanos, Submission, WorkloadSpec};
use serde::{Deserialize, Serialize};

use crate::Lease;
use crate::linux::compiler::Compiled;
use crate::linux::labeler::SideReference;
use crate::linux::sm_position::SmPosition;

/// A worker's first message. It carries the descriptors of the connection to the server and of the
/// [`SideReference`]'s page, if there is one. The reply is a [`Census`].
#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub partition: usize,
    pub mechanism: Mechanism,
    pub submission: Submission,
    /// This is `None` on a card without sides.
    pub side_reference: Option<SideReference>,
    pub probe_ptx: String,
    /// A running worker that is not polled for this long stops by itself.
    pub deadline: Nanos,
    /// How long the broker waits for a reply.
    pub timeout: Nanos,
}

/// Every task gets one reply. A worker exits after it has sent an error.
#[derive(Debug, Serialize, Deserialize)]
pub enum Task {
    /// Loads a workload unless it is resident, and makes it the next to start.
    Load {
        spec: WorkloadSpec,
        compiled: Compiled,
    },
    /// Follows `Load`. The GPU must be quiet, since the throttle is set by timing. The worker
    /// poisons its outputs and replies with a [`PassReport`]. If it is scheduled, it also runs one
    /// job to warm up.
    Prepare { is_scheduled: bool },
    /// Replaces `Load` and `Prepare` for an external command: starts it, and waits for its first
    /// job. The lease is what it gets if it joins.
    Spawn { external: External, lease: Lease },
    /// Runs jobs until [`Task::Stop`]. Their schedule counts from `origin` on the shared clock.
    Start { arrivals: Arrivals, origin: Nanos },
    /// Drains the GPU and checks the outputs.
    Stop,
    /// Asks, between runs, for the [`Census`] of the SMs that it has now.
    TakeCensus,
    /// Asks, between runs, for the `%smid`s on which the blocks of a rewritten kernel run.
    NoteSms,
    /// Maps the colored memory that the partition's other clients will use.
    Reserve(Bytes),
    /// Zeroes so much of it.
    Wipe(Bytes),
}

/// What the rewriter's passes did to a workload. The broker copies it into the `Grant`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PassReport {
    pub early_launch: bool,
    pub throttled_launches: Option<u64>,
    pub uncolored: Option<Bytes>,
}

/// Where a tenant's kernels were seen to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Census {
    /// The side of each of its SMs, and a number for its GPC. On a chip without sides both are 0.
    pub locations: Vec<(usize, usize)>,
    /// With persistent blocks, the position of every SM, in the order of their `%smid`.
    pub numbering: Option<Vec<SmPosition>>,
}
