//! Scenarios, task sets and `fgpu plan`.

use fgpu_analysis::{AcceptanceRow, JobRow, PolicyRow, Row, TenantRow};

use crate::Folder;

const SCENARIO: &str = r#"name = "s"

[[scenario]]
name = "day"
device = "gtx1080"
duration = "2 ms"
policies = ["equal", "deadline"]

[[scenario.tenant]]
name = "camera"
workload = "va"
period = "100 us"
deadline = "100 us"

[[scenario.tenant]]
name = "batch"
workload = "va"

[workload.va]
elements = 16384

[workload.copy]
footprint = "8 MiB"
"#;

fn run(folder: &Folder, flags: &str) -> (Vec<PolicyRow>, Vec<TenantRow>) {
    folder.succeeds(&format!("run m.toml --out out {flags}"));
    (table(folder), table(folder))
}

fn table<R: Row>(folder: &Folder) -> Vec<R> {
    R::from_csv(&folder.read(&format!("out/{}", R::FILE))).unwrap()
}

#[test]
fn a_scenario_gives_tables_and_a_figure_and_resumes() {
    let folder = Folder::with(SCENARIO);
    let (policies, tenants) = run(&folder, "");
    assert_eq!((policies.len(), tenants.len()), (2, 4));
    assert_eq!((tenants[0].jobs, tenants[0].missed), (20, Some(0)));
    assert!(
        tenants[2].sm_count < tenants[0].sm_count,
        "`deadline` takes less than half"
    );
    assert_eq!(policies[1].worst_missed_pct, Some(0.0));
    assert_eq!(
        policies[1].best_effort_throughput,
        Some(tenants[3].throughput)
    );
    let figure = folder.read("out/figures/policies-gtx1080-day.svg");
    assert!(figure.contains("simulated") && figure.contains("Worst latency"));

    let again = folder.succeeds("run m.toml --out out");
    assert!(!again.stderr.contains("missed"), "{}", again.stderr);
    assert_eq!(folder.succeeds("figures out").stdout, again.stdout);
    assert_eq!(folder.read("out/figures/policies-gtx1080-day.svg"), figure);
}

#[test]
fn simulating_by_job_agrees_with_simulating_every_request() {
    let folder = Folder::with(SCENARIO.replace("2 ms", "500 us"));
    let ((_, by_job), (policies, by_cycle)) = (run(&folder, ""), run(&folder, "--exact"));
    assert_eq!(policies[0].sampled, Some(false));
    for (coarse, exact) in by_job.iter().zip(&by_cycle) {
        let ratio = coarse.mean_runtime_us.unwrap() / exact.mean_runtime_us.unwrap();
        assert!((0.9..1.1).contains(&ratio), "{coarse:?} against {exact:?}");
        assert_eq!((coarse.missed, &coarse.sms), (exact.missed, &exact.sms));
    }
}

#[test]
fn recorded_jobs_queue_and_count_from_joining() {
    let folder = Folder::with(SCENARIO.replace(", \"deadline\"]", "]"));
    folder.edit(
        "m.toml",
        "period = \"100 us\"",
        "arrivals = \"a.csv\"\njoin = \"1 ms\"",
    );
    // The last is after the scenario's end.
    folder.write("a.csv", "\u{feff}time_ms\r\n0.5\r\n0.5\r\n0.5\r\n1.5\r\n");
    let (_, tenants) = run(&folder, "");
    let (camera, runtime) = (&tenants[0], tenants[0].mean_runtime_us.unwrap());
    assert_eq!(camera.jobs, 3);
    assert!((camera.max_response_us.unwrap() / runtime - 3.0).abs() < 0.01);

    folder.write("a.csv", "time_ms\n0.5\n");
    assert_eq!(
        run(&folder, "").1[0].jobs,
        1,
        "a changed file is not resumed"
    );
}

#[test]
fn an_overloaded_tenant_misses_all_and_has_no_percentiles() {
    let folder = Folder::with(SCENARIO.replace("100 us", "1 us"));
    let (policies, tenants) = run(&folder, "");
    assert_eq!(
        (tenants[0].missed, tenants[0].p99_response_us),
        (Some(2000), None)
    );
    assert!(
        policies[1]
            .refusal
            .as_ref()
            .unwrap()
            .contains("`camera` keeps its deadline only if")
    );
    let plan = folder.fgpu("plan m.toml --policy deadline");
    assert_eq!(plan.status, Some(1));
    assert!(
        plan.stdout
            .contains("It would fit there with a deadline of")
    );
}

