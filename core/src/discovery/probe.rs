//! All that discovery can ask of a GPU.

use crate::{BackendError, Cycles};

/// Times memory accesses on a quiet GPU. It reveals no hash and no physical address.
///
/// Addresses are virtual and start a line. Loads pass the L1 by, and no access changes memory.
pub trait Probe {
    /// The number of SMs. The probe numbers them from 0, in an order that tells nothing.
    fn sm_count(&self) -> usize;

    /// The addresses of `count` new pages, which last as long as the probe.
    fn allocate(&mut self, count: usize) -> Result<Vec<u64>, BackendError>;

    /// What every SM's cycle counter reads at one moment, to within about a hundred cycles.
    ///
    /// The SMs of a GPC share a clock, and the counters of different GPCs drift apart: measured on
    /// an H100, by 20,000 cycles or more. Latencies cannot tell a GPC from its mirror image there.
    fn counters(&mut self) -> Result<Vec<Cycles>, BackendError>;

    /// The time of each trial, taken once. Noise only ever adds to it.
    fn time(&mut self, batch: &[Trial]) -> Result<Vec<Cycles>, BackendError>;

    /// The first reader's mean cycles a load over `laps` of its lines, after one lap to warm up,
    /// while all others go round theirs.
    fn contend(&mut self, readers: &[Reader], laps: u32) -> Result<f64, BackendError>;
}

/// Something that one thread of one SM times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    /// The SM.
    pub sm: usize,
    /// What it times.
    pub access: Access,
}

/// The accesses that tell where a line lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// An atomic on a line that is in the L2. It travels to the line's home slice.
    Atomic(u64),
    /// A load of a line that is not in the L2.
    ///
    /// A card must flush its L2 whenever a batch comes back to a line, which takes about a thousand
    /// times as long as the load.
    Miss(u64),
    /// Two such loads at once, until both have returned.
    MissPair(u64, u64),
    /// A load of `line`, which was loaded before and followed by a load of each of `others`.
    Reload {
        /// The line that may have been evicted.
        line: u64,
        /// The lines that may evict it.
        others: Vec<u64>,
    },
}

/// A thread that loads its lines in turn, each after the one before has returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reader {
    /// Its SM, which other readers may share.
    pub sm: usize,
    /// One lap.
    pub lines: Vec<u64>,
}
