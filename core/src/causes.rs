//! Why a simulated tenant took as long as it did.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Interval, Nanos};

/// What one tenant's requests met in a stretch of time. A request covers up to one line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Causes {
    /// Loads and stores that an L2 slice served.
    pub requests: u64,
    /// The sectors that those covered.
    pub sectors: u64,
    /// The loads among them.
    pub loads: u64,
    /// Loads that caused no read from DRAM.
    pub l2_hits: u64,
    /// How many of its lines each tenant pushed out of the L2, by the tenant's index.
    pub evicted_by: Vec<u64>,
    /// Reads and writes of DRAM.
    pub dram_accesses: u64,
    /// Those for which a bank had to close another row.
    pub row_conflicts: u64,
    /// Translations that missed the TLB.
    pub tlb_misses: u64,
    /// How long its requests waited for each resource, all together.
    pub queued: BTreeMap<Resource, Nanos>,
    /// The steps of its jobs that ended, each with its kernel's name.
    #[serde(skip)]
    pub kernels: Vec<(String, Interval)>,
}

/// Something that a request can wait for, in the order in which it meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    /// A walk of the page table.
    Tlb,
    /// The way from an SM to a slice's queue.
    Crossbar,
    /// An L2 slice.
    L2,
    /// The link between the sides.
    Link,
    /// A DRAM channel.
    Dram,
    /// The ports of a GPC and an SM, on the way back.
    Reply,
}

impl Resource {
    /// All, in their order.
    pub const ALL: [Self; 6] = [
        Self::Tlb,
        Self::Crossbar,
        Self::L2,
        Self::Link,
        Self::Dram,
        Self::Reply,
    ];
}

impl Causes {
    /// Adds the counts and times of `more`, but not its kernels.
    pub fn add(&mut self, more: &Self) {
        self.requests += more.requests;
        self.sectors += more.sectors;
        self.loads += more.loads;
        self.l2_hits += more.l2_hits;
        self.dram_accesses += more.dram_accesses;
        self.row_conflicts += more.row_conflicts;
        self.tlb_misses += more.tlb_misses;
        let tenants = self.evicted_by.len().max(more.evicted_by.len());
        self.evicted_by.resize(tenants, 0);
        for (total, lines) in self.evicted_by.iter_mut().zip(&more.evicted_by) {
            *total += lines;
        }
        for (&resource, &time) in &more.queued {
            *self.queued.entry(resource).or_default() += time;
        }
    }
}
