//! One tenant's latencies and bandwidths are those of the profile.

use fgpu_core::{Bytes, LINE_BYTES, Mechanism, Profile, TenantSpec, Unit};

use crate::{ONE_WARP, Shape, assert_near, computer, profile, reader, runtime, tenant};

/// A job's cycles alone on the whole GPU, without the host's share.
pub fn cycles(profile: &Profile, tenant: TenantSpec) -> f64 {
    let host = profile.host.launch_ns + profile.host.completion_ns;
    (runtime(profile, Mechanism::Mps, 1, &[tenant]) - host.as_micros())
        * f64::from(profile.clock_mhz)
}

const STEPS: u32 = 4000;
const CHAIN: Shape = Shape {
    rounds: STEPS,
    ..ONE_WARP
};

/// Dependent loads of one line.
fn chain(skips_l1: bool) -> TenantSpec {
    tenant(CHAIN, move |ops, data, _| {
        if skips_l1 {
            ops.load_past_l1(data, 0, 4);
        } else {
            ops.load(data, 0, 4);
        }
        ops.wait();
    })
}

#[test]
fn hits_take_the_latency_of_their_cache() {
    let v100 = profile("v100");
    let step = |skips_l1| cycles(&v100, chain(skips_l1)) / f64::from(STEPS);
    assert_near(step(false), v100.l1.latency.0 as f64, 0.01);
    assert_near(step(true), v100.l2.latency.0 as f64, 0.01);
}

#[test]
fn a_miss_takes_between_an_open_row_and_a_conflict() {
    let mut v100 = profile("v100");
    (v100.l2.ways, v100.dram.refresh_ns) = (1, None);
    let steps = 8 * STEPS;
    let shape = Shape {
        rounds: steps,
        buffer: Bytes::mib(4),
        ..CHAIN
    };
    let walk = tenant(shape, |ops, data, step| {
        ops.load_past_l1(data, step * LINE_BYTES, 4);
        ops.wait();
    });
    let step = cycles(&v100, walk) / f64::from(steps);
    let (open, timing) = (v100.dram.latency.0 as f64, &v100.dram.timing_ns);
    let conflict = open + (timing.rp + timing.rcd) * f64::from(v100.clock_mhz) / 1e3;
    assert!(
        open < step && step < conflict,
        "{open} < {step} < {conflict}"
    );
}

#[test]
fn streaming_reads_approach_the_peak_of_dram_and_never_pass_it() {
    for name in ["gtx1080", "v100"] {
        let (profile, size) = (profile(name), Bytes::mib(32));
        let nanos = cycles(&profile, reader(size)) / f64::from(profile.clock_mhz) * 1e3;
        let share = size.0 as f64 / nanos / profile.dram.gb_per_s;
        assert!((0.8..=1.0).contains(&share), "{name}: {share}");
    }
}

#[test]
fn one_sm_reads_at_the_rate_of_its_port() {
    let v100 = profile("v100");
    let shape = Shape {
        warps: 32,
        rounds: 32,
        ..ONE_WARP
    };
    let read = tenant(shape, |ops, data, index| {
        ops.load_past_l1(data, index * 1024, 1024)
    });
    assert_near(
        shape.buffer.0 as f64 / cycles(&v100, read),
        v100.crossbar.bytes_per_cycle,
        0.03,
    );
}

#[test]
fn arithmetic_runs_at_the_rate_of_all_sms() {
    let v100 = profile("v100");
    let (blocks, instructions) = (640, 2000);
    let rate =
        f64::from(blocks * 32 * instructions) / cycles(&v100, computer(blocks, instructions));
    assert_near(
        rate,
        v100.layout().sm_count() as f64 * v100.sm.alu_rate,
        0.02,
    );
}

#[test]
fn registers_limit_the_blocks_on_an_sm() {
    let v100 = profile("v100");
    // Such a chain leaves the SM idle, so the runtime counts the waves of blocks.
    let waves = |registers| {
        let shape = Shape {
            blocks: 160,
            warps: 32,
            rounds: 50,
            registers,
            ..ONE_WARP
        };
        let work = tenant(shape, |ops, data, index| {
            if index % 32 == 0 {
                ops.load_past_l1(data, index * 4, 4);
                ops.wait();
            }
        });
        cycles(&v100, work)
    };
    assert_near(waves(64) / waves(32), 2.0, 0.05);
}

#[test]
fn a_barrier_waits_for_the_slowest_warp() {
    let v100 = profile("v100");
    let two_phases = |has_barrier| {
        let shape = Shape {
            warps: 2,
            rounds: 2,
            ..ONE_WARP
        };
        // Warp 0 works in the first round, and warp 1 in the second.
        let work = tenant(shape, move |ops, _, index| {
            ops.compute(Unit::Alu, if index % 3 == 0 { 10_000 } else { 1 });
            if has_barrier {
                ops.barrier();
            }
        });
        cycles(&v100, work)
    };
    let one_phase = 10_000.0 * v100.sm.instruction_latency.0 as f64;
    assert_near(two_phases(false), one_phase, 0.02);
    assert_near(two_phases(true), 2.0 * one_phase, 0.02);
}