#[test]
fn feedback_gives_away_the_sms_of_a_tenant_that_has_left() {
    let folder = Folder::with(
        SCENARIO
            .replace("\"equal\"", "\"feedback\"")
            .replace("2 ms", "100 ms"),
    );
    folder.edit("m.toml", "period =", "leave = \"1 ms\"\nperiod =");
    let (policies, tenants) = run(&folder, "");
    assert_eq!(
        [policies[0].changes, policies[1].changes],
        [Some(1), Some(0)]
    );
    assert_eq!((tenants[0].jobs, tenants[0].missed), (10, Some(0)));
}

#[test]
fn plan_draws_the_chip_and_predicts() {
    let output = Folder::with(SCENARIO).succeeds("plan m.toml --policy Equal");
    assert!(
        output.stdout.contains("AAAAA") && output.stdout.contains("0:A 1:B"),
        "{}",
        output.stdout
    );
    assert!(output.stdout.contains("times are simulated") && output.stdout.contains("0.0%"));
    assert!(!output.stdout.contains("deadline for"));
}

#[test]
fn the_misses_of_a_plan_are_those_of_its_queue_however_short_the_scenario() {
    let folder = Folder::with(SCENARIO.replace("16384", "163840"));
    folder.edit("m.toml", "period = \"100 us\"", "rate = \"5000/s\"");
    let output = folder.succeeds("plan m.toml --policy equal").stdout;
    let line = output.lines().find(|it| it.contains("camera")).unwrap();
    let mut numbers = line.trim_end_matches('%').split_whitespace().rev();
    let [missed, deadline, runtime] =
        [(); 3].map(|()| numbers.next().unwrap().parse::<f64>().unwrap());
    // Erlang's formula for an M/D/1 queue, which holds for waits of up to one runtime.
    let (per_us, wait) = (0.005, deadline - runtime);
    assert!((0.0..runtime).contains(&wait), "{output}");
    let expected = 100.0 * (1.0 - (1.0 - per_us * runtime) * (per_us * wait).exp());
    assert!((missed - expected).abs() < 1.5, "{expected} in {output}");
}

#[test]
fn a_later_command_reuses_the_predictions_of_an_earlier_one() {
    let folder = Folder::with(SCENARIO);
    let store = "out/cells";
    let predictions = || {
        let names = folder.list(store).into_iter();
        Vec::from_iter(names.filter(|name| name.contains("_predicted_")))
    };
    folder.succeeds("plan m.toml --out out");
    let saved = predictions();
    // What a later command makes of this time shows that it was read, and not simulated again.
    for name in &saved {
        let path = format!("{store}/{name}");
        let mut cell: serde_json::Value = serde_json::from_str(&folder.read(&path)).unwrap();
        cell["measurement"]["samples_ns"] = [7_777_000].into();
        folder.write(&path, cell.to_string());
    }
    let plan = folder
        .succeeds("plan m.toml --policy equal --out out")
        .stdout;
    assert!(plan.contains(" 7777 "), "{plan}");
    assert_eq!(predictions(), saved);
    let (_, tenants) = run(&folder, "");
    assert!(
        tenants[2].sm_count > 10,
        "`deadline` finds that half is too slow"
    );
}

#[test]
fn a_plan_needs_no_folder_and_claims_none() {
    let folder = Folder::with(SCENARIO);
    folder.succeeds("plan m.toml --policy equal");
    assert_eq!(folder.list("results/s-sim"), ["cells"]);
    std::fs::remove_dir_all(folder.path("results")).unwrap();
    folder.write("results", "a file of the user's");
    let plan = folder.succeeds("plan m.toml --policy equal");
    assert!(plan.stderr.contains("will not be saved"), "{}", plan.stderr);
    assert_eq!(
        folder
            .succeeds("plan m.toml --policy equal --out out")
            .stdout,
        plan.stdout
    );
    folder.write("other.toml", crate::TINY);
    folder.succeeds("run other.toml --out out");
}

