//! A parsed module. The parser and each pass add their own methods to it, in their own files.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use crate::declaration::Declaration;
use crate::function::{Additions, Function, Parameter, ParameterType};

/// A PTX module: its functions' instructions, with all other text kept between them.
#[derive(Clone, Debug)]
pub struct Module {
    /// The text through `.address_size 64`, and the variables that passes declare after it.
    pub(crate) header: String,
    /// Where the header has the value of `.version`.
    pub(crate) version: Range<usize>,
    /// Where it has the architecture of `.target`.
    pub(crate) target: Range<usize>,
    pub(crate) functions: Vec<Function>,
    /// The text from the last function's closing brace on.
    pub(crate) trailer: String,
    pub(crate) variables: Vec<Declaration>,
    /// The function behind each `.alias`.
    pub(crate) aliases: HashMap<String, String>,
    /// The largest that an array in dynamic shared memory asks for.
    pub(crate) dynamic_alignment: u64,
}

/// The first version of PTX that has `activemask`.
pub(crate) const WITH_ACTIVE_MASK: (u32, u32) = (6, 2);

impl Module {
    /// Its `.version`, unless that is malformed.
    pub(crate) fn version(&self) -> Option<(u32, u32)> {
        let (major, minor) = self
            .header
            .get(self.version.clone())?
            .trim_end()
            .split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    }

    /// Raises its `.version` to what the instructions of a pass need.
    pub(crate) fn require_version(&mut self, least @ (major, minor): (u32, u32)) {
        if self.version().is_some_and(|own| own < least) {
            // The padding keeps the place of `.target`.
            let version = format!("{:1$}", format!("{major}.{minor}"), self.version.len());
            self.header.replace_range(self.version.clone(), &version);
        }
    }

    /// Keeps the registers that passes add from making a block of `threads` too large for an SM.
    pub fn bound(&mut self, symbol: &str, threads: u32) {
        let kernel = self.live_mut().find(|function| function.name == symbol);
        kernel.into_iter().for_each(|kernel| kernel.bound(threads));
    }

    /// Whether the kernel `name` limits its own registers, so that passes cannot add too many.
    pub fn is_bounded(&self, name: &str) -> bool {
        self.kernel(name).is_some_and(Function::is_bounded)
    }

    /// Each kernel's name, and the sizes of its parameters in bytes.
    pub fn kernels(&self) -> impl Iterator<Item = (&str, Vec<usize>)> {
        let kernels = self.live().filter(|function| function.is_kernel);
        kernels.map(|kernel| {
            let sizes = kernel.parameters.iter().map(|parameter| parameter.size);
            (kernel.name.as_str(), sizes.collect())
        })
    }

    /// The parameters of the kernel `name`, if there is one.
    pub fn signature(&self, name: &str) -> Option<Vec<ParameterType>> {
        let type_of = |&Parameter { size, kind, .. }| ParameterType { size, kind };
        Some(self.kernel(name)?.parameters.iter().map(type_of).collect())
    }

    /// What the passes ask of a launch of the kernel `name`, if there is one.
    pub fn additions(&self, name: &str) -> Option<Additions> {
        Some(self.kernel(name)?.additions)
    }

    fn kernel(&self, name: &str) -> Option<&Function> {
        self.live().find(|it| it.is_kernel && it.name == name)
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_live)
    }

    pub(crate) fn live_mut(&mut self) -> impl Iterator<Item = &mut Function> {
        self.functions.iter_mut().filter(|it| it.is_live)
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
