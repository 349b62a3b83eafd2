//! The backend proper.

mod backend;
mod broker;
mod cache;
mod card;
mod channel;
mod child;
mod claim;
pub mod client;
mod compiler;
mod doctor;
mod driver;
mod job;
mod lease;
mod memory;
mod monitor;
mod movers;
mod mps;
mod probe;
mod process;
mod protocol;
mod record;
mod run;
mod seat;
mod server;
mod tenant;

pub use backend::{CudaBackend, identify};
pub use child::serve_if_child;
pub use compiler::{OWN_KERNELS, compile, compile_program};
pub use doctor::diagnose;
pub use probe::PROBE_KERNELS;
pub use record::CudaRecorder;
pub use server::{Server, status};

use fgpu_core::BackendError;

/// An error with all its causes, for the other side of a seam.
fn failed(error: anyhow::Error) -> BackendError {
    BackendError::Failed(format!("{error:#}"))
}
