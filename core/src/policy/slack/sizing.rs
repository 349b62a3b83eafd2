//! The first plan of `slack`: the latency-critical tenants' SMs, when their jobs become urgent, and
//! whether those SMs must be theirs alone.

use itertools::Itertools;

use super::{SHORTEST_INTERVAL, Slack, sms};
use crate::policy::with_margin;
use crate::{
    Arrivals, Bytes, Infeasible, Nanos, Partition, Placement, Plan, Predictor, Sharing, SmSet,
    Urgency, View,
};

/// The percentages of the SMs that are tried for latency-critical tenants. On fewer than half their
/// jobs become urgent so often that best-effort tenants lose more than they gain.
const SHARES: [f64; 5] = [50.0, 62.5, 75.0, 87.5, 100.0];
/// This part of the shortest deadline is kept in hand, for the host to notice and to launch. It is
/// also the time between checkpoints, where that is not too costly.
const PARTS: u64 = 20;
/// A best-effort checkpoint is a launch of a few microseconds, so they are this far apart...
const CHEAP_INTERVAL: Nanos = Nanos::micros(150);
/// ...unless the shortest deadline would then have room for fewer.
const LEAST_STRETCHES: u64 = 8;
/// A best-effort job that fits so often in the shortest deadline stops in time, whatever it does.
const SHORT_JOBS: u64 = 4;
/// SMs are reserved only if that leaves at most this fraction of a tenant's runtime.
const WORTH_RESERVING: f64 = 0.8;

pub(super) struct Sizing<'a> {
    pub policy: &'a Slack,
    pub view: &'a View<'a>,
    pub model: &'a dyn Predictor,
}

