//! Policies decide who gets which SMs and colors.

mod color_pair;
mod equal;
mod gpcs;
mod shared_colors;
mod split;
mod weighted;

pub use color_pair::ColorPair;
pub use equal::Equal;
pub use shared_colors::SharedColors;
pub use weighted::Weighted;

use crate::{BackendError, Layout, Mechanism, Nanos, Plan, PlanError};

/// Decides a plan. The same policy runs on every backend.
pub trait Policy {
    /// One partition for each of the view's tenants, or the reason that there is none.
    ///
    /// The same view and predictions must give the same plan.
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible>;
}

/// Tells a policy what a candidate plan would do.
pub trait Predictor {
    /// Sample runtimes of `tenant`'s job under `plan`.
    fn runtime(&self, tenant: usize, plan: &Plan) -> Result<Vec<Nanos>, BackendError>;
}

/// What a policy decides from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct View<'a> {
    /// The device.
    pub layout: &'a Layout,
    /// How the plan will be enforced.
    pub mechanism: Mechanism,
    /// The number of tenants.
    pub tenants: usize,
}

impl<'a> View<'a> {
    /// A view of `tenants` tenants on a device.
    pub fn new(layout: &'a Layout, mechanism: Mechanism, tenants: usize) -> Self {
        Self {
            layout,
            mechanism,
            tenants,
        }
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

#[cfg(test)]
mod tests;
