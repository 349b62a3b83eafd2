//! A check accepts the right output and nothing else.

use fgpu_core::{Role, Seed, Workload};
use serde_json::json;

use crate::solutions::{Memory, solve};
use crate::{build, small_cases, try_build};

/// One test, since solving takes most of the time.
#[test]
fn the_obvious_solution_passes_every_time_and_nothing_else_does() {
    for (kind, params) in small_cases() {
        let workload = build(kind, params.clone());
        assert!(Memory::new(&*workload).check().is_err(), "{kind} untouched");
        let solved = solve(kind, &*workload);
        assert_eq!((solved.check(), solved.check()), (Ok(()), Ok(())), "{kind}");
        assert_one_wrong_word_fails(kind, &*workload, &solved);

        let other = try_build(kind, params, Seed(2)).unwrap();
        let outputs = workload.program().buffers_with(Role::Output);
        let outputs = outputs.map(|(id, buffer)| (id, solved.get(&buffer.name)));
        assert!(
            other.check(&outputs.collect()).is_err(),
            "{kind} with another seed"
        );
    }
}

fn assert_one_wrong_word_fails(kind: &str, workload: &dyn Workload, solved: &Memory) {
    let corrupt = |word: u32| match (kind, f32::from_bits(word)) {
        ("cfd", value) => (value + 4e-6).to_bits(),
        ("alexnet" | "decode", value) => (value + 1e-3).to_bits(),
        _ => word ^ 1,
    };
    let mut memory = solved.clone();
    for (_, buffer) in workload.program().buffers_with(Role::Output) {
        let words = buffer.size.0 as usize / 4;
        for index in [0, words / 3, words - 1] {
            let right = solved.get(&buffer.name)[index];
            for wrong in [corrupt(right), u32::MAX] {
                memory.get_mut(&buffer.name)[index] = wrong;
                assert!(memory.check().is_err(), "{kind}: {}[{index}]", buffer.name);
            }
            memory.get_mut(&buffer.name)[index] = right;
        }
    }
}

#[test]
fn a_short_output_fails() {
    let workload = build("va", json!({"elements": 2}));
    let (sum, _) = workload
        .program()
        .buffers_with(Role::Output)
        .next()
        .unwrap();
    let error = workload.check(&[(sum, &[][..])].into_iter().collect());
    assert_eq!(error.unwrap_err().0, "`sum` has 0 bytes, not 32");
}

#[test]
fn mm_finds_errors_that_cancel_in_a_row() {
    let workload = build("mm", json!({"rows": 32, "inner": 32, "columns": 64}));
    let mut memory = solve("mm", &*workload);
    let product = memory.get_mut::<f32>("product");
    let right = product[70];
    product[70] += 2.0;
    product[71] -= 2.0;
    let expected = format!("`product[70]` is {:?}, not {right}", right + 2.0);
    assert_eq!(memory.check().unwrap_err().0, expected);
}

#[test]
fn sn_finds_a_pair_that_is_misplaced_or_repeated() {
    let workload = build("sn", json!({"elements": 1024}));
    let faults: [fn(&mut [u32]); 2] = [|array| array.swap(8, 9), |array| array[9] = array[8]];
    for fault in faults {
        let mut memory = solve("sn", &*workload);
        fault(memory.get_mut("keys"));
        fault(memory.get_mut("values"));
        assert!(memory.check().unwrap_err().0.starts_with("pair 9 is"));
    }
}

#[test]
fn a_lost_pass_step_or_iteration_fails() {
    let cases = [
        ("read", "passes", json!({"footprint": "32 KiB"})),
        ("chase", "steps", json!({"footprint": "1 MiB"})),
        ("fma", "iterations", json!({"blocks": 1})),
        ("tensor", "iterations", json!({"blocks": 1})),
    ];
    for (kind, repeats, mut params) in cases {
        let [short, full] = [99, 100].map(|count| {
            params[repeats] = json!(count);
            build(kind, params.clone())
        });
        let solved = solve(kind, &*short);
        let (id, buffer) = full.program().buffers_with(Role::Output).next().unwrap();
        let outputs = [(id, solved.get(&buffer.name))].into_iter().collect();
        assert!(full.check(&outputs).is_err(), "{kind}");
    }
}

#[test]
fn tensor_says_when_there_were_no_tensor_cores() {
    let workload = build("tensor", json!({"blocks": 1}));
    let mut memory = Memory::new(&*workload);
    memory.get_mut::<u32>("digests").fill(0);
    assert!(memory.check().unwrap_err().0.contains("no tensor cores"));
}
