//! Matrix multiplication in shared-memory tiles, bound by the SM.

use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Unit, Warp,
    WarpOps, Workload, WorkloadKind,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::check::{Cached, Output};
use crate::support::data::{generate, small_odd};
use crate::support::limits;

const TILE: u32 = 32;
const MAX_EXTENT: u32 = 1 << 14;
const MAX_VALUE: i32 = 31;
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
    rows: u64,
    inner: u64,
    columns: u64,
    seed: Seed,
    left: BufferId,
    right: BufferId,
    product: BufferId,
    digests: Cached<Vec<i64>>,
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
            rows: rows.into(),
            inner: inner.into(),
            columns: columns.into(),
            seed,
            left,
            right,
            product,
            digests: Cached::new(),
        })
    }

    fn input(&self, buffer: BufferId, index: u64) -> i32 {
        let random = self.seed.at(2 * index + u64::from(buffer == self.right));
        small_odd(random, MAX_VALUE)
    }

    fn left(&self, row: u64, k: u64) -> i64 {
        self.input(self.left, row * self.inner + k).into()
    }

    fn right(&self, k: u64, column: u64) -> i64 {
        self.input(self.right, k * self.columns + column).into()
    }

    fn element(&self, row: u64, column: u64) -> f32 {
        let terms = (0..self.inner).map(|k| self.left(row, k) * self.right(k, column));
        terms.sum::<i64>() as f32
    }

    /// The product times `weights`, as `left * (right * weights)`: quadratic, not cubic.
    fn expected_digests(&self, weights: &[i64]) -> Vec<i64> {
        let weighted_right: Vec<i64> = (0..self.inner)
            .into_par_iter()
            .map(|k| dot(weights, |column| self.right(k, column)))
            .collect();
        (0..self.rows)
            .into_par_iter()
            .map(|row| dot(&weighted_right, |k| self.left(row, k)))
            .collect()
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

/// A dot product modulo 2^64.
fn dot(weights: &[i64], value: impl Fn(u64) -> i64) -> i64 {
    (0..).zip(weights).fold(0, |sum, (index, weight)| {
        sum.wrapping_add(weight.wrapping_mul(value(index)))
    })
}

impl Workload for MatrixMultiply {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, buffer: BufferId, bytes: &mut [u8]) {
        generate(bytes, |index| self.input(buffer, index) as f32);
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

    /// Freivalds' check, in exact arithmetic. The weights are odd, so one wrong element always
    /// changes its row's digest; only a row with a wrong digest is multiplied out.
    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        let product = Output::<f32>::new(&self.program, outputs, self.product)?;
        let seed = self.seed.derive("weights");
        let weights: Vec<i64> = (0..self.columns).map(|i| seed.at(i) as i64 | 1).collect();
        let digests = self.digests.get(|| self.expected_digests(&weights));

        let rows = product.values.par_chunks(self.columns as usize);
        let wrong_row = rows.zip(digests).position_first(|(row, &digest)| {
            row.iter().any(|&value| value as i32 as f32 != value)
                || dot(&weights, |column| row[column as usize] as i64) != digest
        });
        let Some(row) = wrong_row else { return Ok(()) };
        let row = row as u64;
        (0..self.columns).try_for_each(|column| {
            let (index, expected) = (row * self.columns + column, self.element(row, column));
            if product.values[index as usize] == expected {
                Ok(())
            } else {
                Err(product.mismatch(index, expected))
            }
        })
    }
}
