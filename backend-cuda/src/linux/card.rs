//! The broker's own view of the GPU: what probing found, and the means to probe again.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{
    Bytes, Confinement, Layout, Mechanism, PAGE, Palette, Partition, Submission, Survey,
};

use super::driver::{AddressRange, Context, Device, Page, SmGroups, has_green_streams};
use super::probe::{CardProbe, Timer};
use super::protocol::{Fence, Place};
use super::seat::{Seat, seats};
use crate::{Lease, Problem};

/// The share of memory, in percent, that is left to the driver for contexts and code.
const RESERVED_MEMORY: u64 = 10;

pub struct Card {
    pub layout: Layout,
    pub survey: Survey,
    pub palette: Palette,
    /// The palette's page, against which tenants also tell where their SMs are.
    pub reference: Page,
    _reference_window: AddressRange,
    /// The layout's runs of SMs.
    runs: Vec<SmRun>,
    seats_by_smid: HashMap<u32, Seat>,
    pub probe_ptx: String,
    device: Device,
    pub context: Arc<Context>,
}

/// SMs that are handed out together.
struct SmRun {
    /// The driver's number of their group, if it has green contexts.
    group: Option<usize>,
    smids: Vec<u32>,
}

impl Card {
    /// Probes the card, but for what a `known` survey of it says. The GPU must be quiet.
    pub fn open(device: Device, probe_ptx: String, known: Option<Survey>) -> Result<Self> {
        check_access(device)?;
        let context = Context::whole(device)?;
        let groups = green_groups(&context, &probe_ptx)?;
        let mut probe = CardProbe::new(device, &context, &probe_ptx)?;
        let smids = probe.smids().to_vec();
        let single = |&smid: &u32| SmRun {
            group: None,
            smids: vec![smid],
        };
        let mut runs = groups.unwrap_or_else(|| smids.iter().map(single).collect());

        let mut lay_out = |survey: Survey| {
            let layout = arrange(device, &survey, &smids, &mut runs)?;
            anyhow::Ok((survey, layout))
        };
        let (survey, layout) = match known.map(&mut lay_out) {
            Some(Ok(known)) => known,
            _ => lay_out(Survey::take(&mut probe)?)?,
        };
        let reference = Page::new(&context)?;
        let mut window = AddressRange::reserve(&context, PAGE)?;
        window.map(window.start(), std::slice::from_ref(&reference))?;
        let places = survey.sm_sides.iter().copied().zip(survey.sm_gpcs.clone());
        let seats = seats(&places.collect::<Vec<_>>());
        Ok(Self {
            seats_by_smid: smids.into_iter().zip(seats).collect(),
            palette: survey.palette(&mut probe, window.start())?,
            layout,
            survey,
            reference,
            _reference_window: window,
            runs,
            probe_ptx,
            device,
            context,
        })
    }

    pub fn probe(&self) -> Result<CardProbe> {
        CardProbe::new(self.device, &self.context, &self.probe_ptx)
    }

    /// Refuses to color memory on a card whose colors the probe could not find.
    pub fn check_colors(&self, mechanism: Mechanism) -> Result<()> {
        if let Some(caveat) = self.survey.caveat() {
            let has_colors = self.layout.color_count() > 1;
            ensure!(has_colors || !mechanism.colors_memory(), caveat);
        }
        Ok(())
    }

    pub fn place(&self, mechanism: Mechanism, partition: &Partition) -> Result<Place> {
        Ok(Place {
            fence: self.fence(mechanism, partition)?,
            sm_count: partition.sms.len(),
            budget: partition.budget,
        })
    }

    /// What a program in the partition is told of it, with no room for colored buffers yet.
    pub fn lease(
        &self,
        mechanism: Mechanism,
        index: usize,
        partition: &Partition,
    ) -> Result<Lease> {
        let sms = partition.sms.iter().filter(|_| mechanism.confines_sms());
        let colors = partition
            .colors
            .iter()
            .filter(|_| mechanism.colors_memory());
        Ok(Lease {
            partition: index,
            sm_count: partition.sms.len(),
            sms: sms.collect(),
            colors: colors.collect(),
            colored_bytes: 0,
            ordinary_bytes: partition.memory_limit.0,
            architecture: self.device.architecture()?,
        })
    }

