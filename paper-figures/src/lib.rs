//! Figures, the paper's tables and the report, from result tables alone. This crate knows no
//! backend, and only `fgpu` itself uses it.
#![allow(missing_docs)]
#![doc(hidden)]

mod axes;
mod capacity;
mod chip;
mod comparison;
mod distributions;
mod draw;
mod file_names;
mod gallery;
mod microbenchmarks;
mod paper;
mod remarks;
mod report;
mod scenarios;
mod sweeps;

use fgpu_analysis::comparison::Origin;
use fgpu_core::BackendKind;

pub use capacity::capacity_charts;
pub use comparison::{curves, scatter};
pub use draw::{Columns, Figure, FigureError, Format};
pub use gallery::{Chart, Facts, Gallery};
pub use paper::{PaperTable, paper};
pub use report::{Exhibit, Report};

/// The word that tells a reader where numbers came from.
pub fn origin(backend: BackendKind) -> &'static str {
    Origin::from(backend).name()
}
