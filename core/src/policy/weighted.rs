//! Shares in proportion to weights, aligned to the chip's sides, GPCs and colors.

use super::split::{self, Weight};
use super::{Infeasible, Policy, Predictor, View, gpcs};
use crate::{Bytes, ColorSet, Layout, Mechanism, Mig, Partition, Plan, Sharing, SmSet};

/// Each tenant's SMs, colors and memory in proportion to its weight.
///
/// On a chip with sides, a partition that is confined gets whole GPCs of one side and colors of
/// that side, since a shared GPC or a color across the chip ruins its isolation. Elsewhere it gets
/// a run of SMs. Of equal weights, the later tenant gets the spare SMs. `sm` and `sm-color` get the
/// same SMs, so they differ in their colors alone.
///
/// Where the weights do not add up to whole sides, the heaviest tenant lies on several. Under `mig`
/// each gets the nearest instance, and under `mps-priority` the whole GPU.
#[derive(Clone, Debug)]
pub struct Weighted {
    weights: Vec<Weight>,
}

impl Weighted {
    /// With one weight for each tenant.
    pub fn new(weights: impl IntoIterator<Item = u8>) -> Self {
        Self {
            weights: weights.into_iter().map(Weight::from).collect(),
        }
    }

    /// Each tenant's SMs and colors, where the chip is divided as a whole.
    fn across_the_chip(&self, view: &View<'_>) -> Result<Vec<(SmSet, ColorSet)>, Infeasible> {
        let layout = view.layout;
        let runs = layout.sm_count() / layout.sm_grain;
        let counts = if layout.side_count() > 1 {
            // Only the number counts here, and equal weights should mean equal ceilings.
            split::rounded_down(runs, &self.weights)
        } else {
            split::in_full(runs, &self.weights)
        };
        if counts.contains(&0) {
            return Err(too_few_sms(layout, view.tenants.len()));
        }
        let mut rest = 0..layout.sm_count();
        let take = |count: usize| rest.by_ref().take(count * layout.sm_grain).collect();
        let colors = self.colors(view, &layout.all_colors(), &self.weights)?;
        Ok(counts.into_iter().map(take).zip(colors).collect())
    }

    /// Each tenant's SMs and colors, where each side is divided by itself.
    fn side_by_side(&self, view: &View<'_>) -> Result<Vec<(SmSet, ColorSet)>, Infeasible> {
        let layout = view.layout;
        let sides = self.claims_by_side(layout.side_count());
        let sides = sides.ok_or_else(|| self.uneven_sides(view))?;
        let mut shares = vec![(SmSet::default(), ColorSet::default()); view.tenants.len()];
        for (side, claims) in sides.into_iter().enumerate() {
            let (tenants, weights): (Vec<usize>, Vec<Weight>) = claims.into_iter().unzip();
            let colors = self.colors(view, &layout.colors_of(side), &weights)?;
            let gpcs = gpcs::of_side(layout, side);
            let sms = gpcs::assign(&gpcs, &weights).ok_or_else(|| {
                Infeasible(format!(
                    "tenants that share a GPC are not isolated, and side {side} of {} has {} for \
                     {} partitions",
                    layout.name,
                    gpcs.len(),
                    tenants.len()
                ))
            })?;
            for (&tenant, (sms, colors)) in tenants.iter().zip(sms.into_iter().zip(colors)) {
                let (own_sms, own_colors) = &mut shares[tenant];
                *own_sms = own_sms.iter().chain(sms.iter()).collect();
                *own_colors = own_colors.iter().chain(colors.iter()).collect();
            }
        }
        Ok(shares)
    }

