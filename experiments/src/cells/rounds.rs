//! Repeats of cells, and the order in which a card runs them.

use std::collections::HashMap;

use fgpu_analysis::{CellId, Measurement};
use fgpu_core::Seed;

use super::Cell;

/// One round of `cells` for each repeat. The first has their own seeds, so that a run can be
/// extended by further repeats.
pub fn repeated<'a>(cells: &[Cell<'a>], repeats: usize) -> Vec<Cell<'a>> {
    let round = |repeat: usize| {
        cells.iter().map(move |cell| Cell {
            seed: match repeat {
                0 => cell.seed,
                _ => Seed(cell.seed.derive("repeat").at(repeat as u64)),
            },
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
