//! What all figures are made of. Lengths are dots of print, and nothing here knows a table.

mod canvas;
mod figure;
mod heat;
mod legend;
mod page;
mod pen;
mod plot;
mod scale;

pub use canvas::{Canvas, FAINT_INK, GRID, INK, Point};
pub use figure::{Figure, FigureError, Format};
pub use heat::{Heading, HeatMap, Tile};
pub use legend::{Key, MARKER, MOST_SERIES, Series};
pub use page::{Columns, Head, MOST_PARTS, Page, Slot, Style};
pub use pen::{LINE, Pen};
pub use plot::{Axis, Datum, PANEL_WIDTH, Plot};
pub use scale::Scale;

/// With a decimal only where it matters, and a true minus sign.
pub fn percent(value: f64) -> String {
    match format!("{value:.*}%", usize::from(value.abs() < 9.95)) {
        zero if zero == "-0.0%" => "0.0%".into(),
        text => text.replace('-', "−"),
    }
}
