//! Seats the latency-critical tenants one after another, and backtracks when a later one has no room.

use itertools::iproduct;

use super::search::{FreeUnits, Scarce, Search};
use super::{Deadline, best_effort};
use crate::policy::pool::Share;
use crate::{Infeasible, Nanos, Predictor, View};

/// It gives up after so many dead ends, which is more than four tenants can have.
const MOST_DEAD_ENDS: usize = 512;

pub(super) struct Seating<'a> {
    pub policy: &'a Deadline,
    pub view: &'a View<'a>,
    pub model: &'a dyn Predictor,
    /// In the order of seating, each with the longest runtime that keeps its jobs on time.
    pub critical: Vec<(usize, Nanos)>,
    pub best_effort: Vec<usize>,
    /// Every side, whole.
    pub whole: Vec<Share>,
}

impl Seating<'_> {
    /// Each tenant's share, or the reason at the first dead end.
    pub fn shares(&self) -> Result<Vec<Share>, Infeasible> {
        let (shares, mut dead_ends) = (vec![Share::default(); self.view.tenants.len()], Vec::new());
        let seated = self.seat_from(0, shares, self.whole.clone(), &mut dead_ends);
        seated.ok_or_else(|| dead_ends.swap_remove(0))
    }

    /// A tenant first tries the side that has the most left, and there as few SMs as will do.
    fn seat_from(
        &self,
        next: usize,
        mut shares: Vec<Share>,
        free: Vec<Share>,
        dead_ends: &mut Vec<Infeasible>,
    ) -> Option<Vec<Share>> {
        let Some(&(tenant, allowed)) = self.critical.get(next) else {
            return self
                .share_out(shares, free)
                .map_err(|it| dead_ends.push(it))
                .ok();
        };
        let (choices, mut tried) = (FreeUnits::choices(&free, &self.whole), Vec::new());
        for (scarce, (choice, available)) in iproduct!(Scarce::ALL, choices.iter().enumerate()) {
            if dead_ends.len() >= MOST_DEAD_ENDS {
                break;
            }
            let Self {
                policy,
                view,
                model,
                ..
            } = *self;
            let search = Search {
                policy,
                view,
                model,
                tenant,
                allowed,
                available,
                scarce,
            };
            match search.smallest(self.critical.len() - next - 1, self.best_effort.len()) {
                Ok(size) if tried.contains(&(choice, size)) => {}
                Ok(size) => {
                    tried.push((choice, size));
                    let rest;
                    (shares[tenant], rest) = available.after(size);
                    if let Some(all) = self.seat_from(next + 1, shares.clone(), rest, dead_ends) {
                        return Some(all);
                    }
                }
                Err(reason) => dead_ends.push(reason),
            }
        }
        None
    }

    /// Gives what is `free` to the best-effort tenants, or else to a critical one on its side.
    fn share_out(
        &self,
        mut shares: Vec<Share>,
        mut free: Vec<Share>,
    ) -> Result<Vec<Share>, Infeasible> {
        best_effort::assign(self.view, self.best_effort.clone(), &mut free, &mut shares)?;
        // On another side these units would send a tenant's traffic through this side's cache.
        for rest in free {
            let here = self
                .critical
                .iter()
                .find(|it| shares[it.0].side == rest.side);
            if let Some(&(tenant, _)) = here.filter(|_| !rest.sms.is_empty()) {
                shares[tenant].absorb(rest);
            }
        }
        Ok(shares)
    }
}
