//! The tail of each tenant's response times under each policy, with its SLO.

use fgpu_analysis::{Label, PolicyRow, ResponseRow, TenantRow, grouped};

use super::{MOST_TENANTS, Trials, slo_in_words, slo_of, tenant_charts};
use crate::Chart;
use crate::draw::{Head, Key, Page, Series};
use crate::tail::{self, MISSED_FILL, Panel, Tail};

/// For each scenario, a panel for each tenant.
pub fn response_charts<'a>(all: &[Trials<'a>], rows: &'a [ResponseRow]) -> Vec<Chart<'a>> {
    let rows = grouped(rows, |row| (&row.device, &row.scenario)).collect();
    tenant_charts(all, rows, "responses", "Response times", draw)
}

fn draw(page: &mut Page, trials: &Trials<'_>, rows: &[&ResponseRow]) {
    let series = trials.planned_series(page);
    let tenants = page.keep(trials.chosen_tenants(), MOST_TENANTS, "tenants");
    let panel = |(tenant, own): &(&Label, Vec<&TenantRow>)| {
        let slo = slo_of(own[0]);
        let mut head = Head::titled(trials.tenant_name(tenant));
        (head.lines).push(slo.map_or("best-effort".into(), slo_in_words));
        let mut tail = |&(look, run): &(Series, &PolicyRow)| {
            let row = own.iter().find(|row| row.policy == run.policy)?;
            // A tenant none of whose jobs ended has no responses, and must not be missed.
            if row.jobs == row.unfinished {
                (head.lines).push(format!("no job ended under {}", trials.policy_name(run)));
            }
            let own = (rows.iter()).filter(|it| (&it.policy, &it.tenant) == (&run.policy, *tenant));
            Some(Tail {
                keys: [Key::Curve(look), Key::Mark(look)],
                series: look,
                is_disturbed: run.is_disturbed(),
                points: tail::points(own.map(|it| (it.response_us, it.percent)), row.jobs),
            })
        };
        let tails = series.iter().filter_map(&mut tail).collect();
        Panel { head, tails, slo }
    };
    let panels = Vec::from_iter(tenants.iter().map(panel));
    let has_slo = panels.iter().any(|panel| panel.slo.is_some());
    let names = (series.iter()).map(|&(look, run)| (Key::Line(look), trials.policy_name(run)));
    let slo = has_slo.then(|| (Key::Swatch(MISSED_FILL), "SLO missed".into()));
    page.legend("", names.chain(slo));
    tail::draw_panels(page, &panels, "Response time");
    page.note_if(
        has_slo,
        "A curve that enters the shaded region misses the SLO.",
    );
    page.note_if(
        (tenants.iter().flat_map(|(_, own)| own)).any(|row| row.unfinished > 0),
        "Some jobs never ended, and count as slower than any that did.",
    );
    page.note_runs(&trials.runs, trials.facts);
}
