//! What can be said of a manifest's scenarios before any device is open.

use fgpu_analysis::{Label, Setting};
use fgpu_core::{BackendKind, Layout, NoPredictions, Partition, View};

use super::stopping_rule;
use crate::cell::demands;
use crate::error::Result;
use crate::manifest::{Manifest, Scenario};
use crate::sweeps::Tenancy;

/// Each workload of the scenarios and task sets, with its entry and each backend that must run it.
pub fn workloads_by_backend(manifest: &Manifest) -> Vec<(&Label, &Label, BackendKind)> {
    let mut all = Vec::new();
    for scenario in &manifest.entries.scenarios {
        let entry = &scenario.name;
        for workload in scenario.tenants.iter().map(|it| &it.workload) {
            all.extend([manifest.backend, scenario.predictions].map(|it| (workload, entry, it)));
        }
        let neighbors = scenario.worst_neighbors.iter();
        all.extend(neighbors.map(|workload| (workload, entry, scenario.predictions)));
    }
    for sets in &manifest.entries.task_sets {
        let workloads = sets.workloads.iter().chain(&sets.worst_neighbors);
        all.extend(workloads.map(|workload| (workload, &sets.name, BackendKind::Sim)));
    }
    all
}

/// Refuses a workload that its backend cannot run under any plan, such as one with no recording.
pub fn check_workloads(manifest: &Manifest) -> Result<()> {
    for (name, entry, backend) in workloads_by_backend(manifest) {
        if let Some(cause) = manifest.workloads[name].workload.refusal(backend) {
            let cause = format!("cannot run `{name}` in `{entry}`: {cause}");
            return Err(manifest.source.error(None, cause));
        }
    }
    Ok(())
}

/// The tenants of `scenario` under each of its policies. A policy's first plan gives the partitions
/// if it needs no predictions and runs no program. Otherwise they are unknown, and the whole device stands for each.
pub fn tenancies(scenario: &Scenario, manifest: &Manifest, layout: &Layout) -> Vec<Tenancy> {
    let demands = demands(
        manifest,
        &scenario.tenants,
        stopping_rule(manifest, scenario),
    );
    let whole = Partition::new(layout.all_sms(), layout.all_colors(), layout.memory);
    let mut tenancies = Vec::new();
    for policy in &scenario.policies {
        let spec = &manifest.policies[policy];
        let view = View::new(layout, spec.mechanism, &demands);
        let policy = spec.build().ok().filter(|_| !spec.is_external());
        let plan = policy.and_then(|mut policy| policy.plan(&view, &NoPredictions).ok());
        let planned = plan.iter().flat_map(|plan| plan.partitions()).cloned();
        let partitions = planned.chain(std::iter::repeat(whole.clone()));
        let setting = Setting {
            backend: manifest.backend,
            device: scenario.device.clone(),
            partitions: demands.len(),
            mechanism: spec.mechanism.into(),
        };
        let tenants = scenario.tenants.iter().zip(partitions);
        tenancies.extend(tenants.map(|(tenant, partition)| Tenancy {
            workload: tenant.workload.clone(),
            setting: setting.clone(),
            mechanism: spec.mechanism,
            partition,
            span: None,
        }));
    }
    tenancies
}
