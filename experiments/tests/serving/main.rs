//! `fgpu serve`, the client libraries and commands as tenants, with real processes and sockets.
//!
//! Tests whose names end with `on_a_card` need a GPU, and those in `python` need NumPy and Triton.
#![cfg(target_os = "linux")]

mod commands;
mod examples;
mod host;
mod leases;
#[path = "../machine/mod.rs"]
#[allow(dead_code)]
mod machine;
mod policies;
mod python;
mod rounds;
mod yielding;
