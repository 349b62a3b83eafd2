//! What happened in a scenario, job by job.

use fgpu_core::{BackendKind, Grant, Interval, Mechanism, Nanos, OutputCheck, Prediction};
use serde::{Deserialize, Serialize};

use crate::{Holding, Label, Measurement};

/// A scenario under one policy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ScenarioId {
    pub backend: BackendKind,
    pub device: Label,
    pub scenario: Label,
    pub policy: Label,
    pub mechanism: Mechanism,
}

/// What became of a scenario under one policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Played {
    /// The policy's reason that it has no plan.
    Refused(String),
    /// It ran.
    Ran(Trace),
}

/// A whole run. Times count from its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// Jobs were released for this long.
    pub duration: Nanos,
    /// In the scenario's order.
    pub tenants: Vec<TenantTrace>,
    /// Each change of plan, from the decision until the new plan held.
    pub changes: Vec<Interval>,
    /// Whether the tenants' outputs were checked.
    pub outputs: OutputCheck,
    /// Whether power or heat ever held the clock down, if that was read.
    pub throttled: Option<bool>,
    /// Whether someone else's process was ever on the card, if that can be seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub foreign_process: Option<bool>,
    /// Whether runtimes come from samples of the work.
    pub sampled: bool,
}

impl Trace {
    /// The jobs of all tenants that missed a deadline.
    pub fn missed(&self) -> usize {
        self.tenants.iter().filter_map(TenantTrace::missed).sum()
    }
}

/// A tenant's workload alone on the whole GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alone {
    /// The mean of its jobs.
    pub runtime: Nanos,
    /// As in a [`Trace`].
    pub throttled: Option<bool>,
    /// As in a [`Trace`].
    pub foreign_process: Option<bool>,
}

impl From<&Measurement> for Alone {
    fn from(measured: &Measurement) -> Self {
        let runtime = Prediction::of(&measured.samples).expect("a measurement has a sample");
        Self {
            runtime: runtime.mean,
            throttled: measured.throttled(),
            foreign_process: measured.foreign_process,
        }
    }
}

/// One tenant's part of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TenantTrace {
    /// Its name in the scenario.
    pub name: Label,
    /// Its workload's name.
    pub workload: Label,
    /// Its claim relative to the others'.
    pub weight: u8,
    /// From a job's release.
    pub deadline: Option<Nanos>,
    /// The percentage of its jobs that must keep that.
    pub percentile: f64,
    /// What the first plan gave it.
    pub grant: Grant,
    /// What all plans gave it, in the order of time.
    #[serde(default)]
    pub holdings: Vec<Holding>,
    /// Its rates count over this part of the run.
    pub span: Interval,
    /// Each job's release. A job that runs back to back is released when the one before ends.
    pub releases: Vec<Nanos>,
    /// The first of those jobs, each from its launch to its end. The others never ended.
    pub jobs: Vec<Interval>,
}

impl TenantTrace {
    pub(super) fn responses(&self) -> impl Iterator<Item = Nanos> {
        (self.jobs.iter().zip(&self.releases)).map(|(job, &release)| job.end - release)
    }

    /// The jobs that were late or never ended, if it has a deadline.
    pub fn missed(&self) -> Option<usize> {
        let deadline = self.deadline?;
        Some(self.releases.len() - self.responses().filter(|&it| it <= deadline).count())
    }

    pub(super) fn mean_runtime_us(&self) -> Option<f64> {
        let total: Nanos = self.jobs.iter().map(|job| job.duration()).sum();
        (total > Nanos(0)).then(|| total.as_micros() / self.jobs.len() as f64)
    }

    /// The mean time for which a job was first in line, which includes pauses and moves.
    pub(super) fn mean_service_us(&self) -> Option<f64> {
        let earlier_ends = [Nanos(0)]
            .into_iter()
            .chain(self.jobs.iter().map(|job| job.end));
        let jobs = self.jobs.iter().zip(&self.releases).zip(earlier_ends);
        let total: Nanos = jobs
            .map(|((job, &release), free)| job.end - release.max(free))
            .sum();
        (total > Nanos(0)).then(|| total.as_micros() / self.jobs.len() as f64)
    }
}
