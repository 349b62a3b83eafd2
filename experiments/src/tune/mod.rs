//! The search behind `fgpu tune`: each mechanism's best plan for a scenario's SLOs, and the most
//! load that this keeps them at. Every mechanism goes through the same search.

mod candidates;
mod prospect;
mod queue;

use std::thread;

use fgpu_analysis::{CapacityRow, LoadRow, round};
use fgpu_core::{BackendError, Infeasible, Mechanism};

use crate::cell::{Cell, CoRun, Planner, Work};
use crate::device::Device;
use crate::error::Result;
use crate::manifest::{Manifest, Scenario};
use crate::measure::{Executor, Measured, PolicyHost};
use crate::scenarios;
pub use candidates::Candidate;
pub use prospect::{Load, loads, missed};
use prospect::{Outlook, Prospect};
use queue::Excess;

/// The curves have so many points, up to this multiple of the greatest capacity.
const POINTS: u32 = 22;
const REACH: f64 = 1.1;
/// Throughputs that differ by less are the same, as far as the simulator can tell.
const TIE: f64 = 0.02;

/// What the search found for one scenario.
pub struct Tuning {
    /// A row for each mechanism.
    pub capacities: Vec<CapacityRow>,
    pub loads: Vec<LoadRow>,
    /// The plan to use, unless no mechanism has any.
    pub winner: Option<Candidate>,
}

/// A candidate that has a plan, at the scenario's own load.
struct Tried<'a> {
    candidate: Candidate,
    prospect: Prospect<'a>,
    outlook: Outlook,
    /// Whether it keeps the SLOs even if jobs take longer by the simulator's error.
    is_safe: bool,
}

/// Of the safe plans that leave about the most throughput, the one that is farthest from missing an
/// SLO. If none is safe, all count.
fn best<'t, 'a>(tried: impl Iterator<Item = &'t Tried<'a>> + Clone) -> Option<&'t Tried<'a>> {
    let throughput = |it: &Tried<'_>| it.outlook.throughput.unwrap_or(0.0);
    let safe = tried.clone().filter(|it| it.is_safe);
    let most = safe.map(throughput).reduce(f64::max);
    let contends =
        |it: &&Tried<'_>| most.is_none_or(|most| it.is_safe && throughput(it) >= most - TIE);
    (tried.filter(contends)).min_by(|a, b| a.outlook.cmp_strain(&b.outlook))
}

/// The simulator's mean errors, from those that `docs/accuracy.md` gives for the blind set. Beside a
/// neighbor, that of the co-run ratio joins that alone in quadrature. Mechanisms that the set lacks
/// have the errors of the nearest that it has.
fn known_error(mechanism: Mechanism) -> Excess {
    let (alone, ratio) = match mechanism {
        Mechanism::SmColor | Mechanism::Mig => (0.120, 0.027),
        Mechanism::Sm => (0.098, 0.115),
        _ => (0.092, 0.136),
    };
    let beside = f64::hypot(alone, ratio);
    Excess { alone, beside }
}

/// Whether `scenario` has a load to vary.
pub fn has_slo(scenario: &Scenario) -> bool {
    (scenario.tenants.iter()).any(|it| it.deadline.is_some() && it.arrivals.rate().is_some())
}

pub struct Tuner<'a> {
    pub manifest: &'a Manifest,
    pub devices: &'a [Device],
    pub executor: &'a Executor<'a>,
}

