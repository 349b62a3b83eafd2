//! What a policy decides from.

use super::{Demand, Infeasible, Policy, Predictor};
use crate::{Interval, Layout, Mechanism, Nanos, Plan, Sharing};

/// What a policy decides from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct View<'a> {
    /// The device.
    pub layout: &'a Layout,
    /// How the plan will be enforced.
    pub mechanism: Mechanism,
    /// Every tenant of the run, also those that have yet to join or have left.
    pub tenants: &'a [Demand],
    /// The run so far, once it has begun.
    pub progress: Option<Progress<'a>>,
}

/// A run so far.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The time since the run began.
    pub now: Nanos,
    /// The plan in force.
    pub plan: &'a Plan,
    /// How each tenant fares.
    pub tenants: &'a [Status],
}

/// How a tenant fares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Whether the time to join has come.
    pub has_joined: bool,
    /// Whether it will release no more jobs because it has left.
    pub has_left: bool,
    /// Its jobs that are released and unfinished.
    pub pending: usize,
    /// For how long it has had none.
    pub idle_for: Nanos,
    /// The jobs that ended since the policy's last call, each from its release to its end.
    pub finished: Vec<Interval>,
}

impl<'a> Progress<'a> {
    /// A run at `now`.
    #[doc(hidden)]
    pub fn new(now: Nanos, plan: &'a Plan, tenants: &'a [Status]) -> Self {
        Self { now, plan, tenants }
    }
}

impl<'a> View<'a> {
    /// A view of tenants before their run.
    pub fn new(layout: &'a Layout, mechanism: Mechanism, tenants: &'a [Demand]) -> Self {
        Self {
            layout,
            mechanism,
            tenants,
            progress: None,
        }
    }

    /// The plan of `policy`, if that serves these tenants.
    #[doc(hidden)]
    pub fn ask(&self, policy: &mut dyn Policy, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        let plan = policy.plan(self, model)?;
        // The plan in force has been checked.
        if self.progress.is_none_or(|progress| *progress.plan != plan) {
            self.check(&plan)?;
        }
        Ok(plan)
    }

    /// Says why `plan` does not serve these tenants on this device, if it does not.
    pub fn check(&self, plan: &Plan) -> Result<(), Infeasible> {
        let partitions = plan.partitions();
        if partitions.len() != self.tenants.len() {
            return Err(Infeasible(format!(
                "the plan has {} partitions for {} tenants",
                partitions.len(),
                self.tenants.len()
            )));
        }
        let sharing = Sharing::most_under(self.mechanism);
        Plan::new(self.layout, partitions.to_vec(), sharing)?;
        for (demand, partition) in self.tenants.iter().zip(partitions) {
            if demand.memory > partition.memory_limit {
                return Err(Infeasible(format!(
                    "`{}` needs {} of memory, and its partition has {}",
                    demand.name, demand.memory, partition.memory_limit
                )));
            }
            if partition.paused && self.progress.is_none() {
                return Err(Infeasible(format!(
                    "`{}` is paused in the first plan, so it would have no place to set up",
                    demand.name
                )));
            }
        }
        Ok(())
    }
}
