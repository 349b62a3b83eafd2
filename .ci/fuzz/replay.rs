//! What the targets `trace` and `recording` share.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fgpu_core::{LINE_BYTES, Op, Rounds, Step, Warp, WarpOps, Workload};
use fgpu_replay::Replay;
use tempfile::TempDir;

/// A few bytes can declare millions of warps that do nothing.
const FOLLOWED_WARPS: usize = 256;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

pub fn write(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    // Some file systems flush a file that is truncated and written again.
    _ = std::fs::remove_file(&path);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// A refusal names its file. A replay stays in its buffers, and is the same once saved and opened.
pub fn assert_is_sound(outcome: fgpu_replay::Result<Replay>) {
    let replay = match outcome {
        Ok(replay) => replay,
        Err(error) => return assert_names(&error, FOLDER.path()),
    };
    let mut saved = Vec::new();
    replay.write(&mut saved).unwrap();
    let opened = Replay::open(&write("saved.fgrec", &saved)).unwrap();
    assert_eq!(opened.program(), replay.program());
    assert_eq!(follow(&opened), follow(&replay));
}

fn assert_names(error: &fgpu_replay::Error, path: &Path) {
    let message = error.to_string();
    assert!(message.starts_with(path.to_str().unwrap()), "{message}");
}

fn follow(replay: &Replay) -> Vec<Op> {
    let (program, mut ops) = (replay.program(), WarpOps::default());
    let warps = program.steps.iter().enumerate().flat_map(|(step, what)| {
        let (blocks, warps) = match what {
            Step::Launch(launch) => (launch.grid.count(), launch.warps_per_block()),
            _ => (0, 0),
        };
        (0..blocks).flat_map(move |block| (0..warps).map(move |index| Warp { step, block, index }))
    });
    for warp in warps.take(FOLLOWED_WARPS) {
        (0..).find(|&round| replay.accesses(warp, round, &mut ops) == Rounds::Done);
    }
    for op in ops.as_slice() {
        if let Op::Load(access) | Op::Store(access) = op {
            let size = program.buffers[access.buffer.index()].size;
            assert!(u64::from(access.line) * LINE_BYTES < size.0 && access.sectors != 0);
        }
    }
    ops.as_slice().to_vec()
}
