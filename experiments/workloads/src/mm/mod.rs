//! Matrix multiplication in shared-memory tiles, bound by the SM.

use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Unit, Warp,
    WarpOps, Workload, WorkloadKind,
};
use serde::{Deserialize, Serialize};

use crate::support::data::generate;
use crate::support::limits;
use crate::support::product::{Factors, MAX_VALUE};

const TILE: u32 = 32;
const MAX_EXTENT: u32 = 1 << 14;
const _: () = assert!(MAX_VALUE.pow(2) as u32 * MAX_EXTENT < 1 << f32::MANTISSA_DIGITS);

pub fn kind() -> WorkloadKind {
    let about = "multiplies two f32 matrices in 32 x 32 tiles";
    WorkloadKind::new("mm", about, MatrixMultiply::new)
}

#[derive(Serialize, Deserialize)]
struct Params {
    rows: u64,
    inner: u64,
    columns: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            rows: 320,
            inner: 320,
            columns: 640,
        }
    }
}

struct MatrixMultiply {
    program: Program,
    inner: u64,
    columns: u64,
    left: BufferId,
    right: BufferId,
    product: BufferId,
    factors: Factors,
}

impl MatrixMultiply {
    fn new(params: Params, seed: Seed) -> Result<Self, ParamError> {
        let rows = limits::multiple("rows", params.rows, TILE, MAX_EXTENT)?;
        let inner = limits::multiple("inner", params.inner, TILE, MAX_EXTENT)?;
        let columns = limits::multiple("columns", params.columns, TILE, MAX_EXTENT)?;
        let size = |rows: u32, columns: u32| Bytes(4 * u64::from(rows * columns));

        let mut program = Program::new(include_str!("kernel.cu"));
        let left = program.buffer("left", Role::Input, size(rows, inner));
        let right = program.buffer("right", Role::Input, size(inner, columns));
        let product = program.buffer("product", Role::Output, size(rows, columns));
        let kernel = program.kernel("multiply_matrices", 32, Bytes::kib(8));
        let args = [
            Arg::Buffer(product),
            Arg::Buffer(left),
            Arg::Buffer(right),
            Arg::U32(inner),
            Arg::U32(columns),
        ];
        program.launch(kernel, (columns / TILE, rows / TILE), (TILE, TILE), args);
        Ok(Self {
            program,
            inner: inner.into(),
            columns: columns.into(),
            left,
            right,
            product,
            factors: Factors::new([rows, inner, columns].map(u64::from), seed),
        })
    }
}

/// What a warp does from the arrival of its part of two tiles until their product is added.
pub fn multiply_tiles(ops: &mut WarpOps) {
    ops.compute(Unit::Shared, 2);
    ops.barrier();
    // The left tile is read four elements at a time, which takes two passes of a half-warp.
    ops.compute(Unit::Shared, TILE + 2 * (TILE / 4));
    ops.compute(Unit::Alu, TILE + 3);
    ops.barrier();
}

impl Workload for MatrixMultiply {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, buffer: BufferId, bytes: &mut [u8]) {
        generate(bytes, |index| {
            self.factors.element(buffer == self.right, index) as f32
        });
    }

    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        let tile = u64::from(TILE);
        let (across, y) = (self.columns / tile, u64::from(warp.index));
        let (row, column) = (warp.block / across * tile + y, warp.block % across * tile);
        let start = u64::from(round) * tile;

        if round == 0 {
            ops.compute(Unit::Alu, 21);
        }
        ops.compute(Unit::Alu, 6);
        ops.load(self.left, 4 * (row * self.inner + start), 4 * tile);
        ops.load(
            self.right,
            4 * ((start + y) * self.columns + column),
            4 * tile,
        );
        ops.wait();
        multiply_tiles(ops);

        let rounds = Rounds::after(round, (self.inner / tile) as u32);
        if rounds == Rounds::Done {
            ops.store(self.product, 4 * (row * self.columns + column), 4 * tile);
        }
        rounds
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        self.factors
            .check::<f32>(&self.program, outputs, self.product)
    }
}
