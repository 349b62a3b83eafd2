//! The tables of the microbenchmarks; `docs/reference/tables.md` defines the columns.

use std::collections::BTreeSet;

use fgpu_core::BackendKind;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use crate::blocks::{Block, cut};
use crate::csv_file::{in_groups, in_series};
use crate::measurement::either;
use crate::overview::disturbances;
use crate::tables::round;
use crate::{CellId, Label, Measurement, Row};

/// The paper takes a pair of lines to conflict from this many times the mean on.
const CONFLICT: f64 = 1.1;

/// One table for each kind of microbenchmark, empty where a run has none.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Microbenchmarks {
    pub row_conflicts: Vec<RowConflictRow>,
    pub shared_resources: Vec<SharedResourceRow>,
    pub color_matrix: Vec<ColorPairRow>,
}

/// The time to load a primary line together with another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RowConflictRow {
    pub backend: BackendKind,
    pub device: Label,
    pub offset_bytes: u64,
    pub cycles: u64,
}

/// A primary thread's time a read, among threads with which it shares some resources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SharedResourceRow {
    pub backend: BackendKind,
    pub device: Label,
    pub case: Label,
    pub threads: usize,
    pub cycles: f64,
}

/// A workload in one color, beside an interferer in one color.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct ColorPairRow {
    pub backend: BackendKind,
    pub device: Label,
    pub workload: Label,
    pub interferer: Label,
    pub color: usize,
    pub side: usize,
    pub interferer_color: usize,
    pub interferer_side: usize,
    pub samples: usize,
    pub mean_us: f64,
    pub idle_us: f64,
    pub slowdown_pct: f64,
    pub discarded: usize,
    pub throttled: Option<bool>,
    pub foreign_process: Option<bool>,
}

impl Row for RowConflictRow {
    const FILE: &str = "row-conflicts.csv";
    const HEADER: &str = "backend,device,offset_bytes,cycles";
    const KEY: &str = "device,offset_bytes";

    fn arranged(rows: Vec<Self>) -> Vec<Self> {
        in_series(
            rows,
            |row| row.device.clone(),
            |row| row.offset_bytes as f64,
        )
    }
}

impl Row for SharedResourceRow {
    const FILE: &str = "shared-resources.csv";
    const HEADER: &str = "backend,device,case,threads,cycles";
    const KEY: &str = "device,case,threads";

    fn arranged(rows: Vec<Self>) -> Vec<Self> {
        let curve = |row: &Self| (row.device.clone(), row.case.clone());
        let rows = in_series(rows, curve, |row| row.threads as f64);
        in_groups(rows, |row| row.device.clone())
    }
}

impl Row for ColorPairRow {
    const FILE: &str = "color-matrix.csv";
    const HEADER: &str = "backend,device,workload,interferer,color,side,interferer_color,\
                          interferer_side,samples,mean_us,idle_us,slowdown_pct,discarded,throttled,\
                          foreign_process";
    const OPTIONAL: &[&str] = &["foreign_process"];
    const KEY: &str = "device,color,interferer_color";

    fn arranged(rows: Vec<Self>) -> Vec<Self> {
        in_groups(rows, |row| row.device.clone())
    }
}

impl RowConflictRow {
    /// The cycles from which a pair counts as two rows of one bank.
    pub fn threshold(rows: &[Self]) -> f64 {
        CONFLICT * rows.iter().map(|row| row.cycles as f64).mean()
    }

    /// How many of `rows` reach their threshold.
    pub fn conflicts(rows: &[Self]) -> usize {
        let threshold = Self::threshold(rows);
        let slow = rows.iter().filter(|row| row.cycles as f64 >= threshold);
        slow.count()
    }
}

impl ColorPairRow {
    /// The row of the cell `id`, whose tenants have `colors` on `sides`.
    pub fn new(
        id: &CellId,
        colors: [usize; 2],
        sides: [usize; 2],
        cell: &Measurement,
        idle: &Measurement,
    ) -> Self {
        Self {
            backend: id.setting.backend,
            device: id.setting.device.clone(),
            workload: id.workload.clone(),
            interferer: id.interferer.clone(),
            color: colors[0],
            side: sides[0],
            interferer_color: colors[1],
            interferer_side: sides[1],
            samples: cell.samples.len(),
            mean_us: round(cell.mean_us(), 3),
            idle_us: round(idle.mean_us(), 3),
            slowdown_pct: cell.slowdown_pct(idle, id.setting.backend).value,
            discarded: cell.discarded,
            throttled: either(cell.throttled(), idle.throttled()),
            foreign_process: either(cell.foreign_process, idle.foreign_process),
        }
    }

