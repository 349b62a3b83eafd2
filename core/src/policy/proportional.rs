//! The policies `equal` and `weighted`, which also mind the memory that each tenant needs.

use super::{Equal, Infeasible, Policy, Predictor, View, Weighted, pool};
use crate::{Plan, Sharing};

/// [`Equal`] or [`Weighted`] for a scenario's tenants.
pub(super) struct Proportional {
    pub by_weight: bool,
}

impl Policy for Proportional {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        let plan = if self.by_weight {
            Weighted::new(view.tenants.iter().map(|demand| demand.weight)).plan(view, model)?
        } else {
            Equal.plan(view, model)?
        };
        pool::with_memory(view, plan.partitions().to_vec(), Sharing::Colors)
    }
}
