//! What a server grants and shows. Scripts read these records, so they only ever gain fields.

use serde::{Deserialize, Serialize};

/// A partition, as it was granted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lease {
    /// Its number, from 0.
    pub partition: usize,
    /// How many SMs its kernels run on. The device itself still reports all.
    pub sm_count: usize,
    /// Which those are, ordered by side and GPC rather than by `%smid`. Empty if any may be used.
    pub sms: Vec<usize>,
    /// The colors of its buffers. Empty if they are ordinary memory.
    pub colors: Vec<usize>,
    /// The room for colored buffers.
    pub colored_bytes: u64,
    /// The limit of all other memory, which includes the driver's own.
    pub ordinary_bytes: u64,
    /// The card's compute capability: 90 for `sm_90`.
    pub architecture: u32,
    /// The most that its kernels' loads and stores may request, if a policy limits that.
    #[serde(default)]
    pub budget_bytes_per_s: Option<u64>,
    /// Whether a policy holds its next job back, and may have lent its SMs meanwhile.
    #[serde(default)]
    pub paused: bool,
}

/// Who holds what.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The card's name in tables, such as `h100`.
    pub device: String,
    /// As `nvidia-smi -L` prints it.
    pub gpu_uuid: String,
    /// Such as `sm-color`.
    pub mechanism: String,
    /// The name of the policy that changes its plan, if it has one.
    #[serde(default)]
    pub policy: Option<String>,
    /// Why the policy's latest plan is not in force, if it is not.
    #[serde(default)]
    pub plan_refusal: Option<String>,
    /// The server's process.
    pub pid: u32,
    /// Whether it grants no more leases, and stops when the last has ended.
    pub stopping: bool,
    /// By number.
    pub partitions: Vec<PartitionStatus>,
}

/// One partition of a [`Status`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// What a client gets.
    #[serde(flatten)]
    pub lease: Lease,
    /// Whether one can get it now.
    pub state: PartitionState,
    /// Who has it, or had it until just now.
    pub holder: Option<Holder>,
    /// How often it has been granted.
    pub leases: u64,
    /// Why it is broken.
    pub fault: Option<String>,
}

/// Where a partition is between two leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PartitionState {
    /// Wiped, and nobody's.
    Free,
    /// Leased to a live process.
    Held,
    /// Its holder has gone, and it has yet to be wiped.
    Returning,
    /// It could not be wiped, and is made anew once no lease is held.
    Broken,
    /// A later server's, which this client has no name for.
    #[serde(other)]
    Unknown,
}

/// The process that holds a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// As the server sees it.
    pub pid: u32,
    /// Its name, as `ps` shows it.
    pub name: String,
    /// Since it joined.
    pub seconds: u64,
    /// How much of its colored memory it has mapped.
    pub mapped_bytes: u64,
    /// Whether it runs other CUDA code in the partition, whose memory has all colors.
    pub uncolored: bool,
    /// Whether no policy can change its partition.
    #[serde(default)]
    pub pinned: bool,
}

impl std::fmt::Display for PartitionState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
