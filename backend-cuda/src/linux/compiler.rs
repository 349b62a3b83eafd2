//! Compiles each source once, in the broker, for all its tenants.

use std::collections::HashMap;

use anyhow::{Context as _, Result, ensure};
use fgpu_core::BackendError;
use fgpu_ptx::{Module, PageSelect};

use super::driver::{Device, Nvrtc, Version, driver_version};
use super::failed;

/// The source of the backend's own kernels.
pub const OWN_KERNELS: &str = include_str!("kernels.cu");

/// The PTX that a tenant would get for `source` on a card such as `sm_90`. This needs no GPU.
pub fn compile(source: &str, architecture: u32) -> Result<String, BackendError> {
    let ptx = Nvrtc::choose(Some(architecture), None)
        .and_then(|nvrtc| nvrtc.compile(source, architecture));
    ptx.map_err(failed)
}

/// The ways in which a tenant rewrites its kernels.
#[derive(Clone, Copy, Debug)]
pub struct Passes {
    pub color: bool,
    pub pace: bool,
    pub persist: bool,
}

impl Passes {
    /// Applies them, coloring with `select`. With none, the text stays as it was compiled.
    pub fn rewrite(self, ptx: &str, select: Option<&PageSelect>) -> Result<String> {
        let mut module = Module::parse(ptx)?;
        if self.color {
            module.color(select.context("coloring needs colored memory")?)?;
        }
        if self.pace {
            module.pace()?;
        }
        if self.persist {
            module.persist()?;
        }
        Ok(module.to_string())
    }
}

pub struct Compiler {
    nvrtc: Nvrtc,
    architecture: u32,
    compiled: HashMap<String, String>,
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
        Ok(Self {
            nvrtc: Nvrtc::choose(Some(architecture), Some(driver_version()?))?,
            architecture,
            compiled: HashMap::new(),
        })
    }

    pub fn version(&self) -> Version {
        self.nvrtc.version()
    }

    pub fn architecture(&self) -> u32 {
        self.architecture
    }

    /// Refuses kernels that do not compile, or that one of `passes` refuses.
    pub fn check(&mut self, source: &str, passes: Passes) -> Result<()> {
        let anywhere = PageSelect::new(PageSelect::ALIGNMENT, PageSelect::ALIGNMENT, &[])?;
        passes
            .rewrite(&self.ptx(source)?, Some(&anywhere))
            .map(drop)
    }

    pub fn ptx(&mut self, source: &str) -> Result<String> {
        if let Some(ptx) = self.compiled.get(source) {
            return Ok(ptx.clone());
        }
        let ptx = self.nvrtc.compile(source, self.architecture)?;
        self.compiled.insert(source.to_owned(), ptx.clone());
        Ok(ptx)
    }
}
