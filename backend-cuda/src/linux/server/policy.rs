//! Hosts a policy: it tells the policy how the clients fare, and has them follow its plans.
//!
//! To the policy, each partition is a tenant, and a free one has left. A tenant's demand holds for a
//! whole run, so every client that joins begins a new run, with a new policy and a first plan.

use std::time::Duration;

use anyhow::Result;
use fgpu_core::{Bytes, Layout, Mechanism, Nanos, Plan};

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
    underway: Option<Underway>,
    next_poll: Nanos,
    /// While reports are awaited, the time at which the policy decides without them.
    decide_by: Option<Nanos>,
}

/// A change of plan. The policy's run learns of it only once it has succeeded.
struct Underway {
    change: Change,
    began: Nanos,
    plan: Plan,
    /// The client whom it makes room for, and the run that then begins.
    newcomer: Option<(Applicant, PolicyRun)>,
}

impl<'a> PolicyHost<'a> {
    /// The policy's first plan is for clients that have stated nothing.
    pub fn new(
        served_policy: &'a ServedPolicy<'a>,
        weights: &'a [u8],
        layout: &Layout,
        mechanism: Mechanism,
    ) -> Result<Self> {
        let clients = vec![None; weights.len()];
        let run = PolicyRun::begin(served_policy, weights, (layout, mechanism), &clients)?;
        Ok(Self {
            run,
            served_policy,
            weights,
            underway: None,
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
        let mut wait = Nanos(0);
        if let Some(mut underway) = self.underway.take() {
            if underway.change.advance(served, manager)? {
                self.conclude(underway, manager);
            } else {
                underway.refuse_others_if_stalled(served, manager);
                (self.underway, wait) = (Some(underway), REPORT_WAIT);
            }
        } else if let Some(applicant) = manager.applicant() {
            if let Err(cause) = self.begin_run(applicant, served, manager) {
                self.refuse(&format!("{cause:#}"), manager);
            }
        } else if manager.has_pin_request() && self.run.plan != self.run.first_plan {
            // A loan, or help for a late tenant, could never end for a pinned client.
            if let Err(cause) = self.change_to(self.run.first_plan.clone(), served, manager) {
                manager.refuse_pins(&format!("{cause:#}"));
            }
            // That plan may have shares for clients that have left since.
            self.run.next_decision = Some(now());
        } else {
            wait = self.follow(served, manager);
        }
        manager.allow_pins(self.underway.is_none() && self.run.plan == self.run.first_plan);
        Ok(wait.into())
    }

    fn conclude(&mut self, underway: Underway, manager: &mut LeaseManager) {
        let (applicant, run) = underway.newcomer.unzip();
        // The client may have given up, and another may be next.
        let is_waiting = applicant.is_some() && applicant == manager.applicant();
        if let Some(cause) = underway.change.failure {
            if is_waiting {
                self.refuse(&cause, manager);
            }
            manager.refuse_pins(&cause);
            return manager.set_plan_refusal(Some(cause));
        }
        if let Some(run) = run {
            self.run = run;
        }
        self.run.plan = underway.plan;
        manager.set_plan_refusal(None);
        if is_waiting {
            manager.admit(Ok(()));
        }
    }

    fn refuse(&self, cause: &str, manager: &mut LeaseManager) {
        let name = self.served_policy.kind.name();
        let refusal = format!("the policy `{name}` has no plan that admits it: {cause}");
        manager.admit(Err(refusal));
    }

    fn begin_run(
        &mut self,
        applicant: Applicant,
        served: &ServedPartitions,
        manager: &mut LeaseManager,
    ) -> Result<()> {
        let client = |index| manager.holding(index).map(|it| (it.demand, it.mapped()));
        let mut clients = Vec::from_iter((0..self.weights.len()).map(client));
        clients[applicant.partition] = Some((applicant.demand, Bytes(0)));
        let device = (served.layout(), served.mechanism);
        let run = PolicyRun::begin(self.served_policy, self.weights, device, &clients)?;
        let underway = self.change_to(run.plan.clone(), served, manager)?;
        underway.newcomer = Some((applicant, run));
        self.next_poll = now();
        Ok(())
    }

    /// Nothing changes if this fails.
    fn change_to(
        &mut self,
        plan: Plan,
        served: &ServedPartitions,
        manager: &mut LeaseManager,
    ) -> Result<&mut Underway> {
        Ok(self.underway.insert(Underway {
            change: Change::to(&plan, served, manager)?,
            began: now(),
            plan,
            newcomer: None,
        }))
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

impl Underway {
    fn refuse_others_if_stalled(&self, served: &ServedPartitions, manager: &mut LeaseManager) {
        let is_stalled = |_: &usize| now() - self.began > served.timeout().into();
        if let Some(partition) = manager.moving_partition().filter(is_stalled) {
            let cause = format!("the client of partition {partition} does not follow its plan");
            manager.refuse_pins(&cause);
            manager.admit(Err(cause));
        }
    }
}
