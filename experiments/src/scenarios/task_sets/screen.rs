//! Predictions that are cheap enough for thousands of sets.

use fgpu_core::{
    BackendError, Equal, Nanos, Partition, Placement, Prediction, Predictor, plan_for,
};

use crate::scenarios::gauge::Timed;
use crate::scenarios::model::Model;

/// The numbers of equal partitions in which slowdowns are simulated.
const SPLITS: [usize; 3] = [2, 4, 8];

/// A runtime beside the worst neighbors is the runtime alone, times the slowdown that they cause
/// in the equal partition that is nearest in size.
pub struct Screen<'a>(pub &'a Model<'a>);

impl Screen<'_> {
    fn slowdown(&self, tenant: usize, partition: &Partition) -> Result<f64, BackendError> {
        let (model, layout) = (self.0, &self.0.gauge.device.layout);
        let plans = SPLITS.map(|count| plan_for(&mut Equal, layout, model.mechanism, count));
        let references = plans.iter().flatten().map(|plan| &plan.partitions()[0]);
        let nearest = references.min_by_key(|it| it.sms.len().abs_diff(partition.sms.len()));
        let reference = nearest.unwrap_or(partition);
        let worst = model.runtime(tenant, Placement::BesideWorst(reference))?;
        let alone = model.runtime(tenant, Placement::Alone(reference))?;
        Ok((worst.p99.0 as f64 / alone.p99.0.max(1) as f64).max(1.0))
    }
}

impl Predictor for Screen<'_> {
    fn runtime(&self, tenant: usize, placement: Placement<'_>) -> Timed {
        let Placement::BesideWorst(partition) = placement else {
            return self.0.runtime(tenant, placement);
        };
        let alone = self.0.runtime(tenant, Placement::Alone(partition))?;
        let worst = Nanos((alone.p99.0 as f64 * self.slowdown(tenant, partition)?) as u64);
        Ok(Prediction::of(&[worst]).unwrap_or(alone))
    }
}
