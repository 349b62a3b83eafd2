//! Finds the two sides of a chip. An atomic travels to its line's home slice, so from any SM it is
//! fast on half of the chunks and slow on the others.

use serde::{Deserialize, Serialize};

use super::{Access, Probe, Trial, disturbed, least_times, median};
use crate::{BackendError, CHUNK, Cycles, LINE_BYTES, PAGE, XorHash};

const CHUNKS: u64 = PAGE.0 / CHUNK.0;
/// Noise only adds time, so an address's latency is the least of this many.
const TRIES: usize = 3;
/// Slices of one side differ by about a tenth in latency; sides differ by about half.
const LEAST_GAP: f64 = 0.2;
/// The share of chunks that may contradict the mask, as noise.
const MOST_MISFITS: f64 = 0.02;
const LINES_PER_PARITY: usize = 5;

/// How the chunks of a page alternate between two sides.
///
/// The mask gives a chunk's side only up to a bit of the page's own, its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sides {
    mask: u64,
    gap: Cycles,
}

impl Sides {
    /// Times every chunk of the page at `page` from SM 0. A chip without sides gives `None`.
    pub fn find(probe: &mut dyn Probe, page: u64) -> Result<Option<Self>, BackendError> {
        let offsets = || (0..CHUNKS).map(|chunk| chunk * CHUNK.0);
        let times = latencies(probe, offsets().map(|offset| (0, page + offset)))?;
        let split = |mask: u64| {
            let mut classes = [Vec::new(), Vec::new()];
            for (offset, &time) in offsets().zip(&times) {
                classes[parity(offset, mask)].push(time);
            }
            classes
        };
        // Means, because a wrong mask leaves each class half near and half far, with any median.
        let contrast = |mask: &u64| {
            let [even, odd] = split(*mask).map(|class| class.into_iter().sum::<Cycles>().0);
            even.abs_diff(odd)
        };
        let mask = offsets().skip(1).max_by_key(contrast).unwrap_or(CHUNK.0);
        let mut classes = split(mask);
        classes.sort_by_key(|class| median(class.iter().copied()));
        let [near, far] = [&classes[0], &classes[1]].map(|class| median(class.iter().copied()));
        let gap = far - near;
        if (gap.0 as f64) < LEAST_GAP * near.0 as f64 {
            return Ok(None);
        }
        let middle = Cycles(near.0.midpoint(far.0));
        let misfits = classes[0].iter().filter(|&&time| time > middle).count()
            + classes[1].iter().filter(|&&time| time <= middle).count();
        if misfits as f64 > MOST_MISFITS * CHUNKS as f64 {
            return Err(disturbed(format!(
                "{misfits} of {CHUNKS} chunks contradict the best side mask, {mask:#x}"
            )));
        }
        Ok(Some(Self { mask, gap }))
    }

    /// The address bits whose parity, XOR the page's label, is a chunk's side.
    pub fn hash(self) -> XorHash {
        XorHash::new([self.mask])
    }

    /// What the far side adds to an atomic.
    pub fn gap(self) -> Cycles {
        self.gap
    }

    /// For each pair of an SM and a page's address, the parity of the page's chunks that lie on
    /// the SM's side: the SM's side XOR the page's label.
    pub fn near_parities(
        self,
        probe: &mut dyn Probe,
        pairs: &[(usize, u64)],
    ) -> Result<Vec<usize>, BackendError> {
        let offsets = self.sample_offsets();
        let targets = pairs
            .iter()
            .flat_map(|&(sm, page)| offsets.iter().map(move |offset| (sm, page + offset)));
        let times = latencies(probe, targets)?;
        let samples = times.chunks(offsets.len());
        samples.map(|times| self.near_parity(times)).collect()
    }

    /// The places in a page whose latencies [`Self::near_parity`] takes.
    pub fn sample_offsets(self) -> Vec<u64> {
        let lines_of = |wanted| {
            // A step of a chunk and a line reaches other slices each time.
            let lines = (0..CHUNKS).map(|i| i * CHUNK.0 + i * LINE_BYTES % CHUNK.0);
            lines
                .filter(move |&offset| parity(offset, self.mask) == wanted)
                .take(LINES_PER_PARITY)
        };
        lines_of(0).chain(lines_of(1)).collect()
    }

    /// The parity of the nearer chunks, from one SM's latencies at [`Self::sample_offsets`].
    pub fn near_parity(self, times: &[Cycles]) -> Result<usize, BackendError> {
        let (even, odd) = times.split_at(times.len() / 2);
        self.faster(median(even.iter().copied()), median(odd.iter().copied()))
    }

    /// For each address, which of two SMs on different sides is nearer. This uses no mask and no
    /// label, so it can check both.
    pub fn nearer_sms(
        self,
        probe: &mut dyn Probe,
        sms: [usize; 2],
        addresses: &[u64],
    ) -> Result<Vec<usize>, BackendError> {
        let mut from = |sm| latencies(probe, addresses.iter().map(|&address| (sm, address)));
        let pairs = from(sms[0])?.into_iter().zip(from(sms[1])?);
        pairs
            .map(|(first, second)| self.faster(first, second))
            .collect()
    }

