//! Splits one NVIDIA GPU into partitions that do not slow each other down.
//!
//! This crate is the `fgpu` command. A program with workloads or policies of its own gets all of it:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     let registry = fgpu::Registry::default(); // Register your own kinds in it.
//!     fgpu::main(&registry)
//! }
//! ```
//!
//! [`Registry`] shows how a kind is added, and [`core`] has the traits to implement. The manual is in
//! the repository's `docs/`.

mod cell;
mod cli;
mod columns;
mod commands;
mod device;
mod digest;
mod error;
mod execution;
mod external;
mod interrupt;
mod manifest;
mod measure;
mod microbenchmarks;
mod note;
mod profile;
mod progress;
mod registry;
mod runner;
mod sampling;
mod scenarios;
mod source;
mod store;
mod sweeps;
mod task_sets;
mod timeline;
mod tune;
mod validated;

pub use cli::main;
/// The traits and types that a workload or a policy is written with.
pub use fgpu_core as core;
/// Runs a program's own kernels in a partition of `fgpu serve`.
#[cfg(target_os = "linux")]
pub use fgpu_cuda::client;
pub use registry::Registry;
