//! A tenant's buffers, in ordinary memory or on its server's colored pages.
//!
//! Colored buffers have addresses that only rewritten kernels can use: any other would fault, and
//! a fault reaches every MPS client. So a launch takes its kernel and its buffers from one runtime.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Bytes, PAGE};
use fgpu_ptx::PageSelect;
use range_alloc::RangeAllocator;

use super::Connection;
use crate::linux::channel::MAX_DESCRIPTORS;
use crate::linux::driver::{AddressRange, Context, DeviceBuffer, Page};
use crate::linux::protocol::{Assignment, LeaseTerms};

const NO_COLORS: &str = "its memory has no colors";

/// Memory that the kernels of the same runtime can use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Region {
    pub address: u64,
    pub size: Bytes,
}

impl Region {
    pub fn addresses(self) -> Range<u64> {
        self.address..self.address + self.size.0
    }
}

pub struct Memory {
    native: Vec<DeviceBuffer>,
    /// If there is a heap, all buffers come from it.
    colored: Option<ColoredHeap>,
    context: Arc<Context>,
}

impl Memory {
    pub fn new(context: &Arc<Context>, terms: &LeaseTerms) -> Result<Self> {
        let masks = terms.assignment.arena_masks.as_deref();
        let heap = masks.map(|masks| ColoredHeap::new(context, masks, terms));
        Ok(Self {
            native: Vec::new(),
            colored: heap.transpose()?,
            context: Arc::clone(context),
        })
    }

    pub fn select(&self) -> Option<&PageSelect> {
        self.colored.as_ref().map(|heap| &heap.select)
    }

    pub fn translate(&self, address: u64) -> u64 {
        self.select()
            .map_or(address, |select| select.translate(address))
    }

    /// A multiple of `grain`, which no kernel may touch until no pages are missing.
    pub fn reserve(&mut self, size: Bytes, grain: Bytes) -> Result<Region> {
        let address = match &mut self.colored {
            Some(heap) => heap.reserve(size, grain)?,
            None => (self
                .native
                .push_mut(DeviceBuffer::new(&self.context, size)?))
            .address(),
        };
        Ok(Region { address, size })
    }

    /// Takes back what [`Self::reserve`] gave. No kernel may be using it.
    pub fn free(&mut self, region: Region) {
        match &mut self.colored {
            Some(heap) => heap.free(region.address),
            None => self.native.retain(|it| it.address() != region.address),
        }
    }

    /// The colored memory that has pages.
    pub fn used(&self) -> Region {
        let used = |heap: &ColoredHeap| Region {
            address: heap.select.base(),
            size: Bytes(heap.mapped as u64 * PAGE.0),
        };
        self.colored.as_ref().map(used).unwrap_or_default()
    }

    /// Maps the server's pages behind all that is reserved.
    pub fn map_missing_pages(&mut self, server: &Connection) -> Result<()> {
        let heap = self.colored.as_mut().context(NO_COLORS)?;
        let end = heap.taken.last_key_value().map_or(0, |(_, &end)| end);
        let missing = heap.mapped..end.div_ceil(PAGE.0) as usize;
        if missing.is_empty() {
            return Ok(());
        }
        for ballast in &mut heap.ballast {
            ballast.truncate(ballast.len().saturating_sub(missing.len()));
        }
        let pages = |arena, first, count| server.pages(arena, first, count);
        heap.map(&import(&self.context, pages, heap.arenas, missing)?)
    }

    /// Imports the pages that are not mapped yet, so that they take their part of MPS's limit.
    /// Ordinary memory could otherwise have that part too, which the card does not have twice.
    pub fn take_ballast(&mut self, server: &Connection) -> Result<()> {
        if let Some(heap) = self.colored.as_mut().filter(|it| it.ballast.is_empty()) {
            let unmapped = heap.mapped..(heap.room.0 / PAGE.0) as usize;
            let pages = |arena, first, count| server.ballast(arena, first, count);
            heap.ballast = import(&self.context, pages, heap.arenas, unmapped)?;
            // The lowest are mapped first.
            heap.ballast.iter_mut().for_each(|it| it.reverse());
        }
        Ok(())
    }

