//! A control for experiments, which shows that the colors do the isolating.

use super::{Equal, Infeasible, Policy, Predictor, View};
use crate::{Bytes, Partition, Plan, Sharing};

/// [`Equal`]'s SMs, with every tenant's memory in the first tenant's colors on purpose.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedColors;

impl Policy for SharedColors {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        let equal = Equal.plan(view, model)?;
        let first = &equal.partitions()[0];
        let memory_limit = Bytes(first.memory_limit.0 / view.tenants.len() as u64);
        let share =
            |own: &Partition| Partition::new(own.sms.clone(), first.colors.clone(), memory_limit);
        let partitions = equal.partitions().iter().map(share).collect();
        Ok(Plan::new(view.layout, partitions, Sharing::Colors)?)
    }
}
