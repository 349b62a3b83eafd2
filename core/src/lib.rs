//! The vocabulary of fgpu: devices, plans, policies, workloads and backends.
//!
//! This crate does no I/O and knows neither CUDA nor the simulator.

mod backend;
mod causes;
mod discovery;
mod handover;
mod hash;
mod layout;
mod mechanism;
mod memo;
mod names;
mod params;
mod plan;
mod policy;
mod profile;
mod seed;
mod sets;
mod span;
mod units;
mod workload;

pub use backend::{
    Arrivals, Backend, BackendError, ClockReading, Grant, Granted, Interval, Observed, OutputCheck,
    Run, TenantActivity, TenantSpec,
};
#[doc(hidden)]
pub use causes::{Causes, Resource};
#[doc(hidden)]
pub use discovery::*;
pub use hash::XorHash;
pub use layout::{CHUNK, Layout, LayoutError, PAGE};
pub use mechanism::{BackendKind, Coloring, Confinement, Mechanism, Pages, Submission};
pub use names::{UnknownName, find_name};
pub use params::{ParamError, Params};
pub use plan::{Partition, Plan, PlanError, Sharing};
#[doc(hidden)]
pub use policy::{ColorPair, plan_for};
pub use policy::{
    Demand, Equal, Infeasible, Placement, Policy, PolicyKind, PolicyRegistry, Prediction,
    Predictor, Progress, SharedColors, Status, View, Weighted,
};
#[doc(hidden)]
pub use profile::{
    CrossbarProfile, DramProfile, DramRefresh, DramTiming, HostProfile, L1Profile, L2Profile,
    LinkProfile, PortProfile, SmProfile, TlbProfile,
};
pub use profile::{Profile, ProfileError};
pub use seed::Seed;
pub use sets::{ColorSet, SmSet};
pub use units::{Bandwidth, Bytes, Cycles, Nanos};
pub use workload::{
    Arg, BANK_BYTES, Buffer, BufferId, Dim3, Kernel, KernelId, LINE_BYTES, Launch, LineAccess,
    Mismatch, Op, Outputs, Program, Role, Rounds, SECTOR_BYTES, Step, Unit, WARP_SIZE, Warp,
    WarpOps, Workload, WorkloadError, WorkloadKind, WorkloadRegistry, WorkloadSpec, bank_turns,
};
#[doc(hidden)]
pub use workload::{External, Language, UNWRITTEN};
#[doc(hidden)]
pub use {handover::Handover, memo::Memo};
