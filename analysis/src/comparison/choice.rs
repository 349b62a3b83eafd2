//! Whether the prediction would pick the mechanism that the reference shows to be best.

use std::collections::{BTreeMap, HashMap};

use super::{Both, Comparison, Runtime};
use crate::Label;

/// A mechanism is clearly best if every other takes at least this many times as long.
pub(super) const CLEAR: f64 = 1.1;

/// The scores among pairs for which one mechanism is clearly best in the reference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub pairs: usize,
    /// In how many the prediction's lowest runtime is that mechanism's.
    pub agreed: usize,
    /// The mechanism that is best most often, and in how many.
    pub constant: (Label, usize),
}

impl Comparison {
    /// `None` if no pair has a clearly best mechanism.
    pub fn choice(&self) -> Option<Choice> {
        let mut pairs: HashMap<_, Vec<&Both<Runtime>>> = HashMap::new();
        for cell in &self.cells {
            let key = &cell.predicted.key;
            if !key.interferer.is_idle() {
                let place = (&key.split.device, key.split.partitions);
                let pair = pairs.entry((place, &key.workload, &key.interferer));
                pair.or_default().push(cell);
            }
        }
        let mut wins: BTreeMap<&Label, usize> = BTreeMap::new();
        let mut agreed = 0;
        for cells in pairs.values() {
            let reference = lowest(cells.iter().map(|cell| &cell.reference));
            // The slack keeps exactly a tenth from being lost to rounding.
            let Some((best, _)) = reference.filter(|&(_, lead)| lead >= CLEAR - 1e-9) else {
                continue;
            };
            *wins.entry(best).or_default() += 1;
            let predicted = lowest(cells.iter().map(|cell| &cell.predicted));
            // A tie picks nothing.
            agreed += usize::from(predicted.is_some_and(|(own, lead)| own == best && lead > 1.0));
        }
        let (&constant, &score) = wins.iter().max_by_key(|&(_, wins)| wins)?;
        Some(Choice {
            pairs: wins.values().sum(),
            agreed,
            constant: (constant.clone(), score),
        })
    }
}

/// The mechanism with the lowest runtime, and the next runtime over its own.
fn lowest<'a>(cells: impl Iterator<Item = &'a Runtime>) -> Option<(&'a Label, f64)> {
    // The paper's bars of one pair share a baseline, so they rank as runtimes do.
    let time = |cell: &Runtime| cell.mean_us.unwrap_or(cell.normalized);
    let mut cells: Vec<&Runtime> = cells.collect();
    cells.sort_by(|a, b| time(a).total_cmp(&time(b)));
    let [best, next] = cells.first_chunk()?;
    Some((&best.key.split.mechanism, time(next) / time(best)))
}
