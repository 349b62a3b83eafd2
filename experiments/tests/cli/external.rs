//! Policies that are programs.

use fgpu_analysis::{PolicyRow, Row, TenantRow};

use crate::Folder;

const MANIFEST: &str = r#"name = "external"
workload.va.elements = 4096

[[scenario]]
name = "s"
device = "gtx1080"
duration = "1 ms"
policies = ["mine"]
tenant = [{ name = "a", workload = "va", period = "100 us", deadline = "90 us" }, { workload = "va" }]

[policy.mine]
command = ["sh", "mine.sh"]
mechanism = "sm"
level = 7
"#;

const PLAN: &str = r#"echo '{"plan": [{"sms": [0, 1, 2]}, {"sms": [5]}]}'"#;

fn with_script(script: &str) -> Folder {
    let folder = Folder::with(MANIFEST);
    folder.write("mine.sh", script);
    folder
}

#[test]
fn it_gets_the_view_and_its_answers_and_its_plan_runs() {
    let folder = with_script(&format!(
        r#"read -r view; echo "$view" > view.json
        echo '{{"ask": {{"tenant": 1, "alone": {{"sms": [5]}}}}}}'; read -r answer; echo "$answer" > answer.json
        echo '{{"ask": {{"tenant": 9}}}}'; read -r answer; echo "$answer" > error.json
        {PLAN}"#
    ));
    folder.succeeds("run m.toml --out out");
    let json = |name| folder.read(name).parse::<serde_json::Value>().unwrap();
    let view = json("view.json");
    assert_eq!(view["params"], serde_json::json!({ "level": 7 }));
    assert_eq!(view["tenants"][0]["deadline_ns"], 90_000);
    assert_eq!(view["tenants"][0]["releases_ns"][3], 300_000);
    assert_eq!(
        json("error.json")["error"],
        "no prediction: there is no tenant number 9"
    );
    let rows = TenantRow::from_csv(&folder.read("out/tenants.csv")).unwrap();
    assert_eq!([rows[0].sm_count, rows[1].sm_count], [3, 1]);
    let predicted = json("answer.json")["mean_ns"].as_f64().unwrap() / 1e3;
    assert!((predicted / rows[1].mean_runtime_us.unwrap() - 1.0).abs() < 0.1);
}

#[test]
fn it_follows_a_run_at_its_period() {
    let moved = PLAN.replace("[5]", "[5, 6]");
    let folder = with_script(&format!(
        "read -r view; {PLAN}; while read -r view; do {moved}; done"
    ));
    folder.succeeds("run m.toml --out out --set policy.mine.period=200us");
    let rows = PolicyRow::from_csv(&folder.read("out/policies.csv")).unwrap();
    assert_eq!(rows[0].changes, Some(1));
}

#[test]
fn its_files_and_its_parameters_are_part_of_a_cell() {
    let folder = with_script(&format!("read -r view; {PLAN}"));
    folder.write("m.toml", format!("{MANIFEST}files = ['library']"));
    folder.write("library", "1");
    let rerun = |options: &str| {
        folder
            .succeeds(&format!("run m.toml --out out {options}"))
            .stderr
    };
    rerun("");
    assert!(rerun("").contains("2 reused, 0 to run"));
    assert!(rerun("--set policy.mine.level=8").contains("1 reused, 1 to run"));
    for (file, from, to) in [("mine.sh", "[5]", "[6]"), ("library", "1", "2")] {
        folder.edit(file, from, to);
        assert!(rerun("").contains("1 reused, 1 to run"), "{file}");
    }
}

#[test]
fn a_reason_is_a_result() {
    let folder = with_script(r#"read -r view; echo '{"refusal": "not today"}'"#);
    folder.succeeds("run m.toml --out out");
    assert!(
        folder
            .read("out/policies.csv")
            .contains("no plan: not today")
    );
}

#[test]
fn one_that_crashes_hangs_or_talks_nonsense_fails_its_cell_with_the_cause() {
    for (script, cause) in [
        (
            "echo 'KeyError: x' >&2; exit 3".into(),
            "ended with no plan (exit status: 3): KeyError: x",
        ),
        (
            "exec sleep 600".into(),
            "wrote no line within its `timeout` of 2s",
        ),
        (
            "echo hello".into(),
            "wrote \"hello\", which is no `ask`, `plan` or `refusal`",
        ),
        (
            PLAN.replace("[5]", "[2]"),
            "invalid plan: partitions 0 and 1 share SMs 2",
        ),
        (
            PLAN.replace("[5]", "[99999999999]"),
            "gtx1080 has no SM 99999999999",
        ),
        (
            PLAN.replace(", {\"sms\": [5]}", ""),
            "1 partitions for 2 tenants",
        ),
        (
            PLAN.replace("[5]", "[5], \"priority\": true"),
            "a priority needs",
        ),
        (
            PLAN.replace("[5]", "[5], \"color\": [1]"),
            "unknown field `color`",
        ),
    ] {
        let output = with_script(&script).fgpu("run m.toml --set policy.mine.timeout=2s");
        assert_eq!(output.status, Some(1), "{script}");
        assert!(output.stdout.contains(cause), "{script}: {}", output.stdout);
    }
    let missing = with_script("").fgpu("run m.toml --set policy.mine.command=[./nowhere]");
    assert!(
        missing.stdout.contains("`./nowhere` cannot start"),
        "{}",
        missing.stdout
    );
    assert!(
        with_script("")
            .refuses("run m.toml --set policy.mine.command=sh")
            .contains("is a list")
    );
}
