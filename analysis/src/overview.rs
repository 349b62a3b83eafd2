//! What a run prints: isolation beside its price, runtimes where nothing interferes, and warnings.

use std::collections::{HashMap, HashSet};
use std::fmt;

use fgpu_core::{BackendKind, Mechanism};
use statrs::statistics::Statistics;

use crate::text::{Column, aligned};
use crate::{CellRow, Setting, Tables, VariationRow, distinct};

/// Discarding favors short jobs, so a cell that lost more than one job in this many is flagged.
const TOLERATED_DISCARDS: usize = 10;
/// So is one whose SMs differ from those under `mps-qos` by more than one in this many.
const TOLERATED_SM_GAP: usize = 10;

/// One setting, over all its workloads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary<'a> {
    /// The mean of the workloads' variations, in percent.
    pub mean_variation_pct: f64,
    /// The workload with the largest variation.
    pub worst: &'a VariationRow,
    /// The mean normalized runtime beside idle neighbors.
    pub idle_runtime: f64,
    /// The mean total throughput beside interferers.
    pub throughput: f64,
    /// The least part of its throughput that a budget left any neighbor, in percent.
    pub least_kept_pct: Option<f64>,
}

impl Tables {
    /// The summary of `setting`, if any of its workloads has a variation.
    pub fn summary(&self, setting: &Setting) -> Option<Summary<'_>> {
        let rows = self.variation.iter();
        let rows = rows.filter(|row| row.setting() == *setting);
        let mean = |column: fn(&VariationRow) -> f64| rows.clone().map(column).mean();
        let cells = self.cells.iter().filter(|row| row.setting() == *setting);
        Some(Summary {
            least_kept_pct: cells.filter_map(|row| row.least_kept_pct).reduce(f64::min),
            mean_variation_pct: mean(|row| row.variation_pct),
            idle_runtime: mean(|row| row.idle_runtime),
            throughput: mean(|row| row.throughput),
            worst: rows.max_by(|a, b| a.variation_pct.total_cmp(&b.variation_pct))?,
        })
    }
}

/// Displays the summary of each setting, what its columns mean, and reasons for doubt.
#[derive(Clone, Copy, Debug)]
pub struct Overview<'a>(pub &'a Tables);

const COLUMNS: [Column; 9] = [
    ("", "device", false),
    ("", "partitions", true),
    ("", "mechanism", false),
    ("variation", "mean", true),
    ("variation", "max", true),
    ("", "worst pair", false),
    ("idle", "runtime", true),
    ("total", "throughput", true),
    ("least", "kept", true),
];

const LONE_COLUMNS: [Column; 6] = [
    ("", "device", false),
    ("", "partitions", true),
    ("", "workload", false),
    ("", "mechanism", false),
    ("alone", "mean us", true),
    ("normalized", "runtime", true),
];

type Line = [String; COLUMNS.len()];

