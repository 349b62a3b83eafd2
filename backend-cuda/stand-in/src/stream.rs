//! Kernels take effect at once, but each process's one queue then counts as busy for a while.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUresult;

use crate::device::is_under_mps;
use crate::kernels::is_capturing;
use crate::{Fault, has_followed, is_logged, log};

const JOB_TIME: Duration = Duration::from_millis(4);
/// Longer than any test waits.
const HANG_TIME: Duration = Duration::from_secs(600);
/// Keeps a tenant that polls from taking a whole core.
const QUERY_TIME: Duration = Duration::from_micros(500);

/// When the last job ends, once there has been one.
static BUSY_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);
static IS_LINGERING: AtomicBool = AtomicBool::new(false);
static ENDS_WITH_GRAPH: AtomicBool = AtomicBool::new(false);

/// A job outlasts the time that its launch took to compute it, or no queue could form on a busy host.
pub fn queue_job(computing: Duration) {
    let end = drained_at().max(Instant::now()) + JOB_TIME.max(3 * computing);
    if BUSY_UNTIL.lock().unwrap().replace(end).is_some() {
        return;
    }
    log("working");
    if Fault::Exits.is_on() && is_under_mps() && !is_logged("exited") {
        log("exited");
        std::process::exit(3);
    }
    let hangs = Fault::Hangs.is_on() || Fault::HangsUnderMps.is_on() && is_under_mps();
    if hangs && !is_logged("hanging") {
        log("hanging");
        *BUSY_UNTIL.lock().unwrap() = Some(end + HANG_TIME);
    }
}

/// Notes whether the latest launch was that of a graph.
pub fn set_ends_with_graph(is_graph: bool) {
    ENDS_WITH_GRAPH.store(is_graph, Ordering::Relaxed);
}

pub fn is_drained() -> bool {
    drained_at() <= Instant::now() && !IS_LINGERING.load(Ordering::Relaxed)
}

fn drained_at() -> Instant {
    BUSY_UNTIL.lock().unwrap().unwrap_or_else(Instant::now)
}

/// Waits for the queue, and says whether the context is sound.
fn synchronize() -> bool {
    std::thread::sleep(drained_at().saturating_duration_since(Instant::now()));
    if IS_LINGERING.swap(false, Ordering::Relaxed) {
        log("resting");
    }
    is_sound()
}

fn is_sound() -> bool {
    static IS_SPOILED: AtomicBool = AtomicBool::new(false);
    assert!(!is_capturing(), "a thread waits during its capture");
    if BUSY_UNTIL.lock().unwrap().is_some() && Fault::BadAddress.is_on() {
        if !IS_SPOILED.swap(true, Ordering::Relaxed) {
            log("faulted");
        }
        return false;
    }
    !(Fault::SharesFaults.is_on() && has_followed("joined MPS", "faulted"))
}

fn note_priority(priority: i32) {
    if priority < 0 {
        log("has priority");
    }
}

export! {
    fn cuStreamCreateWithPriority(_: usize, _: u32, priority: i32) { note_priority(priority) }
    fn cuGreenCtxStreamCreate(_: usize, _: usize, _: u32, priority: i32) { note_priority(priority) }
    fn cuStreamDestroy_v2() {}

    fn cuStreamSynchronize() {
        if !synchronize() {
            return CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    }

    fn cuStreamQuery() {
        if !is_drained() {
            return CUresult::CUDA_ERROR_NOT_READY;
        }
    }

    fn cuCtxSynchronize() {
        // As in driver 580's green contexts, it misses a graph that no kernel follows.
        if ENDS_WITH_GRAPH.load(Ordering::Relaxed) {
            return CUresult::CUDA_SUCCESS;
        }
        if !synchronize() {
            return CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
        }
        log("waited for all")
    }

    fn cuEventCreate(event: &mut *mut Instant) { *event = Box::into_raw(Box::new(Instant::now())) }
    fn cuEventDestroy_v2(_: Box<Instant>) {}

    fn cuEventRecord(event: &mut Instant) {
        // An interferer's baseline queues jobs too, but without MPS.
        if Fault::Lingers.is_on() && is_under_mps() && !IS_LINGERING.swap(true, Ordering::Relaxed) {
            log("lingering");
        }
        *event = drained_at()
    }

    fn cuStreamWaitEvent() {}

    fn cuEventQuery(event: &Instant) {
        std::thread::sleep(QUERY_TIME);
        if Instant::now() < *event || IS_LINGERING.load(Ordering::Relaxed) {
            return CUresult::CUDA_ERROR_NOT_READY;
        }
        if !is_sound() {
            return CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    }
}
