//! Sides, shared ports, translation and launches, against closed forms.

use fgpu_core::{
    Bytes, CHUNK, Confinement, LINE_BYTES, Mechanism, Nanos, Profile, TenantSpec, Unit, XorHash,
};

use crate::closed_forms::cycles;
use crate::{ONE_WARP, Shape, assert_near, computer, profile, reader, runtime, saturating, tenant};

/// Dependent loads that go through `size` once, `stride` apart.
fn walk(size: Bytes, stride: u64) -> TenantSpec {
    let shape = Shape {
        rounds: (size.0 / stride) as u32,
        buffer: size,
        ..ONE_WARP
    };
    tenant(shape, move |ops, data, step| {
        ops.load_past_l1(data, step * stride, 4);
        ops.wait();
    })
}

/// Enough warps to keep every SM busy, each of which moves a KiB of a buffer that fits the L2.
fn cached(stores: bool) -> (TenantSpec, f64) {
    let shape = Shape {
        blocks: 1200,
        warps: 8,
        buffer: Bytes::mib(4),
        ..ONE_WARP
    };
    let work = tenant(shape, move |ops, data, index| {
        let offset = index * 1024 % shape.buffer.0;
        if stores {
            ops.store(data, offset, 1024);
        } else {
            ops.load_past_l1(data, offset, 1024);
        }
    });
    (work, f64::from(shape.blocks * shape.warps) * 1024.0)
}

/// Bytes a cycle in the first of `partitions`.
fn rate(
    profile: &Profile,
    mechanism: Mechanism,
    partitions: usize,
    (work, bytes): (TenantSpec, f64),
) -> f64 {
    let host = profile.host.launch_ns + profile.host.completion_ns;
    let micros = runtime(profile, mechanism, partitions, &[work]) - host.as_micros();
    bytes / micros / f64::from(profile.clock_mhz)
}

#[test]
fn a_far_line_is_near_once_it_has_been_read() {
    let h100 = profile("h100");
    // The chunks of one page lie half on each side.
    let step = cycles(&h100, walk(Bytes::mib(2), 512)) / 4096.0;
    assert_near(step, h100.l2.latency.0 as f64, 0.02);
}

#[test]
fn a_far_miss_adds_the_latency_of_the_link() {
    let mut h100 = profile("h100");
    h100.l2.ways = 2;
    h100.l2.set_masks = XorHash::new(Vec::new());
    let mut step = |latency| {
        h100.crossbar.link.as_mut().unwrap().latency.0 = latency;
        cycles(&h100, walk(Bytes::mib(2), 512)) / 4096.0
    };
    assert_near(step(500) - step(100), 400.0 / 2.0, 0.02);
}

#[test]
fn one_side_uses_uncolored_memory_at_twice_the_rate_of_the_link() {
    let mut h100 = profile("h100");
    h100.crossbar.link.as_mut().unwrap().bytes_per_cycle = 50.0;
    // The reads are five times this L2.
    h100.l2.set_masks = XorHash::new(&h100.l2.set_masks.masks()[..4]);
    let size = Bytes::mib(16);
    let reads = (reader(size), size.0 as f64);
    assert_near(rate(&h100, Mechanism::Sm, 2, reads), 100.0, 0.04);
    assert_near(rate(&h100, Mechanism::Sm, 2, cached(true)), 100.0, 0.04);
}

#[test]
fn the_sms_of_a_gpc_share_its_ports() {
    let mut h100 = profile("h100");
    let port = h100.crossbar.port.as_mut().unwrap();
    (port.bytes_per_cycle, port.store_bytes_per_cycle) = (20.0, 10.0);
    // The first eighth is the smallest GPC.
    let ports = f64::from(h100.gpcs[0].iter().min().unwrap().div_ceil(port.sms));
    assert_near(
        rate(&h100, Mechanism::Sm, 8, cached(false)),
        20.0 * ports,
        0.03,
    );
    assert_near(
        rate(&h100, Mechanism::Sm, 8, cached(true)),
        10.0 * ports,
        0.03,
    );
}

#[test]
fn a_neighbor_in_the_same_gpcs_delays_hits_that_one_on_the_other_side_does_not() {
    let mut h100 = profile("h100");
    // Half of a port's SMs can then saturate it.
    h100.crossbar.port.as_mut().unwrap().bytes_per_cycle = 100.0;
    let pair = [walk(Bytes::kib(64), 512), saturating(cached(false).0)];
    let slowdown =
        |mechanism| runtime(&h100, mechanism, 2, &pair) / runtime(&h100, mechanism, 2, &pair[..1]);
    assert_near(slowdown(Mechanism::Sm), 1.0, 0.02);
    assert!(slowdown(Mechanism::MpsQos) > 1.5);
}

#[test]
fn small_pages_miss_the_tlb_once_they_outnumber_its_entries() {
    let mut v100 = profile("v100");
    v100.confinement = Confinement::Green;
    let mut tlb = Profile::built_in("v100").unwrap().tlb.unwrap();
    tlb.entries = 128;
    let mut cost_of_a_page = |mechanism, pages: u64| {
        let mut time = |tlb| {
            v100.tlb = tlb;
            runtime(
                &v100,
                mechanism,
                2,
                &[walk(Bytes(pages * CHUNK.0), CHUNK.0)],
            )
        };
        (time(Some(tlb.clone())) - time(None)) * f64::from(v100.clock_mhz) / pages as f64
    };
    assert!(cost_of_a_page(Mechanism::SmColor, 128).abs() < 0.1);
    assert!(cost_of_a_page(Mechanism::Sm, 256).abs() < 0.1);
    assert_near(
        cost_of_a_page(Mechanism::SmColor, 256),
        tlb.latency.0 as f64,
        0.01,
    );
}

#[test]
fn a_launch_reads_memory_that_a_colored_neighbor_shares() {
    let mut v100 = profile("v100");
    let pair = [computer(1, 1), saturating(reader(Bytes::mib(64)))];
    let mut time = |reads, tenants| {
        v100.host.launch_reads = reads;
        runtime(&v100, Mechanism::SmColor, 2, tenants) * f64::from(v100.clock_mhz)
    };
    let (free, alone) = (time(0, &pair[..1]), time(64, &pair[..1]));
    assert!(time(64, &pair) > 1.2 * alone);
    assert_near((alone - free) / 64.0, v100.l2.latency.0 as f64, 0.02);
}

#[test]
fn a_host_that_waits_for_persistent_blocks_pays_a_whole_launch_between_kernels() {
    let mut v100 = profile("v100");
    v100.host.persistent_ns = Nanos::micros(3);
    let work = [saturating(tenant(ONE_WARP, |ops, data, _| {
        ops.compute(Unit::Alu, 1);
        ops.load(data, 0, LINE_BYTES);
    }))];
    let mut time = |waits| {
        v100.host.persistent_waits = waits;
        runtime(&v100, Mechanism::Sm, 2, &work)
    };
    let added = time(true) - time(false);
    let host = &v100.host;
    let expected = host.launch_ns + host.completion_ns - host.kernel_gap_ns;
    assert_near(added, expected.as_micros(), 0.01);
}
