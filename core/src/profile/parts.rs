//! The tables of a device profile. A request covers up to one line of 128 bytes.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Cycles, Nanos, XorHash};

/// What the driver and the launch hardware cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HostProfile {
    /// From a launch on an idle stream to the start of its first block.
    pub launch_ns: Nanos,
    /// From the end of a kernel to the start of one that is queued behind it.
    pub kernel_gap_ns: Nanos,
    /// From the end of a stream's last kernel until the waiting host knows of it.
    pub completion_ns: Nanos,
    /// The longest turn of a process, without MPS, while another has work.
    pub time_slice_ns: Nanos,
    /// The pause between two processes' turns.
    pub context_switch_ns: Nanos,
}

/// One SM. Rates are in warp instructions a cycle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SmProfile {
    /// The most resident warps.
    pub warps: u32,
    /// The most resident blocks.
    pub blocks: u32,
    /// 32-bit registers.
    pub registers: u32,
    /// Shared memory.
    pub shared_memory: Bytes,
    /// The rate of all instructions together.
    pub issue_rate: f64,
    /// The rate of [`Unit::Alu`](crate::Unit::Alu).
    pub alu_rate: f64,
    /// The rate of [`Unit::Double`](crate::Unit::Double).
    pub double_rate: f64,
    /// The rate of [`Unit::Shared`](crate::Unit::Shared).
    pub shared_rate: f64,
    /// The rate of [`Unit::Tensor`](crate::Unit::Tensor), if the SM has tensor cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor_rate: Option<f64>,
    /// The least time between two instructions of one warp.
    pub instruction_latency: Cycles,
    /// From a block's placement to its first instruction.
    pub block_latency: Cycles,
}

/// One SM's cache of global memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct L1Profile {
    /// The capacity, or 0 if global loads pass it by.
    pub size: Bytes,
    /// Lines in a set.
    pub ways: u32,
    /// From a load that hits to the use of its value.
    pub latency: Cycles,
    /// The most requests that the SM can have in flight beyond it.
    pub requests: u32,
}

/// The paths between SMs and L2 slices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CrossbarProfile {
    /// What one SM's port carries in each direction.
    pub bytes_per_cycle: f64,
    /// The most requests that wait at one slice. SMs stall behind a full queue.
    pub queue: u32,
    /// How much longer a round trip is to a GPC's farthest slice on one side than to its nearest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Cycles>,
    /// The link between the sides, on a chip that has two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<LinkProfile>,
}

/// The link that carries an SM's traffic with the other side's slices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LinkProfile {
    /// What it carries in each direction.
    pub bytes_per_cycle: f64,
    /// What it adds to a round trip.
    pub latency: Cycles,
}

/// One L2 slice. Each DRAM channel has slices of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct L2Profile {
    /// A physical address's slice among those of its channel.
    pub slice_masks: XorHash,
    /// A physical address's set in its slice.
    pub set_masks: XorHash,
    /// Lines in a set.
    pub ways: u32,
    /// From a load that hits on the SM's own side to the use of its value.
    pub latency: Cycles,
    /// What the slice reads or writes.
    pub bytes_per_cycle: f64,
    /// The most reads that the slice can have in flight to DRAM.
    pub mshrs: u32,
}

/// The DRAM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DramProfile {
    /// A physical address's module: the channels and slices that an XOR hash can tell apart.
    pub module_masks: XorHash,
    /// Channels in a module. Successive row-sized pieces of memory take them in turn.
    pub channels_per_module: u32,
    /// A physical address's bank in its channel.
    pub bank_masks: XorHash,
    /// The size of a row.
    pub row_size: Bytes,
    /// The peak of all channels together, in 10^9 bytes a second.
    pub gb_per_s: f64,
    /// From a load that misses the L2 and finds its row open to the use of its value.
    pub latency: Cycles,
    /// The most requests among which one channel's scheduler chooses.
    pub queue: u32,
    /// The least distances between commands.
    pub timing_ns: DramTiming,
}

impl DramProfile {
    /// The number of channels.
    pub fn channels(&self) -> usize {
        (self.channels_per_module as usize) << self.module_masks.masks().len()
    }

    /// Addresses of one bank share a row if they agree from this bit up.
    pub fn row_shift(&self) -> u32 {
        let index_bits = self.module_masks.masks().len() + self.bank_masks.masks().len();
        self.row_size.0.trailing_zeros() + index_bits as u32
    }
}

/// The least distances between DRAM commands, in nanoseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DramTiming {
    /// Activate to read or write, in one bank.
    pub rcd: f64,
    /// Precharge to activate, in one bank.
    pub rp: f64,
    /// Activate to precharge, in one bank.
    pub ras: f64,
    /// End of a write to precharge, in one bank.
    pub wr: f64,
    /// Activate to activate, in one channel.
    pub rrd: f64,
    /// An activate to the fourth after it, in one channel.
    pub faw: f64,
    /// The pause on the data bus from a read to a write.
    pub rtw: f64,
    /// The pause on the data bus from a write to a read.
    pub wtr: f64,
}
