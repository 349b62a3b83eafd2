//! A tenant's `arrivals`: a file, and what of it is played.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use fgpu_core::{Bytes, Nanos};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::notation::{Rate, Unit};
use super::{Column, csv, json};
use crate::digest::sha256;
use crate::error::Result;
use crate::sampling::Time;
use crate::source::Source;

const MAX_FILE: Bytes = Bytes::mib(256);
const JSON_EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

/// A file's path, or a table that also says how to read it.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Written {
    Path(String),
    Table(Options),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Trace")]
pub struct Options {
    /// A CSV file, or a JSON one that ends in .json, .jsonl or .ndjson.
    file: String,
    /// The column or the field that has the times.
    column: Option<String>,
    /// The unit of times that are numbers: s, ms, us or ns.
    #[schemars(with = "Option<String>")]
    unit: Option<Unit>,
    /// Whether the numbers are the gaps between jobs.
    #[serde(default)]
    gaps: bool,
    /// Where in the trace to begin, from its first job.
    #[schemars(with = "Option<String>")]
    from: Option<Time>,
    /// Where in the trace to stop, from its first job.
    #[schemars(with = "Option<String>")]
    to: Option<Time>,
    /// The mean rate at which it is played, such as "500/s".
    #[schemars(with = "Option<serde_json::Value>")]
    rate: Option<Rate>,
    /// Whether it begins again after its end.
    #[serde(default, rename = "loop")]
    loops: bool,
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct PathOrTable;

        impl<'de> Visitor<'de> for PathOrTable {
            type Value = Written;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(
                    "a file's path, or a table such as { file = \"t.csv\", column = \"t\" }",
                )
            }

            fn visit_str<E>(self, path: &str) -> Result<Written, E> {
                Ok(Written::Path(path.into()))
            }

            fn visit_map<M: MapAccess<'de>>(self, table: M) -> Result<Written, M::Error> {
                Options::deserialize(MapAccessDeserializer::new(table)).map(Written::Table)
            }
        }

        from.deserialize_any(PathOrTable)
    }
}

impl Written {
    pub fn rate(&self) -> Option<Rate> {
        match self {
            Self::Path(_) => None,
            Self::Table(options) => options.rate,
        }
    }
}

/// The times of a file, and how they are played.
#[derive(Clone, Debug, Serialize)]
pub struct Trace {
    /// Of the times alone, which is the same however the file was saved.
    sha256: String,
    /// How many times as fast as it was recorded.
    pub(super) speed: f64,
    loops: bool,
    /// They ascend, and there is at least one.
    #[serde(skip)]
    times: Arc<[Nanos]>,
    /// How many rows, such as `Total`, were taken for no job.
    #[serde(skip)]
    summaries: usize,
}

impl Trace {
    /// Reads the file, whose path starts from `folder`.
    pub fn read(written: &Written, folder: &Path) -> Result<Self> {
        let options = match written {
            Written::Table(options) => options,
            Written::Path(file) => &Options {
                file: file.clone(),
                ..Options::default()
            },
        };
        let path = folder.join(&options.file);
        let source = Source::read(&path, MAX_FILE)?;
        let column = Column {
            name: options.column.as_deref(),
            unit: options.unit,
        };
        let extension = path.extension().unwrap_or_default();
        let is_json = (JSON_EXTENSIONS.iter()).any(|it| extension.eq_ignore_ascii_case(it));
        let (mut times, summaries) = match is_json {
            true => (json::parse(&source, column)?, 0),
            false => csv::parse(&source, column)?,
        };
        if options.gaps && !times.is_empty() {
            times = after_gaps(&times).map_err(|cause| source.error(None, cause))?;
        }
        times.sort_unstable();
        // The path of a CSV file alone stands for a schedule, whose times count from the start.
        if is_json || matches!(written, Written::Table(_)) {
            times = options
                .cut(&times)
                .map_err(|cause| source.error(None, cause))?;
        }
        let bytes = Vec::from_iter(times.iter().flat_map(|time| time.0.to_le_bytes()));
        let trace = Self {
            sha256: sha256(&bytes),
            speed: 1.0,
            loops: options.loops,
            times: times.into(),
            summaries,
        };
        if trace.loops && trace.mean_gap().is_none() {
            return Err(source.error(None, "a trace that loops needs two different times"));
        }
        Ok(trace)
    }