    /// What keeps a partition's kernels on its SMs: green contexts, unless the driver has none.
    pub fn fence(&self, mechanism: Mechanism, partition: &Partition) -> Result<Option<Fence>> {
        if !mechanism.confines_sms() {
            return Ok(None);
        }
        let grain = self.layout.sm_grain;
        let firsts = partition.sms.iter().step_by(grain);
        let runs = firsts.map(|sm| self.runs.get(sm / grain));
        let runs: Vec<_> = runs
            .collect::<Option<_>>()
            .context("the plan is for another device")?;
        let groups: Option<Vec<usize>> = runs.iter().map(|run| run.group).collect();
        Ok(Some(match (partition.confinement, groups) {
            (None | Some(Confinement::Green), Some(mut groups)) => {
                groups.sort_unstable();
                Fence::Green(groups)
            }
            (Some(Confinement::Green), None) => anyhow::bail!(
                "green contexts need a driver for CUDA 12.5; `persistent` works with this one"
            ),
            _ => {
                let smids = runs.iter().flat_map(|run| &run.smids);
                Fence::Persistent(smids.map(|smid| self.seats_by_smid[smid]).collect())
            }
        }))
    }
}

/// The driver's smallest groups of SMs. Without MPS, `%smid` is the same in every context.
fn green_groups(context: &Arc<Context>, probe_ptx: &str) -> Result<Option<Vec<SmRun>>> {
    if !has_green_streams()? {
        return Ok(None);
    }
    let groups = SmGroups::split(context)?;
    let run = |group| {
        let smids = Timer::new(&groups.confine(&[group])?, probe_ptx, Submission::Stream)?.smids;
        ensure!(
            smids.len() == groups.sms_per_group(),
            "a green context of {} SMs ran on {}",
            groups.sms_per_group(),
            smids.len()
        );
        let group = Some(group);
        Ok(SmRun { group, smids })
    };
    (0..groups.count())
        .map(run)
        .collect::<Result<_>>()
        .map(Some)
}

/// Orders `runs` by side and GPC, and gives the layout of their SMs.
fn arrange(device: Device, survey: &Survey, smids: &[u32], runs: &mut [SmRun]) -> Result<Layout> {
    let place = |smid: &u32| {
        let sm = smids.binary_search(smid).ok()?;
        Some((*survey.sm_sides.get(sm)?, *survey.sm_gpcs.get(sm)?))
    };
    runs.sort_by_key(|run| (run.smids.first().and_then(place), run.smids.clone()));
    let places = runs.iter().flat_map(|run| &run.smids).map(place);
    let places: Option<(Vec<_>, Vec<_>)> = places.collect();
    let (sm_sides, sm_gpcs) = places.context("a green context ran on an SM that was not probed")?;
    let layout = Layout {
        name: short_name(&device.product_name()?),
        sm_sides,
        sm_gpcs,
        sm_grain: runs.first().map_or(1, |run| run.smids.len()),
        color_masks: survey.color_masks.clone(),
        color_sides: survey.color_sides(),
        memory: Bytes(device.memory()?.0 / 100 * (100 - RESERVED_MEMORY)),
    };
    layout
        .validate()
        .context("probing gave an impossible layout")?;
    Ok(layout)
}

/// Refuses a GPU on which the broker and its tenants could not have contexts side by side.
pub fn check_access(device: Device) -> Result<()> {
    ensure!(
        !device.is_under_mps()?,
        Problem::new(
            "this process is a client of an MPS daemon that fgpu did not start",
            "have its owner stop it, or set CUDA_MPS_PIPE_DIRECTORY=/dev/null if it leaves the GPU idle"
        )
    );
    ensure!(
        device.admits_several_processes()?,
        Problem::new(
            "the GPU's compute mode admits only one process",
            "have root run `nvidia-smi --compute-mode=DEFAULT`"
        )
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
