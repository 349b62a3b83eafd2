//! How far each SM is from each L2 slice, apart from the link between the sides.

use fgpu_core::{Cycles, Profile, Seed};

/// An SM's place in its GPC matters this many times less than the GPC's place on the chip.
const GPC_TO_CHIP: u64 = 8;

struct Start {
    /// Where its GPC's row of distances begins.
    row: usize,
    nearest: Cycles,
}

/// No floor plan is published, so distances are pseudo-random, and the same in every run.
pub(super) struct Wires {
    sms: Vec<Start>,
    /// By GPC, then by slice.
    distances: Vec<u32>,
}

impl Wires {
    pub fn new(profile: &Profile) -> Self {
        let slices = profile.slice_count();
        let spread = profile.crossbar.spread.map_or(0, |spread| spread.0);
        let in_gpc = spread / GPC_TO_CHIP;
        let shortest = profile.l2.latency - Cycles((spread + in_gpc) / 2);
        let (sm_seed, gpc_seed) = (Seed(0).derive("SMs"), Seed(0).derive("GPCs"));
        let start = |(sm, gpc): (u64, usize)| Start {
            row: gpc * slices,
            nearest: shortest + Cycles(sm_seed.at(sm) % (in_gpc + 1)),
        };
        let pairs = profile.gpcs.iter().flatten().count() * slices;
        let distance = |pair| (gpc_seed.at(pair) % (spread + 1)) as u32;
        Self {
            sms: (0..).zip(profile.layout().sm_gpcs).map(start).collect(),
            distances: (0..pairs as u64).map(distance).collect(),
        }
    }

    #[inline]
    pub fn round_trip(&self, sm: u16, slice: u16) -> Cycles {
        let start = &self.sms[usize::from(sm)];
        start.nearest + Cycles(self.distances[start.row + usize::from(slice)].into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_follow_the_gpc_and_keep_the_mean() {
        let h100 = Profile::built_in("h100").unwrap();
        let wires = &Wires::new(&h100);
        let row = |sm| (0..80).map(move |slice| wires.round_trip(sm, slice).0 as i64);
        let varies_by = |a, b| {
            let gaps = || row(a).zip(row(b)).map(|(a, b)| a - b);
            gaps().max().unwrap() - gaps().min().unwrap()
        };
        let last = u16::from(h100.gpcs[0][0]) - 1;
        assert_eq!(varies_by(0, last), 0);
        assert!(varies_by(last, last + 1) > 39);
        let mean = (0..132).flat_map(row).sum::<i64>() as f64 / (132.0 * 80.0);
        assert!((mean - h100.l2.latency.0 as f64).abs() < 1.5, "{mean}");
    }
}
