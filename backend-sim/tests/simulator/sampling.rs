//! A sampled run against the exact one.

use std::sync::Arc;

use fgpu_core::{Backend, Bytes, Mechanism, Nanos, Params, Profile, Seed, TenantSpec, Unit};
use fgpu_sim::Simulator;

use crate::{ONE_WARP, Shape, assert_near, equal_shares, profile, reader, saturating, tenant};

/// The first tenant's second job in microseconds, and the requests of all until then.
fn simulate(simulator: &Simulator, profile: &Profile, tenants: &[TenantSpec]) -> (f64, u64) {
    let mut run = simulator.open(Mechanism::Sm, Seed(1)).unwrap();
    let plan = equal_shares(profile, Mechanism::Sm, tenants.len());
    run.apply(tenants, &plan).unwrap();
    let mut jobs = Vec::new();
    for step in (1..).map(|step| Nanos::micros(20 * step)) {
        jobs.append(&mut run.advance(step).unwrap().tenants[0].jobs);
        assert!(jobs.last().is_none_or(|job| job.end <= step));
        if jobs.len() > 1 {
            break;
        }
    }
    assert!(jobs[0].end <= jobs[1].start);
    let requests = run.explain().unwrap().iter().map(|c| c.requests).sum();
    (jobs[1].duration().as_micros(), requests)
}

/// How many times fewer requests the sample takes, which must give the exact runtime.
#[track_caller]
fn saving(tenants: &[TenantSpec]) -> f64 {
    let gtx1080 = profile("gtx1080");
    let simulator = Simulator::new(gtx1080.clone());
    let (exact, all) = simulate(&simulator, &gtx1080, tenants);
    let (estimate, some) = simulate(&simulator.sampled(), &gtx1080, tenants);
    assert_near(estimate, exact, 0.03);
    all as f64 / some as f64
}

/// Tenants share what a sample may cost, so among ten even a short job has to be cut.
fn among_light_neighbors(first: TenantSpec) -> Vec<TenantSpec> {
    let light = tenant(ONE_WARP, |ops, _, _| ops.compute(Unit::Alu, 100_000));
    [vec![first], vec![light; 9]].concat()
}

#[test]
fn some_waves_stand_for_a_long_kernel() {
    assert!(saving(&among_light_neighbors(reader(Bytes::mib(80)))) > 3.0);
}

#[test]
fn some_rounds_stand_for_a_long_loop_beside_a_busy_neighbor() {
    let shape = Shape {
        blocks: 16,
        rounds: 12_000,
        buffer: Bytes::mib(64),
        ..ONE_WARP
    };
    let chase = tenant(shape, |ops, data, step| {
        ops.load(data, Seed(1).at(step) % (1 << 19) * 128, 4);
        ops.wait();
    });
    assert!(saving(&[chase, saturating(reader(Bytes::kib(64)))]) > 2.0);
}

#[test]
fn some_launches_stand_for_many() {
    let workloads = fgpu_workloads::registry();
    let params = Params::from_iter([("elements".into(), (1 << 17).into())]);
    let spec = workloads.spec("sn", &params, Seed(1)).unwrap();
    let sort = TenantSpec {
        workload: Arc::clone(&workloads.build(&spec).unwrap()),
        spec,
        ..reader(Bytes::mib(1))
    };
    assert!(saving(&among_light_neighbors(sort)) > 3.0);
}

#[test]
fn a_kernel_whose_blocks_differ_runs_whole() {
    let shape = Shape {
        blocks: 12_000,
        warps: 8,
        ..ONE_WARP
    };
    let ramp = tenant(shape, |ops, data, index| {
        ops.load(data, 0, 512);
        ops.compute(Unit::Alu, index as u32 / 300);
    });
    assert_near(saving(&among_light_neighbors(ramp)), 1.0, 0.3);
}

#[test]
fn tenants_that_take_turns_are_not_sampled() {
    let v100 = profile("v100");
    let simulator = Simulator::new(v100.clone()).sampled();
    let pair = [reader(Bytes::mib(1)), reader(Bytes::mib(1))];
    for &mechanism in Mechanism::ALL {
        let is_sampled = |tenants| {
            let mut run = simulator.open(mechanism, Seed(1)).unwrap();
            let granted = run.apply(tenants, &equal_shares(&v100, mechanism, 2));
            granted.unwrap().sampled
        };
        let take_turns = matches!(mechanism, Mechanism::TimeSlice | Mechanism::Mps);
        assert_eq!(
            (is_sampled(&pair[..1]), is_sampled(&pair)),
            (true, !take_turns)
        );
    }
}

#[test]
fn a_loop_that_fits_the_l2_finds_it_warm_however_large_its_buffer() {
    let shape = Shape {
        rounds: 4000,
        buffer: Bytes::mib(64),
        ..ONE_WARP
    };
    let chase = tenant(shape, |ops, data, step| {
        ops.load(data, Seed(1).at(step) % (1 << 19) * 128, 4);
        ops.wait();
    });
    saving(&[chase, saturating(crate::computer(10, 10_000))]);
}

#[test]
fn a_heavy_first_round_is_not_multiplied() {
    let shape = Shape {
        rounds: 4000,
        ..ONE_WARP
    };
    let work = tenant(shape, |ops, data, round| {
        ops.compute(Unit::Alu, if round == 0 { 200_000 } else { 1 });
        ops.load(data, 0, 4);
        ops.wait();
    });
    saving(&[work, saturating(crate::computer(10, 10_000))]);
}
