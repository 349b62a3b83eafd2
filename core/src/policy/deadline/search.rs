//! Finds the smallest share in which one tenant meets its deadline, with room left for the others.

use std::cmp::Reverse;

use super::Deadline;
use crate::policy::pool::{Share, Size};
use crate::{Infeasible, Nanos, Partition, Placement, Predictor, View};

/// The free units, and the sides that the next tenant takes its own from.
pub(super) struct FreeUnits {
    free: Vec<Share>,
    sides: Vec<usize>,
}

impl FreeUnits {
    /// One for each side to begin with. That which has the most left comes first.
    pub fn choices(free: &[Share], whole: &[Share]) -> Vec<Self> {
        let mut sides: Vec<usize> = (0..free.len()).collect();
        sides.sort_by_key(|&side| {
            let size = free[side].size();
            Reverse((size.sms.min(size.colors), size))
        });
        let choice = |&first: &usize| {
            // Only a tenant that has a whole side reaches into the next.
            let reaches = free[first].size() == whole[first].size();
            let others = sides.iter().copied().filter(|&it| reaches && it != first);
            Self {
                free: free.to_vec(),
                sides: [first].into_iter().chain(others).collect(),
            }
        };
        sides.iter().map(choice).collect()
    }

    /// A share of `size`, and what is then left.
    pub fn after(&self, size: Size) -> (Share, Vec<Share>) {
        let mut free = self.free.clone();
        let mut share = Share {
            side: self.sides[0],
            ..Share::default()
        };
        for &side in &self.sides {
            share.absorb(free[side].take(Size {
                sms: size.sms - share.sms.len(),
                colors: size.colors - share.colors.len(),
            }));
        }
        (share, free)
    }

    pub fn all(&self) -> Share {
        let (sms, colors) = (usize::MAX, usize::MAX);
        self.after(Size { sms, colors }).0
    }
}

/// Whether `free` has SMs for each tenant, colors for each critical one, and colors for the rest.
fn can_host(view: &View<'_>, free: &[Share], critical: usize, best_effort: usize) -> bool {
    let sizes = free.iter().map(Share::size);
    if !view.mechanism.colors_memory() {
        return sizes.map(|size| size.sms).sum::<usize>() >= critical + best_effort;
    }
    let usable = sizes.filter(|size| size.colors > 0);
    let pairs: usize = usable.clone().map(|size| size.sms.min(size.colors)).sum();
    pairs >= critical + best_effort.min(1)
        && usable.map(|size| size.sms).sum::<usize>() >= critical + best_effort
}

/// What a tenant is to leave most of, where either would do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scarce {
    Sms,
    Colors,
}

impl Scarce {
    pub const ALL: [Self; 2] = [Self::Sms, Self::Colors];
}

/// The search for one tenant's size.
pub(super) struct Search<'a> {
    pub policy: &'a Deadline,
    pub view: &'a View<'a>,
    pub model: &'a dyn Predictor,
    pub tenant: usize,
    /// The longest runtime that keeps its jobs on time.
    pub allowed: Nanos,
    pub available: &'a FreeUnits,
    pub scarce: Scarce,
}

