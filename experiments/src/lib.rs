//! Splits one NVIDIA GPU into partitions that do not slow each other down.
//!
//! This crate is the `fgpu` command. A program with workloads of its own gets all of it:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     let workloads = fgpu::workloads(); // `register` adds a kind.
//!     fgpu::main(&workloads)
//! }
//! ```

mod cells;
mod cli;
mod commands;
mod device;
mod error;
mod interrupt;
mod manifest;
mod microbenchmarks;
mod progress;
mod runner;
mod sampling;
mod source;
mod store;
mod timeline;
mod validated;

pub use cli::main;
pub use fgpu_workloads::registry as workloads;
