//! What tenants do to each other under each mechanism.

use fgpu_core::{
    Backend, Bytes, Confinement, Cycles, Mechanism, Nanos, Seed, SharedColors, Unit, plan_for,
};
use fgpu_sim::{Level, Simulator};

use crate::{
    ONE_WARP, Shape, assert_near, computer, equal_shares, profile, reader, runtime, saturating,
    tenant, try_runtime,
};

#[test]
fn colors_remove_the_interference_that_disjoint_sms_leave() {
    for name in ["gtx1080", "v100"] {
        let profile = profile(name);
        let pair = [reader(Bytes::mib(8)), saturating(reader(Bytes::mib(256)))];
        let slowdown = |mechanism| {
            runtime(&profile, mechanism, 2, &pair) / runtime(&profile, mechanism, 2, &pair[..1])
        };
        assert!(slowdown(Mechanism::Sm) > 1.5, "{name}");
        assert_near(slowdown(Mechanism::SmColor), 1.0, 0.002);
    }
}

#[test]
fn colors_that_are_shared_isolate_nothing() {
    let (v100, mechanism) = (profile("v100"), Mechanism::SmColor);
    let layout = v100.layout();
    let plan = plan_for(&mut SharedColors, &layout, mechanism, 2).unwrap();
    let pair = [reader(Bytes::mib(16)), saturating(reader(Bytes::mib(256)))];
    let time = |tenants| try_runtime(&v100, mechanism, &plan, tenants).unwrap();
    assert!(time(&pair) > 1.5 * time(&pair[..1]));
}

#[test]
fn half_the_colors_give_half_the_bandwidth() {
    let (v100, alone) = (profile("v100"), [reader(Bytes::mib(48))]);
    let whole = runtime(&v100, Mechanism::Mps, 1, &alone);
    assert_near(
        runtime(&v100, Mechanism::SmColor, 2, &alone),
        2.0 * whole,
        0.1,
    );
}

#[test]
fn only_the_mechanisms_with_a_limit_leave_an_idle_neighbors_sms_unused() {
    let (v100, alone) = (profile("v100"), [computer(640, 4000)]);
    let whole = runtime(&v100, Mechanism::Mps, 1, &alone);
    for (mechanism, factor) in [
        (Mechanism::TimeSlice, 1.0),
        (Mechanism::Mps, 1.0),
        (Mechanism::MpsQos, 2.0),
        (Mechanism::Sm, 2.0),
        (Mechanism::SmColor, 2.0),
    ] {
        assert_near(runtime(&v100, mechanism, 2, &alone), factor * whole, 0.03);
    }
}

#[test]
fn persistent_blocks_pay_a_round_trip_for_each_logical_block() {
    let mut v100 = profile("v100");
    v100.sm.block_latency = Cycles(1);
    // One block fills an SM, so each of the 40 runs 100 in turn.
    let shape = Shape {
        blocks: 4000,
        warps: 32,
        registers: 64,
        ..ONE_WARP
    };
    let alone = [tenant(shape, |ops, _, _| ops.compute(Unit::Alu, 10))];
    let mut cycles = |confinement| {
        v100.confinement = confinement;
        runtime(&v100, Mechanism::Sm, 2, &alone) * f64::from(v100.clock_mhz)
    };
    let cost = (cycles(Confinement::Persistent) - cycles(Confinement::Green)) / 100.0;
    // The fetch, a barrier, and eight instructions in each warp.
    let waits = v100.l2.latency + v100.sm.shared_latency;
    assert_near(cost, waits.0 as f64 + 32.0 * 8.0 / v100.sm.alu_rate, 0.02);
}

#[test]
fn under_mps_a_small_kernel_waits_behind_an_older_one() {
    let v100 = profile("v100");
    let pair = [computer(40, 100), saturating(computer(1600, 2000))];
    let alone = runtime(&v100, Mechanism::Sm, 2, &pair[..1]);
    assert_near(runtime(&v100, Mechanism::Sm, 2, &pair), alone, 0.001);
    assert!(runtime(&v100, Mechanism::Mps, 2, &pair) > 10.0 * alone);
}

#[test]
fn a_short_job_waits_out_the_neighbors_time_slice() {
    let v100 = profile("v100");
    let pair = [computer(1, 1), saturating(computer(160, 2000))];
    let (turn, switch) = (v100.host.time_slice_ns, v100.host.context_switch_ns);
    let wait = turn.as_micros() + 2.0 * switch.as_micros();
    assert_near(runtime(&v100, Mechanism::TimeSlice, 2, &pair), wait, 0.01);
}

#[test]
fn a_run_depends_on_its_seed_and_not_on_how_it_is_advanced() {
    let v100 = profile("v100");
    let simulator = Simulator::new(v100.clone(), Level::Engine);
    let pair = [reader(Bytes::mib(1)), saturating(reader(Bytes::mib(8)))];
    let jobs = |mechanism, seed, steps: u64| {
        let mut run = simulator.open(mechanism, Seed(seed)).unwrap();
        run.apply(&pair, &equal_shares(&v100, mechanism, 2))
            .unwrap();
        let step = |step| {
            run.advance(Nanos(30_000 * step / steps))
                .unwrap()
                .tenants
                .remove(0)
                .jobs
        };
        (1..=steps).flat_map(step).collect::<Vec<_>>()
    };
    for &mechanism in Mechanism::ALL.iter().filter(|&&it| it != Mechanism::Mig) {
        let at_once = jobs(mechanism, 1, 1);
        assert!(!at_once.is_empty(), "{mechanism}");
        assert_eq!(jobs(mechanism, 1, 77), at_once, "{mechanism}");
    }
    assert_ne!(jobs(Mechanism::Sm, 2, 1), jobs(Mechanism::Sm, 1, 1));
}
