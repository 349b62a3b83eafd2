//! Dividing whole things in proportion to weights.

use std::cmp::Reverse;

use crate::ColorSet;

/// A tenant's claim, relative to the others'. It is above 0.
pub type Weight = usize;

/// Each weight's part of `count`, which may leave some over.
pub fn rounded_down(count: usize, weights: &[Weight]) -> Vec<usize> {
    let total: Weight = weights.iter().sum();
    weights.iter().map(|w| count * w / total).collect()
}

/// Each weight's part of `count`. The spare ones go to the largest remainders, the last first.
pub fn in_full(count: usize, weights: &[Weight]) -> Vec<usize> {
    let total: Weight = weights.iter().sum();
    let mut parts = rounded_down(count, weights);
    let spare = count - parts.iter().sum::<usize>();
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by_key(|&index| Reverse((count * weights[index] % total, index)));
    for &index in &order[..spare] {
        parts[index] += 1;
    }
    parts
}

/// Each weight's part of `colors`, if all are whole.
///
/// Where `colors` is a coset of a subspace, so is each part whose size is a power of two, and a
/// card reaches such a part through fewer arenas. In rising order, every aligned run of a power of
/// two is a coset; so those parts are cut first, from the largest down.
pub fn colors(colors: &ColorSet, weights: &[Weight]) -> Option<Vec<ColorSet>> {
    let counts = rounded_down(colors.len(), weights);
    if counts.iter().sum::<usize>() < colors.len() {
        return None;
    }
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by_key(|&index| Reverse((counts[index].is_power_of_two(), counts[index])));
    let mut rest = colors.iter();
    let mut parts = vec![ColorSet::default(); weights.len()];
    for index in order {
        parts[index] = rest.by_ref().take(counts[index]).collect();
    }
    Some(parts)
}

/// The indices of `weights` in `count` groups with equal sums, each with the earliest that fit.
pub fn into_equal_groups(weights: &[Weight], count: usize) -> Option<Vec<Vec<usize>>> {
    let total: Weight = weights.iter().sum();
    if !total.is_multiple_of(count) {
        return None;
    }
    let mut rest: Vec<usize> = (0..weights.len()).collect();
    let take = |_| take_sum(&mut rest, weights, total / count);
    (0..count).map(take).collect()
}

/// `count` groups of indices with equal sums of claims, in which only the heaviest weight is split.
/// The others are packed tightly, so that it has as much of one group as it can.
pub fn around_the_heaviest(weights: &[Weight], count: usize) -> Option<Vec<Vec<(usize, Weight)>>> {
    let mut order = Vec::from_iter(0..weights.len());
    order.sort_by_key(|&index| Reverse(weights[index]));
    let (&heaviest, others) = order.split_first()?;
    // Claims are weights times `count`, so that each group has room for the weights' whole sum.
    let mut groups = vec![(weights.iter().sum::<Weight>(), Vec::new()); count];
    for &index in others {
        let claim = weights[index] * count;
        let (room, members) = groups.iter_mut().rfind(|(room, _)| *room >= claim)?;
        *room -= claim;
        members.push((index, claim));
    }
    let filled = |(room, members): (Weight, Vec<_>)| {
        let rest = (room > 0).then_some((heaviest, room));
        rest.into_iter().chain(members).collect()
    };
    Some(groups.into_iter().map(filled).collect())
}

/// Takes from `indices` the earliest ones whose weights add up to `sum`.
fn take_sum(indices: &mut Vec<usize>, weights: &[Weight], sum: Weight) -> Option<Vec<usize>> {
    // For each smaller sum, the last index from which on it can still be made.
    let mut last_start = vec![None; sum + 1];
    last_start[0] = Some(weights.len());
    for &index in indices.iter().rev() {
        for part in (weights[index]..=sum).rev() {
            if last_start[part].is_none() && last_start[part - weights[index]].is_some() {
                last_start[part] = Some(index);
            }
        }
    }
    last_start[sum]?;
    let mut missing = sum;
    let fits = |index: &mut usize| match missing.checked_sub(weights[*index]) {
        Some(rest) if last_start[rest] > Some(*index) => {
            missing = rest;
            true
        }
        _ => false,
    };
    Some(indices.extract_if(.., fits).collect())
}
