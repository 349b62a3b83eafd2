//! Completes the masks that timing found to the hashes of a valid profile.

use fgpu_core::{Bytes, LINE_BITS, LINE_BYTES, PAGE, Profile, Seed, Survey, XorHash};

const MOST_ROW_SIZE: Bytes = Bytes::kib(16);
const MOST_SLICE_BITS: usize = 3;
const MOST_SET_BITS: usize = 12;
/// A random mask is independent of the others at least half of the time, if any mask is.
const DRAWS: u64 = 256;

/// Replaces all hashes in `profile`, whose memory and ways are already those of the chip.
pub fn complete(profile: &mut Profile, survey: &Survey, l2_size: Bytes) {
    let addresses = profile.memory.0.next_power_of_two() - LINE_BYTES;
    let colors = survey.color_masks.masks().len();
    // Row conflicts and evictions show modules, banks and sets; fingerprints only colors.
    let [found_modules, found_banks, found_sets] = match &survey.modules {
        Some(found) => {
            [&found.module_masks, &found.bank_masks, &found.set_masks].map(XorHash::masks)
        }
        None => [&[][..]; 3],
    };
    let mut in_page = survey.color_masks.masks().to_vec();
    extend(
        &mut in_page,
        found_modules.iter().copied(),
        usize::MAX,
        LINE_BITS,
    );

    // Each module mask has one upper bit that no other has, so pages get all offsets.
    let shared_upper = addresses & !((PAGE.0 << in_page.len()) - 1);
    let with_upper =
        |(index, (mask, upper)): (usize, (&u64, u64))| mask | (PAGE.0 << index & addresses) | upper;
    let modules = in_page
        .iter()
        .zip(random("modules", shared_upper))
        .enumerate();
    let modules: Vec<u64> = modules.map(with_upper).collect();
    let completed = |label, found: &[u64]| {
        let masks = found.iter().zip(random(label, addresses & !LINE_BITS));
        let masks = masks.map(|(mask, upper)| mask | upper);
        modules.iter().copied().chain(masks).collect::<Vec<u64>>()
    };
    profile.color_masks = XorHash::new(&modules[..colors]);
    profile.dram.module_masks = XorHash::new(&modules[..]);

    let bank_bits = match survey.modules {
        Some(_) => found_banks.len(),
        None => profile.dram.bank_masks.masks().len(),
    };
    complete_banks(
        profile,
        completed("banks", found_banks),
        bank_bits,
        addresses,
    );
    complete_sets(profile, completed("sets", found_sets), l2_size, addresses);
}

/// `known` starts with the module masks.
fn complete_banks(profile: &mut Profile, mut known: Vec<u64>, bank_bits: usize, addresses: u64) {
    let dram = &mut profile.dram;
    let module_bits = dram.module_masks.masks().len();
    let count = module_bits + bank_bits;
    // Every row number must occur in every bank, which some masks allow only with longer rows.
    let below_row = |row_size: Bytes| (row_size.0 << count) - 1;
    while !is_independent(&known, below_row(dram.row_size)) && dram.row_size < MOST_ROW_SIZE {
        dram.row_size += dram.row_size;
    }
    let assumed = random("assumed banks", addresses & !(dram.row_size.0 - 1));
    extend(&mut known, assumed, count, below_row(dram.row_size));
    dram.bank_masks = XorHash::new(&known[module_bits..]);
}

/// `known` starts with the module masks. The L2 gets as near to `l2_size` as it can.
fn complete_sets(profile: &mut Profile, mut known: Vec<u64>, l2_size: Bytes, addresses: u64) {
    let Profile { l2, dram, .. } = profile;
    let module_bits = dram.module_masks.masks().len();
    let are_sets_known = known.len() > module_bits;
    let most_bits = known
        .len()
        .max(module_bits + MOST_SLICE_BITS + MOST_SET_BITS);
    // Powers of two are a hash's work, so what is left for the channels is odd.
    let shapes = (1..16_u32)
        .step_by(2)
        .flat_map(|channels| (known.len()..=most_bits).map(move |bits| (channels, bits)));
    let size =
        |(channels, bits): (u32, usize)| (u64::from(channels * l2.ways) * LINE_BYTES) << bits;
    let nearest = shapes.min_by_key(|&shape| size(shape).abs_diff(l2_size.0));
    let (channels, bits) = nearest.unwrap_or((1, known.len()));

    if !are_sets_known {
        extend(
            &mut known,
            random("assumed sets", addresses),
            bits,
            LINE_BITS,
        );
    }
    // The eviction search would have seen a further mask that had a bit inside a page.
    extend(
        &mut known,
        random("upper sets", addresses & !LINE_BITS),
        bits,
        addresses,
    );
    let in_module = &known[module_bits..];
    let slice_bits = l2.slice_masks.masks().len().min(in_module.len());
    let (slices, sets) =
        in_module.split_at(slice_bits.max(in_module.len().saturating_sub(MOST_SET_BITS)));
    (l2.slice_masks, l2.set_masks) = (XorHash::new(slices), XorHash::new(sets));
    dram.channels_per_module = channels;
}

/// Adds those `candidates` that are independent of `masks` within `bits`, until there are `count`.
fn extend(masks: &mut Vec<u64>, candidates: impl Iterator<Item = u64>, count: usize, bits: u64) {
    for candidate in candidates {
        masks.push(candidate);
        if masks.len() > count || !is_independent(masks, bits) {
            masks.pop();
        }
    }
}

fn is_independent(masks: &[u64], bits: u64) -> bool {
    XorHash::new(masks).restricted_to(bits).rank() == masks.len()
}

/// The same masks of `bits` on every run.
fn random(label: &str, bits: u64) -> impl Iterator<Item = u64> + use<> {
    let seed = Seed::default().derive(label);
    (0..DRAWS).map(move |index| seed.at(index) & bits)
}
