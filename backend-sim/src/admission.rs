//! Refuses, before any work starts, what the device could not run.

use fgpu_core::{
    BackendKind, Bandwidth, Bytes, Mechanism, Op, Pages, Partition, Profile, Program, Rounds, Step,
    TenantSpec, Unit, Warp, WarpOps, Workload,
};

use crate::grid::{Grid, Resources, accesses, describe};

const MAX_WARPS_PER_BLOCK: u64 = 32;
const MAX_BUFFERS: usize = u16::MAX as usize;
const PREVIEW_ROUNDS: u32 = 8;
const MIN_BUDGET: Bandwidth = Bandwidth::gb_per_s(1);

/// MPS got its thread percentage, and room for more clients, with Volta.
const VOLTA: [u8; 2] = [7, 0];
/// Programmatic dependent launch came with Hopper.
pub(crate) const HOPPER: [u8; 2] = [9, 0];
const MAX_CLIENTS: usize = 48;
const MAX_CLIENTS_BEFORE_VOLTA: usize = 16;

pub(crate) fn check_mechanism(profile: &Profile, mechanism: Mechanism) -> Result<(), String> {
    let [major, minor] = profile.compute_capability;
    if mechanism.has_percentages() && profile.compute_capability < VOLTA {
        return Err(format!(
            "{mechanism} needs MPS's active thread percentage, which came with Volta (compute \
             capability 7.0), and {} has {major}.{minor}",
            profile.name
        ));
    }
    Ok(())
}

pub(crate) fn check_partition_count(profile: &Profile, count: usize) -> Result<(), String> {
    let limit = if profile.compute_capability < VOLTA {
        MAX_CLIENTS_BEFORE_VOLTA
    } else {
        MAX_CLIENTS
    };
    if count > limit {
        return Err(format!(
            "at most {limit} tenants can share {}, as many as its MPS has clients, not {count}",
            profile.name
        ));
    }
    Ok(())
}

pub(crate) fn check_tenant(
    profile: &Profile,
    mechanism: Mechanism,
    tenant: &TenantSpec,
    partition: &Partition,
) -> Result<(), String> {
    check_options(mechanism, partition)?;
    check_passes(profile, partition)?;
    let (name, program) = (&tenant.spec.kind, tenant.workload.program());
    if let Some(refusal) = tenant.workload.refusal(BackendKind::Sim) {
        return Err(refusal);
    }
    let footprint = program.footprint();
    let mut limit = partition.memory_limit.min(profile.memory);
    if mechanism.colors_memory() {
        let per_color = profile.memory.0 / profile.color_sides.len() as u64;
        limit = limit.min(Bytes(per_color * partition.colors.len() as u64));
    }
    if footprint > limit {
        return Err(format!(
            "`{name}` needs {footprint} of memory, and its partition of {} holds {limit}",
            profile.name
        ));
    }
    let (needed, sms) = (tenant.workload.sms_for_local_memory(), partition.sms.len());
    if needed > sms as u64 {
        return Err(format!(
            "the simulator keeps local memory in the L1, and that of `{name}` fits only if its \
             blocks spread over {needed} SMs; its partition of {} has {sms}",
            profile.name
        ));
    }
    if program.buffers.len() > MAX_BUFFERS {
        return Err(format!("`{name}` has over {MAX_BUFFERS} buffers"));
    }
    if program.steps.is_empty() {
        return Err(format!("a job of `{name}` has no steps"));
    }
    let block_limit = Resources {
        warps: MAX_WARPS_PER_BLOCK.min(profile.sm.warps.into()),
        ..Resources::of_sm(&profile.sm)
    };
    for (index, step) in program.steps.iter().enumerate() {
        if !is_declared(program, step) {
            return Err(format!(
                "step {index} of `{name}` names a kernel or a buffer of another program"
            ));
        }
        let grid = Grid::of(program, step);
        let refuse =
            |reason: &str| Err(format!("{} of `{name}` {reason}", describe(program, step)));
        if grid.blocks == 0 || grid.block.warps == 0 {
            return refuse("is empty");
        }
        if let Some((what, needed, limit)) = grid.block.excess_over(block_limit) {
            return refuse(&format!(
                "needs {needed} {what} for a block, and {} allows {limit}",
                profile.name
            ));
        }
        if profile.sm.tensor_rate.is_none() && starts_on_tensor_cores(&*tenant.workload, index) {
            return refuse(&format!("uses tensor cores, and {} has none", profile.name));
        }
        if let Step::Copy { from, to } = step
            && program.buffers[from.index()].size > program.buffers[to.index()].size
        {
            return refuse("does not fit its destination");
        }
    }
    Ok(())
}

fn is_declared(program: &Program, step: &Step) -> bool {
    let buffers = program.buffers.len();
    match step {
        Step::Launch(launch) => launch.kernel.index() < program.kernels.len(),
        Step::Copy { from, to } => from.index().max(to.index()) < buffers,
        Step::Fill { buffer, .. } => buffer.index() < buffers,
    }
}

/// Private and shared pages are alike here, since a page has one color.
fn check_options(mechanism: Mechanism, partition: &Partition) -> Result<(), String> {
    partition.check_under(mechanism)?;
    match partition.budget {
        Some(budget) if budget < MIN_BUDGET => {
            Err(format!("a budget is at least {MIN_BUDGET}, not {budget}"))
        }
        _ if mechanism.colors_memory() && partition.pages == Pages::Identity => Err(
            "identity pages measure what a card's compiler makes of rewritten addresses, which the \
             simulator only estimates; use `--backend cuda`"
                .into(),
        ),
        _ => Ok(()),
    }
}

fn check_passes(profile: &Profile, partition: &Partition) -> Result<(), String> {
    let [major, minor] = profile.compute_capability;
    if partition.early_launch == Some(true) && profile.compute_capability < HOPPER {
        return Err(format!(
            "`early_launch = true` needs compute capability 9.0, and {} has {major}.{minor}",
            profile.name
        ));
    }
    Ok(())
}

/// Looks at the first rounds of a step's first warp. A later use fails the run instead.
fn starts_on_tensor_cores(workload: &dyn Workload, step: usize) -> bool {
    let (block, index) = (0, 0);
    let (warp, mut ops) = (Warp { step, block, index }, WarpOps::default());
    for round in 0..PREVIEW_ROUNDS {
        if accesses(workload, warp, round, &mut ops) == Rounds::Done {
            break;
        }
    }
    ops.as_slice()
        .iter()
        .any(|op| matches!(op, Op::Compute(Unit::Tensor, _) | Op::AsyncTensor(_)))
}