impl Search<'_> {
    /// Runs beside neighbors are the costly ones to predict. So it searches by runtimes alone, and
    /// scales those by the slowdown that it saw beside the worst neighbors in a size that failed.
    pub fn smallest(&self, critical: usize, best_effort: usize) -> Result<Size, Infeasible> {
        let (least, most) = self.limits(critical, best_effort)?;
        let mut slowdown = 1.0_f64;
        let mut failed = Vec::new();
        loop {
            let size = self.smallest_alone(least, most, slowdown, &failed)?;
            let worst = self.runtime(size, |partition| Placement::BesideWorst(partition))?;
            if worst <= self.allowed {
                return Ok(size);
            }
            if size == most {
                return Err(self.too_slow(most, worst));
            }
            let alone = self.runtime(size, |partition| Placement::Alone(partition))?;
            slowdown = worst.0 as f64 / alone.0.max(1) as f64;
            failed.push(size);
        }
    }

    /// The least size that holds its memory, and the most that leaves room for the others.
    fn limits(&self, critical: usize, best_effort: usize) -> Result<(Size, Size), Infeasible> {
        let demand = &self.view.tenants[self.tenant];
        let all = self.available.all();
        let no_room = || {
            let needs = match demand.memory.0 {
                0 => String::new(),
                _ => format!(" with {} of memory", demand.memory),
            };
            Infeasible(format!(
                "{} has too few SMs or colors left to give `{}` its own{needs} and seat {} more",
                self.view.layout.name,
                demand.name,
                critical + best_effort
            ))
        };
        let colors = all.colors_to_hold(self.view, demand).ok_or_else(no_room)?;
        let most = (1..=all.sms.len())
            .flat_map(|sms| (colors..=all.colors.len()).map(move |colors| Size { sms, colors }))
            .filter(|&size| {
                can_host(
                    self.view,
                    &self.available.after(size).1,
                    critical,
                    best_effort,
                )
            })
            .max_by_key(|size| (size.sms * size.colors.max(1), *size));
        Ok((Size { sms: 1, colors }, most.ok_or_else(no_room)?))
    }

    /// Grows SMs and colors together, then sheds SMs, then colors. To save colors it sheds those
    /// first, with all SMs. Gives `most` if none fits.
    fn smallest_alone(
        &self,
        least: Size,
        most: Size,
        slowdown: f64,
        failed: &[Size],
    ) -> Result<Size, Infeasible> {
        let fits = |size: Size| -> Result<bool, Infeasible> {
            if failed.contains(&size) {
                return Ok(false);
            }
            let alone = self.runtime(size, |partition| Placement::Alone(partition))?;
            Ok(alone.0 as f64 * slowdown <= self.allowed.0 as f64)
        };
        if self.scarce == Scarce::Colors {
            let colors = first(least.colors, most.colors, |colors| {
                fits(Size { colors, ..most })
            })?;
            let sms = first(1, most.sms, |sms| fits(Size { sms, colors }))?;
            return Ok(Size { sms, colors });
        }
        let with_sms = |sms: usize| Size {
            sms,
            colors: (sms * most.colors).div_ceil(most.sms).max(least.colors),
        };
        let Size { sms, colors } = with_sms(first(1, most.sms, |sms| fits(with_sms(sms)))?);
        if !fits(Size { sms, colors })? {
            return Ok(most);
        }
        let sms = last_going_down(sms, 1, |sms| fits(Size { sms, colors }))?;
        let colors = last_going_down(colors, least.colors, |colors| fits(Size { sms, colors }))?;
        Ok(Size { sms, colors })
    }

    /// The 99th percentile in `size`, with the margin.
    fn runtime(
        &self,
        size: Size,
        placed: fn(&Partition) -> Placement<'_>,
    ) -> Result<Nanos, Infeasible> {
        let partition = self.available.after(size).0.partition(self.view);
        let predicted = self.model.runtime(self.tenant, placed(&partition))?;
        Ok(self.policy.with_margin(predicted.p99))
    }

    fn too_slow(&self, most: Size, worst: Nanos) -> Infeasible {
        let partition = self.available.after(most).0.partition(self.view);
        Infeasible(format!(
            "`{}` keeps its deadline only if a job takes at most {}. In the largest partition \
             left for it (SMs: {}, colors: {}) a job takes {worst} beside the worst neighbors, \
             with the margin of {}%. It would fit there with a deadline of {worst} and as long \
             between jobs",
            self.view.tenants[self.tenant].name,
            self.allowed,
            partition.sms.len(),
            partition.colors.len(),
            self.policy.margin,
        ))
    }
}

/// Bisects for the first value that `fits`, and gives `high` if none before it does.
fn first(
    mut low: usize,
    mut high: usize,
    fits: impl Fn(usize) -> Result<bool, Infeasible>,
) -> Result<usize, Infeasible> {
    while low < high {
        let middle = low.midpoint(high);
        if fits(middle)? {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Ok(high)
}

fn last_going_down(
    mut value: usize,
    least: usize,
    fits: impl Fn(usize) -> Result<bool, Infeasible>,
) -> Result<usize, Infeasible> {
    while value > least && fits(value - 1)? {
        value -= 1;
    }
    Ok(value)
}
