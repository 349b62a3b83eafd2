//! A workload as the chip runs it, where that differs from how it was written.

use std::sync::Arc;

use fgpu_core::{
    BufferId, Mismatch, Outputs, Program, Rounds, TenantSpec, Warp, WarpOps, Workload,
};

/// `tenant` with another `program`, whose `accesses` may call on those of the original.
pub(crate) fn recast(
    tenant: &TenantSpec,
    program: Program,
    accesses: impl Fn(&dyn Workload, Warp, u32, &mut WarpOps) -> Rounds + Send + Sync + 'static,
) -> TenantSpec {
    let original = Arc::clone(&tenant.workload);
    TenantSpec {
        workload: Arc::new(Recast {
            original,
            program,
            accesses,
        }),
        ..tenant.clone()
    }
}

struct Recast<F> {
    original: Arc<dyn Workload>,
    program: Program,
    accesses: F,
}

impl<F> Workload for Recast<F>
where
    F: Fn(&dyn Workload, Warp, u32, &mut WarpOps) -> Rounds + Send + Sync,
{
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, buffer: BufferId, bytes: &mut [u8]) {
        self.original.fill(buffer, bytes);
    }

    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        (self.accesses)(&*self.original, warp, round, ops)
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        self.original.check(outputs)
    }
}
