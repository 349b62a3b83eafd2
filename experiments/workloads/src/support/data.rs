//! Inputs as functions of a seed and an index, so that no copy has to be kept.

use bytemuck::Pod;
use rayon::prelude::*;

/// Elements that one task of a parallel loop takes.
pub const BATCH: usize = 1 << 14;

/// Sets each element of `bytes` to `value` of its index.
pub fn generate<T: Pod + Send>(bytes: &mut [u8], value: impl Fn(u64) -> T + Sync) {
    let batches = bytemuck::cast_slice_mut(bytes).par_chunks_mut(BATCH);
    batches.enumerate().for_each(|(batch, elements)| {
        for (index, element) in ((batch * BATCH) as u64..).zip(elements) {
            *element = value(index);
        }
    });
}

/// A number from -1 to 1.
#[inline]
pub fn signed_unit(random: u64) -> f32 {
    (random >> 40) as f32 / (1 << 23) as f32 - 1.0
}

/// The one of `count` places that an access goes to, as the kernels of `gather` and `synthetic`
/// draw it.
#[inline]
pub fn random_place(access: u32, salt: u32, count: u32) -> u64 {
    let scramble = |x: u32| x.wrapping_mul(0x9E37_79B1);
    let x = scramble(access ^ salt);
    let x = scramble(x ^ x >> 16);
    let x = scramble(x ^ x >> 16);
    (u64::from(x) * u64::from(count)) >> 32
}

/// An odd number from `-max` to `max`, where `max + 1` is a power of two.
///
/// Sums of products of such numbers are exact in `f32` in any order while they stay below 2^24,
/// and no term is zero, so a term that is left out changes the sum.
#[inline]
pub fn small_odd(random: u64, max: i32) -> i32 {
    2 * (random as i32 & max) - max
}
