//! A tenant that is set by its footprint, its pattern of access and its arithmetic intensity.

use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Unit, Warp,
    WarpOps, Workload, WorkloadKind, find_name,
};
use serde::{Deserialize, Serialize};

use crate::support::check::Output;
use crate::support::data::{generate, random_place};
use crate::support::sweep::{self, Sweep, THREADS};
use crate::support::{LANES, first_thread};

const LOADS: u32 = 8;
const ELEMENT_BYTES: u64 = size_of::<[f32; 4]>() as u64;
/// The elements in a row of the matrix whose columns [`Pattern::Strided`] follows.
const COLUMNS: u32 = 256;
/// One multiply-add on a word of four bytes.
const INTENSITY_OF_A_STEP: f64 = 0.5;
const MAX_INTENSITY: f64 = 1024.0;
/// Keeps a job within seconds on the smallest partition.
const MAX_OPERATIONS: f64 = (1_u64 << 42) as f64;
const _: () = assert!(LOADS as u64 * LANES * ELEMENT_BYTES == sweep::WARP_BYTES);

pub fn kind() -> WorkloadKind {
    let about = "reads a footprint in a pattern, and computes as much as it is told";
    WorkloadKind::new("synthetic", about, Synthetic::new)
}

#[derive(Serialize, Deserialize)]
struct Params {
    #[serde(flatten)]
    sweep: sweep::Params,
    pattern: String,
    /// Floating-point operations for each byte that is loaded.
    intensity: f64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            sweep: sweep::Params::default(),
            pattern: "sequential".into(),
            intensity: 1.0,
        }
    }
}

#[derive(Clone, Copy)]
enum Pattern {
    Sequential,
    Strided,
    Random,
}

const PATTERNS: [(&str, Pattern); 3] = [
    ("sequential", Pattern::Sequential),
    ("strided", Pattern::Strided),
    ("random", Pattern::Random),
];

struct Synthetic {
    program: Program,
    sweep: Sweep,
    pattern: Pattern,
    count: u32,
    steps: u32,
    salt: u32,
    seed: Seed,
    elements: BufferId,
    sums: BufferId,
}

/// How many multiply-adds each word takes.
fn steps(intensity: f64, traffic: u64) -> Result<u32, ParamError> {
    let steps = intensity / INTENSITY_OF_A_STEP;
    let most = MAX_INTENSITY.min((MAX_OPERATIONS / traffic as f64).floor());
    if (0.0..=most).contains(&intensity) && steps.fract() == 0.0 {
        return Ok(steps as u32);
    }
    let reason =
        format!("must be a multiple of {INTENSITY_OF_A_STEP} from 0 to {most}, not {intensity}");
    Err(ParamError::new("intensity", reason))
}

impl Synthetic {
    fn new(params: Params, seed: Seed) -> Result<Self, ParamError> {
        let sweep = Sweep::new(&params.sweep, 1)?;
        let (name, pattern) = find_name(
            "pattern",
            &params.pattern,
            PATTERNS.map(|named| (named.0, named)),
        )
        .map_err(|unknown| ParamError::new("pattern", unknown))?;
        let size = sweep.buffer_size();
        let steps = steps(params.intensity, size.0 * u64::from(sweep.passes))?;
        let (count, salt) = (
            (size.0 / ELEMENT_BYTES) as u32,
            seed.derive("places").0 as u32,
        );

        let mut program = Program::new(include_str!("kernel.cu"));
        let elements = program.buffer("elements", Role::Input, size);
        let sums = program.buffer("sums", Role::Output, Bytes(4 * u64::from(count / LOADS)));
        let kernel = program.kernel(&format!("mix_{name}"), 40, Bytes(0));
        let args = [
            Arg::Buffer(sums),
            Arg::Buffer(elements),
            Arg::U32(count),
            Arg::U32(salt),
            Arg::U32(steps),
            Arg::F32(1.0),
        ];
        program.launch(kernel, sweep.grid(), THREADS, args);
        Ok(Self {
            program,
            sweep,
            pattern,
            count,
            steps,
            salt,
            seed,
            elements,
            sums,
        })
    }

    /// Small integers, so that every step and sum is exact.
    fn element(&self, index: u64) -> [f32; 4] {
        (self.seed.at(index) as u32).to_le_bytes().map(f32::from)
    }

    /// The element that a thread of a pass reads with its load number `load`.
    fn place(&self, thread: u64, load: u32) -> u64 {
        let thread = thread as u32;
        let access = (thread / THREADS * LOADS + load) * THREADS + thread % THREADS;
        let rows = self.count / COLUMNS;
        match self.pattern {
            Pattern::Sequential => access.into(),
            Pattern::Strided => (access % rows * COLUMNS + access / rows).into(),
            Pattern::Random => random_place(access, self.salt, self.count),
        }
    }
}

impl Workload for Synthetic {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, _elements: BufferId, bytes: &mut [u8]) {
        generate(bytes, |index| self.element(index));
    }

    /// One load instruction a round, so that a warp's requests are made as they are needed.
    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        let block = warp.block % u64::from(self.sweep.grid().0[0]);
        let first = block * u64::from(THREADS) + first_thread(warp);
        let offset = |thread| ELEMENT_BYTES * self.place(thread, round);
        if round == 0 {
            let instructions = match self.pattern {
                Pattern::Sequential => 22,
                Pattern::Strided => 133,
                Pattern::Random => 100,
            };
            ops.compute(Unit::Alu, instructions);
        }
        match self.pattern {
            Pattern::Sequential => ops.load(self.elements, offset(first), ELEMENT_BYTES * LANES),
            _ => ops.gather(
                self.elements,
                ELEMENT_BYTES,
                (first..first + LANES).map(offset),
            ),
        }

        let rounds = Rounds::after(round, LOADS);
        if rounds == Rounds::Done {
            ops.wait();
            ops.compute(Unit::Alu, 36 * (self.steps + 1));
            ops.store(self.sums, 4 * first, 4 * LANES);
        }
        rounds
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        Output::new(&self.program, outputs, self.sums)?.equals(|thread| {
            let words = (0..LOADS).flat_map(|load| self.element(self.place(thread, load)));
            words.map(|word| word + self.steps as f32).sum::<f32>()
        })
    }
}
