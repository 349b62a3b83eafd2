//! The broker's view of the GPU: its layout, and whether the probe and green contexts work on it.
//!
//! A card opens even if both have failed, because several mechanisms need neither.

mod sm_runs;

use std::collections::HashMap;
use std::iter::zip;
use std::sync::{Arc, Once};

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Confinement, Layout, Mechanism, Partition, Survey};

use self::sm_runs::{NoGreen, SmRun, arrange, green_groups, single_sms};
use super::driver::{Context, Device, check_granularity};
use super::labeler::Labeler;
use super::probe::CardProbe;
use super::protocol::SmLimit;
use super::sm_position::{SmPosition, positions};
use super::warn;
use crate::{Lease, Problem};

/// From Ampere on a chip may have two sides, so its SMs cannot be divided without the probe.
const FIRST_WITH_SIDES: u32 = 80;
const LOOK_AGAIN: &str = "`fgpu probe` looks again";
const USE_PERSISTENT: &str = "`confinement = \"persistent\"` works without them";

/// A mechanism needs the probe or green contexts, and they have failed. The next run tries again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CardFault(String);

pub struct Card {
    pub layout: Layout,
    /// What the probe found, or why it failed.
    probed: Result<Probed, String>,
    no_green: Option<NoGreen>,
    /// The layout's runs of SMs.
    runs: Vec<SmRun>,
    positions_by_smid: HashMap<u32, SmPosition>,
    pub probe_ptx: String,
    pub device: Device,
    architecture: u32,
    pub context: Arc<Context>,
}

struct Probed {
    labeler: Arc<Labeler>,
    /// Whether the survey is new, and another would be expected to find the same.
    is_worth_caching: bool,
}

impl Card {
    /// Probes the card, unless a `known` survey fits it. The GPU must be quiet.
    pub fn open(device: Device, probe_ptx: String, known: Option<Survey>) -> Result<Self> {
        check_access(device)?;
        let context = Context::whole(device)?;
        let groups = green_groups(&context, &probe_ptx);
        let probe = CardProbe::new(device, &context, &probe_ptx);
        let smids = match &probe {
            Ok(probe) => probe.smids().to_vec(),
            Err(_) => (0..device.sm_count()?.try_into()?).collect(),
        };
        let (mut runs, no_green) = match groups {
            Ok(groups) => (groups, None),
            Err(no_green) => (single_sms(&smids), Some(no_green)),
        };
        let probed = probe.and_then(|it| Probed::new(device, it, &probe_ptx, known, &mut runs));
        let survey = probed.as_ref().ok().map(|it| &it.labeler.survey);
        let locations = match survey {
            Some(survey) => zip(survey.sm_sides.clone(), survey.sm_gpcs.clone()).collect(),
            None => vec![(0, 0); smids.len()],
        };
        Ok(Self {
            layout: arrange(device, survey, &smids, &mut runs)?,
            probed: probed.map_err(|error| format!("{error:#}")),
            no_green,
            runs,
            positions_by_smid: smids.into_iter().zip(positions(&locations)).collect(),
            probe_ptx,
            device,
            architecture: device.architecture()?,
            context,
        })
    }

    pub fn probe(&self) -> Result<CardProbe> {
        CardProbe::new(self.device, &self.context, &self.probe_ptx)
    }

    /// The labeler with the card's survey, or why the probe failed.
    pub fn labeler(&self) -> Result<&Arc<Labeler>, &str> {
        let probed = self.probed.as_ref().map_err(String::as_str);
        probed.map(|it| &it.labeler)
    }

    /// Like [`Self::labeler`], for a mechanism that cannot run without it.
    pub fn labeler_for(&self, mechanism: Mechanism) -> Result<&Arc<Labeler>, CardFault> {
        let fault = |cause| {
            CardFault(format!(
                "{mechanism} needs the probe, which failed: {cause}"
            ))
        };
        self.labeler().map_err(fault)
    }

    pub fn survey_to_cache(&self) -> Option<&Survey> {
        let probed = self.probed.as_ref().ok().filter(|it| it.is_worth_caching);
        probed.map(|it| &it.labeler.survey)
    }

    /// A warning of what the probe did not find, and of the mechanisms that therefore cannot run.
    pub fn probe_warning(&self) -> Option<String> {
        match self.labeler() {
            Ok(labeler) => (labeler.survey.caveat()).map(|it| format!("{it}. {LOOK_AGAIN}")),
            Err(cause) => {
                let also_sm = if self.may_have_sides() { "sm and " } else { "" };
                Some(format!(
                    "{also_sm}sm-color cannot run, because the probe failed: {cause}"
                ))
            }
        }
    }

    /// A warning if green contexts do not work although the driver is new enough.
    pub fn green_warning(&self) -> Option<String> {
        match self.no_green.as_ref()? {
            NoGreen::OldDriver => None,
            NoGreen::NotSupported(cause) => Some(format!(
                "SMs are confined by persistent blocks, because this card has no green contexts: \
                 {cause}"
            )),
            NoGreen::Failed(cause) => {
                Some(format!("green contexts failed: {cause}; {USE_PERSISTENT}"))
            }
        }
    }

