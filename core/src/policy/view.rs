//! What a policy decides from.

use super::{Demand, Infeasible, Policy, Predictor, pool};
use crate::{Interval, Layout, Mechanism, Mig, Nanos, Partition, Plan, Sharing, find_name};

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
        let has_deadline = self.tenants.iter().map(|it| it.deadline.is_some());
        let plan =
            (policy.plan(self, model)?).with_default_priorities(self.mechanism, has_deadline);
        // The plan in force has been checked.
        if self.progress.is_none_or(|progress| *progress.plan != plan) {
            self.check(&plan)?;
        }
        Ok(plan)
    }

    /// The plan of `partitions`, with the memory of their colors divided among them.
    #[doc(hidden)]
    pub fn plan_of(&self, mut partitions: Vec<Partition>) -> Result<Plan, Infeasible> {
        pool::divide_memory(self, &mut partitions);
        Ok(Plan::new(
            self.layout,
            partitions,
            Sharing::most_under(self.mechanism),
        )?)
    }

    /// Refuses any of `names`, from a policy's parameters, that is no tenant's.
    pub(super) fn check_names<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
    ) -> Result<(), Infeasible> {
        for name in names {
            let tenants = self.tenants.iter().map(|it| (it.name.as_str(), &it.name));
            let meant =
                find_name("tenant", name, tenants).map_err(|it| Infeasible(it.to_string()))?;
            if meant != name {
                return Err(Infeasible(format!(
                    "write the tenant `{name}` as `{meant}`"
                )));
            }
        }
        Ok(())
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
        if self.mechanism == Mechanism::Mig {
            (Mig::of(self.layout).and_then(|it| it.check(partitions))).map_err(Infeasible)?;
        }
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
