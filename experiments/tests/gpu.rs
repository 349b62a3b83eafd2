//! Tests on a real card with two sides: `cargo test --release --test gpu -- --ignored`.
#![cfg(target_os = "linux")]

use std::sync::{Mutex, PoisonError};

use fgpu_core::{
    Access, Arrivals, Backend, BackendError, CHUNK, Equal, LINE_BYTES, Mechanism, Nanos,
    OutputCheck, PAGE, Pages, Partition, Plan, Policy, Reader, Seed, SharedColors, Sharing,
    Submission, Survey, TenantSpec, Trial, Weighted, plan_for,
};
use fgpu_cuda::{CudaBackend, CudaOptions};
use serde_json::{Value, json};

/// Probing needs a quiet GPU, so the tests take turns.
fn on_the_card(submission: Submission, test: impl FnOnce(&CudaBackend)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // Cargo's layout, which also holds where the binaries are copied to another machine.
    let fgpu = std::env::current_exe().unwrap().with_file_name("../fgpu");
    let options = CudaOptions {
        submission,
        architecture: None,
    };
    test(&CudaBackend::with_executable(None, options, fgpu).unwrap());
}

fn tenant(kind: &str, params: &Value, arrivals: Arrivals) -> TenantSpec {
    let registry = fgpu_workloads::registry();
    let spec = registry
        .spec(kind, params.as_object().unwrap(), Seed(7))
        .unwrap();
    TenantSpec {
        workload: registry.build(&spec).unwrap(),
        spec,
        arrivals,
    }
}

fn plan(card: &CudaBackend, mechanism: Mechanism, mut policy: impl Policy, tenants: usize) -> Plan {
    plan_for(&mut policy, card.layout(), mechanism, tenants).unwrap()
}

/// Runs a workload beside itself on all partitions.
fn run_all(
    card: &CudaBackend,
    mechanism: Mechanism,
    plan: &Plan,
    kind: &str,
    params: &Value,
) -> Result<OutputCheck, BackendError> {
    let mut tenants = vec![tenant(kind, params, Arrivals::Saturating); plan.partitions().len()];
    tenants[0].arrivals = Arrivals::BackToBack;
    let mut run = card.open(mechanism, Seed(1))?;
    run.apply(&tenants, plan)?;
    run.advance(Nanos::millis(10))?;
    run.finish()
}

#[test]
#[ignore = "needs a GPU"]
fn every_workload_is_correct_under_every_mechanism() {
    let mut failures = Vec::new();
    for &submission in Submission::ALL {
        on_the_card(submission, |card| {
            for &mechanism in Mechanism::ALL.iter().filter(|&&it| it != Mechanism::Mig) {
                for kind in fgpu_workloads::registry().kinds() {
                    let halves = plan(card, mechanism, Equal, 2);
                    let outcome = run_all(card, mechanism, &halves, kind.name(), &json!({}));
                    if !matches!(outcome, Ok(OutputCheck::Correct | OutputCheck::Native)) {
                        failures.push(format!(
                            "{}, {mechanism}, {submission}: {outcome:?}",
                            kind.name()
                        ));
                    }
                }
            }
        });
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// `va` leaves every chunk of its three buffers non-zero, and the broker wiped the pages before.
/// So each chunk of the tenants' pages is accounted for, and its color is timed afresh.
#[test]
#[ignore = "needs a GPU with eight colors"]
fn a_tenant_writes_no_chunk_outside_its_colors() {
    const ELEMENTS: usize = 1 << 19;
    let chunks = 3 * ELEMENTS * size_of::<[f64; 2]>() / CHUNK.0 as usize;
    let params = json!({ "elements": ELEMENTS });
    on_the_card(Submission::Graph, |card| {
        let colored = Mechanism::SmColor;
        let unequal = Weighted::new([3, 1, 2, 2]);
        for plan in [
            plan(card, colored, Equal, 2),
            plan(card, colored, Equal, 8),
            plan(card, colored, unequal, 4),
            // The audit also sees it when the second tenant is given the first one's colors.
            plan(card, colored, SharedColors, 2),
        ] {
            run_all(card, colored, &plan, "va", &params).unwrap();
            let evenly = |Partition { colors, .. }: &Partition| -> Vec<usize> {
                let share = |color| usize::from(colors.contains(color)) * chunks / colors.len();
                (0..card.layout().color_count()).map(share).collect()
            };
            let expected: Vec<_> = plan.partitions().iter().map(evenly).collect();
            assert_eq!(card.written_chunks().unwrap(), expected);
        }
    });
}

#[test]
#[ignore = "needs a GPU with eight colors"]
fn tenants_on_shared_pages_keep_their_own_data() {
    on_the_card(Submission::Graph, |card| {
        let mut partitions = plan(card, Mechanism::SmColor, Equal, 4)
            .partitions()
            .to_vec();
        partitions
            .iter_mut()
            .for_each(|own| own.pages = Pages::Shared);
        let plan = Plan::new(card.layout(), partitions, Sharing::Nothing).unwrap();
        let kinds = ["va", "sn", "fwt", "write"];
        let tenants = kinds.map(|kind| tenant(kind, &json!({}), Arrivals::Saturating));
        let mut run = card.open(Mechanism::SmColor, Seed(1)).unwrap();
        run.apply(&tenants, &plan).unwrap();
        run.advance(Nanos::millis(10)).unwrap();
        assert_eq!(run.finish(), Ok(OutputCheck::Correct));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_survey_is_the_same_each_time() {
    on_the_card(Submission::Graph, |card| {
        let take = || Survey::take(&mut *card.probe(Seed(1)).unwrap()).unwrap();
        let (first, second) = (take(), take());
        println!("{first:x?}");
        assert_eq!(first.color_masks, card.layout().color_masks);
        assert_eq!(
            (first.color_masks, first.sm_sides, first.sm_gpcs),
            (second.color_masks, second.sm_sides, second.sm_gpcs)
        );
    });
}

/// The accesses that the paper's method needs, which no chip with two sides is probed with.
#[test]
#[ignore = "needs a GPU"]
fn the_probe_tells_hits_from_misses() {
    on_the_card(Submission::Graph, |card| {
        let mut probe = card.probe(Seed(1)).unwrap();
        let pages = probe.allocate(64).unwrap();
        let lines_of = |&page: &u64| (page..page + PAGE.0).step_by(LINE_BYTES as usize);
        let lines: Vec<u64> = pages.iter().flat_map(lines_of).collect();
        let line = lines[0];
        let reload = |count: usize| Access::Reload {
            line,
            others: lines[1..count].to_vec(),
        };
        let accesses = [
            reload(1000),
            reload(lines.len()),
            Access::Miss(line),
            Access::MissPair(line, line + PAGE.0),
        ];
        let [hit, misses @ ..] = accesses.map(|access| {
            let batch = vec![Trial { sm: 0, access }; 2];
            probe.time(&batch).unwrap().into_iter().min().unwrap().0 as f64
        });
        let reader = |sm| Reader {
            sm,
            lines: lines[sm * 17..][..17].to_vec(),
        };
        let readers: Vec<_> = [0, 1, 1, 2].map(reader).into();
        let in_a_loop = probe.contend(&readers, 100).unwrap();
        println!("cycles: hit {hit}, misses {misses:?}, hits in a loop {in_a_loop}");
        assert!(misses.iter().all(|&miss| miss > 1.3 * hit));
        assert!((0.7..1.3).contains(&(in_a_loop / hit)));
    });
}
