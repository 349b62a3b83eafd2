//! The simulator through the `Backend` trait, with workloads whose runtimes can be worked out.

mod asynchronous;
mod closed_forms;
mod extremes;
mod flow;
mod kept;
mod launches;
mod measured_times;
mod mechanisms;
mod options;
mod paths;
mod properties;
mod refusals;
mod scenarios;
mod yielding;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fgpu_core::{
    Arrivals, Backend, BackendError, BufferId, Bytes, Coloring, Equal, LINE_BYTES, Mechanism,
    Mismatch, Nanos, Outputs, Params, Partition, Plan, Profile, Program, Role, Rounds, Seed,
    Sharing, TenantSpec, Unit, Warp, WarpOps, Workload, WorkloadSpec, plan_for,
};
use fgpu_sim::{Level, Simulator};

/// One launch over one buffer.
#[derive(Clone, Copy)]
struct Shape {
    blocks: u32,
    warps: u32,
    rounds: u32,
    registers: u32,
    shared_memory: Bytes,
    buffer: Bytes,
}

const ONE_WARP: Shape = Shape {
    blocks: 1,
    warps: 1,
    rounds: 1,
    registers: 16,
    shared_memory: Bytes(0),
    buffer: Bytes::mib(1),
};

struct Synthetic<F> {
    program: Program,
    buffer: BufferId,
    shape: Shape,
    round: F,
}

impl<F: Fn(&mut WarpOps, BufferId, u64) + Send + Sync> Workload for Synthetic<F> {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, _: BufferId, _: &mut [u8]) {
        unreachable!("the simulator computes no values")
    }

    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        let Shape {
            blocks,
            warps,
            rounds,
            ..
        } = self.shape;
        let place = warp.block * u64::from(warps) + u64::from(warp.index);
        (self.round)(ops, self.buffer, u64::from(round * blocks * warps) + place);
        Rounds::after(round, rounds)
    }

    fn check(&self, _: &Outputs<'_>) -> Result<(), Mismatch> {
        unreachable!("the simulator computes no values")
    }
}

/// A tenant whose warps do `round`, which also gets a number of its own, counted from 0.
fn tenant(
    shape: Shape,
    round: impl Fn(&mut WarpOps, BufferId, u64) + Send + Sync + 'static,
) -> TenantSpec {
    chain(1, shape, round)
}

/// A [`tenant`] whose job is so many `launches` of its kernel.
fn chain(
    launches: u32,
    shape: Shape,
    round: impl Fn(&mut WarpOps, BufferId, u64) + Send + Sync + 'static,
) -> TenantSpec {
    static TENANTS: AtomicU64 = AtomicU64::new(0);
    let mut program = Program::new("");
    let buffer = program.buffer("data", Role::Scratch, shape.buffer);
    let kernel = program.kernel("work", shape.registers, shape.shared_memory);
    for _ in 0..launches {
        program.launch(kernel, shape.blocks, shape.warps * 32, []);
    }
    TenantSpec {
        spec: WorkloadSpec {
            files: Default::default(),
            folder: None,
            kind: "synthetic".into(),
            params: Params::new(),
            // A simulator takes workloads with equal specs to be the same.
            seed: Seed(TENANTS.fetch_add(1, Ordering::Relaxed)),
        },
        workload: Arc::new(Synthetic {
            program,
            buffer,
            shape,
            round,
        }),
        arrivals: Arrivals::BackToBack,
    }
}

/// Reads `size` once, with as many loads in flight as the SMs allow.
fn reader(size: Bytes) -> TenantSpec {
    const PIECE: u64 = 8 * LINE_BYTES;
    let blocks = (size.0 / PIECE / 8) as u32;
    let shape = Shape {
        blocks,
        warps: 8,
        buffer: size,
        ..ONE_WARP
    };
    tenant(shape, |ops, data, index| {
        ops.load(data, index * PIECE, PIECE)
    })
}

/// Blocks of 32 warps that only compute.
fn computer(blocks: u32, instructions: u32) -> TenantSpec {
    let shape = Shape {
        blocks,
        warps: 32,
        ..ONE_WARP
    };
    tenant(shape, move |ops, _, _| ops.compute(Unit::Alu, instructions))
}

fn saturating(tenant: TenantSpec) -> TenantSpec {
    TenantSpec {
        arrivals: Arrivals::Saturating,
        ..tenant
    }
}

/// A built-in device whose launches take their plain times, and whose translations none.
fn profile(name: &str) -> Profile {
    let mut profile = Profile::built_in(name).unwrap();
    (profile.host.launch_reads, profile.host.kernel_reads) = (0, 0);
    (profile.host.launch_waits, profile.host.early_launch_waits) = (0, 0);
    profile.host.launch_spread_ns = Nanos(0);
    profile.coloring = Coloring::Pages;
    (profile.host.persistent_ns, profile.tlb) = (Nanos(0), None);
    profile
}

fn equal_shares(profile: &Profile, mechanism: Mechanism, partitions: usize) -> Plan {
    let layout = profile.layout();
    plan_for(&mut Equal, &layout, mechanism, partitions).unwrap()
}

/// Halves, with `change` made to each and its index.
fn halves(profile: &Profile, mechanism: Mechanism, change: impl Fn(usize, &mut Partition)) -> Plan {
    let mut partitions = equal_shares(profile, mechanism, 2).partitions().to_vec();
    for (index, partition) in partitions.iter_mut().enumerate() {
        change(index, partition);
    }
    Plan::new(&profile.layout(), partitions, Sharing::Colors).unwrap()
}

/// The microseconds of the first tenant's second job, which finds the caches warm.
fn try_runtime(
    profile: &Profile,
    mechanism: Mechanism,
    plan: &Plan,
    tenants: &[TenantSpec],
) -> Result<f64, BackendError> {
    second_job(
        &Simulator::new(profile.clone(), Level::Engine),
        mechanism,
        plan,
        tenants,
    )
}

fn second_job(
    simulator: &Simulator,
    mechanism: Mechanism,
    plan: &Plan,
    tenants: &[TenantSpec],
) -> Result<f64, BackendError> {
    let mut run = simulator.open(mechanism, Seed(1))?;
    run.apply(tenants, plan)?;
    let mut jobs = Vec::new();
    for step in 1..10_000 {
        jobs.append(&mut run.advance(Nanos::micros(10 * step))?.tenants[0].jobs);
        if let Some(second) = jobs.get(1) {
            return Ok(second.duration().as_micros());
        }
    }
    panic!("two jobs took over 100 ms")
}

fn runtime(
    profile: &Profile,
    mechanism: Mechanism,
    partitions: usize,
    tenants: &[TenantSpec],
) -> f64 {
    let plan = equal_shares(profile, mechanism, partitions);
    try_runtime(profile, mechanism, &plan, tenants).unwrap()
}

#[track_caller]
fn assert_near(got: f64, expected: f64, tolerance: f64) {
    assert!(
        (got / expected - 1.0).abs() <= tolerance,
        "{got} is not within {tolerance} of {expected}"
    );
}
