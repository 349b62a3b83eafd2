//! Recordings and Accel-Sim traces as access models.
//!
//! A [`Replay`] is a workload that only the simulator runs. A [`Recorder`] makes one from each
//! warp's operations, and a file keeps it. [`Replay::from_trace`] makes one from a trace.
//! `docs/internals/replay.md` describes the formats.

mod body;
mod error;
mod file;
mod fingerprint;
mod input;
mod limits;
mod recorder;
mod replay;
mod trace;
mod traffic;
mod warps;

pub use error::{Error, Result};
pub use file::Recording;
pub use input::open_regular;
pub use recorder::Recorder;
pub use replay::Replay;
pub use traffic::Traffic;
