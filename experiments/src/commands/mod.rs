//! One file for each subcommand.

pub mod compare;
pub mod doctor;
mod dry_run;
mod experiment;
pub mod figures;
pub mod fit;
mod kernel_check;
pub mod list;
pub mod plan;
mod previews;
pub mod probe;
pub mod ptx;
pub mod record;
pub mod run;
mod self_test;
pub mod serve;
pub mod status;
pub mod submit;
pub mod tune;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use fgpu_core::{Arrivals, BackendKind, Params, Seed, TenantSpec, Workload, WorkloadRegistry};

use crate::error::{Error, Result};

/// Writes results to standard output. A reader that has left, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<()> {
    match write!(io::stdout(), "{text}") {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Error::failed(format!(
            "cannot write to standard output: {cause}"
        ))),
        _ => Ok(()),
    }
}

/// A command and a trace have none.
fn has_kernels(workload: &dyn Workload) -> bool {
    workload.refusal(BackendKind::Cuda).is_none() && workload.program().command.is_none()
}

/// A built-in workload that a command runs for its own ends, so that a fault is not the user's.
fn own_tenant(
    workloads: &WorkloadRegistry,
    kind: &str,
    params: &Params,
    seed: Seed,
    arrivals: Arrivals,
) -> Result<TenantSpec> {
    let spec = workloads.spec(kind, params, seed).map_err(Error::failed)?;
    Ok(TenantSpec {
        workload: workloads.build(&spec).map_err(Error::failed)?,
        spec,
        arrivals,
    })
}
