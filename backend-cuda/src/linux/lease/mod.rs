//! The server's end of the protocol. It leases partitions to `fgpu serve`'s clients, to the broker's
//! workers and to their commands alike. Nothing here touches the card.

mod manager;
mod orders;
mod peer;
mod table;

#[cfg(fuzzing)]
pub use manager::fuzz::fuzz_server;
pub use manager::{LeaseManager, PartitionBackend};
pub use orders::OrderChannel;
pub use peer::Applicant;
