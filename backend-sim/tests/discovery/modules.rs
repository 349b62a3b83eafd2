//! The paper's discovery recovers the hashes that a profile hides.

use fgpu_core::{Bytes, LINE_BITS, Modules, Probe, Profile, XorHash};
use fgpu_sim::{Noise, SimulatedProbe};

use crate::{probe, profile, small_chip};

fn in_page(hashes: &[&XorHash]) -> XorHash {
    let masks = hashes.iter().flat_map(|hash| hash.masks()).copied();
    XorHash::new(masks.collect::<Vec<_>>()).restricted_to(LINE_BITS)
}

pub fn assert_hashes(found: &Modules, profile: &Profile) {
    let Profile { l2, dram, .. } = profile;
    assert_eq!(found.module_masks, in_page(&[&dram.module_masks]));
    assert_eq!(
        in_page(&[&found.module_masks, &found.bank_masks]),
        in_page(&[&dram.module_masks, &dram.bank_masks])
    );
    assert_eq!(
        in_page(&[&found.module_masks, &found.set_masks]),
        in_page(&[&dram.module_masks, &l2.slice_masks, &l2.set_masks])
    );
    assert_eq!(found.ways, l2.ways);
    assert_eq!(found.color_masks(), in_page(&[&profile.color_masks]));
}

fn assert_recovered(profile: &Profile, noise: Noise) {
    let probe = &mut probe(profile, noise);
    let found = Modules::find(probe).unwrap().unwrap();
    assert_hashes(&found, profile);
    assert_labels(&found, probe);
}

fn assert_labels(found: &Modules, probe: &mut SimulatedProbe) {
    let colors = found.color_masks();
    let pages = probe.allocate(200).unwrap();
    let labels = found.label(probe, pages[0], &pages).unwrap();
    for (&page, label) in pages.iter().zip(labels) {
        let mut chunks = (0..512).map(|chunk| chunk << 12);
        let like_reference = chunks.find(|&chunk| colors.index(chunk) == label).unwrap();
        assert_eq!(
            probe.true_color(page + like_reference),
            probe.true_color(pages[0])
        );
    }
}

#[test]
fn five_channels_a_module_and_unequal_distances_hide_no_mask() {
    let mut chip = profile("h100");
    chip.l2.set_masks = XorHash::new(&chip.l2.set_masks.masks()[..3]);
    chip.dram.bank_masks = XorHash::new(&chip.dram.bank_masks.masks()[..3]);
    chip.l2.ways = 4;
    assert_recovered(&chip, Noise::QUIET);
}

#[test]
#[ignore = "slow"]
fn the_h100s_hashes_are_recovered() {
    assert_recovered(&profile("h100"), Noise::QUIET);
}

/// With 14 masks, an L2 has as many sets as a page has lines.
fn with_many_sets(masks: usize, channels: u32) -> Profile {
    let mut chip = profile("gtx1080");
    let further = &[0x4_0000, 0x8_0000, 0x10_0000, 0x200][..masks - 10];
    chip.l2.set_masks = XorHash::new([chip.l2.set_masks.masks(), further].concat());
    (chip.l2.ways, chip.dram.channels_per_module) = (2, channels);
    let Profile { l2, dram, .. } = &chip;
    let all = [&dram.module_masks, &l2.slice_masks, &l2.set_masks];
    assert_eq!(in_page(&all).rank(), masks);
    chip
}

#[test]
fn an_l2_in_whose_sets_few_pages_have_two_lines_hides_no_mask() {
    assert_recovered(&with_many_sets(13, 5), Noise::QUIET);
}

#[test]
fn an_l2_in_whose_sets_no_page_has_two_lines_hides_no_mask() {
    assert_recovered(&with_many_sets(14, 1), Noise::QUIET);
}

/// [`small_chip`] with a further bank mask that has no bit inside a page.
fn with_pages_apart() -> Profile {
    let mut chip = small_chip();
    chip.dram.bank_masks = XorHash::new([chip.dram.bank_masks.masks(), &[0x1_2020_0000]].concat());
    // Only with rows so long does that mask lie below the row's number.
    chip.dram.row_size = Bytes::kib(16);
    chip
}

#[test]
fn pages_that_share_no_bank_with_the_reference_are_labeled_too() {
    // The masks inside a page are the same, and are found much sooner.
    let found = Modules::find(&mut probe(&small_chip(), Noise::QUIET));
    let (found, chip) = (found.unwrap().unwrap(), with_pages_apart());
    assert_hashes(&found, &chip);
    assert_labels(&found, &mut probe(&chip, Noise::QUIET));
}

#[test]
#[ignore = "slow"]
fn pages_that_share_no_bank_with_the_anchor_hide_no_mask() {
    assert_recovered(&with_pages_apart(), Noise::QUIET);
}

#[test]
fn noise_just_short_of_a_refusal_changes_nothing() {
    let noise = Noise {
        outlier_share: 0.2,
        ..Noise::QUIET
    };
    assert_recovered(&small_chip(), noise);
}

#[test]
fn a_busy_gpu_is_refused() {
    let probe = &mut probe(&small_chip(), Noise::BUSY);
    let error = Modules::find(probe).unwrap_err().to_string();
    assert!(error.contains("too noisy"), "{error}");

    probe.set_noise(Noise::NONE);
    let found = Modules::find(probe).unwrap().unwrap();
    let pages = probe.allocate(8).unwrap();
    probe.set_noise(Noise::BUSY);
    let error = found
        .label(probe, pages[0], &pages)
        .unwrap_err()
        .to_string();
    assert!(error.contains("too noisy"), "{error}");
}
