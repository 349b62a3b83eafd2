//! When a tenant's jobs are released.

mod csv;
mod json;
mod notation;
mod summary;
mod trace;

use fgpu_core::{Interval, Nanos, Seed};
use serde::Serialize;

pub use notation::Rate;
use notation::Unit;
pub use trace::{Trace, Written};

/// A cell's file holds every job.
pub const MAX_JOBS: usize = 2_000_000;
/// A scenario may play only a part of a file.
const MAX_TIMES: usize = 8 * MAX_JOBS;

/// What a manifest says of where a file has its times.
#[derive(Clone, Copy, Default)]
struct Column<'a> {
    name: Option<&'a str>,
    unit: Option<Unit>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    BackToBack,
    /// Jobs are queued ahead, so that the tenant always has work on the GPU.
    Queued,
    Periodic {
        period_ns: Nanos,
        bursts: Option<Bursts>,
    },
    Poisson {
        mean_gap_ns: Nanos,
        bursts: Option<Bursts>,
    },
    Recorded(Trace),
}

/// Jobs come for a while, and then none does.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bursts {
    pub burst_ns: Nanos,
    pub pause_ns: Nanos,
}

impl Pattern {
    pub fn trace(&self) -> Option<&Trace> {
        match self {
            Self::Recorded(trace) => Some(trace),
            _ => None,
        }
    }

    /// Its mean rate, with any pauses, if it has one.
    pub fn rate(&self) -> Option<Rate> {
        let (gap, bursts) = match *self {
            Self::BackToBack | Self::Queued => return None,
            Self::Recorded(ref trace) => return trace.rate(),
            Self::Periodic { period_ns, bursts } => (period_ns, bursts),
            Self::Poisson {
                mean_gap_ns,
                bursts,
            } => (mean_gap_ns, bursts),
        };
        let (jobs, time) = match bursts {
            None => (1.0, gap),
            Some(Bursts { burst_ns, pause_ns }) => {
                let jobs = burst_ns.0 as f64 / gap.0 as f64;
                let is_periodic = matches!(self, Self::Periodic { .. });
                (
                    if is_periodic { jobs.ceil() } else { jobs },
                    burst_ns + pause_ns,
                )
            }
        };
        Some(Rate(1e9 * jobs / time.0 as f64))
    }

    /// The same pattern, with its bursts and pauses, played `speed` times as fast.
    pub fn faster(&self, speed: f64) -> Self {
        let scaled = |time: &mut Nanos| time.0 = ((time.0 as f64 / speed).round() as u64).max(1);
        let mut pattern = self.clone();
        match &mut pattern {
            Self::BackToBack | Self::Queued => {}
            Self::Recorded(trace) => trace.speed *= speed,
            Self::Periodic {
                period_ns: gap,
                bursts,
            }
            | Self::Poisson {
                mean_gap_ns: gap,
                bursts,
            } => {
                let earlier = *gap;
                scaled(gap);
                if let Some(Bursts { burst_ns, pause_ns }) = bursts {
                    // Rounding must not give a periodic burst one more job.
                    let exact = u128::from(burst_ns.0) * u128::from(gap.0) / u128::from(earlier.0);
                    *burst_ns = Nanos(exact.try_into().unwrap_or(u64::MAX)).max(Nanos(1));
                    scaled(pause_ns);
                }
            }
        }
        pattern
    }

