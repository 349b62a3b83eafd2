//! A tenant's one source of both buffers and kernels.
//!
//! Colored buffers have addresses that only rewritten kernels can use: any other would fault, and
//! a fault reaches every MPS client. So a launch takes its kernel and its buffers from one [`Memory`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Bytes, PAGE};
use fgpu_ptx::PageSelect;
use range_alloc::RangeAllocator;

use super::compiler::Passes;
use super::driver::{AddressRange, Context, DeviceBuffer, Function, Module, Page};
use super::protocol::{Fence, Share};

/// Memory that the kernels of the same [`Memory`] can use. It lives until that frees it or drops.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub address: u64,
    pub size: Bytes,
}

pub struct Memory {
    kind: Kind,
    passes: Passes,
    context: Arc<Context>,
}

enum Kind {
    Native(Vec<DeviceBuffer>),
    Colored(ColoredHeap),
}

impl Memory {
    /// Ordinary memory, for kernels as they were compiled.
    pub fn native(context: &Arc<Context>) -> Self {
        Self {
            kind: Kind::Native(Vec::new()),
            passes: Passes::default(),
            context: context.clone(),
        }
    }

    /// Up to `limit` of colored memory, whose arenas `masks` choose.
    pub fn colored(context: &Arc<Context>, masks: &[u32], limit: Bytes) -> Result<Self> {
        let mut memory = Self::native(context);
        memory.kind = Kind::Colored(ColoredHeap::new(context, masks, limit)?);
        memory.passes.color = true;
        Ok(memory)
    }

    pub fn for_share(context: &Arc<Context>, share: &Share) -> Result<Self> {
        let mut memory = match &share.terms.arena_masks {
            // Persistent blocks keep their state in a page beyond the limit.
            Some(masks) => Self::colored(context, masks, share.memory_limit + PAGE)?,
            None => Self::native(context),
        };
        memory.passes.pace = share.home.budget.is_some();
        memory.passes.persist = matches!(share.home.fence, Some(Fence::Persistent(_)));
        Ok(memory)
    }

    /// Loads kernels, rewritten as far as the share needs it.
    pub fn load(&self, ptx: &str) -> Result<Rc<Module>> {
        self.load_paced(ptx, self.passes.pace)
    }

    /// Like [`Self::load`], for a place that has a budget or has none.
    pub fn load_paced(&self, ptx: &str, pace: bool) -> Result<Rc<Module>> {
        let passes = Passes {
            pace,
            ..self.passes
        };
        Module::load(&self.context, &passes.rewrite(ptx, self.select())?)
    }

    /// Where the driver's own copies find what kernels see at `address`, to the end of its chunk.
    pub fn translate(&self, address: u64) -> u64 {
        self.select()
            .map_or(address, |select| select.translate(address))
    }

    fn select(&self) -> Option<&PageSelect> {
        match &self.kind {
            Kind::Native(_) => None,
            Kind::Colored(heap) => Some(&heap.select),
        }
    }

    /// A kernel of a loaded module. Only the driver's machine code shows whether it spills.
    pub fn kernel(&self, module: &Rc<Module>, name: &str) -> Result<Function> {
        let function = module.function(name)?;
        if let Kind::Colored(_) = self.kind {
            let size = function.local_memory()?;
            ensure!(
                size == Bytes(0),
                "kernel `{name}` has {size} of local memory a thread, which the driver places and \
                 which cannot be colored; the mechanism `sm` runs it unchanged"
            );
        }
        Ok(function)
    }

    /// Whole pages, which the broker has leased if they are colored.
    pub fn allocate(&mut self, size: Bytes) -> Result<Region> {
        let region = self.reserve(size, PAGE)?;
        ensure!(
            self.missing_pages().iter().all(Range::is_empty),
            "the broker leased too few pages for another {size}"
        );
        Ok(region)
    }

