//! Hosts a policy: it tells the policy how the clients fare, and has them follow its plans.
//!
//! To the policy, each partition is a tenant, and a free one has left. A tenant's demand holds for a
//! whole run, so every client that joins begins a new run, with a new policy and a first plan.

use std::time::Duration;

use anyhow::Result;
use fgpu_core::{Layout, Mechanism, Nanos, Plan};

use super::handover::Change;
use super::policy_run::PolicyRun;
use crate::ServedPolicy;
use crate::linux::broker::ServedPartitions;
use crate::linux::lease::{Applicant, LeaseManager};
use crate::linux::protocol::{Order, now};

/// Clients are polled at least this often, so that their reports stay short.
const LONGEST_POLL_PERIOD: Nanos = Nanos::millis(100);
/// The policy decides without the reports that have not come after this time.
const REPORT_WAIT: Nanos = Nanos::millis(1);

pub struct PolicyHost<'a> {
    served_policy: &'a ServedPolicy<'a>,
    /// The weights of the clients that state none.
    weights: &'a [u8],
    run: PolicyRun,
    /// The latest plan in which no tenant was paused.
    unpaused_plan: Plan,
    change: Change,
    /// When the change under way began.
    changed_at: Nanos,
    /// The client whom the change under way makes room for.
    admitting: Option<Applicant>,
    next_poll: Nanos,
    /// While reports are awaited, the time at which the policy decides without them.
    decide_by: Option<Nanos>,
}

impl<'a> PolicyHost<'a> {
    /// The policy's first plan is for clients that have stated nothing.
    pub fn new(
        served_policy: &'a ServedPolicy<'a>,
        weights: &'a [u8],
        layout: &Layout,
        mechanism: Mechanism,
    ) -> Result<Self> {
        let clients = vec![Default::default(); weights.len()];
        let run = PolicyRun::begin(served_policy, weights, (layout, mechanism), &clients)?;
        Ok(Self {
            unpaused_plan: run.plan.clone(),
            run,
            served_policy,
            weights,
            change: Change::default(),
            changed_at: now(),
            admitting: None,
            next_poll: now(),
            decide_by: None,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.run.plan
    }

    /// Does what is due. Returns how long the server may wait for its clients before the next call.
    pub fn advance(
        &mut self,
        served: &mut ServedPartitions,
        manager: &mut LeaseManager,
    ) -> Result<Duration> {
        if !self.change.advance(served, manager)? {
            self.refuse_applicant_if_stalled(served, manager);
            return Ok(REPORT_WAIT.into());
        }
        if let Some(cause) = self.change.failure.take() {
            manager.admit(Err(self.no_plan(&cause)));
            manager.set_plan_refusal(Some(cause));
        } else if let Some(applicant) = manager.applicant() {
            self.admit(applicant, served, manager);
        } else if manager.has_pin_request() {
            // A client that is pinned on borrowed SMs could never give them back.
            let plan = self.unpaused_plan.clone();
            if plan == self.run.plan || self.change_to(plan, served, manager).is_err() {
                manager.grant_pins();
            }
        } else {
            return Ok(self.follow(served, manager).into());
        }
        Ok(Duration::ZERO)
    }

    fn refuse_applicant_if_stalled(&self, served: &ServedPartitions, manager: &mut LeaseManager) {
        let is_stalled = |_: &usize| now() - self.changed_at > served.timeout().into();
        if let Some(partition) = manager.moving_partition().filter(is_stalled) {
            let cause = format!("the client of partition {partition} does not follow its plan");
            manager.admit(Err(cause));
        }
    }

    fn admit(
        &mut self,
        applicant: Applicant,
        served: &ServedPartitions,
        manager: &mut LeaseManager,
    ) {
        if self.admitting.take() == Some(applicant) {
            return manager.admit(Ok(()));
        }
        match self.begin_run(applicant, served, manager) {
            Ok(()) => self.admitting = Some(applicant),
            Err(cause) => manager.admit(Err(self.no_plan(&format!("{cause:#}")))),
        }
    }

    fn no_plan(&self, cause: &str) -> String {
        let name = self.served_policy.name;
        format!("the policy `{name}` has no plan that admits it: {cause}")
    }

    /// Nothing changes if this fails.
    fn begin_run(
        &mut self,
        applicant: Applicant,
        served: &ServedPartitions,
        manager: &mut LeaseManager,
    ) -> Result<()> {
        let client = |index| manager.holding(index).map(|it| (it.demand, it.mapped()));
        let clients = (0..self.weights.len()).map(client);
        let mut clients = Vec::from_iter(clients.map(Option::unwrap_or_default));
        clients[applicant.partition].0 = applicant.demand;
        let device = (served.layout(), served.mechanism);
        let run = PolicyRun::begin(self.served_policy, self.weights, device, &clients)?;
        self.change_to(run.plan.clone(), served, manager)?;
        self.run = run;
        manager.set_plan_refusal(None);
        Ok(())
    }

    fn change_to(
        &mut self,
        plan: Plan,
        served: &ServedPartitions,
        manager: &mut LeaseManager,
    ) -> Result<()> {
        (self.change, self.changed_at) = (Change::to(&plan, served, manager)?, now());
        if plan.partitions().iter().all(|it| !it.paused) {
            self.unpaused_plan = plan.clone();
        }
        (self.run.plan, self.admitting) = (plan, None);
        Ok(())
    }

    /// Polls the clients, and asks the policy when it is due. Returns the time until the next step.
    fn follow(&mut self, served: &ServedPartitions, manager: &mut LeaseManager) -> Nanos {
        let Some(decide_by) = self.decide_by else {
            if now() < self.next_poll {
                return self.next_poll - now();
            }
            manager
                .order_channels()
                .for_each(|it| it.send(&Order::Poll));
            self.decide_by = Some(now() + REPORT_WAIT);
            return Nanos(0);
        };
        if now() < decide_by && manager.order_channels().any(|it| it.is_awaited()) {
            return decide_by - now();
        }
        if self.run.observe(manager) && !manager.is_quiet() {
            let decided = self.decide(served, manager);
            manager.set_plan_refusal(decided.err().map(|cause| format!("{cause:#}")));
        }
        let next_decision = self.run.next_decision.filter(|_| !manager.is_quiet());
        let latest = now() + LONGEST_POLL_PERIOD;
        (self.decide_by, self.next_poll) =
            (None, next_decision.map_or(latest, |it| it.min(latest)));
        Nanos(0)
    }

    /// If there is no plan that the clients can follow, the one in force stays.
    fn decide(&mut self, served: &ServedPartitions, manager: &mut LeaseManager) -> Result<()> {
        let plan = self.run.next_plan(served.layout(), served.mechanism)?;
        if plan != self.run.plan {
            self.change_to(plan, served, manager)?;
        }
        Ok(())
    }
}
