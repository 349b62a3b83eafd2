//! Traces of arrivals, in the forms in which they are published.

use fgpu_analysis::{JobRow, Row, TenantRow};

use crate::Folder;

const MANIFEST: &str = r#"name = "trace"
workload.va.elements = 4096

[[scenario]]
name = "s"
device = "gtx1080"
duration = "20 ms"
policies = ["equal"]

[[scenario.tenant]]
workload = "va"
deadline = "1 ms"
"#;

fn folder(keys: &str, (file, contents): (&str, &str)) -> Folder {
    let folder = Folder::with(format!("{MANIFEST}{keys}"));
    folder.write(file, contents);
    folder
}

/// In microseconds.
fn releases(keys: &str, file: (&str, &str)) -> Vec<f64> {
    let folder = folder(keys, file);
    folder.succeeds("run m.toml --out out");
    let jobs = JobRow::from_csv(&folder.read("out/scenario-jobs.csv")).unwrap();
    jobs.iter().map(|job| job.release_us).collect()
}

const TIMES: (&str, &str) = ("t.json", "[1000, 1001, 1003, 1006]");
const IN_MS: &str = "arrivals = { file = 't.json', unit = 'ms'";

#[test]
fn every_published_form_gives_the_same_jobs_from_the_first() {
    let dates = "TIMESTAMP,ContextTokens\n2023-11-16 23:59:59.9990000,4808\n\
        2023-11-17 00:00:00.0000000,3180\n2023-11-17 00:00:00.0025000,110\n";
    let seconds =
        "Timestamp,Model,Log Type\r\n5,A,API log\r\n5.001,A,API log\r\n5.0035,B,API log\r\n";
    let lines =
        "{\"timestamp\": 27, \"ids\": [0, 1]}\n{\"timestamp\": 28}\n\n{\"timestamp\": 30.5}\n";
    for (keys, file) in [
        ("{ file = 't.csv', column = 'TIMESTAMP' }", ("t.csv", dates)),
        (
            "{ file = 't.csv', column = 'Timestamp', unit = 's' }",
            ("t.csv", seconds),
        ),
        ("{ file = 't.csv' }", ("t.csv", "time_us\n3507\n7\n1007\n")),
        ("'t.jsonl'", ("t.jsonl", lines)),
        (
            "{ file = 't.jsonl', column = 'timestamp', unit = 'ms' }",
            ("t.jsonl", lines),
        ),
        (
            "{ file = 't.json', unit = 'ms' }",
            ("t.json", "\u{feff}[10, 11, 13.5]"),
        ),
        (
            "{ file = 't.json', gaps = true, unit = 's' }",
            ("t.json", "[0.001, 2.5e-3]"),
        ),
    ] {
        assert_eq!(
            releases(&format!("arrivals = {keys}"), file),
            [0.0, 1000.0, 3500.0],
            "{keys}"
        );
    }
    assert_eq!(
        releases("arrivals = 't.csv'", ("t.csv", "time_us\n7\n")),
        [7.0]
    );
}

#[test]
fn a_trace_is_cut_then_scaled_then_looped() {
    let played = |keys: &str| releases(&format!("{IN_MS}{keys}"), TIMES);
    let doubled = [0.0, 500.0, 1500.0, 3000.0];
    assert_eq!(played(", rate = '1000/s' }"), doubled);
    assert_eq!(played(" }\nrate = 1000"), doubled);
    assert_eq!(played(", from = '1 ms', to = '6 ms' }"), [0.0, 2000.0]);
    let looped = played(", from = '1 ms', rate = '200/s', loop = true }");
    assert_eq!(looped, [0.0, 4000.0, 10_000.0, 15_000.0, 19_000.0]);
}

#[test]
fn a_rate_is_an_axis_and_scales_any_arrivals() {
    let offered = |keys: &str, axis: &str| {
        let folder = folder(keys, TIMES);
        folder.succeeds(&format!(
            "run m.toml --out out --axis scenario.tenant.va.{axis}=500/s,2000/s"
        ));
        let rows = TenantRow::from_csv(&folder.read("out/tenants.csv")).unwrap();
        Vec::from_iter(rows.iter().map(|row| row.offered_per_s.unwrap()))
    };
    assert_eq!(offered("period = '7 ms'", "rate"), [500.0, 2000.0]);
    assert_eq!(
        offered(&format!("{IN_MS}, loop = true }}"), "arrivals.rate"),
        [550.0, 2000.0]
    );
}

#[test]
fn what_could_be_misread_is_refused() {
    for (keys, contents, cause) in [
        ("arrivals = 't.json'".into(), "[1, 2]", "needs their `unit`"),
        (format!("{IN_MS} }}"), "[]", "it has no times"),
        (format!("{IN_MS} }}"), "[1, null]", "at time number 2"),
        (format!("{IN_MS} }}"), "[1, -2]", "is no time"),
        (format!("{IN_MS} }}"), "[[1, 2]]", "no further lists"),
        (format!("{IN_MS} }}"), "[1, 2", "no JSON"),
        (format!("{IN_MS} }}"), "{\"t\": 1}", "`timestamp`"),
        (
            format!("{IN_MS}, from = '1 s' }}"),
            "[1, 2]",
            "no job between",
        ),
        (
            format!("{IN_MS}, loop = true }}"),
            "[1, 1]",
            "two different times",
        ),
        (
            format!("{IN_MS}, rate = '5/s' }}"),
            "[1]",
            "two different times",
        ),
        (
            format!("{IN_MS}, rate = '5/s' }}\nrate = '6/s'"),
            "[1, 2]",
            "give one of them",
        ),
        (
            format!("{IN_MS}, rate = '0/s' }}"),
            "[1, 2]",
            "a rate is written like",
        ),
        (format!("{IN_MS}, colum = 't' }}"), "[1, 2]", "colum"),
        ("percentile = 0.99".into(), "", "percentile"),
    ] {
        let message = folder(&keys, ("t.json", contents)).refuses("run m.toml");
        assert!(message.contains(cause), "{keys} on {contents}: {message}");
    }
}
