//! One step of a seven-point stencil: a stream in and one out, with neighbors from the caches.

use fgpu_core::{
    Arg, BufferId, Bytes, Dim3, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Unit,
    WARP_SIZE, Warp, WarpOps, Workload, WorkloadKind,
};
use serde::{Deserialize, Serialize};

use crate::support::check::Output;
use crate::support::data::{generate, small_odd};
use crate::support::{LANES, limits};

/// What one block covers along x, y and z.
const BLOCK: [u32; 3] = [WARP_SIZE, 8, 16];
const MAX_EXTENT: u32 = 1 << 14;
const MAX_POINTS: u64 = 1 << 30;

pub fn kind() -> WorkloadKind {
    let about = "takes a finite-difference step of the heat equation in 3-D";
    WorkloadKind::new("stencil", about, Stencil::new)
}

#[derive(Serialize, Deserialize)]
struct Params {
    width: u64,
    height: u64,
    depth: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            width: 256,
            height: 256,
            depth: 128,
        }
    }
}

struct Stencil {
    program: Program,
    extents: [u64; 3],
    seed: Seed,
    field: BufferId,
    next: BufferId,
}

impl Stencil {
    fn new(params: Params, seed: Seed) -> Result<Self, ParamError> {
        let width = limits::multiple("width", params.width, BLOCK[0], MAX_EXTENT)?;
        let height = limits::multiple("height", params.height, BLOCK[1], MAX_EXTENT)?;
        let depth = limits::multiple("depth", params.depth, BLOCK[2], MAX_EXTENT)?;
        let points = params.width * params.height * params.depth;
        if points > MAX_POINTS {
            let reason = format!("gives {points} points, and the most are {MAX_POINTS}");
            return Err(ParamError::new("depth", reason));
        }

        let mut program = Program::new(include_str!("kernel.cu"));
        let field = program.buffer("field", Role::Input, Bytes(4 * points));
        let next = program.buffer("next", Role::Output, Bytes(4 * points));
        let kernel = program.kernel("step_heat", 28, Bytes(0));
        let grid = Dim3([width / BLOCK[0], height / BLOCK[1], depth / BLOCK[2]]);
        let args = [
            Arg::Buffer(next),
            Arg::Buffer(field),
            Arg::U32(width),
            Arg::U32(height),
            Arg::U32(depth),
        ];
        program.launch(kernel, grid, (BLOCK[0], BLOCK[1]), args);
        Ok(Self {
            program,
            extents: [params.width, params.height, params.depth],
            seed,
            field,
            next,
        })
    }

    /// Small integers, so that a step is exact in any order.
    fn value(&self, index: u64) -> f32 {
        small_odd(self.seed.at(index), 1023) as f32
    }

    /// The points before and after one along `axis`. At a wall a point is its own neighbor.
    fn neighbors(&self, index: u64, axis: usize) -> [u64; 2] {
        let (stride, extent) = (
            self.extents[..axis].iter().product::<u64>(),
            self.extents[axis],
        );
        let along = index / stride % extent;
        [
            index - stride * u64::from(along > 0),
            index + stride * u64::from(along + 1 < extent),
        ]
    }
}

impl Workload for Stencil {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, _field: BufferId, bytes: &mut [u8]) {
        generate(bytes, |index| self.value(index));
    }

    /// A plane a round.
    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        let ([width, height, _], [_, rows, planes]) = (self.extents, BLOCK.map(u64::from));
        let (across, down) = (width / LANES, height / rows);
        let y = warp.block / across % down * rows + u64::from(warp.index);
        let z = warp.block / (across * down) * planes + u64::from(round);
        let first = (z * height + y) * width + warp.block % across * LANES;
        let last = first + LANES - 1;
        let load_row = |ops: &mut WarpOps, start: u64| ops.load(self.field, 4 * start, 4 * LANES);

        let [below, above] = self.neighbors(first, 2);
        if round == 0 {
            ops.compute(Unit::Alu, 45);
            load_row(ops, below);
            load_row(ops, first);
        }
        ops.compute(Unit::Alu, 14);
        load_row(ops, above);
        for (start, end) in self
            .neighbors(first, 0)
            .into_iter()
            .zip(self.neighbors(last, 0))
        {
            ops.load(self.field, 4 * start, 4 * (end + 1 - start));
        }
        self.neighbors(first, 1)
            .into_iter()
            .for_each(|start| load_row(ops, start));
        ops.wait();
        ops.compute(Unit::Alu, 12);
        ops.store(self.next, 4 * first, 4 * LANES);
        Rounds::after(round, BLOCK[2])
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        Output::new(&self.program, outputs, self.next)?.equals(|index| {
            let here = self.value(index);
            let neighbors = (0..3).flat_map(|axis| self.neighbors(index, axis));
            here + neighbors.map(|other| self.value(other) - here).sum::<f32>() / 8.0
        })
    }
}
