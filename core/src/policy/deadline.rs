//! The smallest partitions that meet the deadlines, and the rest for best-effort tenants.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::pool::{self, Share, Size};
use super::{Infeasible, Placement, Policy, Predictor, View};
use crate::{Nanos, ParamError, Plan};

/// Gives each tenant with a deadline the smallest partition in which it meets that deadline beside
/// the worst neighbors.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Deadline {
    /// The percentage added to each predicted runtime, for the prediction's error.
    pub margin: f64,
    /// The percentage of jobs that may be late.
    pub tolerance: f64,
}

impl Default for Deadline {
    fn default() -> Self {
        Self {
            margin: 15.0,
            tolerance: 0.0,
        }
    }
}

impl Policy for Deadline {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        match view.progress {
            Some(progress) => Ok(progress.plan.clone()),
            None => pool::plan(view, &self.shares(view, model)?),
        }
    }
}

impl Deadline {
    pub fn checked(self) -> Result<Self, ParamError> {
        if !(0.0..=1000.0).contains(&self.margin) {
            return Err(ParamError::new("margin", "must be from 0 to 1000 percent"));
        }
        if !(0.0..100.0).contains(&self.tolerance) {
            let reason = "must be at least 0 and under 100 percent";
            return Err(ParamError::new("tolerance", reason));
        }
        Ok(self)
    }

    pub fn with_margin(&self, runtime: Nanos) -> Nanos {
        Nanos((runtime.0 as f64 * (1.0 + self.margin / 100.0)).ceil() as u64)
    }

    /// Seats the most demanding tenant first, each on the side that has the most left.
    pub fn shares(&self, view: &View<'_>, model: &dyn Predictor) -> Result<Vec<Share>, Infeasible> {
        let whole = Share::sides(view)?;
        let (mut critical, mut best_effort) = (Vec::new(), Vec::new());
        for (tenant, demand) in view.tenants.iter().enumerate() {
            let Some(allowed) = demand.longest_runtime(self.tolerance / 100.0) else {
                best_effort.push(tenant);
                continue;
            };
            let room = Room::of(&whole, &whole);
            let colors = room.all().colors_to_hold(view, demand).ok_or_else(|| {
                let (name, device) = (&demand.name, &view.layout.name);
                Infeasible(format!(
                    "`{name}` needs {} of memory, more than {device} has",
                    demand.memory
                ))
            })?;
            let smallest = room.after(Size { sms: 1, colors }).0.partition(view);
            let slowest = model.runtime(tenant, Placement::Alone(&smallest))?;
            critical.push((tenant, allowed, slowest.p99.0 as f64 / allowed.0 as f64));
        }
        critical.sort_by(|(_, _, load), (_, _, other)| other.total_cmp(load));

        let mut free = whole.clone();
        let mut shares = vec![Share::default(); view.tenants.len()];
        for (seated, &(tenant, allowed, _)) in critical.iter().enumerate() {
            let search = Search {
                policy: self,
                view,
                model,
                tenant,
                allowed,
                room: Room::of(&free, &whole),
            };
            let size = search.smallest(critical.len() - seated - 1, best_effort.len())?;
            (shares[tenant], free) = search.room.after(size);
        }
        seat_best_effort(view, best_effort, &mut free, &mut shares)?;
        // On another side these units would send a tenant's traffic through this side's cache.
        for rest in free {
            let here = critical.iter().find(|it| shares[it.0].side == rest.side);
            if let Some(&(tenant, ..)) = here.filter(|_| !rest.sms.is_empty()) {
                shares[tenant].absorb(rest);
            }
        }
        Ok(shares)
    }
}

/// The free units, and the sides that the next tenant takes its own from.
struct Room {
    free: Vec<Share>,
    sides: Vec<usize>,
}

impl Room {
    fn of(free: &[Share], whole: &[Share]) -> Self {
        let mut sides: Vec<usize> = (0..free.len()).collect();
        sides.sort_by_key(|&side| {
            let size = free[side].size();
            Reverse((size.sms.min(size.colors), size))
        });
        // Only a tenant that has a whole side reaches into the next.
        if free[sides[0]].size() != whole[sides[0]].size() {
            sides.truncate(1);
        }
        Self {
            free: free.to_vec(),
            sides,
        }
    }

