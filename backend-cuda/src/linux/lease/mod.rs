//! Leases partitions to other programs over a Unix socket. Nothing here touches the card.

mod desk;
mod ledger;
mod socket;
pub mod wire;

#[cfg(fuzzing)]
pub use desk::drill::drill;
pub use desk::{Desk, Facility};
pub use socket::{SOCKET_VARIABLE, Socket, connect};
