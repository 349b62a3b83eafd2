//! The page through which the tenants of one card yield to each other. Their hosts and their
//! checkpoints read and write it directly, so no server is in the way.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use fgpu_core::Nanos;

use super::driver::SharedPage;

/// A word has a bit for each, and MPS serves fewer.
const PARTITIONS: usize = u64::BITS as usize;
/// The word whose bits say which partitions have an urgent job.
const URGENT: usize = 0;
/// By partition from here on, the nanoseconds that a best-effort tenant may take to stop.
const REACTIONS: usize = PARTITIONS;
/// By partition from here on, the bits of the fraction that is left of its running job.
const LEFT: usize = 2 * PARTITIONS;

#[derive(Clone)]
pub struct UrgencyPage(pub Arc<SharedPage>);

impl UrgencyPage {
    /// Where kernels find the word that is not zero while some job is urgent.
    pub const URGENT_OFFSET: u64 = offset(URGENT);

    pub fn new(partitions: usize) -> Result<Self> {
        ensure!(
            partitions <= PARTITIONS,
            "at most {PARTITIONS} tenants can yield to each other, not {partitions}"
        );
        Ok(Self(Arc::new(SharedPage::new()?)))
    }

    pub fn open(file: OwnedFd) -> Result<Self> {
        Ok(Self(Arc::new(SharedPage::open(file)?)))
    }

    /// A descriptor for another process.
    pub fn share(&self) -> std::io::Result<OwnedFd> {
        self.0.as_fd().try_clone_to_owned()
    }

    pub fn set_urgent(&self, partition: usize, is_urgent: bool) {
        match is_urgent {
            true => self.word(URGENT).fetch_or(1 << partition, Relaxed),
            false => self.word(URGENT).fetch_and(!(1 << partition), Relaxed),
        };
    }

    pub fn has_urgent_job(&self) -> bool {
        self.word(URGENT).load(Relaxed) != 0
    }

    pub fn set_reaction(&self, partition: usize, time: Nanos) {
        self.word(REACTIONS + partition).store(time.0, Relaxed);
    }

    /// How long the slowest best-effort tenant may take to stop.
    pub fn reaction(&self) -> Nanos {
        let times = (0..PARTITIONS).map(|it| self.word(REACTIONS + it).load(Relaxed));
        Nanos(times.max().unwrap_or(0))
    }

    /// Where a partition's checkpoints store what [`Self::left`] reads.
    pub const fn left_offset(partition: usize) -> u64 {
        offset(LEFT + partition)
    }

    pub fn set_left(&self, partition: usize, left: f64) {
        self.word(LEFT + partition).store(left.to_bits(), Relaxed);
    }

    pub fn left(&self, partition: usize) -> f64 {
        f64::from_bits(self.word(LEFT + partition).load(Relaxed))
    }

    /// Erases what a partition's last tenant said, which may have died while it was urgent.
    pub fn forget(&self, partition: usize) {
        self.set_urgent(partition, false);
        self.set_reaction(partition, Nanos(0));
    }

    fn word(&self, index: usize) -> &AtomicU64 {
        &self.0.words()[index]
    }
}

const fn offset(word: usize) -> u64 {
    (word * size_of::<u64>()) as u64
}
