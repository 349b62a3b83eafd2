//! Room on the host for the contents of buffers.

use anyhow::Result;
use fgpu_core::Bytes;

/// It is reused from cell to cell, because the first touch of fresh memory costs more than the copy
/// from the card. It is stored as `u128`, because workloads rely on an alignment of 16.
#[derive(Default)]
pub struct HostMemory(Vec<u128>);

impl HostMemory {
    /// Room for buffers of these sizes. It holds what its last user left.
    pub fn split(&mut self, sizes: &[Bytes]) -> Result<Vec<&mut [u8]>> {
        let words = |size: &Bytes| size.0.div_ceil(size_of::<u128>() as u64) as usize;
        let missing = sizes
            .iter()
            .map(words)
            .sum::<usize>()
            .saturating_sub(self.0.len());
        self.0.try_reserve_exact(missing)?;
        self.0.resize(self.0.len() + missing, 0);
        let mut rest = &mut self.0[..];
        let take = |size: &Bytes| {
            let own = rest.split_off_mut(..words(size)).unwrap_or_default();
            &mut bytemuck::cast_slice_mut(own)[..size.0 as usize]
        };
        Ok(sizes.iter().map(take).collect())
    }
}
