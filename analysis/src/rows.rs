//! The rows of a sweep's CSV tables. Scripts depend on the columns: add new ones at the end.

use fgpu_core::{BackendKind, ColorSet, Coloring, Confinement, OutputCheck, SmSet, Submission};
use serde::{Deserialize, Serialize};

use crate::csv_file::in_series;
use crate::{CauseRow, Estimate, Label, Row, RuntimeRow, Setting};

/// The columns that tell the cells of a run apart.
pub(crate) const CELL_KEY: &str = "device,partitions,mechanism,workload,interferer";

/// A row of `cells.csv`; `docs/reference/tables.md` defines the columns.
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
    pub p99_us: Option<f64>,
    pub max_us: f64,
    pub baseline_us: f64,
    pub normalized_runtime: f64,
    pub slowdown_pct: f64,
    pub confinement: Option<Confinement>,
    pub coloring: Option<Coloring>,
    pub submission: Submission,
    pub sms: Option<usize>,
    pub colors: Option<usize>,
    pub throughput: f64,
    pub discarded: usize,
    pub outputs: OutputCheck,
    pub min_sm_mhz: Option<u32>,
    pub throttled: Option<bool>,
    pub baseline_throttled: Option<bool>,
    pub share: Option<f64>,
    pub budget_gb_per_s: Option<f64>,
    pub least_kept_pct: Option<f64>,
    #[serde(default)]
    pub sampled: bool,
    #[serde(default = "one")]
    pub repeats: usize,
    pub mean_low_us: Option<f64>,
    pub mean_high_us: Option<f64>,
    pub normalized_low: Option<f64>,
    pub normalized_high: Option<f64>,
    pub slowdown_low_pct: Option<f64>,
    pub slowdown_high_pct: Option<f64>,
    pub foreign_process: Option<bool>,
    pub early_launch: Option<bool>,
    pub throttled_launches: Option<u64>,
    pub uncolored_bytes: Option<u64>,
    pub retries: Option<u64>,
    pub measured_times: Option<bool>,
}

pub(crate) fn one() -> usize {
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

    /// The measured tenant's part of the device, unless it is an equal one.
    #[doc(hidden)]
    pub fn unequal_share(&self) -> Option<f64> {
        let is_unequal = |share: &f64| (share * self.partitions as f64 - 1.0).abs() > 0.01;
        self.share.filter(is_unequal)
    }

    /// Whether power or heat held down the clock, in the cell or in a run that it is set against.
    pub(crate) fn is_throttled(&self) -> bool {
        self.throttled == Some(true) || self.baseline_throttled == Some(true)
    }

    /// Whether throttling or another process on the card may be part of its numbers.
    pub fn is_disturbed(&self) -> bool {
        self.is_throttled() || self.foreign_process == Some(true)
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

/// A row of `variation.csv`; `docs/reference/tables.md` defines the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct VariationRow {
    pub backend: BackendKind,
    pub device: Label,
    pub partitions: usize,
    pub mechanism: Label,
    pub workload: Label,
    pub variation_pct: f64,
    pub worst_interferer: Label,
    pub idle_runtime: f64,
    pub throughput: f64,
}

impl Row for CellRow {
    const FILE: &str = "cells.csv";
    const HEADER: &str = "backend,device,partitions,mechanism,workload,interferer,samples,mean_us,\
        p50_us,p99_us,max_us,baseline_us,normalized_runtime,slowdown_pct,confinement,coloring,\
        submission,sms,colors,throughput,discarded,outputs,min_sm_mhz,throttled,baseline_throttled,\
        share,budget_gb_per_s,least_kept_pct,sampled,repeats,mean_low_us,mean_high_us,\
        normalized_low,normalized_high,slowdown_low_pct,slowdown_high_pct,foreign_process,\
        early_launch,throttled_launches,uncolored_bytes,retries,measured_times";
    const OPTIONAL: &[&str] = &[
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
        "foreign_process",
        "early_launch",
        "throttled_launches",
        "uncolored_bytes",
        "retries",
        "measured_times",
    ];
    const KEY: &str = CELL_KEY;

    fn flaw(&self) -> Option<&'static str> {
        let estimates = [
            (self.mean(), "`mean_us` lies outside its interval"),
            (
                self.normalized(),
                "`normalized_runtime` lies outside its interval",
            ),
            (self.slowdown(), "`slowdown_pct` lies outside its interval"),
        ];
        let is_outside = |Estimate { value, interval }: Estimate| {
            interval.is_some_and(|[low, high]| !(low..=high).contains(&value))
        };
        let mut estimates = estimates.into_iter();
        estimates.find_map(|(estimate, flaw)| is_outside(estimate).then_some(flaw))
    }
}

impl Row for PartitionRow {
    const FILE: &str = "partitions.csv";
    const HEADER: &str = "backend,device,partitions,mechanism,partition,sms,colors";
    const KEY: &str = "device,partitions,mechanism,partition";

    fn arranged(rows: Vec<Self>) -> Vec<Self> {
        in_series(rows, Self::setting, |row| row.partition as f64)
    }
}

impl Row for VariationRow {
    const FILE: &str = "variation.csv";
    const HEADER: &str = "backend,device,partitions,mechanism,workload,variation_pct,\
        worst_interferer,idle_runtime,throughput";
    const KEY: &str = "device,partitions,mechanism,workload";
}

macro_rules! with_setting {
    ($($row:ident),*) => {$(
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
    )*};
}
with_setting!(CauseRow, CellRow, PartitionRow, RuntimeRow, VariationRow);
