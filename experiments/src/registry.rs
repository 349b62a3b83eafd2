//! What a program lets its manifests name.

use fgpu_core::{PolicyRegistry, WorkloadRegistry};

/// The workloads and policies that manifests can name. The default has the built-in ones.
///
/// ```
/// use fgpu::core::{Equal, Infeasible, Plan, Policy, PolicyKind, Predictor, View};
///
/// /// Its fields would be the keys of `[policy.even]`.
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// struct Even {}
///
/// impl Policy for Even {
///     fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
///         Equal.plan(view, model)
///     }
/// }
///
/// let mut registry = fgpu::Registry::default();
/// let kind = PolicyKind::new("even", "The same for all", Ok::<Even, _>);
/// registry.policies.register(kind);
/// // `fgpu::main(&registry)` now takes `policies = ["even"]` in a scenario.
/// # assert!(registry.policies.find("even").is_ok());
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Registry {
    /// `register` adds a kind of workload.
    pub workloads: WorkloadRegistry,
    /// `register` adds a kind of policy.
    pub policies: PolicyRegistry,
}

impl Default for Registry {
    fn default() -> Self {
        let mut workloads = fgpu_workloads::registry();
        for kind in fgpu_workloads::own_kinds() {
            workloads.register(kind);
        }
        Self {
            workloads,
            policies: PolicyRegistry::default(),
        }
    }
}
