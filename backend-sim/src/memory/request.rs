//! A request for some sectors of one line, on its way through the memory system.

use fgpu_core::Cycles;

use super::address::Place;
use crate::cache::{Line, Sectors};

/// Who sent a request, and what for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub purpose: Purpose,
    /// An SM, or the slice that passed the request over the link.
    pub sender: u16,
    /// What the sender does with the answer, as [`Purpose`] says.
    pub ticket: u32,
    /// Cycles that it lost before it was sent, which its answer pays for.
    pub delay: u16,
    pub sectors: Sectors,
    pub tenant: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A load into the SM's L1. The ticket names the slot and, below it, the warp.
    Fill,
    /// A load that passes the L1 by, for the warp that the ticket names.
    Load,
    /// A store, which gets no answer.
    Store,
    /// A read of the commands that start a kernel.
    Launch,
    /// A load of a far line into the slot of a near slice that the ticket names.
    Copy,
    /// A store that has crossed the link.
    FarStore,
}

impl Purpose {
    #[inline]
    pub fn writes(self) -> bool {
        matches!(self, Self::Store | Self::FarStore)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub line: Line,
    /// Where the line lives, which need not be the slice that has the request.
    pub home: Place,
    pub origin: Origin,
    pub since: Stamp,
}

/// When something began to wait, in half the bytes of a whole time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp(u32);

impl Stamp {
    #[inline]
    pub fn at(now: Cycles) -> Self {
        Self(now.0 as u32)
    }

    #[inline]
    pub fn age(self, now: Cycles) -> Cycles {
        Cycles((now.0 as u32).wrapping_sub(self.0).into())
    }
}
