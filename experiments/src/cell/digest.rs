//! All that a cell's outcome depends on, besides the build.

use fgpu_analysis::Label;
use fgpu_core::{Mechanism, Plan};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Cell, CoRun, Planner, Predictions, TaskSetWork, Work};
use crate::digest::sha256;
use crate::manifest::{PolicySpec, TaskSets, without_folders};

impl Cell<'_> {
    /// Cells with the same digest have the same outcome.
    pub fn digest(&self) -> String {
        let work = match &self.work {
            Work::CoRun(co_run) => self.of_co_run(co_run),
            Work::TaskSets(work) => self.of_task_sets(work),
            Work::Probe(kind) => json!(kind),
        };
        let inputs = json!([self.name, self.device.digest, self.seed, work]);
        sha256(inputs.to_string().as_bytes())
    }

    fn of_co_run(&self, co_run: &CoRun<'_>) -> Value {
        let CoRun {
            mechanism,
            tenants,
            planner,
            stopping_rule,
        } = co_run;
        let planner = match planner {
            Planner::Fixed(plan) => of_plan(plan, *mechanism),
            Planner::Policy(policy, predictions) => self.of_policy(policy, predictions),
        };
        let workloads = self.of_workloads(tenants.iter().map(|it| &it.workload));
        json!([mechanism, tenants, workloads, planner, stopping_rule])
    }

    fn of_task_sets(&self, work: &TaskSetWork<'_>) -> Value {
        // The other policies and the size of the sample change nothing for this cell.
        let family = TaskSets {
            policies: Vec::new(),
            simulated: 0,
            ..work.family.clone()
        };
        let workloads = self.of_workloads(family.workloads.iter());
        let policy = self.of_policy(work.policy, &work.predictions);
        json!([family, workloads, policy])
    }

    fn of_policy(&self, policy: &PolicySpec, predictions: &Predictions<'_>) -> Value {
        let Predictions {
            device,
            worst_neighbors,
        } = predictions;
        let neighbors = self.of_workloads(worst_neighbors.iter());
        let rules = self.conditions().prediction_rules(device.backend.kind());
        json!([policy, device.digest, neighbors, rules])
    }

    fn of_workloads<'l>(&self, names: impl Iterator<Item = &'l Label>) -> Value {
        let spec = |name| {
            let mut spec = without_folders(&self.manifest.workloads[name].spec);
            spec.seed = self.conditions().seed_of_workload(name);
            json!(spec)
        };
        // The copies of an interferer stand in a row, and the tenants say how many there are.
        names.dedup().map(spec).collect()
    }
}

/// A card's free memory varies, and a limit that a tenant fits in changes no sample.
fn of_plan(plan: &Plan, mechanism: Mechanism) -> Value {
    let partitions = plan.partitions().iter().map(|it| {
        let passes = [it.launches_early(mechanism), it.is_throttled(mechanism)];
        let memory = (&it.colors, it.pages, it.budget);
        let precedence = (it.has_priority, it.urgency, it.checkpoints);
        json!([it.sms, it.confinement, memory, passes, precedence])
    });
    partitions.collect()
}
