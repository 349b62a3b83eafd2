//! The rules of the mechanism `yield`, which both backends follow: when a latency-critical tenant's
//! jobs become urgent, and where a job has its checkpoints.

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// What tells a latency-critical tenant that its jobs can wait no longer.
///
/// They are *urgent* from the last moment at which all of them would still be on time if the
/// best-effort tenants stopped. Those then stop, until the running job has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Urgency {
    /// How long after its release a job is to have ended.
    #[serde(rename = "target_ns")]
    pub target: Nanos,
    /// The time of a job in its partition, while best-effort tenants stand still.
    #[serde(rename = "runtime_ns")]
    pub runtime: Nanos,
    /// The same on all SMs, which a job gets that is urgent as it starts.
    #[serde(rename = "widened_runtime_ns")]
    pub widened_runtime: Nanos,
}

impl Urgency {
    /// From its three times.
    pub fn new(target: Nanos, runtime: Nanos, widened_runtime: Nanos) -> Self {
        Self {
            target,
            runtime,
            widened_runtime,
        }
    }

    /// When the jobs with these ascending `releases` become urgent, if the first has the fraction
    /// `left` of its work to do and best-effort tenants take `reaction` to stop.
    ///
    /// No job counts before its release, so `releases` may go on into the future.
    #[doc(hidden)]
    pub fn begins(self, releases: &[Nanos], left: f64, reaction: Nanos) -> Nanos {
        let mut work = Nanos((self.runtime.0 as f64 * left) as u64) + reaction;
        let mut earliest = Nanos(u64::MAX);
        for &release in releases {
            if release >= earliest {
                break;
            }
            earliest = earliest.min(release + (self.target - work));
            work += self.widened_runtime;
        }
        earliest
    }
}

/// The places between a job's launches at which a best-effort tenant stops while another is urgent,
/// and at which a latency-critical one tells how far it has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoints {
    /// For each launch, the fraction of the job that is left, if a checkpoint comes before it.
    pub left: Vec<Option<f64>>,
    /// The longest time between two of them, or between one and an end of the job.
    pub longest_stretch: Nanos,
}

impl Checkpoints {
    /// As few as keep the stretches within `interval`, for launches that take these `times`. A
    /// longer launch is a stretch by itself.
    pub fn every(interval: Nanos, times: &[Nanos]) -> Self {
        let total: Nanos = times.iter().copied().sum();
        let (mut checkpoints, mut left, mut stretch) = (Self::default(), total, Nanos(0));
        for &time in times {
            let is_due = stretch > Nanos(0) && stretch + time > interval;
            (checkpoints.left).push(is_due.then(|| left.0 as f64 / total.0 as f64));
            stretch = if is_due { time } else { stretch + time };
            checkpoints.longest_stretch = checkpoints.longest_stretch.max(stretch);
            left = left - time;
        }
        checkpoints
    }

    /// The fraction of the job that is known to be left once it has come to this launch.
    pub fn left_at(&self, launch: usize) -> f64 {
        let passed = self.left.iter().take(launch + 1);
        passed.rev().find_map(|&left| left).unwrap_or(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros<const N: usize>(times: [u64; N]) -> [Nanos; N] {
        times.map(Nanos::micros)
    }

    #[test]
    fn jobs_are_urgent_once_one_of_them_has_no_slack_left() {
        let [target, runtime, widened] = micros([1000, 400, 200]);
        let urgency = Urgency::new(target, runtime, widened);
        let begins = |releases: &[Nanos], left, reaction| {
            (urgency.begins(releases, left, Nanos::micros(reaction))).as_micros()
        };
        assert_eq!(begins(&micros([0]), 1.0, 0), 600.0);
        assert_eq!(begins(&micros([0]), 0.25, 50), 850.0);
        // The third job needs 800 µs by 1,020 µs, and one that comes after 220 µs changes nothing.
        assert_eq!(begins(&micros([0, 10, 20, 230]), 1.0, 0), 220.0);
        // The fifth job has no slack at all, which nobody knows before its release.
        assert_eq!(begins(&micros([0, 0, 0, 90, 90]), 1.0, 0), 90.0);
        assert_eq!(urgency.begins(&[], 1.0, Nanos(0)), Nanos(u64::MAX));
    }

    #[test]
    fn checkpoints_are_as_few_as_the_interval_allows() {
        let checkpoints = Checkpoints::every(Nanos::micros(30), &micros([10, 20, 10, 50, 5, 5]));
        let left = [None, None, Some(0.7), Some(0.6), Some(0.1), None];
        assert_eq!(checkpoints.left, left);
        assert_eq!(checkpoints.longest_stretch, Nanos::micros(50));
        assert_eq!([1, 2, 5].map(|it| checkpoints.left_at(it)), [1.0, 0.7, 0.1]);
    }
}
