//! Figures, the paper's tables and the report, from result tables alone. This crate knows no
//! backend, and only `fgpu` itself uses it.
#![allow(missing_docs)]
#![doc(hidden)]

mod axes;
mod capacity;
mod chip;
mod comparison;
mod draw;
mod file_names;
mod gallery;
mod latex;
mod microbenchmarks;
mod names;
mod paper;
mod remarks;
mod report;
mod scenarios;
mod sweeps;
mod tail;
mod time_unit;

use fgpu_analysis::comparison::Origin;
use fgpu_core::BackendKind;

pub use capacity::capacity_charts;
pub use comparison::{curves, scatter};
pub use draw::{Columns, Figure, FigureError, Format, Style};
pub use gallery::{Chart, Facts, Gallery};
pub use latex::LATEX_MARK;
pub use names::{Baseline, FigureOptions, Names};
pub use paper::{PaperTable, paper};
pub use report::{Exhibit, Report};

/// The word that tells a reader where numbers came from.
pub fn origin(backend: BackendKind) -> &'static str {
    Origin::from(backend).name()
}
