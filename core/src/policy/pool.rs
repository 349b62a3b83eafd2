//! A device cut into the units that `utility`, `deadline` and `feedback` hand out.

use super::weighted::check_count;
use super::{Demand, Infeasible, View, gpcs, split};
use crate::{Bytes, ColorSet, Partition, Plan, SmSet};

/// The SMs and the colors are cut into about this many units. More would cost more predictions than
/// they gain in fit.
const SM_UNITS: usize = 16;
const COLOR_UNITS: usize = 8;

/// A number of units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Size {
    pub sms: usize,
    pub colors: usize,
}

/// Units of one tenant, or the free ones of one side.
#[derive(Clone, Debug, Default)]
pub(super) struct Share {
    /// The side that they are on, or the first of those sides.
    pub side: usize,
    pub sms: Vec<SmSet>,
    /// Empty if the mechanism colors no memory.
    pub colors: Vec<ColorSet>,
}

impl Share {
    /// Every side of the device, whole. Sides count as one where they cannot be kept apart.
    ///
    /// A unit of SMs is a GPC where the device has sides, because a GPC's SMs share its path to
    /// memory. It is a slice of a side on other devices, or if there are more tenants than GPCs.
    pub fn sides(view: &View<'_>) -> Result<Vec<Self>, Infeasible> {
        let (layout, tenants) = (view.layout, view.tenants.len());
        check_count(layout, tenants)?;
        let count = layout.side_count();
        let whole_gpcs = gpcs_as_units(view);
        let mut sides: Vec<Self> = (0..count)
            .map(|side| {
                let sms: Vec<_> = layout.sms_of(side).iter().collect();
                let colors: Vec<_> = layout.colors_of(side).iter().collect();
                let slices = SM_UNITS.max(tenants).div_ceil(count);
                Self {
                    side,
                    sms: match &whole_gpcs {
                        Some(gpcs) => gpcs[side].clone(),
                        None => sliced(&sms, layout.sm_grain, slices),
                    },
                    colors: if view.mechanism.colors_memory() {
                        sliced(&colors, 1, COLOR_UNITS.max(tenants).div_ceil(count))
                    } else {
                        Vec::new()
                    },
                }
            })
            .collect();
        if tenants < count || !view.mechanism.colors_memory() {
            let mut whole = Self::default();
            sides.drain(..).for_each(|side| whole.absorb(side));
            sides.push(whole);
        }
        Ok(sides)
    }

    pub fn size(&self) -> Size {
        Size {
            sms: self.sms.len(),
            colors: self.colors.len(),
        }
    }