    /// In nanoseconds as it was recorded, if it has two different times.
    fn mean_gap(&self) -> Option<f64> {
        let span = *self.times.last()? - self.times[0];
        (span > Nanos(0)).then(|| span.0 as f64 / (self.times.len() - 1) as f64)
    }

    /// The nanoseconds from one turn to the next, between which lies a mean gap.
    fn cycle(&self) -> Option<f64> {
        Some(self.mean_gap().filter(|_| self.loops)? * self.times.len() as f64)
    }

    pub(super) fn rate(&self) -> Option<Rate> {
        Some(Rate(1e9 * self.speed / self.mean_gap()?))
    }

    /// Whether it has no more than so many jobs.
    pub fn ends_within(&self, jobs: usize) -> bool {
        !self.loops && self.times.len() <= jobs
    }

    /// When the job with this number is released.
    pub(super) fn offset(&self, job: usize) -> Option<Nanos> {
        let (turn, place) = (job.checked_div(self.times.len())?, job % self.times.len());
        let start = if turn == 0 {
            0.0
        } else {
            self.cycle()? * turn as f64
        };
        Some(Nanos(
            ((start + self.times[place].0 as f64) / self.speed).round() as u64,
        ))
    }

    pub(super) fn count_in(&self, span: Nanos) -> usize {
        let recorded = span.0 as f64 * self.speed;
        let (turns, rest) =
            (self.cycle()).map_or((0.0, recorded), |it| (recorded / it, recorded % it));
        let whole = (turns as usize).saturating_mul(self.times.len());
        whole.saturating_add(self.times.partition_point(|time| (time.0 as f64) < rest))
    }

    /// What was read, and how much of it is played within `span`.
    pub fn summary(&self, span: Nanos) -> Option<String> {
        let (all, last) = (self.times.len(), self.times.last()?);
        let mut text = format!("{all} arrivals over {last}");
        if let Some(Rate(rate)) = self.rate().filter(|_| self.speed != 1.0) {
            text += &format!(", which it plays at {}/s", (rate * 1e3).round() / 1e3);
        }
        match self.count_in(span) {
            played if played < all => {
                text += &format!(", and left out the {} after its {span}", all - played);
            }
            played if played > all => text += &format!(", and repeats them to make {played}"),
            _ => {}
        }
        match self.summaries {
            0 => {}
            1 => text += "; 1 row of summary is no job",
            rows => text += &format!("; {rows} rows of summary are no jobs"),
        }
        Some(text)
    }
}

impl Options {
    /// Those of the ascending `times` that lie between `from` and `to`, counted from the first.
    fn cut(&self, times: &[Nanos]) -> Result<Vec<Nanos>, String> {
        let (&first, &last) = (times.first().zip(times.last())).ok_or("it has no times")?;
        let from = self.from.map_or(Nanos(0), |it| it.0);
        let is_kept = |time: Nanos| time >= from && self.to.is_none_or(|to| time < to.0);
        let kept = times.iter().copied().filter(|&time| is_kept(time - first));
        let start = kept.clone().next().ok_or_else(|| {
            let span = last - first;
            format!("it has no job between `from` and `to`; its last comes {span} after its first")
        })?;
        Ok(kept.map(|time| time - start).collect())
    }
}

/// A job, and one more after each of the `gaps`.
fn after_gaps(gaps: &[Nanos]) -> Result<Vec<Nanos>, &'static str> {
    const YEAR: Nanos = Nanos::millis(365 * 24 * 3_600_000);
    if gaps.iter().any(|&gap| gap > YEAR) {
        return Err("it has a gap of over a year; if these are times, leave out `gaps`");
    }
    let ends = gaps.iter().scan(Nanos(0), |time, &gap| {
        *time += gap;
        Some(*time)
    });
    Ok([Nanos(0)].into_iter().chain(ends).collect())
}
