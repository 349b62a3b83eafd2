//! What C passes by pointer. Null is an error; all else is the caller's promise.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use anyhow::{Context as _, Result, ensure};

const NULL: &str = "a pointer is NULL";

/// Where a result goes.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// Calls `make` only if its result has a place.
pub fn give<T>(out: Out<'_, T>, make: impl FnOnce() -> Result<T>) -> Result<()> {
    out.context(NULL)?.write(make()?);
    Ok(())
}

/// # Safety
/// `start` is null or points to text that ends with a NUL.
pub unsafe fn text<'a>(start: *const c_char) -> Result<&'a CStr> {
    ensure!(!start.is_null(), NULL);
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(start) })
}

/// # Safety
/// `start` is null or points to `count` values.
pub unsafe fn values<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    if !has_any(start, count)? {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// # Safety
/// `start` is null or points to room for `count` bytes.
pub unsafe fn room<'a>(start: *mut u8, count: usize) -> Result<&'a mut [u8]> {
    if !has_any(start, count)? {
        return Ok(&mut []);
    }
    // SAFETY: the caller's promise. The bytes are only written.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, count) })
}

fn has_any<T>(start: *const T, count: usize) -> Result<bool> {
    ensure!(count == 0 || !start.is_null(), NULL);
    std::alloc::Layout::array::<T>(count).context("a size is larger than any memory")?;
    Ok(count > 0)
}
