//! Signals only set a flag, so that a run can stop its tenants in the safe order.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fgpu_core::BackendKind;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::error::{Error, Result};

/// A flag that Ctrl-C, SIGTERM and SIGHUP set from now on.
pub fn flag() -> Result<Arc<AtomicBool>> {
    let flag = Arc::default();
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
        signal_hook::flag::register(signal, Arc::clone(&flag))
            .map_err(|cause| uncatchable(signal, &cause))?;
    }
    Ok(flag)
}

/// As [`flag`]. A step of a simulation can be long and needs no care, so a second Ctrl-C ends it.
pub fn flag_for(backend: BackendKind) -> Result<Arc<AtomicBool>> {
    if backend == BackendKind::Sim {
        let is_second = Arc::<AtomicBool>::default();
        signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&is_second))
            .and_then(|_| signal_hook::flag::register(SIGINT, is_second))
            .map_err(|cause| uncatchable(SIGINT, &cause))?;
    }
    flag()
}

fn uncatchable(signal: c_int, cause: &io::Error) -> Error {
    Error::failed(format!("cannot catch signal {signal}: {cause}"))
}

/// SIGHUP, unless `nohup` asked for the run to outlive its terminal.
#[cfg(target_os = "linux")]
fn hangup() -> Option<c_int> {
    use signal_hook::consts::SIGHUP;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    (ignored.unwrap_or(0) & 1 << (SIGHUP - 1) == 0).then_some(SIGHUP)
}

/// Elsewhere no tenant runs on a card, so a hangup may do what it always does.
#[cfg(not(target_os = "linux"))]
fn hangup() -> Option<c_int> {
    None
}
