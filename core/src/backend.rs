//! The seam between experiments and whatever runs them: apply a plan, advance, observe.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    BackendKind, Bandwidth, Bytes, Causes, ColorSet, Coloring, Confinement, Layout, Mechanism,
    Nanos, Partition, Plan, Probe, Seed, SmSet, Submission, Workload, WorkloadSpec,
};

/// A GPU, real or simulated.
pub trait Backend: Sync {
    /// Which backend this is. Runs on a card must not overlap in time; simulations may.
    fn kind(&self) -> BackendKind;

    /// The device's SMs and colors.
    fn layout(&self) -> &Layout;

    /// What a reader needs to reproduce a result, such as the driver's version.
    fn provenance(&self) -> BTreeMap<String, String>;

    /// Refuses, before any work starts, a tenant that could not run in `partition`.
    fn supports(
        &self,
        mechanism: Mechanism,
        tenant: &TenantSpec,
        partition: &Partition,
    ) -> Result<(), BackendError>;

    /// Starts a run on an idle GPU. `seed` decides all that the backend leaves to chance.
    fn open(&self, mechanism: Mechanism, seed: Seed) -> Result<Box<dyn Run + '_>, BackendError>;

    /// Starts timing accesses on an idle GPU. `seed` decides all that the backend leaves to chance.
    fn probe(&self, _seed: Seed) -> Result<Box<dyn Probe + '_>, BackendError> {
        Err(BackendError::Unsupported(
            "this backend times no single accesses".into(),
        ))
    }

    /// Like [`Self::probe`], with pages that follow each other from the physical page `first` on.
    /// Only a simulator can place them.
    fn contiguous_probe(
        &self,
        _seed: Seed,
        _first: u32,
    ) -> Result<Box<dyn Probe + '_>, BackendError> {
        Err(BackendError::Unsupported(
            "this backend cannot choose physical addresses".into(),
        ))
    }
}

/// Tenants running together. Dropping it stops them safely.
pub trait Run {
    /// Starts `tenants[i]` in the plan's partition `i`; further partitions stay idle.
    ///
    /// The run's clock starts at zero here. A run takes one plan.
    fn apply(&mut self, tenants: &[TenantSpec], plan: &Plan) -> Result<Granted, BackendError>;

    /// Lets the tenants run until the clock reads at least `until`, and reports what they did
    /// since the last call.
    fn advance(&mut self, until: Nanos) -> Result<Observed, BackendError>;

    /// Puts `plan` in place of the plan in force, and returns once it holds. The clock runs on.
    ///
    /// A tenant moves between two jobs, and gets no SM before its last owner has moved. A change
    /// that a tenant cannot follow by moving, such as new colors, restarts the tenants.
    fn change(&mut self, _plan: &Plan) -> Result<(), BackendError> {
        let reason = "this backend keeps a run's first plan";
        Err(BackendError::Unsupported(reason.to_owned()))
    }

    /// For each tenant, what its requests met since the last call. Only a simulator can tell.
    fn explain(&mut self) -> Option<Vec<Causes>> {
        None
    }

    /// Stops the tenants and checks their outputs. A wrong output is an error.
    fn finish(self: Box<Self>) -> Result<OutputCheck, BackendError>;
}

/// A workload and how its jobs arrive.
#[derive(Clone)]
pub struct TenantSpec {
    /// The description from which another process can build `workload` again.
    pub spec: WorkloadSpec,
    /// The workload.
    pub workload: Arc<dyn Workload>,
    /// When its jobs are launched.
    pub arrivals: Arrivals,
}

/// When a tenant launches its next job. There are further ways, so a `match` needs a `_` arm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arrivals {
    /// Once the host has seen the last one complete, so that each job is a sample.
    BackToBack,
    /// Before the last one completes, so that the tenant always has work on the GPU.
    #[doc(hidden)]
    Saturating,
    /// Back to back, from the interval's start until a job ends after the interval.
    During(Interval),
    /// A job is released at each of these times, which ascend. It is launched then, or when the
    /// job before it has ended.
    At(Vec<Nanos>),
}

impl Arrivals {
    /// Whether the run's clock says when its jobs begin.
    #[doc(hidden)]
    pub fn is_scheduled(&self) -> bool {
        matches!(self, Self::During(_) | Self::At(_))
    }

    /// The known releases of job number `job`, which has its `launch`, and of later ones.
    #[doc(hidden)]
    pub fn releases_from<'a>(&'a self, job: usize, launch: &'a Nanos) -> &'a [Nanos] {
        match self {
            Self::At(releases) => &releases[job..],
            _ => std::slice::from_ref(launch),
        }
    }

