//! A tenant's kernels, rewritten and loaded once for each way of pacing that they have needed.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::Bytes;
use fgpu_ptx::Pointers;

use super::{Region, Runtime, StreamId, Variables};
use crate::linux::compiler::{Anchors, Passes, Usage};
use crate::linux::driver::{self, Function};

/// The largest block on any card.
const MAX_THREADS: u32 = 1024;

/// PTX as it was compiled, and how it is used.
pub struct Source {
    pub ptx: String,
    /// The symbols of the kernels that will be launched.
    pub kernels: Vec<String>,
    pub pointers: Pointers,
    /// They cover its buffers, and are dropped unless they cover its variables too.
    pub anchors: Option<Anchors>,
    /// The contents of variables, by symbol, in place of their initializers.
    pub fills: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleId(pub(super) usize);

#[derive(Clone, Debug)]
pub struct KernelId {
    pub module: ModuleId,
    pub symbol: String,
}

/// Which kernels wait for the sectors that they request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pacing {
    /// With a budget, every kernel waits.
    pub has_budget: bool,
    /// Without a budget, only the kernels with these symbols wait.
    pub throttled: Vec<String>,
}

pub struct Module {
    source: Source,
    /// The colored memory of the variables that have moved there.
    moved: Option<Arc<Region>>,
    /// The kernels of each variant, by symbol.
    variants: HashMap<Pacing, HashMap<String, Function>>,
}

impl Module {
    /// No kernel of it may be running.
    pub fn unload(&mut self) {
        self.variants.clear();
    }
}

impl Runtime {
    /// Gives a module's variables their memory, in a multiple of `grain`. Its kernels load at their
    /// first use.
    pub fn add_module(&mut self, mut source: Source, grain: Bytes) -> Result<ModuleId> {
        let variables = Variables::of(&source.ptx, &source.kernels)?;
        let mut moved = None;
        if self.is_colored() && variables.moved_size() > Bytes(0) {
            let image = variables.moved_image(&mut source.fills)?;
            let region = moved.insert(self.allocate(variables.moved_size(), grain)?);
            self.write(**region, &image)?;
            source.anchors.take_if(|it| !it.cover(region.addresses()));
        }
        let id = ModuleId(self.modules.keys().last().map_or(0, |last| last.0 + 1));
        let module = Module {
            source,
            moved,
            variants: HashMap::new(),
        };
        self.modules.insert(id, module);
        Ok(id)
    }

    /// No job may refer to it any longer, though its kernels may still be running.
    pub fn remove_module(&mut self, id: ModuleId) {
        self.dropped_modules.extend(self.modules.remove(&id));
    }

    /// The pacing of a launch that is not throttled.
    pub fn pacing(&self) -> Pacing {
        Pacing {
            has_budget: self.assignment().budget().is_some(),
            throttled: Vec::new(),
        }
    }

    /// A module's kernels, which the driver compiles the first time.
    pub fn load(&mut self, id: ModuleId, pacing: &Pacing) -> Result<&HashMap<String, Function>> {
        if !self.modules[&id].variants.contains_key(pacing) {
            let (stream, module) = (self.stream(StreamId::OWN)?, &self.modules[&id]);
            let loaded = self.compile(module, pacing)?;
            for (symbol, bytes) in &module.source.fills {
                stream.write(loaded.variable(symbol)?, bytes)?;
            }
            let kernels = module.source.kernels.iter();
            let kernels = kernels.map(|symbol| Ok((symbol.clone(), loaded.function(symbol)?)));
            let kernels = kernels.collect::<Result<_>>()?;
            let module = self.modules.get_mut(&id).context("the module is gone")?;
            module.variants.insert(pacing.clone(), kernels);
        }
        Ok(&self.modules[&id].variants[pacing])
    }

    /// Loads all modules for launches that are not throttled. One that fails does so again at its
    /// first launch.
    pub fn load_all(&mut self) {
        let pacing = self.pacing();
        for id in Vec::from_iter(self.modules.keys().copied()) {
            _ = self.load(id, &pacing);
        }
    }

    pub(super) fn function(&mut self, kernel: &KernelId, pacing: &Pacing) -> Result<&Function> {
        let function = self.load(kernel.module, pacing)?.get(&kernel.symbol);
        function.with_context(|| format!("there is no kernel `{}`", kernel.symbol))
    }

    /// A kernel that now has too many registers for a block that it could run natively is loaded
    /// again with a bound, so that ptxas spills them instead.
    fn compile(&self, module: &Module, pacing: &Pacing) -> Result<Arc<driver::Module>> {
        let (Source { ptx, kernels, .. }, context) = (&module.source, self.context());
        let usage = Usage {
            kernels,
            throttled: &pacing.throttled,
            pointers: module.source.pointers,
            variables: module.moved.as_ref().map_or(0, |region| region.address),
            anchors: module.source.anchors.as_ref(),
        };
        let passes = Passes {
            budget: pacing.has_budget,
            ..self.terms.passes
        };
        let mut rewritten = passes.rewrite(ptx, usage, self.memory.select())?;
        let loaded = driver::Module::load(context, &rewritten)?;
        let mut suspects = Vec::new();
        for symbol in kernels.iter().filter(|it| !rewritten.is_bounded(it)) {
            let threads = loaded.function(symbol)?.most_threads()?;
            suspects.extend((threads < MAX_THREADS).then_some((symbol, threads)));
        }
        if suspects.is_empty() {
            return Ok(loaded);
        }
        let native = driver::Module::load(context, &fgpu_ptx::Module::parse(ptx)?)?;
        let mut needs_bounds = false;
        for (symbol, threads) in suspects {
            let natively = native.function(symbol)?.most_threads()?;
            if threads < natively {
                rewritten.bound(symbol, natively);
                needs_bounds = true;
            }
        }
        if needs_bounds {
            driver::Module::load(context, &rewritten)
        } else {
            Ok(loaded)
        }
    }
}
