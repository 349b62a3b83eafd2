//! The color pass: each access to global memory first translates its address.

mod page_select;

pub use page_select::PageSelect;

use crate::Error;
use crate::classify::{Access, classify};
use crate::instruction::Instruction;
use crate::module::Module;

/// Holds the translated address, in a scope of the access's own.
const ADDRESS: &str = "%fgpu_address";
const VARIABLE: &str = "the driver places `__device__` variables, so pass a buffer instead";

pub(crate) fn run(module: &mut Module, select: &PageSelect) -> Result<(), Error> {
    for function in &mut module.functions {
        for instruction in &mut function.instructions {
            let access = if instruction.names_global_variable {
                Access::Opaque(VARIABLE)
            } else {
                classify(instruction)
            };
            match access {
                Access::NotGlobal => {}
                Access::Through(operand) => translate(instruction, operand, select),
                Access::Opaque(cause) => {
                    return Err(Error::Uncolorable {
                        function: function.name.clone(),
                        line: instruction.line,
                        opcode: instruction.opcode.clone(),
                        cause,
                    });
                }
            }
        }
    }
    Ok(())
}

/// The translation has no side effect, so only the access itself keeps the guard.
fn translate(instruction: &mut Instruction, operand: usize, select: &PageSelect) {
    let address = &mut instruction.addresses[operand];
    let (Some(pointer), Some(span)) = (&address.pointer, address.span.take()) else {
        return;
    };
    let offset = address.offset.as_deref().unwrap_or("0");
    let mut access = instruction.text.clone();
    access.replace_range(span, ADDRESS);
    let mut lines = vec![
        format!(".reg .b64 {ADDRESS};"),
        format!("add.s64 {ADDRESS}, {pointer}, {offset};"),
    ];
    lines.extend(select.instructions(ADDRESS));
    lines.push(access);
    instruction.text = format!("{{\n\t{}\n\t}}", lines.join("\n\t"));
}
