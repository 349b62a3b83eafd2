//! The figures of the microbenchmarks.

mod color_matrix;
pub mod row_conflicts;
pub mod shared_resources;

use fgpu_analysis::Microbenchmarks;

use crate::{Chart, Facts};

pub fn charts<'a>(tables: &'a Microbenchmarks, facts: &'a Facts) -> Vec<Chart<'a>> {
    let conflicts = tables.row_conflicts_by_device();
    let resources = tables.shared_resources_by_device();
    let matrices = tables.color_matrix_by_device();
    (conflicts.map(|rows| row_conflicts::chart(rows, facts)))
        .chain(resources.map(|rows| shared_resources::chart(rows, facts)))
        .chain(matrices.map(|rows| color_matrix::chart(rows, facts)))
        .collect()
}
