//! The form of the paper's Figs. 3 and 4: the time of two loads at once, by address and as a
//! histogram.

use std::collections::BTreeMap;

use fgpu_analysis::{RowConflictRow, distinct};

use crate::draw::{Axis, Head, Key, Page, Plot, Scale, Series};
use crate::names::Role;
use crate::{Chart, Facts};

const DOT: i32 = 4;
/// The paper's, unless the times are so far apart that there would be over...
const BIN_CYCLES: u64 = 5;
/// ...this many bins.
const MOST_BINS: u64 = 60;
const CYCLES: &str = "Cycles for both loads";
pub const NOTE: &str = "Two lines in different rows of one DRAM bank take longer. The threshold \
                        is the paper's rule, 1.1 × the mean.";

/// Of the rows of one device, of which there is at least one.
pub fn chart<'a>(rows: &'a [RowConflictRow], facts: &Facts) -> Chart<'a> {
    let paint = |page: &mut Page| {
        let threshold = RowConflictRow::threshold(rows);
        let histogram = Histogram::new(rows, None);
        page.legend(
            "",
            [(Key::REFERENCE, format!("threshold, {threshold:.0} cycles"))],
        );
        let axes = |&is_trend: &bool| match is_trend {
            true => trend_axes(rows, [threshold]),
            false => histogram.axes([threshold], []),
        };
        page.plots(
            &[true, false],
            |_| Head::default(),
            axes,
            |plot, &is_trend| {
                if is_trend {
                    draw_trend(plot, rows);
                    plot.level(Key::REFERENCE, threshold);
                } else {
                    histogram.draw(plot);
                    plot.post(Key::REFERENCE, threshold);
                }
            },
        );
        page.note(NOTE);
    };
    let device = &rows[0].device;
    let subject = format!(
        "Row conflicts on the {}",
        facts.names.of(Role::Device, device)
    );
    Chart::new(
        format!("row-conflicts-{device}"),
        &subject,
        rows[0].backend,
        paint,
    )
}

pub fn kib(bytes: u64) -> f64 {
    bytes as f64 / 1024.0
}

/// Axes for `rows` that hold `more` cycles too.
pub fn trend_axes(rows: &[RowConflictRow], more: impl IntoIterator<Item = f64>) -> [Axis; 2] {
    let cycles = rows.iter().map(|row| row.cycles as f64).chain(more);
    [
        Axis::new(
            Scale::whole(rows.iter().map(|row| kib(row.offset_bytes))),
            "Distance of the second line from the primary (KiB)",
        ),
        Axis::new(Scale::whole(cycles), CYCLES),
    ]
}

pub fn draw_trend(plot: &mut Plot<'_>, rows: &[RowConflictRow]) {
    // Dots that would cover each other are drawn once, which bounds the file's size.
    let snap = |(x, y): (i32, i32)| (x - x % (2 * DOT), y);
    let dots = rows
        .iter()
        .map(|row| plot.point(kib(row.offset_bytes), row.cycles as f64));
    let mut dots = distinct(dots.map(snap));
    dots.sort_by_key(|&(x, y)| (y, x));
    for run in dots.chunk_by(|a, b| (a.0 + 2 * DOT, a.1) == *b) {
        let ((left, y), (right, _)) = (run[0], run[run.len() - 1]);
        let corners = [(left - DOT, y - DOT), (right + DOT, y + DOT)];
        plot.canvas.fill(corners, Series(0).color());
    }
}

pub struct Histogram {
    /// Whole cycles, so that each bin can hold as many different times.
    width: u64,
    /// By a bin's lower edge.
    counts: BTreeMap<u64, usize>,
}

impl Histogram {
    pub fn new(rows: &[RowConflictRow], width: Option<u64>) -> Self {
        let cycles = || rows.iter().map(|row| row.cycles);
        let span = cycles().max().unwrap_or(0) - cycles().min().unwrap_or(0);
        let width = width.unwrap_or(BIN_CYCLES.max(span / MOST_BINS));
        let mut counts = BTreeMap::new();
        for cycles in cycles() {
            *counts.entry(cycles - cycles % width).or_default() += 1;
        }
        Self { width, counts }
    }

    /// Axes that hold more `cycles` and `counts` too.
    pub fn axes(
        &self,
        cycles: impl IntoIterator<Item = f64>,
        counts: impl IntoIterator<Item = f64>,
    ) -> [Axis; 2] {
        let edges = self.counts.keys().flat_map(|&edge| self.edges(edge));
        let counts = self
            .counts
            .values()
            .map(|&count| count as f64)
            .chain(counts);
        [
            Axis::new(Scale::whole(edges.chain(cycles)), CYCLES),
            // It starts below 1, which so has a height.
            Axis::new(Scale::log(counts.chain([0.5, 10.0])), "Pairs"),
        ]
    }

    pub fn edges(&self, lower: u64) -> [f64; 2] {
        [0, self.width].map(|reach| lower as f64 + reach as f64)
    }

    pub fn draw(&self, plot: &mut Plot<'_>) {
        let [_, (_, floor)] = plot.corners;
        for (&edge, &count) in &self.counts {
            let [corner, (right, _)] = self.edges(edge).map(|x| plot.point(x, count as f64));
            plot.canvas
                .swatch([corner, (right, floor)], Series(0).color());
        }
    }
}
