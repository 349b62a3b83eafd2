//! Why a tenant was slow, as a table and as timelines.

use std::fs;

use fgpu_analysis::Overview;
use insta::assert_snapshot;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::{CELLS, Experiment, Script, csv};
use crate::store::ResultDir;

fn explained(timelines: bool) -> Experiment {
    Experiment {
        timelines,
        ..Experiment::on(Script {
            explains: true,
            ..Script::default()
        })
    }
}

fn timelines(dir: &TempDir) -> Vec<std::path::PathBuf> {
    let files = fs::read_dir(dir.path().join("timelines")).unwrap();
    files.map(|file| file.unwrap().path()).collect()
}

#[test]
fn causes_leave_out_the_warm_up_and_survive_a_rerun() {
    let dir = tempdir().unwrap();
    let run = || explained(false).run(&dir).0.unwrap().1;
    let tables = run();
    assert_snapshot!(format!("{}\n{}", csv(&tables.causes), Overview(&tables)));
    assert_eq!(run(), tables);
    assert_eq!(ResultDir::new(dir.path()).tables().unwrap(), tables);
    assert!(!dir.path().join("timelines").exists());
}

#[test]
fn a_timeline_has_each_tenants_jobs_kernels_and_counters() {
    let dir = tempdir().unwrap();
    explained(true).run(&dir).0.unwrap();
    let is_meant = |path: &_| format!("{path:?}").contains("v100_2_sm_mm_va_");
    let path = timelines(&dir).into_iter().find(is_meant).unwrap();
    let trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let queued = json!({ "tlb": 0.0, "crossbar": 0.0, "l2": 20.0, "link": 0.0, "dram": 300.0, "reply": 0.0 });
    for event in [
        json!({ "ph": "M", "pid": 2000, "name": "process_name", "args": { "name": "va, interferer 1" } }),
        json!({ "ph": "M", "pid": 1000, "tid": 1002, "name": "thread_name", "args": { "name": "kernels" } }),
        json!({ "ph": "X", "pid": 1000, "tid": 1001, "name": "job 2", "ts": 400.0, "dur": 400.0 }),
        json!({ "ph": "X", "pid": 2000, "tid": 2002, "name": "va", "ts": 80.0, "dur": 80.0 }),
        json!({ "ph": "C", "pid": 1000, "name": "L2", "ts": 0.0, "args": { "GB/s": 12.8, "hit rate %": 0.0 } }),
        json!({ "ph": "C", "pid": 1000, "name": "L2", "ts": 400.0, "args": { "GB/s": 12.8, "hit rate %": 25.0 } }),
        json!({ "ph": "C", "pid": 1000, "name": "ns queued at", "ts": 0.0, "args": queued }),
    ] {
        assert!(events.contains(&event), "{event} is not in {trace:#}");
    }
}

#[test]
fn a_cell_without_its_timeline_is_run_again() {
    let dir = tempdir().unwrap();
    let runs = |timelines| explained(timelines).run(&dir).1.len();
    assert_eq!([false, true, true].map(runs), [CELLS, CELLS, 0]);
    fs::remove_file(&timelines(&dir)[0]).unwrap();
    assert_eq!([false, true].map(runs), [0, 1]);
    assert_eq!(timelines(&dir).len(), CELLS);
}
