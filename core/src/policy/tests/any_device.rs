//! For any device and any demands, every policy gives a valid plan or a reason.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::scenarios::Roofline;
use crate::*;

prop_compose! {
    fn layouts()(
        sides in vec(vec(1..=9_usize, 1..=5), 1..=2),
        sm_grain in 1..=2_usize,
        color_bits in 1..=4_u32,
        gib in 1..=80_u64,
    ) -> Layout {
        let gpcs = sides.iter().enumerate().flat_map(|(side, gpcs)| gpcs.iter().map(move |&runs| (side, runs)));
        let (sm_gpcs, sm_sides) = (gpcs.enumerate())
            .flat_map(|(gpc, (side, runs))| std::iter::repeat_n((gpc, side), runs * sm_grain))
            .unzip();
        Layout {
            name: "random".to_owned(),
            sm_sides,
            sm_gpcs,
            sm_grain,
            color_masks: XorHash::new((0..color_bits).map(|bit| 0x1000 << bit).collect::<Vec<_>>()),
            color_sides: (0..1 << color_bits).map(|color| color % sides.len()).collect(),
            memory: Bytes::gib(gib),
        }
    }
}

prop_compose! {
    /// A demand, with its job's cost for [`Roofline`].
    fn tenants()(
        weight in 1..=4_u8,
        mib in prop_oneof![4 => Just(0), 1 => 0..20_000_u64],
        deadline in option::of(1..40_000_u64),
        period in option::of(1..40_000_u64),
        cost in (0..20_000_u64, 0..2000_u64),
    ) -> (Demand, (u64, u64)) {
        let periodic = |period: u64| Arrivals::At((0..20).map(|job| Nanos::micros(job * period)).collect());
        let demand = Demand {
            weight,
            memory: Bytes::mib(mib),
            deadline: deadline.map(Nanos::micros),
            arrivals: period.map_or(Arrivals::BackToBack, periodic),
            ..Demand::new("")
        };
        (demand, cost)
    }
}

prop_compose! {
    fn statuses()(flags in any::<[bool; 2]>(), pending in 0..2_usize, idle in 0..20_u64, late in 0..5_usize) -> Status {
        let job = Interval { start: Nanos::millis(900_000), end: Nanos::millis(901_000) };
        Status {
            has_joined: flags[0] || flags[1],
            has_left: flags[0] && flags[1],
            pending,
            idle_for: Nanos::millis(idle),
            finished: vec![job; late],
        }
    }
}

/// For `manual`: a run of SMs and a color for each tenant, whether or not the device has them.
fn tables(view: &View<'_>) -> Params {
    let table = |entry: &dyn Fn(usize) -> String| -> Params {
        let names = view.tenants.iter().map(|demand| demand.name.clone());
        names.zip((0..).map(|index| json!(entry(index)))).collect()
    };
    let sms = table(&|index| format!("{}-{}", 2 * index, 2 * index + 1));
    let colors = view
        .mechanism
        .colors_memory()
        .then(|| table(&|index| index.to_string()));
    Params::from_iter([
        ("sms".into(), json!(sms)),
        ("colors".into(), json!(colors.unwrap_or_default())),
    ])
}

/// What a valid plan is, worked out without [`View::check`].
fn assert_valid(view: &View<'_>, plan: &Plan) {
    let (layout, partitions) = (view.layout, plan.partitions());
    assert_eq!(partitions.len(), view.tenants.len());
    let mut owners = vec![0; layout.sm_count()];
    for (partition, demand) in partitions.iter().zip(view.tenants) {
        assert!(!partition.sms.is_empty() && !partition.colors.is_empty());
        assert!(
            partition
                .colors
                .iter()
                .all(|color| color < layout.color_count())
        );
        assert!(partition.sms.len().is_multiple_of(layout.sm_grain));
        assert!(partition.memory_limit >= demand.memory);
        for sm in partition.sms.iter().filter(|_| !partition.paused) {
            owners[sm] += 1;
        }
    }
    assert!(view.mechanism.has_priorities() || owners.iter().all(|&count| count <= 1));
    assert!(partitions.iter().map(|it| it.memory_limit.0).sum::<u64>() <= layout.memory.0);
}

fn assert_meets_deadlines(view: &View<'_>, plan: &Plan, model: &Roofline) {
    let partitions = plan.partitions();
    for (tenant, (demand, partition)) in view.tenants.iter().zip(partitions).enumerate() {
        let worst = model.runtime(tenant, Placement::BesideWorst(partition));
        assert_eq!(demand.missed(worst.unwrap().p99), 0.0);
        if demand.deadline.is_some() && view.mechanism.colors_memory() {
            let sharers = partitions
                .iter()
                .filter(|other| !other.colors.intersection(&partition.colors).is_empty());
            assert_eq!(sharers.count(), 1);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn every_policy_gives_a_valid_plan_or_a_reason(
        layout in layouts(),
        mechanism in select(Mechanism::ALL),
        tenants in vec(tenants(), 0..=7),
        slowdown in 0..200_u64,
        steps in vec(vec(statuses(), 7), 8),
    ) {
        layout.validate().unwrap();
        let (mut demands, costs): (Vec<Demand>, _) = tenants.into_iter().unzip();
        for (name, demand) in ('a'..).zip(&mut demands) {
            demand.name = name.into();
        }
        let model = Roofline { tenants: costs, slowdown, footprint: Bytes(0) };
        let start = View::new(&layout, mechanism, &demands);
        for kind in PolicyRegistry::default().kinds() {
            let params = if kind.name() == "manual" { tables(&start) } else { Params::new() };
            let mut policy = kind.build(&params).unwrap();
            let mut plan = match policy.plan(&start, &model) {
                Ok(plan) => plan,
                Err(Infeasible(reason)) => {
                    prop_assert!(reason.split(' ').count() > 3, "{reason}");
                    continue;
                }
            };
            assert_valid(&start, &plan);
            if ["deadline", "feedback"].contains(&kind.name()) {
                assert_meets_deadlines(&start, &plan, &model);
            }
            // A policy that has begun a run must be able to go on with it.
            for (step, statuses) in (1..).zip(&steps) {
                let progress = Progress::new(Nanos::millis(step * 90), &plan, &statuses[..demands.len()]);
                let view = View { progress: Some(progress), ..start };
                plan = policy.plan(&view, &model).unwrap();
                assert_valid(&start, &plan);
            }
        }
    }

    /// Refusing everything would pass the test above.
    #[test]
    fn modest_demands_are_never_refused(layout in layouts(), critical in any::<[bool; 2]>()) {
        prop_assume!(layout.sm_count() / layout.sm_grain >= 2);
        let demands = critical.map(|is_critical| Demand {
            deadline: is_critical.then(|| Nanos::millis(10)),
            ..Demand::new("modest")
        });
        let model = Roofline { tenants: vec![(100, 100); 2], slowdown: 50, footprint: Bytes(0) };
        let view = View::new(&layout, Mechanism::SmColor, &demands);
        for name in ["utility", "deadline", "feedback"] {
            let mut policy = PolicyRegistry::default().find(name).unwrap().build(&Params::new()).unwrap();
            assert_valid(&view, &policy.plan(&view, &model).unwrap());
        }
    }
}