    fn faster(self, first: Cycles, second: Cycles) -> Result<usize, BackendError> {
        if first.0.abs_diff(second.0) < self.gap.0 / 3 {
            return Err(disturbed(format!(
                "the two sides took {} and {} cycles, but should differ by about {}",
                first.0, second.0, self.gap.0
            )));
        }
        Ok(usize::from(second < first))
    }
}

/// The latency of an L2 hit for each pair of an SM and an address.
fn latencies(
    probe: &mut dyn Probe,
    targets: impl Iterator<Item = (usize, u64)>,
) -> Result<Vec<Cycles>, BackendError> {
    let trial = |(sm, address)| Trial {
        sm,
        access: Access::Atomic(address),
    };
    least_times(probe, &targets.map(trial).collect::<Vec<_>>(), TRIES)
}

fn parity(offset: u64, mask: u64) -> usize {
    (offset & mask).count_ones() as usize & 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Seed;

    /// Odd SMs are on side 1. One timing in fifty is disturbed.
    struct Chip {
        side_in_page: fn(u64) -> usize,
        gap: u64,
        timed: u64,
    }

    impl Chip {
        fn new(side_in_page: fn(u64) -> usize, gap: u64) -> Self {
            Self {
                side_in_page,
                gap,
                timed: 0,
            }
        }

        fn side(&self, address: u64) -> usize {
            (self.side_in_page)(address % PAGE.0) ^ Seed(1).at(address / PAGE.0) as usize & 1
        }
    }

    impl Probe for Chip {
        fn counters(&mut self) -> Result<Vec<Cycles>, BackendError> {
            unreachable!()
        }
        fn sm_count(&self) -> usize {
            7
        }
        fn allocate(&mut self, _: usize) -> Result<Vec<u64>, BackendError> {
            unreachable!()
        }
        fn contend(&mut self, _: &[crate::Reader], _: u32) -> Result<f64, BackendError> {
            unreachable!()
        }
        fn time(&mut self, batch: &[Trial]) -> Result<Vec<Cycles>, BackendError> {
            let time = |chain: &Trial| {
                let Access::Atomic(address) = chain.access else {
                    unreachable!()
                };
                let crossing = self.gap * u64::from(self.side(address) != chain.sm % 2);
                self.timed += 1;
                let noise = 900 * u64::from(Seed(2).at(self.timed).is_multiple_of(50));
                Cycles(320 + Seed(3).at(address / LINE_BYTES) % 40 + crossing + noise)
            };
            Ok(batch.iter().map(time).collect())
        }
    }

    #[test]
    fn the_mask_is_discovered_not_assumed() {
        let mask = |side| Sides::find(&mut Chip::new(side, 190), 7 * PAGE.0).unwrap();
        assert_eq!(mask(|a| parity(a, 0xB3000)).unwrap().mask, 0xB3000);
        assert_eq!(mask(|a| parity(a, 0xAB000)).unwrap().mask, 0xAB000);
        assert_eq!(mask(|a| parity(a, 0x10_0000)).unwrap().mask, 0x10_0000);
    }

    #[test]
    fn a_chip_of_one_piece_has_no_sides() {
        let mut chip = Chip::new(|a| parity(a, 0xB3000), 0);
        assert_eq!(Sides::find(&mut chip, 0), Ok(None));
    }

    #[test]
    fn sides_that_no_mask_explains_are_an_error() {
        let mut chip = Chip::new(|a| parity(a, 0xB3000) ^ usize::from(a >> 17 == 3), 190);
        let error = Sides::find(&mut chip, 0).unwrap_err().to_string();
        assert!(error.contains("32 of 512 chunks contradict"), "{error}");
    }

    #[test]
    fn pages_sms_and_chunks_get_their_true_sides() {
        let mut chip = Chip::new(|a| parity(a, 0xB3000), 190);
        let sides = Sides::find(&mut chip, 0).unwrap().unwrap();

        let pairs: Vec<_> = (0..300).map(|i| (i % 7, i as u64 * PAGE.0)).collect();
        let truth = pairs.iter().map(|&(sm, page)| chip.side(page) ^ sm & 1);
        let truth: Vec<_> = truth.collect();
        assert_eq!(sides.near_parities(&mut chip, &pairs), Ok(truth));

        let chunks: Vec<_> = (0..600).map(|i| i * CHUNK.0).collect();
        let truth = chunks.iter().map(|&chunk| chip.side(chunk)).collect();
        assert_eq!(sides.nearer_sms(&mut chip, [0, 1], &chunks), Ok(truth));
        assert!(sides.nearer_sms(&mut chip, [0, 2], &chunks).is_err());
    }
}
