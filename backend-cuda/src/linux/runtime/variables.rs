//! The host's side of a module's `__device__` and `__constant__` variables.

use anyhow::Result;
use fgpu_core::Bytes;
use fgpu_ptx::{Module, Placement, Variable};

/// The variables that a module's launched kernels use, and where coloring puts each.
pub struct Variables(Vec<Variable>);

impl Variables {
    pub fn of(ptx: &str, kernels: &[String]) -> Result<Self> {
        let mut module = Module::parse(ptx)?;
        module.retain_kernels(kernels);
        Ok(Self(module.variables()))
    }

    /// The colored memory that the moved variables take.
    pub fn moved_size(&self) -> Bytes {
        let ends = self
            .moved()
            .map(|(it, offset, _)| offset.saturating_add(it.size));
        Bytes(ends.fold(0, u64::max))
    }

    /// The size of the variables that stay in the driver's uncolored memory.
    pub fn uncolored_size(&self) -> Bytes {
        let staying = self
            .0
            .iter()
            .filter(|it| it.placement == Placement::Uncolored);
        Bytes(staying.map(|it| it.size).fold(0, u64::saturating_add))
    }

    /// Whether kernels may write a variable that lies in their module, and so would start afresh if
    /// that were loaded again.
    pub fn have_state_in_module(&self, is_colored: bool) -> bool {
        let stays = |it: &&Variable| !is_colored || it.placement == Placement::Uncolored;
        self.0.iter().filter(stays).any(|it| it.holds_state)
    }

    /// The first contents of the moved variables' memory. It takes their `fills` out of the list,
    /// and leaves those of the variables that the driver places.
    pub fn moved_image(&self, fills: &mut Vec<(String, Vec<u8>)>) -> Result<Vec<u8>> {
        let mut image = vec![0; self.moved_size().0.try_into()?];
        for (variable, offset, initializer) in self.moved() {
            let place = &mut image[offset as usize..];
            place[..initializer.len()].copy_from_slice(initializer);
            for (_, fill) in fills.extract_if(.., |(symbol, _)| *symbol == variable.name) {
                place[..fill.len()].copy_from_slice(&fill);
            }
        }
        Ok(image)
    }

    fn moved(&self) -> impl Iterator<Item = (&Variable, u64, &[u8])> {
        self.0.iter().filter_map(|it| match &it.placement {
            Placement::Moved {
                offset,
                initializer,
            } => Some((it, *offset, &initializer[..])),
            Placement::Unused | Placement::Uncolored => None,
        })
    }
}
