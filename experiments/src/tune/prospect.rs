//! What a plan would give a scenario's tenants at any load, from a few predictions.

use std::cmp::Ordering;

use fgpu_core::{Interval, Nanos, Placement, Plan, Predictor, Seed, Sharing};
use itertools::Itertools;

use super::queue::{Company, Excess, Queue, Runtime, Service, Yielding, replay};
use crate::manifest::{Scenario, Tenant};
use crate::measure::{Measured, PolicyHost};

/// Generated arrivals are replayed until each tenant has had so many jobs, which puts 200 beyond a
/// 99th percentile, or until all together have had the most.
const JOBS: f64 = 20_000.0;
const MOST_JOBS: f64 = 80_000.0;
/// Bisections of the load, which leave under a thousandth of the most that the card could serve.
const BISECTIONS: usize = 11;
/// One job stands for any that run back to back, since those never queue.
const ONE_JOB: &[Nanos] = &[Nanos(0)];

pub struct Prospect<'a> {
    /// The latency-critical tenants that have a load, each with that of the scenario.
    queued: Vec<(&'a Tenant, &'a Load, Service)>,
    /// Those that run back to back.
    steady: Vec<(&'a Tenant, Service)>,
    best_effort: Vec<BestEffort>,
}

/// A latency-critical tenant's jobs, which are replayed faster or slower for other loads.
pub struct Load {
    releases: Vec<Nanos>,
    per_s: f64,
}

/// A tenant's throughput, where the whole GPU has 1.
struct BestEffort {
    /// Beside none of the queued tenants, beside each, and beside all.
    beside: Company,
    /// What its own arrivals allow.
    offered: f64,
}

/// A plan at one load.
#[derive(Clone, Copy)]
pub struct Outlook {
    /// The response time at its percentile of the tenant that is nearest to its deadline or beyond.
    pub tail: Nanos,
    pub deadline: Nanos,
    pub throughput: Option<f64>,
    /// That of the busiest queue. From 1 on it grows without end, which a replay may not show.
    utilization: f64,
}

impl Outlook {
    pub fn keeps_slos(self) -> bool {
        self.tail <= self.deadline && self.utilization < 1.0
    }

    /// Which is nearer to missing its SLO, or farther beyond it. An overload counts first.
    pub fn cmp_strain(&self, other: &Self) -> Ordering {
        let overload = |it: &Self| it.utilization.max(1.0);
        let lateness = |it: &Self| it.tail.0 as f64 / it.deadline.0 as f64;
        (overload(self).total_cmp(&overload(other)))
            .then(lateness(self).total_cmp(&lateness(other)))
    }
}

impl<'a> Prospect<'a> {
    /// `loads` is what [`loads`] gives.
    pub fn of(
        scenario: &'a Scenario,
        host: &PolicyHost<'_>,
        plan: &Plan,
        loads: &'a [Option<Load>],
    ) -> Measured<Self> {
        let queues = Vec::from_iter(loads.iter().positions(Option::is_some));
        let all_but = |own| without(&queues, own);
        let (mut queued, mut steady, mut best_effort) = (Vec::new(), Vec::new(), Vec::new());
        for (index, tenant) in scenario.tenants.iter().map(|it| &**it).enumerate() {
            let seat = Seat { host, plan, index };
            if let Some(load) = &loads[index] {
                queued.push((tenant, load, seat.service(&all_but(index))?));
            } else if tenant.deadline.is_some() {
                steady.push((tenant, seat.service(&[])?));
            } else {
                let whole = host.predictor.runtime(index, Placement::Unpartitioned)?;
                let whole = whole.mean.0 as f64;
                let speed = |idle: &[usize]| -> Measured<f64> {
                    Ok(whole / seat.runtime(Phase::Relaxed, idle)?.0 as f64)
                };
                let beside = Company {
                    none: speed(&queues)?,
                    sole: queues.iter().map(|&it| speed(&all_but(it))).try_collect()?,
                    crowded: speed(&[])?,
                };
                let rate = tenant.arrivals.rate();
                let offered = rate.map_or(f64::INFINITY, |it| it.0 * whole / 1e9);
                best_effort.push(BestEffort { beside, offered });
            }
        }
        Ok(Self {
            queued,
            steady,
            best_effort,
        })
    }

