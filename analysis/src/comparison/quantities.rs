//! The numbers of scenarios, task sets and color matrices, which match by their rows' names.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Both, Comparison};
use crate::tables::round;
use crate::{AcceptanceRow, Label, Row, Tables};
use fgpu_core::percentile::supports_percentile;

/// The rows over which errors are averaged, such as a scenario under a policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    pub labels: [Label; 2],
    relation: &'static str,
}

impl Group {
    pub(super) fn under(subject: &Label, policy: &Label) -> Self {
        Self {
            labels: [subject.clone(), policy.clone()],
            relation: "under",
        }
    }

    fn beside(workload: &Label, interferer: &Label) -> Self {
        Self {
            labels: [workload.clone(), interferer.clone()],
            relation: "beside",
        }
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = &self.labels;
        write!(f, "{first} {} {second}", self.relation)
    }
}

/// One number of one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantity {
    pub device: Label,
    pub group: Group,
    pub row: String,
    pub measure: &'static str,
    /// It is empty where its table's field is.
    pub value: Option<f64>,
    /// Those that both sides must mean the same by.
    pub workloads: Vec<Label>,
}

impl Quantity {
    pub(super) fn all_in(tables: &Tables) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |device: &Label,
                       (group, row): (Group, String),
                       workloads: &[&Label],
                       values: &[(&'static str, Option<f64>)]| {
            all.extend(values.iter().map(|&(measure, value)| Self {
                device: device.clone(),
                group: group.clone(),
                row: row.clone(),
                measure,
                value,
                workloads: workloads.iter().copied().cloned().collect(),
            }));
        };
        for it in &tables.scenarios.policies {
            let names = (Group::under(&it.scenario, &it.policy), String::new());
            let planned = if it.refusal.is_none() { 100.0 } else { 0.0 };
            add(&it.device, names, &[], &[("planned_pct", Some(planned))]);
        }
        for it in &tables.scenarios.tenants {
            let group = Group::under(&it.scenario, &it.policy);
            let mut values = vec![
                ("missed_pct", it.missed_pct),
                ("jobs_per_s", Some(it.jobs_per_s)),
                ("mean_runtime_us", it.mean_runtime_us),
                ("max_response_us", it.max_response_us),
                ("p50_response_us", it.p50_response_us),
            ];
            let has_tail = supports_percentile(it.jobs, 99.0);
            values.extend(has_tail.then_some(("p99_response_us", it.p99_response_us)));
            add(
                &it.device,
                (group, it.tenant.to_string()),
                &[&it.workload],
                &values,
            );
        }
        for it in &tables.scenarios.acceptance {
            let names = (
                Group::under(&it.task_sets, &it.policy),
                format!("{} tenants at {}", it.tenants, it.utilization),
            );
            let accepted = Some(AcceptanceRow::acceptance(&[it]).value);
            add(&it.device, names, &[], &[("accepted_pct", accepted)]);
        }
        for it in &tables.microbenchmarks.color_matrix {
            let names = (
                Group::beside(&it.workload, &it.interferer),
                format!("color {} beside {}", it.color, it.interferer_color),
            );
            let workloads = [&it.workload, &it.interferer];
            add(
                &it.device,
                names,
                &workloads,
                &[("mean_us", Some(it.mean_us))],
            );
        }
        all
    }

    /// Those of `prediction` that `reference` has too.
    pub(super) fn pairs(prediction: &[Self], reference: &[Self]) -> Vec<Both<Self>> {
        let theirs: HashMap<_, _> = reference.iter().map(|it| (it.key(), it)).collect();
        let pair = |own: &Self| {
            Some(Both {
                predicted: own.clone(),
                reference: Self::clone(theirs.get(&own.key())?),
            })
        };
        prediction.iter().filter_map(pair).collect()
    }

    /// Its group and its device, in words.
    pub(super) fn place(&self) -> String {
        format!("{} on {}", self.group, self.device)
    }

    fn key(&self) -> (&Label, &Group, &str, &str) {
        (&self.device, &self.group, &self.row, self.measure)
    }
}

impl Both<Quantity> {
    pub(super) fn has_a_value(&self) -> bool {
        self.predicted.value.or(self.reference.value).is_some()
    }

    /// Percentages are often 0, so their error is the difference in points.
    pub(super) fn error_pct(&self) -> Option<f64> {
        let (predicted, reference) = (self.predicted.value?, self.reference.value?);
        Some(match self.predicted.measure.ends_with("_pct") {
            true => predicted - reference,
            false => Both {
                predicted,
                reference,
            }
            .error_pct(),
        })
    }
}

/// A row of `comparison-rows.csv`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuantityErrorRow {
    pub device: Label,
    pub group: String,
    pub row: Option<String>,
    pub measure: String,
    pub predicted: Option<f64>,
    pub reference: Option<f64>,
    pub error_pct: Option<f64>,
}

impl Row for QuantityErrorRow {
    const FILE: &str = "comparison-rows.csv";
    const HEADER: &str = "device,group,row,measure,predicted,reference,error_pct";
}

impl Comparison {
    /// One for each quantity that either side has a value of.
    pub fn quantity_rows(&self) -> Vec<QuantityErrorRow> {
        let row = |both: &Both<Quantity>| {
            let own = &both.predicted;
            QuantityErrorRow {
                device: own.device.clone(),
                group: own.group.to_string(),
                row: Some(own.row.clone()).filter(|row| !row.is_empty()),
                measure: own.measure.into(),
                predicted: own.value,
                reference: both.reference.value,
                error_pct: (both.error_pct().filter(|it| it.is_finite())).map(|it| round(it, 2)),
            }
        };
        let all = self.quantities.iter().chain(&self.deadlines);
        all.filter(|both| both.has_a_value()).map(row).collect()
    }
}
