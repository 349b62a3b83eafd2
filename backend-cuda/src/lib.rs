//! Partitions of a real GPU: a private MPS daemon, green contexts and colored memory.
//!
//! The process that makes a [`CudaBackend`] is the *broker*. It probes the card, owns the pages and
//! starts one *tenant* process for each partition. Those are the same executable, so its `main`
//! must begin with [`serve_if_child`]. CUDA is loaded at run time; building needs no toolkit.

#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(target_os = "linux")]
mod linux;
mod status;

#[cfg(not(target_os = "linux"))]
#[doc(hidden)]
pub use elsewhere::CudaRecorder;
#[cfg(not(target_os = "linux"))]
pub use elsewhere::{CudaBackend, diagnose, identify, serve_if_child};
#[cfg(not(target_os = "linux"))]
#[doc(hidden)]
pub use elsewhere::{Server, status};
#[cfg(target_os = "linux")]
pub use linux::client;
#[cfg(target_os = "linux")]
pub use linux::{CudaBackend, diagnose, identify, serve_if_child};
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use linux::{CudaRecorder, OWN_KERNELS, PROBE_KERNELS, compile, compile_program};
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use linux::{Server, status};
pub use status::{Holder, Lease, PartitionState, PartitionStatus, Status};

/// What only a card has a choice of.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [cuda] table")]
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

/// What a server has to say.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum ServerEvent<'a> {
    /// It serves on this socket.
    Ready(&'a std::path::Path, &'a Status),
    /// A line for its log.
    Note(&'a str),
}

/// The state of one thing that the CUDA backend needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What was checked.
    pub subject: &'static str,
    /// What was found.
    pub outcome: Result<String, Problem>,
}

/// Something that keeps the CUDA backend from working.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// What is wrong.
    pub cause: String,
    /// What to try.
    pub remedy: String,
}
