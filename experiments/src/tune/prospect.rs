//! What a plan would give a scenario's tenants at any load, from a few predictions.

use fgpu_core::{
    Arrivals, Demand, Interval, Nanos, Partition, Placement, Plan, Predictor, Seed, Sharing,
};

use super::queue::{Service, Yielding};
use crate::manifest::{Scenario, Tenant};
use crate::measure::{Measured, PolicyHost};

/// Generated arrivals are replayed for so many jobs, which puts 200 beyond a 99th percentile.
const JOBS: f64 = 20_000.0;
/// Bisections of the load, which leave under a thousandth of the most that the card could serve.
const BISECTIONS: usize = 11;

pub struct Prospect<'a> {
    /// Each with its releases at the scenario's own load.
    latency_critical: Vec<(&'a Tenant, &'a [Nanos], Service)>,
    best_effort: Vec<BestEffort>,
}

/// A tenant's throughput, where the whole GPU has 1.
struct BestEffort {
    /// While the latency-critical tenants idle, and while they run.
    alone: f64,
    beside: f64,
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
}

impl Outlook {
    pub fn keeps_slos(self) -> bool {
        self.tail <= self.deadline
    }

    pub fn strain(self) -> f64 {
        self.tail.0 as f64 / self.deadline.0 as f64
    }
}

impl<'a> Prospect<'a> {
    /// `releases` has those of each tenant, as [`releases`] gives them.
    pub fn of(
        scenario: &'a Scenario,
        host: &PolicyHost<'_>,
        plan: &Plan,
        releases: &'a [Vec<Nanos>],
    ) -> Measured<Self> {
        let (mut latency_critical, mut best_effort) = (Vec::new(), Vec::new());
        let without_critical = changed(host, plan, |demand, it| {
            it.paused = demand.deadline.is_some()
        })?;
        for (index, tenant) in scenario.tenants.iter().enumerate() {
            let runtime = |placement| Ok(host.predictor.runtime(index, placement)?.mean.0 as f64);
            if tenant.deadline.is_some() {
                let beside = host.predictor.runtime(index, Placement::Among(plan))?.mean;
                latency_critical.push((
                    &**tenant,
                    &releases[index][..],
                    service(host, plan, index, beside)?,
                ));
                continue;
            }
            let whole: Measured<f64> = runtime(Placement::Unpartitioned);
            let whole = whole?;
            best_effort.push(BestEffort {
                alone: whole / runtime(Placement::Among(&without_critical))?,
                beside: whole / runtime(Placement::Among(plan))?,
                offered: (tenant.arrivals.rate()).map_or(f64::INFINITY, |it| it.0 * whole / 1e9),
            });
        }
        Ok(Self {
            latency_critical,
            best_effort,
        })
    }

    /// The latency-critical jobs a second that the scenario has.
    pub fn load(&self) -> f64 {
        let rates = self
            .latency_critical
            .iter()
            .filter_map(|it| it.0.arrivals.rate());
        rates.map(|it| it.0).sum()
    }

    /// With `load` jobs a second, each of which takes `error` times as long as predicted.
    pub fn at(&self, load: f64, error: f64) -> Outlook {
        let (mut idle, mut calm, mut worst) = (1.0, 1.0, None::<Outlook>);
        let stretch = self.load() / load;
        for &(tenant, releases, service) in &self.latency_critical {
            let releases = Vec::from_iter(
                releases
                    .iter()
                    .map(|it| Nanos((it.0 as f64 * stretch) as u64)),
            );
            let mut replay = service.scaled(error).replay(&releases);
            // Tenants are taken to be busy independently of each other.
            (idle, calm) = (idle * (1.0 - replay.busy), calm * (1.0 - replay.urgent));
            let own = Outlook {
                tail: replay.tail(tenant.percentile),
                deadline: tenant.deadline.expect("it is latency-critical"),
                throughput: None,
            };
            worst = worst.filter(|it| it.strain() >= own.strain()).or(Some(own));
        }
        let throughput =
            |it: &BestEffort| it.offered.min(idle * it.alone + (calm - idle) * it.beside);
        Outlook {
            throughput: self.best_effort.iter().map(throughput).reduce(|a, b| a + b),
            ..worst.expect("a tuned scenario has an SLO")
        }
    }

