//! Valid profiles of chips that nobody built, each with hashes of its own.

use fgpu_core::{Bytes, CHUNK, Cycles, LINE_BYTES, PAGE, Profile, Seed, XorHash};
use fgpu_sim::Noise;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use crate::profile;

/// The chip of `seed`, which has two sides if that is odd, and the noise on its timings.
pub fn random_chip(seed: u64) -> (Profile, Noise) {
    let rng = &mut Seed(seed).derive("chip").rng();
    let mut chip = loop {
        if let Some(chip) = draw(rng, 1 + seed as usize % 2) {
            break chip;
        }
    };
    chip.name = format!("seed-{seed}");
    let noise = Noise {
        jitter: Cycles(rng.random_range(1..=6)),
        outlier_share: rng.random_range(0.005..0.05),
        outlier: Cycles(rng.random_range(200..=3000)),
    };
    (chip, noise)
}

fn draw(rng: &mut impl Rng, sides: usize) -> Option<Profile> {
    let bases = [&["gtx1080", "v100"][..], &["h100"]][sides - 1];
    let mut chip = profile(bases.choose(rng)?);
    chip.memory = Bytes::gib(*[8, 12, 16, 24, 40, 80].choose(rng)?);
    chip.sm_grain = 2;
    let gpcs_a_side = rng.random_range(2..=8 / sides);
    let mut side = || {
        (0..gpcs_a_side)
            .map(|_| 2 * rng.random_range(3..=9))
            .collect()
    };
    chip.gpcs = (0..sides).map(|_| side()).collect();
    chip.l2.latency = Cycles(rng.random_range(180..=300));
    chip.dram.latency = chip.l2.latency + Cycles(rng.random_range(150..=250));
    let has_spread = sides == 2 || rng.random();
    chip.crossbar.spread = has_spread.then(|| Cycles(rng.random_range(25..=55)));
    if let Some(link) = &mut chip.crossbar.link {
        link.latency = Cycles(rng.random_range(150..=250));
    }
    chip.l2.ways = *[4, 8, 12, 16, 20, 24, 32, 48].choose(rng)?;
    chip.dram.channels_per_module = rng.random_range(1..=6);
    chip.dram.row_size = Bytes::kib(rng.random_range(1..=2));
    draw_hashes(rng, &mut chip);

    let is_plausible = (Bytes::mib(1)..=Bytes::mib(64)).contains(&chip.l2_size())
        && (4..=64).contains(&chip.dram.channels());
    (is_plausible && chip.validate().is_ok() && names_all_colors(&chip)).then_some(chip)
}

fn draw_hashes(rng: &mut impl Rng, chip: &mut Profile) {
    let end = chip.memory.0.next_power_of_two();
    let mut masks = |least: usize, most: usize, grain: u64| -> Vec<u64> {
        let count = rng.random_range(least..=most);
        (0..count)
            .map(|_| rng.random::<u64>() & (end - grain))
            .collect()
    };
    let colors = masks(1, 4, CHUNK.0);
    chip.dram.module_masks = XorHash::new([colors.clone(), masks(0, 2, LINE_BYTES)].concat());
    chip.dram.bank_masks = XorHash::new(masks(3, 6, chip.dram.row_size.0));
    chip.l2.slice_masks = XorHash::new(masks(0, 2, LINE_BYTES));
    chip.l2.set_masks = XorHash::new(masks(4, 9, LINE_BYTES));
    let count = 1_usize << colors.len();
    let side_bits = rng.random_range(1..count);
    let side = |color: usize| (color & side_bits).count_ones() as usize % chip.gpcs.len();
    chip.color_sides = (0..count).map(side).collect();
    chip.color_masks = XorHash::new(colors);
}

/// Whether `color_masks` is the answer: every color occurs in a page, and no further class of
/// chunks has channels of its own.
fn names_all_colors(
    Profile {
        dram, color_masks, ..
    }: &Profile,
) -> bool {
    // An even number of channels in a module makes address bits pick among them.
    let turns = (0..dram.channels_per_module.trailing_zeros()).map(|bit| dram.row_size.0 << bit);
    let masks = dram.module_masks.masks().iter().copied().chain(turns);
    let channels = XorHash::new(masks.collect::<Vec<_>>());
    let in_page = color_masks.restricted_to(PAGE.0 - 1);
    channels.within(!(CHUNK.0 - 1)) == color_masks.canonical()
        && in_page.rank() == color_masks.rank()
}
