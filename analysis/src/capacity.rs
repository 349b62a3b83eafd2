//! The tables of `fgpu tune`, and what it says of them. `docs/reference/tables.md` defines the columns.

use fgpu_core::{BackendKind, Mechanism, Nanos};
use serde::{Deserialize, Serialize};

use crate::tables::round;
use crate::text::{Column, aligned};
use crate::{Label, Row};

/// A row of `capacity.csv`: the best plan of one mechanism.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct CapacityRow {
    pub backend: BackendKind,
    pub device: Label,
    pub scenario: Label,
    pub mechanism: Mechanism,
    pub plan: Option<String>,
    pub chosen: bool,
    pub load_per_s: Option<f64>,
    pub slo_met: Option<bool>,
    pub slo_met_despite_error: Option<bool>,
    pub tail_us: Option<f64>,
    pub deadline_us: Option<f64>,
    pub best_effort_throughput: Option<f64>,
    pub capacity_per_s: Option<f64>,
    pub simulated_capacity_per_s: Option<f64>,
    pub error_alone_pct: Option<f64>,
    pub error_beside_pct: Option<f64>,
    pub refusal: Option<String>,
}

impl Row for CapacityRow {
    const FILE: &str = "capacity.csv";
    const HEADER: &str = "backend,device,scenario,mechanism,plan,chosen,load_per_s,slo_met,\
        slo_met_despite_error,tail_us,deadline_us,best_effort_throughput,capacity_per_s,\
        simulated_capacity_per_s,error_alone_pct,error_beside_pct,refusal";
    const KEY: &str = "device,scenario,mechanism";
}

/// A row of `loads.csv`: such a plan at one load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct LoadRow {
    pub backend: BackendKind,
    pub device: Label,
    pub scenario: Label,
    pub mechanism: Mechanism,
    pub load_per_s: f64,
    pub slo_met: bool,
    pub tail_us: f64,
    pub deadline_us: f64,
    pub best_effort_throughput: Option<f64>,
}

impl Row for LoadRow {
    const FILE: &str = "loads.csv";
    const HEADER: &str = "backend,device,scenario,mechanism,load_per_s,slo_met,tail_us,\
        deadline_us,best_effort_throughput";
    const KEY: &str = "device,scenario,mechanism,load_per_s";
}

impl LoadRow {
    /// For the plan of `row`.
    #[doc(hidden)]
    pub fn new(
        row: &CapacityRow,
        load: f64,
        slo_met: bool,
        [tail, deadline]: [Nanos; 2],
        throughput: Option<f64>,
    ) -> Self {
        Self {
            backend: row.backend,
            device: row.device.clone(),
            scenario: row.scenario.clone(),
            mechanism: row.mechanism,
            load_per_s: round(load, 6),
            slo_met,
            tail_us: tail.as_micros(),
            deadline_us: deadline.as_micros(),
            best_effort_throughput: throughput.map(|it| round(it, 4)),
        }
    }
}

const COLUMNS: [Column; 7] = [
    ("", "mechanism", false),
    ("", "SLO", false),
    ("tail", "us", true),
    ("best-effort", "throughput", true),
    ("most load", "jobs/s", true),
    ("with no", "error", true),
    ("", "best plan", false),
];

#[doc(hidden)]
impl CapacityRow {
    /// A row with no plan yet.
    pub fn new(device: &Label, scenario: &Label, mechanism: Mechanism) -> Self {
        Self {
            backend: BackendKind::Sim,
            device: device.clone(),
            scenario: scenario.clone(),
            mechanism,
            plan: None,
            chosen: false,
            load_per_s: None,
            slo_met: None,
            slo_met_despite_error: None,
            tail_us: None,
            deadline_us: None,
            best_effort_throughput: None,
            capacity_per_s: None,
            simulated_capacity_per_s: None,
            error_alone_pct: None,
            error_beside_pct: None,
            refusal: None,
        }
    }

    #[must_use]
    pub fn refused(self, reason: &str) -> Self {
        let refusal = Some(format!("no plan: {reason}"));
        Self { refusal, ..self }
    }

    /// The `rows` of one scenario, for a terminal.
    pub fn table(rows: &[Self]) -> String {
        aligned(&COLUMNS, rows.iter().map(Self::line).collect())
    }

    fn line(&self) -> [String; COLUMNS.len()] {
        let figure = |value: Option<f64>, decimals| {
            value.map_or("-".into(), |it| format!("{it:.decimals$}"))
        };
        let load = |value: Option<f64>| value.map_or("-".into(), |it| it.to_string());
        let verdict = match (self.slo_met, self.slo_met_despite_error) {
            (None, _) => "-",
            (_, Some(true)) => "met",
            (Some(true), _) => "unsure",
            (Some(false), _) => "missed",
        };
        [
            self.mechanism.with_caveat(),
            verdict.into(),
            figure(self.tail_us, 0),
            figure(self.best_effort_throughput, 3),
            load(self.capacity_per_s),
            load(self.simulated_capacity_per_s),
            self.plan
                .clone()
                .or(self.refusal.clone())
                .unwrap_or_default(),
        ]
    }

    /// Which plan to use in the scenario of `rows`, up to which load, and how sure that is.
    pub fn advice(rows: &[Self]) -> String {
        let advice = rows
            .iter()
            .find(|it| it.chosen)
            .and_then(Self::recommendation);
        advice.unwrap_or_else(|| "No mechanism has a plan for these tenants.".into())
    }

    fn recommendation(&self) -> Option<String> {
        let (plan, mechanism) = (self.plan.as_ref()?, self.mechanism);
        let load = round(self.load_per_s?, 3);
        let (most, simulated) = (self.capacity_per_s?, self.simulated_capacity_per_s?);
        let (alone, beside) = (self.error_alone_pct?, self.error_beside_pct?);
        let limit = match simulated {
            0.0 => "at no load".to_owned(),
            _ => format!(
                "up to {most} jobs/s even if jobs take longer by the simulator's mean error \
                 ({alone}% alone, {beside}% beside a neighbor), and is at its edge near {simulated} if they do not"
            ),
        };
        let left = self.best_effort_throughput.map_or_else(String::new, |left| {
            format!(". It leaves the best-effort tenants a throughput of {left:.2} at your {load} jobs/s")
        });
        Some(match (self.slo_met?, self.slo_met_despite_error?) {
            (_, true) => format!("Use {plan} under {mechanism}: it keeps the SLO {limit}{left}."),
            (true, _) => format!(
                "No plan is sure to keep the SLO at your {load} jobs/s; {plan} under {mechanism} is \
                 the likeliest, and keeps it {limit}."
            ),
            (false, _) => format!(
                "No plan keeps the SLO at your {load} jobs/s; {plan} under {mechanism} comes \
                 nearest, and keeps it {limit}."
            ),
        })
    }
}
