//! Repeats of cells, and the order in which a card runs them.

use std::collections::HashMap;
use std::sync::Arc;

use fgpu_analysis::{CellId, Measurement};
use fgpu_core::{BackendError, Seed, TenantSpec};

use super::Cell;

/// The first round has the seeds of a run without repeats, so that such a run can be extended.
fn in_round(seed: Seed, repeat: usize) -> Seed {
    match repeat {
        0 => seed,
        _ => Seed(seed.derive("repeat").at(repeat as u64)),
    }
}

impl Cell<'_> {
    /// Its tenants with their round's inputs, since a random graph's shape decides its runtime.
    /// They are built only now, as those of all rounds might not fit in memory.
    pub fn tenants_of_round(&self) -> Result<Vec<TenantSpec>, BackendError> {
        let mut tenants = self.tenants();
        if self.repeat == 0 {
            return Ok(tenants);
        }
        for alike in tenants.chunk_by_mut(|a, b| a.spec == b.spec) {
            let mut spec = alike[0].spec.clone();
            spec.seed = in_round(spec.seed, self.repeat);
            let workload = (self.registry.build(&spec))
                .map_err(|cause| BackendError::Failed(cause.to_string()))?;
            for tenant in alike {
                (tenant.spec, tenant.workload) = (spec.clone(), Arc::clone(&workload));
            }
        }
        Ok(tenants)
    }
}

/// One round of `cells` for each repeat.
pub fn repeated<'a>(cells: &[Cell<'a>], repeats: usize) -> Vec<Cell<'a>> {
    let round = |repeat: usize| {
        cells.iter().map(move |cell| Cell {
            seed: in_round(cell.seed, repeat),
            repeat,
            ..cell.clone()
        })
    };
    (0..repeats).flat_map(round).collect()
}

/// Puts each round in a random order, so that a card's drift favors no mechanism.
///
/// A workload's cells in one setting stay together. They are what a slowdown compares, and the card
/// keeps their tenants.
pub fn shuffle(cells: &mut [Cell<'_>], seed: Seed) {
    cells.sort_by_cached_key(|Cell { id, repeat, .. }| {
        let round = Seed(seed.derive("order").at(*repeat as u64));
        let place = |id: &CellId| round.derive(&id.to_string());
        (*repeat, place(&id.idle()), place(id).at(0))
    });
}

/// Each cell's repeats as one measurement. A cell that lacks one of them has none, since repeats are
/// compared round by round.
pub fn pool(
    measured: Vec<(&Cell<'_>, Measurement)>,
    wanted: &[Cell<'_>],
) -> HashMap<CellId, Measurement> {
    let mut pooled: HashMap<CellId, Measurement> = HashMap::new();
    for (cell, measurement) in measured {
        match pooled.get_mut(&cell.id) {
            Some(earlier) => earlier.add_repeat(measurement),
            None => drop(pooled.insert(cell.id.clone(), measurement)),
        }
    }
    for cell in wanted {
        if pooled
            .get(&cell.id)
            .is_some_and(|it| it.repeats() <= cell.repeat)
        {
            pooled.remove(&cell.id);
        }
    }
    pooled
}
