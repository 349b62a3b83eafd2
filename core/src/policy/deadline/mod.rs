//! The smallest partitions that meet the deadlines, and the rest for best-effort tenants.

mod best_effort;
mod search;
mod seating;

use serde::{Deserialize, Serialize};

use super::pool::{self, Share, Size};
use super::{Infeasible, Placement, Policy, Predictor, View};
use crate::{Nanos, ParamError, Plan};
use search::FreeUnits;
use seating::Seating;

/// Gives each tenant with a deadline the smallest partition in which it meets that deadline beside
/// the worst neighbors.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Deadline {
    /// The percentage added to each predicted runtime, for the prediction's error.
    pub margin: f64,
    /// The percentage of jobs that may be late.
    pub tolerance: f64,
}

impl Default for Deadline {
    fn default() -> Self {
        Self {
            margin: 15.0,
            tolerance: 0.0,
        }
    }
}

impl Policy for Deadline {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        match view.progress {
            Some(progress) => Ok(progress.plan.clone()),
            None => pool::plan(view, &self.shares(view, model)?),
        }
    }
}

impl Deadline {
    pub fn checked(self) -> Result<Self, ParamError> {
        super::check_margin(self.margin)?;
        if !(0.0..100.0).contains(&self.tolerance) {
            let reason = "must be at least 0 and under 100 percent";
            return Err(ParamError::new("tolerance", reason));
        }
        Ok(self)
    }

    pub fn with_margin(&self, runtime: Nanos) -> Nanos {
        super::with_margin(runtime, self.margin)
    }

    /// Each tenant's share. The most demanding tenant goes first.
    pub fn shares(&self, view: &View<'_>, model: &dyn Predictor) -> Result<Vec<Share>, Infeasible> {
        let whole = Share::sides(view)?;
        let (mut critical, mut best_effort) = (Vec::new(), Vec::new());
        for (tenant, demand) in view.tenants.iter().enumerate() {
            let tolerance = self.tolerance.max(100.0 - demand.percentile);
            let Some(allowed) = demand.longest_runtime(tolerance / 100.0) else {
                best_effort.push(tenant);
                continue;
            };
            let available = FreeUnits::choices(&whole, &whole).remove(0);
            let colors = available
                .all()
                .colors_to_hold(view, demand)
                .ok_or_else(|| {
                    let (name, device) = (&demand.name, &view.layout.name);
                    Infeasible(format!(
                        "`{name}` needs {} of memory, more than {device} has",
                        demand.memory
                    ))
                })?;
            let smallest = available.after(Size { sms: 1, colors }).0.partition(view);
            let slowest = model.runtime(tenant, Placement::Alone(&smallest))?;
            critical.push((tenant, allowed, slowest.p99.0 as f64 / allowed.0 as f64));
        }
        critical.sort_by(|(_, _, load), (_, _, other)| other.total_cmp(load));
        let seating = Seating {
            policy: self,
            view,
            model,
            best_effort,
            critical: critical.iter().map(|it| (it.0, it.1)).collect(),
            whole,
        };
        seating.shares()
    }
}
