//! Sorts a job's steps into kinds, by looking at a few blocks of each.

use std::collections::HashSet;
use std::mem::discriminant;

use fgpu_core::{BufferId, Op, Profile, SmProfile, Step, Warp, WarpOps, Workload};

use crate::grid::{Grid, Room, accesses};

const BLOCKS_SEEN: u64 = 12;
/// A warp that goes on for longer is not followed to its end.
const MOST_ROUNDS: u32 = 1 << 16;
/// A block is like the mean if its work differs by no more than this part.
const LIKENESS: f64 = 0.25;

/// How many times longer than a lone miss one is taken to be beside busy neighbors.
const LOADED: f64 = 3.0;

/// What a block does.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub ops: f64,
    requests: f64,
    stores: f64,
    /// How many different lines the requests are for.
    pub lines: f64,
    instructions: f64,
    waits: f64,
}

impl Work {
    fn is_like(self, other: Self) -> bool {
        let mut pairs = self.amounts().into_iter().zip(other.amounts());
        pairs.all(|(a, b)| (a - b).abs() <= LIKENESS * a.max(b))
    }

    fn amounts(self) -> [f64; 3] {
        [self.ops, self.requests, self.instructions]
    }

    fn add(&mut self, other: Self, weight: f64) {
        self.ops += other.ops * weight;
        self.requests += other.requests * weight;
        self.lines += other.lines * weight;
        self.stores += other.stores * weight;
        self.waits += other.waits * weight;
        self.instructions += other.instructions * weight;
    }
}

/// How many rounds the warps have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounds {
    Same(u32),
    Various,
}

/// Launches of one kernel on one grid, whose blocks do about the same.
pub(super) struct Kind {
    pub steps: Vec<usize>,
    pub grid: Grid,
    /// The mean of the blocks that were seen.
    pub work: Work,
    pub rounds: Rounds,
    /// The most that a round did, over the mean of its warp's rounds.
    pub heaviest_round: f64,
    /// Whether those were alike, so that some can stand for all.
    pub is_even: bool,
}

impl Kind {
    fn all_blocks(&self) -> f64 {
        self.grid.blocks as f64 * self.steps.len() as f64
    }

    /// How many of its blocks `sms` SMs hold at once.
    pub fn wave(&self, sm: &SmProfile, sms: usize) -> u64 {
        self.grid.block.fits_in(Room::of_sm(sm)) * sms as u64
    }
}

pub(crate) struct Survey {
    pub(super) kinds: Vec<Kind>,
}

impl Survey {
    pub fn of(workload: &dyn Workload) -> Self {
        let steps = &workload.program().steps;
        let mut kinds: Vec<Kind> = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let own = kind_of(workload, index);
            let is_same = |kind: &&mut Kind| {
                (kind.is_even && own.is_even)
                    && runs_same_code(&steps[kind.steps[0]], step)
                    && (kind.grid, kind.rounds) == (own.grid, own.rounds)
                    && kind.work.is_like(own.work)
            };
            match kinds.iter_mut().find(is_same) {
                Some(kind) => kind.steps.push(index),
                None => kinds.push(own),
            }
        }
        Self { kinds }
    }

    /// The kind that makes the most requests.
    pub(super) fn heaviest(&self) -> Option<&Kind> {
        let requests = |kind: &Kind| kind.work.requests * kind.all_blocks();
        (self.kinds.iter()).max_by(|a, b| requests(a).total_cmp(&requests(b)))
    }

    /// Operations of all warps of a job.
    pub fn ops(&self) -> f64 {
        self.total(|work| work.ops)
    }

    pub fn requests(&self) -> f64 {
        self.total(|work| work.requests)
    }

    /// No fewer than the different lines that a job touches.
    pub fn lines(&self) -> f64 {
        self.total(|work| work.lines)
    }

    pub fn stores(&self) -> f64 {
        self.total(|work| work.stores)
    }

    /// A rough time for a job on `sms` SMs that is bound by instructions and latency.
    pub fn cycles(&self, profile: &Profile, sms: usize) -> f64 {
        let of_kind = |kind: &Kind| {
            let (blocks, work) = (kind.grid.blocks as f64, kind.work);
            let waves = kind.grid.blocks.div_ceil(kind.wave(&profile.sm, sms)) as f64;
            let waits = waves * work.waits / kind.grid.block.warps as f64;
            let computing = blocks * work.instructions / profile.sm.issue_rate / sms as f64;
            (waits * LOADED * profile.dram.latency.0 as f64 + computing) * kind.steps.len() as f64
        };
        self.kinds.iter().map(of_kind).sum()
    }

    fn total(&self, part: fn(Work) -> f64) -> f64 {
        (self
            .kinds
            .iter()
            .map(|kind| part(kind.work) * kind.all_blocks()))
        .sum()
    }
}

