//! Tells the colors of pages by timing them against one reference page.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::Result;
use fgpu_core::{PAGE, Palette, Survey};

use super::driver::{AddressRange, Context, Device, Page};
use super::probe::CardProbe;

/// A page of the broker's, against which a tenant times its SMs to tell their sides.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct SideReference {
    pub sides: fgpu_core::Sides,
    /// The side of the page's first chunk.
    pub first_side: usize,
}

/// Labels are relative to the reference page, so only those of one `Labeler` can be compared.
pub struct Labeler {
    pub survey: Survey,
    palette: Palette,
    reference: Page,
    _reference_window: AddressRange,
    device: Device,
    pub context: Arc<Context>,
    probe_ptx: String,
}

impl Labeler {
    /// Makes the reference page in the context of `probe`. The GPU must be quiet.
    pub fn new(
        device: Device,
        probe: &mut CardProbe,
        probe_ptx: &str,
        survey: Survey,
    ) -> Result<Self> {
        let context = Arc::clone(probe.context());
        let reference = Page::new(&context)?;
        let mut window = AddressRange::reserve(&context, PAGE)?;
        window.map(window.start(), std::slice::from_ref(&reference))?;
        Ok(Self {
            palette: survey.palette(probe, window.start())?,
            survey,
            reference,
            _reference_window: window,
            device,
            context,
            probe_ptx: probe_ptx.to_owned(),
        })
    }

    /// The label of the page at each address.
    pub fn label(&self, pages: &[u64]) -> Result<Vec<usize>> {
        Ok(self.palette.label(&mut self.probe()?, pages)?)
    }

    /// How many of the chunks at these addresses have each color, timed afresh.
    pub fn count_colors(&self, chunks: &[u64]) -> Result<Vec<usize>> {
        let mut counts = vec![0; self.survey.color_sides().len()];
        for color in self.palette.colors(&mut self.probe()?, chunks)? {
            counts[color] += 1;
        }
        Ok(counts)
    }

    /// What a tenant needs to tell the sides of its SMs, with a descriptor of the reference page.
    /// On a card without sides it needs nothing.
    pub fn side_reference(&self) -> Result<Option<(SideReference, OwnedFd)>> {
        let Some(sides) = self.survey.sides else {
            return Ok(None);
        };
        let first_side = self.palette.reference_side();
        let reference = SideReference { sides, first_side };
        Ok(Some((reference, self.reference.export()?)))
    }

    fn probe(&self) -> Result<CardProbe> {
        CardProbe::new(self.device, &self.context, &self.probe_ptx)
    }
}
