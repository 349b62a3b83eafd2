//! A manifest as it is written, with the place of each value.

use std::collections::BTreeMap;

use fgpu_core::{BackendKind, Confinement, Pages};
use fgpu_cuda::CudaOptions;
use serde::Deserialize;
use toml::Spanned;

use crate::sampling::RuleChanges;

pub type List<T> = Spanned<Vec<Spanned<T>>>;
pub type Table<T> = BTreeMap<Spanned<String>, T>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: Spanned<String>,
    pub description: Option<String>,
    pub backend: Option<BackendKind>,
    pub seed: Option<u64>,
    #[serde(default)]
    pub sweep: Vec<Sweep>,
    #[serde(default)]
    pub microbenchmark: Vec<Microbenchmark>,
    #[serde(default)]
    pub workload: Table<Table<Spanned<toml::Value>>>,
    #[serde(default)]
    pub sampling: Sampling,
    #[serde(default)]
    pub cuda: CudaOptions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[sweep]] table")]
pub struct Sweep {
    pub device: Spanned<String>,
    pub partitions: Option<List<usize>>,
    pub shares: Option<List<usize>>,
    pub mechanisms: List<String>,
    pub workloads: List<String>,
    pub interferers: Vec<Spanned<String>>,
    #[serde(default)]
    pub shared_colors: bool,
    /// One size, or a list of them.
    pub memory_limit: Option<Spanned<toml::Value>>,
    pub confinement: Option<Spanned<Confinement>>,
    pub pages: Option<Spanned<Pages>>,
    pub budgets: Option<List<toml::Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[microbenchmark]] table")]
pub struct Microbenchmark {
    pub kind: Spanned<String>,
    pub device: Spanned<String>,
    pub lines: Option<Spanned<usize>>,
    pub contiguous: Option<Spanned<bool>>,
    pub threads: Option<Spanned<usize>>,
    pub workload: Option<Spanned<String>>,
    pub interferer: Option<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "[sampling.sim] or [sampling.cuda]")]
pub struct Sampling {
    pub sim: Option<Spanned<RuleChanges>>,
    pub cuda: Option<Spanned<RuleChanges>>,
}
