//! What each policy's SLOs cost: tail latency against best-effort throughput.

use fgpu_analysis::{PolicyRow, TenantRow};

use super::{MOST_TENANTS, THROUGHPUT, Trials, slo_in_words, slo_of};
use crate::Chart;
use crate::draw::{Axis, Datum, Head, Key, Page, Scale, Series, percent};
use crate::tail::Slo;
use crate::time_unit::TimeUnit;

/// A column of `tenants.csv`, which is empty if there were too few jobs for its percentile.
struct Percentile {
    percent: f64,
    name: &'static str,
    of: fn(&TenantRow) -> Option<f64>,
}

#[rustfmt::skip]
const PERCENTILES: [Percentile; 5] = [
    Percentile { percent: 50.0, name: "Median latency", of: |row| row.p50_response_us },
    Percentile { percent: 95.0, name: "p95 latency", of: |row| row.p95_response_us },
    Percentile { percent: 99.0, name: "p99 latency", of: |row| row.p99_response_us },
    Percentile { percent: 99.9, name: "p99.9 latency", of: |row| row.p999_response_us },
    Percentile { percent: 100.0, name: "Worst latency", of: |row| row.max_response_us },
];

/// One latency-critical tenant.
struct Panel {
    head: Head,
    slo: Slo,
    quantity: &'static str,
    /// With microseconds for heights.
    marks: Vec<(Key, Datum)>,
}

/// A chart for each scenario that has tenants with deadlines and tenants without.
pub fn policy_charts<'a>(all: &[Trials<'a>]) -> Vec<Chart<'a>> {
    let has_both = |it: &&Trials<'_>| {
        it.runs
            .iter()
            .any(|run| run.best_effort_throughput.is_some())
            && (it.chosen_tenants().iter()).any(|(_, rows)| rows[0].deadline_us.is_some())
    };
    let what = "Tail latency against best-effort throughput";
    let chart = |it: &Trials<'a>| it.chart("policies", what, |it, page| draw(page, it));
    all.iter().filter(has_both).map(chart).collect()
}

impl Panel {
    fn new(name: String, rows: &[&TenantRow], series: &[(Series, &PolicyRow)]) -> Option<Self> {
        let slo = slo_of(rows[0])?;
        // A lower percentile than the SLO's would flatter a policy.
        let percentile = PERCENTILES.iter().find(|it| {
            let has_it = |row: &&TenantRow| (it.of)(row).is_some() || row.max_response_us.is_none();
            it.percent >= slo.percentile && rows.iter().all(has_it)
        })?;
        let mark = |&(look, run): &(Series, &PolicyRow)| {
            let row = rows.iter().find(|row| row.policy == run.policy)?;
            let key = match row.slo_met.unwrap_or(row.missed == Some(0)) {
                true => Key::LargeMark(look),
                false => Key::HollowMark(look),
            };
            let datum = Datum::at(100.0 * run.best_effort_throughput?, (percentile.of)(row)?);
            Some((key, datum.disturbed_if(run.is_disturbed())))
        };
        Some(Self {
            head: Head {
                title: name,
                lines: vec![slo_in_words(slo)],
            },
            slo,
            quantity: percentile.name,
            marks: series.iter().filter_map(mark).collect(),
        })
    }

    fn times(&self) -> impl Iterator<Item = f64> {
        (self.marks.iter().map(|(_, it)| it.y.value)).chain([self.slo.deadline_us])
    }

    fn axes(&self) -> [Axis; 2] {
        let unit = TimeUnit::fitting(self.times());
        let times = self.times().map(|it| unit.of(it)).collect();
        let throughputs = Scale::from_zero(self.marks.iter().map(|(_, it)| it.x));
        let times = Scale::log_if_wide(times, Scale::from_zero);
        [
            Axis::new(throughputs, THROUGHPUT),
            Axis::new(times, &unit.title(self.quantity)),
        ]
    }
}

fn draw(page: &mut Page, trials: &Trials<'_>) {
    let series = trials.series(page);
    let planned = series.iter().filter(|(_, run)| run.refusal.is_none());
    let names = planned.map(|&(look, run)| (Key::Mark(look), trials.policy_name(run)));
    page.legend("", names.chain([(Key::REFERENCE, "SLO".into())]));
    let tenants = trials.chosen_tenants();
    let panels = (tenants.iter())
        .filter_map(|(name, rows)| Panel::new(trials.tenant_name(name), rows, &series));
    let panels = page.keep(panels, MOST_TENANTS, "tenants");
    page.note(
        "Lower right is better, and a hollow mark misses the tenant's SLO. Latency is from release \
         to end, of the jobs that ended. Throughput sums the best-effort tenants' job rates, each \
         as a share of its rate alone on the whole GPU.",
    );
    page.plots(
        &panels,
        |it| it.head.clone(),
        Panel::axes,
        |plot, panel| {
            let unit = TimeUnit::fitting(panel.times());
            plot.level(Key::REFERENCE, unit.of(panel.slo.deadline_us));
            for &(key, datum) in &panel.marks {
                let y = datum.y.map(|it| unit.of(it));
                plot.draw(key, [Datum { y, ..datum }]);
            }
        },
    );
    // Policies with the same plan share a point, and a rare miss does not show in a percentile.
    let numbers = series.iter().map(|(_, run)| {
        let numbers = match run.best_effort_throughput.zip(run.worst_missed_pct) {
            Some((throughput, missed)) if missed > 0.0 && missed < 0.1 => {
                format!("{}, under 0.1%", percent(100.0 * throughput))
            }
            Some((it, missed)) => format!("{}, {}", percent(100.0 * it), percent(missed)),
            None => "no plan".into(),
        };
        format!("{} ({numbers})", trials.policy_name(run))
    });
    page.note(format!(
        "Throughput, and deadlines missed by the worst-off tenant: {}.",
        Vec::from_iter(numbers).join("; ")
    ));
    page.note_runs(&trials.runs, trials.facts);
}