    /// The most load at which it keeps the SLOs, and at which no queue grows without end.
    pub fn capacity(&self, error: f64) -> f64 {
        let utilization = |(tenant, _, service): &(&Tenant, _, Service)| {
            Some(
                tenant.arrivals.rate()?.0 * service.scaled(error).shortest_runtime().0 as f64 / 1e9,
            )
        };
        let busiest = self
            .latency_critical
            .iter()
            .filter_map(utilization)
            .fold(0.0, f64::max);
        let (mut holds, mut fails) = (0.0, self.load() / busiest);
        for _ in 0..BISECTIONS {
            let middle = f64::midpoint(holds, fails);
            *(if self.at(middle, error).keeps_slos() {
                &mut holds
            } else {
                &mut fails
            }) = middle;
        }
        holds
    }
}

/// The releases that are replayed for a tenant, faster or slower for each load. Of a trace they are
/// those that the scenario plays. One job stands for any that run back to back, which never queue.
pub fn releases(scenario: &Scenario, tenant: &Tenant, seed: Seed) -> Vec<Nanos> {
    let present = match (tenant.arrivals.trace(), tenant.arrivals.rate()) {
        (None, Some(rate)) => Interval {
            start: Nanos(0),
            end: Nanos((JOBS * 1e9 / rate.0) as u64),
        },
        _ => tenant.present(scenario.duration),
    };
    let releases = tenant
        .arrivals
        .releases(present, seed.derive(tenant.name.as_str()));
    releases.unwrap_or_else(|| vec![Nanos(0)])
}

/// The fraction of a tenant's jobs that would be late in `plan`, if one takes `runtime` beside busy
/// neighbors.
pub fn missed(host: &PolicyHost<'_>, plan: &Plan, tenant: usize, runtime: Nanos) -> Measured<f64> {
    let Demand {
        arrivals, deadline, ..
    } = &host.demands[tenant];
    let releases = match arrivals {
        Arrivals::At(releases) => &releases[..],
        _ => &[Nanos(0)],
    };
    let replay = service(host, plan, tenant, runtime)?.replay(releases);
    Ok(deadline.map_or(0.0, |it| replay.missed(it)))
}

fn service(host: &PolicyHost<'_>, plan: &Plan, tenant: usize, runtime: Nanos) -> Measured<Service> {
    let own = &plan.partitions()[tenant];
    let yielding = plan.partitions().iter().filter(|it| !it.has_priority);
    let reaction = yielding
        .filter_map(|it| it.checkpoints)
        .max()
        .unwrap_or_default();
    let Some(urgency) = own.urgency else {
        return Ok(Service {
            runtime,
            yielding: None,
        });
    };
    let while_urgent = |is_widened: bool| {
        let plan = changed(host, plan, |_, it| {
            it.paused = it.checkpoints.is_some() && !it.has_priority;
            if is_widened && it.urgency.is_some() {
                it.sms = host.predictor.layout().all_sms();
            }
        })?;
        host.predictor
            .runtime(tenant, Placement::Among(&plan))
            .map(|it| it.mean)
    };
    let yielding = Yielding {
        urgency,
        interval: own.checkpoints.unwrap_or(runtime),
        reaction,
        quiet: while_urgent(false)?,
        widened: while_urgent(true)?,
    };
    Ok(Service {
        runtime,
        yielding: Some(yielding),
    })
}

fn changed(
    host: &PolicyHost<'_>,
    plan: &Plan,
    change: impl Fn(&Demand, &mut Partition),
) -> Measured<Plan> {
    let mut partitions = plan.partitions().to_vec();
    (host.demands.iter().zip(&mut partitions)).for_each(|(demand, it)| change(demand, it));
    let plan = Plan::new(host.predictor.layout(), partitions, Sharing::SmsAndColors);
    plan.map_err(|cause| fgpu_core::BackendError::Unsupported(cause.to_string()))
}
