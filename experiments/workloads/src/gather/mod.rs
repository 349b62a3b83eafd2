//! Independent reads of single words at random places: many sectors, few hits in a DRAM row.

use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Unit, Warp,
    WarpOps, Workload, WorkloadKind,
};
use serde::{Deserialize, Serialize};

use crate::support::check::Output;
use crate::support::data::{generate, random_place};
use crate::support::{LANES, first_thread, limits};

const THREADS: u32 = 256;
const LOADS: u32 = 16;

pub fn kind() -> WorkloadKind {
    WorkloadKind::new("gather", "reads words at random places", Gather::new)
}

#[derive(Serialize, Deserialize)]
struct Params {
    footprint: Bytes,
    accesses: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            footprint: Bytes::mib(64),
            accesses: 1 << 20,
        }
    }
}

struct Gather {
    program: Program,
    count: u32,
    salt: u32,
    seed: Seed,
    words: BufferId,
    sums: BufferId,
}

impl Gather {
    fn new(params: Params, seed: Seed) -> Result<Self, ParamError> {
        let count = limits::footprint(params.footprint, Bytes(4))?;
        let accesses = limits::multiple("accesses", params.accesses, THREADS * LOADS, 1 << 31)?;
        let threads = accesses / LOADS;
        let salt = seed.derive("places").0 as u32;

        let mut program = Program::new(include_str!("kernel.cu"));
        let words = program.buffer("words", Role::Input, params.footprint);
        let sums = program.buffer("sums", Role::Output, Bytes(4 * u64::from(threads)));
        let kernel = program.kernel("gather_words", 32, Bytes(0));
        let args = [
            Arg::Buffer(sums),
            Arg::Buffer(words),
            Arg::U32(count),
            Arg::U32(salt),
        ];
        program.launch(kernel, threads / THREADS, THREADS, args);
        Ok(Self {
            program,
            count,
            salt,
            seed,
            words,
            sums,
        })
    }

    fn word(&self, index: u64) -> u32 {
        self.seed.at(index) as u32
    }

    /// The word that `thread` reads with its load number `load`.
    fn place(&self, thread: u64, load: u32) -> u64 {
        random_place(thread as u32 * LOADS + load, self.salt, self.count)
    }
}

impl Workload for Gather {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, _words: BufferId, bytes: &mut [u8]) {
        generate(bytes, |index| self.word(index));
    }

    /// One load instruction a round, so that a warp's requests are made as they are needed.
    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        let first = warp.block * u64::from(THREADS) + first_thread(warp);
        if round == 0 {
            ops.compute(Unit::Alu, 191);
        }
        let offsets = (first..first + LANES).map(|thread| 4 * self.place(thread, round));
        ops.gather(self.words, 4, offsets);

        let rounds = Rounds::after(round, LOADS);
        if rounds == Rounds::Done {
            ops.wait();
            ops.compute(Unit::Alu, 10);
            ops.store(self.sums, 4 * first, 4 * LANES);
        }
        rounds
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        Output::new(&self.program, outputs, self.sums)?.equals(|thread| {
            let words = (0..LOADS).map(|load| self.word(self.place(thread, load)));
            words.fold(0, u32::wrapping_add)
        })
    }
}