    /// By side, its tenants with their claims on it. Each tenant lies on one side if that can be,
    /// and otherwise all do but the heaviest.
    fn claims_by_side(&self, sides: usize) -> Option<Vec<Vec<(usize, Weight)>>> {
        let claims = |group: Vec<usize>| group.into_iter().map(|it| (it, self.weights[it]));
        match split::into_equal_groups(&self.weights, sides) {
            Some(groups) => Some(groups.into_iter().map(|it| claims(it).collect()).collect()),
            None if self.is_equal() => None,
            None => split::around_the_heaviest(&self.weights, sides),
        }
    }

    fn colors(
        &self,
        view: &View<'_>,
        colors: &ColorSet,
        weights: &[Weight],
    ) -> Result<Vec<ColorSet>, Infeasible> {
        let View {
            layout, mechanism, ..
        } = *view;
        if !mechanism.colors_memory() {
            return Ok(vec![layout.all_colors(); weights.len()]);
        }
        split::colors(colors, weights).ok_or_else(|| {
            let (kind, how) = if self.is_equal() {
                ("equal", format!("{} ways", view.tenants.len()))
            } else {
                ("whole", format!("as {:?}", self.weights))
            };
            Infeasible(format!(
                "{mechanism} needs {kind} shares of colors, and the {} known on {} cannot be \
                 split {how}",
                layout.color_count(),
                layout.name
            ))
        })
    }

    fn uneven_sides(&self, view: &View<'_>) -> Infeasible {
        let (name, sides) = (&view.layout.name, view.layout.side_count());
        Infeasible(if self.is_equal() {
            format!(
                "{name} has {sides} sides, which {} equal partitions cannot fill evenly",
                view.tenants.len()
            )
        } else {
            format!(
                "all partitions but the largest must lie on one of the {sides} sides of {name}, \
                 and shares of {:?} do not fit so",
                self.weights
            )
        })
    }

    fn is_equal(&self) -> bool {
        self.weights.iter().all(|&weight| weight == self.weights[0])
    }
}

impl Policy for Weighted {
    fn plan(&mut self, view: &View<'_>, _: &dyn Predictor) -> Result<Plan, Infeasible> {
        let (layout, mechanism, tenants) = (view.layout, view.mechanism, view.tenants.len());
        check_count(layout, tenants)?;
        if self.weights.len() != tenants || self.weights.contains(&0) {
            return Err(Infeasible(format!(
                "each of {tenants} tenants needs a weight above 0, and there are {:?}",
                self.weights
            )));
        }
        let shares = if mechanism == Mechanism::Mig {
            (Mig::of(layout).and_then(|it| it.split(&self.weights))).map_err(Infeasible)?
        } else if mechanism == Mechanism::MpsPriority {
            vec![(layout.all_sms(), layout.all_colors()); tenants]
        } else if layout.side_count() > 1 && tenants > 1 && mechanism.confines_sms() {
            self.side_by_side(view)?
        } else {
            self.across_the_chip(view)?
        };
        let per_weight = layout.memory.0 / self.weights.iter().sum::<Weight>() as u64;
        let partition = |((sms, colors), &weight): (_, &Weight)| {
            Partition::new(sms, colors, Bytes(per_weight * weight as u64))
        };
        let partitions = shares.into_iter().zip(&self.weights).map(partition);
        let sharing = if mechanism.colors_memory() {
            Sharing::Nothing
        } else {
            Sharing::most_under(mechanism)
        };
        Ok(Plan::new(layout, partitions.collect(), sharing)?)
    }
}

/// Refuses a number of tenants that no weights could fit.
pub(super) fn check_count(layout: &Layout, count: usize) -> Result<(), Infeasible> {
    if count == 0 {
        Err(Infeasible("there must be at least one partition".into()))
    } else if count > layout.sm_count() / layout.sm_grain {
        Err(too_few_sms(layout, count))
    } else {
        Ok(())
    }
}

fn too_few_sms(layout: &Layout, count: usize) -> Infeasible {
    Infeasible(format!(
        "{} has {} SMs in runs of {}, too few for the smallest of {count} partitions",
        layout.name,
        layout.sm_count(),
        layout.sm_grain,
    ))
}
