//! From the repeats of a scenario under a policy to its rows.

use fgpu_core::Nanos;
use fgpu_core::percentile::rank;

use super::{Alone, Played, PolicyRow, ScenarioId, Scenarios, TenantRow, TenantTrace, Trace};
use crate::measurement::either;
use crate::statistics::percentiles;
use crate::tables::round;
use crate::{Estimate, HoldingRow, ResponseRow};

/// One run of a scenario under a policy.
pub struct Repeat<'a> {
    /// What happened.
    pub played: &'a Played,
    /// One for each tenant.
    pub baselines: Vec<Alone>,
}

/// One tenant in one repeat.
#[derive(Clone, Copy)]
struct TenantRun<'a> {
    trace: &'a TenantTrace,
    alone: &'a Alone,
}

impl TenantRun<'_> {
    fn jobs_in_span(self) -> f64 {
        let jobs = self.trace.jobs.iter();
        jobs.filter(|job| job.end <= self.trace.span.end).count() as f64
    }

    fn jobs_per_s(self) -> f64 {
        self.per_s(self.jobs_in_span())
    }

    fn per_s(self, jobs: f64) -> f64 {
        jobs * 1e6 / self.trace.span.duration().as_micros()
    }

    fn offered_per_s(self) -> f64 {
        self.per_s(self.trace.releases.len() as f64)
    }

    /// The rate of the jobs that kept their deadline.
    fn goodput_per_s(self) -> Option<f64> {
        Some(self.per_s((self.trace.releases.len() - self.trace.missed()?) as f64))
    }

    fn throughput(self) -> f64 {
        self.throughput_over(self.trace.span.duration())
    }

    fn throughput_over(self, time: Nanos) -> f64 {
        let work = self.jobs_in_span() * self.alone.runtime.as_micros();
        round(work / time.as_micros(), 4)
    }

    fn speed(self) -> Option<f64> {
        Some(self.alone.runtime.as_micros() / self.trace.mean_service_us()?)
    }
}

