//! The broker's own view of the GPU: what probing found, and the means to probe again.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{
    Access, BackendError, Bytes, Cycles, Layout, PAGE, Probe, Reader, Sides, SmSet, Submission,
    Trial, XorHash,
};

use super::driver::{AddressRange, Context, Device, Page, SmGroups};
use super::failed;
use super::timer::time_atomics;

/// The share of memory, in percent, that is left to the driver for contexts and code.
const RESERVED_MEMORY: u64 = 10;

pub struct Card {
    pub layout: Layout,
    pub sides: Option<Sides>,
    /// A page of known label, against which tenants tell where their SMs are.
    pub reference: Page,
    pub reference_label: usize,
    /// The side of each group, by the driver's numbering. Group 0 defines side 0.
    group_sides: Vec<usize>,
    /// The driver's number of each of the layout's runs of SMs, which are ordered by side.
    groups: Vec<usize>,
    probe: GroupProbe,
    pub context: Arc<Context>,
}

impl Card {
    /// Finds the sides and puts each group of SMs on one. The GPU must be quiet.
    pub fn probe(device: Device, own_ptx: String) -> Result<Self> {
        check_access(device)?;
        let context = Context::whole(device)?;
        let groups = SmGroups::split(&context)?;
        let (group_count, sm_grain) = (groups.count(), groups.sms_per_group());
        let mut probe = GroupProbe { groups, own_ptx };

        let reference = Page::new(&context)?;
        let mut window = AddressRange::reserve(&context, PAGE)?;
        let page = window.start();
        window.map(page, std::slice::from_ref(&reference))?;
        let sides = Sides::find(&mut probe, page)?;
        let from_each_group: Vec<_> = (0..group_count).map(|group| (group, page)).collect();
        let parities = match sides {
            Some(sides) => sides.near_parities(&mut probe, &from_each_group)?,
            None => vec![0; group_count],
        };
        let reference_label = parities[0];
        let group_sides: Vec<_> = parities
            .iter()
            .map(|parity| parity ^ reference_label)
            .collect();
        let mut groups: Vec<usize> = (0..group_count).collect();
        groups.sort_by_key(|&group| group_sides[group]);

        let sides_of_sms = |&group: &usize| std::iter::repeat_n(group_sides[group], sm_grain);
        let layout = Layout {
            name: short_name(&device.product_name()?),
            sm_sides: groups.iter().flat_map(sides_of_sms).collect(),
            sm_gpcs: groups.iter().flat_map(sides_of_sms).collect(),
            sm_grain,
            color_masks: sides.map_or_else(XorHash::default, Sides::hash),
            color_sides: sides.map_or(vec![0], |_| vec![0, 1]),
            memory: Bytes(device.memory()?.0 / 100 * (100 - RESERVED_MEMORY)),
        };
        layout
            .validate()
            .context("probing gave an impossible layout")?;
        Ok(Self {
            layout,
            sides,
            reference,
            group_sides,
            groups,
            reference_label,
            probe,
            context,
        })
    }

    /// The driver's numbers of the groups that make up `sms`.
    pub fn groups_of(&self, sms: &SmSet) -> Vec<usize> {
        let firsts = sms.iter().step_by(self.layout.sm_grain);
        let mut groups: Vec<_> = firsts
            .map(|sm| self.groups[sm / self.layout.sm_grain])
            .collect();
        groups.sort_unstable();
        groups
    }

    /// The label of the page at each address: the color of its first chunk.
    pub fn label(&mut self, pages: &[u64]) -> Result<Vec<usize>> {
        let Some(sides) = self.sides else {
            return Ok(vec![0; pages.len()]);
        };
        let from_side_zero: Vec<_> = pages.iter().map(|&page| (0, page)).collect();
        Ok(sides.near_parities(&mut self.probe, &from_side_zero)?)
    }

    /// The color at each address, timed afresh with no use of masks or labels.
    pub fn measure_colors(&mut self, addresses: &[u64]) -> Result<Vec<usize>> {
        let far_group = self.group_sides.iter().position(|&side| side == 1);
        let (sides, far_group) = self.sides.zip(far_group).context("the GPU has no colors")?;
        Ok(sides.nearer_sms(&mut self.probe, [0, far_group], addresses)?)
    }
}

/// Refuses a GPU on which the broker and its tenants could not have contexts side by side.
pub fn check_access(device: Device) -> Result<()> {
    ensure!(
        !device.is_under_mps()?,
        "this process is a client of an MPS daemon that fgpu did not start"
    );
    ensure!(
        device.admits_several_processes()?,
        "the GPU's compute mode admits only one process"
    );
    Ok(())
}

/// The name in tables: `NVIDIA H100 80GB HBM3` is `h100`, and `GeForce GTX 1080` is `gtx1080`.
pub fn short_name(product: &str) -> String {
    let product = product.to_lowercase();
    let words = product.split(|c: char| !c.is_ascii_alphanumeric());
    let mut name = String::new();
    let mut has_number = false;
    for word in words.filter(|word| !["nvidia", "geforce", "tesla"].contains(word)) {
        // These name other chips than the bare number does.
        if !has_number || ["ti", "super", "ada"].contains(&word) {
            name += word;
        }
        has_number |= word.contains(|c: char| c.is_ascii_digit());
    }
    name
}

/// A probe whose "SMs" are the driver's groups, each reached through a green context.
struct GroupProbe {
    groups: SmGroups,
    own_ptx: String,
}

impl GroupProbe {
    fn time_on_one_group(&self, chains: &[Trial]) -> Result<Vec<Cycles>> {
        let context = self.groups.confine(&[chains[0].sm])?;
        let twice = |trial: &Trial| match trial.access {
            Access::Atomic(address) => Some([address; 2]),
            _ => None,
        };
        let targets: Option<Vec<_>> = chains.iter().map(twice).collect();
        let targets = targets.context("only atomics are timed")?.concat();
        let blocks = time_atomics(&context, &self.own_ptx, Submission::Stream, 1, &targets)?;
        let latencies = blocks.into_iter().flat_map(|block| block.latencies);
        Ok(latencies.skip(1).step_by(2).collect())
    }
}

impl Probe for GroupProbe {
    fn sm_count(&self) -> usize {
        self.groups.count()
    }

    fn counters(&mut self) -> Result<Vec<Cycles>, BackendError> {
        Err(BackendError::Unsupported("only atomics are timed".into()))
    }

    fn allocate(&mut self, _: usize) -> Result<Vec<u64>, BackendError> {
        Err(BackendError::Unsupported(
            "only the pool allocates pages".into(),
        ))
    }

    fn contend(&mut self, _: &[Reader], _: u32) -> Result<f64, BackendError> {
        Err(BackendError::Unsupported("only atomics are timed".into()))
    }

    fn time(&mut self, batch: &[Trial]) -> Result<Vec<Cycles>, BackendError> {
        let mut times = Vec::with_capacity(batch.len());
        for chains in batch.chunk_by(|first, second| first.sm == second.sm) {
            times.extend(self.time_on_one_group(chains).map_err(failed)?);
        }
        Ok(times)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_match_the_profiles_and_keep_other_chips_apart() {
        for (product, name) in [
            ("NVIDIA H100 80GB HBM3", "h100"),
            ("Tesla V100-SXM2-16GB", "v100"),
            ("GeForce GTX 1070", "gtx1070"),
            ("NVIDIA GeForce GTX 1080 Ti", "gtx1080ti"),
            ("NVIDIA GH200 480GB", "gh200"),
            ("NVIDIA TITAN V", "titanv"),
        ] {
            assert_eq!(short_name(product), name);
        }
    }
}
