//! Each setting's isolation and its price, over all its workloads.

use std::collections::{BTreeSet, HashMap, HashSet};

use statrs::statistics::Statistics;

use crate::tables::variation_row;
use crate::{CellRow, Label, Setting, Tables, VariationRow, grouped};

/// One setting, over all its workloads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary<'a> {
    /// The row of each workload; there is at least one.
    pub rows: Vec<&'a VariationRow>,
    /// The setting's cells.
    pub cells: Vec<&'a CellRow>,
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

impl Summary<'_> {
    /// Whether any of its cells [is disturbed](CellRow::is_disturbed).
    pub fn is_disturbed(&self) -> bool {
        self.cells.iter().any(|row| row.is_disturbed())
    }

    /// The workload and the interferer of each cell behind its means. Only settings with the same
    /// can be compared.
    pub fn pairs(&self) -> BTreeSet<(&Label, &Label)> {
        let counted: HashSet<&Label> = self.rows.iter().map(|row| &row.workload).collect();
        let cells = self
            .cells
            .iter()
            .filter(|row| counted.contains(&row.workload));
        cells.map(|row| (&row.workload, &row.interferer)).collect()
    }

    /// The measured tenant's part of the device, in thousandths, unless it is an equal one.
    pub fn share(&self) -> Option<u32> {
        let share = self.cells.first()?.unequal_share();
        share.map(|it| (it * 1000.0).round() as u32)
    }
}

impl Tables {
    /// The summary of each setting in which some workload has a variation.
    pub fn summaries(&self) -> Vec<Summary<'_>> {
        let mut cells: HashMap<Setting, _> = grouped(&self.cells, |row| row.setting()).collect();
        let settings = grouped(&self.variation, |row| row.setting());
        let summaries = settings.filter_map(|(setting, rows)| {
            let cells = cells.remove(&setting).unwrap_or_default();
            let mean = |column: fn(&VariationRow) -> f64| rows.iter().copied().map(column).mean();
            let by_variation = |a: &&&VariationRow, b: &&&VariationRow| {
                a.variation_pct.total_cmp(&b.variation_pct)
            };
            Some(Summary {
                least_kept_pct: cells
                    .iter()
                    .filter_map(|it| it.least_kept_pct)
                    .reduce(f64::min),

                mean_variation_pct: mean(|row| row.variation_pct),
                idle_runtime: mean(|row| row.idle_runtime),
                throughput: mean(|row| row.throughput),
                worst: rows.iter().max_by(by_variation)?,
                rows,
                cells,
            })
        });
        summaries.collect()
    }

    /// The tables that a sweep of only `workloads` beside `interferers` would have made of `cells`.
    #[doc(hidden)]
    pub fn of_pairs(cells: &[CellRow], workloads: &[Label], interferers: &[Label]) -> Self {
        let neighbors = [&[Label::idle()], interferers].concat();
        let mut tables = Self::default();
        for (_, cells) in grouped(cells, |row| row.setting()) {
            for workload in workloads {
                let beside = |neighbor: &Label| {
                    let is_pair =
                        |it: &&&CellRow| (&it.workload, &it.interferer) == (workload, neighbor);
                    cells.iter().find(is_pair).copied().cloned()
                };
                let rows = Vec::from_iter(neighbors.iter().filter_map(beside));
                if rows.len() == neighbors.len() {
                    tables.variation.extend(variation_row(&rows));
                }
                tables.cells.extend(rows);
            }
        }
        tables
    }
}
