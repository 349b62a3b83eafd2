//! Physical pages, which can pass between processes, and the addresses at which they are mapped.

use std::ffi::c_void;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use cudarc::driver::sys::{self, CUmemAllocationHandleType as HandleType};
use fgpu_core::{Bytes, PAGE};

use super::{Context, Device, cu};

const DESCRIPTOR: HandleType = HandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
const PAGE_SIZE: usize = PAGE.0 as usize;

/// A handle on one page, because the driver cannot map part of a handle.
///
/// The memory lives while any process holds a handle or a mapping of it.
pub struct Page {
    handle: sys::CUmemGenericAllocationHandle,
    _context: Arc<Context>,
}

impl Page {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let properties = properties(context.device);
        let mut handle = 0;
        // SAFETY: the pointers are to live locals.
        unsafe { cu!(cuMemCreate(&mut handle, PAGE_SIZE, &properties, 0)) }
            .context("cannot allocate a page on the GPU")?;
        let _context = context.clone();
        Ok(Self { handle, _context })
    }

    pub fn import(context: &Arc<Context>, descriptor: BorrowedFd<'_>) -> Result<Self> {
        let (mut handle, descriptor) = (0, descriptor.as_raw_fd() as usize as *mut c_void);
        // SAFETY: the driver takes the descriptor's number in place of a pointer, and leaves it open.
        unsafe {
            cu!(cuMemImportFromShareableHandle(
                &mut handle,
                descriptor,
                DESCRIPTOR
            ))
        }?;
        let _context = context.clone();
        Ok(Self { handle, _context })
    }

    pub fn export(&self) -> Result<OwnedFd> {
        let mut descriptor = -1;
        // SAFETY: on success the driver writes a new descriptor, which is the caller's to close.
        unsafe {
            let out = (&raw mut descriptor).cast();
            cu!(cuMemExportToShareableHandle(
                out,
                self.handle,
                DESCRIPTOR,
                0
            ))?;
            Ok(OwnedFd::from_raw_fd(descriptor))
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: the handle is live and not used again.
        _ = unsafe { cu!(cuMemRelease(self.handle)) };
    }
}

/// Reserved device addresses. A kernel faults on any that has no page.
pub struct AddressRange {
    start: u64,
    size: Bytes,
    mapped: Vec<u64>,
    context: Arc<Context>,
}

impl AddressRange {
    pub fn reserve(context: &Arc<Context>, size: Bytes) -> Result<Self> {
        let mut start = 0;
        // SAFETY: the pointer is to a live local.
        unsafe {
            cu!(cuMemAddressReserve(
                &mut start,
                size.0 as usize,
                PAGE_SIZE,
                0,
                0
            ))
        }
        .with_context(|| format!("cannot reserve {size} of GPU addresses"))?;
        Ok(Self {
            start,
            size,
            mapped: Vec::new(),
            context: context.clone(),
        })
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    /// Maps `pages` one after another from `address`, for reading and writing.
    pub fn map(&mut self, address: u64, pages: &[Page]) -> Result<()> {
        let size = pages.len() * PAGE_SIZE;
        ensure!(
            self.start <= address && address + size as u64 <= self.start + self.size.0,
            "the pages do not fit in the {} of reserved addresses",
            self.size
        );
        for (page, address) in pages.iter().zip((address..).step_by(PAGE_SIZE)) {
            // SAFETY: the address is in this reservation and the handle is live.
            unsafe { cu!(cuMemMap(address, PAGE_SIZE, 0, page.handle, 0)) }?;
            self.mapped.push(address);
        }
        let access = sys::CUmemAccessDesc {
            location: location(self.context.device),
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        // SAFETY: the pointer is to one live description.
        unsafe { cu!(cuMemSetAccess(address, size, &access, 1)) }
    }

    /// No kernel may be using the pages.
    pub fn unmap_all(&mut self) {
        for address in self.mapped.drain(..) {
            // SAFETY: this is exactly a mapping that `self` made.
            _ = unsafe { cu!(cuMemUnmap(address, PAGE_SIZE)) };
        }
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        self.unmap_all();
        // SAFETY: this is exactly the reservation that `self` made.
        _ = unsafe { cu!(cuMemAddressFree(self.start, self.size.0 as usize)) };
    }
}

/// The granularity in which the driver maps memory on `device`. Colors are those of one [`PAGE`],
/// so this fails unless a page is a whole number of granules.
pub fn check_granularity(device: Device) -> Result<Bytes> {
    let (mut bytes, properties) = (0, properties(device));
    let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
    // SAFETY: the pointers are to live locals.
    unsafe {
        cu!(cuMemGetAllocationGranularity(
            &mut bytes,
            &properties,
            minimum
        ))
    }
    .context("the driver cannot map pages on this GPU")?;
    let granularity = Bytes(bytes as u64);
    ensure!(
        PAGE.0.is_multiple_of(granularity.0),
        "the driver maps memory in units of {granularity}, and fgpu needs pages of {PAGE}"
    );
    Ok(granularity)
}

fn properties(device: Device) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: DESCRIPTOR,
        location: location(device),
        // SAFETY: zero is a valid value of every field, and the default.
        ..unsafe { std::mem::zeroed() }
    }
}

fn location(device: Device) -> sys::CUmemLocation {
    sys::CUmemLocation {
        type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id: device.0,
    }
}