    /// The latency-critical jobs a second that the scenario has.
    pub fn load(&self) -> f64 {
        self.queued.iter().map(|it| it.1.per_s).sum()
    }

    /// The load at which some queue's jobs take all of its time, even at their fastest.
    fn saturation(&self, excess: Excess) -> f64 {
        let utilizations = self.queued.iter().map(|(_, load, service)| {
            load.per_s * service.with(excess).shortest_runtime().0 as f64 / 1e9
        });
        self.load() / utilizations.fold(0.0, f64::max)
    }

    /// With `load` jobs a second, each of which takes longer than predicted by `excess`.
    pub fn at(&self, load: f64, excess: Excess) -> Outlook {
        let stretch = self.load() / load;
        let stretched = |it: &Nanos| Nanos((it.0 as f64 * stretch) as u64);
        let releases = self
            .queued
            .iter()
            .map(|it| it.1.releases.iter().map(stretched));
        let releases = Vec::from_iter(releases.map(Vec::from_iter));
        let queues = (self.queued.iter().zip(&releases))
            .map(|((_, _, service), releases)| Queue::new(service.with(excess), releases));
        let mut queues = Vec::from_iter(queues);
        let time = replay(&mut queues);
        // The part of the time in which no steady tenant is urgent.
        let mut calm = 1.0;
        for (_, service) in &self.steady {
            let mut own = [Queue::new(service.with(excess), ONE_JOB)];
            calm *= replay(&mut own).sole[0];
            queues.extend(own);
        }
        let throughput = |BestEffort { beside, offered }: &BestEffort| {
            let sole: f64 = time.sole.iter().zip(&beside.sole).map(|(a, b)| a * b).sum();
            offered.min(calm * (time.none * beside.none + sole + time.crowded * beside.crowded))
        };
        let throughput = self.best_effort.iter().map(throughput).reduce(|a, b| a + b);
        let tenants = (self.queued.iter().map(|it| it.0)).chain(self.steady.iter().map(|it| it.0));
        let utilization = load / self.saturation(excess);
        let outlooks = tenants.zip(&mut queues).map(|(tenant, queue)| Outlook {
            tail: queue.responses.tail(tenant.percentile),
            deadline: tenant.deadline.expect("it is latency-critical"),
            throughput,
            utilization,
        });
        let worst = outlooks.max_by(Outlook::cmp_strain);
        worst.expect("a tuned scenario has an SLO")
    }

    /// The most load at which it keeps the SLOs.
    pub fn capacity(&self, excess: Excess) -> f64 {
        // Tails need not rise with the load, so this starts from the verdict at the scenario's own.
        let (own, most) = (self.load(), self.saturation(excess));
        let (mut holds, mut fails) = match self.at(own, excess).keeps_slos() {
            true => (own, most),
            false => (0.0, own.min(most)),
        };
        for _ in 0..BISECTIONS {
            let middle = f64::midpoint(holds, fails);
            match self.at(middle, excess).keeps_slos() {
                true => holds = middle,
                false => fails = middle,
            }
        }
        holds
    }
}

/// By tenant, its load if it has a deadline and does not run back to back. They all cover the time of
/// the scenario if one is from a trace.
pub fn loads(scenario: &Scenario, seed: Seed) -> Vec<Option<Load>> {
    let critical = scenario.tenants.iter().filter(|it| it.deadline.is_some());
    let rates = critical
        .clone()
        .filter_map(|it| Some(it.arrivals.rate()?.0));
    let seconds = rates.clone().map(|it| JOBS / it).fold(0.0, f64::max);
    let end = match critical.clone().any(|it| it.arrivals.trace().is_some()) {
        true => scenario.duration,
        false => Nanos((1e9 * seconds.min(MOST_JOBS / rates.sum::<f64>())) as u64),
    };
    let start = Nanos(0);
    let own = scenario.tenants.iter().map(|tenant| {
        let seed = tenant
            .deadline
            .and(Some(seed.derive(tenant.name.as_str())))?;
        let mut releases = tenant.arrivals.releases(Interval { start, end }, seed)?;
        // A tenant whose jobs are rare beside the others' must not go unjudged.
        if releases.is_empty() {
            releases.push(start);
        }
        // What is played of a trace may have another rate than the whole.
        let is_cut = (tenant.arrivals.trace()).is_some_and(|it| !it.ends_within(releases.len()));
        let played = 1e9 * releases.len() as f64 / end.0 as f64;
        let per_s = tenant
            .arrivals
            .rate()
            .filter(|_| !is_cut)
            .map_or(played, |it| it.0);
        Some(Load { releases, per_s })
    });
    own.collect()
}

