//! An Euler solver on an unstructured mesh: streams, and gathers that wait for their indices.

mod mesh;
mod reference;

use std::ops::Range;

use bytemuck::Pod;
use fgpu_core::{
    Arg, BufferId, Bytes, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Unit, Warp,
    WarpOps, Workload, WorkloadKind,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::mesh::{FACES, Mesh, Neighbor};
use self::reference::{FAR_FIELD, FIELDS, STAGES, State, surface};
use crate::support::check::{Cached, Output};
use crate::support::data::{BATCH, generate};
use crate::support::{LANES, first_thread, limits};

const THREADS: u32 = 192;

/// The most by which a field of the initial state differs from the far field.
const DISTURBANCE: f32 = 0.1;

/// Eight units in the last place of the largest field, which is below 4. Each stage starts anew from
/// the initial state and changes it by little, so the last rounding is nearly all of the error.
const TOLERANCE: f32 = 16.0 * f32::EPSILON;

pub fn kind() -> WorkloadKind {
    let about = "takes one step of the Euler equations on an unstructured mesh";
    WorkloadKind::new("cfd", about, EulerSolver::new)
}

#[derive(Serialize, Deserialize)]
struct Params {
    cells: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self { cells: 200_000 }
    }
}

struct EulerSolver {
    program: Program,
    mesh: Mesh,
    seed: Seed,
    initial: BufferId,
    surfaces: BufferId,
    neighbors: BufferId,
    normals: BufferId,
    factors: BufferId,
    fluxes: BufferId,
    states: BufferId,
    expected: Cached<Vec<State>>,
}

/// The cells of one warp.
#[derive(Clone, Copy)]
struct Span {
    first: u64,
    count: u64,
    /// The distance from one field of a cell to the next.
    pitch: u64,
}

impl Span {
    fn load(self, buffer: BufferId, fields: Range<usize>, ops: &mut WarpOps) {
        for field in fields {
            ops.load(
                buffer,
                4 * (field as u64 * self.pitch + self.first),
                4 * self.count,
            );
        }
    }

    fn store(self, buffer: BufferId, fields: usize, ops: &mut WarpOps) {
        for field in 0..fields as u64 {
            ops.store(
                buffer,
                4 * (field * self.pitch + self.first),
                4 * self.count,
            );
        }
    }

    /// The compiler asks for the other fields only when it has the density's reciprocal.
    fn load_gas(self, states: BufferId, ops: &mut WarpOps) {
        ops.compute(Unit::Alu, 9);
        self.load(states, 0..1, ops);
        ops.wait();
        ops.compute(Unit::Alu, 20);
        self.load(states, 1..FIELDS, ops);
        ops.wait();
        ops.compute(Unit::Alu, 21);
    }
}

impl EulerSolver {
    fn new(params: Params, seed: Seed) -> Result<Self, ParamError> {
        let cells = limits::within("cells", params.cells, 1..=1 << 25)?;
        let size = |fields: usize| Bytes(4 * fields as u64 * params.cells);

        let mut program = Program::new(include_str!("kernel.cu"));
        let initial = program.buffer("initial", Role::Input, size(FIELDS));
        let surfaces = program.buffer("surfaces", Role::Input, size(1));
        let neighbors = program.buffer("neighbors", Role::Input, size(FACES));
        let normals = program.buffer("normals", Role::Input, size(3 * FACES));
        let factors = program.buffer("factors", Role::Scratch, size(1));
        let fluxes = program.buffer("fluxes", Role::Scratch, size(FIELDS));
        let states = program.buffer("states", Role::Output, size(FIELDS));
        let step_factors = program.kernel("step_factors", 24, Bytes(0));
        let net_fluxes = program.kernel("net_fluxes", 48, Bytes(0));
        let advance = program.kernel("advance", 32, Bytes(0));

        let mut launch = |kernel, buffers: &[BufferId], numbers: &[f32]| {
            let mut args: Vec<Arg> = buffers.iter().copied().map(Arg::Buffer).collect();
            args.push(Arg::U32(cells));
            args.extend(numbers.iter().copied().map(Arg::F32));
            program.launch(kernel, cells.div_ceil(THREADS), THREADS, args);
        };
        let [_, far_momentum, _, _, far_energy] = FAR_FIELD;
        launch(step_factors, &[factors, initial, surfaces], &[]);
        for (latest, fraction) in [initial, states, states].into_iter().zip(STAGES) {
            launch(
                net_fluxes,
                &[fluxes, latest, neighbors, normals],
                &[far_momentum, far_energy],
            );
            launch(advance, &[states, initial, fluxes, factors], &[fraction]);
        }
        Ok(Self {
            program,
            mesh: Mesh::new(cells, seed),
            seed,
            initial,
            surfaces,
            neighbors,
            normals,
            factors,
            fluxes,
            states,
            expected: Cached::new(),
        })
    }

    fn initial_state(&self, cell: u32) -> State {
        let random = self.seed.at(cell.into()).to_le_bytes();
        std::array::from_fn(|f| FAR_FIELD[f] + f32::from(random[f] as i8) * (DISTURBANCE / 128.0))
    }

