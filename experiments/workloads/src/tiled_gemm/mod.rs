//! DGEMM as a task runtime issues it: a small launch for each pair of tiles. The tasks of one tile
//! of the product depend on each other, and those of different tiles may overlap.

use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Submission,
    Unit, Warp, WarpOps, Workload, WorkloadKind,
};
use serde::{Deserialize, Serialize};

use crate::support::data::generate;
use crate::support::limits;
use crate::support::product::Factors;

const BLOCK: u32 = 16;
const MAX_SIZE: u32 = 1 << 14;
/// A job has the cube of this many launches at most.
const MAX_TILES: u32 = 32;
const MAX_STREAMS: u32 = 32;
const ELEMENT: u64 = size_of::<f64>() as u64;

pub fn kind() -> WorkloadKind {
    let about = "multiplies two f64 matrices as many small tasks, on streams or in a graph";
    WorkloadKind::new("tiled-gemm", about, TiledGemm::new)
}

#[derive(Serialize, Deserialize)]
struct Params {
    size: u64,
    tile: u64,
    streams: u64,
    graph: bool,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            size: 1024,
            tile: 256,
            streams: 4,
            graph: true,
        }
    }
}

struct TiledGemm {
    program: Program,
    size: u64,
    tile: u64,
    /// By step, the first row, column and inner index of its tiles.
    tasks: Vec<[u64; 3]>,
    factors: Factors,
    left: BufferId,
    right: BufferId,
    product: BufferId,
}

impl TiledGemm {
    fn new(params: Params, seed: Seed) -> Result<Self, ParamError> {
        let tile = limits::multiple("tile", params.tile, BLOCK, MAX_SIZE)?;
        let size = limits::multiple("size", params.size, tile, MAX_SIZE.min(MAX_TILES * tile))?;
        let streams = limits::within("streams", params.streams, 1..=MAX_STREAMS)?;
        let bytes = Bytes(ELEMENT * u64::from(size * size));

        let mut program = Program::new(include_str!("kernel.cu"));
        program.submission = Some(if params.graph {
            Submission::Graph
        } else {
            Submission::Stream
        });
        let left = program.buffer("left", Role::Input, bytes);
        let right = program.buffer("right", Role::Input, bytes);
        let product = program.buffer("product", Role::Output, bytes);
        let kernel = program.kernel("multiply_tile", 32, Bytes::kib(4));
        let (tiles, blocks, mut tasks) = (size / tile, tile / BLOCK, Vec::new());
        for inner in (0..size).step_by(tile as usize) {
            for place in 0..tiles * tiles {
                let task = [place / tiles * tile, place % tiles * tile, inner];
                let numbers = [size, task[0], task[1], inner, tile].map(Arg::U32);
                let args = [&[product, left, right].map(Arg::Buffer)[..], &numbers].concat();
                // A tile keeps to one stream, which orders its tasks.
                let stream = (place % streams) as u8;
                program.launch_on(stream, kernel, (blocks, blocks), (BLOCK, BLOCK), args);
                tasks.push(task.map(u64::from));
            }
        }
        let size = u64::from(size);
        Ok(Self {
            program,
            size,
            tile: tile.into(),
            tasks,
            factors: Factors::new([size; 3], seed),
            left,
            right,
            product,
        })
    }

    /// A warp covers two rows of a block.
    fn rows_at(&self, row: u64, column: u64) -> [u64; 2] {
        [row, row + 1].map(|row| ELEMENT * (row * self.size + column))
    }
}

impl Workload for TiledGemm {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, buffer: BufferId, bytes: &mut [u8]) {
        generate(bytes, |index| {
            f64::from(self.factors.element(buffer == self.right, index))
        });
    }

    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        let (block, [first_row, first_column, inner]) = (u64::from(BLOCK), self.tasks[warp.step]);
        let (across, y, width) = (
            self.tile / block,
            2 * u64::from(warp.index),
            ELEMENT * block,
        );
        let row = first_row + warp.block / across * block + y;
        let column = first_column + warp.block % across * block;
        let start = inner + u64::from(round) * block;

        if round == 0 {
            ops.compute(Unit::Alu, 24);
            for offset in self.rows_at(row, column).into_iter().filter(|_| inner > 0) {
                ops.load(self.product, offset, width);
            }
        }
        ops.compute(Unit::Alu, 8);
        for (left, right) in self
            .rows_at(row, start)
            .into_iter()
            .zip(self.rows_at(start + y, column))
        {
            ops.load(self.left, left, width);
            ops.load(self.right, right, width);
        }
        ops.wait();
        // A warp's doubles take two passes to store. The right block is read an element at a time
        // in one pass, and the left one two at a time in two.
        ops.compute(Unit::Shared, 4);
        ops.barrier();
        ops.compute(Unit::Shared, 2 * BLOCK);
        ops.compute(Unit::Double, BLOCK);
        ops.barrier();

        let rounds = Rounds::after(round, across as u32);
        if rounds == Rounds::Done {
            for offset in self.rows_at(row, column) {
                ops.store(self.product, offset, width);
            }
        }
        rounds
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        self.factors
            .check::<f64>(&self.program, outputs, self.product)
    }
}
