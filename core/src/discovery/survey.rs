//! The whole of discovery: which method suits a chip, and what it found.

use serde::{Deserialize, Serialize};

use super::{
    Access, Modules, Palette, Probe, Sides, Trial, channels, disturbed, fingerprints, gpcs,
    least_times, median,
};
use crate::{BackendError, CHUNK, Cycles, PAGE, XorHash};

const LATENCY_TRIES: usize = 3;

/// What timing tells of a chip. SMs are in the probe's order, and SM 0 defines side 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// The side of each SM.
    pub sm_sides: Vec<usize>,
    /// The GPC of each SM. They are looked for only on a chip with two sides.
    pub sm_gpcs: Vec<usize>,
    /// The color hash within a page. On a chip with two sides, the last mask is the side's.
    pub color_masks: XorHash,
    /// Whether row conflicts showed that two colors share no DRAM channel. If not, they are only
    /// known to share no L2 slice.
    pub channels_checked: bool,
    /// How to tell the sides, on a chip that has two.
    pub sides: Option<Sides>,
    /// What the paper's method found, on a chip that has one side and a linear hash.
    pub modules: Option<Modules>,
    /// The medians from SM 0.
    pub latencies: Latencies,
}

/// What single accesses take, with the reading of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latencies {
    /// A load that hits the L2 on the SM's side.
    pub l2: Cycles,
    /// What the other side adds to an atomic.
    pub link: Option<Cycles>,
    /// A load that misses the L2 on the SM's side.
    pub dram: Cycles,
}

impl Survey {
    /// Discovers a chip: by fingerprints if it has two sides, and else as the paper does.
    pub fn take(probe: &mut dyn Probe) -> Result<Self, BackendError> {
        let pages = probe.allocate(2)?;
        let sms = probe.sm_count();
        let Some(sides) = Sides::find(probe, pages[0])? else {
            let modules = Modules::find(probe)?;
            return Ok(Self {
                sm_sides: vec![0; sms],
                sm_gpcs: vec![0; sms],
                color_masks: modules
                    .as_ref()
                    .map(Modules::color_masks)
                    .unwrap_or_default(),
                channels_checked: modules.is_some(),
                sides: None,
                modules,
                latencies: Latencies::measure(probe, chunks(pages[0]), None)?,
            });
        };
        let from_each_sm: Vec<_> = (0..sms).map(|sm| (sm, pages[0])).collect();
        let parities = sides.near_parities(probe, &from_each_sm)?;
        let sm_sides: Vec<usize> = parities.iter().map(|own| own ^ parities[0]).collect();
        let side = sides.hash();
        let near = chunks(pages[0]).filter(|chunk| side.index(chunk - pages[0]) == parities[0]);
        let by_slices = colors_of_slices(probe, &side, [pages[0], pages[1]])?;
        let by_channels = match &by_slices {
            Some(colors) => channels::keep_whole(probe, &side, colors)?,
            None => None,
        };
        Ok(Self {
            sm_gpcs: gpcs::find(probe, &sm_sides)?,
            sm_sides,
            channels_checked: by_channels.is_some(),
            color_masks: with_side_last(
                by_channels.or(by_slices).as_ref().unwrap_or(&side),
                &side,
            )?,
            sides: Some(sides),
            modules: None,
            latencies: Latencies::measure(probe, near, Some(sides.gap()))?,
        })
    }

    /// The side of each color.
    pub fn color_sides(&self) -> Vec<usize> {
        let colors = 0..1 << self.color_masks.masks().len();
        colors
            .map(|color| usize::from(color & self.side_bit() != 0))
            .collect()
    }

    /// What could not be found, and what works without it.
    pub fn caveat(&self) -> Option<String> {
        let uncolored = "time-slice, mps, mps-qos and sm work, but sm-color does not";
        match (self.color_masks.masks().len(), self.sides, &self.modules) {
            (0, _, None) => Some(format!(
                "no linear hash of the address bits within a page explains this chip's row \
                 conflicts and evictions; {uncolored}"
            )),
            (0, _, Some(_)) => Some(format!(
                "every {CHUNK} chunk of this chip spans all its memory modules, so it has one \
                 color; {uncolored}"
            )),
            (1, Some(_), _) => Some(String::from(
                "within a side, latencies show no linear color hash, or are too noisy to; \
                 sm-color works for halves, and the other mechanisms for any share",
            )),
            _ => None,
        }
    }

    /// Names the colors after those of the page at `reference`, which must stay mapped there.
    pub fn palette(&self, probe: &mut dyn Probe, reference: u64) -> Result<Palette, BackendError> {
        Palette::new(self.clone(), probe, reference)
    }

    /// The bit of a color that is its side, or 0.
    pub(super) fn side_bit(&self) -> usize {
        let last_bit = (1 << self.color_masks.masks().len()) >> 1;
        self.sides.map_or(0, |_| last_bit)
    }
}

/// The masks that the fingerprints of both pages show.
fn colors_of_slices(
    probe: &mut dyn Probe,
    side: &XorHash,
    pages: [u64; 2],
) -> Result<Option<XorHash>, BackendError> {
    let found = fingerprints::masks(probe, pages[0], side)?;
    let again = fingerprints::masks(probe, pages[1], side)?;
    if found != again {
        let masks = |hash: Option<XorHash>| format!("{:x?}", hash.unwrap_or_default().masks());
        return Err(disturbed(format_args!(
            "two pages gave the color masks {} and {}",
            masks(found),
            masks(again)
        )));
    }
    Ok(found)
}

fn with_side_last(colors: &XorHash, side: &XorHash) -> Result<XorHash, BackendError> {
    if !colors.determines(side) {
        return Err(disturbed(format_args!(
            "the color masks {:x?} do not explain the side mask {:x?}",
            colors.masks(),
            side.masks()
        )));
    }
    Ok(XorHash::new(
        [colors.beyond(side).masks(), side.masks()].concat(),
    ))
}

impl Latencies {
    fn measure(
        probe: &mut dyn Probe,
        lines: impl Iterator<Item = u64> + Clone,
        link: Option<Cycles>,
    ) -> Result<Self, BackendError> {
        let mut typical = |access: fn(u64) -> Access| {
            let trial = |access| Trial { sm: 0, access };
            let batch: Vec<Trial> = lines.clone().map(access).map(trial).collect();
            least_times(probe, &batch, LATENCY_TRIES).map(median)
        };
        Ok(Self {
            l2: typical(|line| Access::Reload {
                line,
                others: Vec::new(),
            })?,
            link,
            dram: typical(Access::Miss)?,
        })
    }
}

fn chunks(page: u64) -> impl Iterator<Item = u64> + Clone {
    (page..page + PAGE.0).step_by(CHUNK.0 as usize)
}