impl Scenarios {
    /// Adds the rows of a scenario under a policy. It counts as refused if any of its `repeats` was.
    pub fn add(&mut self, id: &ScenarioId, repeats: &[Repeat<'_>]) {
        let (mut traces, mut runs) = (Vec::new(), Vec::new());
        for Repeat { played, baselines } in repeats {
            let trace = match played {
                Played::Ran(trace) => trace,
                Played::Refused(reason) => {
                    return self.policies.push(PolicyRow {
                        // The prefix also keeps a spreadsheet from taking the reason for a formula.
                        refusal: Some(format!("no plan: {reason}")),
                        repeats: repeats.len(),
                        ..policy_row(id, &[], &[], &[])
                    });
                }
            };
            let tenants = trace.tenants.iter().zip(baselines);
            runs.push(Vec::from_iter(
                tenants.map(|(trace, alone)| TenantRun { trace, alone }),
            ));
            traces.push(trace);
        }
        let mut rows = Vec::new();
        for tenant in 0..runs.first().map_or(0, Vec::len) {
            let own = Vec::from_iter(runs.iter().map(|tenants| tenants[tenant]));
            let responses = Vec::from_iter(own.iter().flat_map(|it| it.trace.responses()));
            let row = tenant_row(id, &own, &responses);
            (self.responses).extend(ResponseRow::all_of(id, &row.tenant, responses, row.jobs));
            rows.push(row);
        }
        self.policies.push(policy_row(id, &traces, &runs, &rows));
        self.tenants.extend(rows);
        let first = traces.iter().take(1);
        (self.holdings).extend(first.flat_map(|it| HoldingRow::all_of(id, it)));
    }
}

/// The mean of a figure that each repeat has, with its interval.
fn mean<T>(repeats: &[T], decimals: i32, of: impl Fn(&T) -> Option<f64>) -> Option<Estimate> {
    let values: Vec<f64> = repeats.iter().map(of).collect::<Option<_>>()?;
    let mean = (!values.is_empty()).then(|| Estimate::of_repeats(&values))?;
    Some(mean.down_to_zero().map(|it| round(it, decimals)))
}

fn value(estimate: Option<Estimate>) -> Option<f64> {
    estimate.map(|it| it.value)
}

/// The share of all repeats' jobs that missed their deadline.
fn missed_pct(repeats: &[TenantRun<'_>]) -> Option<Estimate> {
    let missed = repeats.iter().map(|it| Some(it.trace.missed()? as f64));
    let missed: Vec<f64> = missed.collect::<Option<_>>()?;
    let jobs = Vec::from_iter(repeats.iter().map(|it| it.trace.releases.len() as f64));
    let share = (jobs.iter().any(|&jobs| jobs > 0.0))
        .then(|| Estimate::of_paired_repeats(&missed, &jobs))?;
    let mut percent = share
        .down_to_zero()
        .map(|share| round(100.0 * share.min(1.0), 4));
    // That no repeat saw a miss does not make it certain that there is none.
    percent.interval = percent.interval.filter(|[low, high]| low < high);
    Some(percent)
}

/// Counts and percentiles are over the jobs of all `repeats`, and rates are their means.
fn tenant_row(id: &ScenarioId, repeats: &[TenantRun<'_>], responses: &[Nanos]) -> TenantRow {
    let first = repeats[0].trace;
    let jobs: usize = repeats.iter().map(|it| it.trace.releases.len()).sum();
    let unfinished = jobs.saturating_sub(responses.len());
    // Without the unfinished jobs, which are the slowest, any percentile would flatter.
    let [p50, p95, p99, p999, max] = match unfinished {
        0 => percentiles(responses.to_vec(), [50.0, 95.0, 99.0, 99.9, 100.0]),
        _ => [None; 5],
    };
    let late: Option<usize> = repeats.iter().map(|it| it.trace.missed()).sum();
    let missed = missed_pct(repeats);
    let runtime = mean(repeats, 3, |it| it.trace.mean_runtime_us());
    let throughput = mean(repeats, 4, |it| Some(it.throughput()));
    let baseline = mean(repeats, 3, |it| Some(it.alone.runtime.as_micros()));
    TenantRow {
        backend: id.backend,
        device: id.device.clone(),
        scenario: id.scenario.clone(),
        policy: id.policy.clone(),
        tenant: first.name.clone(),
        workload: first.workload.clone(),
        sm_count: first.grant.sm_count,
        sms: first.grant.sms.clone(),
        colors: first.grant.colors.clone(),
        deadline_us: first.deadline.map(Nanos::as_micros),
        jobs,
        unfinished,
        missed: late,
        missed_pct: value(missed),
        p50_response_us: p50,
        p99_response_us: p99,
        max_response_us: max,
        mean_runtime_us: value(runtime),
        baseline_us: value(baseline).unwrap_or_default(),
        jobs_per_s: value(mean(repeats, 2, |it| Some(it.jobs_per_s()))).unwrap_or_default(),
        throughput: value(throughput).unwrap_or_default(),
        span_us: value(mean(repeats, 3, |it| {
            Some(it.trace.span.duration().as_micros())
        })),
        repeats: repeats.len(),
        missed_low_pct: missed.and_then(Estimate::low),
        missed_high_pct: missed.and_then(Estimate::high),
        mean_runtime_low_us: runtime.and_then(Estimate::low),
        mean_runtime_high_us: runtime.and_then(Estimate::high),
        throughput_low: throughput.and_then(Estimate::low),
        throughput_high: throughput.and_then(Estimate::high),
        slo_percentile: first.deadline.map(|_| first.percentile),
        slo_met: late
            .filter(|_| jobs > 0)
            .map(|late| jobs - late >= rank(jobs, first.percentile)),
        offered_per_s: value(mean(repeats, 2, |it| Some(it.offered_per_s()))),
        goodput_per_s: value(mean(repeats, 2, |it| it.goodput_per_s())),
        p95_response_us: p95,
        p999_response_us: p999,
    }
}

/// `runs` has the tenants of each of the `traces`. With none, the row has no figures.
fn policy_row(
    id: &ScenarioId,
    traces: &[&Trace],
    runs: &[Vec<TenantRun<'_>>],
    tenants: &[TenantRow],
) -> PolicyRow {
    let missed = tenants.iter().filter_map(TenantRow::missed_share);
    let worst = missed.max_by(|a, b| a.value.total_cmp(&b.value));
    let best_effort = mean(runs, 4, |tenants| {
        let best_effort = tenants.iter().filter(|it| it.trace.deadline.is_none());
        // Rates add up only over the same time.
        let start = tenants.iter().map(|it| it.trace.span.start).min()?;
        let time = tenants.iter().map(|it| it.trace.span.end).max()? - start;
        best_effort
            .map(|it| it.throughput_over(time))
            .reduce(|a, b| a + b)
    });
    let speedup = mean(runs, 4, |tenants| tenants.iter().map(|it| it.speed()).sum());
    let fairness = mean(runs, 4, |tenants| {
        let claim = |it: &TenantRun<'_>| Some(it.speed()? / f64::from(it.trace.weight));
        let claims: Vec<f64> = tenants.iter().map(claim).collect::<Option<_>>()?;
        let claims = claims.into_iter();
        Some(claims.clone().reduce(f64::min)? / claims.reduce(f64::max)?)
    });
    let changes = traces.iter().flat_map(|trace| &trace.changes);
    let changes = Vec::from_iter(changes.map(|change| change.duration()));
    let count = traces.first().map(|_| changes.len());
    let [median, max] = percentiles(changes, [50.0, 100.0]);
    // A disturbed baseline would flatter every throughput and speed.
    let flag = |of_run: fn(&Trace) -> Option<bool>, of_baseline: fn(&Alone) -> Option<bool>| {
        let baselines = runs.iter().flatten().map(|it| of_baseline(it.alone));
        let flags = traces.iter().map(|it| of_run(it)).chain(baselines);
        flags.reduce(either).flatten()
    };
    PolicyRow {
        backend: id.backend,
        device: id.device.clone(),
        scenario: id.scenario.clone(),
        policy: id.policy.clone(),
        mechanism: id.mechanism.into(),
        worst_missed_pct: value(worst),
        best_effort_throughput: value(best_effort),
        weighted_speedup: value(speedup),
        fairness: value(fairness),
        changes: count,
        median_change_us: median,
        max_change_us: max,
        outputs: traces.first().map(|trace| trace.outputs),
        throttled: flag(|it| it.throttled, |it| it.throttled),
        sampled: traces.iter().map(|trace| trace.sampled).max(),
        refusal: None,
        foreign_process: flag(|it| it.foreign_process, |it| it.foreign_process),
        repeats: traces.len(),
        worst_missed_low_pct: worst.and_then(Estimate::low),
        worst_missed_high_pct: worst.and_then(Estimate::high),
        best_effort_low: best_effort.and_then(Estimate::low),
        best_effort_high: best_effort.and_then(Estimate::high),
        weighted_speedup_low: speedup.and_then(Estimate::low),
        weighted_speedup_high: speedup.and_then(Estimate::high),
        slo_met: tenants.iter().filter_map(|it| it.slo_met).min(),
    }
}

#[cfg(test)]
mod tests {
    use fgpu_core::{BackendKind, Grant, Interval, Mechanism, OutputCheck};

    use super::*;
    use crate::{Label, Row};

    /// Jobs as release, launch and end in microseconds, then the releases of unfinished ones.
    fn tenant(deadline: Option<u64>, jobs: &[[u64; 3]], unfinished: &[u64]) -> TenantTrace {
        let (start, end) = (
            |job: &[u64; 3]| Nanos::micros(job[1]),
            |job: &[u64; 3]| Nanos::micros(job[2]),
        );
        let releases = jobs
            .iter()
            .map(|job| job[0])
            .chain(unfinished.iter().copied());
        TenantTrace {
            holdings: Vec::new(),
            name: deadline.map_or("batch", |_| "camera").parse().unwrap(),
            workload: "va".parse().unwrap(),
            weight: if deadline.is_some() { 2 } else { 1 },
            deadline: deadline.map(Nanos::micros),
            percentile: 50.0,
            grant: Grant {
                has_priority: false,
                sm_count: 4,
                sms: "2".parse().ok(),
                colors: "0,3".parse().ok(),
                budget: None,
                early_launch: false,
                throttled_launches: None,
                uncolored: None,
                measured_times: false,
            },
            span: Interval {
                start: Nanos(0),
                end: Nanos::micros(100),
            },
            releases: releases.map(Nanos::micros).collect(),
            jobs: jobs
                .iter()
                .map(|job| Interval {
                    start: start(job),
                    end: end(job),
                })
                .collect(),
        }
    }

    const UNDISTURBED: Alone = Alone {
        runtime: Nanos::micros(10),
        throttled: Some(false),
        foreign_process: Some(false),
    };

    fn tables(played: &Played, baselines: [Alone; 2]) -> Scenarios {
        tables_of_repeats(&[played], baselines)
    }

    fn tables_of_repeats(repeats: &[&Played], baselines: [Alone; 2]) -> Scenarios {
        let name: Label = "name".parse().unwrap();
        let id = ScenarioId {
            backend: BackendKind::Sim,
            device: name.clone(),
            scenario: name.clone(),
            policy: name,
            mechanism: Mechanism::Sm,
        };
        let mut tables = Scenarios::default();
        let repeat = |&played| Repeat {
            played,
            baselines: baselines.into(),
        };
        tables.add(&id, &Vec::from_iter(repeats.iter().map(repeat)));
        let text = |csv| String::from_utf8(csv).unwrap();
        let (policies, tenants) = (
            text(Row::to_csv(&tables.policies)),
            text(Row::to_csv(&tables.tenants)),
        );
        assert_eq!(PolicyRow::from_csv(&policies).unwrap(), tables.policies);
        assert_eq!(TenantRow::from_csv(&tenants).unwrap(), tables.tenants);
        tables
    }

    fn played(tenants: Vec<TenantTrace>) -> Played {
        Played::Ran(Trace {
            duration: Nanos::micros(100),
            tenants,
            changes: Vec::new(),
            outputs: OutputCheck::NotComputed,
            throttled: Some(false),
            foreign_process: Some(false),
            sampled: false,
        })
    }

    fn ran(tenants: Vec<TenantTrace>) -> Scenarios {
        tables(&played(tenants), [UNDISTURBED; 2])
    }

    #[test]
    fn a_disturbed_baseline_of_any_tenant_flags_the_run() {
        let played = played(
            [Some(25), None]
                .map(|it| tenant(it, &[[0, 0, 20]], &[]))
                .into(),
        );
        for flags in [(false, false), (true, false), (false, true)] {
            let (throttled, foreign_process) = (Some(flags.0), Some(flags.1));
            let second = Alone {
                throttled,
                foreign_process,
                ..UNDISTURBED
            };
            let row = &tables(&played, [UNDISTURBED, second]).policies[0];
            assert_eq!(
                (row.throttled, row.foreign_process),
                (throttled, foreign_process)
            );
        }
    }

    #[test]
    fn responses_include_queueing_and_throughput_only_what_ended_in_time() {
        let tables = ran(vec![
            tenant(
                Some(25),
                &[[0, 0, 20], [10, 20, 40], [50, 60, 70], [90, 90, 110]],
                &[],
            ),
            tenant(None, &[[0, 0, 50], [50, 50, 100]], &[]),
        ]);
        let (policy, critical) = (&tables.policies[0], &tables.tenants[0]);
        assert_eq!(
            (critical.missed, policy.worst_missed_pct),
            (Some(1), Some(25.0))
        );
        assert_eq!(
            (critical.p50_response_us, critical.p99_response_us),
            (Some(20.0), None)
        );
        assert_eq!(critical.max_response_us, Some(30.0));
        assert_eq!((critical.jobs_per_s, critical.throughput), (30_000.0, 0.3));
        assert_eq!(policy.best_effort_throughput, Some(0.2));
        // Speeds of 0.5 and 0.2, at weights of 2 and 1. The third job's wait for its launch counts.
        assert_eq!(
            (policy.weighted_speedup, policy.fairness),
            (Some(0.7), Some(0.8))
        );
    }

    #[test]
    fn repeats_pool_their_jobs_and_give_intervals() {
        let with_end = |end| played(vec![tenant(Some(25), &[[0, 0, 10], [50, 50, end]], &[])]);
        let [early, late] = [60, 80].map(with_end);
        let tables = tables_of_repeats(&[&early, &late], [UNDISTURBED; 2]);
        let row = &tables.tenants[0];
        assert_eq!((row.jobs, row.missed, row.repeats), (4, Some(1), 2));
        assert_eq!(
            (row.p50_response_us, row.max_response_us),
            (Some(10.0), Some(30.0))
        );
        // The repeats' means are 10 and 20, and t is 12.706 with one degree of freedom.
        assert_eq!(
            (row.mean_runtime_us, row.mean_runtime_high_us),
            (Some(15.0), Some(78.531))
        );
        assert_eq!(
            (row.missed_pct, row.missed_high_pct),
            (Some(25.0), Some(100.0))
        );
        assert_eq!(row.missed_low_pct, Some(0.0));
        assert_eq!(tables.policies[0].worst_missed_high_pct, Some(100.0));

        let agreed = tables_of_repeats(&[&early, &early], [UNDISTURBED; 2]);
        let row = &agreed.tenants[0];
        assert_eq!((row.missed_pct, row.missed_high_pct), (Some(0.0), None));
    }

    #[test]
    fn the_99th_percentile_takes_100_jobs() {
        let p99 = |jobs| percentiles((1..=jobs).map(Nanos::micros).collect(), [99.0])[0];
        assert_eq!([1, 99, 100].map(p99), [None, None, Some(99.0)]);
    }

    #[test]
    fn an_unfinished_job_is_a_miss_and_leaves_no_percentiles() {
        let tables = ran(vec![tenant(Some(25), &[[0, 0, 20]], &[10])]);
        let row = &tables.tenants[0];
        assert_eq!(
            (row.unfinished, row.missed_pct, row.p50_response_us),
            (1, Some(50.0), None)
        );
        assert_eq!(tables.policies[0].best_effort_throughput, None);
    }

    #[test]
    fn a_refusal_has_no_figures_and_is_no_formula() {
        let row = &tables(&Played::Refused("=1,\"2\"".into()), [UNDISTURBED; 2]).policies[0];
        assert_eq!(row.refusal.as_deref(), Some("no plan: =1,\"2\""));
        assert_eq!((row.worst_missed_pct, row.weighted_speedup), (None, None));
    }

    #[test]
    fn an_slo_is_met_if_its_percentile_of_jobs_is_on_time() {
        let id = ScenarioId {
            backend: fgpu_core::BackendKind::Sim,
            device: "v100".parse().unwrap(),
            scenario: "s".parse().unwrap(),
            policy: "equal".parse().unwrap(),
            mechanism: Mechanism::Sm,
        };
        let row = |unfinished: &[u64]| {
            let mut trace = tenant(
                Some(10),
                &[[0, 0, 10], [20, 20, 25], [30, 30, 41]],
                unfinished,
            );
            trace.span.end = Nanos::millis(1);
            let alone = Alone {
                runtime: Nanos(1),
                throttled: None,
                foreign_process: None,
            };
            let row = tenant_row(
                &id,
                &[TenantRun {
                    trace: &trace,
                    alone: &alone,
                }],
                &[],
            );
            (
                row.slo_met.unwrap(),
                row.offered_per_s.unwrap(),
                row.goodput_per_s.unwrap(),
            )
        };
        assert_eq!(row(&[50]), (true, 4000.0, 2000.0));
        assert_eq!(row(&[50, 60]), (false, 5000.0, 2000.0));
    }
}
