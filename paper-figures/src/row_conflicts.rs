//! The paper's Figs. 3 and 4: the time of two loads at once, by address and as a histogram.

use std::collections::BTreeMap;

use fgpu_analysis::{RowConflictRow, distinct};

use crate::canvas::{Canvas, Drawn, PAGE_WIDTH};
use crate::page::MARGIN;
use crate::plot::{Plot, Series};
use crate::scale::Scale;
use crate::{Chart, Figure, FigureError, page};

const DOT: i32 = 2;
/// With ticks 20 cycles apart, bins then are 4 cycles wide, near the paper's 5.
const BINS_A_TICK: f64 = 5.0;
const TREND_END: i32 = PAGE_WIDTH * 3 / 5;

/// The rows of one device; there is at least one.
pub struct RowConflicts<'a>(pub &'a [RowConflictRow]);

impl Chart for RowConflicts<'_> {
    fn name(&self) -> String {
        format!("row-conflicts-{}", self.0[0].device)
    }

    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError> {
        let Self(rows) = self;
        let threshold = RowConflictRow::threshold(rows);
        // A time's bin reaches past it.
        let spans = rows
            .iter()
            .flat_map(|row| [0.0, 1.0].map(|end| row.cycles as f64 + end));
        let cycles = Scale::holding(spans.chain([threshold]));
        let histogram = Histogram::new(rows, &cycles);
        let tallest = histogram.counts.values().copied().max().unwrap_or(0);
        let trend = Plot::between(
            MARGIN,
            TREND_END,
            (
                Scale::holding(rows.iter().map(kib)),
                "Distance of the second line from the primary (KiB)",
            ),
            (cycles.clone(), "Cycles for both loads"),
        );
        let counts = Plot::between(
            TREND_END,
            PAGE_WIDTH - MARGIN,
            (cycles, "Cycles for both loads"),
            (Scale::of_log_counts(tallest), "Pairs (log scale)"),
        );
        let subject = format!("{}, row conflicts", rows[0].device);
        let title = page::title(&subject, rows[0].backend, failed_cells);
        let note = "Two lines in different rows of one DRAM bank take longer. The dashed line is \
                    the paper's threshold, 1.1 × the mean.";
        page::draw(&title, &[note], counts.end(), |canvas| {
            self.draw_trend(canvas, &trend, threshold)?;
            histogram.draw(canvas, &counts, threshold)
        })
    }
}

impl RowConflicts<'_> {
    fn draw_trend(&self, canvas: &Canvas<'_>, plot: &Plot<'_>, threshold: f64) -> Drawn {
        plot.draw_axes(canvas)?;
        // Dots that would cover each other are drawn once, which bounds the file's size.
        let snap = |(x, y): (i32, i32)| (x - x % (2 * DOT), y);
        let dots = self
            .0
            .iter()
            .map(|row| plot.point(kib(row), row.cycles as f64));
        for (x, y) in distinct(dots.map(snap)) {
            canvas.fill([(x, y - DOT), (x + 2 * DOT, y + DOT)], Series(0).color())?;
        }
        let ([(left, _), (right, _)], (_, y)) = (plot.corners(), plot.point(0.0, threshold));
        canvas.dashed_line((left, y), (right, y))
    }
}

fn kib(row: &RowConflictRow) -> f64 {
    row.offset_bytes as f64 / 1024.0
}

struct Histogram {
    /// Whole cycles, so that each bin can hold as many different times.
    width: u64,
    /// By a bin's lower edge.
    counts: BTreeMap<u64, usize>,
}

impl Histogram {
    fn new(rows: &[RowConflictRow], cycles: &Scale) -> Self {
        let tick = cycles.ticks[1].0 - cycles.ticks[0].0;
        let width = ((tick / BINS_A_TICK) as u64).max(1);
        let mut counts = BTreeMap::new();
        for row in rows {
            *counts.entry(row.cycles - row.cycles % width).or_default() += 1;
        }
        Self { width, counts }
    }

    fn draw(&self, canvas: &Canvas<'_>, plot: &Plot<'_>, threshold: f64) -> Drawn {
        plot.draw_axes(canvas)?;
        let [(_, top), (_, bottom)] = plot.corners();
        for (&edge, &count) in &self.counts {
            let corner = plot.point(edge as f64, (count as f64).log10());
            let (right, _) = plot.point(edge as f64 + self.width as f64, 0.0);
            canvas.swatch([corner, (right, bottom)], Series(0).color())?;
        }
        let (x, _) = plot.point(threshold, 0.0);
        canvas.dashed_line((x, top), (x, bottom))
    }
}
