//! What a device cannot run is an error that names the cause.

use fgpu_core::{Bytes, Mechanism, Program, Role, TenantSpec, Unit};

use crate::{ONE_WARP, Shape, computer, equal_shares, profile, tenant, try_runtime};

fn refusal(mechanism: Mechanism, tenant: TenantSpec) -> String {
    let gtx1080 = profile("gtx1080");
    let plan = equal_shares(&gtx1080, mechanism, 2);
    try_runtime(&gtx1080, mechanism, &plan, &[tenant])
        .unwrap_err()
        .to_string()
}

fn idle(shape: Shape) -> TenantSpec {
    tenant(shape, |_, _, _| {})
}

#[test]
fn what_a_gtx1080_cannot_run() {
    let refusals = [
        refusal(Mechanism::MpsQos, computer(1, 1)),
        refusal(
            Mechanism::SmColor,
            idle(Shape {
                buffer: Bytes::mib(5000),
                ..ONE_WARP
            }),
        ),
        refusal(
            Mechanism::Sm,
            idle(Shape {
                blocks: 0,
                ..ONE_WARP
            }),
        ),
        refusal(
            Mechanism::Sm,
            idle(Shape {
                warps: 33,
                ..ONE_WARP
            }),
        ),
        refusal(
            Mechanism::Sm,
            idle(Shape {
                warps: 32,
                registers: 128,
                ..ONE_WARP
            }),
        ),
        refusal(
            Mechanism::Sm,
            tenant(ONE_WARP, |ops, _, _| ops.compute(Unit::Tensor, 1)),
        ),
        refusal(
            Mechanism::Sm,
            tenant(
                Shape {
                    blocks: 2,
                    ..ONE_WARP
                },
                |ops, _, block| ops.compute([Unit::Alu, Unit::Tensor][block as usize], 1),
            ),
        ),
        refusal(
            Mechanism::Sm,
            tenant(ONE_WARP, |ops, data, _| {
                ops.store(data, ONE_WARP.buffer.0, 4)
            }),
        ),
    ];
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn a_block_that_fits_no_sm_is_refused_however_large() {
    let shared = |shared_memory| Shape {
        shared_memory,
        ..ONE_WARP
    };
    #[rustfmt::skip]
    let shapes = [
        (shared(Bytes::kib(97)), "needs 99328 bytes of shared memory for a block"),
        (shared(Bytes(u64::MAX)), "bytes of shared memory for a block"),
        (Shape { warps: 0, ..ONE_WARP }, "is empty"),
        (Shape { warps: u32::MAX / 32, ..ONE_WARP }, "warps for a block"),
        (Shape { registers: u32::MAX, ..ONE_WARP }, "registers for a block"),
    ];
    for (shape, cause) in shapes {
        let refusal = refusal(Mechanism::Sm, idle(shape));
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_buffer_of_another_program_is_an_error() {
    let mut other = Program::new("");
    let [.., foreign] = ["a", "b", "c"].map(|name| other.buffer(name, Role::Input, Bytes(4)));
    let stray = tenant(ONE_WARP, move |ops, _, _| ops.load(foreign, 0, 4));
    assert_eq!(
        refusal(Mechanism::Sm, stray),
        "kernel `work` of `synthetic` reaches a buffer of another program"
    );
}
