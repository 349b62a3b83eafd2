//! Partitions of a real GPU: a private MPS daemon, green contexts and colored memory.
//!
//! Only `client` is stable, and programs reach it as `fgpu::client`. The rest serves the `fgpu`
//! command.

// The process that makes a `CudaBackend` is the broker. It probes the card, owns the pages and
// starts one worker process for each partition. Those are the same executable, so its `main` must
// begin with `serve_if_child`.
#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]

#[cfg(not(target_os = "linux"))]
mod elsewhere;
mod finding;
#[cfg(target_os = "linux")]
mod linux;
mod status;

#[cfg(not(target_os = "linux"))]
use elsewhere as system;
#[doc(hidden)]
pub use finding::{Finding, Problem};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "linux")]
pub use linux::client;
#[cfg(all(target_os = "linux", fuzzing))]
pub use linux::fuzz_server;
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use linux::{OWN_KERNELS, PROBE_KERNELS, compile, compile_program};
#[doc(hidden)]
pub use status::{Holder, Lease, PartitionState, PartitionStatus, Status};
#[doc(hidden)]
pub use system::{
    CudaBackend, CudaRecorder, Previewer, Server, diagnose, identify, serve_if_child, status,
};

/// What only a card has a choice of.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [cuda] table")]
#[doc(hidden)]
pub struct CudaOptions {
    /// How jobs reach the GPU.
    pub submission: fgpu_core::Submission,
    /// An older card's architecture to compile for, such as 61 for `compute_61`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<u32>,
}

impl Default for CudaOptions {
    fn default() -> Self {
        Self {
            submission: fgpu_core::Submission::Graph,
            architecture: None,
        }
    }
}

/// A program in a partition, whose PTX a [`Previewer`] is asked for.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
#[allow(missing_docs)]
pub struct Preview<'a> {
    pub program: &'a fgpu_core::Program,
    pub layout: &'a fgpu_core::Layout,
    pub mechanism: fgpu_core::Mechanism,
    pub partition: &'a fgpu_core::Partition,
    /// The index of the only kernel that is wanted.
    pub kernel: Option<usize>,
}

/// What the driver says of a card.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
#[allow(missing_docs)]
pub struct CardFacts {
    pub product: String,
    pub compute_capability: [u8; 2],
    pub clock_mhz: u32,
    pub memory: fgpu_core::Bytes,
    pub l2_size: fgpu_core::Bytes,
}

/// How a server splits its card.
#[doc(hidden)]
pub struct ServerOptions<'a> {
    /// `sm` or `sm-color`.
    pub mechanism: fgpu_core::Mechanism,
    /// Each partition's share. Under a policy, it is the weight of a client that states none.
    pub weights: &'a [u8],
    /// Each partition's room for colored buffers, if not the default.
    pub colored: Option<fgpu_core::Bytes>,
    /// Whether partitions share pages, which they cannot under a policy.
    pub pages: fgpu_core::Pages,
    /// Without one, the plan never changes.
    pub policy: Option<ServedPolicy<'a>>,
}

/// The policy that a server hosts.
#[doc(hidden)]
pub struct ServedPolicy<'a> {
    /// What each run builds its policy from.
    pub kind: &'a fgpu_core::PolicyKind,
    /// Those that differ from the kind's defaults.
    pub params: fgpu_core::Params,
}

/// What a server has to say.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum ServerEvent<'a> {
    /// It serves on this socket.
    Ready(&'a std::path::Path, &'a Status),
    /// A line for its log.
    Note(&'a str),
}
