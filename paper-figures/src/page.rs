//! What surrounds a plot: a title that says where the numbers came from, and notes below.

use fgpu_core::BackendKind;
use plotters::style::text_anchor::HPos;

use crate::canvas::{Canvas, Drawn, PAGE_WIDTH, Pen, Point};
use crate::{Figure, FigureError, origin};

pub const MARGIN: i32 = 24;
pub const LINE: i32 = 38;
/// Where a page's body begins.
pub const BODY_TOP: i32 = MARGIN + 2 * LINE;

pub fn title(subject: &str, backend: BackendKind, failed_cells: usize) -> String {
    let title = format!("{subject}: {}", origin(backend));
    match failed_cells {
        0 => title,
        _ => format!("{title} (incomplete: {failed_cells} of the run's cells failed)"),
    }
}

pub fn percent(value: f64) -> String {
    match format!("{value:.*}%", usize::from(value.abs() < 9.95)) {
        zero if zero == "-0.0%" => "0.0%".into(),
        text => text.replace('-', "−"),
    }
}

/// Draws a page on which `paint` fills everything from [`BODY_TOP`] to the corner `body_end`.
pub fn draw(
    title: &str,
    notes: &[&str],
    body_end: Point,
    paint: impl FnOnce(&Canvas<'_>) -> Drawn,
) -> Result<Figure, FigureError> {
    let widths = notes.iter().map(|note| Pen::NOTE.width(note));
    let text = widths.fold(Pen::TITLE.width(title), i32::max);
    let width = PAGE_WIDTH.max(body_end.0.max(MARGIN + text) + MARGIN);
    let height = body_end.1 + notes.len() as i32 * LINE + MARGIN;
    Canvas::draw((width, height), |canvas| {
        canvas.text(title, Pen::TITLE, HPos::Left, (MARGIN, MARGIN + LINE / 2))?;
        paint(canvas)?;
        (0..).zip(notes).try_for_each(|(line, note)| {
            let at = (MARGIN, body_end.1 + line * LINE + LINE / 2);
            canvas.text(note, Pen::NOTE, HPos::Left, at)
        })
    })
}
