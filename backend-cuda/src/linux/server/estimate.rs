//! What a server's policy is told of its clients' runtimes.
//!
//! A server cannot run a client's job to time it. So it scales the runtime that the client stated by
//! the partition's share of the card, as if the job filled the card and had no neighbor.

use fgpu_core::{
    Arrivals, BackendError, Bytes, Demand, Layout, Mechanism, Nanos, Partition, Placement,
    Prediction, Predictor,
};

use crate::linux::protocol::StatedDemand;

/// A client with a deadline and no stated runtime is taken to use this much of its time in an equal
/// share of the card. That leaves room for a policy's margin, and for unequal GPCs.
const ASSUMED_LOAD: f64 = 0.75;
/// Only ratios matter of a best-effort client's runtimes.
const ASSUMED_RUNTIME: Nanos = Nanos::millis(1);
/// A policy sees this many of a client's periodic releases.
const EXPECTED_JOBS: u64 = 1000;

pub struct Estimates<'a> {
    pub layout: &'a Layout,
    pub mechanism: Mechanism,
    pub stated: &'a [StatedDemand],
}

impl Estimates<'_> {
    fn on_whole_card(&self, stated: StatedDemand) -> Nanos {
        let time = stated
            .deadline
            .map(|it| it.min(stated.period.unwrap_or(it)));
        let assumed = |time: Nanos| time.0 as f64 * ASSUMED_LOAD / self.stated.len() as f64;
        let assumed = time.map(|time| Nanos(assumed(time) as u64));
        stated.runtime.or(assumed).unwrap_or(ASSUMED_RUNTIME)
    }

    /// The scarcer of its SMs and its colors sets a partition's pace.
    fn share(&self, partition: &Partition) -> f64 {
        let sms = partition.sms.len() as f64 / self.layout.sm_count() as f64;
        match self.mechanism.colors_memory() {
            true => sms.min(partition.colors.len() as f64 / self.layout.color_count() as f64),
            false => sms,
        }
    }
}

impl Predictor for Estimates<'_> {
    fn runtime(&self, tenant: usize, placement: Placement<'_>) -> Result<Prediction, BackendError> {
        let unknown = || BackendError::Unsupported(format!("there is no tenant number {tenant}"));
        let whole = self.on_whole_card(*self.stated.get(tenant).ok_or_else(unknown)?);
        let share = match placement {
            Placement::Unpartitioned => 1.0,
            Placement::Alone(partition) | Placement::BesideWorst(partition) => {
                self.share(partition)
            }
            Placement::Among(plan) => {
                self.share(plan.partitions().get(tenant).ok_or_else(unknown)?)
            }
            other => {
                let cause = format!("nothing predicts {other:?}");
                return Err(BackendError::Unsupported(cause));
            }
        };
        Prediction::of(&[Nanos((whole.0 as f64 / share) as u64)]).ok_or_else(unknown)
    }
}

/// The client of a partition as a policy sees it. It is named by the partition's number.
pub fn demand(partition: usize, stated: StatedDemand, default_weight: u8, memory: Bytes) -> Demand {
    let mut demand = Demand::new(partition.to_string());
    demand.weight = stated.weight.unwrap_or(default_weight);
    demand.deadline = stated.deadline;
    demand.memory = memory;
    if let Some(period) = stated.period {
        let releases = (0..EXPECTED_JOBS).map(|job| Nanos(job * period.0));
        demand.arrivals = Arrivals::At(releases.collect());
    }
    demand
}

#[cfg(test)]
mod tests {
    use fgpu_core::Profile;

    use super::*;

    #[test]
    fn a_runtime_grows_as_the_scarcer_share_shrinks() {
        let layout = Profile::built_in("v100").unwrap().layout();
        let [timed, due, hurried, silent] = [
            (Some(100), Some(9000), None),
            (None, Some(1600), None),
            (None, Some(1600), Some(800)),
            (None, None, Some(800)),
        ]
        .map(|(runtime, deadline, period)| StatedDemand {
            weight: None,
            deadline: deadline.map(Nanos),
            period: period.map(Nanos),
            runtime: runtime.map(Nanos),
        });
        let half_and_quarter = Partition::new((0..40).collect(), (0..2).collect(), Bytes(0));
        let runtimes = |mechanism| {
            let estimates = Estimates {
                layout: &layout,
                mechanism,
                stated: &[timed, due, hurried, silent],
            };
            let alone = |tenant| estimates.runtime(tenant, Placement::Alone(&half_and_quarter));
            [0, 1, 2, 3].map(|tenant| alone(tenant).unwrap().p99.0)
        };
        assert_eq!(runtimes(Mechanism::SmColor), [400, 1200, 600, 4_000_000]);
        assert_eq!(runtimes(Mechanism::Sm), [200, 600, 300, 2_000_000]);
    }
}
