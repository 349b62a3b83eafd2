//! A worker's partition, as it passes it on to its command.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::{Result, ensure};
use fgpu_core::{Bytes, PAGE};

use crate::Lease;
use crate::linux::lease::PartitionBackend;
use crate::linux::protocol::LeaseTerms;
use crate::linux::runtime::{Connection, Region, Session};

pub struct Sublease {
    pub terms: LeaseTerms,
    /// The worker's logical pages that are the command's.
    pages: Range<usize>,
    /// It keeps those from the worker's own workloads.
    _region: Option<Arc<Region>>,
    server: Arc<Connection>,
}

impl Sublease {
    /// Takes the colored room of `lease` from the worker's own, and wipes it.
    pub fn new(session: &Session, lease: Lease) -> Result<Self> {
        let (runtime, room) = (&mut *session.enter()?, Bytes(lease.colored_bytes));
        let (mut region, mut pages) = (None, 0..0);
        if room > Bytes(0) {
            let region = **region.insert(runtime.allocate(room, PAGE)?);
            runtime.fill(region, 0)?;
            let first = runtime.first_page(region);
            pages = first..first + (room.0 / PAGE.0) as usize;
        }
        let mut terms = runtime.terms().clone();
        terms.assignment.lease = lease;
        terms.memory_limit = Some(terms.assignment.memory_limit());
        // The command prints its jobs, and a sweep moves nobody.
        terms.is_supervised = false;
        Ok(Self {
            terms,
            pages,
            _region: region,
            server: Arc::clone(session.server()),
        })
    }
}

impl PartitionBackend for Sublease {
    fn export(&mut self, _: usize, arena: usize, pages: Range<usize>) -> Result<Vec<OwnedFd>> {
        ensure!(
            pages.end <= self.pages.len(),
            "the partition has no such pages"
        );
        (self.server).pages(arena, self.pages.start + pages.start, pages.len())
    }
}
