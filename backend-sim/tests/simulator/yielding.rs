//! Priorities, checkpoints and MIG's instances, at both levels.

use fgpu_core::*;
use fgpu_sim::{Level, Simulator};
use serde_json::json;

use crate::profile;

const LEVELS: [Level; 2] = [Level::Engine, Level::Flow];
const ALWAYS: Arrivals = Arrivals::During(Interval {
    start: Nanos(0),
    end: Nanos(u64::MAX),
});

fn tenant(kind: &str, params: serde_json::Value, arrivals: Arrivals) -> TenantSpec {
    let registry = fgpu_workloads::registry();
    let spec = registry
        .spec(kind, params.as_object().unwrap(), Seed(1))
        .unwrap();
    TenantSpec {
        workload: registry.build(&spec).unwrap(),
        spec,
        arrivals,
    }
}

/// Its runtime is set by its SMs.
fn arithmetic(blocks: u32, arrivals: Arrivals) -> TenantSpec {
    tenant(
        "fma",
        json!({ "blocks": blocks, "iterations": 50 }),
        arrivals,
    )
}

/// Each tenant's jobs in the first `micros` on a V100, whose SMs all have unless `change` says so.
fn jobs(
    (level, mechanism): (Level, Mechanism),
    tenants: &[TenantSpec],
    micros: u64,
    change: impl Fn(&mut [Partition]),
) -> Vec<Vec<Interval>> {
    let simulator = Simulator::new(profile("v100"), level);
    let layout = simulator.layout();
    let whole = Partition::new(layout.all_sms(), layout.all_colors(), Bytes::gib(1));
    let mut partitions = vec![whole; tenants.len()];
    change(&mut partitions);
    let mut run = simulator.open(mechanism, Seed(1)).unwrap();
    run.apply(
        tenants,
        &Plan::new(layout, partitions, Sharing::SmsAndColors).unwrap(),
    )
    .unwrap();
    let observed = run.advance(Nanos::micros(micros)).unwrap();
    observed.tenants.into_iter().map(|it| it.jobs).collect()
}

#[test]
fn a_kernel_with_priority_does_not_wait_for_the_rest_of_a_large_grid() {
    for level in LEVELS {
        let at = |micros| Arrivals::At(vec![Nanos::micros(micros)]);
        let tenants = [arithmetic(640, at(20)), arithmetic(12_800, at(0))];
        let ends = |has_priority| {
            let give = |all: &mut [Partition]| all[0].has_priority = has_priority;
            let jobs = jobs((level, Mechanism::MpsPriority), &tenants, 5000, give);
            jobs[0][0].end.as_micros() / jobs[1][0].end.as_micros()
        };
        assert!(
            ends(false) > 0.9 && ends(true) < 0.4,
            "{level:?}: {} {}",
            ends(false),
            ends(true)
        );
    }
}

#[test]
fn best_effort_work_stops_from_the_moment_that_a_job_is_urgent_until_it_ends() {
    for level in LEVELS {
        let release = Nanos::micros(100);
        let batch = tenant("fwt", json!({ "elements": 65_536 }), ALWAYS);
        let tenants = [arithmetic(19_200, Arrivals::At(vec![release])), batch];
        let with_slack = |slack: u64| {
            let runtime = Nanos::millis(100);
            let mut all = jobs((level, Mechanism::Yield), &tenants, 3000, |all| {
                (all[0].sms, all[0].has_priority) = ((0..20).collect(), true);
                all[0].urgency = Some(Urgency::new(
                    runtime + Nanos::micros(slack),
                    runtime,
                    runtime,
                ));
                (all[1].sms, all[1].checkpoints) = ((20..80).collect(), Some(Nanos(1)));
            });
            (all.remove(0)[0], all.remove(0))
        };
        let ended = |jobs: &[Interval], from: Nanos, to: Nanos| {
            jobs.iter()
                .filter(|job| (from..to).contains(&job.end))
                .count()
        };
        let (relaxed, batch) = with_slack(10_000);
        let midway = release + Nanos(relaxed.duration().0 / 2);
        let late = midway + Nanos::micros(20);
        assert!(ended(&batch, late, relaxed.end) > 1, "{level:?}");

        let (job, batch) = with_slack((midway - release).0 / 1000);
        assert!(ended(&batch, release, midway) > 1, "{level:?}");
        assert_eq!(ended(&batch, late, job.end), 0, "{level:?}");
        assert!(batch.last().unwrap().end > job.end);

        // One that is urgent as it starts has four times the SMs.
        let (widened, _) = with_slack(0);
        assert!(widened.duration().0 * 3 < relaxed.duration().0, "{level:?}");
    }
}

#[test]
fn no_neighbor_slows_an_instance_of_mig() {
    for level in LEVELS {
        let simulator = Simulator::new(profile("h100"), level);
        let plan = plan_for(&mut Equal, simulator.layout(), Mechanism::Mig, 2).unwrap();
        let stream = |arrivals| tenant("va", json!({ "elements": 65_536 }), arrivals);
        let run = |tenants: &[TenantSpec]| {
            let mut run = simulator.open(Mechanism::Mig, Seed(1)).unwrap();
            let granted = run.apply(tenants, &plan).unwrap();
            assert_eq!(
                (granted.partitions[0].sm_count, granted.coloring),
                (60, None)
            );
            run.advance(Nanos::micros(200)).unwrap().tenants
        };
        let alone = run(&[stream(Arrivals::BackToBack)]);
        let together = run(&[stream(Arrivals::BackToBack), stream(Arrivals::Saturating)]);
        assert!(alone[0].jobs.len() > 2 && together[1].jobs.len() > 2);
        assert_eq!(alone[0].jobs, together[0].jobs);
    }
}