    /// The partition's new pages, by arena, for as many logical pages as are mapped.
    pub fn import_all(
        &self,
        assignment: &Assignment,
        server: &Connection,
    ) -> Result<Vec<Vec<Page>>> {
        let both = self.colored.as_ref().zip(assignment.arena_masks.as_deref());
        let (heap, masks) = both.context(NO_COLORS)?;
        let pages = |arena, first, count| server.pages(arena, first, count);
        import(&self.context, pages, 1 << masks.len(), 0..heap.mapped)
    }

    /// Maps those in place of the old ones, whose contents are lost.
    pub fn replace_pages(&mut self, assignment: &Assignment, pages: &[Vec<Page>]) -> Result<()> {
        let both = self.colored.as_mut().zip(assignment.arena_masks.as_deref());
        let (heap, masks) = both.context(NO_COLORS)?;
        let room = Bytes(assignment.lease.colored_bytes);
        let select = PageSelect::new(room.0, masks)?.at(heap.select.base());
        heap.range.unmap_all();
        (heap.select, heap.room) = (select, room);
        (heap.arenas, heap.mapped) = (pages.len(), 0);
        heap.map(pages)
    }
}

/// For each arena, the server's pages behind the `logical` ones.
fn import(
    context: &Arc<Context>,
    descriptors: impl Fn(usize, usize, usize) -> Result<Vec<OwnedFd>>,
    arenas: usize,
    logical: Range<usize>,
) -> Result<Vec<Vec<Page>>> {
    let of_arena = |arena| {
        let mut pages = Vec::new();
        for first in logical.clone().step_by(MAX_DESCRIPTORS) {
            let count = MAX_DESCRIPTORS.min(logical.end - first);
            for descriptor in descriptors(arena, first, count)? {
                pages.push(Page::import(context, descriptor.as_fd())?);
            }
        }
        Ok(pages)
    };
    (0..arenas).map(of_arena).collect()
}

/// A logical range that stays unmapped, followed by its arenas.
struct ColoredHeap {
    range: AddressRange,
    select: PageSelect,
    arenas: usize,
    /// How many logical pages, counted from the first, have a page in every arena.
    mapped: usize,
    /// For each arena, the pages that are imported but not mapped, from the last one down.
    ballast: Vec<Vec<Page>>,
    room: Bytes,
    /// It has no end, since other colors may bring other room.
    offsets: RangeAllocator<u64>,
    /// The end of each reserved stretch, by its start.
    taken: BTreeMap<u64, u64>,
}

impl ColoredHeap {
    fn new(context: &Arc<Context>, masks: &[u32], terms: &LeaseTerms) -> Result<Self> {
        let room = Bytes(terms.assignment.lease.colored_bytes);
        let select = PageSelect::new(room.0, masks)?;
        let span = match terms.may_recolor {
            true => PageSelect::LONGEST_SPAN,
            false => select.span(),
        };
        let range = AddressRange::reserve(context, Bytes(span + PageSelect::ALIGNMENT))?;
        Ok(Self {
            select: select.at(range.start()),
            range,
            arenas: 1 << masks.len(),
            mapped: 0,
            ballast: Vec::new(),
            room,
            offsets: RangeAllocator::new(0..u64::MAX),
            taken: BTreeMap::new(),
        })
    }

    fn reserve(&mut self, size: Bytes, grain: Bytes) -> Result<u64> {
        let room = self.room;
        let length = size.min(room + grain).0.max(1).next_multiple_of(grain.0);
        if let Ok(stretch) = self.offsets.allocate_range(length) {
            if stretch.end <= room.0 {
                self.taken.insert(stretch.start, stretch.end);
                return Ok(self.select.base() + stretch.start);
            }
            self.offsets.free_range(stretch);
        }
        let taken = self.taken.iter().map(|(start, end)| Bytes(end - start));
        let free = room - taken.sum();
        bail!("there is no room for {size} in {room} of colored memory, of which {free} is free")
    }

    fn free(&mut self, address: u64) {
        if let Some((start, end)) = self.taken.remove_entry(&(address - self.select.base())) {
            self.offsets.free_range(start..end);
        }
    }

    /// Appends as many pages to each arena.
    fn map(&mut self, pages: &[Vec<Page>]) -> Result<()> {
        let (offset, count) = (self.mapped as u64 * PAGE.0, pages[0].len());
        for (arena, pages) in pages.iter().enumerate().filter(|_| count > 0) {
            ensure!(pages.len() == count, "some pages did not arrive");
            self.range.map(self.select.arena(arena) + offset, pages)?;
        }
        self.mapped += count;
        Ok(())
    }
}