/// The fraction of a tenant's jobs that would be late in `plan`, if one takes `runtime` beside busy
/// neighbors.
pub fn missed(
    host: &PolicyHost<'_>,
    plan: &Plan,
    index: usize,
    load: Option<&Load>,
    runtime: Nanos,
) -> Measured<f64> {
    let demand = &host.demands[index];
    let releases = load.map_or(ONE_JOB, |it| &it.releases);
    let service = Service {
        runtime: Runtime::fixed(runtime),
        yielding: Seat { host, plan, index }.yielding(&[])?,
    };
    let mut queues = [Queue::new(service, releases)];
    replay(&mut queues);
    let [Queue { responses, .. }] = queues;
    Ok(demand.deadline.map_or(0.0, |it| responses.missed(it)))
}

fn without(tenants: &[usize], one: usize) -> Vec<usize> {
    tenants.iter().copied().filter(|&it| it != one).collect()
}

/// A tenant in a plan.
struct Seat<'a> {
    host: &'a PolicyHost<'a>,
    plan: &'a Plan,
    index: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Relaxed,
    /// Best-effort tenants stand still.
    Quiet,
    /// Urgent jobs also have all SMs.
    Widened,
}

impl Seat<'_> {
    /// `others` are the tenants of the other queues.
    fn service(&self, others: &[usize]) -> Measured<Service> {
        Ok(Service {
            runtime: self.runtimes(Phase::Relaxed, others)?,
            yielding: self.yielding(others)?,
        })
    }

    fn yielding(&self, others: &[usize]) -> Measured<Option<Yielding>> {
        let own = &self.plan.partitions()[self.index];
        let Some(urgency) = own.urgency else {
            return Ok(None);
        };
        let best_effort = self.plan.partitions().iter().filter(|it| it.yields());
        let reaction = best_effort.filter_map(|it| it.checkpoints).max();
        Ok(Some(Yielding {
            urgency,
            interval: own.checkpoints.unwrap_or(Nanos(u64::MAX)),
            reaction: reaction.unwrap_or_default(),
            quiet: self.runtimes(Phase::Quiet, others)?,
            widened: self.runtimes(Phase::Widened, others)?,
        }))
    }

    fn runtimes(&self, phase: Phase, others: &[usize]) -> Measured<Runtime> {
        let paired = |&other: &usize| self.runtime(phase, &without(others, other));
        Ok(Runtime {
            sole: self.runtime(phase, others)?,
            paired: others.iter().map(paired).try_collect()?,
            crowded: self.runtime(phase, &[])?,
        })
    }

    /// A job's mean time while all tenants are busy but those that are `idle`.
    fn runtime(&self, phase: Phase, idle: &[usize]) -> Measured<Nanos> {
        let layout = self.host.predictor.layout();
        let mut partitions = self.plan.partitions().to_vec();
        for (tenant, it) in partitions.iter_mut().enumerate() {
            it.paused = idle.contains(&tenant) || (it.yields() && phase != Phase::Relaxed);
            if phase == Phase::Widened && it.urgency.is_some() {
                it.sms = layout.all_sms();
            }
        }
        let plan = Plan::new(layout, partitions, Sharing::SmsAndColors)
            .map_err(|cause| fgpu_core::BackendError::Unsupported(cause.to_string()))?;
        let among = Placement::Among(&plan);
        Ok(self.host.predictor.runtime(self.index, among)?.mean)
    }
}
