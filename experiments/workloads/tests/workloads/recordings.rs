//! The access models through a recording's file and back.

use std::collections::BTreeMap;

use fgpu_core::{Bytes, Workload};
use fgpu_replay::{Recorder, Replay, Traffic};
use serde_json::json;

use crate::accesses::{ops_of, warps};
use crate::build;
use crate::solutions::launches;

/// The replay, and the size of its file.
fn recorded(model: &dyn Workload) -> (Replay, u64) {
    let mut recorder = Recorder::new(model.program(), BTreeMap::new());
    for warp in launches(model).flat_map(|(step, launch)| warps(step, launch)) {
        recorder.push(warp, &ops_of(model, warp)).unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    recorder.finish().unwrap().write(&file).unwrap();
    let size = file.as_file().metadata().unwrap().len();
    (Replay::open(file.path()).unwrap(), size)
}

#[test]
fn a_recording_gives_back_what_each_warp_did() {
    for (kind, params) in [
        ("mm", json!({"rows": 64, "inner": 2048, "columns": 64})),
        ("sn", json!({"elements": 4096})),
        ("cfd", json!({"cells": 2000})),
    ] {
        let model = &*build(kind, params);
        let (replay, _) = recorded(model);
        for warp in launches(model).flat_map(|(step, launch)| warps(step, launch)) {
            assert_eq!(ops_of(&replay, warp), ops_of(model, warp), "{kind}");
        }
    }
}

#[test]
fn a_streaming_kernel_of_many_warps_takes_kilobytes() {
    let (replay, size) = recorded(&*build("va", json!({"elements": 3_200_000})));
    assert!(size < 4096, "{size}");
    let traffic = Traffic {
        loaded: Bytes(2 * 16 * 3_200_000),
        stored: Bytes(16 * 3_200_000),
        footprint: Bytes(3 * 16 * 3_200_000),
    };
    assert_eq!(Traffic::of(&replay), traffic);
}
