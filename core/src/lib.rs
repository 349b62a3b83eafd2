//! What a policy or a workload for fgpu is written with. A program gets this crate as `fgpu::core`.
//!
//! - A [`Policy`] turns a [`View`] of a device and its tenants into a [`Plan`].
//! - A [`Workload`] is a [`Program`] of CUDA kernels, with a check of its output and a model of its
//!   accesses.
//! - A [`PolicyKind`] or a [`WorkloadKind`] gives one a name and parameters for manifests.
//!
//! ```
//! # mod fgpu { pub use fgpu_core as core; }
//! use fgpu::core::{Bytes, Nanos, SmSet};
//!
//! assert_eq!("64 MiB".parse(), Ok(Bytes::mib(64)));
//! assert_eq!("2.5 ms".parse(), Ok(Nanos::micros(2500)));
//! assert_eq!("0-3,8".parse(), Ok(SmSet::from_iter([0, 1, 2, 3, 8])));
//! ```
//!
//! Only what these pages show is stable. The hidden items are shared with fgpu's other crates, and
//! may change in any release.

mod backend;
mod causes;
mod discovery;
mod handover;
mod hash;
mod input;
mod layout;
mod mechanism;
mod memo;
mod mig;
mod names;
mod params;
#[doc(hidden)]
pub mod percentile;
mod plan;
mod policy;
mod profile;
mod seed;
mod sets;
mod span;
mod throttle;
mod units;
mod urgency;
mod workload;

pub use backend::{Arrivals, BackendError, Interval};
pub use layout::Layout;
pub use mechanism::{BackendKind, Mechanism};
pub use params::ParamError;
pub use plan::{Partition, Plan, PlanError, Sharing};
pub use policy::{
    Demand, Equal, Infeasible, Placement, Policy, PolicyKind, PolicyRegistry, Prediction,
    Predictor, Progress, Status, View, Weighted,
};
pub use seed::Seed;
pub use sets::{ColorSet, SmSet};
pub use units::{Bandwidth, Bytes, Nanos};
pub use urgency::Urgency;
pub use workload::{
    Arg, BufferId, Dim3, KernelId, Launch, Mismatch, Outputs, Program, Role, Rounds, Step, Unit,
    WARP_SIZE, Warp, WarpOps, Workload, WorkloadKind, WorkloadRegistry,
};

#[doc(hidden)]
pub use {
    backend::{
        Backend, ClockReading, Grant, Granted, Observed, OutputCheck, Run, TenantActivity,
        TenantSpec,
    },
    causes::{Causes, Resource},
    discovery::{
        Access, LINE_BITS, Latencies, Modules, Palette, Probe, Reader, SharedResource, Sides,
        Survey, Trial, group_by_counter, row_conflicts, shared_resources,
    },
    handover::Handover,
    hash::XorHash,
    input::{Decoded, decode_text, deserialize_input, merge_toml, parse_toml},
    layout::{CHUNK, LayoutError, MAX_SMS, PAGE},
    mechanism::{Coloring, Confinement, Pages, Submission},
    memo::Memo,
    mig::Mig,
    names::{UnknownName, find_name},
    params::Params,
    policy::{ColorPair, NoPredictions, SharedColors, plan_for},
    profile::{
        CrossbarProfile, DramProfile, DramRefresh, DramTiming, HostProfile, L1Profile, L2Profile,
        LinkProfile, PortProfile, Profile, ProfileError, SmProfile, TlbProfile,
    },
    throttle::{DramShare, QUEUEING, STRETCH},
    units::Cycles,
    urgency::Checkpoints,
    workload::{
        BANK_BYTES, Buffer, External, Kernel, LINE_BYTES, Language, LineAccess, Literal,
        LiteralKind, MeasuredTimes, Op, SECTOR_BYTES, UNWRITTEN, WorkloadError, WorkloadSpec,
        bank_turns,
    },
};

/// Has a property test draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
