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
        Self {
            workloads: fgpu_workloads::registry(),
            policies: PolicyRegistry::default(),
        }
    }
}
