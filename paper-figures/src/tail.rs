//! Tails of distributions: the share of jobs that take at least some time, on a logarithmic axis.

use plotters::style::RGBColor;

use crate::draw::{Axis, Datum, Head, Key, Page, Plot, Scale, Series};
use crate::time_unit::TimeUnit;

/// Of the region in which an SLO is missed.
pub const MISSED_FILL: RGBColor = RGBColor(0xe8, 0xe8, 0xe8);
/// So few points are single jobs, which a slope between them would misplace.
const MOST_STEPS: usize = 12;
/// A curve has a mark at every so many points, and at its last.
const MARK_STRIDE: usize = 5;

pub struct Tail {
    /// It draws the line, and the marks on it.
    pub keys: [Key; 2],
    pub series: Series,
    pub is_disturbed: bool,
    /// Microseconds, rising, each with the percentage of jobs that took at least as long.
    pub points: Vec<(f64, f64)>,
}

/// A deadline, and the percentage of jobs that must keep it.
#[derive(Clone, Copy)]
pub struct Slo {
    pub deadline_us: f64,
    pub percentile: f64,
}

pub struct Panel {
    pub head: Head,
    pub tails: Vec<Tail>,
    pub slo: Option<Slo>,
}

/// The points of a tail, from times with the percentage of all `jobs` that ended within each.
pub fn points(within: impl IntoIterator<Item = (f64, f64)>, jobs: usize) -> Vec<(f64, f64)> {
    // A job takes at least its own time, which keeps the slowest on a logarithmic axis.
    let own = 100.0 / jobs.max(1) as f64;
    let point = |(time, percent): (f64, f64)| (time, (100.0 - percent + own).min(100.0));
    within.into_iter().map(point).collect()
}

impl Tail {
    fn draw(&self, plot: &mut Plot<'_>, unit: TimeUnit) {
        let datum = |&(time, percent): &(f64, f64)| Datum::at(unit.of(time), percent);
        let [line, mark] = self.keys;
        let mut corners = self.points.clone();
        if corners.len() <= MOST_STEPS {
            let step = |pair: &[(f64, f64)]| [pair[0], (pair[0].0, pair[1].1), pair[1]];
            corners = corners.windows(2).flat_map(step).collect();
        }
        plot.draw(line, corners.iter().map(datum));
        // The series take turns, so that equal curves both show.
        let marked = self.points.iter().skip(self.series.0 % MARK_STRIDE);
        plot.draw(mark, marked.step_by(MARK_STRIDE).map(datum));
        let last = self.points.last().map(datum);
        plot.draw(mark, last.map(|it| it.disturbed_if(self.is_disturbed)));
    }
}

impl Panel {
    fn points(&self) -> impl Iterator<Item = &(f64, f64)> {
        self.tails.iter().flat_map(|tail| &tail.points)
    }

    fn times(&self) -> impl Iterator<Item = f64> {
        (self.points().map(|point| point.0)).chain(self.slo.map(|slo| slo.deadline_us))
    }

    fn axes(&self, quantity: &str) -> [Axis; 2] {
        let unit = TimeUnit::fitting(self.times());
        // With room for the region beyond a deadline that all jobs keep.
        let beyond = self.slo.map(|slo| 1.1 * slo.deadline_us);
        let times = Vec::from_iter(self.times().chain(beyond).map(|it| unit.of(it)));
        let times = match times.is_empty() {
            true => Scale::of_names([]),
            false => Scale::log_if_wide(times, Scale::linear),
        };
        let allowed = self.slo.map(|slo| 100.0 - slo.percentile);
        let shares = self.points().map(|point| point.1).chain(allowed);
        [
            Axis::new(times, &unit.title(quantity)),
            Axis::new(
                Scale::log(shares.chain([10.0, 100.0])),
                "Jobs this slow (%)",
            ),
        ]
    }

    fn draw(&self, plot: &mut Plot<'_>) {
        let unit = TimeUnit::fitting(self.times());
        if let Some(slo) = self.slo {
            let [(_, top), (right, _)] = plot.corners;
            let (x, y) = plot.point(unit.of(slo.deadline_us), 100.0 - slo.percentile);
            plot.canvas.fill([(x, top), (right, y - 1)], MISSED_FILL);
            Key::REFERENCE.connect(plot.canvas, &[(x, top), (x, y), (right, y)]);
        }
        self.tails.iter().for_each(|tail| tail.draw(plot, unit));
    }
}

pub fn draw_panels(page: &mut Page, panels: &[Panel], quantity: &str) {
    page.note(
        "A curve gives the share of jobs that took at least that long, up to the slowest that \
         ended. It joins percentiles, which have no intervals.",
    );
    let (head, axes) = (|it: &Panel| it.head.clone(), |it: &Panel| it.axes(quantity));
    page.plots(panels, head, axes, |plot, panel| panel.draw(plot));
}
