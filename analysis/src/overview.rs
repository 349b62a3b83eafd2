//! The variation table that a run prints: isolation beside its price.

use std::fmt;

use fgpu_core::BackendKind;
use statrs::statistics::Statistics;

use crate::{CellRow, Row, Setting, Tables, VariationRow, distinct};

/// Discarding favors short jobs, so a cell that lost more than one job in this many is flagged.
const TOLERATED_DISCARDS: usize = 10;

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

const COLUMNS: [(&str, &str, bool); 9] = [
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
        let settings = distinct(self.0.variation.iter().map(Row::setting));
        settings.into_iter().filter_map(line).collect()
    }

    fn warn(
        self,
        f: &mut fmt::Formatter<'_>,
        is_hit: fn(&CellRow) -> bool,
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
        let body = self.lines();
        if body.is_empty() {
            writeln!(f, "No workload has a variation, which takes interferers.")?;
        } else {
            let head = [
                COLUMNS.map(|c| c.0.to_owned()),
                COLUMNS.map(|c| c.1.to_owned()),
            ];
            let has_budgets = self.0.cells.iter().any(|row| row.least_kept_pct.is_some());
            let columns = COLUMNS.len() - usize::from(!has_budgets);
            write_aligned(f, &[&head[..], &body].concat(), columns)?;
            writeln!(f, "\n{LEGEND}")?;
            if has_budgets {
                writeln!(f, "{BUDGET_LEGEND}")?;
            }
        }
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
        self.warn(
            f,
            |row| row.discarded > row.samples.saturating_add(row.discarded) / TOLERATED_DISCARDS,
            "over a tenth of the jobs were discarded because an interferer paused, which biases \
             the mean; give the interferer longer jobs",
        )
    }
}

fn write_aligned(f: &mut fmt::Formatter<'_>, lines: &[Line], columns: usize) -> fmt::Result {
    for line in lines {
        let pad = |(column, text): (usize, &String)| {
            let widths = lines.iter().map(|line| line[column].chars().count());
            let width = widths.max().unwrap_or(0);
            match COLUMNS[column] {
                (_, _, true) => format!("{text:>width$}"),
                (_, _, false) => format!("{text:<width$}"),
            }
        };
        let fields: Vec<String> = line[..columns].iter().enumerate().map(pad).collect();
        writeln!(f, "{}", fields.join("  ").trim_end())?;
    }
    Ok(())
}
