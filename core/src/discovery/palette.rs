//! Labels pages. A chunk's color is its parities under the masks, XOR its page's label.

use super::{Probe, Survey, fingerprints};
use crate::{BackendError, Bytes, CHUNK, PAGE};

/// Tells colors by comparing with one reference page.
#[derive(Clone, Debug)]
pub struct Palette {
    survey: Survey,
    reference: u64,
    reference_side: usize,
}

impl Palette {
    pub(super) fn new(
        survey: Survey,
        probe: &mut dyn Probe,
        reference: u64,
    ) -> Result<Self, BackendError> {
        let reference_side = match survey.sides {
            Some(sides) => sides.near_parities(probe, &[(0, reference)])?[0],
            None => 0,
        };
        Ok(Self {
            survey,
            reference,
            reference_side,
        })
    }

    /// The side of the reference page's first chunk.
    pub fn reference_side(&self) -> usize {
        self.reference_side
    }

    /// The label of the page at each address: the color of its first chunk.
    pub fn label(&self, probe: &mut dyn Probe, pages: &[u64]) -> Result<Vec<usize>, BackendError> {
        let survey = &self.survey;
        match (survey.color_masks.masks(), survey.sides, &survey.modules) {
            ([], ..) => Ok(vec![0; pages.len()]),
            (_, _, Some(modules)) => modules.label(probe, self.reference, pages),
            ([_], Some(sides), _) => {
                let from_side_zero: Vec<_> = pages.iter().map(|&page| (0, page)).collect();
                sides.near_parities(probe, &from_side_zero)
            }
            _ => self.by_fingerprints(probe, pages, PAGE),
        }
    }

    /// The color of each chunk, timed afresh. On a chip with two sides no page's label has a part
    /// in it, so it can check them.
    pub fn colors(
        &self,
        probe: &mut dyn Probe,
        chunks: &[u64],
    ) -> Result<Vec<usize>, BackendError> {
        let survey = &self.survey;
        let far_sm = survey.sm_sides.iter().position(|&side| side == 1);
        match (survey.color_masks.masks(), survey.sides.zip(far_sm)) {
            ([_], Some((sides, far_sm))) => sides.nearer_sms(probe, [0, far_sm], chunks),
            (_, Some(_)) => self.by_fingerprints(probe, chunks, CHUNK),
            (_, None) => {
                let by_page = || chunks.chunk_by(|a, b| a / PAGE.0 == b / PAGE.0);
                let pages: Vec<u64> = by_page().map(|run| run[0] - run[0] % PAGE.0).collect();
                let labeled = by_page().zip(self.label(probe, &pages)?);
                let colors = labeled.flat_map(|(run, label)| {
                    run.iter()
                        .map(move |chunk| label ^ survey.color_masks.index(chunk % PAGE.0))
                });
                Ok(colors.collect())
            }
        }
    }

    fn by_fingerprints(
        &self,
        probe: &mut dyn Probe,
        starts: &[u64],
        size: Bytes,
    ) -> Result<Vec<usize>, BackendError> {
        let masks = &self.survey.color_masks;
        let relative = fingerprints::label(probe, masks, self.reference, starts, size)?;
        let own = self.reference_side * self.survey.side_bit();
        Ok(relative.into_iter().map(|label| label ^ own).collect())
    }
}
