//! `fgpu tune`, and the manifest that it writes.

use fgpu_analysis::{CapacityRow, LoadRow, PolicyRow, Row, TenantRow};
use fgpu_core::Mechanism;

use crate::Folder;

const MANIFEST: &str = r#"name = "small"
workload.mm.inner = 64
workload.va.elements = 1_048_576

[[scenario]]
name = "s"
device = "h100"
duration = "100 ms"
tenant = [
    { name = "service", workload = "mm", rate = "5000/s", deadline = "200 us", percentile = 99 },
    { name = "batch", workload = "va" },
]
"#;

fn chosen(folder: &Folder) -> CapacityRow {
    let rows = CapacityRow::from_csv(&folder.read("out/capacity.csv")).unwrap();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|it| it.mechanism)),
        Mechanism::ALL
    );
    let [chosen] = &Vec::from_iter(rows.into_iter().filter(|it| it.chosen))[..] else {
        panic!("one plan is chosen");
    };
    chosen.clone()
}

#[test]
fn a_full_simulation_bears_out_the_plan_and_its_capacity() {
    let folder = Folder::with(MANIFEST);
    let said = folder.succeeds("tune m.toml --out out").stdout;
    let best = chosen(&folder);
    let capacity = best.capacity_per_s.unwrap();
    let advice = format!(
        "under {}: it keeps the SLO up to {capacity} jobs/s",
        best.mechanism
    );
    assert!(
        said.contains(&advice) && said.contains("mig (modeled)"),
        "{said}"
    );
    let simulated = best.simulated_capacity_per_s.unwrap();
    assert!(capacity < simulated);
    let loads = LoadRow::from_csv(&folder.read("out/loads.csv")).unwrap();
    let mut own = loads.iter().filter(|it| it.mechanism == best.mechanism);
    assert!(own.all(|it| it.slo_met == (it.load_per_s <= simulated)
        || (it.load_per_s / simulated - 1.0).abs() < 0.02));
    assert_eq!(folder.list("out/figures").len(), 6);

    let run = |load: f64| {
        folder.succeeds(&format!(
            "run out/tuned.toml --out run --set scenario.tenant.service.rate={load}"
        ));
        PolicyRow::from_csv(&folder.read("run/policies.csv"))
            .unwrap()
            .remove(0)
    };
    let left = run(5000.0).best_effort_throughput.unwrap();
    assert!(
        (left - best.best_effort_throughput.unwrap()).abs() < 0.05,
        "{left} {best:?}"
    );
    assert_eq!(
        [1.0, 1.3].map(|it| run(it * capacity).slo_met),
        [Some(true), Some(false)]
    );
}

#[test]
fn the_manifest_has_what_options_changed_and_finds_the_files() {
    let traced = "arrivals = { file = 't.json', unit = 'ms', loop = true }";
    let folder = Folder::with("");
    folder.write("in/m.toml", MANIFEST.replace("rate = \"5000/s\"", traced));
    folder.write("in/t.json", "[0, 1, 4]");
    let options = "--device v100 --set workload.mm.inner=128 --set scenario.duration=12ms";
    let said = folder
        .succeeds(&format!("tune in/m.toml --out out {options}"))
        .stdout;
    assert!(said.contains("may be larger on this device"), "{said}");
    assert_eq!(chosen(&folder).load_per_s, Some(500.0));
    folder.succeeds("run out/tuned.toml --out run");
    let rows = TenantRow::from_csv(&folder.read("run/tenants.csv")).unwrap();
    assert_eq!(
        (rows.len(), rows[0].device.as_str(), rows[0].jobs),
        (2, "v100", 6)
    );
    assert!(folder.read("run/run.json").contains("\"inner\": 128"));
}

#[test]
fn an_slo_that_nothing_keeps_is_said_so() {
    let folder = Folder::with(
        MANIFEST
            .replace("200 us", "2 us")
            .replace("h100", "gtx1080"),
    );
    let said = folder.succeeds("tune m.toml --out out").stdout;
    assert!(
        said.contains("No plan keeps the SLO") && said.contains("at no load"),
        "{said}"
    );
    assert_eq!(chosen(&folder).capacity_per_s, Some(0.0));
}

#[test]
fn it_replaces_only_its_own_files() {
    let folder = Folder::with(MANIFEST.replace("h100", "gtx1080"));
    assert!(
        folder
            .refuses("tune quickstart")
            .contains("no SLO to tune for")
    );
    assert!(
        folder
            .refuses("tune m.toml --backend cuda")
            .contains("only simulates")
    );
    folder.write("mine/capacity.csv", "mine");
    assert!(
        folder
            .refuses("tune m.toml --out mine")
            .contains("did not put there")
    );
    folder.succeeds("tune m.toml --out out --set scenario.name=first");
    folder.succeeds("tune m.toml --out out");
    assert!(
        folder
            .list("out/figures")
            .iter()
            .all(|it| !it.contains("first"))
    );
    assert!(
        folder
            .refuses("tune out/tuned.toml --out out")
            .contains("being tuned")
    );
    folder.edit("out/tuned.toml", "# ", "# Mine now. ");
    assert!(
        folder
            .refuses("tune m.toml --out out")
            .contains("of your own")
    );
}

#[test]
fn services_that_mostly_idle_leave_what_a_full_simulation_does_even_in_turns() {
    let second = r#"{ name = "other", workload = "mm", period = "333 us", deadline = "1 ms" },"#;
    let manifest = MANIFEST.replace("tenant = [", &format!("tenant = [{second}"));
    let turns = "policies = [\"equal\"]\n[policy.equal]\nmechanism = \"time-slice\"";
    let manifest = manifest.replace("5000/s", "1000/s") + turns;
    let folder = Folder::with(&manifest);
    folder.succeeds("tune m.toml --out out");
    let rows = CapacityRow::from_csv(&folder.read("out/capacity.csv")).unwrap();
    for (manifest, row) in [("m.toml", &rows[0]), ("out/tuned.toml", &chosen(&folder))] {
        let out = row.mechanism;
        folder.succeeds(&format!("run {manifest} --out {out}"));
        let full = &PolicyRow::from_csv(&folder.read(&format!("{out}/policies.csv"))).unwrap()[0];
        let error = row.best_effort_throughput.unwrap() - full.best_effort_throughput.unwrap();
        assert!(error.abs() < 0.03, "{row:?} {full:?}");
    }
}

#[test]
fn the_load_is_that_of_the_part_of_a_trace_that_is_played() {
    let traced = "arrivals = { file = 't.json', unit = 'ms' }";
    let manifest = MANIFEST.replace("rate = \"5000/s\"", traced);
    let folder = Folder::with(manifest.replace("h100", "gtx1080"));
    folder.write("t.json", "[0, 20, 40, 60, 80, 60000]");
    folder.succeeds("tune m.toml --out out");
    assert_eq!(chosen(&folder).load_per_s, Some(50.0));
}

#[test]
fn a_queue_that_grows_without_end_keeps_no_slo_however_lax() {
    let manifest = MANIFEST
        .replace("5000/s", "500000/s")
        .replace("200 us", "100 s");
    let folder = Folder::with(manifest.replace("h100", "gtx1080"));
    let said = folder.succeeds("tune m.toml --out out").stdout;
    assert!(said.contains("No plan keeps the SLO"), "{said}");
    assert!(chosen(&folder).capacity_per_s < Some(500_000.0));
}
