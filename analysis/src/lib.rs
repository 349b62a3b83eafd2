//! Result tables and statistics. This crate never knows how a sample was made.

#[doc(hidden)]
pub mod blocks;
mod causes;
mod cell;
#[doc(hidden)]
pub mod comparison;
mod csv_file;
mod distributions;
mod finding;
mod label;
mod measurement;
mod microbenchmarks;
mod overview;
mod rows;
mod scenarios;
mod statistics;
mod summary;
mod tables;
mod text;

pub use causes::CauseRow;
pub use cell::{CellId, Listed, Setting};
pub use csv_file::{Row, TableError};
pub use distributions::{ResponseRow, RuntimeRow};
pub use label::{BadLabel, Label};
pub use measurement::{Measurement, NeighborWork};
pub use microbenchmarks::{ColorPairRow, Microbenchmarks, RowConflictRow, SharedResourceRow};
pub use overview::Overview;
pub use rows::{CellRow, PartitionRow, VariationRow};
pub use scenarios::{AcceptanceRow, PolicyRow, Scenarios, TenantRow};
#[doc(hidden)]
pub use scenarios::{Alone, Played, ScenarioId, TenantTrace, Trace};
pub use statistics::Estimate;
pub use summary::Summary;
pub use tables::Tables;
#[doc(hidden)]
pub use text::{Column, aligned, printable};

/// Each of `items` once, in the order of first appearance.
pub fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    let is_new = |item: &T| seen.insert(item.clone());
    items.into_iter().filter(is_new).collect()
}

/// The `items` of each key, in the order in which the keys first appear.
#[doc(hidden)]
pub fn grouped<T, K: Clone + Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> std::vec::IntoIter<(K, Vec<T>)> {
    let (mut places, mut groups) = (std::collections::HashMap::new(), Vec::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert_with_key(|key: &K| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups.into_iter()
}
