//! Compiles each source once, in the broker, for all its tenants.

mod anchors;
pub mod arguments;
mod names;
mod passes;
mod preview;
pub mod symbols;
mod target;
mod variables;

pub use anchors::Anchors;
pub use passes::{Passes, Usage, locate};
pub use preview::Previewer;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{BackendError, BufferId, Bytes, Language, Launch, Program, Step};
use fgpu_ptx::{Module, ParameterType};
use serde::{Deserialize, Serialize};

use self::arguments::{Value, bind, link_literals};
use self::target::Target;
use super::driver::{Device, Nvrtc, Param, Version, driver_version};
use super::failed;

/// The source of the backend's own kernels.
pub const OWN_KERNELS: &str = include_str!("../kernels.cu");
const DEFAULT_TOOLKIT: &str = "/usr/local/cuda";

/// The PTX that a tenant would get for `source` on a card such as `sm_90`. This needs no GPU.
pub fn compile(source: &str, architecture: u32) -> Result<String, BackendError> {
    compile_program(&Program::new(source.to_owned()), architecture)
}

/// Likewise for a program, whose launches must suit their kernels.
pub fn compile_program(program: &Program, architecture: u32) -> Result<String, BackendError> {
    let target = Target {
        architecture: Some(architecture),
        driver: None,
    };
    let compiled = Nvrtc::choose(Some(architecture), None).and_then(|nvrtc| {
        Compiler::new(nvrtc, architecture, target).check(program, Passes::default())
    });
    Ok(compiled.map_err(failed)?.ptx)
}

/// A program's PTX, and the symbol in it of each of its kernels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Compiled {
    pub ptx: String,
    pub symbols: Vec<String>,
    /// Each buffer that fills a variable, by its index, with the variable's symbol.
    pub variables: Vec<(usize, String)>,
}

impl Compiled {
    /// Finds the kernels `names` in `ptx`, and the variables that `program` fills.
    fn new(ptx: String, names: &[String], program: &Program, target: Target) -> Result<Self> {
        target.check(&ptx)?;
        let mut module = Module::parse(&ptx)?;
        let entries: Vec<&str> = module.kernels().map(|(symbol, _)| symbol).collect();
        let symbols = names
            .iter()
            .map(|name| symbols::find(name, &entries).map(String::from));
        let symbols: Vec<String> = symbols.collect::<Result<_>>()?;
        module.retain_kernels(&symbols);
        let variables = variables::match_fills(program, &module.variables())?;
        Ok(Self {
            ptx,
            symbols,
            variables,
        })
    }

    /// The `Compiled` of a program whose source is already PTX.
    fn of_ptx(program: &Program, target: Target) -> Result<Self> {
        Self::new(
            program.source.to_string(),
            &kernel_names(program),
            program,
            target,
        )
    }

    /// For each step of `program`, the parameters of its kernel. A copy or a fill has none.
    pub fn params(
        &self,
        program: &Program,
        address: impl Fn(BufferId) -> u64,
    ) -> Result<Vec<Vec<Param>>> {
        let module = Module::parse(&self.ptx)?;
        let signatures = self.symbols.iter().map(|symbol| module.signature(symbol));
        let signatures: Option<Vec<Vec<ParameterType>>> = signatures.collect();
        let signatures = signatures.context("a kernel is missing from the PTX")?;
        let literals = link_literals(program, &address);
        let of_launch = |Launch { kernel, args, .. }: &Launch| {
            let values = args.iter().map(|arg| Value::of(arg, &literals, &address));
            let (name, signature) = (
                &program.kernels[kernel.index()].name,
                &signatures[kernel.index()],
            );
            bind(name, signature, &values.collect::<Result<Vec<_>>>()?)
        };
        let of_step = |step: &Step| match step {
            Step::Launch(launch) => of_launch(launch),
            Step::Copy { .. } | Step::Fill { .. } => Ok(Vec::new()),
        };
        program.steps.iter().map(of_step).collect()
    }
}

