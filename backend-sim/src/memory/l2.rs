//! An L2 slice: a write-back cache that serves its queue in order.
//!
//! A load fetches only the sectors that it lacks, and a store fetches nothing.

use std::collections::VecDeque;

use fgpu_core::{Cycles, Profile};

use super::address::Place;
use super::{Fetch, Origin, Purpose};
use crate::cache::{Cache, Line, Sectors, count};
use crate::engine::Port;

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub line: Line,
    pub place: Place,
    pub origin: Origin,
}

/// What serving a request asks of the DRAM and the crossbar.
#[derive(Clone, Copy, Debug)]
pub(super) struct Served {
    pub request: Request,
    pub fetch: Option<Fetch>,
    pub write_back: Option<(Line, Sectors)>,
    /// Whether it can be answered now. If not, [`Slice::fill`] answers it.
    pub is_complete: bool,
}

/// What the first request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stall {
    /// The slice moves earlier requests' data until this cycle.
    Busy(Cycles),
    /// Room in the channel's queue.
    Dram,
    /// An MSHR, or a way that is not pinned.
    Fill,
}

pub(super) struct Slice {
    /// Requests beyond the first `capacity` stand for SMs that are stalled, one each.
    queue: VecDeque<Request>,
    capacity: usize,
    /// A waiter is the slice's side and a request's origin.
    cache: Cache<(u8, Origin)>,
    data: Port,
    free_mshrs: u32,
    awaits_fill: bool,
}

impl Slice {
    pub fn new(Profile { l2, crossbar, .. }: &Profile) -> Self {
        Self {
            queue: VecDeque::new(),
            capacity: crossbar.queue as usize,
            cache: Cache::new(1 << l2.set_masks.masks().len(), l2.ways as usize),
            data: Port::for_sectors(l2.bytes_per_cycle),
            free_mshrs: l2.mshrs,
            awaits_fill: false,
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// Queues a request, and says whether there was room for it.
    #[inline]
    pub fn push(&mut self, request: Request) -> bool {
        self.queue.push_back(request);
        self.queue.len() <= self.capacity
    }

    /// The stalled SM whose request found room when the last one was served.
    #[inline]
    pub fn admitted(&self) -> Option<u16> {
        let request = self.queue.get(self.capacity - 1)?;
        Some(request.origin.sm)
    }

    /// Serves the first request, of which there must be one.
    #[inline]
    pub fn serve(&mut self, now: Cycles, dram_has_room: bool) -> Result<Served, Stall> {
        if now < self.data.free_at() {
            return Err(Stall::Busy(self.data.free_at()));
        }
        let request = self.queue[0];
        let Request {
            line,
            place,
            origin,
        } = request;
        let set = usize::from(place.set);
        let is_store = matches!(origin.purpose, Purpose::Store { .. });
        let found = self.cache.find(set, line);
        let Some(slot) = found.or_else(|| self.cache.victim(set)) else {
            return Err(self.await_fill());
        };
        let entry = *self.cache.entry(slot);
        let (held, evicts) = match found {
            Some(_) => (entry.valid | entry.pending, false),
            None => (0, entry.dirty != 0),
        };
        let sectors = if is_store { 0 } else { origin.sectors & !held };
        if sectors != 0 && self.free_mshrs == 0 {
            return Err(self.await_fill());
        }
        if (sectors != 0 || evicts) && !dram_has_room {
            return Err(Stall::Dram);
        }

        self.queue.pop_front();
        self.data.reserve(now, count(origin.sectors));
        let replaced = found.is_none().then(|| self.cache.replace(set, slot, line));
        let entry = self.cache.entry(slot);
        entry.pending |= sectors;
        if is_store {
            entry.valid |= origin.sectors;
            entry.dirty |= origin.sectors;
        }
        let is_complete = origin.sectors & !entry.valid == 0;
        if !is_complete {
            self.cache.wait(slot, origin.sectors, (place.side, origin));
        }
        self.free_mshrs -= u32::from(sectors != 0);
        Ok(Served {
            request,
            fetch: (sectors != 0).then_some(Fetch {
                slot,
                slice: place.slice,
                sectors,
            }),
            write_back: replaced.filter(|_| evicts),
            is_complete,
        })
    }

    /// Takes data from DRAM and answers the requests that it completes. Says whether this ends a
    /// [`Stall::Fill`].
    #[inline]
    pub fn fill(&mut self, fetch: Fetch, mut reply: impl FnMut(u8, Origin)) -> bool {
        self.free_mshrs += 1;
        self.cache
            .fill(fetch.slot, fetch.sectors, |(side, origin)| {
                reply(side, origin)
            });
        std::mem::take(&mut self.awaits_fill)
    }

    /// Leaves `sectors` of a line, and no others, in a slice that is idle and clean.
    #[inline]
    pub fn hold(&mut self, set: u16, line: Line, sectors: Sectors) {
        let set = usize::from(set);
        let found = self.cache.find(set, line).or_else(|| {
            let slot = self.cache.victim(set)?;
            self.cache.replace(set, slot, line);
            Some(slot)
        });
        if let Some(slot) = found {
            self.cache.entry(slot).valid = sectors;
        }
    }

    fn await_fill(&mut self) -> Stall {
        self.awaits_fill = true;
        Stall::Fill
    }
}
