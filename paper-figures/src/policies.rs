//! What each policy's deadlines cost: misses against best-effort throughput.

use fgpu_analysis::PolicyRow;

use crate::plot::{Legend, Plot, Series};
use crate::scale::Scale;
use crate::{Chart, Figure, FigureError, page};

const NOTE: &str = "Lower right is better. Throughput sums the best-effort tenants' job rates, each \
                    as a share of its rate alone on the whole GPU.";

/// The rows of one scenario, of which one at least has a point.
pub struct Policies<'a>(&'a [PolicyRow]);

impl<'a> Policies<'a> {
    /// `None` unless the scenario has tenants with deadlines and tenants without.
    pub fn new(rows: &'a [PolicyRow]) -> Option<Self> {
        rows.iter()
            .any(|row| point(row).is_some())
            .then_some(Self(rows))
    }
}

fn point(row: &PolicyRow) -> Option<(f64, f64)> {
    Some((100.0 * row.best_effort_throughput?, row.worst_missed_pct?))
}

impl Chart for Policies<'_> {
    fn name(&self) -> String {
        format!("policies-{}-{}", self.0[0].device, self.0[0].scenario)
    }

    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError> {
        let Self(rows) = self;
        // Policies with the same plan share a point, so the legend repeats the figures.
        let entry = |row: &PolicyRow| match point(row) {
            Some((throughput, missed)) => format!("{} ({throughput:.1}, {missed:.1})", row.policy),
            None => format!("{} (no plan)", row.policy),
        };
        let entries = Vec::from_iter(rows.iter().map(entry));
        let legend = Legend {
            title: "Policy (throughput, missed)",
            names: entries.iter().map(String::as_str).collect(),
        };
        let points = || rows.iter().filter_map(point).chain([(0.0, 0.0)]);
        let plot = Plot::beside(
            &legend,
            (
                Scale::holding(points().map(|it| it.0)),
                "Best-effort throughput (%)",
            ),
            (
                Scale::holding(points().map(|it| it.1)),
                "Deadlines missed by the worst-off tenant (%)",
            ),
        );
        let subject = format!("{}, {}", rows[0].device, rows[0].scenario);
        let title = page::title(&subject, rows[0].backend, failed_cells);
        page::draw(&title, &[NOTE], legend.end(&plot), |canvas| {
            plot.draw_axes(canvas)?;
            for (index, row) in rows.iter().enumerate() {
                point(row).map_or(Ok(()), |(x, y)| {
                    Series(index).mark(canvas, plot.point(x, y))
                })?;
            }
            legend.draw(canvas, &plot)
        })
    }
}
