//! Stopping rules: a manifest's `[sampling.sim]` and `[sampling.cuda]`.

use std::fmt;

use fgpu_core::Nanos;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

const MAX_LIMIT: Nanos = Nanos::millis(600_000);
const MIN_STEP: Nanos = Nanos::micros(1);
/// A signal is noticed only between steps.
const MAX_STEP: Nanos = Nanos::millis(1000);

/// All times are on the run's clock, which the simulator simulates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rules {
    /// The first jobs, which are no samples.
    pub warmup_jobs: usize,
    /// Nor is a job that starts before this.
    #[serde(rename = "warmup_time_ns")]
    pub warmup_time: Nanos,
    /// The fewest samples.
    pub samples: usize,
    /// The least time that they span.
    #[serde(rename = "time_ns")]
    pub time: Nanos,
    /// Where tenants take turns, the samples span this much for each tenant: several quanta.
    #[serde(rename = "time_slice_time_ns")]
    pub time_slice_time: Nanos,
    /// How far the run advances between looks at it.
    #[serde(rename = "step_ns")]
    pub step: Nanos,
    /// A cell that has not got its samples by then fails.
    #[serde(rename = "limit_ns")]
    pub limit: Nanos,
    /// A simulation has none, since its jobs hold no chance.
    #[serde(flatten)]
    pub precision: Option<Precision>,
}

/// A cell goes on until the interval of its mean is narrow enough.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Precision {
    /// How far the interval may reach to either side.
    #[serde(rename = "precision_pct")]
    pub percent: f64,
    /// Once the samples span this much, a wider one will do.
    #[serde(rename = "precision_time_ns")]
    pub time: Nanos,
}

/// Warm-up and stopping rules. Times take a unit, as in "250 ms".
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table of stopping rules")]
pub struct RuleChanges {
    /// The first jobs, which are no samples.
    warmup_jobs: Option<usize>,
    /// Nor is a job that starts before this.
    warmup_time: Option<Time>,
    /// The fewest samples.
    samples: Option<usize>,
    /// The least time that they span.
    time: Option<Time>,
    /// The same under `time-slice`, for each tenant.
    time_slice_time: Option<Time>,
    /// On a card, a cell goes on until the 95% interval of its mean is within this percentage...
    precision_pct: Option<f64>,
    /// ...or its samples span this much.
    precision_time: Option<Time>,
    /// How far the run advances between looks at it.
    step: Option<Time>,
    /// A cell that has not got its samples by then fails.
    limit: Option<Time>,
}

impl Rules {
    /// Simulated time is dear, and a long job averages over its neighbors' phases by itself.
    pub const SIM: Self = Self {
        warmup_jobs: 1,
        warmup_time: Nanos(0),
        samples: 1,
        time: Nanos::millis(1),
        time_slice_time: Nanos::millis(8),
        step: Nanos::micros(5),
        limit: Nanos::millis(1000),
        precision: None,
    };

    pub const CUDA: Self = Self {
        warmup_jobs: 3,
        warmup_time: Nanos::millis(50),
        samples: 30,
        time: Nanos::millis(250),
        time_slice_time: Nanos::millis(100),
        step: Nanos::millis(20),
        limit: Nanos::millis(30_000),
        precision: Some(Precision {
            percent: 1.0,
            time: Nanos::millis(2000),
        }),
    };

    /// These rules with `changes`, or why no cell could follow them.
    pub fn with(self, changes: &RuleChanges) -> Result<Self, String> {
        let time = |change: Option<Time>, default| change.map_or(default, |time| time.0);
        let rules = Self {
            warmup_jobs: changes.warmup_jobs.unwrap_or(self.warmup_jobs),
            warmup_time: time(changes.warmup_time, self.warmup_time),
            samples: changes.samples.unwrap_or(self.samples),
            time: time(changes.time, self.time),
            time_slice_time: time(changes.time_slice_time, self.time_slice_time),
            step: time(changes.step, self.step),
            limit: time(changes.limit, self.limit),
            precision: self.precision.map(|default| Precision {
                percent: changes.precision_pct.unwrap_or(default.percent),
                time: time(changes.precision_time, default.time),
            }),
        };
        let Self { step, limit, .. } = rules;
        let jobs = rules.warmup_jobs.saturating_add(rules.samples);
        if rules.samples == 0 {
            Err("`samples` must be at least 1".into())
        } else if rules.precision.is_none()
            && (changes.precision_pct.is_some() || changes.precision_time.is_some())
        {
            Err("more jobs of one simulation make it no more precise; its spread comes from `repeats`".into())
        } else if changes
            .precision_pct
            .is_some_and(|percent| !(percent > 0.0 && percent <= 100.0))
        {
            Err("`precision_pct` must be above 0 and at most 100".into())
        } else if !(MIN_STEP..=MAX_STEP).contains(&step) {
            Err(format!(
                "`step` is {step}, but must be from {MIN_STEP} to {MAX_STEP}"
            ))
        } else if limit > MAX_LIMIT {
            Err(format!(
                "`limit` is {limit}, but can be at most {MAX_LIMIT}"
            ))
        } else if rules.warmup_time + rules.time >= limit {
            Err(format!(
                "`warmup_time` and `time` do not fit in the `limit` of {limit}"
            ))
        } else if jobs as f64 > limit.as_micros() {
            // No launch takes less than a microsecond.
            Err(format!(
                "`warmup_jobs` and `samples` do not fit in the `limit` of {limit}"
            ))
        } else {
            Ok(rules)
        }
    }
}

/// A time with its unit.
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "String")]
pub struct Time(pub Nanos);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Time;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a time with its unit, such as \"250 ms\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
                let invalid = |_| E::invalid_value(de::Unexpected::Str(text), &self);
                text.parse().map(Time).map_err(invalid)
            }
        }

        deserializer.deserialize_str(Text)
    }
}
