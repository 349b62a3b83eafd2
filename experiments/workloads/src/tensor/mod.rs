//! Half-precision matrix products on the tensor cores: a neighbor that draws power.
//!
//! The operands are integers with eight random bits, so that the multipliers have work to do.
//! B is the negative of A except in its last column, where both are small, so the sums swing widely
//! within an iteration, grow slowly from one to the next, and stay exact.

use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Unit, Warp,
    WarpOps, Workload, WorkloadKind,
};
use half::f16;

use crate::support::LANES;
use crate::support::check::Output;
use crate::support::data::{generate, small_odd};
use crate::support::spin::{MAX_ITERATIONS, Params, Spin, THREADS};

const ROWS: u64 = 32;
const DEPTH: u64 = 16;
const MATRIX: u64 = ROWS * DEPTH;
const OPERAND_BYTES: u64 = 3 * MATRIX * size_of::<f16>() as u64;

/// Products of shape 16 x 16 x 16 in one of shape 32 x 32 x 16.
const TILES: u32 = 4;

const MAX_VALUE: i32 = 255;
const MAX_LAST_OF_C: i32 = 3;
const MAX_SUM: i32 = DEPTH as i32 * MAX_VALUE.pow(2) + 2 * MAX_LAST_OF_C * MAX_ITERATIONS as i32;
// Tensor cores truncate, so this keeps a bit to spare.
const _: () = assert!(MAX_SUM < 1 << (f32::MANTISSA_DIGITS - 1));

/// What the kernel writes where it has no instructions to run. Real digests are odd.
const NO_TENSOR_CORES: u32 = 0;

pub fn kind() -> WorkloadKind {
    let about = "runs f16 matrix products on the tensor cores (Volta or later)";
    WorkloadKind::new("tensor", about, Tensor::new)
}

struct Tensor {
    program: Program,
    spin: Spin,
    seed: Seed,
    operands: BufferId,
    digests: BufferId,
}

impl Tensor {
    fn new(params: Params, seed: Seed) -> Result<Self, ParamError> {
        let spin = Spin::new(&params, 1 << 30)?;

        let mut program = Program::new(include_str!("kernel.cu"));
        let operands = program.buffer("operands", Role::Input, Bytes(OPERAND_BYTES));
        let digests = program.buffer("digests", Role::Output, Bytes(4 * spin.threads() / LANES));
        let kernel = program.kernel("multiply_fragments", 92, Bytes(0));
        let args = [
            Arg::Buffer(digests),
            Arg::Buffer(operands),
            Arg::U32(spin.iterations),
        ];
        program.launch(kernel, spin.blocks, THREADS, args);
        Ok(Self {
            program,
            spin,
            seed,
            operands,
            digests,
        })
    }

    /// An element of A, B and C, which lie one after another.
    fn operand(&self, index: u64) -> i32 {
        let random = self.seed.at(index);
        match (index / MATRIX, index % DEPTH == DEPTH - 1) {
            (0, true) => small_odd(random, 1),
            (1, true) => self.operand(index - MATRIX),
            (1, false) => -self.operand(index - MATRIX),
            (_, true) => small_odd(random, MAX_LAST_OF_C),
            (_, false) => small_odd(random, MAX_VALUE),
        }
    }

    fn element(&self, row: u64, column: u64) -> i32 {
        let term = |k| {
            let (left, right) = (row * DEPTH + k, column * DEPTH + k);
            let [a, b, c] = [left, MATRIX + left, 2 * MATRIX + right].map(|i| self.operand(i));
            (a + self.spin.iterations as i32 * (a + b)) * c
        };
        (0..DEPTH).map(term).sum()
    }

    fn digest(&self) -> u32 {
        let weighted = |i: u64| {
            self.element(i / ROWS, i % ROWS)
                .wrapping_mul(2 * i as i32 + 1)
        };
        let sum = (0..ROWS * ROWS).map(weighted).fold(0, i32::wrapping_add);
        (sum as u32) << 1 | 1
    }
}

impl Workload for Tensor {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, _operands: BufferId, bytes: &mut [u8]) {
        generate(bytes, |index| {
            f16::from_f32(self.operand(index) as f32).to_bits()
        });
    }

    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        if round == 0 {
            ops.compute(Unit::Alu, 37);
            // From sm_80 on, a load takes half of each of its sectors, and another the rest.
            for _half in 0..2 {
                ops.load(self.operands, 0, OPERAND_BYTES);
            }
            ops.wait();
        }
        let (iterations, rounds) = self.spin.round(round);
        ops.compute(Unit::Tensor, 2 * TILES * iterations);
        ops.compute(Unit::Alu, 4 * iterations);
        if rounds == Rounds::Done {
            ops.compute(Unit::Tensor, TILES);
            ops.compute(Unit::Alu, 115);
            ops.compute(Unit::Shared, 5);
            let first = warp.block * u64::from(THREADS) / LANES;
            ops.store(self.digests, 4 * (first + u64::from(warp.index)), 4);
        }
        rounds
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        let digests = Output::<u32>::new(&self.program, outputs, self.digests)?;
        if digests
            .values
            .iter()
            .all(|&digest| digest == NO_TENSOR_CORES)
        {
            let cause = "no tensor cores were used: they need compute capability 7.0 or later";
            return Err(Mismatch(cause.to_owned()));
        }
        let expected = self.digest();
        digests.equals(|_| expected)
    }
}
