//! The rows of a sweep's CSV tables. Scripts depend on the columns: add new ones at the end.

use fgpu_core::{BackendKind, ColorSet, Coloring, Confinement, OutputCheck, SmSet, Submission};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Estimate, Label, Setting};

/// A row of `cells.csv`; `docs/results.md` defines the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct CellRow {
    pub backend: BackendKind,
    pub device: Label,
    pub partitions: usize,
    pub mechanism: Label,
    pub workload: Label,
    pub interferer: Label,
    pub samples: usize,
    pub mean_us: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
    pub baseline_us: f64,
    #[serde(deserialize_with = "finite")]
    pub normalized_runtime: f64,
    #[serde(deserialize_with = "finite")]
    pub slowdown_pct: f64,
    pub confinement: Option<Confinement>,
    pub coloring: Option<Coloring>,
    pub submission: Submission,
    pub sms: Option<usize>,
    pub colors: Option<usize>,
    #[serde(deserialize_with = "finite")]
    pub throughput: f64,
    pub discarded: usize,
    pub outputs: OutputCheck,
    pub min_sm_mhz: Option<u32>,
    pub throttled: Option<bool>,
    pub baseline_throttled: Option<bool>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub share: Option<f64>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub budget_gb_per_s: Option<f64>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub least_kept_pct: Option<f64>,
    #[serde(default)]
    pub sampled: bool,
    #[serde(default = "one")]
    pub repeats: usize,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub mean_low_us: Option<f64>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub mean_high_us: Option<f64>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub normalized_low: Option<f64>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub normalized_high: Option<f64>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub slowdown_low_pct: Option<f64>,
    #[serde(default, deserialize_with = "finite_if_any")]
    pub slowdown_high_pct: Option<f64>,
    #[serde(default)]
    pub foreign_process: Option<bool>,
}

fn one() -> usize {
    1
}

impl CellRow {
    /// The mean runtime in microseconds.
    pub fn mean(&self) -> Estimate {
        Estimate::between(self.mean_us, self.mean_low_us, self.mean_high_us)
    }

    /// The normalized runtime.
    pub fn normalized(&self) -> Estimate {
        Estimate::between(
            self.normalized_runtime,
            self.normalized_low,
            self.normalized_high,
        )
    }

    /// The slowdown in percent.
    pub fn slowdown(&self) -> Estimate {
        Estimate::between(
            self.slowdown_pct,
            self.slowdown_low_pct,
            self.slowdown_high_pct,
        )
    }
}

/// A row of `partitions.csv`: what one partition of a setting got. The first is the measured one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct PartitionRow {
    pub backend: BackendKind,
    pub device: Label,
    pub partitions: usize,
    pub mechanism: Label,
    pub partition: usize,
    pub sms: SmSet,
    pub colors: Option<ColorSet>,
}

/// A row of `variation.csv`; `docs/results.md` defines the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct VariationRow {
    pub backend: BackendKind,
    pub device: Label,
    pub partitions: usize,
    pub mechanism: Label,
    pub workload: Label,
    #[serde(deserialize_with = "finite")]
    pub variation_pct: f64,
    pub worst_interferer: Label,
    #[serde(deserialize_with = "finite")]
    pub idle_runtime: f64,
    #[serde(deserialize_with = "finite")]
    pub throughput: f64,
}

pub(crate) fn finite<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    match f64::deserialize(deserializer)? {
        value if value.abs() < 1e15 => Ok(value),
        value => Err(D::Error::custom(format!("{value} is no possible result"))),
    }
}

pub(crate) fn finite_if_any<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<f64>, D::Error> {
    #[derive(Deserialize)]
    struct Finite(#[serde(deserialize_with = "finite")] f64);

    Ok(Option::deserialize(deserializer)?.map(|Finite(value)| value))
}

/// Why some text is no table.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TableError {
    /// The first line lacks a column.
    #[error("the first line must name the columns, between commas, and it lacks `{0}`")]
    MissingColumn(&'static str),
    /// A row is malformed.
    #[error(transparent)]
    Row(#[from] csv::Error),
}

/// A row of a CSV table.
pub trait Row: Serialize + DeserializeOwned {
    /// The table's file in a result folder.
    const FILE: &str;

    /// The names of the fields, between commas.
    const HEADER: &str;

    /// The fields that earlier runs lack.
    const OPTIONAL: &[&str] = &[];

    /// The rows as CSV, under a header.
    fn to_csv(rows: &[Self]) -> Vec<u8> {
        // A table with no rows has its header too.
        let header = format!("{}\n", Self::HEADER).into_bytes();
        let mut writer = csv::WriterBuilder::new()
            .has_headers(false)
            .from_writer(header);
        for row in rows {
            writer.serialize(row).expect("rows are flat");
        }
        writer.into_inner().expect("memory takes every write")
    }

    /// Reads what [`Row::to_csv`] wrote. Unknown columns are ignored.
    fn from_csv(text: &str) -> Result<Vec<Self>, TableError> {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = reader.headers()?;
        let is_missing = |column: &&str| {
            !Self::OPTIONAL.contains(column) && !header.iter().any(|name| name == *column)
        };
        if let Some(column) = Self::HEADER.split(',').find(is_missing) {
            return Err(TableError::MissingColumn(column));
        }
        Ok(reader.into_deserialize().collect::<Result<_, _>>()?)
    }
}

macro_rules! row {
    ($row:ident, $file:literal, $header:literal $(, $optional:literal)*) => {
        impl Row for $row {
            const FILE: &str = $file;
            const HEADER: &str = concat!($header $(, ",", $optional)*);
            const OPTIONAL: &[&str] = &[$($optional),*];
        }

        impl $row {
            /// The setting that the row belongs to.
            pub fn setting(&self) -> Setting {
                Setting {
                    backend: self.backend,
                    device: self.device.clone(),
                    partitions: self.partitions,
                    mechanism: self.mechanism.clone(),
                }
            }
        }
    };
}
row!(
    CellRow,
    "cells.csv",
    "backend,device,partitions,mechanism,workload,interferer,samples,mean_us,p50_us,p99_us,max_us,\
     baseline_us,normalized_runtime,slowdown_pct,confinement,coloring,submission,sms,colors,\
     throughput,discarded,outputs,min_sm_mhz,throttled,baseline_throttled",
    "share",
    "budget_gb_per_s",
    "least_kept_pct",
    "sampled",
    "repeats",
    "mean_low_us",
    "mean_high_us",
    "normalized_low",
    "normalized_high",
    "slowdown_low_pct",
    "slowdown_high_pct",
    "foreign_process"
);
row!(
    PartitionRow,
    "partitions.csv",
    "backend,device,partitions,mechanism,partition,sms,colors"
);
row!(
    VariationRow,
    "variation.csv",
    "backend,device,partitions,mechanism,workload,variation_pct,worst_interferer,idle_runtime,\
     throughput"
);