const LEGEND: &str = "\
variation         a workload's largest slowdown beside an interferer; mean and max over workloads
idle runtime      runtime beside idle neighbors / (runtime alone on the whole GPU / the tenant's share)
total throughput  the sum of the tenants' job rates, each as a share of its rate alone on the whole GPU";

const BUDGET_LEGEND: &str = "\
least kept        the least share of its throughput without a budget that any neighbor kept";

impl Overview<'_> {
    fn lines(self) -> Vec<Line> {
        let line = |setting: Setting| {
            let summary = self.0.summary(&setting)?;
            let worst = summary.worst;
            Some([
                setting.device.to_string(),
                setting.partitions.to_string(),
                setting.mechanism.to_string(),
                format!("{:.1}%", summary.mean_variation_pct),
                format!("{:.1}%", worst.variation_pct),
                format!("{} beside {}", worst.workload, worst.worst_interferer),
                format!("{:.2}", summary.idle_runtime),
                format!("{:.2}", summary.throughput),
                (summary.least_kept_pct).map_or_else(String::new, |kept| format!("{kept:.0}%")),
            ])
        };
        let settings = distinct(self.0.variation.iter().map(VariationRow::setting));
        settings.into_iter().filter_map(line).collect()
    }

    fn variation_table(self, body: Vec<Line>) -> String {
        if self.0.cells.iter().any(|row| row.least_kept_pct.is_some()) {
            format!("{}\n{LEGEND}\n{BUDGET_LEGEND}\n", aligned(&COLUMNS, body))
        } else {
            format!(
                "{}\n{LEGEND}\n",
                aligned(&COLUMNS[..COLUMNS.len() - 1], body)
            )
        }
    }

    /// The cells of settings with no interferer, with the mechanisms to compare next to each other.
    fn lone_lines(self) -> Vec<[String; LONE_COLUMNS.len()]> {
        let cells = self.0.cells.iter();
        let interfered = cells.clone().filter(|row| !row.interferer.is_idle());
        let interfered: HashSet<Setting> = interfered.map(CellRow::setting).collect();
        let mut rows: Vec<_> = cells
            .filter(|row| !interfered.contains(&row.setting()))
            .collect();
        rows.sort_by_key(|row| (&row.device, row.partitions, &row.workload));
        let line = |row: &CellRow| {
            [
                row.device.to_string(),
                row.partitions.to_string(),
                row.workload.to_string(),
                row.mechanism.to_string(),
                format!("{:.2}", row.mean_us),
                format!("{:.3}", row.normalized_runtime),
            ]
        };
        rows.into_iter().map(line).collect()
    }

    fn warn(
        self,
        f: &mut fmt::Formatter<'_>,
        is_hit: impl Fn(&CellRow) -> bool,
        what: &str,
    ) -> fmt::Result {
        let all = self.0.cells.len();
        match self.0.cells.iter().filter(|row| is_hit(row)).count() {
            0 => Ok(()),
            hit => writeln!(f, "\nwarning: in {hit} of {all} cells {what}"),
        }
    }
}

impl fmt::Display for Overview<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (body, lone) = (self.lines(), self.lone_lines());
        let microbenchmarks = &self.0.microbenchmarks;
        let mut parts = Vec::new();
        if !body.is_empty() {
            parts.push(self.variation_table(body));
        }
        parts.extend(self.0.explanation());
        if !lone.is_empty() {
            parts.push(aligned(&LONE_COLUMNS, lone));
        }
        if !microbenchmarks.is_empty() {
            parts.push(microbenchmarks.to_string());
        }
        if !self.0.scenarios.is_empty() {
            parts.push(self.0.scenarios.to_string());
        }
        if parts.is_empty() {
            parts.push("No workload has all its cells.\n".into());
        }
        f.write_str(&parts.join("\n"))?;
        self.warn(
            f,
            |row| row.throttled == Some(true) || row.baseline_throttled == Some(true),
            "power or heat held down the SM clock, which all partitions share; see `throttled` \
             and `baseline_throttled` in cells.csv",
        )?;
        self.warn(
            f,
            |row| row.backend == BackendKind::Cuda && row.throttled.is_none(),
            "the SM clock could not be read, so throttling would go unseen; `fgpu doctor` says why",
        )?;
        let is_qos = |row: &&CellRow| row.mechanism.as_str().starts_with(Mechanism::MpsQos.name());
        let size = |row: &CellRow| {
            (
                row.device.clone(),
                row.share.map(f64::to_bits),
                row.partitions,
            )
        };
        let qos = self.0.cells.iter().filter(is_qos);
        let qos_sms: HashMap<_, _> = qos.map(|row| (size(row), row.sms)).collect();
        self.warn(
            f,
            |row| {
                let both = row.sms.zip(qos_sms.get(&size(row)).copied().flatten());
                row.confinement.is_some()
                    && both.is_some_and(|(own, qos)| own.abs_diff(qos) > qos / TOLERATED_SM_GAP)
            },
            "whole GPCs gave the tenant over a tenth more or fewer SMs than under mps-qos, which \
             is part of its runtime; see `sms` in cells.csv",
        )?;
        self.warn(
            f,
            |row| row.discarded > row.samples.saturating_add(row.discarded) / TOLERATED_DISCARDS,
            "over a tenth of the jobs were discarded because an interferer paused, which biases \
             the mean; give the interferer longer jobs",
        )
    }
}
