//! Safe owners of the CUDA driver's objects. All of the crate's `unsafe` is below this module.
//!
//! cudarc's own safe layer makes its context current in every call, which displaces a green
//! context, so these owners sit on its raw layer. Each one keeps its context alive and expects it
//! to be current on the calling thread.
#![allow(unsafe_code)]

mod c_library;
mod context;
mod device;
mod environment;
mod memory;
mod module;
mod nvrtc;
mod pages;
mod processes;
mod shared_page;
mod stream;

pub use context::{Context, SavedContext, SmGroups};
pub use device::{
    Device, INSTALL_DRIVER, driver_version, has_carveouts_of_launches, has_client_priorities,
    has_early_launch_in_graphs, has_green_streams,
};
pub use environment::{configure_driver, spare_from_sigpipe};
pub use memory::{DeviceBuffer, ENLARGE_SHARED_MEMORY, PinnedBuffer, PinnedWord};
pub use module::{Function, Module, Param};
pub use nvrtc::{Nvrtc, Version};
pub use pages::{AddressRange, Page, check_granularity};
pub use processes::ProcessList;
pub use shared_page::{MappedPage, SharedPage};
pub use stream::{Event, Graph, Stream};

use anyhow::{Result, anyhow};
use cudarc::driver::sys::CUresult;

use crate::Problem;

/// The driver's handles belong to no thread, and its calls may come from any. The exception is a
/// green context with all that is made in it, which a runtime's lock keeps to one thread at a time.
macro_rules! share_between_threads {
    ($($owner:ty),*) => {$(
        // SAFETY: see above.
        unsafe impl Send for $owner {}
        // SAFETY: see above.
        unsafe impl Sync for $owner {}
    )*};
}
share_between_threads!(
    Context,
    SmGroups,
    Stream,
    Graph,
    Module,
    Function,
    PinnedBuffer
);

pub const FREE_MEMORY: &str =
    "end the programs that hold the GPU's memory, which `nvidia-smi` lists, or use smaller buffers";

/// The driver's answer that this card or platform lacks a feature, so that no retry will help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotSupported(String);

/// Calls the driver and names the function in any error. The caller supplies the `unsafe`.
macro_rules! cu {
    ($function:ident($($arg:expr),* $(,)?)) => {
        $crate::linux::driver::check(stringify!($function), cudarc::driver::sys::$function($($arg),*))
    };
}
use cu;

fn check(function: &str, result: CUresult) -> Result<()> {
    result.result().map_err(|error| {
        let text = error.error_string().unwrap_or(c"unknown error");
        let cause = format!("{function}: {} ({result:?})", text.to_string_lossy());
        match result {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Problem::new(cause, FREE_MEMORY).into(),
            CUresult::CUDA_ERROR_NOT_SUPPORTED => NotSupported(cause).into(),
            _ => anyhow!(cause),
        }
    })
}
