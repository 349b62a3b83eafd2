//! When a tenant's jobs are released.

use std::path::Path;
use std::sync::Arc;

use fgpu_core::{Interval, Nanos, Seed};
use serde::Serialize;

use super::arrival_file;
use crate::digest::sha256;
use crate::error::Result;

/// A cell's file holds every job.
pub const MAX_JOBS: usize = 2_000_000;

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
    Recorded {
        /// Of the times alone, which is the same however the file was saved.
        sha256: String,
        #[serde(skip)]
        times: Arc<[Nanos]>,
        /// How many rows, such as `Total`, were taken for no job.
        #[serde(skip)]
        summaries: usize,
    },
}

/// Jobs come for a while, and then none does.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bursts {
    pub burst_ns: Nanos,
    pub pause_ns: Nanos,
}

impl Pattern {
    /// Reads a CSV file with a column of times.
    pub fn recorded(path: &Path) -> Result<Self> {
        let (times, summaries) = arrival_file::read(path)?;
        let bytes = Vec::from_iter(times.iter().flat_map(|time| time.0.to_le_bytes()));
        Ok(Self::Recorded {
            sha256: sha256(&bytes),
            times: times.into(),
            summaries,
        })
    }

    /// What was read from a file, and how much of it lies within `span`.
    pub fn input_summary(&self, span: Nanos) -> Option<String> {
        let Self::Recorded {
            times, summaries, ..
        } = self
        else {
            return None;
        };
        let (all, last) = (times.len(), times.last()?);
        let late = match all - self.count_in(span)? {
            0 => String::new(),
            late => format!(", and left out the {late} after its {span}"),
        };
        let summaries = match summaries {
            0 => String::new(),
            1 => "; 1 row of summary is no job".into(),
            rows => format!("; {rows} rows of summary are no jobs"),
        };
        Some(format!("{all} arrivals over {last}{late}{summaries}"))
    }

    /// The releases while a tenant is `present`, or `None` if its jobs run back to back.
    pub fn releases(&self, present: Interval, seed: Seed) -> Option<Vec<Nanos>> {
        let offsets: Box<dyn Iterator<Item = Nanos>> = match *self {
            Self::BackToBack | Self::Queued => return None,
            Self::Recorded { ref times, .. } => Box::new(times.iter().copied()),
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
            Self::Recorded { ref times, .. } => times.partition_point(|&time| time < span),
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
