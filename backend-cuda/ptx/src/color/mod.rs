//! The color pass: each access to global memory first translates its address.

mod page_select;
mod selector;

use std::collections::HashMap;

pub use page_select::PageSelect;

use crate::Error;
use crate::classify::{Access, classify};
use crate::function::{Function, ParameterKind};
use crate::instruction::{Base, Instruction};
use crate::module::Module;
use crate::reach::functions_of;
use crate::variables::{Placement, exposes_constants};

/// Holds the translated address, in a scope of the access's own.
const ADDRESS: &str = "%fgpu_address";
/// Holds the argument that [`Module::anchor`] named, throughout its kernel.
const ANCHOR: &str = "%fgpu_anchor";

/// What the host knows of the pointers that it gives a module's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointers {
    /// All that a kernel follows, as an argument or out of memory, are to colored buffers.
    Colored,
    /// Some may be to other memory, so each access checks its address first.
    Any,
}

/// What is known of an address before it is translated.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Nothing,
    Colored,
    /// It is colored, and has the high word of [`ANCHOR`].
    Anchored,
}

impl Module {
    /// Promises that in every launch of the kernel `symbol`, all colored addresses that it accesses
    /// have the high word of its argument number `parameter`, counted from 0.
    ///
    /// [`Self::color`] then takes that word for the kernel's `.global` accesses, so ptxas drops the
    /// upper half of their address arithmetic. A parameter that is no 64-bit scalar is ignored.
    pub fn anchor(&mut self, symbol: &str, parameter: usize) {
        for kernel in (self.live_mut()).filter(|it| it.is_kernel && it.name == symbol) {
            let parameter = kernel.parameters.get(parameter);
            kernel.anchor = parameter
                .filter(|it| it.size == size_of::<u64>() && it.kind != ParameterKind::Aggregate)
                .map(|it| it.name.clone());
        }
    }

    /// Sends every global or generic access through `select`, and moves the variables that can
    /// move to the colored memory at `variables`; see [`Placement::Moved`].
    ///
    /// Refuses the module if any instruction might reach memory by another way.
    pub fn color(
        &mut self,
        select: &PageSelect,
        mut pointers: Pointers,
        variables: u64,
    ) -> Result<(), Error> {
        check(self.live())?;
        if exposes_constants(self) {
            pointers = Pointers::Any;
        }
        let mut moved = HashMap::new();
        for variable in self.variables() {
            match variable.placement {
                Placement::Moved { offset, .. } => {
                    moved.insert(variable.name, variables.wrapping_add(offset));
                }
                Placement::Uncolored if !variable.is_constant => pointers = Pointers::Any,
                Placement::Uncolored | Placement::Unused => {}
            }
        }
        for function in self.live_mut() {
            let known = match (pointers, &function.anchor) {
                (Pointers::Any, _) => Known::Nothing,
                (Pointers::Colored, None) => Known::Colored,
                (Pointers::Colored, Some(parameter)) => {
                    function.setup += &format!(
                        "\n    .reg .b64 {ANCHOR};\n    ld.param.u64 {ANCHOR}, [{parameter}];"
                    );
                    Known::Anchored
                }
            };
            for instruction in &mut function.instructions {
                rewrite(instruction, &moved, select, known);
            }
        }
        Ok(())
    }

    /// Refuses what [`Self::color`] would, if only the kernel `symbol` were retained.
    pub fn check_colorable(&self, symbol: &str) -> Result<(), Error> {
        check(functions_of(self, symbol))
    }
}

/// Refuses an instruction whose addresses cannot be known.
fn check<'a>(functions: impl Iterator<Item = &'a Function>) -> Result<(), Error> {
    for function in functions {
        for instruction in &function.instructions {
            if let Access::Opaque(cause) = classify(instruction) {
                return Err(Error::Uncolorable {
                    function: function.name.clone(),
                    line: instruction.line,
                    opcode: instruction.opcode.clone(),
                    cause,
                });
            }
        }
    }
    Ok(())
}

/// Gives the instruction the address of a variable that has `moved`, and translates its access.
fn rewrite(
    instruction: &mut Instruction,
    moved: &HashMap<String, u64>,
    select: &PageSelect,
    known: Known,
) {
    let mut lines = Vec::new();
    // A register hides the variable of the same name.
    if let Some((name, address)) = instruction.tokens().find_map(|it| moved.get_key_value(it)) {
        lines.push(format!(".reg .b64 {name};"));
        lines.push(format!("mov.u64 {name}, {address};"));
    }
    if let Access::Through(operand) = classify(instruction) {
        let is_moved = !lines.is_empty();
        lines.extend(translate(instruction, operand, is_moved, select, known));
    }
    if !lines.is_empty() {
        lines.push(std::mem::take(&mut instruction.text));
        instruction.text = format!("{{\n\t{}\n\t}}", lines.join("\n\t"));
    }
}

/// Points the access at [`ADDRESS`], and returns the lines that compute that. They have no side
/// effect, so only the access itself keeps the guard.
fn translate(
    instruction: &mut Instruction,
    operand: usize,
    is_moved: bool,
    select: &PageSelect,
    known: Known,
) -> Vec<String> {
    // A generic address may be in shared or local memory.
    let is_global = instruction.has_modifier("global");
    let known = if is_global { known } else { Known::Nothing };
    let address = &mut instruction.addresses[operand];
    let base = match &address.base {
        Base::Pointer(name) => name,
        Base::GlobalVariable(name) if is_moved => name,
        _ => return Vec::new(),
    };
    let offset = address.offset.as_deref().unwrap_or("0");
    let (lines, rest) = if known == Known::Anchored {
        let lines = select.anchored_instructions(ADDRESS, base, offset, ANCHOR);
        (lines, "0")
    } else {
        // The offset stays in the access, where adding it is free.
        let lines = select.instructions(ADDRESS, base, offset, known == Known::Colored);
        (lines, offset)
    };
    if let Some(span) = address.span.take() {
        (instruction.text).replace_range(span, &format!("{ADDRESS}+{rest}"));
    }
    lines
}
