//! The paper's discovery recovers the hashes that a profile hides.

use fgpu_core::{LINE_BITS, Modules, Probe, Profile, XorHash};
use fgpu_sim::Noise;

use crate::{probe, profile};

fn in_page(hashes: &[&XorHash]) -> XorHash {
    let masks = hashes.iter().flat_map(|hash| hash.masks()).copied();
    XorHash::new(masks.collect::<Vec<_>>()).restricted_to(LINE_BITS)
}

fn assert_recovered(profile: &Profile, noise: Noise) {
    let Profile { l2, dram, .. } = profile;
    let probe = &mut probe(profile, noise);
    let found = Modules::find(probe).unwrap().unwrap();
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
    let colors = found.color_masks();
    assert_eq!(colors, in_page(&[&profile.color_masks]));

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
fn the_gtx1080s_hashes_are_recovered() {
    assert_recovered(&profile("gtx1080"), Noise::QUIET);
}

#[test]
fn the_v100s_hashes_are_recovered() {
    assert_recovered(&profile("v100"), Noise::QUIET);
}

#[test]
fn five_channels_a_module_and_unequal_distances_hide_no_mask() {
    assert_recovered(&profile("h100"), Noise::QUIET);
}

#[test]
fn an_l2_with_more_sets_than_a_page_has_lines_hides_no_mask() {
    // With five channels a module, few pages have two lines in one set; with 14 masks, none has.
    for (further_masks, channels) in [(3, 5), (4, 1)] {
        let mut chip = profile("gtx1080");
        let further = [0x4_0000, 0x8_0000, 0x10_0000, 0x200];
        let mut masks = chip.l2.set_masks.masks().to_vec();
        masks.extend(&further[..further_masks]);
        (chip.l2.set_masks, chip.l2.ways) = (XorHash::new(masks), 2);
        chip.dram.channels_per_module = channels;
        let all = [
            &chip.dram.module_masks,
            &chip.l2.slice_masks,
            &chip.l2.set_masks,
        ];
        assert_eq!(in_page(&all).rank(), 10 + further_masks);
        assert_recovered(&chip, Noise::QUIET);
    }
}

#[test]
fn pages_that_share_no_bank_with_the_reference_are_labeled_too() {
    let mut chip = profile("v100");
    let mut masks = chip.dram.bank_masks.masks().to_vec();
    masks.extend([0x4000, 0x1_2020_0000]);
    (chip.dram.bank_masks, chip.l2.ways) = (XorHash::new(masks), 4);
    assert_recovered(&chip, Noise::QUIET);
}

#[test]
fn noise_just_short_of_a_refusal_changes_nothing() {
    let noise = Noise {
        outlier_share: 0.2,
        ..Noise::QUIET
    };
    assert_recovered(&profile("gtx1080"), noise);
}

#[test]
fn a_busy_gpu_is_refused() {
    let probe = &mut probe(&profile("gtx1080"), Noise::BUSY);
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
