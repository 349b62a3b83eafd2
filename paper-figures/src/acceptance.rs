//! The share of random task sets that each policy finds schedulable.

use fgpu_analysis::{AcceptanceRow, distinct};

use crate::plot::{Legend, Plot, Series};
use crate::scale::Scale;
use crate::{Chart, Figure, FigureError, page};

const NOTE: &str = "A set is accepted if each tenant's runtime beside the worst simulated neighbors \
                    is within its period. That is no bound.";

/// Some rows of one family of task sets; there is at least one.
pub struct Acceptance<'a> {
    rows: Vec<&'a AcceptanceRow>,
    family: &'a [AcceptanceRow],
    /// With a number of tenants it is drawn by utilization, and without by the number of tenants.
    tenants: Option<usize>,
}

/// One chart for each number of tenants, and one across them if there are several.
pub fn charts(rows: &[AcceptanceRow]) -> Vec<Acceptance<'_>> {
    let counts = distinct(rows.iter().map(|row| Some(row.tenants)));
    let across = (counts.len() > 1).then_some(None);
    let chart = |tenants: Option<usize>| Acceptance {
        rows: Vec::from_iter(
            rows.iter()
                .filter(|row| tenants.is_none_or(|it| it == row.tenants)),
        ),
        family: rows,
        tenants,
    };
    counts.into_iter().chain(across).map(chart).collect()
}

impl Acceptance<'_> {
    fn x(&self, row: &AcceptanceRow) -> f64 {
        self.tenants
            .map_or(row.tenants as f64, |_| 100.0 * row.utilization)
    }

    /// The screen can be far too strict with one policy, so the curves must not go without this.
    fn disagreement(&self, policies: &[&str]) -> String {
        let counts = policies.iter().map(|policy| {
            let own = self
                .family
                .iter()
                .filter(|row| row.policy.as_str() == *policy);
            let total = |count: fn(&AcceptanceRow) -> u32| {
                own.clone().map(|row| u64::from(count(row))).sum::<u64>()
            };
            let (lax, strict) = (
                total(|it| it.accepted_but_missed),
                total(|it| it.rejected_but_met),
            );
            format!("{policy} {lax} / {strict} of {}", total(|it| it.simulated))
        });
        let counts = Vec::from_iter(counts).join(", ");
        format!(
            "Of all sets that were simulated in full, accepted but missed / rejected but met: {counts}."
        )
    }

    fn line(&self, policy: &str) -> Vec<(f64, f64)> {
        let mut own = self.rows.clone();
        own.retain(|row| row.policy.as_str() == policy);
        own.sort_by(|a, b| self.x(a).total_cmp(&self.x(b)));
        own.chunk_by(|a, b| self.x(a) == self.x(b))
            .map(|rows| {
                (
                    self.x(rows[0]),
                    AcceptanceRow::accepted_pct(rows.iter().copied()),
                )
            })
            .collect()
    }
}

impl Chart for Acceptance<'_> {
    fn name(&self) -> String {
        let (first, tenants) = (self.rows[0], self.tenants.map(|it| it.to_string()));
        let tenants = tenants.as_deref().unwrap_or("tenants");
        format!("acceptance-{}-{}-{tenants}", first.device, first.task_sets)
    }

    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError> {
        let first = self.rows[0];
        let legend = Legend {
            title: "Policy",
            names: distinct(self.rows.iter().map(|row| row.policy.as_str())),
        };
        let (part, axis) = match self.tenants {
            Some(count) => (
                format!("{count} tenants"),
                "Utilization of the whole GPU (%)",
            ),
            None => ("all utilizations".to_owned(), "Tenants"),
        };
        let plot = Plot::beside(
            &legend,
            (
                Scale::holding(self.rows.iter().map(|row| self.x(row))),
                axis,
            ),
            (Scale::holding([0.0, 100.0]), "Task sets accepted (%)"),
        );
        let subject = format!("{}, {}, {part}", first.device, first.task_sets);
        let title = page::title(&subject, first.backend, failed_cells);
        let disagreement = self.disagreement(&legend.names);
        page::draw(
            &title,
            &[NOTE, &disagreement],
            legend.end(&plot),
            |canvas| {
                plot.draw_axes(canvas)?;
                for (index, policy) in legend.names.iter().enumerate() {
                    let points = self.line(policy).into_iter().map(|(x, y)| plot.point(x, y));
                    Series(index).draw(canvas, &Vec::from_iter(points))?;
                }
                legend.draw(canvas, &plot)
            },
        )
    }
}
