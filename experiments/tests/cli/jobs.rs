//! However many cells run at once, the results are the same.

use proptest::prelude::*;
use proptest::sample::subsequence;

use crate::{Folder, TINY};

/// What a run prints, and each of its tables.
fn results(manifest: &str, options: &str) -> (String, Vec<String>) {
    let folder = Folder::with(manifest);
    let printed = folder
        .succeeds(&format!("run m.toml --out out {options}"))
        .stdout;
    let names = folder.list("out").into_iter();
    let tables = names.filter(|name| name.ends_with(".csv"));
    let read = |name| folder.read(&format!("out/{name}"));
    (printed, tables.map(read).collect())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4,
        max_shrink_iters: 8,
        failure_persistence: None,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn tables_do_not_depend_on_jobs(
        seed: u32,
        mechanisms in subsequence(vec!["mps", "mps-qos", "sm", "sm-color"], 1..=3),
        partitions in prop_oneof![Just(2), Just(4)],
        elements in 1000..20_000,
        detail in prop_oneof![Just(""), Just("--exact")],
        jobs in 2..=8,
    ) {
        let manifest = format!("seed = {seed}\n{TINY}")
            .replace("gtx1080", "v100")
            .replace("[2]", &format!("[{partitions}]"))
            .replace(r#"["sm", "sm-color"]"#, &format!("{mechanisms:?}"))
            .replace("elements = 4096", &format!("elements = {elements}"));
        let serial = results(&manifest, &format!("--jobs 1 {detail}"));
        prop_assert!(serial.1.len() >= 2);
        prop_assert_eq!(serial, results(&manifest, &format!("--jobs {jobs} {detail}")));
    }
}
