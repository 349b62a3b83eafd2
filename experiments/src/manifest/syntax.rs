//! A manifest as it is written, with the place of each value. Editors show the comments, which go
//! into the JSON Schema.

use std::collections::BTreeMap;

use fgpu_core::{BackendKind, Bytes, Confinement, Pages};
use fgpu_cuda::CudaOptions;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::arrivals::{Rate, Written};
use super::schema::Any;
use super::schema::names::{
    Backends, Confinements, Cuda, Devices, Mechanisms, Microbenchmarks, PageKinds, Policies,
    Workloads,
};
use crate::sampling::{RuleChanges, Time};

pub type List<T> = Spanned<Vec<Spanned<T>>>;
pub type Table<T> = BTreeMap<Spanned<String>, T>;

/// The lists of what a manifest runs.
pub const ENTRY_LISTS: [&str; 4] = ["sweep", "microbenchmark", "scenario", "task_sets"];

/// An experiment for `fgpu run`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The experiment's name.
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// One line about it.
    pub description: Option<String>,
    /// The manifests that this one starts from: files, or built-in names.
    #[serde(rename = "include")]
    #[schemars(with = "Option<serde_json::Value>")]
    _include: Option<toml::Value>,
    /// Where it runs; `sim` by default.
    #[schemars(with = "Option<Backends>")]
    pub backend: Option<BackendKind>,
    /// Decides inputs, pages on the simulator, and the order of cells on a card.
    pub seed: Option<u64>,
    /// How often each cell of a sweep or a scenario is measured. Intervals then come from the repeats.
    #[schemars(with = "Option<usize>")]
    pub repeats: Option<Spanned<usize>>,
    /// Lists of values for keys such as seed, workload.NAME.PARAMETER or profile.KEY.
    #[serde(rename = "axes")]
    #[schemars(with = "Option<Any>")]
    _axes: Option<toml::Table>,
    #[serde(default)]
    pub sweep: Vec<Sweep>,
    #[serde(default)]
    pub microbenchmark: Vec<Microbenchmark>,
    #[serde(default)]
    pub scenario: Vec<Scenario>,
    #[serde(default, rename = "task_sets")]
    _task_sets: Vec<TaskSets>,
    /// A policy's parameters; a new name also needs `kind` or `command`.
    #[serde(default)]
    #[schemars(with = "Any")]
    pub policy: Table<Table<Spanned<toml::Value>>>,
    /// A workload's parameters; a new name needs `kind`, `kernel`, `command`, `trace` or `recording`.
    #[serde(default, rename = "workload")]
    #[schemars(with = "Any")]
    _workload: Table<Table<Spanned<toml::Value>>>,
    #[serde(default)]
    pub sampling: Sampling,
    /// What only a card has a choice of.
    #[serde(default)]
    #[schemars(with = "Cuda")]
    pub cuda: CudaOptions,
    #[serde(default)]
    pub figures: Figures,
}

/// What figures show, and under which names. It changes no result. An empty list shows all.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a [figures] table")]
pub struct Figures {
    /// Names for mechanisms, policies, workloads, tenants, scenarios and devices, as in
    /// sm-color = "Ours".
    #[schemars(with = "BTreeMap<String, String>")]
    pub names: Table<Spanned<String>>,
    /// The mechanisms to show, in order, as tables name them.
    #[schemars(with = "Vec<String>")]
    pub mechanisms: Vec<Spanned<String>>,
    /// The sweeps' workloads to show, in order.
    #[schemars(with = "Vec<String>")]
    pub workloads: Vec<Spanned<String>>,
    /// The sweeps' interferers to show, in order.
    #[schemars(with = "Vec<String>")]
    pub interferers: Vec<Spanned<String>>,
    /// The policies to show, in order.
    #[schemars(with = "Vec<String>")]
    pub policies: Vec<Spanned<String>>,
    /// The scenarios' tenants that get a panel or a lane, in order.
    #[schemars(with = "Vec<String>")]
    pub tenants: Vec<Spanned<String>>,
}

