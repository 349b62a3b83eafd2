//! The instructions with which a rewritten kernel finds its colors, as `docs/internals/rewriting.md` counts
//! them.

use std::sync::Arc;

use fgpu_core::{LINE_BYTES, Op, SECTOR_BYTES, Unit, Workload};

use crate::cache::count;
use crate::transform::transform;

/// The most sectors that one instruction covers if its lanes are neighbors: 16 bytes a lane.
const SECTORS_PER_INSTRUCTION: u32 = 16;
/// Integer instructions have half the ALU's rate on every card that colors so (CUDA guide).
const TURNS_PER_INSTRUCTION: u32 = 2;

/// What an access costs a tenant that has `own` of a card's `colors`: four instructions to choose
/// between two arenas, and two more each time that they double.
pub(crate) fn instructions(own: usize, colors: usize) -> u32 {
    match (colors / own.max(1)).ilog2() {
        0 => 0,
        bits => 2 + 2 * bits,
    }
}

/// `workload` with so many `instructions` for each access instruction.
///
/// An access model has requests, and not the instructions that made them. So successive requests
/// of one kind to one buffer count as the fewest instructions that could make them, if lanes that
/// fill whole lines ascend.
pub(crate) fn add(workload: &Arc<dyn Workload>, instructions: u32) -> Arc<dyn Workload> {
    let edit = move |_, _, ops: &mut Vec<Op>| {
        let mut end = ops.len();
        while end > 0 {
            let start = ops[..end]
                .iter()
                .rposition(|op| !matches!(op, Op::Load(_) | Op::Store(_)));
            let start = start.map_or(0, |other| other + 1);
            let accesses = fewest_instructions(&ops[start..end]);
            if accesses > 0 {
                let turns = accesses * instructions * TURNS_PER_INSTRUCTION;
                ops.insert(start, Op::Compute(Unit::Alu, turns));
            }
            end = start.saturating_sub(1);
        }
    };
    transform(workload, workload.program().clone(), |_, warp| warp, edit)
}

fn fewest_instructions(requests: &[Op]) -> u32 {
    let (mut instructions, mut sectors) = (0, 0_u32);
    let (mut last_kind, mut last_whole) = (None, None);
    for op in requests {
        let (Op::Load(request) | Op::Store(request)) = op else {
            continue;
        };
        let kind = Some((matches!(op, Op::Store(_)), request.buffer));
        let is_whole = u64::from(count(request.sectors)) * SECTOR_BYTES == LINE_BYTES;
        let whole = is_whole.then_some(request.line);
        if kind != last_kind || is_whole && whole <= last_whole {
            instructions += std::mem::take(&mut sectors).div_ceil(SECTORS_PER_INSTRUCTION);
            last_whole = None;
        }
        (last_kind, last_whole) = (kind, whole.or(last_whole));
        sectors += count(request.sectors);
    }
    instructions + sectors.div_ceil(SECTORS_PER_INSTRUCTION)
}

#[cfg(test)]
mod tests {
    use fgpu_core::{Bytes, Program, Role, WarpOps};

    use super::*;

    #[test]
    fn rows_of_a_tile_share_an_instruction_and_a_line_that_comes_again_does_not() {
        let buffer = Program::new("").buffer("data", Role::Input, Bytes::kib(64));
        let instructions = |offsets: &[u64]| {
            let mut ops = WarpOps::default();
            (offsets.iter()).for_each(|&offset| ops.load(buffer, offset, LINE_BYTES));
            fewest_instructions(ops.as_slice())
        };
        assert_eq!(instructions(&[0, 1024, 2048, 3072]), 1);
        assert_eq!(instructions(&[0, 1024, 2048, 3072, 4096]), 2);
        assert_eq!(instructions(&[1020, 1024, 1028]), 3);
    }
}
