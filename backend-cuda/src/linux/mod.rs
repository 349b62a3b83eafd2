//! The backend proper.

mod backend;
mod broker;
mod cache;
mod card;
mod card_lock;
mod channel;
mod child;
pub mod client;
mod compiler;
mod doctor;
mod driver;
mod labeler;
mod launch_timer;
mod lease;
mod monitor;
mod mps;
mod probe;
mod process;
mod protocol;
mod record;
mod run;
mod runtime;
mod server;
mod sm_position;
mod socket;
mod throttle;
mod urgency_page;
mod waiting;
mod worker;

pub use backend::{CudaBackend, identify};
pub use child::serve_if_child;
pub use compiler::{OWN_KERNELS, Previewer, compile, compile_program};
pub use doctor::diagnose;
#[cfg(fuzzing)]
pub use lease::fuzz_server;
pub use probe::PROBE_KERNELS;
pub use record::CudaRecorder;
pub use server::{Server, status};

use std::fmt::Display;
use std::io::Write;

use fgpu_core::BackendError;

/// An error with all its causes, for the other side of a seam.
fn failed(error: anyhow::Error) -> BackendError {
    BackendError::Failed(format!("{error:#}"))
}

/// Likewise, for what was asked for and cannot be had.
fn unsupported(error: anyhow::Error) -> BackendError {
    BackendError::Unsupported(format!("{error:#}"))
}

/// Unlike `eprintln!`, it does not panic once the terminal has gone, when tenants must still stop.
fn warn(text: impl Display) {
    _ = writeln!(std::io::stderr(), "warning: {text}");
}