/// Each workload beside each interferer, under each mechanism and number of partitions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[sweep]] table")]
pub struct Sweep {
    /// A built-in profile, a profile's file, or the card's name.
    #[schemars(with = "Devices")]
    pub device: Spanned<String>,
    /// Numbers of equal partitions.
    #[schemars(with = "Option<Vec<usize>>")]
    pub partitions: Option<List<usize>>,
    /// In place of `partitions`: a weight for each tenant. The first is measured.
    #[schemars(with = "Option<Vec<u8>>")]
    pub shares: Option<List<usize>>,
    /// How the shares are enforced.
    #[schemars(with = "Vec<Mechanisms>")]
    pub mechanisms: List<String>,
    /// Each is measured in the first partition.
    #[schemars(with = "Vec<Workloads>")]
    pub workloads: List<String>,
    /// Each runs on all the other partitions.
    #[schemars(with = "Vec<Workloads>")]
    pub interferers: Vec<Spanned<String>>,
    /// A control: every tenant gets the first one's colors.
    #[serde(default)]
    pub shared_colors: bool,
    /// One size such as "4 GiB", or a list with one for each tenant.
    #[schemars(with = "Option<serde_json::Value>")]
    pub memory_limit: Option<Spanned<toml::Value>>,
    /// How kernels are kept on their SMs.
    #[schemars(with = "Option<Confinements>")]
    pub confinement: Option<Spanned<Confinement>>,
    /// Whether colored tenants share pages.
    #[schemars(with = "Option<PageKinds>")]
    pub pages: Option<Spanned<Pages>>,
    /// Whether a kernel may launch before the one ahead of it ends; by default only under `sm-color`.
    #[schemars(with = "Option<bool>")]
    pub early_launch: Option<Spanned<bool>>,
    /// Whether launches that would fill the memory system's queues are paced; by default only under
    /// `sm-color`.
    #[schemars(with = "Option<bool>")]
    pub throttle: Option<Spanned<bool>>,
    /// Rates for the interferers, such as "600 GB/s".
    #[schemars(with = "Option<Vec<String>>")]
    pub budgets: Option<List<toml::Value>>,
}

/// Timings of single accesses, or of pairs of colors.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[microbenchmark]] table")]
pub struct Microbenchmark {
    /// What is timed.
    #[schemars(with = "Microbenchmarks")]
    pub kind: Spanned<String>,
    /// As in a sweep.
    #[schemars(with = "Devices")]
    pub device: Spanned<String>,
    /// For `row-conflicts`: how many lines are timed.
    #[schemars(with = "Option<usize>")]
    pub lines: Option<Spanned<usize>>,
    /// For `row-conflicts`: whether they follow each other in physical memory.
    #[schemars(with = "Option<bool>")]
    pub contiguous: Option<Spanned<bool>>,
    /// For `shared-resources`: the most threads.
    #[schemars(with = "Option<usize>")]
    pub threads: Option<Spanned<usize>>,
    /// For `color-matrix`: what is measured.
    #[schemars(with = "Option<Workloads>")]
    pub workload: Option<Spanned<String>>,
    /// For `color-matrix`: its neighbor.
    #[schemars(with = "Option<Workloads>")]
    pub interferer: Option<Spanned<String>>,
}

/// Unlike tenants, under each of some policies.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[scenario]] table")]
pub struct Scenario {
    /// Its name in tables.
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// As in a sweep.
    #[schemars(with = "Devices")]
    pub device: Spanned<String>,
    /// Jobs are released for this long, such as "200 ms".
    #[schemars(with = "String")]
    pub duration: Spanned<Time>,
    /// The policies to compare; `slack` by default.
    #[schemars(with = "Option<Vec<Policies>>")]
    pub policies: Option<List<String>>,
    /// Where the policies' predictions come from.
    #[schemars(with = "Option<Backends>")]
    pub predictions: Option<Spanned<BackendKind>>,
    /// What a worst case is observed beside.
    #[schemars(with = "Option<Vec<Workloads>>")]
    pub worst_neighbors: Option<List<String>>,
    /// Its tenants.
    #[serde(default)]
    pub tenant: Vec<Tenant>,
}

