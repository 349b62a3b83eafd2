//! Policies decide who gets which SMs and colors.

mod color_pair;
mod deadline;
mod demand;
mod equal;
mod feedback;
mod gpcs;
mod loans;
mod manual;
mod pool;
mod predictor;
mod registry;
mod shared_colors;
mod split;
mod utility;
mod view;
mod weighted;

pub use color_pair::ColorPair;
pub use demand::Demand;
pub use equal::Equal;
pub use predictor::{Placement, Prediction, Predictor};
pub use registry::{PolicyKind, PolicyRegistry};
pub use shared_colors::SharedColors;
pub use view::{Progress, Status, View};
pub use weighted::Weighted;

use crate::{BackendError, Layout, Mechanism, Nanos, Plan, PlanError};

/// Decides a plan. The same policy runs on every backend.
pub trait Policy {
    /// One partition for each of the view's tenants, or the reason that there is none.
    ///
    /// It is called before a run, when a tenant joins or leaves, and every [`Self::period`]. The
    /// same views and predictions must give the same plans.
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible>;

    /// How often it wants to look at a run, if it follows one.
    fn period(&self) -> Option<Nanos> {
        None
    }
}

/// The reason that a policy has no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Infeasible(pub String);

impl From<PlanError> for Infeasible {
    fn from(error: PlanError) -> Self {
        Self(error.to_string())
    }
}

impl From<BackendError> for Infeasible {
    fn from(error: BackendError) -> Self {
        Self(format!("no prediction: {error}"))
    }
}

/// The plan of a policy that needs no predictions, for `count` tenants that demand nothing.
pub fn plan_for(
    policy: &mut dyn Policy,
    layout: &Layout,
    mechanism: Mechanism,
    count: usize,
) -> Result<Plan, Infeasible> {
    weighted::check_count(layout, count)?;
    let tenants: Vec<Demand> = (0..count)
        .map(|index| Demand::new(format!("tenant {index}")))
        .collect();
    policy.plan(
        &View::new(layout, mechanism, &tenants),
        &predictor::NoPredictions,
    )
}

#[cfg(test)]
mod tests;
