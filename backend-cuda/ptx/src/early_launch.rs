//! The early-launch pass, for CUDA's programmatic dependent launch.
//!
//! A kernel first lets the next launch begin, and then waits for the launch ahead of it. So the
//! driver's part of a launch, which reads memory of no color, overlaps the kernels before it.
//!
//! No access can run ahead of the wait:
//!
//! - Before it stand only instructions on registers and loads of the kernel's parameters, with no
//!   label and no branch. So every thread waits before it touches memory, calls or returns.
//! - The wait ends when the kernel ahead has ended and its writes are visible. That kernel could not
//!   end before its own wait did, so the same holds for all earlier work in the stream.
//! - ptxas keeps ordinary accesses behind the wait, but it may move a load of data that is declared
//!   read-only while the kernel runs, which now includes the time before the wait. So `ld.global.nc`
//!   and `ldu` become plain loads, in device functions too. A kernel that may read in any other way,
//!   as through a texture, is left alone and launched as usual.
//! - A kernel's own `griddepcontrol` instructions come after these two, and then do nothing.
//! - Copies and fills are kernels that take this pass. The host asks for an early launch only
//!   directly behind a kernel of the same stream, so streams fork and join at whole kernels' ends.
//!
//! Nor can a waiting block keep the kernel ahead from an SM, since a launch begins only once every
//! block of that kernel has started.

use std::collections::HashSet;

use crate::classify::{Access, classify};
use crate::function::Function;
use crate::instruction::Instruction;
use crate::module::Module;
use crate::reach::functions_of;

/// The first version of PTX, and the first architecture, that have `griddepcontrol`.
const VERSION: (u32, u32) = (7, 8);
const TARGET: u32 = 90;
/// Code for older architectures may count on warps that run in lockstep, and cannot be retargeted.
const OLDEST_TARGET: u32 = 70;
/// Earlier versions have shuffles and votes that later ones refuse.
const OLDEST_VERSION: (u32, u32) = (6, 4);

impl Module {
    /// Lets each kernel start while the one ahead of it runs, and wait for that one itself. This
    /// comes before the other passes, and needs a card of sm_90 or later.
    ///
    /// Kernels that could not wait safely stay as they are; see
    /// [`Additions::launches_early`](crate::Additions::launches_early).
    pub fn launch_early(&mut self) {
        let mut rewritten = HashSet::new();
        for kernel in self.live().filter(|function| function.is_kernel) {
            let functions = Vec::from_iter(functions_of(self, &kernel.name));
            let mut instructions = functions.iter().flat_map(|it| &it.instructions);
            if instructions.all(is_ordered_by_the_wait) {
                rewritten.extend(functions.iter().map(|function| function.name.clone()));
            }
        }
        if rewritten.is_empty() || retarget(self).is_none() {
            return;
        }
        for function in self.live_mut().filter(|it| rewritten.contains(&it.name)) {
            function.instructions.iter_mut().for_each(make_coherent);
            if function.is_kernel {
                function.additions.launches_early = true;
                function.setup += "\n    griddepcontrol.launch_dependents;";
                function.start = harmless_prefix(function);
                *function.at_start() += "\n    griddepcontrol.wait;";
            }
        }
    }
}

fn is_ordered_by_the_wait(instruction: &Instruction) -> bool {
    !matches!(classify(instruction), Access::Opaque(_))
}

/// Raises the module's version and target as far as the instructions need, if that can be done.
fn retarget(module: &mut Module) -> Option<()> {
    let version = module.version()?;
    let target = module.header[module.target.clone()].strip_prefix("sm_")?;
    let target: u32 = target.trim_end_matches(['a', 'f']).parse().ok()?;
    if target < OLDEST_TARGET
        || version < OLDEST_VERSION
        || module.target.start < module.version.end
    {
        return None;
    }
    if target < TARGET {
        (module.header).replace_range(module.target.clone(), &format!("sm_{TARGET}"));
    }
    module.require_version(VERSION);
    Some(())
}

/// Spaces keep the instruction's length, and with it the places of its addresses.
fn make_coherent(instruction: &mut Instruction) {
    let old = &instruction.opcode;
    let new = match instruction.operation() {
        "ldu" => old.replacen("ldu", "ld", 1),
        "ld" if instruction.has_modifier("nc") => {
            Vec::from_iter(old.split('.').filter(|word| *word != "nc")).join(".")
        }
        _ => return,
    };
    let padded = format!("{new:width$}", width = old.len());
    instruction.text = instruction.text.replace(old, &padded);
    instruction.opcode = new;
}

/// How many instructions from the first can neither tell nor change what earlier kernels do.
fn harmless_prefix(kernel: &Function) -> usize {
    let is_harmless = |instruction: &&Instruction| {
        let is_time = |token: &str| token.starts_with("%clock") || token.starts_with("%globalt");
        let is_own_parameter = |token| kernel.parameters.iter().any(|own| own.name == token);
        instruction.labels.is_empty()
            && match instruction.operation() {
                "ld" => instruction.tokens().any(is_own_parameter),
                _ => instruction.is_arithmetic() && !instruction.tokens().any(is_time),
            }
    };
    kernel.instructions.iter().take_while(is_harmless).count()
}
