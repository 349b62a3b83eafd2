//! How a client's memory is divided between colored buffers and all else.

use anyhow::{Result, ensure};
use fgpu_core::{Bytes, Layout, Mechanism, PAGE, Pages, Partition};

use super::arenas::Arenas;
use crate::Lease;

/// A client's context, code and stacks need ordinary memory too: this much, or a quarter of a small
/// partition.
const LEAST_ORDINARY: Bytes = Bytes::gib(1);

/// What decides the size of a [`Room`].
#[derive(Clone, Copy)]
pub enum RoomRule {
    /// Its pages take so many quarters of the partition's memory.
    Quarters(u64),
    /// It has this size in each partition of a plan, none of which has more arenas than this.
    Size { size: Bytes, most_arenas: usize },
}

impl RoomRule {
    pub const FIXED_PLAN: Self = Self::Quarters(3);
    /// New colors take new pages while clients still hold the old ones.
    pub const CHANGING_PLAN: Self = Self::Quarters(1);
}

/// A partition's room for colored buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Room {
    pub buffers: Bytes,
    /// What their pages take of the partition's memory.
    pages: Bytes,
}

impl Room {
    /// There is none unless the mechanism colors memory.
    pub fn of(
        layout: &Layout,
        mechanism: Mechanism,
        partition: &Partition,
        rule: RoomRule,
    ) -> Result<Self> {
        let Some(arenas) = Arenas::of(layout, mechanism, partition) else {
            return Ok(Self::default());
        };
        // The partition with the most arenas decides how many shared pages there are, and each
        // partition pays for its colors' part of them all.
        let own_part = |count: usize| count * partition.colors.len() / layout.color_count();
        let copies = match (partition.pages, rule) {
            (Pages::Shared, RoomRule::Size { most_arenas, .. }) => own_part(most_arenas),
            (Pages::Shared, RoomRule::Quarters(_)) => own_part(arenas.count()),
            (Pages::Private | Pages::Identity, _) => arenas.count(),
        };
        let (limit, per_page) = (partition.memory_limit, copies as u64 * PAGE.0);
        let most = (limit.0 - LEAST_ORDINARY.0.min(limit.0 / 4)) / per_page;
        let count = match rule {
            RoomRule::Size { size, .. } => size.0.div_ceil(PAGE.0),
            RoomRule::Quarters(quarters) => limit.0 / 4 * quarters / per_page,
        };
        ensure!(
            count <= most,
            "a partition of {limit} has room for at most {} of colored buffers{}",
            Bytes(most * PAGE.0),
            match copies {
                1 => String::new(),
                _ => format!(", since they take {copies} times their size"),
            }
        );
        Ok(Self {
            buffers: Bytes(count * PAGE.0),
            pages: Bytes(count * per_page),
        })
    }

    /// `lease`, which has all of the partition's memory as ordinary memory, with this room.
    pub fn applied_to(self, lease: Lease) -> Lease {
        Lease {
            colored_bytes: self.buffers.0,
            ordinary_bytes: lease.ordinary_bytes - self.pages.0,
            ..lease
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::arenas::tests::{layout, partition};
    use super::*;

    /// The GiB of buffers, and of their pages, in a partition of 32 GiB.
    fn room(colors: &str, pages: Pages, rule: RoomRule) -> Result<[u64; 2], String> {
        let mut partition = partition(colors.parse().unwrap());
        (partition.memory_limit, partition.pages) = (Bytes::gib(32), pages);
        let room = Room::of(&layout(), Mechanism::SmColor, &partition, rule);
        (room.map(|it| [it.buffers.0 >> 30, it.pages.0 >> 30])).map_err(|it| it.to_string())
    }

    #[test]
    fn private_pages_take_their_size_once_for_each_arena_and_shared_ones_once() {
        let by_default = |colors, pages| room(colors, pages, RoomRule::FIXED_PLAN).unwrap();
        assert_eq!(by_default("0-3", Pages::Private), [12, 24]);
        assert_eq!(by_default("6", Pages::Private), [3, 24]);
        assert_eq!(by_default("0-3", Pages::Shared), [24, 24]);
        assert_eq!(by_default("6", Pages::Shared), [24, 24]);
    }

    #[test]
    fn beside_a_quarter_of_the_same_room_a_half_pays_for_the_pages_that_it_leaves_unused() {
        let half = |gib, most_arenas| {
            let size = Bytes::gib(gib);
            room("0-3", Pages::Shared, RoomRule::Size { size, most_arenas })
        };
        assert_eq!([half(31, 2), half(15, 4)], [Ok([31, 31]), Ok([15, 30])]);
        assert!(
            half(32, 2)
                .unwrap_err()
                .ends_with("at most 31.0 GiB of colored buffers")
        );
    }
}
