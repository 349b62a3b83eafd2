//! What a program lets its manifests name.

use fgpu_core::{PolicyRegistry, WorkloadRegistry};

/// The workloads and policies that manifests can name. The default has the built-in ones.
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
