//! The work-conserving policy: best-effort tenants have the whole card, and stop only while a
//! latency-critical job has no slack left.

mod sizing;
mod sms;

use serde::{Deserialize, Serialize};

use super::{Infeasible, Policy, Predictor, View, pool};
use crate::{Mechanism, Nanos, ParamError, Plan, SmSet};
use sizing::Sizing;

const SHORTEST_INTERVAL: Nanos = Nanos::micros(10);

/// Has the latency-critical tenants share some SMs with priority, and divides all SMs among the
/// best-effort ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Slack {
    /// The percentage of the SMs that latency-critical jobs have while they are not urgent.
    share: Option<f64>,
    /// The percentage added to each predicted runtime, for the prediction's error.
    margin: f64,
    /// The time between a best-effort tenant's checkpoints.
    interval: Option<Nanos>,
    /// The SMs that best-effort tenants must keep off, as the first plan found.
    #[serde(skip)]
    reserved: SmSet,
}

impl Default for Slack {
    fn default() -> Self {
        Self {
            share: None,
            margin: 15.0,
            interval: None,
            reserved: SmSet::default(),
        }
    }
}

impl Slack {
    pub fn checked(self) -> Result<Self, ParamError> {
        if self.share.is_some_and(|it| !(it > 0.0 && it <= 100.0)) {
            let reason = "must be over 0 and at most 100 percent";
            return Err(ParamError::new("share", reason));
        }
        super::check_margin(self.margin)?;
        if self.interval.is_some_and(|it| it < SHORTEST_INTERVAL) {
            let reason = format!("must be at least {SHORTEST_INTERVAL}");
            return Err(ParamError::new("interval", reason));
        }
        Ok(self)
    }
}

impl Policy for Slack {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        if view.mechanism != Mechanism::Yield {
            return Err(Infeasible(format!(
                "`slack` needs the mechanism yield, not {}",
                view.mechanism
            )));
        }
        let mut partitions = match view.progress {
            Some(progress) => progress.plan.partitions().to_vec(),
            None => {
                let sizing = Sizing {
                    policy: self,
                    view,
                    model,
                };
                let partitions = sizing.partitions()?;
                self.reserved = sizing.reserved(&partitions)?;
                partitions
            }
        };
        let present = (0..partitions.len()).filter(|&it| sms::is_present(view, it));
        sms::divide(view, &self.reserved, present, &mut partitions);
        pool::with_memory(view, partitions)
    }
}
