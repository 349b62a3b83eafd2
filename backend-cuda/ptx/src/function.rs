//! A parsed function, and its parameters.

use crate::instruction::Instruction;

/// A kernel or a device function that has a body. Its text is that of its fields, in their order.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub name: String,
    pub line: usize,
    pub is_kernel: bool,
    pub parameters: Vec<Parameter>,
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
