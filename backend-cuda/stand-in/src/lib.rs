//! A stand-in for `libcuda.so`, `libnvrtc.so` and NVML, so that kills, stalls and a driver that does
//! not keep its word can be tested without a GPU. It says nothing about performance.
//!
//! Its card has eight SMs, two sides and four colors. Device memory is host memory and pages are `memfd`s. It
//! knows the backend's own kernels and `va`, and follows the address translation in rewritten PTX.
//!
//! `STAND_IN_FAULT` names one [`Fault`] or several. Lines such as `1234 working` go to the file `STAND_IN_LOG`.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, non_snake_case)]

/// Exports functions that succeed unless they return early. Each omits the trailing arguments that
/// it ignores, which Linux's calling conventions allow.
macro_rules! export {
    ($(fn $name:ident($($arg:tt: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(improper_ctypes_definitions)]
        unsafe extern "C" fn $name($($arg: $type),*) -> cudarc::driver::sys::CUresult {
            $body;
            cudarc::driver::sys::CUresult::CUDA_SUCCESS
        }
    )*};
}

mod device;
mod kernels;
mod loads;
mod memory;
mod nvml;
mod nvrtc;
mod probe;
mod record;
mod stream;
mod throttle;
mod translation;

use std::io::Write;

/// A way in which the driver or the card lets a tenant down.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The driver and NVRTC are those of CUDA 12.0.
    IsOld,
    /// The driver is that of CUDA 11.8.
    IsTooOld,
    /// NVRTC is newer than the driver.
    HasNewerNvrtc,
    /// The card is a Pascal with one side. Its MPS clients share no page with other processes.
    IsPascal,
    /// The card has one side, and its timings show no colors.
    HasNoColors,
    /// The card has no green contexts, although the driver does.
    HasNoGreenContexts,
    /// A green context may be current on several threads, as other CUDA code needs.
    SharesGreenContexts,
    /// No green context can be made.
    FailsGreenContexts,
    /// The probe's kernel times nothing.
    FailsProbe,
    /// Memory is mapped in units of 4 MiB.
    HasLargePages,
    /// An MPS client can pin no more than the census needs.
    HasSmallShm,
    /// NVML is that of driver 535.86, whose entries for processes have 32 bytes.
    HasLongProcessEntries,
    /// The compute mode admits one process.
    IsExclusive,
    /// NVML shows others' kernels.
    IsBusy,
    /// The client does not reach the MPS daemon.
    MissesMps,
    /// The active thread percentage has no effect.
    IgnoresPercentage,
    /// Tenants' groups of SMs come in another order than the broker's.
    ShufflesGroups,
    /// No more pages can be made after the first few.
    OutOfPages,
    /// NVML shows the memory full, and a client of MPS gets no buffer.
    OutOfMemory,
    /// The driver says that no memory is free.
    IsFull,
    /// A process has room for only a few modules, and must not unload one with work in flight.
    HasFewModules,
    /// `va` leaves its last element unwritten.
    SkipsWork,
    /// Rewritten kernels have too many registers for a block, and spill them if they are bounded.
    Spills,
    /// `va` fills the memory system's queues.
    Queues,
    /// At every third launch, no persistent block lands on the partition's SMs.
    LosesLaunches,
    /// No persistent block lands on the partition's SMs.
    MissesBlocks,
    /// Persistent blocks do their work, but record no launch.
    LeavesNoProof,
    /// Logical blocks run on all SMs.
    UsesAllSms,
    /// Logical blocks run on as many SMs as they should, but on the card's first.
    SharesSms,
    /// `va` makes a bad access.
    BadAddress,
    /// As under MPS, one client's bad access spoils the contexts that there are then.
    SharesFaults,
    /// Jobs that an MPS client queues ahead end only when it waits for them. So that cell lasts,
    /// with work in flight, until it is disturbed.
    Lingers,
    /// The first job of all never ends.
    Hangs,
    /// The first job under MPS never ends.
    HangsUnderMps,
    /// The first process to launch a job under MPS exits.
    Exits,
    /// Someone else's process has a context on the card.
    HasGuest,
}

impl Fault {
    fn is_on(self) -> bool {
        let names = std::env::var("STAND_IN_FAULT").unwrap_or_default();
        names.split(' ').any(|name| name == format!("{self:?}"))
    }
}

fn log_path() -> std::ffi::OsString {
    std::env::var_os("STAND_IN_LOG").expect("STAND_IN_LOG names a file")
}

fn is_logged(event: &str) -> bool {
    std::fs::read_to_string(log_path()).is_ok_and(|log| log.contains(event))
}

/// Whether any process logged `event` after this one logged `own`.
fn has_followed(own: &str, event: &str) -> bool {
    let log = std::fs::read_to_string(log_path()).unwrap_or_default();
    let own = format!("{} {own}", std::process::id());
    let mut since = log.lines().skip_while(|line| *line != own);
    since.any(|line| line.ends_with(event))
}

fn log(event: &str) {
    let file = std::fs::File::options()
        .append(true)
        .create(true)
        .open(log_path());
    let line = format!("{} {event}\n", std::process::id());
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .expect("the log is writable");
}
