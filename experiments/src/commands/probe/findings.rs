//! What a probe learned of a GPU, and how it is printed.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use fgpu_core::{BackendKind, Bytes, Profile, Survey, XorHash};
use fgpu_cuda::CardFacts;

pub struct Findings {
    pub backend: BackendKind,
    pub name: String,
    pub sm_grain: usize,
    pub facts: Facts,
    pub survey: Survey,
}

/// What a card's driver tells anyone who asks, and a simulated card's profile in its place.
pub struct Facts {
    pub product: String,
    pub compute_capability: [u8; 2],
    pub clock_mhz: u32,
    pub memory: Bytes,
    pub l2_size: Bytes,
}

impl From<CardFacts> for Facts {
    fn from(card: CardFacts) -> Self {
        Self {
            product: card.product,
            compute_capability: card.compute_capability,
            clock_mhz: card.clock_mhz,
            memory: card.memory,
            l2_size: card.l2_size,
        }
    }
}

impl From<&Profile> for Facts {
    fn from(profile: &Profile) -> Self {
        Self {
            product: profile.description.clone(),
            compute_capability: profile.compute_capability,
            clock_mhz: profile.clock_mhz,
            memory: profile.memory,
            l2_size: profile.l2_size(),
        }
    }
}

impl Findings {
    /// The label of every number.
    pub fn origin(&self) -> &'static str {
        match self.backend {
            BackendKind::Sim => "simulated",
            BackendKind::Cuda => "measured",
        }
    }

    /// For each side, the number of SMs in each of its GPCs.
    pub fn gpcs(&self) -> Vec<Vec<usize>> {
        let mut sides = BTreeMap::<usize, BTreeMap<usize, usize>>::new();
        for (&side, &gpc) in self.survey.sm_sides.iter().zip(&self.survey.sm_gpcs) {
            *sides.entry(side).or_default().entry(gpc).or_default() += 1;
        }
        let sizes = |gpcs: BTreeMap<usize, usize>| {
            let mut sizes: Vec<usize> = gpcs.into_values().collect();
            sizes.sort_unstable();
            sizes
        };
        sides.into_values().map(sizes).collect()
    }
}

impl Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, survey, .. } = self;
        row(
            f,
            "Device",
            format_args!("{name}, {}: {}", self.origin(), self.facts.product),
        )?;
        let gpcs = self.gpcs();
        let sms = survey.sm_sides.len();
        row(
            f,
            "Sides",
            format_args!("{}, with {sms} SMs in all", gpcs.len()),
        )?;
        if gpcs.len() > 1 {
            for (side, sizes) in gpcs.iter().enumerate() {
                row(
                    f,
                    &format!("Side {side}"),
                    format_args!("GPCs of {sizes:?} SMs"),
                )?;
            }
        }
        let counted =
            |hash: &XorHash| format!("{}, by the masks {}", 1 << hash.masks().len(), hex(hash));
        row(f, "Colors", counted(&survey.color_masks))?;
        if !survey.channels_checked {
            row(
                f,
                "",
                "by L2 slices alone; `fgpu run color-matrix` shows whether they interfere",
            )?;
        }
        if let Some(side_mask) = survey.color_masks.masks().last().filter(|_| gpcs.len() > 1) {
            row(f, "Side mask", format_args!("{side_mask:#x}"))?;
        }
        if let Some(modules) = &survey.modules {
            row(f, "Modules", counted(&modules.module_masks))?;
            row(
                f,
                "Banks",
                format_args!("in a module, {}", counted(&modules.bank_masks)),
            )?;
            row(
                f,
                "L2 sets",
                format_args!("in a module, {}", counted(&modules.set_masks)),
            )?;
            row(f, "L2 ways", modules.ways)?;
        }
        row(
            f,
            "L2 hit",
            format_args!("{} cycles", survey.latencies.l2.0),
        )?;
        if let Some(link) = survey.latencies.link {
            row(f, "Far side", format_args!("{} cycles more", link.0))?;
        }
        row(
            f,
            "L2 miss",
            format_args!("{} cycles", survey.latencies.dram.0),
        )
    }
}

pub fn row(f: &mut fmt::Formatter<'_>, subject: &str, value: impl Display) -> fmt::Result {
    writeln!(f, "{subject:12} {value}")
}

/// As a TOML array.
pub fn hex(hash: &XorHash) -> String {
    let masks: Vec<String> = hash
        .masks()
        .iter()
        .map(|mask| format!("{mask:#x}"))
        .collect();
    format!("[{}]", masks.join(", "))
}
