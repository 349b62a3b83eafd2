//! Chips that break the paper's assumptions get an answer, and never a hash.

use fgpu_core::{
    Access, BackendError, Cycles, LINE_BYTES, Modules, PAGE, Probe, Reader, Seed, Trial,
};
use fgpu_sim::{Noise, SimulatedProbe};

use crate::{probe, small_chip};

/// A chip on which `change` stands between an access and the memory system.
struct Altered<F> {
    chip: SimulatedProbe,
    change: F,
}

impl<F: FnMut(Access) -> Access> Probe for Altered<F> {
    fn sm_count(&self) -> usize {
        self.chip.sm_count()
    }

    fn allocate(&mut self, count: usize) -> Result<Vec<u64>, BackendError> {
        self.chip.allocate(count)
    }

    fn counters(&mut self) -> Result<Vec<Cycles>, BackendError> {
        self.chip.counters()
    }

    fn time(&mut self, batch: &[Trial]) -> Result<Vec<Cycles>, BackendError> {
        let alter = |trial: &Trial| Trial {
            sm: trial.sm,
            access: (self.change)(trial.access.clone()),
        };
        self.chip.time(&batch.iter().map(alter).collect::<Vec<_>>())
    }

    fn contend(&mut self, readers: &[Reader], laps: u32) -> Result<f64, BackendError> {
        self.chip.contend(readers, laps)
    }
}

fn find(change: impl FnMut(Access) -> Access) -> Result<Option<Modules>, BackendError> {
    let chip = probe(&small_chip(), Noise::QUIET);
    Modules::find(&mut Altered { chip, change })
}

/// Permutes the lines of a page with multiplications, whose carries no XOR can follow.
fn scramble(address: u64) -> u64 {
    let lines = PAGE.0 / LINE_BYTES;
    let round = |line: u64, _| (line ^ line >> 7) * 0x2545 % lines;
    let line = (0..3).fold(address % PAGE.0 / LINE_BYTES, round);
    address / PAGE.0 * PAGE.0 + line * LINE_BYTES
}

#[test]
fn a_hash_that_is_not_linear_gives_no_masks() {
    let scrambled = |access| match access {
        Access::Atomic(line) => Access::Atomic(scramble(line)),
        Access::Miss(line) => Access::Miss(scramble(line)),
        Access::MissPair(a, b) => Access::MissPair(scramble(a), scramble(b)),
        Access::Reload { line, others } => Access::Reload {
            line: scramble(line),
            others: others.into_iter().map(scramble).collect(),
        },
    };
    assert_eq!(find(scrambled), Ok(None));
}

#[test]
fn an_l2_that_keeps_lines_at_random_gives_no_masks() {
    let mut draws = (0..).map(|index| Seed(1).at(index));
    let forgetful = |mut access| {
        if let Access::Reload { others, .. } = &mut access {
            others.retain(|_| draws.next().unwrap() % 2 == 0);
        }
        access
    };
    assert_eq!(find(forgetful), Ok(None));
}

#[test]
fn dram_without_row_conflicts_gives_no_masks() {
    let unhindered = |access| match access {
        Access::MissPair(first, _) => Access::Miss(first),
        other => other,
    };
    assert_eq!(find(unhindered), Ok(None));
}
