//! What a tenant asks of the device.

use crate::{Arrivals, Bytes, Nanos};

/// What a tenant asks of the device.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Demand {
    /// Its name in the scenario.
    pub name: String,
    /// Its claim relative to the others', from 1.
    pub weight: u8,
    /// The least memory that it needs.
    pub memory: Bytes,
    /// The longest time from a job's release to its end. A tenant without one is best-effort.
    pub deadline: Option<Nanos>,
    /// The percentage of its jobs that must keep the deadline. The two are its SLO.
    pub percentile: f64,
    /// When it expects its jobs. Random arrivals are another draw than the run's.
    pub arrivals: Arrivals,
}

// No percentile is NaN.
impl Eq for Demand {}

impl Demand {
    /// A best-effort tenant of weight 1 whose jobs run back to back.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            weight: 1,
            memory: Bytes(0),
            deadline: None,
            percentile: 100.0,
            arrivals: Arrivals::BackToBack,
        }
    }

    /// The fraction of its jobs that would be late, with queueing, if each took `runtime`.
    pub fn missed(&self, runtime: Nanos) -> f64 {
        let Some(deadline) = self.deadline else {
            return 0.0;
        };
        let Arrivals::At(releases) = &self.arrivals else {
            return f64::from(runtime > deadline);
        };
        let mut end = Nanos(0);
        let late = releases.iter().filter(|&&release| {
            end = end.max(release) + runtime;
            end - release > deadline
        });
        late.count() as f64 / releases.len().max(1) as f64
    }

    /// The longest runtime with which at most the fraction `tolerance` of its jobs is late, if it
    /// has a deadline.
    pub fn longest_runtime(&self, tolerance: f64) -> Option<Nanos> {
        let (mut fits, mut most) = (0, self.deadline?.0);
        while fits < most {
            let middle = fits + (most - fits).div_ceil(2);
            if self.missed(Nanos(middle)) <= tolerance {
                fits = middle;
            } else {
                most = middle - 1;
            }
        }
        Some(Nanos(fits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due_in(deadline: u64, releases: &[u64]) -> Demand {
        Demand {
            deadline: Some(Nanos(deadline)),
            arrivals: Arrivals::At(releases.iter().copied().map(Nanos).collect()),
            ..Demand::new("camera")
        }
    }

    #[test]
    fn a_job_waits_for_those_before_it() {
        // With jobs of 15 they end at 15, 30, 45 and 115.
        let demand = due_in(20, &[0, 10, 20, 100]);
        assert_eq!(demand.missed(Nanos(15)), 0.25);
        assert_eq!(demand.longest_runtime(0.0), Some(Nanos(13)));
        assert_eq!(demand.longest_runtime(0.25), Some(Nanos(15)));
    }

    #[test]
    fn a_job_that_ends_at_its_deadline_is_on_time() {
        let demand = due_in(10, &[0, 10, 20]);
        assert_eq!(demand.missed(Nanos(10)), 0.0);
        assert_eq!(demand.missed(Nanos(11)), 1.0);
    }
}
