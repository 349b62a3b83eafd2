//! The figures of the microbenchmarks.

mod color_matrix;
pub mod row_conflicts;
pub mod shared_resources;

use fgpu_analysis::Microbenchmarks;

use crate::Chart;

pub fn charts(tables: &Microbenchmarks) -> Vec<Chart<'_>> {
    (tables.row_conflicts_by_device().map(row_conflicts::chart))
        .chain(
            tables
                .shared_resources_by_device()
                .map(shared_resources::chart),
        )
        .chain(tables.color_matrix_by_device().map(color_matrix::chart))
        .collect()
}
