//! The rows of scenarios and task sets. Scripts depend on the columns: add new ones at the end.

use fgpu_core::{BackendKind, ColorSet, OutputCheck, SmSet};
use serde::{Deserialize, Serialize};

use crate::csv_file::in_groups;
use crate::rows::one;
use crate::{Estimate, Label, Row};

/// A row of `policies.csv`; `docs/reference/tables.md` defines the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct PolicyRow {
    pub backend: BackendKind,
    pub device: Label,
    pub scenario: Label,
    pub policy: Label,
    pub mechanism: Label,
    pub worst_missed_pct: Option<f64>,
    pub best_effort_throughput: Option<f64>,
    pub weighted_speedup: Option<f64>,
    pub fairness: Option<f64>,
    pub changes: Option<usize>,
    pub median_change_us: Option<f64>,
    pub max_change_us: Option<f64>,
    pub outputs: Option<OutputCheck>,
    pub throttled: Option<bool>,
    pub sampled: Option<bool>,
    pub refusal: Option<String>,
    pub foreign_process: Option<bool>,
    #[serde(default = "one")]
    pub repeats: usize,
    pub worst_missed_low_pct: Option<f64>,
    pub worst_missed_high_pct: Option<f64>,
    pub best_effort_low: Option<f64>,
    pub best_effort_high: Option<f64>,
    pub weighted_speedup_low: Option<f64>,
    pub weighted_speedup_high: Option<f64>,
    pub slo_met: Option<bool>,
}

impl Row for PolicyRow {
    const FILE: &str = "policies.csv";
    const HEADER: &str = "backend,device,scenario,policy,mechanism,worst_missed_pct,\
        best_effort_throughput,weighted_speedup,fairness,changes,median_change_us,max_change_us,\
        outputs,throttled,sampled,refusal,foreign_process,repeats,worst_missed_low_pct,\
        worst_missed_high_pct,best_effort_low,best_effort_high,weighted_speedup_low,\
        weighted_speedup_high,slo_met";
    const OPTIONAL: &[&str] = &[
        "foreign_process",
        "repeats",
        "worst_missed_low_pct",
        "worst_missed_high_pct",
        "best_effort_low",
        "best_effort_high",
        "weighted_speedup_low",
        "weighted_speedup_high",
        "slo_met",
    ];
    const KEY: &str = "device,scenario,policy";
}

impl PolicyRow {
    /// The percentage of its deadlines that the worst-off tenant missed.
    pub fn worst_missed(&self) -> Option<Estimate> {
        let (low, high) = (self.worst_missed_low_pct, self.worst_missed_high_pct);
        Some(Estimate::between(self.worst_missed_pct?, low, high))
    }

    /// The throughput of the tenants without a deadline.
    pub fn best_effort(&self) -> Option<Estimate> {
        let (low, high) = (self.best_effort_low, self.best_effort_high);
        Some(Estimate::between(self.best_effort_throughput?, low, high))
    }

    /// The weighted speedup.
    pub fn speedup(&self) -> Option<Estimate> {
        let (low, high) = (self.weighted_speedup_low, self.weighted_speedup_high);
        Some(Estimate::between(self.weighted_speedup?, low, high))
    }

    /// Whether every tenant kept its SLO. A run from before SLOs had only deadlines for all jobs.
    pub fn keeps_slos(&self) -> Option<bool> {
        self.slo_met.or(self.worst_missed_pct.map(|it| it == 0.0))
    }

    /// Whether throttling or another process on the card may be part of its numbers.
    pub fn is_disturbed(&self) -> bool {
        self.throttled == Some(true) || self.foreign_process == Some(true)
    }
}

/// A row of `tenants.csv`; `docs/reference/tables.md` defines the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct TenantRow {
    pub backend: BackendKind,
    pub device: Label,
    pub scenario: Label,
    pub policy: Label,
    pub tenant: Label,
    pub workload: Label,
    pub sm_count: usize,
    pub sms: Option<SmSet>,
    pub colors: Option<ColorSet>,
    pub deadline_us: Option<f64>,
    pub jobs: usize,
    pub unfinished: usize,
    pub missed: Option<usize>,
    pub missed_pct: Option<f64>,
    pub p50_response_us: Option<f64>,
    pub p99_response_us: Option<f64>,
    pub max_response_us: Option<f64>,
    pub mean_runtime_us: Option<f64>,
    pub baseline_us: f64,
    pub jobs_per_s: f64,
    pub throughput: f64,
    pub span_us: Option<f64>,
    #[serde(default = "one")]
    pub repeats: usize,
    pub missed_low_pct: Option<f64>,
    pub missed_high_pct: Option<f64>,
    pub mean_runtime_low_us: Option<f64>,
    pub mean_runtime_high_us: Option<f64>,
    pub throughput_low: Option<f64>,
    pub throughput_high: Option<f64>,
    pub slo_percentile: Option<f64>,
    pub slo_met: Option<bool>,
    pub offered_per_s: Option<f64>,
    pub goodput_per_s: Option<f64>,
    pub p95_response_us: Option<f64>,
    pub p999_response_us: Option<f64>,
}

