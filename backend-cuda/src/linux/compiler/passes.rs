//! The ways in which a tenant rewrites its kernels.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use fgpu_ptx::{Module, PageSelect};

#[derive(Clone, Copy, Debug, Default)]
pub struct Passes {
    pub color: bool,
    pub pace: bool,
    pub persist: bool,
}

impl Passes {
    /// Applies them, coloring with `select`. With none, the text stays as it was compiled.
    pub fn rewrite(self, ptx: &str, select: Option<&PageSelect>) -> Result<String> {
        let located = |error| locate(ptx, &error);
        let mut module = Module::parse(ptx)?;
        if self.color {
            let select = select.context("coloring needs colored memory")?;
            module.color(select).map_err(located)?;
        }
        if self.pace {
            module.pace().map_err(located)?;
        }
        if self.persist {
            module.persist().map_err(located)?;
        }
        Ok(module.to_string())
    }
}

/// Puts the line of the source before a refusal, where the PTX tells it.
pub fn locate(ptx: &str, error: &fgpu_ptx::Error) -> anyhow::Error {
    match error.line().and_then(|line| fgpu_ptx::origin(ptx, line)) {
        Some((path, line)) => {
            let file = Path::new(path).file_name().unwrap_or_default();
            anyhow!("{}, line {line}: {error}", file.display())
        }
        None => anyhow!("{error}"),
    }
}
