//! A tenant's one source of both buffers and kernels.
//!
//! Colored buffers have addresses that only rewritten kernels can use: any other would fault, and
//! a fault reaches every MPS client. A process has one [`Memory`], so the two cannot be mixed.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Bytes, PAGE};
use fgpu_ptx::PageSelect;

use crate::linux::compiler::Passes;
use crate::linux::driver::{AddressRange, Context, DeviceBuffer, Function, Module, Page};
use crate::linux::protocol::{Fence, Share};

/// Memory that the kernels of the same [`Memory`] can use. It lives as long as that does.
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
    pub fn new(context: &Arc<Context>, share: &Share) -> Result<Self> {
        let kind = match &share.arena_masks {
            Some(masks) => Kind::Colored(ColoredHeap::new(context, masks, share.memory_limit)?),
            None => Kind::Native(Vec::new()),
        };
        let passes = Passes {
            color: share.arena_masks.is_some(),
            pace: share.home.budget.is_some(),
            persist: matches!(share.home.fence, Some(Fence::Persistent(_))),
        };
        let context = context.clone();
        Ok(Self {
            kind,
            passes,
            context,
        })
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

    pub fn allocate(&mut self, size: Bytes) -> Result<Region> {
        let address = match &mut self.kind {
            Kind::Native(buffers) => buffers
                .push_mut(DeviceBuffer::new(&self.context, size)?)
                .address(),
            Kind::Colored(heap) => heap.allocate(size)?,
        };
        Ok(Region { address, size })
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
    allocated: u64,
}

impl ColoredHeap {
    fn new(context: &Arc<Context>, masks: &[u32], limit: Bytes) -> Result<Self> {
        let arenas = 1 << masks.len();
        // Persistent blocks keep their state in a page beyond the limit.
        let length = (limit + PAGE).0.next_multiple_of(PageSelect::ALIGNMENT);
        let with_slack = Bytes((arenas + 1) * length + PageSelect::ALIGNMENT);
        let range = AddressRange::reserve(context, with_slack)?;
        let base = range.start().next_multiple_of(PageSelect::ALIGNMENT);
        Ok(Self {
            range,
            select: PageSelect::new(base, length, masks)?,
            base,
            filled: vec![0; arenas as usize],
            allocated: 0,
        })
    }

    fn allocate(&mut self, size: Bytes) -> Result<u64> {
        let start = self.allocated;
        let end = start + size.0.next_multiple_of(PAGE.0);
        ensure!(
            self.filled.iter().all(|&filled| filled >= end),
            "the broker leased too few pages for another {size}"
        );
        self.allocated = end;
        Ok(self.base + start)
    }
}
