//! The ways in which a tenant rewrites its kernels.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use fgpu_core::{Mechanism, Partition, Program};
use fgpu_ptx::{Module, PageSelect, Pointers};
use serde::{Deserialize, Serialize};

use super::{Anchors, Compiled};

/// Programmatic dependent launch came with Hopper.
const FIRST_WITH_EARLY_LAUNCH: u32 = 90;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Passes {
    pub early_launch: bool,
    pub color: bool,
    /// A budget paces every kernel, in place of the throttle.
    pub budget: bool,
    pub throttle: bool,
    pub persist: bool,
}

/// What the passes must know of how a module is used.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    /// The kernels that will be launched.
    pub kernels: &'a [String],
    /// The kernels that have a launch to throttle.
    pub throttled: &'a [String],
    pub pointers: Pointers,
    /// The colored memory for its variables.
    pub variables: u64,
    /// They must cover its variables too.
    pub anchors: Option<&'a Anchors>,
}

impl<'a> Usage<'a> {
    /// The usage of kernels that get only buffers, have no variables to move and are not throttled.
    pub fn of(kernels: &'a [String]) -> Self {
        Self {
            kernels,
            throttled: &[],
            pointers: Pointers::Colored,
            variables: 0,
            anchors: None,
        }
    }
}

impl Passes {
    /// The passes for a partition whose code is compiled for `architecture`. Early launch is left
    /// out where it is unavailable, unless the partition asks for it.
    pub fn of(
        mechanism: Mechanism,
        partition: &Partition,
        is_persistent: bool,
        architecture: u32,
    ) -> Result<Self> {
        if partition.early_launch == Some(true) {
            ensure!(
                architecture >= FIRST_WITH_EARLY_LAUNCH,
                "early launch needs sm_{FIRST_WITH_EARLY_LAUNCH} or later, not sm_{architecture}"
            );
            ensure!(
                !is_persistent,
                "early launch needs the confinement `green`, since persistent blocks would wait \
                 on their neighbors' SMs"
            );
        }
        let can_launch_early = architecture >= FIRST_WITH_EARLY_LAUNCH && !is_persistent;
        Ok(Self {
            early_launch: can_launch_early && partition.launches_early(mechanism),
            color: mechanism.colors_memory(),
            budget: partition.budget.is_some(),
            throttle: partition.throttle.unwrap_or(mechanism.throttles()),
            persist: is_persistent,
        })
    }

    /// The PTX that a tenant would load if all its launches were throttled, with `masks` to choose
    /// its arenas. This needs no card, and refuses what a pass refuses.
    pub fn preview(self, compiled: &Compiled, program: &Program, masks: &[u32]) -> Result<String> {
        ensure!(
            !self.persist || program.stream_count() < 2,
            "persistent blocks keep one counter for all launches, so a job on several streams \
             needs the confinement `green`"
        );
        let select = PageSelect::new(program.footprint().0, masks)?.at(PageSelect::ALIGNMENT);
        let buffers = select.base()..select.base() + program.footprint().0;
        let anchors = Anchors::find(program, &compiled.symbols, Some(buffers));
        let usage = Usage {
            anchors: anchors.as_ref(),
            throttled: if self.throttle {
                &compiled.symbols
            } else {
                &[]
            },
            variables: select.base(),
            ..Usage::of(&compiled.symbols)
        };
        let module = self.rewrite(&compiled.ptx, usage, Some(&select))?;
        Ok(module.to_string())
    }

    /// Applies the passes, coloring with `select`. With no pass, the text stays as it was compiled.
    pub fn rewrite(
        self,
        ptx: &str,
        usage: Usage<'_>,
        select: Option<&PageSelect>,
    ) -> Result<Module> {
        let located = |error| locate(ptx, &error);
        let mut module = Module::parse(ptx)?;
        module.retain_kernels(usage.kernels);
        if self.early_launch {
            module.launch_early();
        }
        if self.color {
            let select = select.context("coloring needs colored memory")?;
            if let Some(anchors) = usage.anchors {
                anchors.apply(&mut module);
            }
            (module.color(select, usage.pointers, usage.variables)).map_err(located)?;
        }
        if self.budget {
            module.pace().map_err(located)?;
        } else {
            module.throttle(usage.throttled);
        }
        if self.persist {
            module.persist().map_err(located)?;
        }
        Ok(module)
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
