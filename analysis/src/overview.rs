//! What a run prints: isolation beside its price, runtimes where nothing interferes, and warnings.

use std::collections::{HashMap, HashSet};
use std::fmt;

use fgpu_core::{BackendKind, Bytes, Mechanism};

use crate::blocks::{Block, Notice, Table};
use crate::text::Column;
use crate::{CellRow, Row, Setting, Summary, Tables, VariationRow, distinct};

/// Discarding favors short jobs, so a cell that lost more than one job in this many is flagged.
const TOLERATED_DISCARDS: usize = 10;
/// So is one whose SMs differ from those under `mps-qos` by more than one in this many.
const TOLERATED_SM_GAP: usize = 10;
/// Uncolored memory beyond this for each SM is more than the L1 caches can be expected to hold.
const TOLERATED_UNCOLORED: Bytes = Bytes::kib(64);
/// A spreadsheet may save fewer decimals than it read.
const TOLERATED_ROUNDING_PCT: f64 = 0.05;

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

const LEGEND: [(&str, &str); 4] = [
    (
        "variation",
        "a workload's largest slowdown beside an interferer; mean and max over workloads",
    ),
    (
        "idle runtime",
        "runtime beside idle neighbors / (runtime alone on the whole GPU / the tenant's share)",
    ),
    (
        "total throughput",
        "the sum of the tenants' job rates, each as a share of its rate alone on the whole GPU",
    ),
    (
        "least kept",
        "the least share of its throughput without a budget that any neighbor kept",
    ),
];

/// How a warning of throttling begins.
const THROTTLED: &str =
    "power or heat held down the SM clock, which all partitions share; see `throttled`";

/// The warning of a process that is none of ours, which `table` records.
fn foreign_process(table: &str) -> String {
    format!(
        "another process used the card, and its interference is part of the times; see \
         `foreign_process` in {table}. Find it with `nvidia-smi`, and measure again into a new \
         folder once it is gone"
    )
}

/// The warnings of `rows`, which are `units` and whose `flags` are `throttled` and `foreign_process`.
pub(crate) fn disturbances<R: Row>(
    rows: &[R],
    units: &str,
    flags: fn(&R) -> [Option<bool>; 2],
) -> impl Iterator<Item = Notice> {
    let texts = [
        format!("{THROTTLED} in {}", R::FILE),
        foreign_process(R::FILE),
    ];
    texts
        .into_iter()
        .enumerate()
        .filter_map(move |(flag, what)| {
            Notice::if_any(rows, units, |row| flags(row)[flag] == Some(true), &what)
        })
}