impl Sizing<'_> {
    /// Best-effort tenants have all SMs here.
    pub fn partitions(&self) -> Result<Vec<Partition>, Infeasible> {
        let (mut partitions, runtimes) = self.least_share()?;
        let widened = self.quiet_runtimes(self.with_share(100.0))?;
        for (tenant, demand) in self.view.tenants.iter().enumerate() {
            let target = demand
                .deadline
                .zip(self.reserve())
                .map(|(it, less)| it - less);
            partitions[tenant].urgency =
                target.map(|target| Urgency::new(target, runtimes[tenant], widened[tenant]));
        }
        Ok(partitions)
    }

    /// Priority preempts no block, and a checkpoint no kernel. So beside a neighbor with long ones,
    /// latency-critical tenants need SMs that it keeps off. Returns those, or none.
    pub fn reserved(&self, partitions: &[Partition]) -> Result<SmSet, Infeasible> {
        let (Some(first), Some(deadline)) = (self.critical().next(), self.shortest_deadline())
        else {
            return Ok(SmSet::default());
        };
        let (own, mut has_long_jobs) = (&partitions[first].sms, false);
        for tenant in self.best_effort() {
            let runtime = self.model.runtime(tenant, Placement::Unpartitioned)?.mean;
            has_long_jobs |= runtime.0 > deadline.0 / SHORT_JOBS;
        }
        if !has_long_jobs {
            return Ok(SmSet::default());
        }
        let beside_busy_neighbors = |tenant, reserved: &SmSet| -> Result<Nanos, Infeasible> {
            let mut partitions = partitions.to_vec();
            sms::divide(self.view, reserved, self.best_effort(), &mut partitions);
            let plan = self.view.plan_of(partitions)?;
            Ok(self.model.runtime(tenant, Placement::Among(&plan))?.p99)
        };
        for tenant in self.critical() {
            let shared = beside_busy_neighbors(tenant, &SmSet::default())?;
            if !self.keeps_slo(tenant, shared)
                && (beside_busy_neighbors(tenant, own)?.0 as f64)
                    < WORTH_RESERVING * shared.0 as f64
            {
                return Ok(own.clone());
            }
        }
        Ok(SmSet::default())
    }

    /// The first share in which all keep their SLOs while nothing else runs, or else the last.
    fn least_share(&self) -> Result<(Vec<Partition>, Vec<Nanos>), Infeasible> {
        let shares = match &self.policy.share {
            // SMs are kept from latency-critical tenants only for the sake of others.
            _ if self.best_effort().next().is_none() => &[100.0],
            Some(share) => std::slice::from_ref(share),
            None => &SHARES,
        };
        let mut found = Default::default();
        for &share in shares {
            let partitions = self.with_share(share);
            let runtimes = self.quiet_runtimes(partitions.clone())?;
            let suffices = self.critical().all(|it| self.keeps_slo(it, runtimes[it]));
            found = (partitions, runtimes);
            if suffices {
                break;
            }
        }
        Ok(found)
    }

    fn with_share(&self, share: f64) -> Vec<Partition> {
        let layout = self.view.layout;
        let mut best_effort = Partition::new(layout.all_sms(), layout.all_colors(), Bytes(0));
        best_effort.checkpoints = self.interval();
        let critical = Partition {
            sms: sms::spread(layout, share),
            has_priority: true,
            checkpoints: self.reserve(),
            ..best_effort.clone()
        };
        let tenants = self.view.tenants.iter();
        let own = tenants.map(|it| {
            if it.deadline.is_some() {
                &critical
            } else {
                &best_effort
            }
        });
        own.cloned().collect()
    }

    /// By latency-critical tenant, its runtime with the margin while only those run. It lies between
    /// the runtimes alone and beside the others, by how much of the time those are busy.
    fn quiet_runtimes(&self, mut partitions: Vec<Partition>) -> Result<Vec<Nanos>, Infeasible> {
        self.best_effort()
            .for_each(|it| partitions[it].paused = true);
        let plan = Plan::new(self.view.layout, partitions, Sharing::SmsAndColors)?;
        let mut alone = vec![Nanos(0); self.view.tenants.len()];
        for tenant in self.critical() {
            let own = Placement::Alone(&plan.partitions()[tenant]);
            alone[tenant] = self.model.runtime(tenant, own)?.mean;
        }
        let mut runtimes = alone.clone();
        for tenant in self.critical() {
            let others = self.critical().filter(|&other| other != tenant);
            let busy = others.map(|it| utilization(&self.view.tenants[it].arrivals, alone[it]));
            let busy = busy.sum::<f64>().min(1.0);
            if busy > 0.0 {
                let among = self.model.runtime(tenant, Placement::Among(&plan))?.mean;
                runtimes[tenant] += Nanos(((among - alone[tenant]).0 as f64 * busy) as u64);
            }
            runtimes[tenant] = with_margin(runtimes[tenant], self.policy.margin);
        }
        Ok(runtimes)
    }

    fn keeps_slo(&self, tenant: usize, runtime: Nanos) -> bool {
        let demand = &self.view.tenants[tenant];
        100.0 * demand.missed(runtime) <= 100.0 - demand.percentile
    }

    fn critical(&self) -> impl Iterator<Item = usize> {
        (self.view.tenants.iter()).positions(|it| it.deadline.is_some())
    }

    fn best_effort(&self) -> impl Iterator<Item = usize> {
        (self.view.tenants.iter()).positions(|it| it.deadline.is_none())
    }

    fn shortest_deadline(&self) -> Option<Nanos> {
        self.view.tenants.iter().filter_map(|it| it.deadline).min()
    }

    fn reserve(&self) -> Option<Nanos> {
        Some(Nanos(self.shortest_deadline()?.0 / PARTS).max(SHORTEST_INTERVAL))
    }

    fn interval(&self) -> Option<Nanos> {
        let cheap = CHEAP_INTERVAL.min(Nanos(self.shortest_deadline()?.0 / LEAST_STRETCHES));
        self.policy.interval.or(self.reserve().max(Some(cheap)))
    }
}

/// The fraction of the time that jobs of this `runtime` take.
fn utilization(arrivals: &Arrivals, runtime: Nanos) -> f64 {
    match arrivals {
        Arrivals::At(releases) if let [first, .., last] = releases[..] => {
            (releases.len() - 1) as f64 * runtime.0 as f64 / (last - first).0.max(1) as f64
        }
        _ => 1.0,
    }
}
