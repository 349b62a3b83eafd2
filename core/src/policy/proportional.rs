//! The policies `equal` and `weighted`, which also mind the memory that each tenant needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Demand, Equal, Infeasible, Policy, Predictor, View, Weighted, pool};
use crate::{ParamError, Plan};

/// [`Equal`] or [`Weighted`] for a scenario's tenants.
pub(super) enum Proportional {
    Equal,
    Weighted(Weights),
}

/// The parameters of `weighted`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Weights {
    /// By tenant, a weight in place of its own.
    weights: BTreeMap<String, u8>,
}

impl Weights {
    pub fn policy(self) -> Result<Proportional, ParamError> {
        match self.weights.values().any(|&weight| weight == 0) {
            true => Err(ParamError::new("weights", "a weight is from 1 to 255")),
            false => Ok(Proportional::Weighted(self)),
        }
    }
}

impl Policy for Proportional {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        let plan = match self {
            Self::Equal => Equal.plan(view, model)?,
            Self::Weighted(Weights { weights }) => {
                view.check_names(weights.keys())?;
                let weight = |it: &Demand| *weights.get(&it.name).unwrap_or(&it.weight);
                Weighted::new(view.tenants.iter().map(weight)).plan(view, model)?
            }
        };
        pool::with_memory(view, plan.partitions().to_vec())
    }
}
