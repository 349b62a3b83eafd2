//! Result tables and statistics. This crate never knows how a sample was made.

#[doc(hidden)]
pub mod blocks;
mod capacity;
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
mod selection;
mod statistics;
mod summary;
mod tables;
mod text;

use itertools::Itertools;

pub use capacity::{CapacityRow, LoadRow};
pub use causes::CauseRow;
pub use cell::{CellId, Listed, Setting};
pub use csv_file::{ColumnType, NameColumns, Row, TableError};
pub use distributions::{ResponseRow, RuntimeRow};
pub use label::{BadLabel, Label};
pub use measurement::{Measurement, NeighborWork};
pub use microbenchmarks::{ColorPairRow, Microbenchmarks, RowConflictRow, SharedResourceRow};
pub use overview::Overview;
pub use rows::{CellRow, PartitionRow, VariationRow};
pub use scenarios::{AcceptanceRow, HoldingRow, JobRow, PolicyRow, Scenarios, TenantRow};
#[doc(hidden)]
pub use scenarios::{Alone, Holding, Played, Repeat, ScenarioId, TenantTrace, Trace};
#[doc(hidden)]
pub use selection::Selection;
pub use statistics::Estimate;
pub use summary::Summary;
pub use tables::{Tables, round};
#[doc(hidden)]
pub use text::{Column, aligned, printable};

/// Each of `items` once, in the order of first appearance.
pub fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().unique().collect()
}

/// The `items` of each key, in the order in which the keys first appear.
#[doc(hidden)]
pub fn grouped<T, K: Clone + Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> std::vec::IntoIter<(K, Vec<T>)> {
    let pairs = Vec::from_iter(items.into_iter().map(|item| (key(&item), item)));
    let order = distinct(pairs.iter().map(|(key, _)| key.clone()));
    let mut groups = pairs.into_iter().into_group_map();
    Vec::from_iter(order.iter().filter_map(|key| groups.remove_entry(key))).into_iter()
}
