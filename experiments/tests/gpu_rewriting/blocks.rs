//! A workload of one kernel of `blocks.cu`.

use fgpu_core::{
    Arg, BufferId, Bytes, Dim3, Mismatch, Outputs, ParamError, Program, Role, Rounds, Seed, Step,
    Warp, WarpOps, Workload, WorkloadKind,
};
use serde::{Deserialize, Serialize};

/// Many more blocks than an H100 holds at once, each of three warps and part of a fourth.
const GRID: Dim3 = Dim3([101, 17, 5]);
const BLOCK: Dim3 = Dim3([7, 5, 3]);

pub fn kind() -> WorkloadKind {
    WorkloadKind::new("blocks", "checks logical blocks", Blocks::new)
}

#[derive(Default, Serialize, Deserialize)]
struct Params {
    kernel: String,
}

struct Blocks {
    program: Program,
    words: BufferId,
    params: Params,
}

impl Blocks {
    fn new(params: Params, _: Seed) -> Result<Self, ParamError> {
        let mut program = Program::new(include_str!("blocks.cu"));
        let size = Bytes(4 * GRID.count() * BLOCK.count());
        let words = program.buffer("words", Role::Output, size);
        program.steps.push(Step::Fill {
            buffer: words,
            byte: 0,
        });
        let kernel = program.kernel(&params.kernel, 32, Bytes(0));
        program.launch(kernel, GRID, BLOCK, [Arg::Buffer(words)]);
        Ok(Self {
            program,
            words,
            params,
        })
    }

    fn expected(&self, index: u32) -> u32 {
        let threads = BLOCK.count() as u32;
        let (block, thread) = (index / threads, index % threads);
        let first = block * threads;
        match self.params.kernel.as_str() {
            "count_blocks" => index + GRID.0[2],
            "reverse_blocks" => first + threads - 1 - thread,
            "return_around_barrier" if block % 3 != 0 && thread % 5 != 0 => block,
            _ => 0,
        }
    }
}

impl Workload for Blocks {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, _: BufferId, _: &mut [u8]) {
        unreachable!("there is no input")
    }

    fn accesses(&self, _: Warp, _: u32, _: &mut WarpOps) -> Rounds {
        unreachable!("it is not simulated")
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        let (words, _) = outputs.get(self.words)?.as_chunks();
        let words = words.iter().copied().map(u32::from_le_bytes);
        match (0..).zip(words).find(|&(i, word)| word != self.expected(i)) {
            Some((i, word)) => Err(Mismatch(format!(
                "word {i} is {word}, not {}",
                self.expected(i)
            ))),
            None => Ok(()),
        }
    }
}
