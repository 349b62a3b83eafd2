//! The pace pass: each warp takes at least as long as its share of a bandwidth budget allows.
//!
//! A warp counts the sectors that it requests on a meter in shared memory, and pays for them by
//! waiting. It waits before a *burst*, the accesses of one stretch of straight code, and never
//! inside one, so independent loads stay in flight together. It also waits before it returns.

mod code;

use crate::Error;
use crate::classify::{Access, classify};
use crate::function::Function;
use crate::instruction::{Instruction, size_of_type};
use crate::module::Module;

const SECTOR: u128 = 32;
/// A price is in cycles a sector, with this many bits after the point.
const FRACTION_BITS: u32 = 8;
/// Keeps the arithmetic of a wait within 32 bits.
const MAX_PRICE: u128 = 1 << 28;

/// What a sector costs each warp of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace(u32);

impl Pace {
    /// No warp ever waits.
    pub const FREE: Self = Self(0);

    /// Divides a budget equally among the most warps that can be resident at once.
    pub fn new(bytes_per_second: u64, clock_mhz: u32, resident_warps: u32) -> Result<Self, Error> {
        let cycles_per_second = u128::from(clock_mhz) * 1_000_000;
        let cycles = (cycles_per_second * SECTOR * u128::from(resident_warps)) << FRACTION_BITS;
        let price = (bytes_per_second > 0).then(|| cycles.div_ceil(bytes_per_second.into()));
        match price {
            Some(price @ ..=MAX_PRICE) => Ok(Self(price as u32)),
            _ => Err(Error::BadLaunch(
                "a larger budget, which gives each warp at least a sector in a million cycles",
            )),
        }
    }

    /// The value of the parameter that the pass adds.
    pub fn argument(self) -> u64 {
        self.0.into()
    }
}

pub(crate) fn run(module: &mut Module) -> Result<(), Error> {
    module.header += code::VARIABLES;
    let has_callees = module.functions.iter().any(|function| !function.is_kernel);
    for function in &mut module.functions {
        let bursts = bursts(function)?;
        if function.is_kernel {
            function.add_parameters(&[code::PARAMETER]);
        } else if bursts.is_empty() && !function.instructions.iter().any(may_settle) {
            continue;
        }
        function.setup += &code::setup(function.is_kernel, has_callees);
        for burst in &bursts {
            meter(&mut function.instructions, burst);
        }
        let wait = code::wait(None);
        for instruction in &mut function.instructions {
            // The caller of a device function pays for what that leaves on the meter.
            if may_settle(instruction) || (function.is_kernel && instruction.returns()) {
                instruction.before += &wait;
            }
        }
        if function.is_kernel {
            function.epilogue.insert_str(0, &wait);
        }
    }
    Ok(())
}

/// A callee knows nothing of its caller's debt, and nobody pays after an `exit`.
fn may_settle(instruction: &Instruction) -> bool {
    matches!(instruction.operation(), "call" | "exit")
}

/// An access: the index of its instruction, and that of its address operand.
type Site = (usize, usize);

fn bursts(function: &Function) -> Result<Vec<Vec<Site>>, Error> {
    let mut bursts = Vec::new();
    let mut burst = Vec::new();
    for (index, instruction) in function.instructions.iter().enumerate() {
        let interrupts =
            instruction.jumps() || matches!(instruction.operation(), "trap" | "bar" | "barrier");
        if interrupts || !instruction.labels.is_empty() {
            bursts.push(std::mem::take(&mut burst));
        }
        match classify(instruction) {
            Access::NotGlobal => {}
            Access::Through(operand) => burst.push((index, operand)),
            Access::Opaque(cause) => {
                return Err(Error::Unpaceable {
                    function: function.name.clone(),
                    line: instruction.line,
                    opcode: instruction.opcode.clone(),
                    cause,
                });
            }
        }
    }
    bursts.push(burst);
    bursts.retain(|burst| !burst.is_empty());
    Ok(bursts)
}

fn meter(instructions: &mut [Instruction], burst: &[Site]) {
    let width = |&(index, _): &Site| size_of_type(instructions[index].opcode.split('.'));
    // Only the first access's sectors are known in time, so it stands for those that are as wide.
    let alike = burst.iter().filter(|site| width(site) >= width(&burst[0]));
    let alike = alike.count();
    for (position, &(index, operand)) in burst.iter().enumerate() {
        let instruction = &mut instructions[index];
        let count = code::count(instruction, &instruction.addresses[operand]);
        instruction.before += &match position {
            0 => code::open_burst(&count, &code::wait(Some(alike))),
            _ => count,
        };
        if position + 1 == burst.len() {
            instruction.after += code::CLOSE_BURST;
        }
    }
}