    /// The earliest launch of job number `job` by a tenant that is free from `now` on, or `None`
    /// if it has no more jobs.
    #[doc(hidden)]
    pub fn launch_of(&self, job: usize, now: Nanos) -> Option<Nanos> {
        match self {
            Self::BackToBack | Self::Saturating => Some(now),
            Self::During(span) => Some(now.max(span.start)).filter(|&start| start < span.end),
            Self::At(releases) => Some(now.max(*releases.get(job)?)),
        }
    }
}

/// What a backend really enforced for a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Granted {
    /// How kernels are kept on their SMs, if they are.
    pub confinement: Option<Confinement>,
    /// How memory gets its colors, if it does.
    pub coloring: Option<Coloring>,
    /// How jobs reach the GPU.
    pub submission: Submission,
    /// One grant for each partition of the plan.
    pub partitions: Vec<Grant>,
    /// Whether a simulator estimates the runtimes, and does not follow every request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sampled: bool,
}

/// What one partition got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grant {
    /// How many SMs its kernels can use at once.
    pub sm_count: usize,
    /// Which SMs those are, if the mechanism fixes them.
    pub sms: Option<SmSet>,
    /// The colors of its memory, if the mechanism fixes them.
    pub colors: Option<ColorSet>,
    /// The budget that paces its kernels, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Bandwidth>,
    /// Whether its blocks are placed before the others'.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_priority: bool,
    /// Whether early launch was really in force for its kernels.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub early_launch: bool,
    /// How many launches of a job the throttle paces, if it is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttled_launches: Option<u64>,
    /// Whether the flow model used its kernels' times as they were measured on a card.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub measured_times: bool,
    /// Under `sm-color` on a card, the device memory of its kernels that has no color: local
    /// memory, and variables that stay with the driver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncolored: Option<Bytes>,
}

impl Grant {
    /// Whether its kernels may run on `sm`.
    pub fn has_sm(&self, sm: usize) -> bool {
        self.sms.as_ref().is_none_or(|it| it.contains(sm))
    }
}

/// What happened during one [`Run::advance`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// The run's clock.
    pub now: Nanos,
    /// One entry for each tenant.
    pub tenants: Vec<TenantActivity>,
    /// The card's clock, where it can change and can be read.
    pub clock: Option<ClockReading>,
    /// Whether someone else's process is on the card, where that can be seen.
    pub foreign_process: Option<bool>,
}

/// What one tenant did, in the order of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantActivity {
    /// Completed jobs, from the first launch to the completion as the host sees them. A job that
    /// was queued behind another starts where that one ends.
    pub jobs: Vec<Interval>,
    /// For a [`Arrivals::Saturating`] tenant, the times in which it is known to have had work on
    /// the GPU. An unbroken stretch comes as intervals that touch, one from each call.
    pub busy: Vec<Interval>,
    /// Launches that persistent blocks lost and ran again, since the last report.
    #[serde(default)]
    pub retries: u64,
}

impl TenantActivity {
    /// Adds what the same tenant did later.
    pub fn extend(&mut self, later: Self) {
        self.jobs.extend(later.jobs);
        self.busy.extend(later.busy);
        self.retries += later.retries;
    }

    /// The same on a clock whose zero is `origin`.
    #[must_use]
    pub fn since(mut self, origin: Nanos) -> Self {
        for Interval { start, end } in self.jobs.iter_mut().chain(&mut self.busy) {
            (*start, *end) = (*start - origin, *end - origin);
        }
        self
    }
}

/// A stretch of a run's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    /// When it began.
    pub start: Nanos,
    /// When it ended.
    pub end: Nanos,
}

impl Interval {
    /// Its length.
    pub fn duration(self) -> Nanos {
        self.end - self.start
    }

    /// Whether all of `other` lies within it.
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// The SM clock at one moment. All tenants share it, so power leaks through any partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockReading {
    /// The SM clock in MHz.
    pub sm_mhz: u32,
    /// Whether power or heat was holding it down.
    pub throttled: bool,
}

impl ClockReading {
    /// The lower clock of those that were read, throttled if either was.
    pub fn worse(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self {
            sm_mhz: a.sm_mhz.min(b.sm_mhz),
            throttled: a.throttled || b.throttled,
        })
    }
}

/// What is known of the tenants' outputs after a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputCheck {
    /// Every tenant's output matched its CPU reference.
    Correct,
    /// Every output matched, and at least one was compared with its kernels' native run.
    Native,
    /// A tenant was a command, whose outputs fgpu does not see. Those of the others matched.
    Unchecked,
    /// The backend computes no values.
    NotComputed,
}

/// Why a GPU or the simulator gave no result. In a policy, `?` makes it an
/// [`Infeasible`](crate::Infeasible).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackendError {
    /// What was asked for cannot be done on this device.
    #[error("{0}")]
    #[doc(hidden)]
    Unsupported(String),
    /// Something went wrong while doing it.
    #[error("{0}")]
    #[doc(hidden)]
    Failed(String),
}
