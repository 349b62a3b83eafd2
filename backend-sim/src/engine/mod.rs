//! What every simulated component is built from.

mod alarm;
mod clock;
mod pool;
mod port;
mod wheel;

pub(crate) use alarm::Alarm;
pub(crate) use clock::Clock;
pub(crate) use pool::{NONE, Pool};
pub(crate) use port::Port;

use fgpu_core::Cycles;

use crate::memory::Origin;

/// A component does the work of this many cycles in one event, and misses what comes meanwhile.
pub(crate) const BATCH: Cycles = Cycles(32);

/// The simulation's clock and its future.
pub(crate) type Events = wheel::Wheel<Event>;

/// Something that happens at a known cycle.
#[derive(Clone, Copy, Debug)]
// A tag as wide as the fields lets the host copy an event by words.
#[repr(u32)]
pub(crate) enum Event {
    /// A tenant's next launch reaches the GPU.
    Launch { tenant: u8 },
    /// The last store of a kernel whose blocks are done has reached its home.
    Stored { tenant: u8 },
    /// The host learns that a tenant's job is complete.
    JobSeen { tenant: u8 },
    /// A time slice, or the switch between two, may be over.
    Turn,
    /// The last warp of a block has exited.
    BlockDone { sm: u16, tenant: u8 },
    /// The warps at a block's start or barrier can go on.
    Release { sm: u16, block: u16 },
    /// A warp can go on.
    Warp { sm: u16, warp: u16 },
    /// An SM's load/store unit can go on.
    LoadStore { sm: u16 },
    /// An L2 slice can take its next request.
    Slice { slice: u16 },
    /// A DRAM channel may be able to issue a command.
    Channel { channel: u16 },
    /// The request that blocked an inlet has found room.
    Inlet { inlet: u16 },
    /// The answer to a request over the link reaches the slice that sent it.
    Crossed(Origin),
    /// The answer to a request reaches its SM.
    Reply(Origin),
}