fn runs_same_code(a: &Step, b: &Step) -> bool {
    match (a, b) {
        (Step::Launch(a), Step::Launch(b)) => a.kernel == b.kernel,
        _ => discriminant(a) == discriminant(b),
    }
}

fn kind_of(workload: &dyn Workload, step: usize) -> Kind {
    let program = workload.program();
    let grid = Grid::of(program, &program.steps[step]);
    let examine = |block| Block::examine(workload, step, block, grid.block.warps as u32);
    // The blocks at the ends are often partial or at a border, so they need only be no longer than
    // the others.
    let others = (grid.blocks - 1).max(1);
    let (count, ends) = (others.min(BLOCKS_SEEN), [0, grid.blocks - 1].map(examine));
    let place = |nth| u128::from(others) * u128::from(2 * nth + 1) / u128::from(2 * count);
    let seen: Vec<Block> = (0..count).map(|nth| examine(place(nth) as u64)).collect();

    let mut mean = Work::default();
    (seen.iter()).for_each(|block| mean.add(block.work, 1.0 / count as f64));
    let mut rounds: Vec<_> = seen.iter().flat_map(|block| &block.rounds).collect();
    rounds.dedup();
    let ends_by = |most| {
        let mut rounds = ends.iter().flat_map(|end| &end.rounds);
        rounds.all(|own| own.is_some_and(|own| own <= most))
    };
    let is_partial = |work: Work| work.ops <= mean.ops && work.instructions <= mean.instructions;
    Kind {
        steps: vec![step],
        grid,
        work: mean,
        rounds: match rounds[..] {
            [&Some(count)] if ends_by(count) => Rounds::Same(count),
            _ => Rounds::Various,
        },
        heaviest_round: seen
            .iter()
            .map(|block| block.heaviest_round)
            .fold(1.0, f64::max),
        is_even: rounds.iter().all(|count| count.is_some())
            && seen.iter().all(|block| block.work.is_like(mean))
            && ends
                .iter()
                .all(|end| is_partial(end.work) || end.work.is_like(mean)),
    }
}

#[derive(Default)]
struct Block {
    work: Work,
    /// By warp, if they end.
    rounds: Vec<Option<u32>>,
    heaviest_round: f64,
}

impl Block {
    fn examine(workload: &dyn Workload, step: usize, block: u64, warps: u32) -> Self {
        let (mut own, mut ops, mut lines) = (Self::default(), WarpOps::default(), HashSet::new());
        for index in 0..warps {
            let (mut total, mut most) = (Work::default(), [0.0_f64; 3]);
            let rounds = (1..=MOST_ROUNDS).find(|count| {
                ops.clear();
                let next = accesses(workload, Warp { step, block, index }, count - 1, &mut ops);
                let round = work_of(ops.as_slice(), &mut lines);
                total.add(round, 1.0);
                most = std::array::from_fn(|part| most[part].max(round.amounts()[part]));
                next == fgpu_core::Rounds::Done
            });
            let count = f64::from(rounds.unwrap_or(MOST_ROUNDS));
            let ratios = (most.into_iter().zip(total.amounts()))
                .map(|(most, all)| most / (all / count).max(1.0));
            own.heaviest_round = ratios.fold(own.heaviest_round, f64::max);
            own.work.add(total, 1.0);
            own.rounds.push(rounds);
        }
        own
    }
}

fn work_of(ops: &[Op], lines: &mut HashSet<(BufferId, u32)>) -> Work {
    let mut work = Work {
        ops: ops.len() as f64,
        ..Work::default()
    };
    for op in ops {
        match *op {
            Op::Load(access) | Op::Store(access) => {
                work.requests += 1.0;
                work.stores += f64::from(matches!(op, Op::Store(_)));
                work.lines += f64::from(lines.insert((access.buffer, access.line)));
            }
            Op::Compute(_, instructions) => work.instructions += f64::from(instructions),
            Op::Wait => work.waits += 1.0,
            Op::Barrier => {}
        }
    }
    work
}
