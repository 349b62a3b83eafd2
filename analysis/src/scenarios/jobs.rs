//! The table with every job of a run's scenarios.

use fgpu_core::{BackendKind, Nanos};
use serde::{Deserialize, Serialize};

use super::{ScenarioId, Trace};
use crate::{Label, Row};

/// A row of `scenario-jobs.csv`; `docs/reference/tables.md` defines the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct JobRow {
    pub backend: BackendKind,
    pub device: Label,
    pub scenario: Label,
    pub policy: Label,
    pub tenant: Label,
    pub repeat: usize,
    pub job: usize,
    pub release_us: f64,
    pub start_us: Option<f64>,
    pub end_us: Option<f64>,
    pub response_us: Option<f64>,
    pub missed: Option<bool>,
}

impl Row for JobRow {
    const FILE: &str = "scenario-jobs.csv";
    const HEADER: &str = "backend,device,scenario,policy,tenant,repeat,job,release_us,start_us,\
        end_us,response_us,missed";
}

impl JobRow {
    /// A row for each job that was released in one repeat, tenant by tenant.
    pub fn all_of(id: ScenarioId, repeat: usize, trace: &Trace) -> impl Iterator<Item = Self> {
        let jobs = (trace.tenants.iter())
            .flat_map(|tenant| (0..tenant.releases.len()).map(move |job| (tenant, job)));
        jobs.map(move |(tenant, job)| {
            let (release, run) = (tenant.releases[job], tenant.jobs.get(job));
            let response = run.map(|run| run.end - release);
            Self {
                backend: id.backend,
                device: id.device.clone(),
                scenario: id.scenario.clone(),
                policy: id.policy.clone(),
                tenant: tenant.name.clone(),
                repeat,
                job: job + 1,
                release_us: release.as_micros(),
                start_us: run.map(|run| run.start.as_micros()),
                end_us: run.map(|run| run.end.as_micros()),
                response_us: response.map(Nanos::as_micros),
                missed: (tenant.deadline).map(|deadline| response.is_none_or(|it| it > deadline)),
            }
        })
    }
}
