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
mod proportional;
mod registry;
mod shared_colors;
mod slack;
mod split;
mod utility;
mod view;
mod weighted;

pub use color_pair::ColorPair;
pub use demand::Demand;
pub use equal::Equal;
pub use predictor::{NoPredictions, Placement, Prediction, Predictor};
pub use registry::{PolicyKind, PolicyRegistry};
pub use shared_colors::SharedColors;
pub use view::{Progress, Status, View};
pub use weighted::Weighted;

use crate::{BackendError, Layout, Mechanism, Nanos, ParamError, Plan, PlanError};

/// Decides a plan. The same policy runs on every backend.
///
/// ```
/// # mod fgpu { pub use fgpu_core as core; }
/// use fgpu::core::{
///     Bandwidth, Equal, Infeasible, Plan, Policy, PolicyKind, Predictor, Sharing, View,
/// };
///
/// /// Equal partitions, with a budget for each tenant that has no deadline.
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// struct Paced {
///     budget: Option<Bandwidth>,
/// }
///
/// impl Policy for Paced {
///     fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
///         let mut partitions = Equal.plan(view, model)?.partitions().to_vec();
///         for (partition, tenant) in partitions.iter_mut().zip(view.tenants) {
///             partition.budget = self.budget.filter(|_| tenant.deadline.is_none());
///         }
///         Ok(Plan::new(view.layout, partitions, Sharing::Colors)?)
///     }
/// }
///
/// // Once it is registered, a manifest can say `policy.paced.budget = "200 GB/s"`.
/// let kind = PolicyKind::new("paced", "Paces best-effort tenants", Ok::<Paced, _>);
/// # use fgpu_core::{Mechanism, Params, Profile, plan_for};
/// # let params = Params::from_iter([("budget".into(), "200 GB/s".into())]);
/// # let layout = Profile::built_in("v100").unwrap().layout();
/// # let plan = plan_for(&mut *kind.build(&params).unwrap(), &layout, Mechanism::Sm, 2).unwrap();
/// # assert_eq!(plan.partitions()[1].budget, Some(Bandwidth::gb_per_s(200)));
/// ```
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

    /// Why its last answer was neither a plan nor a reason, as when its program has crashed.
    #[doc(hidden)]
    fn failure(&self) -> Option<&str> {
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

/// The plan of a policy that needs no predictions, for `count` tenants that demand nothing. The
/// first is the one that gets priority.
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
    let plan = policy.plan(&View::new(layout, mechanism, &tenants), &NoPredictions)?;
    Ok(plan.with_default_priorities(mechanism, (0..count).map(|tenant| tenant == 0)))
}

/// Refuses a `margin`, which is the percentage that a policy adds to predicted runtimes.
fn check_margin(margin: f64) -> Result<(), ParamError> {
    match (0.0..=1000.0).contains(&margin) {
        true => Ok(()),
        false => Err(ParamError::new("margin", "must be from 0 to 1000 percent")),
    }
}

fn with_margin(runtime: Nanos, margin: f64) -> Nanos {
    Nanos((runtime.0 as f64 * (1.0 + margin / 100.0)).ceil() as u64)
}

#[cfg(test)]
mod tests;
