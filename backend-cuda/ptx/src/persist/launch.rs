//! What the host gives a persistent kernel, and what it reads back.

use crate::Error;

/// Tickets are 32 bits wide, and each physical block draws one too many.
const MAX_BLOCKS: u64 = 1 << 31;

/// One launch of a persistent kernel. Its physical grid has one dimension, and should fill every
/// SM of the device.
#[derive(Clone, Copy, Debug)]
pub struct PersistentLaunch<'a> {
    /// The address of [`Proof::WORDS`] words, aligned to 8 and zero before the first launch.
    /// It is not translated. Launches that share it must not overlap.
    pub state: u64,
    /// The grid that the kernel was written for.
    pub grid: [u32; 3],
    /// The values of `%smid` on which logical blocks may run.
    pub smids: &'a [u32],
    /// How many blocks of the kernel fit on one SM.
    pub occupancy: u32,
}

impl PersistentLaunch<'_> {
    /// The values of the parameters that the pass adds.
    pub fn arguments(&self) -> Result<[u64; 10], Error> {
        let [x, y, z] = self.grid.map(u64::from);
        let blocks = (x * y).saturating_mul(z);
        if !(1..=MAX_BLOCKS).contains(&blocks) {
            return Err(Error::BadLaunch("a grid of 1 to 2^31 blocks"));
        }
        let mut bitmap = [0_u64; 4];
        for smid in self.smids {
            let word = bitmap.get_mut(*smid as usize / 64);
            *word.ok_or(Error::BadLaunch("SM ids below 256"))? |= 1 << (smid % 64);
        }
        let sms: u32 = bitmap.iter().map(|word| word.count_ones()).sum();
        let seats = u64::from(sms) * u64::from(self.occupancy);
        if seats == 0 {
            return Err(Error::BadLaunch("an SM on which a block fits"));
        }
        let [a, b, c, d] = bitmap;
        Ok([self.state, x, y, z, blocks, seats, a, b, c, d])
    }
}

/// What the launches that share a state have recorded in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Proof {
    /// The launches in which every logical block ran exactly once.
    pub verified: u64,
    /// For the last launch in which that was not so: the blocks that ran, and those of its grid.
    pub mismatch: Option<(u32, u32)>,
}

impl Proof {
    /// The size of the state, in 64-bit words.
    pub const WORDS: usize = 4;

    /// Reads a copy of the state.
    pub fn read([_, _, verified, mismatch]: [u64; Self::WORDS]) -> Self {
        Self {
            verified,
            mismatch: (mismatch != 0).then_some((mismatch as u32, (mismatch >> 32) as u32)),
        }
    }
}