/// A workload with its arrivals and needs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[scenario.tenant]] table")]
pub struct Tenant {
    /// Its name in tables; the workload's by default.
    #[schemars(with = "Option<String>")]
    pub name: Option<Spanned<String>>,
    /// What it runs.
    #[schemars(with = "Workloads")]
    pub workload: Spanned<String>,
    /// Its claim relative to the others'.
    #[schemars(with = "Option<u8>")]
    pub weight: Option<Spanned<usize>>,
    /// The least memory that it needs, such as "4 GiB".
    #[schemars(with = "Option<serde_json::Value>")]
    pub memory: Option<Bytes>,
    /// The time between periodic jobs.
    #[schemars(with = "Option<String>")]
    pub period: Option<Spanned<Time>>,
    /// The mean time between Poisson arrivals.
    #[schemars(with = "Option<String>")]
    pub mean_gap: Option<Spanned<Time>>,
    /// A file with the times of its jobs.
    #[schemars(with = "Option<Written>")]
    pub arrivals: Option<Spanned<Written>>,
    /// The mean rate to which its arrivals are scaled, such as "500/s". Alone, it gives Poisson ones.
    #[schemars(with = "Option<serde_json::Value>")]
    pub rate: Option<Spanned<Rate>>,
    /// Jobs arrive for this long between pauses.
    #[schemars(with = "Option<String>")]
    pub burst: Option<Spanned<Time>>,
    /// The time between bursts.
    #[schemars(with = "Option<String>")]
    pub pause: Option<Spanned<Time>>,
    /// From a job's release; without one the tenant is best-effort.
    #[schemars(with = "Option<String>")]
    pub deadline: Option<Spanned<Time>>,
    /// The percentage of its jobs that must keep the deadline; 100 by default.
    #[schemars(with = "Option<f64>")]
    pub percentile: Option<Spanned<f64>>,
    /// When it joins.
    #[schemars(with = "Option<String>")]
    pub join: Option<Spanned<Time>>,
    /// When it leaves.
    #[schemars(with = "Option<String>")]
    pub leave: Option<Spanned<Time>>,
}

/// Random sets of periodic tenants, for each policy's acceptance ratio.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[task_sets]] table")]
pub struct TaskSets {
    /// Its name in tables.
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// As in a sweep.
    #[schemars(with = "Devices")]
    pub device: Spanned<String>,
    /// How many sets there are in all.
    #[schemars(with = "usize")]
    pub sets: Spanned<usize>,
    /// Numbers of tenants in a set.
    #[schemars(with = "Vec<usize>")]
    pub tenants: List<usize>,
    /// Total utilizations of the whole GPU.
    #[schemars(with = "Vec<f64>")]
    pub utilizations: List<f64>,
    /// What tenants are drawn from.
    #[schemars(with = "Vec<Workloads>")]
    pub workloads: List<String>,
    /// The policies to compare.
    #[schemars(with = "Vec<Policies>")]
    pub policies: List<String>,
    /// What a worst case is observed beside.
    #[schemars(with = "Option<Vec<Workloads>>")]
    pub worst_neighbors: Option<List<String>>,
    /// How many of the sets are also simulated in full.
    #[schemars(with = "Option<usize>")]
    pub simulated: Option<Spanned<usize>>,
}

/// Warm-up and stopping rules, for each backend.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "[sampling.sim] or [sampling.cuda]")]
pub struct Sampling {
    #[schemars(with = "Option<RuleChanges>")]
    pub sim: Option<Spanned<RuleChanges>>,
    #[schemars(with = "Option<RuleChanges>")]
    pub cuda: Option<Spanned<RuleChanges>>,
}