impl Row for TenantRow {
    const FILE: &str = "tenants.csv";
    const HEADER: &str = "backend,device,scenario,policy,tenant,workload,sm_count,sms,colors,\
        deadline_us,jobs,unfinished,missed,missed_pct,p50_response_us,p99_response_us,\
        max_response_us,mean_runtime_us,baseline_us,jobs_per_s,throughput,span_us,repeats,\
        missed_low_pct,missed_high_pct,mean_runtime_low_us,mean_runtime_high_us,throughput_low,\
        throughput_high,slo_percentile,slo_met,offered_per_s,goodput_per_s,p95_response_us,\
        p999_response_us";
    const OPTIONAL: &[&str] = &[
        "span_us",
        "repeats",
        "missed_low_pct",
        "missed_high_pct",
        "mean_runtime_low_us",
        "mean_runtime_high_us",
        "throughput_low",
        "throughput_high",
        "slo_percentile",
        "slo_met",
        "offered_per_s",
        "goodput_per_s",
        "p95_response_us",
        "p999_response_us",
    ];
    const KEY: &str = "device,scenario,policy,tenant";
}

impl TenantRow {
    /// The percentage of its jobs that missed their deadline.
    pub fn missed_share(&self) -> Option<Estimate> {
        let (low, high) = (self.missed_low_pct, self.missed_high_pct);
        Some(Estimate::between(self.missed_pct?, low, high))
    }
}

/// A row of `acceptance.csv`; `docs/reference/tables.md` defines the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct AcceptanceRow {
    pub backend: BackendKind,
    pub device: Label,
    pub task_sets: Label,
    pub policy: Label,
    pub tenants: usize,
    pub utilization: f64,
    pub sets: u32,
    pub accepted: u32,
    pub simulated: u32,
    pub accepted_but_missed: u32,
    pub rejected_but_met: u32,
}

impl Row for AcceptanceRow {
    const FILE: &str = "acceptance.csv";
    const HEADER: &str = "backend,device,task_sets,policy,tenants,utilization,sets,accepted,\
        simulated,accepted_but_missed,rejected_but_met";
    const KEY: &str = "device,task_sets,policy,tenants,utilization";

    fn flaw(&self) -> Option<&'static str> {
        (self.accepted > self.sets).then_some("`accepted` is more than `sets`")
    }

    fn arranged(rows: Vec<Self>) -> Vec<Self> {
        in_groups(rows, |row| (row.device.clone(), row.task_sets.clone()))
    }
}

impl AcceptanceRow {
    /// A row with no sets yet.
    pub fn new(
        device: Label,
        task_sets: Label,
        policy: Label,
        tenants: usize,
        utilization: f64,
    ) -> Self {
        Self {
            backend: BackendKind::Sim,
            device,
            task_sets,
            policy,
            tenants,
            utilization,
            sets: 0,
            accepted: 0,
            simulated: 0,
            accepted_but_missed: 0,
            rejected_but_met: 0,
        }
    }

    /// Counts a set. `met` says whether it kept all deadlines, if it was simulated in full.
    pub fn count(&mut self, accepted: bool, met: Option<bool>) {
        self.sets += 1;
        self.accepted += u32::from(accepted);
        self.simulated += u32::from(met.is_some());
        self.accepted_but_missed += u32::from(accepted && met == Some(false));
        self.rejected_but_met += u32::from(!accepted && met == Some(true));
    }

    /// The sum of a `count` over `rows`.
    pub fn total(rows: &[&Self], count: fn(&Self) -> u32) -> u64 {
        rows.iter().map(|row| u64::from(count(row))).sum()
    }

    /// The percentage of the sets of `rows` that were accepted.
    pub fn acceptance(rows: &[&Self]) -> Estimate {
        let total = |count| Self::total(rows, count);
        Estimate::of_proportion(total(|row| row.accepted), total(|row| row.sets))
            .map(|it| 100.0 * it)
    }
}
