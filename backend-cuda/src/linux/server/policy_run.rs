//! One policy with one set of demands, and what it has been told of the clients.

use anyhow::Result;
use fgpu_core::{
    Arrivals, Bytes, Demand, Layout, Mechanism, Nanos, Plan, Policy, Progress, Status, View,
};

use super::estimate::{Estimates, demand};
use crate::ServedPolicy;
use crate::linux::lease::LeaseManager;
use crate::linux::protocol::{StatedDemand, now};

pub struct PolicyRun {
    policy: Box<dyn Policy>,
    stated: Vec<StatedDemand>,
    demands: Vec<Demand>,
    origin: Nanos,
    /// The policy's plan that is in force.
    pub plan: Plan,
    /// The plan that it began with, which lends nothing and helps nobody.
    pub first_plan: Plan,
    statuses: Vec<Status>,
    /// By tenant, when its last job ended.
    last_ends: Vec<Nanos>,
    /// When the policy wants to be asked next, on the shared clock.
    pub next_decision: Option<Nanos>,
}

impl PolicyRun {
    /// `clients` has each partition's stated demand, and the memory that its client holds, unless
    /// it is free.
    pub fn begin(
        served_policy: &ServedPolicy<'_>,
        weights: &[u8],
        (layout, mechanism): (&Layout, Mechanism),
        clients: &[Option<(StatedDemand, Bytes)>],
    ) -> Result<Self> {
        let demand = |(index, (client, &weight)): (usize, (&Option<_>, _))| {
            let (stated, memory) = client.unwrap_or_default();
            let mut demand = demand(index, stated, weight, memory);
            if client.is_none() {
                demand.arrivals = Arrivals::At(Vec::new());
            }
            demand
        };
        let demands = Vec::from_iter(clients.iter().zip(weights).enumerate().map(demand));
        let stated = Vec::from_iter(clients.iter().map(|it| it.unwrap_or_default().0));
        let mut policy = served_policy.kind.build(&served_policy.params)?;
        let estimates = Estimates {
            layout,
            mechanism,
            stated: &stated,
        };
        let plan = View::new(layout, mechanism, &demands).ask(&mut *policy, &estimates)?;
        Ok(Self {
            next_decision: Some(now()),
            policy,
            stated,
            demands,
            origin: now(),
            first_plan: plan.clone(),
            plan,
            statuses: vec![Status::default(); clients.len()],
            last_ends: vec![now(); clients.len()],
        })
    }

    /// Takes the clients' reports, and says whether the policy is to be asked.
    pub fn observe(&mut self, manager: &mut LeaseManager) -> bool {
        let mut is_due = self.next_decision.is_some_and(|time| time <= now());
        let tenants = self.statuses.iter_mut().zip(&mut self.last_ends);
        for (index, (status, last_end)) in tenants.enumerate() {
            let orders = manager.holding(index).and_then(|it| it.orders.as_mut());
            let report = orders.map(|it| it.take_report());
            is_due |= report.is_none() && !status.has_left;
            (status.has_joined, status.has_left) = (true, report.is_none());
            let report = report.unwrap_or_default();
            *last_end = report.activity.jobs.last().map_or(*last_end, |job| job.end);
            status.pending = report.pending;
            status.idle_for = if report.pending == 0 {
                now() - *last_end
            } else {
                Nanos(0)
            };
            // Only a policy that follows the run is asked often enough to be told of every job.
            if self.policy.period().is_none() {
                status.finished.clear();
            }
            (status.finished).extend(report.activity.since(self.origin).jobs);
        }
        is_due
    }

    pub fn next_plan(&mut self, layout: &Layout, mechanism: Mechanism) -> Result<Plan> {
        self.next_decision = self.policy.period().map(|period| now() + period);
        let mut view = View::new(layout, mechanism, &self.demands);
        view.progress = Some(Progress::new(
            now() - self.origin,
            &self.plan,
            &self.statuses,
        ));
        let estimates = Estimates {
            layout,
            mechanism,
            stated: &self.stated,
        };
        let answer = view.ask(&mut *self.policy, &estimates);
        self.statuses.iter_mut().for_each(|it| it.finished.clear());
        Ok(answer?)
    }
}
