//! What is read back of the manifest and the hardware in `run.json`.

use std::collections::BTreeMap;

use fgpu_analysis::{Label, Tables};
use fgpu_core::{Layout, Mechanism, Params, Profile, WorkloadSpec};
use fgpu_figures::{Baseline, Facts, FigureOptions, Names};
use serde::Deserialize;
use serde_json::Value;

use super::Header;
use super::record::parse;
use crate::error::Result;
use crate::source::Source;

/// The part of a record that says whether two runs measured the same.
#[derive(Deserialize)]
pub struct Inputs {
    #[serde(default, rename = "workload")]
    pub workloads: BTreeMap<Label, WorkloadSpec>,
    #[serde(default, rename = "microbenchmark")]
    microbenchmarks: Vec<RecordedMicrobenchmark>,
    #[serde(default, rename = "policy")]
    policies: BTreeMap<Label, RecordedPolicy>,
    #[serde(default)]
    pub figures: FigureOptions,
    pub description: Option<String>,
    #[serde(skip)]
    pub hardware: Vec<RecordedDevice>,
    /// The version and the hash of the executable.
    #[serde(skip)]
    pub build: BTreeMap<String, String>,
}

/// Its layout and profile may be of an earlier release, and are then as good as unknown.
#[derive(Deserialize)]
pub struct RecordedDevice {
    pub name: Label,
    #[serde(default)]
    pub provenance: BTreeMap<String, String>,
    #[serde(default)]
    layout: Value,
    profile: Option<Value>,
}

impl RecordedDevice {
    fn layout(&self) -> Option<Layout> {
        let layout = Layout::deserialize(&self.layout).ok();
        layout.filter(|layout| layout.validate().is_ok())
    }

    /// Whether it is a card, or has the built-in profile of its name.
    fn is_stock(&self) -> bool {
        self.profile.as_ref().is_none_or(|profile| {
            let built_in = Profile::built_in(self.name.as_str());
            built_in.is_ok_and(|built_in| Profile::deserialize(profile).ok() == Some(built_in))
        })
    }
}

#[derive(Deserialize)]
struct RecordedPolicy {
    /// A policy that is a program has none.
    kind: Option<String>,
    mechanism: Mechanism,
    #[serde(default)]
    params: Value,
}

impl RecordedPolicy {
    fn as_baseline(&self) -> Option<Baseline> {
        use Mechanism::{Mig, Mps, MpsPriority, MpsQos, TimeSlice};
        let is_fixed = matches!(self.kind.as_deref(), Some("manual" | "equal"));
        let is_nvidias = matches!(self.mechanism, TimeSlice | Mps | MpsQos | MpsPriority | Mig);
        let early = self.params["early_launch"].as_object();
        (is_fixed && is_nvidias).then(|| Baseline {
            mechanism: self.mechanism,
            percent: BTreeMap::deserialize(&self.params["percent"]).unwrap_or_default(),
            launches_early: early.is_some_and(|all| all.values().any(|it| it == true)),
        })
    }
}

#[derive(Deserialize)]
struct RecordedMicrobenchmark {
    device: Label,
    #[serde(default)]
    contiguous: bool,
}

impl Inputs {
    pub(super) fn parse(source: &Source) -> Result<Self> {
        #[derive(Deserialize)]
        struct Recorded {
            manifest: Inputs,
            #[serde(default)]
            hardware: Vec<RecordedDevice>,
            #[serde(default)]
            build: BTreeMap<String, String>,
        }

        parse(source).map(|recorded: Recorded| Self {
            hardware: recorded.hardware,
            build: recorded.build,
            ..recorded.manifest
        })
    }

    /// What the figures of the run with `header` and `tables` depend on.
    pub fn facts(&self, header: &Header, tables: &Tables) -> Facts {
        let registry = fgpu_workloads::registry();
        // A parameter that was added since the run has the default that the run had in effect.
        let is_stock = |(name, spec): &(&Label, &WorkloadSpec)| {
            let completed = |params| registry.spec(&spec.kind, params, spec.seed).ok();
            spec.kind == name.as_str()
                && completed(&Params::new())
                    .is_some_and(|stock| completed(&spec.params) == Some(stock))
        };
        let devices = self.hardware.iter();
        let stock_devices = devices.clone().filter(|device| device.is_stock());
        let policies = self.policies.iter();
        let baselines = policies.filter_map(|(name, it)| Some((name.base(), it.as_baseline()?)));
        Facts {
            names: Names::new(
                &self.figures,
                &baselines.collect(),
                &tables.scenarios.tenants,
            ),
            selection: self.figures.selection.clone(),
            failed_cells: header.failed.len(),
            unvalidated: header.unvalidated.iter().cloned().collect(),
            hypothetical_colors: header.hypothetical_colors.iter().cloned().collect(),
            layouts: devices
                .filter_map(|it| Some((it.name.clone(), it.layout()?)))
                .collect(),
            stock_devices: stock_devices.map(|device| device.name.clone()).collect(),
            stock_workloads: self
                .workloads
                .iter()
                .filter(is_stock)
                .map(|(name, _)| name.clone())
                .collect(),
        }
    }

    /// The devices whose row conflicts were timed in contiguous memory.
    pub fn contiguous(&self) -> Vec<Label> {
        let entries = self.microbenchmarks.iter().filter(|entry| entry.contiguous);
        entries.map(|entry| entry.device.clone()).collect()
    }
}