    /// Whether throttling or another process on the card may be part of its numbers.
    pub fn is_disturbed(&self) -> bool {
        self.throttled == Some(true) || self.foreign_process == Some(true)
    }

    /// How the interferer's color lies to the workload's, from the nearest to the furthest.
    fn relation(&self) -> (u8, &'static str) {
        if self.color == self.interferer_color {
            (0, "the same color")
        } else if self.side == self.interferer_side {
            (1, "another color of its side")
        } else {
            (2, "a color of another side")
        }
    }
}

impl Microbenchmarks {
    /// The rows of row conflicts, a device at a time.
    pub fn row_conflicts_by_device(&self) -> impl Iterator<Item = &[RowConflictRow]> {
        self.row_conflicts.chunk_by(|a, b| a.device == b.device)
    }

    /// The rows of shared resources, a device at a time.
    pub fn shared_resources_by_device(&self) -> impl Iterator<Item = &[SharedResourceRow]> {
        self.shared_resources.chunk_by(|a, b| a.device == b.device)
    }

    /// The rows of the color matrix, a device at a time.
    pub fn color_matrix_by_device(&self) -> impl Iterator<Item = &[ColorPairRow]> {
        self.color_matrix.chunk_by(|a, b| a.device == b.device)
    }

    /// For each table and device: its origin, a line on it, and the details under that line.
    fn passages(&self) -> impl Iterator<Item = (BackendKind, String, Vec<[String; 2]>)> {
        let conflicts = self.row_conflicts_by_device().map(|rows| {
            let lead = format!(
                "{}, row conflicts: {} of {} pairs took {:.0} cycles or more, which is {CONFLICT} \
                 x the mean",
                rows[0].device,
                RowConflictRow::conflicts(rows),
                rows.len(),
                RowConflictRow::threshold(rows),
            );
            (rows[0].backend, lead, Vec::new())
        });
        let resources = self.shared_resources_by_device().map(|rows| {
            let detail = |case: &[SharedResourceRow]| {
                let (first, last) = (&case[0], &case[case.len() - 1]);
                let range = format!(
                    "from {:.0} to {:.0}, with {} to {} threads",
                    first.cycles, last.cycles, first.threads, last.threads
                );
                [format!("{:4}", first.case), range]
            };
            let lead = format!("{}, shared resources: cycles a read", rows[0].device);
            let cases = rows.chunk_by(|a, b| a.case == b.case);
            (rows[0].backend, lead, cases.map(detail).collect())
        });
        let matrices = self.color_matrix_by_device().map(|rows| {
            let detail = |relation @ (_, words): (u8, &str)| {
                let pairs = rows.iter().filter(|row| row.relation() == relation);
                let slowdowns = pairs.map(|row| row.slowdown_pct);
                let (least, most) = (
                    Statistics::min(slowdowns.clone()),
                    Statistics::max(slowdowns),
                );
                [format!("{words:25}"), format!("{least:.1}% to {most:.1}%")]
            };
            let lead = format!(
                "{}, color matrix: the slowdown of {} beside {} in",
                rows[0].device, rows[0].workload, rows[0].interferer
            );
            let relations = BTreeSet::from_iter(rows.iter().map(ColorPairRow::relation));
            (
                rows[0].backend,
                lead,
                relations.into_iter().map(detail).collect(),
            )
        });
        conflicts.chain(resources).chain(matrices)
    }

    /// Each passage as a sentence that begins with its device.
    pub(crate) fn sentences(&self) -> impl Iterator<Item = (BackendKind, String)> {
        self.passages().map(|(backend, lead, details)| {
            let detail = |[case, value]: &[String; 2]| format!(" {}: {value}", case.trim_end());
            (
                backend,
                lead + &Vec::from_iter(details.iter().map(detail)).join(";"),
            )
        })
    }

    /// A few lines on each table and device, and their warnings.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> {
        let lines = self.passages().flat_map(|(_, lead, details)| {
            let details = details
                .into_iter()
                .map(|[case, value]| format!("  {case}  {value}"));
            std::iter::once(lead).chain(details)
        });
        let lines = Vec::from_iter(lines);
        let (lines, rest) = cut(&lines, "the microbenchmarks' tables");
        let lines = Vec::from_iter(lines.iter().cloned().chain(rest));
        let lines = (!lines.is_empty()).then_some(Block::Lines("Microbenchmarks", lines));
        let flags = |row: &ColorPairRow| [row.throttled, row.foreign_process];
        let warnings = disturbances(&self.color_matrix, "pairs of colors", flags);
        lines.into_iter().chain(warnings.map(Block::Notice))
    }
}
