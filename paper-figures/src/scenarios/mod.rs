//! The figures of scenarios and of random task sets.

mod acceptance;
mod policies;

pub use acceptance::acceptance_charts;
pub use policies::{MISSED, THROUGHPUT, policy_charts};
