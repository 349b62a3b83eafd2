//! From raw measurements to tables.

use std::collections::HashMap;

use fgpu_core::{Bandwidth, ColorSet};
use statrs::statistics::{Data, Max, OrderStatistics, Statistics};

use crate::{
    CauseRow, CellId, CellRow, Listed, Measurement, Microbenchmarks, Scenarios, VariationRow,
};

/// All that is kept of a run besides its raw samples.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tables {
    /// One row for each cell.
    pub cells: Vec<CellRow>,
    /// One row for each workload in each setting.
    pub variation: Vec<VariationRow>,
    /// One row for each cell whose backend told why it took as long.
    pub causes: Vec<CauseRow>,
    /// The tables of other kinds of cells.
    pub microbenchmarks: Microbenchmarks,
    /// The tables of policies.
    pub scenarios: Scenarios,
}

impl Tables {
    /// The tables of the `listed` cells, in their order, in which a workload's cells are adjacent.
    ///
    /// A cell has a row if it was `measured`, and so were its idle cell, its baselines and the same
    /// cell without a budget. A workload has a variation only if all its cells have rows, since a
    /// missing one might be the worst.
    pub fn derive(listed: &[Listed], measured: &HashMap<CellId, Measurement>) -> Self {
        let mut tables = Self::default();
        for group in listed.chunk_by(|a, b| a.id.idle() == b.id.idle()) {
            let rows = group.iter().filter_map(|cell| cell_row(cell, measured));
            let rows: Vec<CellRow> = rows.collect();
            if rows.len() == group.len() {
                tables.variation.extend(variation_row(&rows));
            }
            tables.cells.extend(rows);
        }
        let causes = listed.iter().filter_map(|Listed { id, .. }| {
            let causes = measured.get(&id.measured_as())?.causes.as_ref()?;
            Some(CauseRow::new(id, causes))
        });
        tables.causes.extend(causes);
        tables
    }
}

fn cell_row(listed: &Listed, measured: &HashMap<CellId, Measurement>) -> Option<CellRow> {
    let Listed { id, share } = listed;
    let cell = measured.get(&id.measured_as())?;
    let idle = measured.get(&id.idle().measured_as())?;
    let least_kept = match id.unbudgeted() {
        Some(unbudgeted) => least_kept(cell, measured.get(&unbudgeted)?),
        None => None,
    };
    let baseline = measured.get(&id.baseline(&id.workload))?;
    let mut throughput = baseline.mean_us() / cell.mean_us();
    for neighbor in &cell.neighbors {
        let alone = measured.get(&id.queued_baseline(&id.interferer))?;
        throughput += alone.mean_us() / neighbor.mean_us();
    }
    let micros: Vec<f64> = cell.samples.iter().map(|time| time.as_micros()).collect();
    let mut micros = Data::new(micros);
    let fair_runtime = baseline.mean_us() / share;
    let budget = cell
        .granted
        .partitions
        .iter()
        .find_map(|grant| grant.budget);
    let grant = cell.granted.partitions.first();
    Some(CellRow {
        backend: id.setting.backend,
        device: id.setting.device.clone(),
        partitions: id.setting.partitions,
        mechanism: id.setting.mechanism.clone(),
        workload: id.workload.clone(),
        interferer: id.interferer.clone(),
        samples: cell.samples.len(),
        mean_us: round(cell.mean_us(), 3),
        p50_us: round(micros.median(), 3),
        p99_us: round(micros.percentile(99), 3),
        max_us: round(micros.max(), 3),
        baseline_us: round(baseline.mean_us(), 3),
        normalized_runtime: round(cell.mean_us() / fair_runtime, 4),
        slowdown_pct: cell.slowdown_pct(idle),
        confinement: cell.granted.confinement,
        coloring: cell.granted.coloring,
        submission: cell.granted.submission,
        sms: grant.map(|grant| grant.sm_count),
        colors: grant.and_then(|grant| grant.colors.as_ref().map(ColorSet::len)),
        throughput: round(throughput, 4),
        discarded: cell.discarded,
        outputs: cell.outputs,
        min_sm_mhz: cell.clock.map(|clock| clock.sm_mhz),
        throttled: cell.clock.map(|clock| clock.throttled),
        baseline_throttled: baseline.clock.map(|clock| clock.throttled),
        share: Some(round(*share, 4)),
        budget_gb_per_s: budget.map(Bandwidth::as_gb_per_s),
        least_kept_pct: least_kept.map(|kept| round(kept * 100.0, 2)),
        sampled: cell.granted.sampled,
    })
}

/// The least part of its own rate without a budget that any neighbor kept.
fn least_kept(budgeted: &Measurement, unbudgeted: &Measurement) -> Option<f64> {
    let pairs = budgeted.neighbors.iter().zip(&unbudgeted.neighbors);
    let kept = pairs.map(|(paced, free)| free.mean_us() / paced.mean_us());
    kept.reduce(f64::min)
}

fn variation_row(rows: &[CellRow]) -> Option<VariationRow> {
    let idle = rows.iter().find(|row| row.interferer.is_idle())?;
    let interfered = || rows.iter().filter(|row| !row.interferer.is_idle());
    let worst = interfered().max_by(|a, b| a.slowdown_pct.total_cmp(&b.slowdown_pct))?;
    Some(VariationRow {
        backend: idle.backend,
        device: idle.device.clone(),
        partitions: idle.partitions,
        mechanism: idle.mechanism.clone(),
        workload: idle.workload.clone(),
        variation_pct: worst.slowdown_pct,
        worst_interferer: worst.interferer.clone(),
        idle_runtime: idle.normalized_runtime,
        throughput: round(interfered().map(|row| row.throughput).mean(), 4),
    })
}

/// Rows hold what their CSV holds, so that a redrawn figure equals the first one.
pub(crate) fn round(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    // Adding zero turns -0 into 0.
    (value * scale).round() / scale + 0.0
}
