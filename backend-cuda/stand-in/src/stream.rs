//! Kernels take effect at once, but each process's one queue then counts as busy for a while.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUresult;

use crate::{Fault, has_followed, is_logged, log};

const JOB_TIME: Duration = Duration::from_millis(4);
const CRAWL_TIME: Duration = Duration::from_millis(300);
/// Keeps a tenant that polls from taking a whole core.
const QUERY_TIME: Duration = Duration::from_micros(200);

/// When the last job ends, once there has been one.
static BUSY_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

/// A job outlasts the time that its launch took to compute it, or no queue could form on a busy host.
pub fn queue_job(computing: Duration) {
    let time = if Fault::Crawls.is_on() && is_logged("saturating") {
        CRAWL_TIME
    } else {
        JOB_TIME.max(3 * computing)
    };
    let end = drained_at().max(Instant::now()) + time;
    if BUSY_UNTIL.lock().unwrap().replace(end).is_none() {
        log("working");
    }
}

pub fn is_drained() -> bool {
    drained_at() <= Instant::now()
}

fn drained_at() -> Instant {
    BUSY_UNTIL.lock().unwrap().unwrap_or_else(Instant::now)
}

/// Waits for the queue, and says whether the context is sound.
fn synchronize() -> bool {
    static IS_SPOILED: AtomicBool = AtomicBool::new(false);
    std::thread::sleep(drained_at().saturating_duration_since(Instant::now()));
    if BUSY_UNTIL.lock().unwrap().is_some() && Fault::BadAddress.is_on() {
        if !IS_SPOILED.swap(true, Ordering::Relaxed) {
            log("faulted");
        }
        return false;
    }
    !(Fault::SharesFaults.is_on() && has_followed("joined MPS", "faulted"))
}

export! {
    fn cuStreamCreate() {}
    fn cuGreenCtxStreamCreate() {}
    fn cuStreamDestroy_v2() {}

    fn cuStreamSynchronize() {
        if !synchronize() {
            return CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    }

    fn cuCtxSynchronize() {
        if !synchronize() {
            return CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
        }
        log("waited for all")
    }

    fn cuEventCreate(event: &mut *mut Instant) { *event = Box::into_raw(Box::new(Instant::now())) }
    fn cuEventDestroy_v2(_: Box<Instant>) {}

    fn cuEventRecord(event: &mut Instant) {
        static FIRST: Once = Once::new();
        // An interferer's baseline queues jobs too, but without MPS.
        if std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").is_some_and(|pipes| pipes != "/dev/null") {
            FIRST.call_once(|| log("saturating"));
        }
        *event = drained_at()
    }

    fn cuStreamWaitEvent() {}

    fn cuEventQuery(event: &Instant) {
        std::thread::sleep(QUERY_TIME);
        if Instant::now() < *event {
            return CUresult::CUDA_ERROR_NOT_READY;
        }
    }
}