    /// A multiple of `grain`, which no kernel may touch until no pages are missing.
    pub fn reserve(&mut self, size: Bytes, grain: Bytes) -> Result<Region> {
        let address = match &mut self.kind {
            Kind::Native(buffers) => buffers
                .push_mut(DeviceBuffer::new(&self.context, size)?)
                .address(),
            Kind::Colored(heap) => heap.reserve(size, grain)?,
        };
        Ok(Region { address, size })
    }

    /// Takes back what [`Self::reserve`] gave. No kernel may be using it.
    pub fn free(&mut self, region: Region) {
        match &mut self.kind {
            Kind::Native(buffers) => buffers.retain(|it| it.address() != region.address),
            Kind::Colored(heap) => heap.free(region.address),
        }
    }

    /// For each arena, the logical pages that are reserved but not leased.
    pub fn missing_pages(&self) -> Vec<Range<usize>> {
        let Kind::Colored(heap) = &self.kind else {
            return Vec::new();
        };
        let end = heap.taken.last_key_value().map_or(0, |(_, &end)| end);
        let pages = |bytes: u64| bytes.div_ceil(PAGE.0) as usize;
        heap.filled
            .iter()
            .map(|&filled| pages(filled)..pages(end))
            .collect()
    }

    /// The first `pages` logical pages, as far as they are leased.
    pub fn first_pages(&self, pages: usize) -> Region {
        let (address, leased) = match &self.kind {
            Kind::Native(_) => (0, None),
            Kind::Colored(heap) => (heap.base, heap.filled.iter().copied().min()),
        };
        let size = Bytes(leased.unwrap_or(0).min(pages as u64 * PAGE.0));
        Region { address, size }
    }

    /// Appends the broker's pages to an arena.
    pub fn lease(&mut self, arena: usize, descriptors: &[OwnedFd]) -> Result<()> {
        let Kind::Colored(heap) = &mut self.kind else {
            bail!("only colored memory is leased");
        };
        let import = |descriptor: &OwnedFd| Page::import(&self.context, descriptor.as_fd());
        let pages: Vec<Page> = descriptors.iter().map(import).collect::<Result<_>>()?;
        let filled = heap
            .filled
            .get_mut(arena)
            .context("there is no such arena")?;
        heap.range.map(heap.select.arena(arena) + *filled, &pages)?;
        *filled += pages.len() as u64 * PAGE.0;
        Ok(())
    }
}

/// A logical range that stays unmapped, followed by its arenas.
struct ColoredHeap {
    range: AddressRange,
    select: PageSelect,
    base: u64,
    /// The bytes of each arena that have pages.
    filled: Vec<u64>,
    offsets: RangeAllocator<u64>,
    /// The end of each reserved stretch, by its start.
    taken: BTreeMap<u64, u64>,
}

impl ColoredHeap {
    fn new(context: &Arc<Context>, masks: &[u32], limit: Bytes) -> Result<Self> {
        let arenas = 1 << masks.len();
        let length = limit.0.next_multiple_of(PageSelect::ALIGNMENT);
        let with_slack = Bytes((arenas + 1) * length + PageSelect::ALIGNMENT);
        let range = AddressRange::reserve(context, with_slack)?;
        let base = range.start().next_multiple_of(PageSelect::ALIGNMENT);
        Ok(Self {
            range,
            select: PageSelect::new(base, length, masks)?,
            base,
            filled: vec![0; arenas as usize],
            offsets: RangeAllocator::new(0..limit.0),
            taken: BTreeMap::new(),
        })
    }

    fn reserve(&mut self, size: Bytes, grain: Bytes) -> Result<u64> {
        let limit = Bytes(self.offsets.initial_range().end);
        let length = size.min(limit + grain).0.max(1).next_multiple_of(grain.0);
        let Ok(stretch) = self.offsets.allocate_range(length) else {
            let free = Bytes(self.offsets.total_available());
            bail!(
                "there is no room for {size} in {limit} of colored memory, of which {free} is free"
            );
        };
        self.taken.insert(stretch.start, stretch.end);
        Ok(self.base + stretch.start)
    }

    fn free(&mut self, address: u64) {
        if let Some((start, end)) = self.taken.remove_entry(&(address - self.base)) {
            self.offsets.free_range(start..end);
        }
    }
}
