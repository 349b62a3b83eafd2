//! Device memory, in this process's own address space.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::File;
use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::sys::CUresult;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous};

use crate::{Fault, device};

pub const PAGE: u64 = 2 << 20;
/// Not the H100's, so that a backend that assumed its masks would fail. The last is the side's.
const COLOR_MASKS: [u64; 2] = [0x15_4000, 0xAB000];
/// A page's file is longer than the page by its label, and by this if an MPS client made it. So
/// both travel with its descriptor.
const MADE_UNDER_MPS: u64 = 4;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

static PAGES_MADE: AtomicU64 = AtomicU64::new(0);
static HANDLES: AtomicU64 = AtomicU64::new(0);
static LABELS_BY_ADDRESS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// The color of an address in a mapped page.
pub fn color(address: u64) -> u64 {
    let label = LABELS_BY_ADDRESS.lock().unwrap()[&(address - address % PAGE)];
    label ^ parities(address, COLOR_MASKS)
}

fn parities(address: u64, masks: [u64; 2]) -> u64 {
    let [low, high] = masks.map(|mask| u64::from((address & mask).count_ones() & 1));
    low | high << 1
}

fn granularity() -> u64 {
    PAGE << u32::from(Fault::HasLargePages.is_on())
}

/// As on a card, MPS counts every page that is mapped or has a handle.
fn is_at_limit() -> bool {
    let limit = std::env::var("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT").unwrap_or_default();
    let mebibytes = limit
        .trim_start_matches("0=")
        .trim_end_matches('M')
        .parse::<u64>();
    let pages = HANDLES.load(Ordering::Relaxed) + LABELS_BY_ADDRESS.lock().unwrap().len() as u64;
    mebibytes.is_ok_and(|it| (pages + 1) * PAGE > it << 20)
}

fn new_handle(page: File) -> *mut File {
    HANDLES.fetch_add(1, Ordering::Relaxed);
    Box::into_raw(Box::new(page))
}

fn own_mark() -> u64 {
    MADE_UNDER_MPS * u64::from(device::is_under_mps())
}

/// Page-aligned addresses, which stay until the process ends.
fn allocate(size: usize, access: ProtFlags) -> u64 {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: the kernel picks unused addresses.
    let start = unsafe { mmap_anonymous(null_mut(), size + PAGE as usize, access, flags) };
    (start.unwrap() as u64).next_multiple_of(PAGE)
}

export! {
    fn cuMemAlloc_v2(address: &mut u64, size: usize) {
        // The census needs less.
        if size > 4096 && Fault::OutOfMemory.is_on() && device::is_under_mps() {
            return CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        }
        *address = allocate(size, READ_WRITE)
    }

    fn cuMemHostAlloc(address: &mut u64, size: usize) {
        if size > 32 << 10 && Fault::HasSmallShm.is_on() && device::is_under_mps() {
            return CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        }
        *address = allocate(size, READ_WRITE)
    }

    fn cuMemGetAllocationGranularity(bytes: &mut u64) { *bytes = granularity() }
    fn cuMemAddressReserve(address: &mut u64, size: usize) { *address = allocate(size, ProtFlags::empty()) }
    fn cuMemGetInfo_v2(free: &mut u64) { *free = if Fault::IsFull.is_on() { 0 } else { 1 << 30 } }
    fn cuMemFree_v2() {}
    fn cuMemFreeHost() {}
    fn cuMemHostRegister_v2() {}
    fn cuMemHostUnregister() {}
    fn cuMemHostGetDevicePointer_v2(address: &mut u64, on_host: u64) { *address = on_host }
    fn cuMemAddressFree() {}
    fn cuMemSetAccess() {}
    fn cuMemUnmap(address: u64) { LABELS_BY_ADDRESS.lock().unwrap().remove(&address).unwrap() }
    fn cuMemRelease(_: Box<File>) { HANDLES.fetch_sub(1, Ordering::Relaxed) }

    fn cuMemCreate(handle: &mut *mut File, size: u64) {
        if !size.is_multiple_of(granularity()) {
            return CUresult::CUDA_ERROR_INVALID_VALUE;
        }
        let number = PAGES_MADE.fetch_add(1, Ordering::Relaxed);
        if number > 4 && Fault::OutOfPages.is_on() {
            return CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        }
        let page = File::from(memfd_create("page", MemfdFlags::CLOEXEC).unwrap());
        page.set_len(PAGE + own_mark() + parities(number + 1, [0b0101, 0b1111])).unwrap();
        *handle = new_handle(page)
    }

    fn cuMemExportToShareableHandle(descriptor: &mut RawFd, page: &File) {
        *descriptor = page.try_clone().unwrap().into_raw_fd()
    }

    fn cuMemImportFromShareableHandle(handle: &mut *mut File, descriptor: usize) {
        // SAFETY: the caller passes an open descriptor.
        let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor as RawFd) };
        let page = File::from(descriptor.try_clone_to_owned().unwrap());
        if Fault::IsPascal.is_on() && page.metadata().unwrap().len() & MADE_UNDER_MPS != own_mark() {
            return CUresult::CUDA_ERROR_NOT_SUPPORTED;
        }
        if is_at_limit() {
            return CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        }
        *handle = new_handle(page)
    }

    fn cuMemMap(address: *mut c_void, size: usize, _: usize, page: &File) {
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the caller has reserved these addresses.
        unsafe { mmap(address, size, READ_WRITE, flags, page, 0) }.unwrap();
        let label = page.metadata().unwrap().len() % MADE_UNDER_MPS;
        LABELS_BY_ADDRESS.lock().unwrap().insert(address as u64, label)
    }

    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: *const u8, size: usize) {
        // SAFETY: the caller passes `size` bytes on both sides.
        unsafe { to.copy_from(from, size) }
    }

    fn cuMemcpyHtoDAsync_v2(to: *mut u8, from: *const u8, size: usize) {
        // SAFETY: the caller passes `size` bytes on both sides.
        unsafe { to.copy_from(from, size) }
    }

    fn cuMemsetD8Async(to: *mut u8, byte: u8, size: usize) {
        // Writing zeros to every page of a pool would take much of the tests' time.
        let clears_pages = byte == 0 && (size as u64).is_multiple_of(PAGE);
        // SAFETY: the caller passes `size` bytes.
        unsafe {
            if !clears_pages || madvise(to.cast(), size, Advice::LinuxRemove).is_err() {
                to.write_bytes(byte, size)
            }
        }
    }
}