    /// A share of `size`, and what is then left.
    fn after(&self, size: Size) -> (Share, Vec<Share>) {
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

    fn all(&self) -> Share {
        let (sms, colors) = (usize::MAX, usize::MAX);
        self.after(Size { sms, colors }).0
    }
}

/// Whether `free` has SMs for each tenant, colors for each critical one, and colors for the rest.
fn can_seat(view: &View<'_>, free: &[Share], critical: usize, best_effort: usize) -> bool {
    let sizes = free.iter().map(Share::size);
    if !view.mechanism.colors_memory() {
        return sizes.map(|size| size.sms).sum::<usize>() >= critical + best_effort;
    }
    let usable = sizes.filter(|size| size.colors > 0);
    let pairs: usize = usable.clone().map(|size| size.sms.min(size.colors)).sum();
    pairs >= critical + best_effort.min(1)
        && usable.map(|size| size.sms).sum::<usize>() >= critical + best_effort
}

/// The search for one tenant's size.
struct Search<'a> {
    policy: &'a Deadline,
    view: &'a View<'a>,
    model: &'a dyn Predictor,
    tenant: usize,
    /// The longest runtime that keeps its jobs on time.
    allowed: Nanos,
    room: Room,
}

impl Search<'_> {
    /// Runs beside neighbors are the costly ones to predict. So it searches by runtimes alone, and
    /// scales those by the slowdown that it saw beside the worst neighbors in a size that failed.
    fn smallest(&self, critical: usize, best_effort: usize) -> Result<Size, Infeasible> {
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
        let all = self.room.all();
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
            .filter(|&size| can_seat(self.view, &self.room.after(size).1, critical, best_effort))
            .max_by_key(|size| (size.sms * size.colors.max(1), *size));
        Ok((Size { sms: 1, colors }, most.ok_or_else(no_room)?))
    }

    /// Grows SMs and colors together, then sheds SMs, then colors. Gives `most` if none fits.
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
        let rung = |sms: usize| Size {
            sms,
            colors: (sms * most.colors).div_ceil(most.sms).max(least.colors),
        };
        let Size { sms, colors } = rung(first(1, most.sms, |sms| fits(rung(sms)))?);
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
        placed: fn(&crate::Partition) -> Placement<'_>,
    ) -> Result<Nanos, Infeasible> {
        let partition = self.room.after(size).0.partition(self.view);
        let predicted = self.model.runtime(self.tenant, placed(&partition))?;
        Ok(self.policy.with_margin(predicted.p99))
    }

    fn too_slow(&self, most: Size, worst: Nanos) -> Infeasible {
        let partition = self.room.after(most).0.partition(self.view);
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

/// Deals the tenants to the sides, and splits each side's free units among its tenants by weight.
/// They share its colors if those do not go around.
fn seat_best_effort(
    view: &View<'_>,
    mut tenants: Vec<usize>,
    free: &mut [Share],
    shares: &mut [Share],
) -> Result<(), Infeasible> {
    let weight = |tenant: usize| usize::from(view.tenants[tenant].weight.max(1));
    tenants.sort_by_key(|&tenant| Reverse(weight(tenant)));
    let mut seated = vec![Vec::new(); free.len()];
    for tenant in tenants {
        let has_room = |side: &usize| {
            let memory = free[*side].colors_to_hold(view, &view.tenants[tenant]);
            free[*side].sms.len() > seated[*side].len() && memory.is_some()
        };
        let appeal = |side: &usize| {
            let claims: usize = seated[*side].iter().map(|&other| weight(other)).sum();
            let sms: usize = free[*side].sms.iter().map(|unit| unit.len()).sum();
            (claims == 0, (sms << 16) / (claims + weight(tenant)))
        };
        let side = (0..free.len()).rev().filter(has_room).max_by_key(appeal);
        let side = side.ok_or_else(|| {
            let name = &view.tenants[tenant].name;
            Infeasible(format!(
                "too few SMs or too little memory is left for `{name}`"
            ))
        })?;
        seated[side].push(tenant);
    }
    for (rest, tenants) in free.iter_mut().zip(seated).filter(|it| !it.1.is_empty()) {
        let weights: Vec<usize> = tenants.iter().map(|&tenant| weight(tenant)).collect();
        let sms = pool::at_least_one_each(rest.sms.len(), &weights);
        let colors = pool::at_least_one_each(rest.colors.len(), &weights);
        let go_around = tenants.iter().zip(&colors).all(|(&tenant, &colors)| {
            let needed = rest.colors_to_hold(view, &view.tenants[tenant]);
            needed.is_some_and(|needed| needed <= colors)
        });
        let all_colors = rest.colors.clone();
        for ((tenant, sms), colors) in tenants.into_iter().zip(sms).zip(colors) {
            shares[tenant] = rest.take(Size { sms, colors });
            if !go_around {
                shares[tenant].colors.clone_from(&all_colors);
            }
        }
    }
    Ok(())
}
