//! The colored pages of a group's partitions, which their clients ask for as they allocate.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{Mechanism, Plan};

use super::Environment;
use super::arenas::Arenas;
use super::page_server::RemotePool;
use super::pool::{LocalPool, PageId, Pool};
use crate::linux::lease::PartitionBackend;
use crate::linux::mps::Control;

/// It has no pool and no partitions unless the mechanism colors memory.
#[derive(Default)]
pub struct PartitionPages {
    pool: Option<Box<dyn Pool>>,
    /// For each partition, its arenas, and its pages by arena and then by logical page.
    partitions: Vec<(Arenas, Vec<Vec<PageId>>)>,
}

impl PartitionPages {
    /// The pages are made in a process from which the tenants can import them.
    pub(super) fn open(
        env: &Environment,
        mps: Option<&Control>,
        mechanism: Mechanism,
        plan: &Plan,
    ) -> Result<Self> {
        if !mechanism.colors_memory() {
            return Ok(Self::default());
        }
        let (card, labeler) = (&env.card, env.card.labeler_for(mechanism)?);
        let pool: Box<dyn Pool> = match mps {
            Some(mps) if !card.device.has_volta_mps()? => {
                Box::new(RemotePool::start(env, mps, &labeler.survey)?)
            }
            _ => Box::new(LocalPool::new(Arc::clone(labeler), card.layout.memory)?),
        };
        let partitions = plan.partitions().iter();
        let arenas = partitions.filter_map(|it| Arenas::of(&card.layout, mechanism, it));
        let with_no_pages = |arenas: Arenas| {
            let pages = vec![Vec::new(); arenas.count()];
            (arenas, pages)
        };
        Ok(Self {
            pool: Some(pool),
            partitions: arenas.map(with_no_pages).collect(),
        })
    }

    pub fn arenas(&self, partition: usize) -> Option<&Arenas> {
        self.partitions.get(partition).map(|(arenas, _)| arenas)
    }

    /// Gives a partition `count` more logical pages. The GPU must be quiet, since they are timed.
    pub fn extend(&mut self, partition: usize, count: usize) -> Result<()> {
        let both = self.pool.as_mut().zip(self.partitions.get_mut(partition));
        let Some((pool, (arenas, pages))) = both else {
            return Ok(());
        };
        let first = pages[0].len();
        let leased = pool.lease(arenas, first..first + count)?;
        (pages.iter_mut().zip(leased)).for_each(|(pages, more)| pages.extend(more));
        Ok(())
    }

    /// For each partition, how many chunks of each color are no longer zero.
    pub fn written_chunks(&mut self) -> Result<Vec<Vec<usize>>> {
        let pool = self.pool.as_mut().context("the last run was not colored")?;
        let count = |(_, pages): &(_, Vec<Vec<_>>)| pool.written_chunks(&pages.concat());
        self.partitions.iter().map(count).collect()
    }
}

impl PartitionBackend for PartitionPages {
    fn export(
        &mut self,
        partition: usize,
        arena: usize,
        pages: Range<usize>,
    ) -> Result<Vec<OwnedFd>> {
        let own = self.partitions.get(partition);
        let chosen = own.and_then(|(_, own)| own.get(arena)?.get(pages));
        let both = chosen.zip(self.pool.as_mut());
        let (pages, pool) = both.context("the partition has no such pages")?;
        pool.export(pages)
    }
}