impl Overview<'_> {
    /// Its tables and warnings, in the order of the terminal.
    #[doc(hidden)]
    pub fn blocks(self) -> Vec<Block> {
        let summaries = self.0.summaries();
        let tables = [
            self.variation_table(&summaries),
            self.0.explanation(&summaries),
            self.lone_table(),
        ];
        let mut blocks = Vec::from_iter(tables.into_iter().flatten().map(Block::Table));
        blocks.extend(self.0.microbenchmarks.blocks());
        blocks.extend(self.0.scenarios.blocks());
        if blocks.is_empty() {
            let notice = Notice::new(None, "No workload has all its cells.");
            blocks.push(Block::Notice(notice));
        }
        let swept = self.0.cells.iter().map(|row| &row.mechanism);
        let mut mechanisms =
            swept.chain(self.0.scenarios.policies.iter().map(|row| &row.mechanism));
        if mechanisms.any(|it| it.as_str().starts_with(Mechanism::Mig.name())) {
            let text = "mig is modeled from NVIDIA's published instances, with no interference between \
                        them, and was never compared with a card";
            blocks.push(Block::Notice(Notice::new("note", text)));
        }
        blocks.extend(self.warnings().map(Block::Notice));
        blocks
    }

    fn variation_table(self, summaries: &[Summary<'_>]) -> Option<Table> {
        let line = |summary: &Summary<'_>| {
            let worst = summary.worst;
            [
                worst.device.to_string(),
                worst.partitions.to_string(),
                worst.mechanism.to_string(),
                format!("{:.1}%", summary.mean_variation_pct),
                format!("{:.1}%", worst.variation_pct),
                format!("{} beside {}", worst.workload, worst.worst_interferer),
                format!("{:.2}", summary.idle_runtime),
                format!("{:.2}", summary.throughput),
                (summary.least_kept_pct).map_or_else(String::new, |kept| format!("{kept:.0}%")),
            ]
        };
        let has_budgets = self.0.cells.iter().any(|row| row.least_kept_pct.is_some());
        let unused = usize::from(!has_budgets);
        Table::new(
            "Isolation and its price",
            VariationRow::FILE,
            &COLUMNS[..COLUMNS.len() - unused],
            summaries.iter().map(line),
            &LEGEND[..LEGEND.len() - unused],
        )
    }

    /// The cells of settings with no interferer, with the mechanisms to compare next to each other.
    fn lone_table(self) -> Option<Table> {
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
        let (title, lines) = ("Runtimes with no interferer", rows.into_iter().map(line));
        Table::new(title, CellRow::FILE, &LONE_COLUMNS, lines, &[])
    }

    fn warnings(self) -> impl Iterator<Item = Notice> {
        let cells = &self.0.cells;
        let is_qos = |row: &&CellRow| row.mechanism.as_str().starts_with(Mechanism::MpsQos.name());
        let size = |row: &CellRow| {
            (
                row.device.clone(),
                row.share.map(f64::to_bits),
                row.partitions,
            )
        };
        let qos = cells.iter().filter(is_qos);
        let qos_sms: HashMap<_, _> = qos.map(|row| (size(row), row.sms)).collect();
        let warn = |is_hit: &dyn Fn(&CellRow) -> bool, what: &str| {
            Notice::if_any(cells, "cells", is_hit, what)
        };
        let warnings = [
            warn(
                &CellRow::is_throttled,
                &format!("{THROTTLED} and `baseline_throttled` in cells.csv"),
            ),
            warn(
                &|row| row.foreign_process == Some(true),
                &foreign_process(CellRow::FILE),
            ),
            warn(
                &|row| row.backend == BackendKind::Cuda && row.throttled.is_none(),
                "the SM clock could not be read, so throttling would go unseen; `fgpu doctor` says \
                 why",
            ),
            warn(
                &|row| {
                    let both = row.sms.zip(qos_sms.get(&size(row)).copied().flatten());
                    row.confinement.is_some()
                        && both.is_some_and(|(own, qos)| own.abs_diff(qos) > qos / TOLERATED_SM_GAP)
                },
                "whole GPCs gave the tenant over a tenth more or fewer SMs than under mps-qos, \
                 which is part of its runtime; see `sms` in cells.csv",
            ),
            warn(
                &|row| {
                    row.discarded > row.samples.saturating_add(row.discarded) / TOLERATED_DISCARDS
                },
                "over a tenth of the jobs were discarded because an interferer paused, which \
                 biases the mean; give the interferer longer jobs",
            ),
            self.uncolored_memory(),
        ];
        (warnings.into_iter().flatten()).chain(self.unfounded_variations())
    }

    /// Names each workload that has enough uncolored memory to reach its neighbors' colors.
    fn uncolored_memory(self) -> Option<Notice> {
        let excess = |row: &CellRow| {
            let (size, sms) = (Bytes(row.uncolored_bytes?), row.sms?);
            (size.0 > TOLERATED_UNCOLORED.0.saturating_mul(sms as u64))
                .then(|| format!("{}: {size} on {sms} SMs", row.workload))
        };
        let what = format!(
            "local memory and variables that have no color exceed {TOLERATED_UNCOLORED} for each \
             SM, so they may pass the L1 caches and reach the neighbors' colors; see \
             `uncolored_bytes` in cells.csv"
        );
        let cells = &self.0.cells;
        Notice::if_any(cells, "cells", |row| excess(row).is_some(), &what)?
            .listing(distinct(cells.iter().filter_map(excess)), CellRow::FILE)
    }

    /// Figures take bars from one table and their means from the other.
    fn unfounded_variations(self) -> Option<Notice> {
        let mut largest = HashMap::new();
        for row in self.0.cells.iter().filter(|it| !it.interferer.is_idle()) {
            let most = largest.entry((row.setting(), &row.workload));
            let most = most.or_insert(row.slowdown_pct);
            *most = row.slowdown_pct.max(*most);
        }
        let is_unfounded = |row: &VariationRow| {
            let most = largest.get(&(row.setting(), &row.workload));
            most.is_none_or(|most| (most - row.variation_pct).abs() > TOLERATED_ROUNDING_PCT)
        };
        Notice::if_any(
            &self.0.variation,
            "rows of variation.csv",
            is_unfounded,
            "the variation is not the largest slowdown in cells.csv, so one table was edited \
             without the other; means and maxima come from variation.csv",
        )
    }
}

impl fmt::Display for Overview<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.blocks().iter().map(Block::to_string)).join("\n"))
    }
}
