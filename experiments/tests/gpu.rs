//! Tests on a real card with two sides: `cargo test --release --test gpu -- --ignored`.
#![cfg(target_os = "linux")]

use std::sync::{Mutex, PoisonError};

use fgpu_core::{
    Arrivals, Backend, BackendError, CHUNK, Equal, Mechanism, Nanos, OutputCheck, Plan, Policy,
    Predictor, Seed, SharedColors, Submission, TenantSpec, View,
};
use fgpu_cuda::{CudaBackend, CudaOptions};
use serde_json::{Value, json};

/// Probing needs a quiet GPU, so the tests take turns.
fn on_the_card(submission: Submission, test: impl FnOnce(&CudaBackend)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let fgpu = env!("CARGO_BIN_EXE_fgpu").into();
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

struct NoPredictions;

impl Predictor for NoPredictions {
    fn runtime(&self, _: usize, _: &Plan) -> Result<Vec<Nanos>, BackendError> {
        unreachable!("equal shares need no predictions")
    }
}

/// Runs a workload beside itself on two partitions.
fn run_pair(
    card: &CudaBackend,
    mechanism: Mechanism,
    mut policy: impl Policy,
    kind: &str,
    params: &Value,
) -> Result<OutputCheck, BackendError> {
    let view = View::new(card.layout(), mechanism, 2);
    let plan = policy.plan(&view, &NoPredictions).unwrap();
    let tenants = [Arrivals::BackToBack, Arrivals::Saturating].map(|how| tenant(kind, params, how));
    let mut run = card.open(mechanism, Seed(1))?;
    run.apply(&tenants, &plan)?;
    run.advance(Nanos::millis(10))?;
    run.finish()
}

#[test]
#[ignore = "needs a GPU"]
fn every_workload_is_correct_under_every_mechanism() {
    let mut failures = Vec::new();
    for &submission in Submission::ALL {
        on_the_card(submission, |card| {
            for &mechanism in Mechanism::ALL {
                for kind in fgpu_workloads::registry().kinds() {
                    let outcome = run_pair(card, mechanism, Equal, kind.name(), &json!({}));
                    if outcome != Ok(OutputCheck::Correct) {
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
#[ignore = "needs a GPU with two sides"]
fn a_tenant_writes_no_chunk_outside_its_colors() {
    const ELEMENTS: usize = 1 << 22;
    let chunks = 3 * ELEMENTS * size_of::<[f64; 2]>() / CHUNK.0 as usize;
    let params = json!({ "elements": ELEMENTS });
    on_the_card(Submission::Graph, |card| {
        run_pair(card, Mechanism::SmColor, Equal, "va", &params).unwrap();
        assert_eq!(card.written_chunks().unwrap(), [[chunks, 0], [0, chunks]]);

        // The same audit sees it when the second tenant is given the first one's color.
        run_pair(card, Mechanism::SmColor, SharedColors, "va", &params).unwrap();
        assert_eq!(card.written_chunks().unwrap(), [[chunks, 0], [chunks, 0]]);
    });
}
