//! Figures, drawn from result tables alone. This crate knows no backend.

mod acceptance;
mod bars;
mod budgets;
mod canvas;
mod color_matrix;
mod comparison;
mod figure;
mod page;
mod plot;
mod policies;
mod published;
mod row_conflicts;
mod scale;
mod shared_resources;

use fgpu_analysis::Tables;
use fgpu_analysis::comparison::Origin;
use fgpu_core::BackendKind;

use color_matrix::ColorMatrix;
#[doc(hidden)]
pub use comparison::{curves, scatter};
pub use figure::{Figure, FigureError};
#[doc(hidden)]
pub use published::paper;
use row_conflicts::RowConflicts;
use shared_resources::SharedResources;

/// Some rows of a run's tables, and a way to draw them.
pub trait Chart {
    /// A name for its files, such as `runtime-v100-2`.
    fn name(&self) -> String;

    /// Draws it, with a warning if the run had `failed_cells`.
    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError>;
}

/// Every chart for which `tables` have rows.
pub fn charts(tables: &Tables) -> Vec<Box<dyn Chart + '_>> {
    fn boxed<'a>(chart: impl Chart + 'a) -> Box<dyn Chart + 'a> {
        Box::new(chart)
    }

    let micro = &tables.microbenchmarks;
    (bars::bar_charts(tables).into_iter().map(boxed))
        .chain(budgets::trades(tables).into_iter().map(boxed))
        .chain(micro.row_conflicts_by_device().map(RowConflicts).map(boxed))
        .chain(
            micro
                .shared_resources_by_device()
                .map(SharedResources)
                .map(boxed),
        )
        .chain(micro.color_matrix_by_device().map(ColorMatrix).map(boxed))
        .chain(
            tables
                .scenarios
                .by_scenario()
                .filter_map(policies::Policies::new)
                .map(boxed),
        )
        .chain(
            tables
                .scenarios
                .by_family()
                .flat_map(acceptance::charts)
                .map(boxed),
        )
        .collect()
}

/// The word that tells a reader where numbers came from.
pub fn origin(backend: BackendKind) -> &'static str {
    Origin::from(backend).name()
}