impl<'a> Tuner<'a> {
    pub fn tune(&self, scenario: &'a Scenario) -> Result<Tuning> {
        let cell = scenarios::cell(self.manifest, self.devices, scenario, &scenario.policies[0])?;
        let offered = &loads(scenario, cell.seed);
        // As in a run, these threads are no rayon pool, since workloads use one within a cell.
        let searches = thread::scope(|scope| {
            let search = |&mechanism| {
                let cell = &cell;
                scope.spawn(move || self.search(cell, scenario, offered, mechanism))
            };
            let threads = Vec::from_iter(Mechanism::ALL.iter().map(search));
            let found = threads.into_iter().map(|it| it.join());
            found
                .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Measured<Vec<_>>>()
        })?;
        let bests = searches.iter().map(|(tried, _)| best(tried.iter()));
        let bests = Vec::from_iter(bests);
        // fgpu cannot put a card into MIG mode, so no manifest could check such a plan.
        let runnable = bests
            .iter()
            .flatten()
            .filter(|it| it.candidate.mechanism != Mechanism::Mig);
        let winner = best(runnable.copied()).map(|it| it.candidate.clone());
        let mut capacities = Vec::new();
        for ((&mechanism, best), (_, refusal)) in Mechanism::ALL.iter().zip(&bests).zip(&searches) {
            let row = CapacityRow::new(&scenario.device, &scenario.name, mechanism);
            capacities.push(match best {
                Some(best) => capacity_row(row, best, Some(&best.candidate) == winner.as_ref()),
                None => row.refused(refusal),
            });
        }
        let most = capacities
            .iter()
            .flat_map(|it| [it.simulated_capacity_per_s, it.load_per_s]);
        let most = REACH * most.flatten().fold(0.0, f64::max);
        let curve = |(row, best): (&CapacityRow, &Option<&Tried<'_>>)| {
            let loads = (1..=POINTS).map(|it| most * f64::from(it) / f64::from(POINTS));
            let point = |load| {
                let it = best.as_ref()?.prospect.at(load, Excess::default());
                let times = [it.tail, it.deadline];
                Some(LoadRow::new(
                    row,
                    load,
                    it.keeps_slos(),
                    times,
                    it.throughput,
                ))
            };
            Vec::from_iter(loads.filter_map(point))
        };
        let loads = capacities.iter().zip(&bests).flat_map(curve).collect();
        Ok(Tuning {
            capacities,
            loads,
            winner,
        })
    }

    /// The candidates of `mechanism` that have a plan, and the reason of the first that has none.
    fn search<'r>(
        &self,
        cell: &Cell<'a>,
        scenario: &'r Scenario,
        offered: &'r [Option<Load>],
        mechanism: Mechanism,
    ) -> Measured<(Vec<Tried<'r>>, String)> {
        let Work::CoRun(
            written @ CoRun {
                planner: Planner::Policy(_, predictions),
                ..
            },
        ) = &cell.work
        else {
            unreachable!("a scenario is a co-run with a policy");
        };
        let co_run = CoRun {
            mechanism,
            ..written.clone()
        };
        let jobs = co_run.jobs(cell)?;
        let (mut tried, mut refusals) = (Vec::new(), Vec::new());
        for candidate in Candidate::all(scenario, mechanism) {
            let spec = candidate.spec();
            let mut host = PolicyHost::new(self.executor, cell, &co_run, &spec, *predictions)?;
            let refused = |Infeasible(reason)| BackendError::Unsupported(reason);
            let plan = host.first_plan(&jobs).and_then(|it| it.map_err(refused));
            match plan.and_then(|plan| Prospect::of(scenario, &host, &plan, offered)) {
                Ok(prospect) => {
                    let at = |excess| prospect.at(prospect.load(), excess);
                    tried.push(Tried {
                        outlook: at(Excess::default()),
                        is_safe: at(known_error(mechanism)).keeps_slos(),
                        candidate,
                        prospect,
                    });
                }
                Err(BackendError::Unsupported(reason)) => refusals.push(reason),
                // A plan that starves a tenant gives no prediction, and others may still do.
                Err(failure) => refusals.push(format!("{candidate} has no prediction: {failure}")),
            }
        }
        // A candidate that was interrupted has not failed, and may be the best.
        self.executor.check_running()?;
        Ok((tried, refusals.into_iter().next().unwrap_or_default()))
    }
}

fn capacity_row(mut row: CapacityRow, best: &Tried<'_>, is_chosen: bool) -> CapacityRow {
    let Tried {
        candidate,
        prospect,
        outlook,
        is_safe,
    } = best;
    let error = known_error(candidate.mechanism);
    // Three digits are more than the simulator knows, and rounding up would overstate it.
    let capacity = |excess| {
        let exact = prospect.capacity(excess);
        let scale = 10_f64.powf(2.0 - exact.max(f64::MIN_POSITIVE).log10().floor().max(-6.0));
        (exact * scale).floor() / scale
    };
    (row.plan, row.chosen) = (Some(candidate.to_string()), is_chosen);
    row.load_per_s = Some(round(prospect.load(), 6));
    (row.slo_met, row.slo_met_despite_error) = (Some(outlook.keeps_slos()), Some(*is_safe));
    (row.tail_us, row.deadline_us) = (
        Some(outlook.tail.as_micros()),
        Some(outlook.deadline.as_micros()),
    );
    row.best_effort_throughput = outlook.throughput.map(|it| round(it, 4));
    let simulated = capacity(Excess::default());
    row.simulated_capacity_per_s = Some(simulated);
    // Each bisection has its own steps, which must not put this above the other.
    row.capacity_per_s = Some(capacity(error).min(simulated));
    [row.error_alone_pct, row.error_beside_pct] =
        [error.alone, error.beside].map(|it| Some((it * 100.0).round()));
    row
}
