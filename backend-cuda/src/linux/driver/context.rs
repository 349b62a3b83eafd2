//! Contexts on the whole GPU, and green contexts on some of its SMs.

use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use cudarc::driver::sys::{self, CUdevResource};
use fgpu_core::Bytes;

use super::{Device, cu};

pub struct Context {
    pub(super) device: Device,
    handle: sys::CUcontext,
    /// A green context lives inside the primary one.
    pub(super) green: Option<(sys::CUgreenCtx, Arc<Context>)>,
}

impl Context {
    /// The device's primary context, made current.
    pub fn whole(device: Device) -> Result<Arc<Self>> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuDevicePrimaryCtxRetain(&mut handle, device.0)) }?;
        Self {
            device,
            handle,
            green: None,
        }
        .into_current()
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn make_current(&self) -> Result<()> {
        // SAFETY: the handle is live until `self` drops.
        unsafe { cu!(cuCtxSetCurrent(self.handle)) }
    }

    /// Waits for the work on all its streams.
    pub fn synchronize(&self) -> Result<()> {
        self.make_current()?;
        // SAFETY: it takes no argument.
        unsafe { cu!(cuCtxSynchronize()) }
    }

    /// The device's memory that no process has taken.
    pub fn free_memory(&self) -> Result<Bytes> {
        self.make_current()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to live locals.
        unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(Bytes(free as u64))
    }

    fn into_current(self) -> Result<Arc<Self>> {
        self.make_current()?;
        Ok(Arc::new(self))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every stream, module and buffer of this context held an `Arc` of it.
        _ = unsafe {
            match &self.green {
                Some((green, whole)) => whole.make_current().and(cu!(cuGreenCtxDestroy(*green))),
                None => cu!(cuDevicePrimaryCtxRelease_v2(self.device.0)),
            }
        };
    }
}

/// The context that was current on this thread, which is made so again when this drops.
pub struct SavedContext(sys::CUcontext);

impl SavedContext {
    pub fn new() -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuCtxGetCurrent(&mut handle)) }?;
        Ok(Self(handle))
    }

    /// Keeps `context` from being made current again, because it is about to be destroyed.
    pub fn forget(&mut self, context: &Context) {
        if self.0 == context.handle {
            self.0 = null_mut();
        }
    }
}

impl Drop for SavedContext {
    fn drop(&mut self) {
        // SAFETY: the handle is null, or was current and has not been destroyed since.
        _ = unsafe { cu!(cuCtxSetCurrent(self.0)) };
    }
}

/// The device's SMs in the smallest groups that the driver makes.
///
/// Separate splits may overlap, so every green context is a union of groups from this one split,
/// which each process repeats.
pub struct SmGroups {
    whole: Arc<Context>,
    groups: Vec<CUdevResource>,
}

impl SmGroups {
    pub fn split(whole: &Arc<Context>) -> Result<Self> {
        const FINEST: u32 =
            sys::CUdevSmResourceSplit_flags::CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING as u32;
        let kind = sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
        // SAFETY: zero is a valid value of every field.
        let empty: CUdevResource = unsafe { std::mem::zeroed() };
        let mut all = empty;
        // SAFETY: the pointer is to a live local.
        unsafe { cu!(cuDeviceGetDevResource(whole.device.0, &mut all, kind)) }?;
        let mut groups = vec![empty; sm_count(&all)];
        let mut count = groups.len() as u32;
        // SAFETY: the driver writes at most `count` groups, and the remainder may be null.
        unsafe {
            let groups = groups.as_mut_ptr();
            cu!(cuDevSmResourceSplitByCount(
                groups,
                &mut count,
                &all,
                null_mut(),
                FINEST,
                2
            ))
        }?;
        groups.truncate(count as usize);
        ensure!(count > 0, "the driver cannot split this GPU's SMs");
        let whole = whole.clone();
        Ok(Self { whole, groups })
    }

    pub fn count(&self) -> usize {
        self.groups.len()
    }

    pub fn sms_per_group(&self) -> usize {
        sm_count(&self.groups[0])
    }

    /// A green context on the SMs of these groups, current until it drops.
    pub fn confine(&self, indices: &[usize]) -> Result<Arc<Context>> {
        const FLAGS: u32 = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
        let chosen = indices.iter().map(|&i| self.groups.get(i).copied());
        let mut chosen: Vec<_> = chosen
            .collect::<Option<_>>()
            .with_context(|| format!("this process has only {} groups of SMs", self.count()))?;
        let device = self.whole.device;
        let (mut description, mut green, mut handle) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the pointers are to live locals, and each call takes the handle of the last.
        unsafe {
            let count = chosen.len() as u32;
            cu!(cuDevResourceGenerateDesc(
                &mut description,
                chosen.as_mut_ptr(),
                count
            ))?;
            cu!(cuGreenCtxCreate(&mut green, description, device.0, FLAGS))?;
            cu!(cuCtxFromGreenCtx(&mut handle, green))?;
        }
        Context {
            device,
            handle,
            green: Some((green, self.whole.clone())),
        }
        .into_current()
    }
}

fn sm_count(resource: &CUdevResource) -> usize {
    // SAFETY: every resource here is of the SM kind, and the field is a plain integer.
    unsafe { resource.__bindgen_anon_1.sm.smCount as usize }
}
