//! `fgpu fit`, on a simulated card whose parameters are known.

use crate::{Folder, TINY};

/// Two of the cells of `calibration`.
const LATENCIES: &str = r#"name = "latencies"

[[sweep]]
device = "card.toml"
partitions = [1]
mechanisms = ["mps"]
workloads = ["chase-l2", "launch"]
interferers = []

[workload.launch]
kind = "va"
elements = 32

[workload.chase-l2]
kind = "chase"
footprint = "2 MiB"
steps = 2048
chains = 8
"#;

const V100: &str = include_str!("../../../core/profiles/v100.toml");

#[test]
fn a_fit_finds_the_latency_of_the_card_and_leaves_all_else_as_written() {
    let folder = Folder::with(LATENCIES);
    folder.write("card.toml", V100);
    folder.edit("card.toml", "latency = 193", "latency = 260");
    folder.succeeds("run m.toml --out measured");
    folder.succeeds("fit measured --device v100");

    let fitted = folder.read("v100-fitted.toml");
    assert_eq!(fitted.lines().count(), V100.lines().count());
    let changed = fitted.lines().zip(V100.lines()).filter(|(a, b)| a != b);
    let changed: Vec<&str> = changed.map(|(line, _)| line).collect();
    let [line] = changed[..] else {
        panic!("{changed:?}");
    };
    let value = line
        .strip_suffix(" # fitted: to simulated chase-l2")
        .unwrap();
    let cycles: u32 = value.strip_prefix("latency = ").unwrap().parse().unwrap();
    assert!(cycles.abs_diff(260) <= 3, "{line}");
}

#[test]
fn what_cannot_be_fitted_is_refused() {
    let folder = Folder::with(TINY);
    folder.succeeds("run m.toml --out tiny");
    for (args, cause) in [
        (
            "tiny --device gtx1080",
            "ran other workloads than `calibration`",
        ),
        ("tiny --device v100", "not a run on the device `v100`"),
        (
            "paper --device gtx1080 --only crossbar.port.queue",
            "nothing can be fitted",
        ),
        ("paper --device h100", "no bars for a device `h100`"),
        (
            "paper --device v100 --only crossbar.qeue",
            "`crossbar.queue`",
        ),
        (
            "paper --device v100 --out m.toml",
            "is not a device profile",
        ),
    ] {
        let message = folder.refuses(&format!("fit {args}"));
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(folder.read("m.toml"), TINY);
}

#[test]
fn a_card_without_mps_qos_is_fitted_to_the_cells_that_it_ran() {
    let folder = Folder::with(LATENCIES.replace("card.toml", "gtx1080"));
    folder.succeeds("run m.toml --out measured");
    let output = folder.succeeds("fit measured --device gtx1080 --only l2.latency");
    assert!(output.stdout.contains("216 → 216"), "{}", output.stdout);
}
