//! A page of the host's memory that several processes change, and that their kernels can reach.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context as _, Result};
use cudarc::driver::sys;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

use super::{Context, cu};

/// It starts as zeros. Other processes open it by its descriptor.
pub struct SharedPage {
    words: NonNull<[AtomicU64; SharedPage::WORDS]>,
    file: OwnedFd,
}

// SAFETY: the mapping belongs to no thread, and is only used as atomics.
unsafe impl Send for SharedPage {}
// SAFETY: as above.
unsafe impl Sync for SharedPage {}

impl SharedPage {
    /// The smallest page holds so many.
    pub const WORDS: usize = 512;

    pub fn new() -> Result<Self> {
        let file = memfd_create("fgpu", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, page_size() as u64)?;
        // If a client could shrink the file, the others would fault.
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        Self::open(file)
    }

    pub fn open(file: OwnedFd) -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so the mapping replaces no other.
        let page = unsafe { mmap(null_mut(), page_size(), access, MapFlags::SHARED, &file, 0) }?;
        let words = NonNull::new(page.cast()).context("the shared page has no address")?;
        Ok(Self { words, file })
    }

    pub fn words(&self) -> &[AtomicU64; Self::WORDS] {
        // SAFETY: the words start a page, which is mapped until `self` drops.
        unsafe { self.words.as_ref() }
    }
}

impl AsFd for SharedPage {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for SharedPage {
    fn drop(&mut self) {
        // SAFETY: the page is from `mmap`, and nothing borrows its words any more.
        _ = unsafe { munmap(self.words.as_ptr().cast(), page_size()) };
    }
}

/// A [`SharedPage`] that kernels can reach.
pub struct MappedPage {
    address: u64,
    shared: Arc<SharedPage>,
    _context: Arc<Context>,
}

impl MappedPage {
    pub fn new(context: &Arc<Context>, shared: Arc<SharedPage>) -> Result<Self> {
        let page = shared.words.as_ptr().cast();
        let flags = sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the page stays mapped until after it is unregistered.
        unsafe { cu!(cuMemHostRegister_v2(page, page_size(), flags)) }?;
        let mut mapped = Self {
            address: 0,
            shared,
            _context: Arc::clone(context),
        };
        // SAFETY: the page is registered, and the other pointer is to a live local.
        unsafe { cu!(cuMemHostGetDevicePointer_v2(&mut mapped.address, page, 0)) }?;
        Ok(mapped)
    }

    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for MappedPage {
    fn drop(&mut self) {
        // SAFETY: the page is registered, and no kernel that was given its address still runs.
        _ = unsafe { cu!(cuMemHostUnregister(self.shared.words.as_ptr().cast())) };
    }
}
