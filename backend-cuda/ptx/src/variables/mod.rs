//! A module's variables in global and constant memory: how kernels use them, and which can move.

mod usage;

use std::collections::HashSet;

use self::usage::{Readers, Usage, follow};
use crate::declaration::{Declaration, Initializer};
use crate::instruction::Instruction;
use crate::module::Module;
use crate::reach::reach;

/// A `__device__` or `__constant__` variable, or a table or a string that the compiler made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// Its symbol.
    pub name: String,
    /// In bytes.
    pub size: u64,
    /// Whether it is in constant memory.
    pub is_constant: bool,
    /// Whether the kernels read it, although it has no initializer and they never write it. It is
    /// never so of the compiler's own.
    pub is_unset: bool,
    /// Whether the kernels may write it. It is never so of the compiler's strings.
    pub holds_state: bool,
    /// Where it lies once the module is colored.
    pub placement: Placement,
}

/// Where a variable lies once its module is colored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// No kernel touches it. The driver may, to print the message of a failed `assert`.
    Unused,
    /// It stays where the driver puts it, in memory of any color.
    Uncolored,
    /// It moves to colored memory, which the host must fill.
    Moved {
        /// From the address that [`Module::color`] is given.
        offset: u64,
        /// Its first bytes. The rest is zero.
        initializer: Vec<u8>,
    },
}

impl Module {
    /// Its variables in global and constant memory.
    pub fn variables(&self) -> Vec<Variable> {
        let functions = self.live().filter(|_| !self.variables.is_empty());
        let readers = Vec::from_iter(functions.map(Readers::of));
        let usages = self.variables.iter().map(|it| follow(&it.name, &readers));
        let mut instructions = self.live().flat_map(|function| &function.instructions);
        let calls_out = instructions.any(|instruction| instruction.external_callee.is_some());
        let pointed_to = pointed_to(self);

        let mut end = 0_u64;
        let variable = |(declaration, usage): (&Declaration, Usage)| {
            let Declaration { name, size, .. } = declaration;
            let escapes = usage.escapes || pointed_to.contains(name);
            let must_stay = declaration.is_constant
                || pointed_to.contains(name)
                || declaration.cannot_move
                || usage.is_in_expression
                || usage.leaves_module
                || (escapes && calls_out);
            let initializer = match &declaration.initializer {
                Initializer::None => Some(&[][..]),
                Initializer::Bytes(bytes) => Some(&bytes[..]),
                Initializer::Opaque(_) => None,
            };
            let offset = end.checked_next_multiple_of(declaration.alignment);
            let placement = match (initializer, offset) {
                _ if !(usage.is_read || usage.is_written || escapes) => Placement::Unused,
                (Some(initializer), Some(offset)) if !must_stay => {
                    end = offset.saturating_add(*size);
                    let initializer = initializer.to_vec();
                    Placement::Moved {
                        offset,
                        initializer,
                    }
                }
                _ => Placement::Uncolored,
            };
            let may_be_written = !declaration.is_constant && (usage.is_written || escapes);
            Variable {
                name: name.clone(),
                size: *size,
                is_constant: declaration.is_constant,
                // Compilers leave out an initializer of zeros, as that of an empty string.
                is_unset: declaration.initializer == Initializer::None
                    && !name.contains('$')
                    && placement != Placement::Unused
                    && !may_be_written,
                holds_state: may_be_written
                    && placement != Placement::Unused
                    && !name.starts_with("$str"),
                placement,
            }
        };
        self.variables.iter().zip(usages).map(variable).collect()
    }
}

/// Whether a `.global` access may get the address of constant memory or of a parameter, which lie
/// in global memory that has no color.
pub(crate) fn exposes_constants(module: &Module) -> bool {
    let is_exposure = |it: &Instruction| {
        let is_of_constant = it.has_modifier("const") || it.has_modifier("param");
        it.operation() == "cvta" && is_of_constant && !it.has_modifier("to")
    };
    let pointed_to = pointed_to(module);
    let mut constants = module.variables.iter().filter(|it| it.is_constant);
    constants.any(|constant| pointed_to.contains(&constant.name))
        || module
            .live()
            .flat_map(|it| &it.instructions)
            .any(is_exposure)
}

/// What the initializers of the variables that the kernels can reach may point to.
fn pointed_to(module: &Module) -> HashSet<&String> {
    let live = reach(module, module.live().map(|function| &*function.name));
    let holders = module
        .variables
        .iter()
        .filter(|it| live.contains(&*it.name));
    holders.flat_map(Declaration::targets).collect()
}
