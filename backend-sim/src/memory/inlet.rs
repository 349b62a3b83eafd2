//! The way into the crossbar, which neighboring SMs may share.
//!
//! It keeps the order of requests, so one that finds its slice full holds up all behind it,
//! wherever they go.

use std::collections::VecDeque;

use super::request::Request;

/// A stalled SM goes on when there is room for this many requests, which it sends at once.
const BURST: usize = 16;

pub(super) struct Inlet {
    /// Its last request has yet to find room at its slice.
    pub is_blocked: bool,
    pub backlog: VecDeque<Request>,
    capacity: usize,
    /// SMs that wait for room, in the order in which they get it.
    stalled: VecDeque<u16>,
}

impl Inlet {
    /// `shared` is the capacity of one that several SMs use.
    pub fn new(shared: Option<u32>) -> Self {
        Self {
            is_blocked: false,
            backlog: VecDeque::new(),
            capacity: shared.map_or(BURST, |capacity| capacity as usize),
            stalled: VecDeque::new(),
        }
    }

    #[inline]
    fn has_room_for(&self, requests: usize) -> bool {
        !self.is_blocked || self.backlog.len() + requests <= self.capacity
    }

    /// Whether `sm` may send another request. If not, [`Self::next_sender`] will name it.
    #[inline]
    pub fn welcomes(&mut self, sm: u16) -> bool {
        let has_room = self.has_room_for(1);
        if !has_room {
            self.stalled.push_back(sm);
        }
        has_room
    }

    /// A stalled SM that may now go on.
    #[inline]
    pub fn next_sender(&mut self) -> Option<u16> {
        let has_room = self.has_room_for(BURST.min(self.capacity));
        self.stalled.pop_front_if(|_| has_room)
    }
}
