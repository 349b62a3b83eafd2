//! What passes between a server and its clients, be they users' programs or the broker's workers.
//!
//! A client sends [`Request`]s on its connection. A server that supervises it also sends [`Order`]s,
//! on a second socket, so that neither side waits behind the other.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{Bandwidth, Bytes, Confinement, Nanos, TenantActivity, Urgency};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::compiler::Passes;
use super::sm_position::SmPosition;
use crate::Lease;

/// This rises with every change to the messages. Only [`Request::Status`] is the same in all.
const VERSION: u32 = 4;
/// The most bytes of JSON that a request may have.
pub const LONGEST_REQUEST: u64 = 4096;

/// Every message gets one reply.
pub type Reply<T> = Result<T, String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// The reply is a `Status`.
    Status,
    /// The reply is the [`LeaseTerms`], with the socket for orders if the client is supervised, and
    /// then the page of urgency if the tenants yield.
    Join(JoinRequest),
    /// The descriptors of these logical pages of an arena come with the reply.
    Pages {
        arena: usize,
        first: usize,
        count: usize,
    },
    /// Likewise, but the client will not map them, so they need no wiping.
    Ballast {
        arena: usize,
        first: usize,
        count: usize,
    },
    /// The client is about to do what no move could follow. The reply is a [`PinReply`].
    Pin(PinCause),
    /// The client has no work in flight and has unmapped its pages, or waits no longer.
    Leave,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinRequest {
    /// The partition to join, or `None` for any.
    pub partition: Option<usize>,
    /// Whether to wait for another client to leave.
    pub wait: bool,
    #[serde(default)]
    pub demand: StatedDemand,
}

/// What a client tells the server's policy of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatedDemand {
    pub weight: Option<u8>,
    pub deadline: Option<Nanos>,
    /// The mean time between two of its jobs.
    pub period: Option<Nanos>,
    /// The time of one job on the whole GPU.
    pub runtime: Option<Nanos>,
}

/// Why a client cannot be moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum PinCause {
    #[error("it runs other CUDA code")]
    OtherCode,
    #[error("its kernels keep state in variables outside colored memory")]
    Variables,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PinReply {
    /// The partition stays as it is from now on.
    Granted,
    /// The plan must change first, and the client asks again.
    Later,
    Refused(String),
}

/// All that a client needs to set up its partition without timing anything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeaseTerms {
    pub assignment: Assignment,
    pub gpu_uuid: String,
    /// The MPS daemon's directory. If it is `None`, the client must not run under MPS.
    pub mps_directory: Option<PathBuf>,
    pub thread_percentage: Option<usize>,
    /// Whether MPS is to place its blocks after those of other clients.
    pub is_below_normal: bool,
    /// It takes effect only under MPS; see [`Assignment::memory_limit`].
    pub memory_limit: Option<Bytes>,
    pub passes: Passes,
    /// The backend's own kernels, so that a client needs no NVRTC.
    pub own_ptx: String,
    /// Whether the client gets orders, and reports its jobs.
    pub is_supervised: bool,
    /// Whether [`Order::Recolor`] may be among them.
    pub may_recolor: bool,
    /// Whether the mechanism is `yield`.
    pub has_urgency_page: bool,
}

/// The part of a lease that can change between two jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub lease: Lease,
    pub sm_limit: Option<SmLimit>,
    /// The masks that choose an arena, if memory is colored.
    pub arena_masks: Option<Vec<u32>>,
    /// The partition's fraction of the card's DRAM bandwidth.
    pub dram_fraction: f64,
    /// Whether its streams have priority. This and the rest are as in its `Partition` under `yield`.
    pub has_priority: bool,
    pub urgency: Option<Urgency>,
    pub checkpoints: Option<Nanos>,
}

/// What keeps a tenant's kernels on its SMs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SmLimit {
    /// A green context on these of the driver's groups.
    Green(Vec<usize>),
    /// Persistent blocks on these SMs. Their counters take one logical page.
    Persistent(Vec<SmPosition>),
}

/// The reply to every order is a [`Report`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Poll,
    /// The client takes this assignment after its running job, and then replies.
    Move(Assignment),
    /// Like a move, but the partition has new pages, to which the client copies its memory.
    Recolor(Assignment),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// What the client has done since its last report, on the [`now`] clock.
    pub activity: TenantActivity,
    /// Its jobs that are running or are waiting to.
    pub pending: usize,
}

impl Request {
    pub fn to_message(&self) -> Value {
        json!({"version": VERSION, "request": self})
    }

    /// Parses a message. Its version is checked first, since another version may have any form.
    pub fn from_message(message: &[u8]) -> Result<Self> {
        const MALFORMED: &str = "the request is malformed";
        let message: Value = serde_json::from_slice(message).context(MALFORMED)?;
        let field = |name| {
            let missing = || format!("{MALFORMED}: it has no `{name}`");
            message.get(name).with_context(missing)
        };
        let version = field("version")?;
        ensure!(
            *version == VERSION || message["request"] == "status",
            "the client speaks version {version} of the protocol, and this server {VERSION}; \
             build the client library from the server's release"
        );
        Self::deserialize(field("request")?).context(MALFORMED)
    }
}

impl StatedDemand {
    pub fn check(&self) -> Result<()> {
        ensure!(self.weight != Some(0), "a weight is from 1 to 255");
        let times = [
            ("deadline", self.deadline),
            ("time between jobs", self.period),
            ("runtime", self.runtime),
        ];
        let possible = Nanos(1)..=Nanos::millis(24 * 3_600_000);
        for (name, time) in times {
            ensure!(
                time.is_none_or(|it| possible.contains(&it)),
                "the {name} must be more than 0 and at most a day"
            );
        }
        Ok(())
    }
}

impl Assignment {
    pub fn budget(&self) -> Option<Bandwidth> {
        self.lease.budget_bytes_per_s.map(Bandwidth)
    }

    /// MPS counts every page that a client imports, whole, beside its ordinary memory.
    pub fn memory_limit(&self) -> Bytes {
        let arenas = self.arena_masks.as_ref().map_or(0, |it| 1 << it.len());
        Bytes(self.lease.ordinary_bytes + arenas * self.lease.colored_bytes)
    }

    /// Whether the tenant stops for urgent jobs.
    pub fn yields(&self) -> bool {
        self.checkpoints.is_some() && !self.has_priority
    }

    pub fn confinement(&self) -> Option<Confinement> {
        self.sm_limit.as_ref().map(|limit| match limit {
            SmLimit::Green(_) => Confinement::Green,
            SmLimit::Persistent(_) => Confinement::Persistent,
        })
    }
}

impl Report {
    /// Adds a later report of the same client.
    pub fn absorb(&mut self, later: Self) {
        self.activity.extend(later.activity);
        self.pending = later.pending;
    }
}

/// A clock that all processes share.
pub fn now() -> Nanos {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
