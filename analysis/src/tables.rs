//! From raw measurements to tables.

use std::collections::{HashMap, HashSet};

use fgpu_core::{BackendKind, Bandwidth, ColorSet, Confinement};
use statrs::statistics::Statistics;

use crate::measurement::either;
use crate::statistics::percentiles;
use crate::{
    CauseRow, CellId, CellRow, Listed, Measurement, Microbenchmarks, PartitionRow, RuntimeRow,
    Scenarios, Setting, VariationRow,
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
    /// Points of each cell's distribution, rising.
    pub runtimes: Vec<RuntimeRow>,
    /// One row for each partition of each setting that fixes SMs.
    pub partitions: Vec<PartitionRow>,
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
        let mut mapped = HashSet::new();
        for Listed { id, .. } in listed {
            let Some(cell) = measured.get(&id.measured_as()) else {
                continue;
            };
            (tables.causes).extend(cell.causes.iter().map(|it| CauseRow::new(id, it)));
            tables
                .runtimes
                .extend(RuntimeRow::all_of(id, &cell.samples));
            if mapped.insert(&id.setting) {
                tables.partitions.extend(partition_rows(&id.setting, cell));
            }
        }
        tables
    }
}

fn cell_row(listed: &Listed, measured: &HashMap<CellId, Measurement>) -> Option<CellRow> {
    let Listed { id, share } = listed;
    let cell = measured.get(&id.measured_as())?;
    let idle = measured.get(&id.idle().measured_as())?;
    let baseline = measured.get(&id.baseline(&id.workload))?;
    // Every other run that is part of the row's ratios.
    let mut references = vec![baseline];
    references.extend((!id.interferer.is_idle()).then_some(idle));
    let least_kept = match id.unbudgeted() {
        Some(unbudgeted) => {
            let unbudgeted = measured.get(&unbudgeted)?;
            references.push(unbudgeted);
            least_kept(cell, unbudgeted)
        }
        None => None,
    };
    let mut throughput = baseline.mean_us() / cell.mean_us();
    for neighbor in &cell.neighbors {
        let alone = measured.get(&id.queued_baseline(&id.interferer))?;
        throughput += alone.mean_us() / neighbor.mean_us();
        references.push(alone);
    }
    let [p50, p99, max] = percentiles(cell.samples.clone(), [50.0, 99.0, 100.0]);
    let backend = id.setting.backend;
    let mean = cell.mean(backend).map(|mean| round(mean, 3));
    let normalized = (cell.over(baseline, backend)).map(|ratio| round(ratio * share, 4));
    let slowdown = cell.slowdown_pct(idle, backend);
    let budget = cell
        .granted
        .partitions
        .iter()
        .find_map(|grant| grant.budget);
    let grant = cell.granted.partitions.first();
    // The simulator loses no launch.
    let is_card = backend == BackendKind::Cuda;
    let can_retry = is_card && cell.granted.confinement == Some(Confinement::Persistent);
    Some(CellRow {
        backend,
        device: id.setting.device.clone(),
        partitions: id.setting.partitions,
        mechanism: id.setting.mechanism.clone(),
        workload: id.workload.clone(),
        interferer: id.interferer.clone(),
        samples: cell.samples.len(),
        mean_us: mean.value,
        p50_us: p50?,
        p99_us: p99,
        max_us: max?,
        baseline_us: round(baseline.mean_us(), 3),
        normalized_runtime: normalized.value,
        slowdown_pct: slowdown.value,
        confinement: cell.granted.confinement,
        coloring: cell.granted.coloring,
        submission: cell.granted.submission,
        sms: grant.map(|grant| grant.sm_count),
        colors: grant.and_then(|grant| grant.colors.as_ref().map(ColorSet::len)),
        throughput: round(throughput, 4),
        discarded: cell.discarded,
        outputs: cell.outputs,
        min_sm_mhz: cell.clock.map(|clock| clock.sm_mhz),
        throttled: cell.throttled(),
        baseline_throttled: references
            .iter()
            .map(|it| it.throttled())
            .fold(Some(false), either),
        share: Some(round(*share, 4)),
        budget_gb_per_s: budget.map(Bandwidth::as_gb_per_s),
        least_kept_pct: least_kept.map(|kept| round(kept * 100.0, 2)),
        sampled: cell.granted.sampled,
        repeats: cell.repeats(),
        mean_low_us: mean.low(),
        mean_high_us: mean.high(),
        normalized_low: normalized.low(),
        normalized_high: normalized.high(),
        slowdown_low_pct: slowdown.low(),
        slowdown_high_pct: slowdown.high(),
        foreign_process: references
            .iter()
            .map(|it| it.foreign_process)
            .fold(cell.foreign_process, either),
        early_launch: grant.map(|grant| grant.early_launch),
        throttled_launches: grant.and_then(|grant| grant.throttled_launches),
        uncolored_bytes: grant.and_then(|grant| grant.uncolored).map(|size| size.0),
        retries: can_retry.then_some(cell.retries),
        measured_times: (!is_card)
            .then(|| cell.granted.partitions.iter().any(|it| it.measured_times)),
    })
}

fn partition_rows(setting: &Setting, cell: &Measurement) -> impl Iterator<Item = PartitionRow> {
    let grants = cell.granted.partitions.iter().enumerate();
    grants.filter_map(|(partition, grant)| {
        Some(PartitionRow {
            backend: setting.backend,
            device: setting.device.clone(),
            partitions: setting.partitions,
            mechanism: setting.mechanism.clone(),
            partition,
            sms: grant.sms.clone()?,
            colors: grant.colors.clone(),
        })
    })
}

/// The least part of its own rate without a budget that any neighbor kept.
fn least_kept(budgeted: &Measurement, unbudgeted: &Measurement) -> Option<f64> {
    let pairs = budgeted.neighbors.iter().zip(&unbudgeted.neighbors);
    let kept = pairs.map(|(paced, free)| free.mean_us() / paced.mean_us());
    kept.reduce(f64::min)
}

pub(crate) fn variation_row(rows: &[CellRow]) -> Option<VariationRow> {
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
#[doc(hidden)]
pub fn round(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    // Adding zero turns -0 into 0.
    (value * scale).round() / scale + 0.0
}