    /// Takes `size`, or as much of it as there is. The largest units of SMs go first.
    pub fn take(&mut self, size: Size) -> Self {
        let colors = size.colors.min(self.colors.len());
        Self {
            side: self.side,
            sms: self.sms.drain(..size.sms.min(self.sms.len())).collect(),
            colors: self.colors.drain(..colors).collect(),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.sms.extend(other.sms);
        self.colors.extend(other.colors);
    }

    /// A partition of these units, with the memory of its colors.
    pub fn partition(&self, view: &View<'_>) -> Partition {
        let layout = view.layout;
        let colors: ColorSet = if view.mechanism.colors_memory() {
            self.colors.iter().flat_map(ColorSet::iter).collect()
        } else {
            layout.all_colors()
        };
        let memory = Bytes(layout.memory.0 / layout.color_count() as u64 * colors.len() as u64);
        Partition::new(
            self.sms.iter().flat_map(SmSet::iter).collect(),
            colors,
            memory,
        )
    }

    /// How many of its first units of colors hold the memory that `demand` needs, if they can.
    pub fn colors_to_hold(&self, view: &View<'_>, demand: &Demand) -> Option<usize> {
        let least = usize::from(view.mechanism.colors_memory());
        (least..=self.colors.len()).find(|&colors| {
            let share = self.clone().take(Size { sms: 0, colors });
            share.partition(view).memory_limit >= demand.memory
        })
    }
}

/// Each side's GPCs, if they are known and can be handed out.
fn gpcs_as_units(view: &View<'_>) -> Option<Vec<Vec<SmSet>>> {
    let layout = view.layout;
    let grain = layout.sm_grain;
    let sides: Vec<_> = (0..layout.side_count())
        .map(|side| gpcs::of_side(layout, side))
        .collect();
    let is_aligned = |gpc: &Vec<usize>| {
        gpc.chunks(grain)
            .all(|run| run[0] % grain == 0 && run.last() == Some(&(run[0] + grain - 1)))
    };
    let suits = view.mechanism.confines_sms()
        && sides.len() > 1
        && sides.iter().all(|gpcs| gpcs.len() > 1)
        && sides.iter().flatten().all(is_aligned)
        && (view.tenants.len()..=SM_UNITS).contains(&sides.iter().flatten().count());
    let as_sets = |gpcs: Vec<Vec<usize>>| gpcs.into_iter().map(SmSet::from_iter).collect();
    suits.then(|| sides.into_iter().map(as_sets).collect())
}

/// Cuts `items` into at most `most` even slices of whole runs of `grain`, the larger first.
fn sliced<S: FromIterator<usize>>(items: &[usize], grain: usize, most: usize) -> Vec<S> {
    let runs = items.len() / grain;
    let count = most.min(runs);
    let mut rest = items.iter().copied();
    (0..count)
        .map(|slice| runs / count + usize::from(slice < runs % count))
        .map(|runs| rest.by_ref().take(runs * grain).collect())
        .collect()
}

/// Splits `count` by `weights` so that each gets one at least. There are no more weights than that.
pub(super) fn at_least_one_each(count: usize, weights: &[usize]) -> Vec<usize> {
    let mut parts = split::in_full(count, weights);
    while let Some(empty) = parts.iter().position(|&part| part == 0) {
        match parts.iter_mut().max() {
            Some(largest) if *largest > 1 => *largest -= 1,
            _ => break,
        }
        parts[empty] = 1;
    }
    parts
}

/// The plan that gives each tenant its share.
pub(super) fn plan(view: &View<'_>, shares: &[Share]) -> Result<Plan, Infeasible> {
    let partitions = shares.iter().map(|share| share.partition(view));
    with_memory(view, partitions.collect())
}

/// The plan of `partitions`, with the memory of their colors divided among them, if that serves the
/// tenants.
pub(super) fn with_memory(view: &View<'_>, partitions: Vec<Partition>) -> Result<Plan, Infeasible> {
    let plan = view.plan_of(partitions)?;
    view.check(&plan)?;
    Ok(plan)
}

/// Sets the memory limits. Tenants that have the same colors get what they need of them and equal
/// parts of the rest. A color that other sets contain too counts in part.
pub(super) fn divide_memory(view: &View<'_>, partitions: &mut [Partition]) {
    let per_color = view.layout.memory.0 / view.layout.color_count() as u64;
    let sets: Vec<ColorSet> = partitions.iter().map(|it| it.colors.clone()).collect();
    let owners = |color| sets.iter().filter(|set| set.contains(color)).count() as u64;
    for (partition, demand) in partitions.iter_mut().zip(view.tenants) {
        let part: u64 = (partition.colors.iter())
            .map(|color| per_color / owners(color))
            .sum();
        let (sharers, needed) = (sets.iter().zip(view.tenants))
            .filter(|(set, _)| **set == partition.colors)
            .fold((0_u64, 0_u64), |(count, sum), (_, other)| {
                (count + 1, sum.saturating_add(other.memory.0))
            });
        partition.memory_limit = match part.saturating_mul(sharers).checked_sub(needed) {
            Some(spare) => Bytes(demand.memory.0 + spare / sharers),
            None => Bytes(part),
        };
    }
}
