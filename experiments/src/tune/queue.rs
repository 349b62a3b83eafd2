//! A latency-critical tenant's queue, replayed from a few predicted runtimes. That takes about a
//! millisecond, where a simulation of the same jobs takes seconds.

use fgpu_core::percentile::rank;
use fgpu_core::{Nanos, Urgency};

/// The most checkpoints of a job that a replay follows.
const MOST_STRETCHES: u64 = 8;

/// How fast a tenant's jobs are served in one plan.
#[derive(Clone, Copy, Debug)]
pub struct Service {
    /// A job's time while all other tenants are busy.
    pub runtime: Nanos,
    pub yielding: Option<Yielding>,
}

/// What changes for a job that becomes urgent.
#[derive(Clone, Copy, Debug)]
pub struct Yielding {
    pub urgency: Urgency,
    /// The time between its own checkpoints, and between those of best-effort tenants.
    pub interval: Nanos,
    pub reaction: Nanos,
    /// A job's time while best-effort tenants stand still, on its own SMs and on all.
    pub quiet: Nanos,
    pub widened: Nanos,
}

#[derive(Debug, Default)]
pub struct Replay {
    responses: Vec<Nanos>,
    /// The fractions of the time in which a job ran, and in which one was urgent.
    pub busy: f64,
    pub urgent: f64,
}

impl Service {
    /// The same, if jobs take `factor` times as long as predicted. The plan does not know that.
    pub fn scaled(self, factor: f64) -> Self {
        Self {
            runtime: part(self.runtime, factor),
            yielding: self.yielding.map(|it| Yielding {
                quiet: part(it.quiet, factor),
                widened: part(it.widened, factor),
                ..it
            }),
        }
    }

    pub fn shortest_runtime(self) -> Nanos {
        self.yielding
            .map_or(self.runtime, |it| it.widened.min(self.runtime))
    }

    /// Serves jobs with these `releases`, in their order.
    pub fn replay(self, releases: &[Nanos]) -> Replay {
        let (mut end, mut busy, mut urgent) = (Nanos(0), Nanos(0), Nanos(0));
        let mut responses = Vec::with_capacity(releases.len());
        for (job, &release) in releases.iter().enumerate() {
            let start = end.max(release);
            let (relaxed, hurried) = match self.yielding {
                Some(yielding) => self.times_of_job(yielding, &releases[job..], start),
                None => (self.runtime, Nanos(0)),
            };
            end = start + relaxed + hurried;
            (busy, urgent) = (busy + relaxed + hurried, urgent + hurried);
            responses.push(end - release);
        }
        let span = (end - releases.first().copied().unwrap_or(end)).0.max(1) as f64;
        Replay {
            responses,
            busy: busy.0 as f64 / span,
            urgent: urgent.0 as f64 / span,
        }
    }

    /// How long the first job of `releases` runs before best-effort tenants stop for it, and after.
    fn times_of_job(self, yielding: Yielding, releases: &[Nanos], start: Nanos) -> (Nanos, Nanos) {
        let Yielding {
            urgency,
            interval,
            reaction,
            quiet,
            widened,
        } = yielding;
        let begins = |left| urgency.begins(releases, left, reaction);
        if begins(1.0) <= start {
            return (Nanos(0), widened);
        }
        let stretches = (quiet.0.div_ceil(interval.0.max(1))).clamp(1, MOST_STRETCHES) as f64;
        let is_interrupted = |&passed: &f64| {
            begins(1.0 - passed / stretches)
                < start + part(self.runtime, (passed + 1.0) / stretches)
        };
        let mut passed = (0..stretches as u32).map(f64::from);
        let Some(passed) = passed.find(is_interrupted) else {
            return (self.runtime, Nanos(0));
        };
        // On average the others are halfway to their next checkpoints.
        let stop = begins(1.0 - passed / stretches) + part(reaction, 0.5);
        let relaxed = (stop - start).min(self.runtime);
        (
            relaxed,
            part(quiet, 1.0 - relaxed.0 as f64 / self.runtime.0.max(1) as f64),
        )
    }
}

impl Replay {
    /// The response time at this percentile.
    pub fn tail(&mut self, percentile: f64) -> Nanos {
        let place = rank(self.responses.len(), percentile) - 1;
        match self.responses.is_empty() {
            true => Nanos(0),
            false => *self.responses.select_nth_unstable(place).1,
        }
    }

    /// The fraction of the jobs that took longer than `deadline`.
    pub fn missed(&self, deadline: Nanos) -> f64 {
        let late = self.responses.iter().filter(|&&it| it > deadline);
        late.count() as f64 / self.responses.len().max(1) as f64
    }
}

fn part(time: Nanos, factor: f64) -> Nanos {
    Nanos((time.0 as f64 * factor).round() as u64)
}

#[cfg(test)]
mod tests {
    use fgpu_core::{Interval, Seed};

    use super::*;
    use crate::manifest::Pattern;

    #[test]
    fn poisson_arrivals_wait_as_in_an_m_d_1_queue() {
        let pattern = Pattern::Poisson {
            mean_gap_ns: Nanos::millis(2),
            bursts: None,
        };
        let present = Interval {
            start: Nanos(0),
            end: Nanos::millis(200_000),
        };
        let service = Service {
            runtime: Nanos::millis(1),
            yielding: None,
        };
        let replay = service.replay(&pattern.releases(present, Seed(1)).unwrap());
        // Pollaczek and Khinchine: the mean wait is ρ ÷ 2(1 − ρ) runtimes.
        let total: f64 = replay.responses.iter().map(|it| it.as_micros()).sum();
        let mean = total / replay.responses.len() as f64;
        assert!((mean - 1500.0).abs() < 15.0, "{mean}");
        assert!((replay.busy - 0.5).abs() < 0.01);
    }

    #[test]
    fn an_urgent_job_ends_at_the_quiet_pace_and_those_behind_it_are_widened() {
        let [runtime, quiet, widened, target] = [4000, 1000, 500, 3000].map(Nanos::micros);
        let yielding = Some(Yielding {
            urgency: Urgency::new(target, quiet, widened),
            interval: quiet,
            reaction: quiet,
            quiet,
            widened,
        });
        let responses = |jobs| {
            Service { runtime, yielding }
                .replay(&vec![Nanos(0); jobs])
                .responses
        };
        // It is urgent at 1 ms, has done 3/8 of its work at 1.5 ms, and needs 625 µs more.
        assert_eq!(responses(1), [Nanos::micros(2125)]);
        assert_eq!(responses(4), [500, 1000, 1500, 2000].map(Nanos::micros));
    }
}
