//! What a probe or a sampled run does to the memory system without events, since nobody times it.

use fgpu_core::Cycles;

use super::Memory;
use crate::cache::{Line, Sectors};

impl Memory {
    /// The time of an access that hits in the line's home slice.
    #[inline]
    pub fn idle_hit(&self, sm: u16, line: Line) -> Cycles {
        self.crossbar.idle_round_trip(sm, self.map.place(line))
    }

    /// Changes the L2's tags as a load of `sectors` would.
    #[inline]
    pub fn touch(&mut self, line: Line, sectors: Sectors) {
        let place = self.map.place(line);
        self.slices[usize::from(place.slice)].hold(place.set, line, sectors);
    }

    /// Has all of a tenant's lines miss from now on. Dirty ones are still written back.
    pub fn forget(&mut self, tenant: u8) {
        self.slices
            .iter_mut()
            .for_each(|slice| slice.forget(tenant));
    }

    /// Does to one line what reading a large buffer does to all: its data leaves the L2, and its
    /// bank is left on another row.
    pub fn flush(&mut self, line: Line) {
        self.touch(line, 0);
        let place = self.map.place(line);
        if self.map.has_sides() {
            let twin = &mut self.slices[usize::from(self.map.twin_of(place.slice))];
            twin.drop_copy(place.set, line, Sectors::MAX);
        }
        let controller = &mut self.controllers[usize::from(self.map.channel_of(place.slice))];
        controller.channel.open_unwanted_row(place.bank);
    }
}
