//! A bus or a pipeline: it serves its users in turn, at a fixed rate.

use fgpu_core::{Cycles, SECTOR_BYTES};

/// Rates are rarely whole, so a port counts in fractions of a cycle.
const TICKS_PER_CYCLE: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Port {
    ticks_per_item: u64,
    busy_until: u64,
}

impl Port {
    pub fn new(items_per_cycle: f64) -> Self {
        Self {
            ticks_per_item: (TICKS_PER_CYCLE as f64 / items_per_cycle).round() as u64,
            busy_until: 0,
        }
    }

    /// A port whose items are sectors.
    pub fn for_sectors(bytes_per_cycle: f64) -> Self {
        Self::new(bytes_per_cycle / SECTOR_BYTES as f64)
    }

    /// The cycle in which it finishes what it has been given.
    #[inline]
    pub fn free_at(&self) -> Cycles {
        Cycles(self.busy_until / TICKS_PER_CYCLE)
    }

    /// Keeps it from starting anything before `end`.
    #[inline]
    pub fn pause_until(&mut self, end: Cycles) {
        self.busy_until = self.busy_until.max(end.0 * TICKS_PER_CYCLE);
    }

    /// Like [`Self::reserve`], for items that go at the rate of `other`.
    #[inline]
    pub fn reserve_as(&mut self, other: &Self, now: Cycles, items: u32) {
        self.pause_until(now);
        self.busy_until += u64::from(items) * other.ticks_per_item;
    }

    /// Queues `items` behind earlier ones, and returns the cycle in which they start.
    #[inline]
    pub fn reserve(&mut self, now: Cycles, items: u32) -> Cycles {
        let start = self.busy_until.max(now.0 * TICKS_PER_CYCLE);
        self.busy_until = start + u64::from(items) * self.ticks_per_item;
        Cycles(start / TICKS_PER_CYCLE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_of_a_cycle_add_up_and_idle_time_is_lost() {
        let mut port = Port::new(0.8);
        let starts = [0, 0, 0, 0, 0, 100].map(|now| port.reserve(Cycles(now), 1).0);
        assert_eq!(starts, [0, 1, 2, 3, 5, 100]);
    }
}
