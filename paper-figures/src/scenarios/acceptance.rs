//! The share of random task sets that each policy finds schedulable.

use fgpu_analysis::{AcceptanceRow, Scenarios, distinct, grouped};

use crate::draw::{Axis, Datum, Key, MOST_SERIES, Page, Scale, Series};
use crate::names::Role;
use crate::{Chart, Facts};

/// For each family, a chart for each number of tenants, and one across them if there are several.
pub fn acceptance_charts<'a>(scenarios: &'a Scenarios, facts: &'a Facts) -> Vec<Chart<'a>> {
    let mut charts = Vec::new();
    for family in scenarios.by_family() {
        let counts = distinct(family.iter().map(|row| Some(row.tenants)));
        let across = (counts.len() > 1).then_some(None);
        charts.extend(
            counts
                .into_iter()
                .chain(across)
                .map(|it| chart(family, it, facts)),
        );
    }
    charts
}

/// With a number of `tenants` it is drawn by utilization, and without by the number of tenants.
fn chart<'a>(family: &'a [AcceptanceRow], tenants: Option<usize>, facts: &'a Facts) -> Chart<'a> {
    let (device, sets) = (&family[0].device, &family[0].task_sets);
    let (name, part) = match tenants {
        Some(count) => (count.to_string(), format!("{count} tenants")),
        None => ("tenants".into(), "all utilizations".into()),
    };
    Chart::new(
        format!("acceptance-{device}-{sets}-{name}"),
        &format!(
            "Acceptance ratios of {}, {part}",
            facts.names.scenario_on(sets, device)
        ),
        family[0].backend,
        move |page| draw(page, family, tenants, facts),
    )
}

fn draw(page: &mut Page, family: &[AcceptanceRow], tenants: Option<usize>, facts: &Facts) {
    let name = |policy| facts.names.of(Role::Policy, policy);
    let x = |row: &AcceptanceRow| tenants.map_or(row.tenants as f64, |_| 100.0 * row.utilization);
    let is_shown = |row: &&AcceptanceRow| tenants.is_none_or(|it| it == row.tenants);
    let policies = grouped(family, |row| &row.policy);
    let policies = page.keep(policies, MOST_SERIES, "policies");
    let series = || (0..).map(|index| Key::Line(Series(index))).zip(&policies);
    page.legend("", series().map(|(key, (policy, _))| (key, name(policy))));
    let title = tenants.map_or("Tenants", |_| "Utilization of the whole GPU (%)");
    let axes = [
        Axis::new(Scale::whole(family.iter().filter(is_shown).map(x)), title),
        Axis::new(Scale::whole([0.0, 100.0]), "Sets accepted (%)"),
    ];
    page.plot(axes, |plot| {
        for (key, (_, rows)) in series() {
            let mut rows = Vec::from_iter(rows.iter().copied().filter(is_shown));
            rows.sort_by(|a, b| x(a).total_cmp(&x(b)));
            let datum = |rows: &[&AcceptanceRow]| Datum {
                x: x(rows[0]),
                y: AcceptanceRow::acceptance(rows),
                is_disturbed: false,
            };
            plot.draw(key, rows.chunk_by(|a, b| x(a) == x(b)).map(datum));
        }
    });
    page.note("Whiskers are 95% Wilson intervals over the random task sets.");
    // The screen can be far too strict with one policy, so the curves must not go without this.
    let counts = policies.iter().map(|(policy, rows)| {
        let total = |count| AcceptanceRow::total(rows, count);
        let lax = total(|it| it.accepted_but_missed);
        let strict = total(|it| it.rejected_but_met);
        format!(
            "{} {lax} / {strict} of {}",
            name(policy),
            total(|it| it.simulated)
        )
    });
    page.note(format!(
        "A set is accepted if each tenant's runtime beside the worst simulated neighbors is within \
         its period. That is no bound. Of all sets that were simulated in full, accepted but \
         missed / rejected but met: {}.",
        Vec::from_iter(counts).join(", ")
    ));
    page.note_colors(&family[0].device, facts);
}
