//! The card and its contexts. A context's handle is the bit set of its groups of SMs.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::{CUdevResource, CUdevice_attribute as Attribute, CUresult};

use crate::{Fault, log};

const GROUP_SIDES: [u64; 4] = [0, 1, 1, 0];
const ALL_GROUPS: usize = 0b1111;
const NAME: &CStr = c"NVIDIA T8 Stand-in";

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// The green contexts that are current on some thread.
static CURRENT_ANYWHERE: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
pub struct Sm {
    pub smid: u64,
    pub side: u64,
    /// Each group is a GPC.
    pub gpc: u64,
}

/// The SMs that the current context can use. Like a real card's, MPS renumbers them.
pub fn current_sms() -> Vec<Sm> {
    assert_ne!(CURRENT.get(), 0, "no context is current");
    let renumbering = if is_under_mps() { 0b011 } else { 0 };
    let sm = |index: u64| Sm {
        smid: index ^ renumbering,
        side: GROUP_SIDES[index as usize / 2],
        gpc: index / 2,
    };
    let all = (0..2 * GROUP_SIDES.len() as u64).map(sm);
    let mut sms: Vec<Sm> = all.filter(|sm| CURRENT.get() >> sm.gpc & 1 == 1).collect();
    if let Ok(percentage) = std::env::var("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
        && !Fault::IgnoresPercentage.is_on()
    {
        sms.truncate(sms.len() * percentage.parse::<usize>().unwrap() / 100);
    }
    sms
}

/// A bit for each group of SMs in the current context.
pub fn current_groups() -> usize {
    CURRENT.get()
}

pub fn is_under_mps() -> bool {
    let pipes = std::env::var_os("CUDA_MPS_PIPE_DIRECTORY");
    pipes.is_some_and(|pipes| Path::new(&pipes).join("control").exists())
        && !Fault::MissesMps.is_on()
}

export! {
    fn cuInit(_: u32) {
        HAS_STARTED.store(true, Ordering::Relaxed);
        if std::env::var("CUDA_MPS_CLIENT_PRIORITY").is_ok_and(|it| it == "1") {
            log("below normal");
        }
        log(if is_under_mps() { "joined MPS" } else { "started" })
    }

    fn cuDriverGetVersion(version: &mut i32) {
        let older = [(Fault::IsTooOld, 11_080), (Fault::IsOld, 12_000)];
        *version = older.into_iter().find(|it| it.0.is_on()).map_or(13_000, |it| it.1)
    }
    fn cuGetErrorString(_: CUresult, text: &mut *const c_char) { *text = c"a planted fault".as_ptr() }

    fn cuDeviceGetCount(count: &mut i32) {
        if !HAS_STARTED.load(Ordering::Relaxed) {
            return CUresult::CUDA_ERROR_NOT_INITIALIZED;
        }
        *count = 1
    }

    fn cuDeviceGet(device: &mut i32, index: i32) { *device = index }
    fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], _: i32) { *uuid = [0x5A; 16] }
    fn cuDeviceTotalMem_v2(bytes: &mut usize, _: i32) { *bytes = 1 << 30 }

    fn cuDeviceGetName(name: &mut [u8; 64], _: i32, _: i32) {
        name[..=NAME.count_bytes()].copy_from_slice(NAME.to_bytes_with_nul())
    }

    fn cuDeviceGetAttribute(value: &mut i32, attribute: Attribute, _: i32) {
        *value = match attribute {
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR if Fault::IsPascal.is_on() => 6,
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR if Fault::IsPascal.is_on() => 1,
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => 9,
            Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED => {
                assert!(!Fault::IsOld.is_on(), "the driver has no such attribute");
                is_under_mps().into()
            }
            Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => 2 * GROUP_SIDES.len() as i32,
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE if Fault::IsExclusive.is_on() => 3,
            Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE => 1_000_000,
            Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE => 1_000_000,
            Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH => 2048,
            Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => 1 << 20,
            _ => 0,
        }
    }

    fn cuDevicePrimaryCtxRetain(context: &mut usize, _: i32) { *context = ALL_GROUPS }
    fn cuDevicePrimaryCtxRelease_v2(_: i32) {
        log(if crate::stream::is_drained() { "left drained" } else { "left busy" })
    }
    fn cuCtxGetCurrent(context: &mut usize) { *context = CURRENT.get() }

    fn cuCtxSetCurrent(context: usize) {
        let mut in_use = CURRENT_ANYWHERE.lock().unwrap();
        in_use.remove(&CURRENT.replace(context));
        let is_green = ![0, ALL_GROUPS].contains(&context);
        let may_be_shared = Fault::SharesGreenContexts.is_on();
        let is_alone = !is_green || in_use.insert(context);
        assert!(is_alone || may_be_shared, "a green context is current on two threads");
    }

    fn cuDeviceGetDevResource(_: i32, all: &mut CUdevResource, _: u32) {
        assert!(!Fault::IsOld.is_on(), "the driver has no green contexts");
        if Fault::HasNoGreenContexts.is_on() {
            return CUresult::CUDA_ERROR_NOT_SUPPORTED;
        }
        all.__bindgen_anon_1.sm.smCount = 2 * GROUP_SIDES.len() as u32
    }

    fn cuDevSmResourceSplitByCount(groups: &mut [CUdevResource; 4], count: &mut u32) {
        let shuffle = usize::from(is_under_mps() && Fault::ShufflesGroups.is_on());
        for (index, group) in groups.iter_mut().enumerate() {
            group._internal_padding[0] = 1 << (index ^ shuffle);
            group.__bindgen_anon_1.sm.smCount = 2;
        }
        *count = groups.len() as u32
    }

    fn cuDevResourceGenerateDesc(description: &mut usize, groups: *const CUdevResource, count: u32) {
        // SAFETY: the caller passes `count` groups.
        let groups = unsafe { std::slice::from_raw_parts(groups, count as usize) };
        *description = groups.iter().map(|group| usize::from(group._internal_padding[0])).sum()
    }

    fn cuGreenCtxCreate(green: &mut usize, description: usize) {
        if Fault::FailsGreenContexts.is_on() {
            return CUresult::CUDA_ERROR_UNKNOWN;
        }
        *green = description
    }

    fn cuCtxFromGreenCtx(context: &mut usize, green: usize) { *context = green }
    fn cuGreenCtxDestroy(_: usize) {}
}
