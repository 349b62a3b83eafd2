//! What an access to shared memory costs, from the addresses that the first block gives it.
//!
//! Logging them all would take far more room than the rest of a log, and conflicts between lanes
//! seldom depend on the block.

use fgpu_core::{BANK_BYTES, bank_turns};

use crate::instruction::{Instruction, size_of_type};

/// Each thread of the first block logs this many accesses.
pub const SAMPLES: u32 = 4096;

/// An instruction in which each lane has an address of its own in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Banked {
    /// Of each lane.
    words: u64,
    is_atomic: bool,
    /// The turns of the samples so far, and their number.
    turns: u64,
    samples: u64,
}

impl Banked {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let is_atomic = matches!(instruction.operation(), "atom" | "red");
        let is_plain = is_atomic || matches!(instruction.operation(), "ld" | "st");
        let is_shared = instruction.has_modifier("shared") && instruction.addresses.len() == 1;
        (is_plain && is_shared).then(|| Self {
            words: (size_of_type(instruction.opcode.split('.')) as u64).div_ceil(BANK_BYTES),
            is_atomic,
            turns: 0,
            samples: 0,
        })
    }

    /// Takes the address of each lane of one warp.
    pub fn add_sample(&mut self, addresses: &[u64]) {
        let firsts = addresses.iter().map(|address| address / BANK_BYTES);
        let mut words = firsts.flat_map(|first| first..first + self.words).collect();
        self.turns += u64::from(bank_turns(&mut words, self.is_atomic));
        self.samples += 1;
    }

    /// The samples' mean, or with none the turns of a whole warp that has no conflict.
    pub fn turns(self) -> u32 {
        let mean = (self.turns + self.samples / 2).checked_div(self.samples);
        mean.unwrap_or(self.words) as u32
    }
}
