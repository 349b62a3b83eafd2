//! When a tenant's jobs are released.

use std::path::Path;

use fgpu_core::{Bytes, Interval, Nanos, Seed};
use serde::Serialize;

use crate::error::Result;
use crate::source::Source;
use crate::store::sha256;

/// A cell's file holds every job.
pub const MAX_JOBS: usize = 2_000_000;
const MAX_FILE: Bytes = Bytes::mib(256);
/// The name of the column gives its unit, in nanoseconds.
const COLUMNS: [(&str, f64); 4] = [
    ("time_s", 1e9),
    ("time_ms", 1e6),
    ("time_us", 1e3),
    ("time_ns", 1.0),
];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    BackToBack,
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
        times: Vec<Nanos>,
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
        let times = parse(&Source::read(path, MAX_FILE)?)?;
        let bytes = Vec::from_iter(times.iter().flat_map(|time| time.0.to_le_bytes()));
        Ok(Self::Recorded {
            sha256: sha256(&bytes),
            times,
        })
    }

    /// The releases while a tenant is `present`, or `None` if its jobs run back to back.
    pub fn releases(&self, present: Interval, seed: Seed) -> Option<Vec<Nanos>> {
        let offsets: Box<dyn Iterator<Item = Nanos>> = match *self {
            Self::BackToBack => return None,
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
            Self::BackToBack => return None,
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

/// The times of a CSV file, sorted.
fn parse(source: &Source) -> Result<Vec<Nanos>> {
    let mut reader = csv::ReaderBuilder::new()
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(source.text.as_bytes());
    let mut records = reader
        .headers()
        .cloned()
        .into_iter()
        .map(Ok)
        .chain(reader.into_records());
    let mut next = || -> Result<Option<csv::StringRecord>> {
        let filled = records.find(|it| !it.as_ref().is_ok_and(|it| it.iter().all(str::is_empty)));
        filled
            .transpose()
            .map_err(|cause| source.error(None, cause))
    };
    let header = next()?.unwrap_or_default();
    let unit_of = |name: &str| COLUMNS.iter().find(|it| it.0.eq_ignore_ascii_case(name));
    let found = header
        .iter()
        .enumerate()
        .filter_map(|(column, name)| Some((column, unit_of(name)?.1)));
    let [(column, unit)] = found.collect::<Vec<_>>()[..] else {
        return Err(source.error(
            None,
            "the first line must name the columns, between commas, and exactly one of them must be \
             `time_s`, `time_ms`, `time_us` or `time_ns`",
        ));
    };
    let mut times = Vec::new();
    while let Some(record) = next()? {
        let refuse = |cause: String| {
            // A record's position is before any blank lines that precede it.
            let start = record.position().map_or(0, |it| it.byte() as usize);
            let rest = source.text[start..].trim_start();
            let start = source.text.len() - rest.len();
            source.error(
                start..start + rest.find(['\r', '\n']).unwrap_or(rest.len()),
                cause,
            )
        };
        if record
            .iter()
            .skip(header.len())
            .any(|field| !field.is_empty())
        {
            return Err(refuse(
                "this line has more fields than the first; write decimals with a point".into(),
            ));
        }
        let text = record.get(column).unwrap_or_default();
        match text.parse::<f64>() {
            Ok(time) if time.is_finite() && time >= 0.0 => {
                times.push(Nanos((time * unit).round() as u64))
            }
            _ => {
                return Err(refuse(format!(
                    "{text:?} is no time: write a number such as 12.5, from 0 up"
                )));
            }
        }
    }
    times.sort_unstable();
    Ok(times)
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

    fn parsed(text: &str) -> std::result::Result<Vec<u64>, String> {
        let source = Source {
            origin: "a.csv".into(),
            text: text.into(),
        };
        let times = parse(&source).map_err(|error| error.to_string())?;
        Ok(times.into_iter().map(|time| time.0).collect())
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

    #[test]
    fn a_file_gives_the_same_times_however_it_was_saved() {
        for text in [
            "time_us\n0\n1.5\n",
            "id, Time_US ,size\r\n7,1.5,3\r\n\r\n8,\"0\",4\r\n,,\r\n",
            "\n \ntime_ms,\r1.5e-3,\r0,,",
        ] {
            assert_eq!(parsed(text), Ok(vec![0, 1500]), "{text:?}");
        }
    }

    #[test]
    fn a_doubtful_file_is_refused_at_its_line() {
        for (text, cause) in [
            ("0\n1\n", "must name the columns"),
            ("time_s,time_ms\n1,2\n", "exactly one"),
            ("id;time_ms\n1;2\n", "between commas"),
            ("time_ms\n1\n\n2,5\n", "a.csv:4"),
            ("time_ms\n-1\n", "is no time"),
            ("id,time_ms\n1\n", "is no time"),
            ("time_ms\nNaN\n", "is no time"),
        ] {
            assert!(parsed(text).unwrap_err().contains(cause), "{text:?}");
        }
    }
}
