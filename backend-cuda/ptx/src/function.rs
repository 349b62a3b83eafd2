//! A parsed function, and its parameters.

use crate::instruction::Instruction;

/// A kernel or a device function that has a body. Its text is that of its fields from
/// `signature` on, in their order.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub name: String,
    pub line: usize,
    pub is_kernel: bool,
    /// Whether a kernel that will be launched can reach it. Passes leave the others as they are.
    pub is_live: bool,
    pub additions: Additions,
    /// How many instructions run before the kernel waits for the launch ahead of it.
    pub start: usize,
    pub parameters: Vec<Parameter>,
    /// The parameter that has the high word of all colored addresses, if the host has named one.
    pub anchor: Option<String>,
    /// The text since the function before, up to where another parameter would go.
    pub signature: String,
    /// From there through the opening brace.
    pub attributes: String,
    /// Code that passes add, which a thread runs once, before all else.
    pub setup: String,
    /// Code that passes add between that and the body.
    pub prologue: String,
    pub instructions: Vec<Instruction>,
    /// The text between the last instruction and the closing brace.
    pub closing: String,
    /// Code that passes add for threads that run off the end of the body.
    pub epilogue: String,
}

/// What the passes ask of each launch of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Additions {
    /// Whether it takes [`Pace::argument`](crate::Pace::argument) after its own arguments.
    pub is_paced: bool,
    /// Whether it may be launched before the kernel ahead of it has ended.
    pub launches_early: bool,
    /// The bytes of dynamic shared memory that it needs beyond its own.
    pub shared_memory: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: String,
    pub size: usize,
    pub kind: ParameterKind,
}

/// What a kernel takes as one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterType {
    /// In bytes.
    pub size: usize,
    /// What those bytes mean.
    pub kind: ParameterKind,
}

/// As much of a parameter's type as PTX keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// Of either sign. Some compilers declare pointers so too.
    Integer,
    /// A floating-point number.
    Float,
    /// An address.
    Pointer,
    /// Any scalar.
    Bits,
    /// A struct or an array.
    Aggregate,
}

impl Function {
    /// The code that each thread runs once, just before the work begins.
    pub fn at_start(&mut self) -> &mut String {
        match self.start.checked_sub(1) {
            Some(last) => &mut self.instructions[last].after,
            None => &mut self.setup,
        }
    }

    /// Whether it limits its own registers, directly or by the size of its blocks.
    pub fn is_bounded(&self) -> bool {
        let limits = [".maxntid", ".reqntid", ".maxnreg"];
        limits.iter().any(|word| self.attributes.contains(word))
    }

    /// Has ptxas spill registers rather than take more than a block of `threads` can have.
    pub fn bound(&mut self, threads: u32) {
        if !self.is_bounded() {
            let brace = self.attributes.len() - 1;
            let directive = format!("\n.maxntid {threads}, 1, 1\n");
            self.attributes.insert_str(brace, &directive);
        }
    }

    /// Appends 64-bit parameters to a kernel's own.
    pub fn add_parameters(&mut self, names: &[&str]) {
        if !self.attributes.starts_with(')') {
            self.signature.push('(');
            self.attributes.insert(0, ')');
        }
        for name in names {
            let comma = if self.parameters.is_empty() { "" } else { "," };
            self.signature += &format!("{comma}\n\t.param .u64 {name}");
            self.parameters.push(Parameter {
                name: (*name).to_owned(),
                size: size_of::<u64>(),
                kind: ParameterKind::Integer,
            });
        }
    }
}