pub struct Compiler {
    nvrtc: Nvrtc,
    architecture: u32,
    target: Target,
    compiled: HashMap<Key, Compiled>,
}

impl Compiler {
    /// Compiles for the card's own architecture, or for an older one.
    pub fn for_card(device: Device, architecture: Option<u32>) -> Result<Self> {
        let own = device.architecture()?;
        let architecture = architecture.unwrap_or(own);
        ensure!(
            architecture <= own,
            "code for sm_{architecture} cannot run on this card, which is sm_{own}"
        );
        let target = Target {
            architecture: Some(own),
            driver: Some(driver_version()?),
        };
        let nvrtc = Nvrtc::choose(Some(architecture), target.driver)?;
        Ok(Self::new(nvrtc, architecture, target))
    }

    fn new(nvrtc: Nvrtc, architecture: u32, target: Target) -> Self {
        Self {
            nvrtc,
            architecture,
            target,
            compiled: HashMap::new(),
        }
    }

    pub fn version(&self) -> Version {
        self.nvrtc.version()
    }

    pub fn architecture(&self) -> u32 {
        self.architecture
    }

    /// Refuses kernels that do not compile, that their launches do not suit, or that one of
    /// `passes` refuses.
    pub fn check(&mut self, program: &Program, passes: Passes) -> Result<Compiled> {
        let compiled = self.compile(program)?;
        compiled.params(program, |_| 0)?;
        passes.preview(&compiled, program, &[])?;
        Ok(compiled)
    }

    /// The PTX of one of the backend's own sources.
    pub fn ptx(&mut self, source: &'static str) -> Result<String> {
        Ok(self.compile(&Program::new(source))?.ptx)
    }

    pub fn compile(&mut self, program: &Program) -> Result<Compiled> {
        let new = match self.compiled.entry(Key::of(program)) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(new) => new,
        };
        let compiled = match &program.language {
            Language::Ptx => Compiled::of_ptx(program, self.target)?,
            Language::Cuda(options) => {
                let options = [options, &further_options(program)[..]].concat();
                let mut names = kernel_names(program);
                // A template has no code until an instance of it is asked for.
                let is_instance = |name: &String| name.contains('<');
                let instances = Vec::from_iter(names.iter().filter(|it| is_instance(it)).cloned());
                let (ptx, symbols) = (self.nvrtc).compile(
                    &program.source,
                    self.architecture,
                    &options,
                    &instances,
                )?;
                let instances = names.iter_mut().filter(|name| is_instance(name));
                instances
                    .zip(symbols)
                    .for_each(|(name, symbol)| *name = symbol);
                Compiled::new(ptx, &names, program, self.target)?
            }
        };
        Ok(new.insert(compiled).clone())
    }
}

/// All of a program that its [`Compiled`] depends on.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    source: String,
    language: Language,
    kernels: Vec<String>,
    /// The buffers that fill variables: their indexes, the variables' names and their sizes.
    fills: Vec<(usize, String, Bytes)>,
}

impl Key {
    fn of(program: &Program) -> Self {
        let buffers = program.buffers.iter().enumerate();
        let fills = buffers.filter_map(|(index, it)| Some((index, it.variable.clone()?, it.size)));
        Self {
            source: program.source.to_string(),
            language: program.language.clone(),
            kernels: kernel_names(program),
            fills: fills.collect(),
        }
    }
}

fn kernel_names(program: &Program) -> Vec<String> {
    Vec::from_iter(program.kernels.iter().map(|kernel| kernel.name.clone()))
}

/// A user's kernel may include the toolkit's headers, and a refusal should name its line.
fn further_options(program: &Program) -> Vec<String> {
    if !program.is_own_reference {
        return Vec::new();
    }
    let toolkit = std::env::var_os("CUDA_HOME").unwrap_or(DEFAULT_TOOLKIT.into());
    let headers = PathBuf::from(toolkit).join("include");
    // CUDA 13 moved libcu++ there.
    let folders = [headers.join("cccl"), headers].map(|it| format!("-I{}", it.display()));
    [&["--generate-line-info".into()], &folders[..]].concat()
}
