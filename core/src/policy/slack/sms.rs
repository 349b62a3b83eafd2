//! Which SMs the tenants of `slack` get. Each share is spread over all GPCs and both sides, so that
//! it can reach all of the chip's bandwidth.

use itertools::Itertools;

use crate::policy::pool;
use crate::{Arrivals, Layout, Nanos, Partition, SmSet, View};

/// The runs of SMs, so many at a time, in an order of which every beginning is spread over the chip.
fn spread_runs(layout: &Layout, at_a_time: usize) -> impl Iterator<Item = usize> + Clone {
    let runs = 0..layout.sm_count() / layout.sm_grain;
    runs.sorted_by_key(|run| (run / at_a_time).reverse_bits())
}

fn sms_of(layout: &Layout, runs: impl Iterator<Item = usize>) -> SmSet {
    let grain = layout.sm_grain;
    runs.flat_map(|run| run * grain..(run + 1) * grain)
        .collect()
}

/// That percentage of the SMs. Half of them are every other run.
pub(super) fn spread(layout: &Layout, percent: f64) -> SmSet {
    let runs = (layout.sm_count() / layout.sm_grain) as f64 * percent / 100.0;
    sms_of(
        layout,
        spread_runs(layout, 1).take(runs.round().max(1.0) as usize),
    )
}

/// Whether a tenant has joined and not left. Before the run, only its arrivals tell.
pub(super) fn is_present(view: &View<'_>, tenant: usize) -> bool {
    match (view.progress, &view.tenants[tenant].arrivals) {
        (Some(run), _) => run.tenants[tenant].has_joined && !run.tenants[tenant].has_left,
        (None, Arrivals::During(stay)) => stay.start == Nanos(0),
        (None, Arrivals::At(releases)) => !releases.is_empty(),
        (None, _) => true,
    }
}

/// Divides the SMs that are not `reserved` by weight, among the best-effort tenants of those that are
/// `present`. On SMs that they shared, one with large grids would keep one with short kernels waiting.
pub(super) fn divide(
    view: &View<'_>,
    reserved: &SmSet,
    present: impl Iterator<Item = usize>,
    partitions: &mut [Partition],
) {
    let layout = view.layout;
    let tenants = Vec::from_iter(present.filter(|&it| view.tenants[it].deadline.is_none()));
    // With two runs at a time, each has its part of those that latency-critical tenants leave.
    let mut runs = spread_runs(layout, 2).filter(|run| !reserved.contains(run * layout.sm_grain));
    let count = runs.clone().count();
    if !(1..=count).contains(&tenants.len()) {
        return;
    }
    let weights = Vec::from_iter(
        tenants
            .iter()
            .map(|&it| view.tenants[it].weight.max(1).into()),
    );
    for (tenant, count) in tenants
        .into_iter()
        .zip(pool::at_least_one_each(count, &weights))
    {
        partitions[tenant].sms = sms_of(layout, runs.by_ref().take(count));
    }
}
