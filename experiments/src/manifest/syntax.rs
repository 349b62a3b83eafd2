//! A manifest as it is written, with the place of each value.

use std::collections::BTreeMap;

use fgpu_core::{BackendKind, Bytes, Confinement, Pages};
use fgpu_cuda::CudaOptions;
use serde::Deserialize;
use toml::Spanned;

use crate::sampling::{RuleChanges, Time};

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
    pub scenario: Vec<Scenario>,
    #[serde(default)]
    pub task_sets: Vec<TaskSets>,
    #[serde(default)]
    pub policy: Table<Table<Spanned<toml::Value>>>,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[scenario]] table")]
pub struct Scenario {
    pub name: Spanned<String>,
    pub device: Spanned<String>,
    pub duration: Spanned<Time>,
    pub policies: List<String>,
    pub predictions: Option<Spanned<BackendKind>>,
    pub worst_neighbors: Option<List<String>>,
    #[serde(default)]
    pub tenant: Vec<Tenant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[scenario.tenant]] table")]
pub struct Tenant {
    pub name: Option<Spanned<String>>,
    pub workload: Spanned<String>,
    pub weight: Option<Spanned<usize>>,
    pub memory: Option<Bytes>,
    pub period: Option<Spanned<Time>>,
    pub mean_gap: Option<Spanned<Time>>,
    pub arrivals: Option<Spanned<String>>,
    pub burst: Option<Spanned<Time>>,
    pub pause: Option<Spanned<Time>>,
    pub deadline: Option<Spanned<Time>>,
    pub join: Option<Spanned<Time>>,
    pub leave: Option<Spanned<Time>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[task_sets]] table")]
pub struct TaskSets {
    pub name: Spanned<String>,
    pub device: Spanned<String>,
    pub sets: Spanned<usize>,
    pub tenants: List<usize>,
    pub utilizations: List<f64>,
    pub workloads: List<String>,
    pub policies: List<String>,
    pub worst_neighbors: Option<List<String>>,
    pub simulated: Option<Spanned<usize>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "[sampling.sim] or [sampling.cuda]")]
pub struct Sampling {
    pub sim: Option<Spanned<RuleChanges>>,
    pub cuda: Option<Spanned<RuleChanges>>,
}
