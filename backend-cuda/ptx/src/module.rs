//! The parsed form that passes work on.

use std::fmt;
use std::ops::Range;

use crate::{Error, Legend, Log, PageSelect, color, pace, parser, persist, record};

/// A PTX module: its functions' instructions, with all other text kept between them.
#[derive(Clone, Debug)]
pub struct Module {
    /// The text through `.address_size 64`, and the variables that passes declare after it.
    pub(crate) header: String,
    pub(crate) functions: Vec<Function>,
    /// The text from the last function's closing brace on.
    pub(crate) trailer: String,
}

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

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    /// The text since the instruction before: declarations, labels, comments and space.
    pub leader: String,
    /// Code that passes add between the labels and the instruction.
    pub before: String,
    /// From the guard to the semicolon, or whatever passes have made of that.
    pub text: String,
    /// Code that passes add behind the instruction.
    pub after: String,
    pub line: usize,
    pub labels: Vec<String>,
    /// The predicate after `@`, with its `!`.
    pub guard: Option<String>,
    /// The opcode with its modifiers, such as `ld.global.f32`.
    pub opcode: String,
    /// The tokens of each operand, as they were read.
    pub operands: Vec<Vec<String>>,
    /// The operands in square brackets.
    pub addresses: Vec<Address>,
    /// For a `call` of a function that the module only declares, that function's name.
    pub external_callee: Option<String>,
    /// Whether an operand is a variable in global memory, other than the compiler's own strings.
    pub names_global_variable: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// Where the text between the brackets lies in [`Instruction::text`], until it is replaced.
    pub span: Option<Range<usize>>,
    /// The base, if it is a register.
    pub register: Option<String>,
    /// The base, if it is a 64-bit register. Variables and narrower registers hold no pointer.
    pub pointer: Option<String>,
    /// The constant expression that is added to the base, if any.
    pub offset: Option<String>,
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

/// The bytes of the scalar or vector type among these modifiers, such as `v4` and `f32`.
pub(crate) fn size_of_type<'a>(modifiers: impl Iterator<Item = &'a str> + Clone) -> usize {
    let number_after = |letters: &[char]| {
        let number = |modifier: &str| modifier.strip_prefix(letters)?.parse::<u8>().ok();
        modifiers.clone().find_map(number).map(usize::from)
    };
    number_after(&['v']).unwrap_or(1) * number_after(&['b', 'u', 's', 'f']).unwrap_or(32) / 8
}

impl Instruction {
    /// The tokens of all operands.
    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        self.operands.iter().flatten().map(String::as_str)
    }

    /// The guard as it is written before an opcode, or nothing.
    pub fn guard_prefix(&self) -> String {
        let prefix = self.guard.as_ref().map(|guard| format!("@{guard} "));
        prefix.unwrap_or_default()
    }

    /// Whether it leaves the function or ends the thread.
    pub fn returns(&self) -> bool {
        matches!(self.operation(), "ret" | "exit")
    }

    pub fn operation(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// Whether the opcode has `.name`, with or without a `::` suffix.
    pub fn has_modifier(&self, name: &str) -> bool {
        self.opcode
            .split('.')
            .skip(1)
            .any(|modifier| modifier.split("::").next() == Some(name))
    }
}

impl Module {
    /// Reads PTX for 64-bit addresses.
    pub fn parse(source: &str) -> Result<Self, Error> {
        parser::parse(source)
    }

    /// Sends every global or generic access through `select`.
    ///
    /// Refuses the module if any instruction might reach memory by another way.
    pub fn color(&mut self, select: &PageSelect) -> Result<(), Error> {
        color::run(self, select)
    }

    /// Makes each warp wait for the sectors that it requests. Every kernel gets one more
    /// parameter, [`Pace::argument`](crate::Pace::argument).
    ///
    /// Refuses the module if the sectors of any instruction cannot be counted.
    pub fn pace(&mut self) -> Result<(), Error> {
        pace::run(self)
    }

    /// Turns every kernel into persistent blocks that stay on given SMs. It gets more parameters,
    /// [`PersistentLaunch::arguments`](crate::PersistentLaunch::arguments).
    ///
    /// Refuses the module if any kernel might then compute something else, or hang.
    pub fn persist(&mut self) -> Result<(), Error> {
        persist::run(self)
    }

    /// Makes each warp append what it does to `log`, in blocks of at most `block_threads`. The
    /// kernels keep their parameters.
    ///
    /// Refuses the module if any instruction might reach memory unseen, or waits in a way that the
    /// simulator lacks.
    pub fn record(&mut self, log: Log, block_threads: u32) -> Result<Legend, Error> {
        record::run(self, log, block_threads)
    }

    /// Each kernel's name, and the sizes of its parameters in bytes.
    pub fn kernels(&self) -> impl Iterator<Item = (&str, Vec<usize>)> {
        let kernels = self.functions.iter().filter(|function| function.is_kernel);
        kernels.map(|kernel| {
            let sizes = kernel.parameters.iter().map(|parameter| parameter.size);
            (kernel.name.as_str(), sizes.collect())
        })
    }

    /// The parameters of the kernel `name`, if there is one.
    pub fn signature(&self, name: &str) -> Option<Vec<ParameterType>> {
        let mut functions = self.functions.iter();
        let kernel = functions.find(|function| function.is_kernel && function.name == name)?;
        let type_of = |&Parameter { size, kind, .. }| ParameterType { size, kind };
        Some(kernel.parameters.iter().map(type_of).collect())
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.header)?;
        for function in &self.functions {
            write!(f, "{}{}", function.signature, function.attributes)?;
            write!(f, "{}{}", function.setup, function.prologue)?;
            for instruction in &function.instructions {
                write!(f, "{}{}", instruction.leader, instruction.before)?;
                write!(f, "{}{}", instruction.text, instruction.after)?;
            }
            write!(f, "{}{}", function.closing, function.epilogue)?;
        }
        f.write_str(&self.trailer)
    }
}
