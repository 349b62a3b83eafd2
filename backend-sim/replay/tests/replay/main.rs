//! Replays through the crate's interface, and on the simulator.

mod any_input;
mod instructions;
mod recordings;
mod traces;

use std::collections::BTreeMap;
use std::sync::Arc;

use fgpu_core::{Op, Params, Program, Rounds, Seed, Step, Warp, WarpOps, Workload};
use fgpu_replay::{Recorder, Replay};

fn warps(program: &Program) -> Vec<Warp> {
    let mut warps = Vec::new();
    for (step, what) in program.steps.iter().enumerate() {
        let Step::Launch(launch) = what else { continue };
        for block in 0..launch.grid.count() {
            warps.extend((0..launch.warps_per_block()).map(|index| Warp { step, block, index }));
        }
    }
    warps
}

/// All that `warp` does, and in how many rounds.
fn follow(workload: &dyn Workload, warp: Warp) -> (Vec<Op>, u32) {
    let mut ops = WarpOps::default();
    let last = (0..).find(|&round| workload.accesses(warp, round, &mut ops) == Rounds::Done);
    (ops.as_slice().to_vec(), last.unwrap() + 1)
}

fn all_ops(workload: &dyn Workload) -> Vec<Vec<Op>> {
    let ops = |warp| follow(workload, warp).0;
    warps(workload.program()).into_iter().map(ops).collect()
}

fn record(program: &Program, mut act: impl FnMut(Warp, &mut WarpOps)) -> Replay {
    let provenance = BTreeMap::from([("card".into(), "none".into())]);
    let (mut recorder, mut ops) = (Recorder::new(program, provenance), WarpOps::default());
    for warp in warps(program) {
        ops.clear();
        act(warp, &mut ops);
        recorder.push(warp, ops.as_slice()).unwrap();
    }
    recorder.finish().unwrap()
}

fn record_model(workload: &dyn Workload) -> Replay {
    record(workload.program(), |warp, ops| {
        (0..).find(|&round| workload.accesses(warp, round, ops) == Rounds::Done);
    })
}

fn built_in(kind: &str, params: &[(&str, u64)]) -> Arc<dyn Workload> {
    let workloads = fgpu_workloads::registry();
    let params = params
        .iter()
        .map(|&(key, value)| (key.into(), value.into()));
    let spec = workloads.spec(kind, &Params::from_iter(params), Seed(1));
    workloads.build(&spec.unwrap()).unwrap()
}

fn saved(replay: &Replay) -> Vec<u8> {
    let mut bytes = Vec::new();
    replay.write(&mut bytes).unwrap();
    bytes
}

fn opened(bytes: &[u8]) -> fgpu_replay::Result<Replay> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Replay::open(file.path())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: fgpu_replay::Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "`{words}` is not in: {message}");
}
