//! The figures of scenarios and of random task sets.

mod acceptance;
mod policies;
mod responses;
mod timeline;

use std::collections::HashMap;

use fgpu_analysis::{Label, PolicyRow, Scenarios, TenantRow, grouped};

use crate::draw::{MOST_SERIES, Page, Series};
use crate::names::Role;
use crate::tail::Slo;
use crate::time_unit::TimeUnit;
use crate::{Chart, Facts};
pub use acceptance::acceptance_charts;
pub use policies::policy_charts;
pub use responses::response_charts;
pub use timeline::timelines;

pub const THROUGHPUT: &str = "Best-effort throughput (%)";
const MOST_TENANTS: usize = 12;

/// The rows of one scenario on one device.
#[derive(Clone)]
pub struct Trials<'a> {
    /// There is at least one.
    runs: Vec<&'a PolicyRow>,
    tenants: Vec<&'a TenantRow>,
    facts: &'a Facts,
}

pub fn trials<'a>(scenarios: &'a Scenarios, facts: &'a Facts) -> Vec<Trials<'a>> {
    let tenants = grouped(&scenarios.tenants, |row| (&row.device, &row.scenario));
    let mut tenants: HashMap<_, _> = tenants.collect();
    let all = grouped(&scenarios.policies, |row| (&row.device, &row.scenario));
    let all = all.map(|(key, runs)| Trials {
        runs,
        tenants: tenants.remove(&key).unwrap_or_default(),
        facts,
    });
    all.collect()
}

/// A chart for each scenario that has `rows`, by device and scenario, and a tenant to show.
fn tenant_charts<'a, R: Sync>(
    all: &[Trials<'a>],
    mut rows: HashMap<(&'a Label, &'a Label), Vec<&'a R>>,
    kind: &str,
    what: &str,
    draw: fn(&mut Page, &Trials<'_>, &[&R]),
) -> Vec<Chart<'a>> {
    let chart = |trials: &Trials<'a>| {
        let rows = rows.remove(&trials.key())?;
        let paint = move |trials: &Trials<'_>, page: &mut Page| draw(page, trials, &rows);
        let has_tenants = !trials.chosen_tenants().is_empty();
        has_tenants.then(|| trials.chart(kind, what, paint))
    };
    all.iter().filter_map(chart).collect()
}

impl<'a> Trials<'a> {
    fn key(&self) -> (&'a Label, &'a Label) {
        (&self.runs[0].device, &self.runs[0].scenario)
    }

    /// A chart of this `kind`, whose title says `what` it shows and then names the scenario.
    fn chart(
        &self,
        kind: &str,
        what: &str,
        paint: impl Fn(&Self, &mut Page) + Send + Sync + 'a,
    ) -> Chart<'a> {
        let ((device, scenario), trials) = (self.key(), self.clone());
        Chart::new(
            format!("{kind}-{device}-{scenario}"),
            &format!(
                "{what} in {}",
                self.facts.names.scenario_on(scenario, device)
            ),
            self.runs[0].backend,
            move |page| paint(&trials, page),
        )
    }

    /// The policies that fit one figure, each with the look that it has in all of this scenario's.
    fn series(&self, page: &mut Page) -> Vec<(Series, &'a PolicyRow)> {
        let all = (0..).map(Series).zip(self.runs.iter().copied());
        page.keep(all, MOST_SERIES, "policies")
    }

    /// Those of [`Self::series`] that had a plan.
    fn planned_series(&self, page: &mut Page) -> Vec<(Series, &'a PolicyRow)> {
        let mut series = self.series(page);
        series.retain(|(_, run)| run.refusal.is_none());
        series
    }

    /// The tenants that are to be shown, each with its row under every policy that had a plan.
    fn chosen_tenants(&self) -> Vec<(&'a Label, Vec<&'a TenantRow>)> {
        let all = grouped(self.tenants.iter().copied(), |row| &row.tenant);
        self.facts.selection.choose_tenants(all, |(name, _)| name)
    }

    fn policy_name(&self, run: &PolicyRow) -> String {
        self.facts.names.of(Role::Policy, &run.policy)
    }

    fn tenant_name(&self, tenant: &Label) -> String {
        self.facts.names.of(Role::Workload, tenant)
    }
}

fn slo_of(row: &TenantRow) -> Option<Slo> {
    Some(Slo {
        deadline_us: row.deadline_us?,
        percentile: row.slo_percentile.unwrap_or(100.0),
    })
}

fn slo_in_words(slo: Slo) -> String {
    let deadline = TimeUnit::text(slo.deadline_us);
    format!("SLO {}% within {deadline}", slo.percentile)
}
