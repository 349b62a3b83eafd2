//! The log's layout, and how a launch's log becomes each warp's operations.
//!
//! A log is 64-bit words: a counter of the words that warps have asked for, and then entries. An
//! entry is a head and its values. From its lowest bit, a head has 6 bits for the number of values,
//! 26 for the site and 32 for the warp. Sites from [`MAX_SITES`] on are samples of shared memory.

use std::ops::Range;

use fgpu_core::{BufferId, Bytes, LINE_BYTES, LineAccess, Op, SECTOR_BYTES, Unit};

use super::banks::Banked;
use super::effect::{Action, Effect};
use super::schedule::Schedule;
use crate::Error;

pub(super) const COUNT_BITS: u32 = 6;
pub(super) const MAX_SITES: usize = 1 << (31 - COUNT_BITS);
const WORD: u64 = size_of::<u64>() as u64;

/// Where in global memory warps log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Log {
    address: u64,
    capacity: u64,
}

impl Log {
    /// No more of a log is used, so that places in it have 32 bits.
    pub const MAX_SIZE: Bytes = Bytes::gib(8);

    /// A log of `size` at `address`, which is aligned to 8.
    pub fn new(address: u64, size: Bytes) -> Self {
        let capacity = (size.min(Self::MAX_SIZE).0 / WORD).saturating_sub(1);
        Self { address, capacity }
    }

    /// The size of a log that has room for so many words of entries.
    pub fn size_for(words: u64) -> Bytes {
        Bytes(words.saturating_add(1).saturating_mul(WORD))
    }

    /// The address of the 64-bit word that counts the words of a launch's entries, also of those
    /// for which there was no room. It must be zero before the launch.
    pub fn counter(self) -> u64 {
        self.address
    }

    /// The address of the first entry.
    pub fn entries(self) -> u64 {
        self.address + WORD
    }

    /// The words of entries that there is room for.
    pub fn capacity(self) -> u64 {
        self.capacity
    }
}

/// What the entries of an instrumented module stand for.
#[derive(Clone, Debug, Default)]
pub struct Legend {
    pub(super) sites: Vec<Site>,
    pub(super) banked: Vec<Banked>,
    /// How many the effects name.
    pub(super) registers: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Site {
    pub function: String,
    pub line: usize,
    pub starts_stretch: bool,
    /// Of its instruction, and of those up to the next site.
    pub effects: Vec<Effect>,
}

impl Legend {
    /// Sorts the `entries` of one launch of so many `warps`. `registers` is how many each thread of
    /// the kernel has without logging, and `buffers` has the addresses of each buffer.
    pub fn read<'a>(
        &'a self,
        entries: &'a [u64],
        warps: u32,
        registers: u32,
        buffers: &[(BufferId, Range<u64>)],
    ) -> Result<Warps<'a>, Error> {
        let (mut ends, mut banked) = (vec![0_u32; warps as usize], self.banked.clone());
        let mut rest = entries;
        while let Some(head) = rest.split_off_first().copied().map(Head::of) {
            let values = rest.split_off(..head.values).ok_or(Error::DamagedLog)?;
            if let Some(number) = head.site.checked_sub(MAX_SITES) {
                let access = banked.get_mut(number).ok_or(Error::DamagedLog)?;
                access.add_sample(values);
            } else {
                let is_known = head.site < self.sites.len();
                let count = ends.get_mut(head.warp).filter(|_| is_known);
                *count.ok_or(Error::DamagedLog)? += 1;
            }
        }
        // Each warp's count becomes the start of its places, and moves to their end as they fill.
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let (mut places, mut at) = (vec![0; total as usize], 0);
        while let Some(head) = entries.get(at).copied().map(Head::of) {
            if head.site < MAX_SITES {
                places[ends[head.warp] as usize] = at as u32;
                ends[head.warp] += 1;
            }
            at += 1 + head.values;
        }
        let mut buffers = buffers.to_vec();
        buffers.sort_by_key(|(_, addresses)| addresses.start);
        Ok(Warps {
            sites: &self.sites,
            turns: banked.into_iter().map(Banked::turns).collect(),
            entries,
            places,
            ends,
            buffers,
            schedule: Schedule::new(self.registers, registers),
        })
    }
}

struct Head {
    values: usize,
    site: usize,
    warp: usize,
}

impl Head {
    fn of(word: u64) -> Self {
        Self {
            values: word as usize % (1 << COUNT_BITS),
            site: (word as u32 >> COUNT_BITS) as usize,
            warp: (word >> 32) as usize,
        }
    }
}

/// The log of one launch, warp by warp.
pub struct Warps<'a> {
    sites: &'a [Site],
    /// Of each access to shared memory.
    turns: Vec<u32>,
    entries: &'a [u64],
    /// Where each entry starts, by warp and then in the order of the log.
    places: Vec<u32>,
    /// Where each warp's `places` end.
    ends: Vec<u32>,
    /// By address.
    buffers: Vec<(BufferId, Range<u64>)>,
    schedule: Schedule,
}

impl Warps<'_> {
    /// All that a warp did. Warps are numbered block by block, from 0 to the launch's count.
    pub fn ops(&mut self, warp: u32) -> Result<&[Op], Error> {
        let start = warp.checked_sub(1).map_or(0, |it| self.ends[it as usize]);
        let mut requests = Vec::new();
        self.schedule.start_warp();
        for &at in &self.places[start as usize..self.ends[warp as usize] as usize] {
            let head = Head::of(self.entries[at as usize]);
            let values = &self.entries[at as usize + 1..][..head.values];
            let site = &self.sites[head.site];
            if site.starts_stretch {
                self.schedule.end_stretch();
            }
            for effect in &site.effects {
                match effect.action {
                    Action::Access(access) => {
                        let skips_l1 = access.skips_l1;
                        self.coalesce(site, values, skips_l1, &mut requests)?;
                        self.schedule.access(effect, access, &requests);
                    }
                    Action::Banked(number) => {
                        (self.schedule).compute(effect, Unit::Shared, self.turns[number]);
                    }
                    Action::Barrier => self.schedule.barrier(effect, values.first().copied()),
                    _ => self.schedule.execute(effect),
                }
            }
        }
        Ok(self.schedule.end_warp())
    }

    /// Makes one request for each line that the lanes of one instruction touch.
    fn coalesce(
        &self,
        site: &Site,
        addresses: &[u64],
        skips_l1: bool,
        requests: &mut Vec<LineAccess>,
    ) -> Result<(), Error> {
        requests.clear();
        for &address in addresses {
            let (buffer, offset) = self.locate(address).ok_or_else(|| Error::OutsideBuffers {
                function: site.function.clone(),
                line: site.line,
            })?;
            let line = (offset / LINE_BYTES) as u32;
            let sectors = 1 << (offset % LINE_BYTES / SECTOR_BYTES);
            let is_same = |known: &&mut LineAccess| (known.buffer, known.line) == (buffer, line);
            match requests.iter_mut().rfind(is_same) {
                Some(known) => known.sectors |= sectors,
                None => requests.push(LineAccess {
                    buffer,
                    line,
                    sectors,
                    skips_l1,
                }),
            }
        }
        Ok(())
    }

    fn locate(&self, address: u64) -> Option<(BufferId, u64)> {
        let after = self.buffers.partition_point(|(_, it)| it.start <= address);
        let (buffer, addresses) = self.buffers[..after].last()?;
        (address < addresses.end).then(|| (*buffer, address - addresses.start))
    }
}