    /// The releases while a tenant is `present`, or `None` if its jobs run back to back.
    pub fn releases(&self, present: Interval, seed: Seed) -> Option<Vec<Nanos>> {
        let offsets: Box<dyn Iterator<Item = Nanos>> = match *self {
            Self::BackToBack | Self::Queued => return None,
            Self::Recorded(ref trace) => Box::new((0..).map_while(|job| trace.offset(job))),
            Self::Periodic { period_ns, bursts } => {
                // Each burst begins with a job.
                let bursts = bursts.unwrap_or(Bursts::ENDLESS);
                let jobs = bursts.burst_ns.0.div_ceil(period_ns.0);
                Box::new((0..).map(move |job| bursts.at(job / jobs, job % jobs * period_ns.0)))
            }
            Self::Poisson {
                mean_gap_ns,
                bursts,
            } => {
                let bursts = bursts.unwrap_or(Bursts::ENDLESS);
                let gaps =
                    (0..).map(move |job| -(1.0 - uniform(seed, job)).ln() * mean_gap_ns.0 as f64);
                Box::new(gaps.scan(0.0, move |active, gap| {
                    *active += gap;
                    let (active, burst) = (*active as u64, bursts.burst_ns.0);
                    Some(bursts.at(active / burst, active % burst))
                }))
            }
        };
        let releases = offsets.map(|offset| present.start + offset);
        Some(
            releases
                .take_while(|&it| it < present.end)
                .take(2 * MAX_JOBS)
                .collect(),
        )
    }

    /// How many releases there are within `span`; of random ones, on average.
    pub fn count_in(&self, span: Nanos) -> Option<usize> {
        let active = |bursts: Option<Bursts>| {
            let Bursts { burst_ns, pause_ns } = bursts.unwrap_or(Bursts::ENDLESS);
            let cycle = (burst_ns + pause_ns).0;
            (span.0 / cycle, burst_ns.0, (span.0 % cycle).min(burst_ns.0))
        };
        Some(match *self {
            Self::BackToBack | Self::Queued => return None,
            Self::Recorded(ref trace) => trace.count_in(span),
            Self::Periodic {
                period_ns: Nanos(gap),
                bursts,
            } => {
                let (cycles, burst, rest) = active(bursts);
                (cycles * burst.div_ceil(gap) + rest.div_ceil(gap)) as usize
            }
            Self::Poisson {
                mean_gap_ns,
                bursts,
            } => {
                let (cycles, burst, rest) = active(bursts);
                (cycles * burst + rest).div_ceil(mean_gap_ns.0) as usize
            }
        })
    }
}

impl Bursts {
    const ENDLESS: Self = Self {
        burst_ns: Nanos(u64::MAX),
        pause_ns: Nanos(0),
    };

    /// The time that lies `offset` into the burst with this number.
    fn at(self, burst: u64, offset: u64) -> Nanos {
        Nanos(burst.saturating_mul((self.burst_ns + self.pause_ns).0)) + Nanos(offset)
    }
}

/// The draw with this number, from 0 up to 1.
pub fn uniform(seed: Seed, index: u64) -> f64 {
    const BITS: u32 = f64::MANTISSA_DIGITS;
    (seed.at(index) >> (u64::BITS - BITS)) as f64 / (1_u64 << BITS) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(start: u64, end: u64) -> Interval {
        Interval {
            start: Nanos(start),
            end: Nanos(end),
        }
    }

    #[test]
    fn each_burst_begins_with_a_job_and_times_count_from_joining() {
        let bursts = Some(Bursts {
            burst_ns: Nanos(25),
            pause_ns: Nanos(75),
        });
        let pattern = Pattern::Periodic {
            period_ns: Nanos(10),
            bursts,
        };
        let releases = pattern.releases(between(5, 125), Seed(1));
        assert_eq!(releases.unwrap(), [5, 15, 25, 105, 115].map(Nanos));
        assert_eq!(pattern.count_in(Nanos(120)), Some(5));
    }

    #[test]
    fn poisson_gaps_have_the_mean_and_the_spread_of_an_exponential() {
        let pattern = Pattern::Poisson {
            mean_gap_ns: Nanos(1000),
            bursts: None,
        };
        let releases = pattern.releases(between(0, 20_000_000), Seed(1)).unwrap();
        assert!((19_500..20_500).contains(&releases.len()));
        let long = releases
            .windows(2)
            .filter(|it| it[1] - it[0] > Nanos(1000))
            .count();
        assert!((long as f64 / releases.len() as f64 - (-1.0_f64).exp()).abs() < 0.015);
    }
}
