//! Compares the SMs on which a tenant's kernels ran with those of its partition.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fgpu_core::{Grant, Layout, Mechanism, Partition};

/// `found` has the side and the GPC of each SM, with GPCs in a numbering of its own. If they
/// are the partition's, this gives its grant, with no pass yet.
pub fn check(
    layout: &Layout,
    mechanism: Mechanism,
    partition: &Partition,
    found: &[(usize, usize)],
) -> Result<Grant> {
    let (count, asked) = (found.len(), partition.sms.len());
    match (mechanism.limits_sms(), mechanism.confines_sms()) {
        (false, _) => ensure!(
            count >= layout.sm_count(),
            "its kernels ran on {count} SMs, not on all {}",
            layout.sm_count()
        ),
        (true, false) => {
            // A whole percent, and then MPS's own rounding.
            let slack = layout.sm_count().div_ceil(100).max(layout.sm_grain).max(2);
            ensure!(
                count.abs_diff(asked) <= slack,
                "its kernels ran on {count} SMs, not on about {asked}"
            );
        }
        (true, true) => {
            let location = |sm: usize| (layout.sm_sides[sm], layout.sm_gpcs[sm]);
            let asked = shape(partition.sms.iter().map(location));
            let found = shape(found.iter().copied());
            ensure!(
                found == asked,
                "by side and GPC, its kernels ran on {found:?} SMs, not on {asked:?}"
            );
        }
    }
    Ok(Grant {
        sm_count: count,
        sms: mechanism.confines_sms().then(|| partition.sms.clone()),
        colors: mechanism.colors_memory().then(|| partition.colors.clone()),
        budget: partition.budget,
        has_priority: partition.has_priority,
        ..Grant::default()
    })
}

/// For each side, the numbers of SMs in its GPCs, rising.
fn shape(locations: impl Iterator<Item = (usize, usize)>) -> [Vec<usize>; 2] {
    let mut counts = BTreeMap::new();
    locations.for_each(|location| *counts.entry(location).or_insert(0) += 1);
    [0, 1].map(|wanted| {
        let on_side = counts.iter().filter(|((side, _), _)| *side == wanted);
        let mut sizes: Vec<usize> = on_side.map(|(_, &count)| count).collect();
        sizes.sort_unstable();
        sizes
    })
}