#[test]
fn repeats_extend_a_run_with_intervals_and_every_job_has_a_row() {
    let folder = Folder::with(SCENARIO.replace("period =", "mean_gap ="));
    let (_, once) = run(&folder, "");
    let first: Vec<JobRow> = table(&folder);
    assert_eq!((once[0].repeats, once[0].throughput_low), (1, None));

    let progress = folder
        .succeeds("run m.toml --out out --set repeats=3")
        .stderr;
    assert!(progress.contains("9 cells: 3 reused"), "{progress}");
    let (tenants, jobs): (Vec<TenantRow>, Vec<JobRow>) = (table(&folder), table(&folder));
    let of_repeat = |repeat| Vec::from_iter(jobs.iter().filter(|it| it.repeat == repeat).cloned());
    assert_eq!(of_repeat(1), first);
    assert_ne!(of_repeat(2)[0].release_us, first[0].release_us);
    for row in &tenants {
        let own = jobs
            .iter()
            .filter(|it| (&it.policy, &it.tenant) == (&row.policy, &row.tenant));
        assert_eq!((own.clone().count(), row.repeats), (row.jobs, 3));
        let missed: Option<usize> = own.clone().map(|it| it.missed.map(usize::from)).sum();
        let longest = own.filter_map(|it| it.response_us).reduce(f64::max);
        assert_eq!((missed, longest), (row.missed, row.max_response_us));
    }
    let camera = &tenants[0];
    assert!(camera.throughput_low < Some(camera.throughput));
    assert!(camera.throughput_high > Some(camera.throughput));
}

#[test]
fn a_scenario_has_a_timeline_with_its_tenants_names() {
    let folder = Folder::with(
        SCENARIO
            .replace(", \"deadline\"]", "]")
            .replace("2 ms", "100 us"),
    );
    folder.succeeds("run m.toml --out out --timeline");
    let [name] = &folder.list("out/timelines")[..] else {
        panic!("one scenario ran under one policy");
    };
    let timeline = folder.read(&format!("out/timelines/{name}"));
    assert!(
        ["camera", "batch", "job 1"]
            .iter()
            .all(|it| timeline.contains(it))
    );
}

#[test]
fn bad_scenarios_say_what_is_wrong() {
    for (from, to, cause) in [
        ("period = \"100 us\"", "period = 100", "unit"),
        (
            "period = \"100 us\"",
            "period = \"0 us\"",
            "`period` must be from",
        ),
        ("period =", "mean_gap = \"1 ms\"\nperiod =", "only one of"),
        ("period =", "burst = \"1 ms\"\nperiod =", "go together"),
        (
            "period =",
            "join = \"2 ms\"\nperiod =",
            "not before it ends",
        ),
        ("period =", "weight = 0\nperiod =", "from 1 to 255"),
        (
            "period = \"100 us\"",
            "arrivals = \"none.csv\"",
            "cannot read none.csv",
        ),
        ("period =", "perod =", "period"),
        ("\"2 ms\"", "\"1 h\"", "the most is"),
        ("\"batch\"", "\"Camera\"", "name of an earlier one"),
        ("\"equal\"", "\"eqal\"", "equal"),
        (
            "duration",
            "predictions = \"cuda\"\nduration",
            "need `--backend cuda`",
        ),
        (
            "[workload.va]",
            "[policy.deadline]\nmargin = -1\n[workload.va]",
            "`margin`: must be",
        ),
        (
            "[workload.va]",
            "[policy.deadline]\nmargn = 1\n[workload.va]",
            "margin",
        ),
        (
            "[workload.va]",
            "[policy.mine]\n[workload.va]",
            "a new name needs",
        ),
        (
            "[workload.va]",
            "[policy.feedback]\nperiod = 1\n[workload.va]",
            "`period`",
        ),
    ] {
        let folder = Folder::with(SCENARIO);
        folder.edit("m.toml", from, to);
        let message = folder.refuses("run m.toml");
        assert!(message.contains(cause), "{to}: {message}");
    }
    assert!(
        Folder::with(crate::TINY)
            .refuses("plan m.toml")
            .contains("no [[scenario]]")
    );
}

#[test]
fn task_sets_are_screened_and_a_sample_is_simulated() {
    let workloads = &SCENARIO[SCENARIO.find("[workload").unwrap()..];
    let folder = Folder::with(format!(
        r#"name = "sets"
        [[task_sets]]
        name = "light"
        device = "gtx1080"
        sets = 21
        tenants = [2]
        utilizations = [20, 0.01]
        workloads = ["va"]
        policies = ["equal"]
        simulated = 4
        {workloads}"#
    ));
    folder.succeeds("run m.toml --out out");
    let rows: Vec<AcceptanceRow> = table(&folder);
    let counts = Vec::from_iter(
        rows.iter()
            .map(|row| (row.utilization, row.sets, row.accepted)),
    );
    assert_eq!(counts, [(0.01, 11, 11), (20.0, 10, 0)]);
    assert_eq!(rows[0].simulated + rows[1].simulated, 4);
    assert!(
        rows.iter()
            .all(|row| row.accepted_but_missed + row.rejected_but_met == 0)
    );
    assert!(
        folder
            .path("out/figures/acceptance-gtx1080-light-2.png")
            .is_file()
    );
    assert!(
        folder
            .refuses("run m.toml --backend cuda")
            .contains("need `--backend sim`")
    );
}