    fn step_factors(&self, span: Span, ops: &mut WarpOps) -> Rounds {
        span.load_gas(self.initial, ops);
        ops.compute(Unit::Alu, 14);
        span.load(self.surfaces, 0..1, ops);
        ops.wait();
        ops.compute(Unit::Alu, 16);
        span.store(self.factors, 1, ops);
        Rounds::Done
    }

    /// A round is one face.
    fn net_fluxes(&self, latest: BufferId, span: Span, round: u32, ops: &mut WarpOps) -> Rounds {
        let face = round as usize;
        if face == 0 {
            span.load_gas(latest, ops);
        }
        ops.compute(Unit::Alu, 8);
        span.load(self.neighbors, face..face + 1, ops);
        span.load(self.normals, 3 * face..3 * (face + 1), ops);
        ops.wait();
        ops.compute(Unit::Alu, 28);

        let (mut others, mut active) = ([0; LANES as usize], 0);
        for cell in span.first..span.first + span.count {
            if let Neighbor::Cell(other) = self.mesh.neighbor(cell as u32, face) {
                others[active] = u64::from(other);
                active += 1;
            }
        }
        // Lanes in order coalesce to the same requests, and faster.
        others[..active].sort_unstable();
        for field in 0..FIELDS as u64 {
            let offset = |other| 4 * (field * span.pitch + other);
            ops.gather(latest, 4, others[..active].iter().map(offset));
        }
        ops.wait();
        ops.compute(Unit::Alu, 98);

        let rounds = Rounds::after(round, FACES as u32);
        if rounds == Rounds::Done {
            ops.compute(Unit::Alu, 11);
            span.store(self.fluxes, FIELDS, ops);
        }
        rounds
    }

    fn advance(&self, span: Span, ops: &mut WarpOps) -> Rounds {
        ops.compute(Unit::Alu, 23);
        span.load(self.factors, 0..1, ops);
        span.load(self.initial, 0..FIELDS, ops);
        span.load(self.fluxes, 0..FIELDS, ops);
        ops.wait();
        ops.compute(Unit::Alu, 12);
        span.store(self.states, FIELDS, ops);
        Rounds::Done
    }
}

/// Stores each cell's `record`, one field after another.
fn generate_fields<T: Pod + Send, const N: usize>(
    bytes: &mut [u8],
    record: impl Fn(u32) -> [T; N] + Sync,
) {
    let values: &mut [T] = bytemuck::cast_slice_mut(bytes);
    let cells = values.len() / N;
    let mut batches: Vec<Vec<&mut [T]>> = Vec::new();
    batches.resize_with(cells.div_ceil(BATCH), Vec::new);
    for field in values.chunks_mut(cells) {
        for (batch, part) in batches.iter_mut().zip(field.chunks_mut(BATCH)) {
            batch.push(part);
        }
    }
    batches
        .into_par_iter()
        .enumerate()
        .for_each(|(batch, mut fields)| {
            for index in 0..fields[0].len() {
                let record = record((batch * BATCH + index) as u32);
                for (field, value) in fields.iter_mut().zip(record) {
                    field[index] = value;
                }
            }
        });
}

/// A neighbor as the kernel reads it.
fn encode(neighbor: Neighbor) -> i32 {
    match neighbor {
        Neighbor::Cell(cell) => cell as i32,
        Neighbor::Wall => -1,
        Neighbor::FarField => -2,
    }
}

impl Workload for EulerSolver {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, buffer: BufferId, bytes: &mut [u8]) {
        if buffer == self.initial {
            generate_fields(bytes, |cell| self.initial_state(cell));
        } else if buffer == self.surfaces {
            generate(bytes, |cell| surface(&self.mesh.normals(cell as u32)));
        } else if buffer == self.neighbors {
            generate_fields(bytes, |cell| self.mesh.neighbors(cell).map(encode));
        } else {
            generate_fields::<f32, { 3 * FACES }>(bytes, |cell| {
                bytemuck::cast(self.mesh.normals(cell))
            });
        }
    }

    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds {
        let pitch = u64::from(self.mesh.cells);
        let first = warp.block * u64::from(THREADS) + first_thread(warp);
        let count = pitch.saturating_sub(first).min(LANES);
        if count == 0 {
            ops.compute(Unit::Alu, 7);
            return Rounds::Done;
        }
        let span = Span {
            first,
            count,
            pitch,
        };
        match warp.step {
            0 => self.step_factors(span, ops),
            1 => self.net_fluxes(self.initial, span, round, ops),
            3 | 5 => self.net_fluxes(self.states, span, round, ops),
            _ => self.advance(span, ops),
        }
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        let states = Output::<f32>::new(&self.program, outputs, self.states)?;
        let solve = || reference::step(&self.mesh, |cell| self.initial_state(cell));
        let (solution, cells) = (self.expected.get(solve), self.mesh.cells as usize);
        let expected = |index: usize| solution[index % cells][index / cells].into();
        states.is_near(expected, TOLERANCE.into())
    }
}
