//! The loop of the paper's persistent blocks: a resident block takes each logical block's index
//! from a counter in memory.

use std::sync::Arc;

use fgpu_core::{
    BufferId, Bytes, Mismatch, Outputs, Program, Role, Rounds, TenantSpec, Unit, Warp, WarpOps,
    Workload,
};

const COUNTER: Bytes = Bytes(4);
/// What each warp runs to read the index and to test it.
const LOOP_INSTRUCTIONS: u32 = 8;

/// `tenant` with the loop around each of its kernels.
pub(crate) fn wrap(tenant: &TenantSpec) -> TenantSpec {
    let mut program = tenant.workload.program().clone();
    let counter = program.buffer("block counter", Role::Scratch, COUNTER);
    let body = Arc::clone(&tenant.workload);
    TenantSpec {
        workload: Arc::new(Looped {
            body,
            program,
            counter,
        }),
        ..tenant.clone()
    }
}

struct Looped {
    body: Arc<dyn Workload>,
    program: Program,
    counter: BufferId,
}

impl Workload for Looped {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, buffer: BufferId, bytes: &mut [u8]) {
        self.body.fill(buffer, bytes);
    }

    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        if round == 0 {
            if warp.index == 0 {
                // An atomic addition makes the same round trip to the L2.
                ops.load_past_l1(self.counter, 0, COUNTER.0);
                ops.wait();
            }
            ops.barrier();
            ops.compute(Unit::Alu, LOOP_INSTRUCTIONS);
        }
        self.body.accesses(warp, round, ops)
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        self.body.check(outputs)
    }
}
