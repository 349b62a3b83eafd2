//! Spreads a grid that does not fill its partition, by the shared memory that it asks of each SM.
//!
//! An SM divides one memory into L1 and shared memory, the *carveout*, and changes that only while
//! it is empty. The driver asks for room for as many blocks as could ever fit. So behind a kernel
//! with a smaller carveout the SMs become ready one by one, and the first take all the blocks that
//! they can. With room for just its share, an SM leaves the rest to the others.

use anyhow::Result;
use fgpu_core::Bytes;

use super::Command;
use crate::linux::driver::{Device, has_carveouts_of_launches};

/// A block's shared memory is allocated in multiples of this.
const GRAIN: u64 = 128;

/// The shared memory of each SM of a card.
#[derive(Clone, Copy)]
pub struct Carveout {
    largest: Bytes,
    /// What the driver takes for each block, beside the kernel's own.
    reserved: Bytes,
}

impl Carveout {
    /// There is none if the driver lets no launch choose.
    pub fn of(device: Device) -> Result<Option<Self>> {
        let carveout = Self {
            largest: device.shared_memory_of_sm()?,
            reserved: device.reserved_shared_memory()?,
        };
        Ok((has_carveouts_of_launches()? && carveout.largest > Bytes(0)).then_some(carveout))
    }

    /// Has `command` ask for room for its blocks' share of each of `sms`, if more would fit.
    pub fn fit(self, command: &mut Command, sms: u64) -> Result<()> {
        let size = command.function.block_shared_memory()?;
        // A kernel without shared memory has the smallest carveouts as it is.
        if size > Bytes(0) {
            let blocks = command.grid.count().saturating_mul(command.concurrency);
            let share = blocks.div_ceil(sms.max(1));
            if share < command.function.occupancy(command.block)?.into() {
                command.function.prefer_carveout(self.percent(size, share));
            }
        }
        Ok(())
    }

    /// It is rounded up, since too little room would leave blocks for a second wave.
    fn percent(self, size: Bytes, blocks: u64) -> u32 {
        let bytes = (size + self.reserved).0.next_multiple_of(GRAIN) * blocks;
        (100 * bytes).div_ceil(self.largest.0).min(100) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_carveout_is_the_least_that_holds_the_blocks() {
        let h100 = Carveout {
            largest: Bytes(228 << 10),
            reserved: Bytes(1 << 10),
        };
        for (size, blocks, percent) in
            [(16 << 10, 2, 15), (1, 2, 1), (1, 3, 2), (227 << 10, 1, 100)]
        {
            assert_eq!(h100.percent(Bytes(size), blocks), percent);
        }
    }
}
