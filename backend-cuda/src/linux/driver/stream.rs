//! Queues of work, and marks in them.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use cudarc::driver::sys;

use super::{Context, check, cu};

/// Dropping it waits for its work, so declare it before the memory that the work uses.
pub struct Stream {
    pub(super) handle: sys::CUstream,
    is_capturing: AtomicBool,
    has_priority: bool,
    context: Arc<Context>,
}

impl Stream {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        Self::with_priority(context, false)
    }

    /// Under MPS, the blocks of a stream with priority go before those of other processes too.
    pub fn with_priority(context: &Arc<Context>, has_priority: bool) -> Result<Self> {
        const FLAGS: u32 = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        /// Lower numbers go first, and the driver clamps them to the card's range.
        const HIGHEST: i32 = -100;
        let priority = if has_priority { HIGHEST } else { 0 };
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live local, and the context is live.
        unsafe {
            match context.green {
                Some((green, _)) => {
                    cu!(cuGreenCtxStreamCreate(&mut handle, green, FLAGS, priority))
                }
                None => cu!(cuStreamCreateWithPriority(&mut handle, FLAGS, priority)),
            }
        }?;
        Ok(Self {
            handle,
            is_capturing: AtomicBool::new(false),
            has_priority,
            context: context.clone(),
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { cu!(cuStreamSynchronize(self.handle)) }
    }

    /// An event that completes with the work queued so far.
    pub fn mark(&self) -> Result<Event> {
        const FLAGS: u32 = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuEventCreate(&mut handle, FLAGS)) }?;
        let event = Event {
            handle,
            _context: self.context.clone(),
        };
        // SAFETY: both handles are live.
        unsafe { cu!(cuEventRecord(handle, self.handle)) }?;
        Ok(event)
    }

    /// What is queued from now on waits for `event`, which may be of another stream.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { cu!(cuStreamWaitEvent(self.handle, event.handle, 0)) }
    }

    /// Its `CUstream`.
    pub fn raw(&self) -> *mut std::ffi::c_void {
        self.handle.cast()
    }

    /// Another stream on the same SMs, with the same priority.
    pub fn sibling(&self) -> Result<Self> {
        Self::with_priority(&self.context, self.has_priority)
    }

    /// Records what `queue` launches on this stream, without running it.
    pub fn capture(&self, queue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.begin_capture()?;
        let queued = queue();
        queued.and(self.end_capture())
    }

    pub fn begin_capture(&self) -> Result<()> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the handle is live.
        unsafe { cu!(cuStreamBeginCapture_v2(self.handle, mode)) }
    }

    /// Whether its owner has said that it records a graph, during which it must not be waited for.
    pub fn is_capturing(&self) -> bool {
        self.is_capturing.load(Relaxed)
    }

    pub fn set_capturing(&self, is_capturing: bool) {
        self.is_capturing.store(is_capturing, Relaxed);
    }

    pub fn end_capture(&self) -> Result<Graph> {
        let (mut graph, mut handle) = (null_mut(), null_mut());
        // SAFETY: the pointers are to live locals; the executable graph is a copy of `graph`.
        unsafe {
            cu!(cuStreamEndCapture(self.handle, &mut graph))?;
            cu!(cuGraphInstantiateWithFlags(&mut handle, graph, 0)).and(cu!(cuGraphDestroy(graph)))
        }?;
        let _context = self.context.clone();
        Ok(Graph { handle, _context })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        _ = self.synchronize();
        // SAFETY: the handle is live and not used again.
        _ = unsafe { cu!(cuStreamDestroy_v2(self.handle)) };
    }
}

pub struct Event {
    handle: sys::CUevent,
    _context: Arc<Context>,
}

impl Event {
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        match unsafe { sys::cuEventQuery(self.handle) } {
            sys::CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check("cuEventQuery", result).map(|()| true),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is live and not used again.
        _ = unsafe { cu!(cuEventDestroy_v2(self.handle)) };
    }
}

pub struct Graph {
    handle: sys::CUgraphExec,
    _context: Arc<Context>,
}

impl Graph {
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { cu!(cuGraphLaunch(self.handle, stream.handle)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is live and not used again.
        _ = unsafe { cu!(cuGraphExecDestroy(self.handle)) };
    }
}
