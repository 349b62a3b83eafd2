//! A policy of your own. The partitions are equal, but GPCs are not, so the most urgent tenant picks
//! first.

use fgpu::core::{
    Equal, Infeasible, Nanos, Placement, Plan, Policy, PolicyKind, Predictor, Sharing, View,
};

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct UrgentFirst {}

impl Policy for UrgentFirst {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        let mut partitions = Equal.plan(view, model)?.partitions().to_vec();
        let mut waiting: Vec<usize> = (0..view.tenants.len()).collect();
        waiting.sort_by_key(|&tenant| view.tenants[tenant].deadline.unwrap_or(Nanos(u64::MAX)));
        for (turn, &tenant) in waiting.iter().enumerate() {
            let mut best = (Nanos(u64::MAX), tenant);
            for &holder in &waiting[turn..] {
                let predicted = model.runtime(tenant, Placement::Alone(&partitions[holder]))?;
                best = best.min((predicted.p99, holder));
            }
            partitions.swap(tenant, best.1);
        }
        Ok(Plan::new(view.layout, partitions, Sharing::Colors)?)
    }
}

fn main() -> std::process::ExitCode {
    let mut registry = fgpu::Registry::default();
    let about = "Equal partitions, of which the most urgent tenant picks first";
    let kind = PolicyKind::new("urgent-first", about, Ok::<UrgentFirst, _>);
    registry.policies.register(kind);
    fgpu::main(&registry)
}
