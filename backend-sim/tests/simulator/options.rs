//! A partition's budget, confinement and pages.

use fgpu_core::{
    Backend, Bandwidth, Bytes, Confinement, LINE_BYTES, Mechanism, Pages, Partition, Seed,
    TenantSpec,
};
use fgpu_sim::{Level, Simulator};

use crate::{
    ONE_WARP, Shape, assert_near, computer, halves, profile, reader, saturating, tenant,
    try_runtime,
};

/// The first tenant's microseconds in half of a GTX 1080, without the host's.
fn budgeted(gb_per_s: [Option<u64>; 2], tenants: &[TenantSpec]) -> f64 {
    let gtx1080 = profile("gtx1080");
    let plan = halves(&gtx1080, Mechanism::Sm, |index, partition| {
        partition.budget = gb_per_s[index].map(Bandwidth::gb_per_s);
        partition.confinement = Some(Confinement::Green);
    });
    let host = gtx1080.host.launch_ns + gtx1080.host.completion_ns;
    try_runtime(&gtx1080, Mechanism::Sm, &plan, tenants).unwrap() - host.as_micros()
}

/// Ten blocks for each of a half's ten SMs.
const EVEN: Shape = Shape {
    blocks: 100,
    warps: 8,
    rounds: 16,
    buffer: Bytes::mib(2),
    ..ONE_WARP
};

/// The rate at which a tenant of the shape [`EVEN`] requests its line a round.
fn gb_per_s(budget: u64, tenant: TenantSpec) -> f64 {
    let requested = u64::from(EVEN.blocks * EVEN.warps * EVEN.rounds) * LINE_BYTES;
    requested as f64 / budgeted([Some(budget), None], &[tenant]) / 1e3
}

#[test]
fn loads_and_stores_run_at_their_budget() {
    for budget in [5, 20] {
        let loads = tenant(EVEN, |ops, data, n| {
            ops.load(data, n * LINE_BYTES, LINE_BYTES)
        });
        let stores = tenant(EVEN, |ops, data, n| {
            ops.store(data, n * LINE_BYTES, LINE_BYTES)
        });
        for tenant in [loads, stores] {
            assert_near(gb_per_s(budget, tenant), budget as f64, 0.02);
        }
    }
}

#[test]
fn a_word_that_hits_the_l1_counts_as_a_sector() {
    let v100 = profile("v100");
    let plan = halves(&v100, Mechanism::Sm, |_, partition| {
        partition.budget = Some(Bandwidth::gb_per_s(4));
        partition.confinement = Some(Confinement::Green);
    });
    let shape = Shape {
        rounds: 4000,
        ..ONE_WARP
    };
    let hits = tenant(shape, |ops, data, _| ops.load(data, 0, 4));
    let micros = try_runtime(&v100, Mechanism::Sm, &plan, &[hits]).unwrap();
    // Its one SM of forty has 100 bytes a microsecond.
    assert_near(micros, 4000.0 * 32.0 / 100.0, 0.02);
}

#[test]
fn a_budget_that_is_not_reached_changes_nothing() {
    for tenant in [reader(Bytes::mib(4)), computer(40, 1000)] {
        let tenants = [tenant];
        let free = budgeted([None, None], &tenants);
        assert_eq!(budgeted([Some(100_000), None], &tenants), free);
        assert_eq!(budgeted([None, Some(1)], &tenants), free);
    }
}

#[test]
fn a_neighbors_budget_protects_a_tenant() {
    let tenants = [reader(Bytes::mib(4)), saturating(reader(Bytes::mib(4)))];
    let alone = budgeted([None, None], &tenants[..1]);
    assert!(budgeted([None, None], &tenants) > 1.3 * alone);
    assert_near(budgeted([None, Some(2)], &tenants), alone, 0.1);
}

#[test]
fn a_plans_confinement_replaces_the_profiles() {
    let runtime = |default, asked| {
        let mut v100 = profile("v100");
        v100.confinement = default;
        let plan = halves(&v100, Mechanism::Sm, |_, p| p.confinement = asked);
        try_runtime(&v100, Mechanism::Sm, &plan, &[computer(400, 10)]).unwrap()
    };
    let (green, persistent) = (Confinement::Green, Confinement::Persistent);
    assert_ne!(runtime(green, None), runtime(persistent, None));
    assert_eq!(runtime(green, Some(persistent)), runtime(persistent, None));
    assert_eq!(runtime(persistent, Some(green)), runtime(green, None));
}

#[test]
fn the_grant_reports_budget_and_confinement() {
    let (h100, budget) = (profile("h100"), Some(Bandwidth::gb_per_s(600)));
    let plan = halves(&h100, Mechanism::SmColor, |index, partition| {
        partition.budget = budget.filter(|_| index == 1);
        partition.confinement = Some(Confinement::Persistent);
    });
    let simulator = Simulator::new(h100, Level::Engine);
    let mut run = simulator.open(Mechanism::SmColor, Seed(1)).unwrap();
    let granted = run.apply(&[computer(1, 1), computer(1, 1)], &plan).unwrap();
    let budgets: Vec<_> = granted.partitions.iter().map(|g| g.budget).collect();
    assert_eq!(budgets, [None, budget]);
    assert_eq!(granted.confinement, Some(Confinement::Persistent));
}

#[test]
fn what_cannot_be_honored_is_refused() {
    let v100 = profile("v100");
    let refusal = |mechanism, change: fn(usize, &mut Partition)| {
        let plan = halves(&v100, mechanism, change);
        let outcome = try_runtime(&v100, mechanism, &plan, &[computer(1, 1)]);
        outcome.unwrap_err().to_string()
    };
    let unconfined = refusal(Mechanism::MpsQos, |_, p| {
        p.budget = Some(Bandwidth::gb_per_s(9))
    });
    assert!(
        unconfined.contains("needs sm or sm-color, not mps-qos"),
        "{unconfined}"
    );
    let none = refusal(Mechanism::Sm, |_, p| p.budget = Some(Bandwidth(0)));
    assert_eq!(none, "a budget is at least 1 GB/s, not 0 GB/s");
    let early = refusal(Mechanism::Sm, |_, p| p.early_launch = Some(true));
    assert!(early.contains("needs compute capability 9.0"), "{early}");
    let identity = refusal(Mechanism::SmColor, |_, p| p.pages = Pages::Identity);
    assert!(identity.contains("use `--backend cuda`"), "{identity}");
}