    /// The parts that failed, by their keys in a run's provenance. They change the layout, so cells
    /// that were measured without them must not pass for others.
    pub fn failed_parts(&self) -> impl Iterator<Item = &'static str> + use<> {
        let has_green_failed = matches!(self.no_green, Some(NoGreen::Failed(_)));
        let probe = self.probed.is_err().then_some("probe");
        (probe.into_iter()).chain(has_green_failed.then_some("green_contexts"))
    }

    /// Refuses to color memory on a card whose colors the probe could not find.
    pub fn check_colors(&self, mechanism: Mechanism) -> Result<()> {
        if mechanism.colors_memory()
            && let Some(caveat) = self.labeler_for(mechanism)?.survey.caveat()
        {
            ensure!(self.layout.color_count() > 1, "{caveat}. {LOOK_AGAIN}");
        }
        Ok(())
    }

    /// Warns once if MPS cannot hold other programs to their partitions' memory.
    pub fn warn_of_unenforced_memory_limit(&self) -> Result<()> {
        static WARNED: Once = Once::new();
        if !self.device.has_volta_mps()? {
            let warning = "before Volta, MPS does not hold a program to its partition's memory";
            WARNED.call_once(|| warn(warning));
        }
        Ok(())
    }

    fn may_have_sides(&self) -> bool {
        self.architecture >= FIRST_WITH_SIDES
    }

    /// What a program in the partition is told of it, with no room for colored buffers yet.
    pub fn lease(&self, mechanism: Mechanism, index: usize, partition: &Partition) -> Lease {
        let sms = partition.sms.iter().filter(|_| mechanism.confines_sms());
        let colors = partition
            .colors
            .iter()
            .filter(|_| mechanism.colors_memory());
        Lease {
            partition: index,
            sm_count: partition.sms.len(),
            sms: sms.collect(),
            colors: colors.collect(),
            colored_bytes: 0,
            ordinary_bytes: partition.memory_limit.0,
            architecture: self.architecture,
            budget_bytes_per_s: partition.budget.map(|it| it.0),
            paused: partition.paused,
        }
    }

    /// What keeps a partition's kernels on its SMs: green contexts, unless the driver has none.
    pub fn sm_limit(&self, mechanism: Mechanism, partition: &Partition) -> Result<Option<SmLimit>> {
        if !mechanism.confines_sms() {
            return Ok(None);
        }
        if self.may_have_sides() {
            self.labeler_for(mechanism)?;
        }
        let grain = self.layout.sm_grain;
        let firsts = partition.sms.iter().step_by(grain);
        let runs = firsts.map(|sm| self.runs.get(sm / grain));
        let runs: Vec<_> = runs
            .collect::<Option<_>>()
            .context("the plan is for another device")?;
        Ok(Some(match (partition.confinement, &self.no_green) {
            (None | Some(Confinement::Green), None) => {
                let mut groups = Vec::from_iter(runs.iter().filter_map(|run| run.group));
                groups.sort_unstable();
                SmLimit::Green(groups)
            }
            (None | Some(Confinement::Green), Some(NoGreen::Failed(cause))) => {
                bail!(CardFault(format!(
                    "{mechanism} needs green contexts, which failed: {cause}; {USE_PERSISTENT}"
                )))
            }
            (Some(Confinement::Green), Some(NoGreen::NotSupported(cause))) => {
                bail!("this card has no green contexts: {cause}; {USE_PERSISTENT}")
            }
            (Some(Confinement::Green), Some(NoGreen::OldDriver)) => bail!(
                "green contexts need a driver for CUDA 12.5; `persistent` works with this one"
            ),
            _ => {
                let smids = runs.iter().flat_map(|run| &run.smids);
                let positions = smids.map(|smid| self.positions_by_smid.get(smid).copied());
                let positions: Option<_> = positions.collect();
                SmLimit::Persistent(positions.context("the probe did not reach all SMs")?)
            }
        }))
    }
}

impl Probed {
    /// Takes a survey, unless the `known` one fits the card's `runs`.
    fn new(
        device: Device,
        mut probe: CardProbe,
        probe_ptx: &str,
        known: Option<Survey>,
        runs: &mut [SmRun],
    ) -> Result<Self> {
        check_granularity(device)?;
        let smids = probe.smids().to_vec();
        let mut check = |survey: Survey| {
            ensure!(
                survey.sides.is_none() || device.has_volta_mps()?,
                "the timings show two sides, which no chip before Volta has"
            );
            arrange(device, Some(&survey), &smids, runs).map(|_| survey)
        };
        let (survey, is_new) = match known.map(&mut check) {
            Some(Ok(known)) => (known, false),
            _ => (check(Survey::take(&mut probe)?)?, true),
        };
        // A search that was short of pages may have missed colors for that reason alone.
        let is_conclusive = survey.caveat().is_none() || !probe.has_lacked_pages;
        Ok(Self {
            labeler: Arc::new(Labeler::new(device, &mut probe, probe_ptx, survey)?),
            is_worth_caching: is_new && is_conclusive,
        })
    }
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
