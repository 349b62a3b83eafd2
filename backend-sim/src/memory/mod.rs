//! The memory system that all SMs share: crossbar, L2 slices and DRAM channels.
//!
//! Every queue is finite and in order. A full DRAM queue stalls its slices, hits included, and a
//! full slice stalls the SMs that send to it. That is how one tenant delays another.

mod address;
mod crossbar;
mod dram;
mod l2;
mod shortcuts;
mod wires;

use std::collections::VecDeque;

use fgpu_core::{Cycles, Profile};

use crate::cache::{Line, Sectors, Slot, count};
use crate::engine::{Clock, Event, Events};
use address::AddressMap;
use crossbar::Crossbar;
use dram::{Access, Channel};
use l2::{Request, Slice, Stall};

/// Who sent a request, and what for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub sm: u16,
    pub sectors: Sectors,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A load into a slot of the SM's L1.
    Fill {
        slot: u16,
    },
    /// A load that passes the L1 by.
    Load {
        warp: u16,
    },
    Store {
        tenant: u16,
    },
}

/// A read from DRAM into a slot of an L2 slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fetch {
    slot: Slot,
    slice: u16,
    sectors: Sectors,
}

/// A channel with what it takes to drive it by events.
struct Controller {
    channel: Channel,
    /// The one scheduled event that counts; others have been overtaken.
    wake_at: Option<Cycles>,
    /// Slices that wait for room in the queue, in the order in which they get it.
    stalled: VecDeque<u16>,
}

impl Controller {
    #[inline]
    fn wake_by(&mut self, at: Option<Cycles>, channel: u16, events: &mut Events) {
        let Some(at) = at.map(|at| at.max(events.now())) else {
            return;
        };
        if self.wake_at.is_none_or(|planned| at < planned) {
            self.wake_at = Some(at);
            events.schedule(at, Event::Channel { channel });
        }
    }
}

pub(crate) struct Memory {
    map: AddressMap,
    crossbar: Crossbar,
    slices: Vec<Slice>,
    controllers: Vec<Controller>,
    /// From a read command until the slice has the data.
    fill_latency: Cycles,
}

impl Memory {
    pub fn new(profile: &Profile, clock: Clock) -> Self {
        let channels = profile.dram.channels();
        let slices = channels << profile.l2.slice_masks.masks().len();
        let controller = |_| Controller {
            channel: Channel::new(&profile.dram, clock),
            wake_at: None,
            stalled: VecDeque::new(),
        };
        Self {
            map: AddressMap::new(profile),
            crossbar: Crossbar::new(profile, slices),
            slices: (0..slices).map(|_| Slice::new(profile)).collect(),
            controllers: (0..channels).map(controller).collect(),
            fill_latency: profile.dram.latency - profile.l2.latency,
        }
    }

    /// Sends a request, and says whether the SM may send another. If not, it gets an
    /// [`Event::LoadStore`] when its request has found room.
    #[inline]
    pub fn send(&mut self, line: Line, origin: Origin, events: &mut Events) -> bool {
        let place = self.map.place(line);
        let slice = &mut self.slices[usize::from(place.slice)];
        let was_idle = slice.is_idle();
        let has_room = slice.push(Request {
            line,
            place,
            origin,
        });
        if was_idle {
            self.run_slice(place.slice, events);
        }
        has_room
    }

    /// Serves a slice's requests until it runs out of them, of time, or of room for misses.
    pub fn run_slice(&mut self, index: u16, events: &mut Events) {
        let channel = self.map.channel_of(index);
        let controller = &mut self.controllers[usize::from(channel)];
        let slice = &mut self.slices[usize::from(index)];
        let now = events.now();
        while !slice.is_idle() {
            let served = match slice.serve(now, !controller.channel.is_full()) {
                Ok(served) => served,
                Err(Stall::Busy(until)) => {
                    return events.schedule(until, Event::Slice { slice: index });
                }
                Err(Stall::Dram) => return controller.stalled.push_back(index),
                Err(Stall::Fill) => return,
            };
            let request = served.request;
            let mut access = |bank, line, sectors, fetch| {
                let access = Access {
                    row: self.map.row(line),
                    sector_count: count(sectors) as u8,
                    fetch,
                };
                let command_at = controller.channel.push(now, bank, access);
                controller.wake_by(command_at, channel, events);
            };
            if let Some(fetch) = served.fetch {
                access(request.place.bank, request.line, fetch.sectors, Some(fetch));
            }
            if let Some((line, dirty)) = served.write_back {
                access(self.map.place(line).bank, line, dirty, None);
            }
            if served.is_complete {
                self.crossbar
                    .reply(request.place.side, index, request.origin, events);
            }
            if let Some(sm) = slice.admitted() {
                events.schedule(now, Event::LoadStore { sm });
            }
        }
    }

    /// Issues the commands that are due on a channel.
    pub fn run_channel(&mut self, index: u16, events: &mut Events) {
        let now = events.now();
        let controller = &mut self.controllers[usize::from(index)];
        if controller.wake_at != Some(now) {
            return;
        }
        controller.channel.activate(now);
        if let Some(fetch) = controller.channel.column(now).and_then(|done| done.fetch) {
            events.schedule_after(self.fill_latency, Event::Fill(fetch));
        }
        while let Some(slice) = self.next_with_room(index) {
            self.run_slice(slice, events);
        }
        let controller = &mut self.controllers[usize::from(index)];
        controller.wake_at = None;
        controller.wake_by(controller.channel.next_command(), index, events);
    }

    /// Hands data from DRAM to its slice and to the requests that wait for it.
    pub fn fill(&mut self, fetch: Fetch, events: &mut Events) {
        let slice = &mut self.slices[usize::from(fetch.slice)];
        let reply = |side, origin| self.crossbar.reply(side, fetch.slice, origin, events);
        if slice.fill(fetch, reply) {
            self.run_slice(fetch.slice, events);
        }
    }

    #[inline]
    fn next_with_room(&mut self, channel: u16) -> Option<u16> {
        let controller = &mut self.controllers[usize::from(channel)];
        let has_room = !controller.channel.is_full();
        controller.stalled.pop_front_if(|_| has_room)
    }
}
