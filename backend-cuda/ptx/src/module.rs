//! A parsed module, and the passes that change it.

use std::fmt;

use crate::function::{Function, Parameter, ParameterType};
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

impl Module {
    /// Reads PTX for 64-bit addresses. What is not ASCII in comments and strings is replaced, since
    /// no driver would load it.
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
