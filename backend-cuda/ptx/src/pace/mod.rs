//! The pace pass: each warp takes at least as long as its share of a rate allows.
//!
//! A warp counts the sectors that it requests on a meter, and pays for them by
//! waiting. It waits before a *burst*, the accesses of one stretch of straight code, and never
//! inside one, so independent loads stay in flight together. It also waits before it returns.

mod code;

use self::code::{FRACTION_BITS, Meter};
use crate::classify::{Access, classify};
use crate::function::Function;
use crate::instruction::{Instruction, size_of_type};
use crate::module::{Module, WITH_ACTIVE_MASK};
use crate::{Error, shared};

const SECTOR: u128 = 32;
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

impl Module {
    /// Makes each warp wait for the sectors that it requests. Every kernel gets one more
    /// parameter, [`Pace::argument`].
    ///
    /// Refuses the module if the sectors of any instruction cannot be counted.
    pub fn pace(&mut self) -> Result<(), Error> {
        shared::reserve(self);
        self.require_version(WITH_ACTIVE_MASK);
        let has_callees = self.live().any(|function| !function.is_kernel);
        for function in self.live_mut() {
            pace(function, &bursts(function)?, Meter::Exact, has_callees);
        }
        Ok(())
    }

    /// Like [`Self::pace`] for these kernels only, at a fraction of the cost. Each access is taken
    /// to be coalesced, so the price that gives a rate has to be found by timing.
    ///
    /// A kernel whose sectors cannot be counted stays as it is; see
    /// [`Additions::is_paced`](crate::Additions::is_paced).
    pub fn throttle(&mut self, symbols: &[String]) {
        if !symbols.is_empty() {
            self.require_version(WITH_ACTIVE_MASK);
        }
        let is_chosen = |it: &&mut Function| it.is_kernel && symbols.contains(&it.name);
        for kernel in self.live_mut().filter(is_chosen) {
            if let Ok(bursts) = bursts(kernel) {
                pace(kernel, &bursts, Meter::Nominal, false);
            }
        }
    }
}

fn pace(function: &mut Function, bursts: &[Vec<Site>], meter: Meter, has_callees: bool) {
    if function.is_kernel {
        function.add_parameters(&[code::PARAMETER]);
        function.additions.is_paced = true;
    } else if bursts.is_empty() && !function.instructions.iter().any(may_settle) {
        return;
    }
    function.setup += &code::setup(meter, function.is_kernel, has_callees);
    *function.at_start() += code::START_CLOCK;
    for burst in bursts {
        count(&mut function.instructions, burst, meter);
    }
    let wait = code::wait(meter, None);
    for instruction in &mut function.instructions {
        if meter == Meter::Nominal && instruction.operation() == "call" {
            instruction.before += code::CHARGE_CALL;
        }
        // The caller of a device function pays for what that leaves on the meter.
        if may_settle(instruction) || (function.is_kernel && instruction.returns()) {
            instruction.before += &wait;
        }
    }
    if function.is_kernel {
        function.epilogue.insert_str(0, &wait);
    }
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

fn count(instructions: &mut [Instruction], burst: &[Site], meter: Meter) {
    let width = |&(index, _): &Site| size_of_type(instructions[index].opcode.split('.'));
    // Only the first access's sectors are known in time, so it stands for those that are as wide.
    let alike = burst.iter().filter(|site| width(site) >= width(&burst[0]));
    let alike = alike.count();
    for (position, &(index, operand)) in burst.iter().enumerate() {
        let instruction = &mut instructions[index];
        instruction.before += &code::count(meter, instruction, operand);
        if position == 0 {
            instruction.before += &code::wait(meter, Some(alike));
        }
        instruction.before += code::charge(meter);
        if position + 1 == burst.len() {
            instruction.after += code::close_burst(meter);
        }
    }
}