#[test]
fn plan_counts_a_tenant_that_shares_the_colors() {
    let worst = |colors: &str| {
        let manual = format!(
            "[policy.manual]\nsms = {{ camera = '0-9', batch = '10-19' }}\n\
             colors = {{ camera = '0', batch = '{colors}' }}\n[workload.va]"
        );
        let manifest = SCENARIO
            .replace("\"equal\"", "\"manual\"")
            .replace("[workload.va]", &manual);
        let output = Folder::with(manifest.replace("16384", "262144"))
            .succeeds("plan m.toml --policy manual");
        let line = output
            .stdout
            .lines()
            .find(|line| line.starts_with("A "))
            .unwrap();
        line.split_whitespace()
            .rev()
            .nth(2)
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    assert!(worst("0") > 1.3 * worst("1"));
}

#[test]
fn a_job_that_is_under_way_when_its_tenant_leaves_is_waited_for() {
    let folder = Folder::with(SCENARIO.replace("2 ms", "100 us"));
    folder.edit("m.toml", "period = \"100 us\"", "leave = \"99 us\"");
    folder.edit("m.toml", "\"batch\"", "\"batch\"\nleave = \"1 us\"");
    let camera = &run(&folder, "").1[0];
    assert_eq!((camera.missed, camera.unfinished), (Some(0), 0));
    assert!(camera.jobs as f64 * camera.mean_runtime_us.unwrap() >= 99.0);
}

#[test]
fn rates_leave_out_the_time_after_the_last_recorded_job() {
    let folder = Folder::with(SCENARIO.replace(", \"deadline\"]", "]"));
    folder.edit("m.toml", "period = \"100 us\"", "arrivals = \"a.csv\"");
    let with_gap = |gap_us: u32| {
        let times = String::from_iter((0..5).map(|job| format!("{}\n", job * gap_us)));
        folder.write("a.csv", format!("time_us\n{times}"));
        run(&folder, "").1
    };
    let (light, overloaded) = (with_gap(100), with_gap(1));
    assert_eq!(light[0].jobs_per_s, 10_000.0);
    assert_eq!(light[1].span_us, Some(500.0));
    let capacity = 1e6 / overloaded[0].mean_runtime_us.unwrap();
    assert!((overloaded[0].jobs_per_s / capacity - 1.0).abs() < 0.01);
}

#[test]
fn a_missing_recording_is_no_result() {
    let folder = Folder::with(SCENARIO.replacen("workload = \"va\"", "workload = \"mine\"", 1));
    let table = "[workload.mine]\nkernel = \"k.cu\"\n\
        buffer.y = { type = \"f32\", count = 32, role = \"output\" }\n\
        launch = [{ kernel = \"k\", grid = 1, block = 32, args = [\"y\"] }]\n";
    folder.write("m.toml", folder.read("m.toml") + table);
    folder.write(
        "k.cu",
        "__global__ void k(float* y) { y[threadIdx.x] = 1; }",
    );
    assert!(folder.refuses("run m.toml --out out").contains("record"));
    assert!(!folder.path("out").exists());
}

#[test]
fn rates_count_over_a_tenants_stay() {
    let with = |keys: &str| {
        let folder = Folder::with(SCENARIO.replace(", \"deadline\"]", "]"));
        folder.edit("m.toml", "period = \"100 us\"", keys);
        run(&folder, "").1.remove(0)
    };
    let light = with("period = '100 us'\njoin = '1 ms'\nleave = '1500 us'");
    assert_eq!((light.jobs_per_s, light.span_us), (10_000.0, Some(500.0)));
    let overloaded = with("period = '1 us'\nleave = '5 us'");
    let capacity = 1e6 / overloaded.mean_runtime_us.unwrap();
    assert!((overloaded.jobs_per_s / capacity - 1.0).abs() < 0.01);
}
