//! A plan that follows the run.

use serde::{Deserialize, Serialize};

use super::deadline::Deadline;
use super::pool::{self, Share};
use super::{Infeasible, Placement, Policy, Predictor, Progress, View};
use crate::units::as_text;
use crate::{Bandwidth, Nanos, ParamError, Plan, Sharing};

/// A tenant gets help after this many late jobs, so that one hiccup moves nothing.
const LATE_JOBS: usize = 3;
/// How often the budget is set: first as given, then halved.
const BUDGET_STEPS: usize = 3;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    /// As for `deadline`.
    margin: f64,
    /// As for `deadline`.
    tolerance: f64,
    /// How often it looks at the run.
    #[serde(with = "as_text")]
    period: Nanos,
    /// How long a tenant idles before its SMs are lent.
    #[serde(with = "as_text")]
    patience: Nanos,
    /// How long no job must be late before the last help is withdrawn.
    #[serde(with = "as_text")]
    calm: Nanos,
    /// The first budget for each best-effort tenant.
    #[serde(with = "as_text")]
    budget: Bandwidth,
}

impl Default for Settings {
    fn default() -> Self {
        let Deadline { margin, tolerance } = Deadline::default();
        Self {
            margin,
            tolerance,
            period: Nanos::millis(1),
            patience: Nanos::millis(5),
            calm: Nanos::millis(200),
            budget: Bandwidth::gb_per_s(400),
        }
    }
}

/// Starts from `deadline`'s plan. It lends the SMs of idle tenants to best-effort ones, and helps a
/// tenant whose jobs are late. It never recolors, which would restart a tenant.
pub(super) struct Feedback {
    settings: Settings,
    sizing: Deadline,
    shares: Vec<Share>,
    /// By tenant, who gets its SMs while it idles.
    loans: Vec<Option<Loan>>,
    /// The help in force, the latest last.
    help: Vec<Help>,
    /// By tenant, its late jobs since the help last changed.
    late: Vec<usize>,
    changed_at: Nanos,
    /// When the plan in force took hold, or `None` if the last plan was a new one.
    settled_at: Option<Nanos>,
    last_late: Nanos,
}

#[derive(Clone, Copy)]
struct Loan {
    borrower: usize,
    /// Whether the SMs come back in time for a job that is released meanwhile.
    is_safe: bool,
}

enum Help {
    Unit { from: usize, to: usize },
    Budget,
}

impl Feedback {
    pub fn new(settings: Settings) -> Result<Self, ParamError> {
        let (margin, tolerance) = (settings.margin, settings.tolerance);
        if settings.period < Nanos::micros(10) {
            return Err(ParamError::new("period", "must be at least 10 us"));
        }
        if settings.budget < Bandwidth::gb_per_s(1) {
            return Err(ParamError::new("budget", "must be at least 1 GB/s"));
        }
        Ok(Self {
            settings,
            sizing: Deadline { margin, tolerance }.checked()?,
            shares: Vec::new(),
            loans: Vec::new(),
            help: Vec::new(),
            late: Vec::new(),
            changed_at: Nanos(0),
            settled_at: Some(Nanos(0)),
            last_late: Nanos(0),
        })
    }

    fn start(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<(), Infeasible> {
        self.shares = self.sizing.shares(view, model)?;
        self.help.clear();
        self.late = vec![0; view.tenants.len()];
        self.loans = vec![None; view.tenants.len()];
        // Lenders with deadlines come first, as they are the ones that idle again and again.
        let mut lenders = Vec::from_iter(view.tenants.iter().enumerate());
        lenders.sort_by_key(|(_, demand)| demand.deadline.is_none());
        for (tenant, demand) in lenders {
            let Some(borrower) = self.best_borrower(view, model, tenant)? else {
                continue;
            };
            let is_safe = match demand.deadline {
                None => false,
                Some(deadline) => self.time_to_return(view, model, tenant, borrower)? <= deadline,
            };
            self.loans[tenant] = Some(Loan { borrower, is_safe });
        }
        Ok(())
    }

    /// The best-effort tenant that gains the most speed from `lender`'s SMs, on top of its other
    /// loans. One from another side would load this side's cache, so it may borrow only if no
    /// tenant with a deadline remains here.
    fn best_borrower(
        &self,
        view: &View<'_>,
        model: &dyn Predictor,
        lender: usize,
    ) -> Result<Option<usize>, Infeasible> {
        let others = || (0..self.shares.len()).filter(|&other| other != lender);
        let is_critical = |tenant: usize| view.tenants[tenant].deadline.is_some();
        let is_near = |tenant: usize| self.shares[tenant].side == self.shares[lender].side;
        let is_guarded = others().any(|other| is_critical(other) && is_near(other));
        // A tenant without a deadline lends only once it has left, which is not worth predictions.
        if !is_critical(lender) {
            return Ok(self.best_effort_beside(view, lender).next());
        }
        let mut best = None;
        for borrower in others().filter(|&it| !is_critical(it) && (is_near(it) || !is_guarded)) {
            let mut share = self.shares[borrower].clone();
            for (own, loan) in self.shares.iter().zip(&self.loans) {
                if loan.is_some_and(|loan| loan.borrower == borrower) {
                    share.sms.extend_from_slice(&own.sms);
                }
            }
            let without = share.partition(view);
            share.sms.extend_from_slice(&self.shares[lender].sms);
            let rate = |placement: Placement<'_>| -> Result<f64, Infeasible> {
                Ok(1.0 / model.runtime(borrower, placement)?.mean.0.max(1) as f64)
            };
            let more =
                rate(Placement::Alone(&share.partition(view)))? - rate(Placement::Alone(&without))?;
            let gain =
                f64::from(view.tenants[borrower].weight) * more / rate(Placement::Unpartitioned)?;
            let appeal = (gain, is_near(borrower));
            if gain > 0.0 && best.is_none_or(|(most, _)| appeal > most) {
                best = Some((appeal, borrower));
            }
        }
        Ok(best.map(|(_, borrower)| borrower))
    }

    /// From a release to that job's end, if a loan has just begun: a job of the borrower before it
    /// has the SMs, a period to notice, another job, a period's allowance for the moves, and the
    /// job itself.
    fn time_to_return(
        &self,
        view: &View<'_>,
        model: &dyn Predictor,
        lender: usize,
        borrower: usize,
    ) -> Result<Nanos, Infeasible> {
        let mut time = self.settings.period + self.settings.period;
        for tenant in [lender, borrower, borrower] {
            let partition = self.shares[tenant].partition(view);
            let alone = model.runtime(tenant, Placement::Alone(&partition))?;
            time += self.sizing.with_margin(alone.p99);
        }
        Ok(time)
    }

    /// The other best-effort tenants on `tenant`'s side, whose colors its SMs are near to.
    fn best_effort_beside<'a>(
        &'a self,
        view: &'a View<'_>,
        tenant: usize,
    ) -> impl Iterator<Item = usize> + 'a {
        (0..self.shares.len()).filter(move |&other| {
            other != tenant
                && view.tenants[other].deadline.is_none()
                && self.shares[other].side == self.shares[tenant].side
        })
    }

    fn adjust_help(&mut self, view: &View<'_>, progress: &Progress<'_>) {
        let settled_at = *self.settled_at.get_or_insert(progress.now);
        for (tenant, (demand, status)) in view.tenants.iter().zip(progress.tenants).enumerate() {
            let deadline = demand.deadline.unwrap_or(Nanos(u64::MAX));
            for job in status
                .finished
                .iter()
                .filter(|job| job.duration() > deadline)
            {
                self.last_late = progress.now;
                // An earlier job was late under another plan, or because of the change.
                self.late[tenant] += usize::from(job.start >= settled_at);
            }
        }
        if let Some(tenant) = self.late.iter().position(|&late| late >= LATE_JOBS) {
            self.give_help(view, tenant);
        } else if progress.now - self.last_late.max(self.changed_at) < self.settings.calm {
            return;
        } else if let Some(Help::Unit { from, to }) = self.help.pop() {
            self.move_unit(to, from);
        }
        self.late.fill(0);
        self.changed_at = progress.now;
    }

    fn give_help(&mut self, view: &View<'_>, tenant: usize) {
        let donor = (self.best_effort_beside(view, tenant))
            .max_by_key(|&other| self.shares[other].sms.len())
            .filter(|&other| self.shares[other].sms.len() > 1);
        if let Some(from) = donor {
            self.move_unit(from, tenant);
            self.help.push(Help::Unit { from, to: tenant });
        } else if self.budget_steps() < BUDGET_STEPS {
            self.help.push(Help::Budget);
        }
    }

    fn move_unit(&mut self, from: usize, to: usize) {
        let unit = self.shares[from].sms.pop();
        self.shares[to].sms.extend(unit);
    }

    fn budget_steps(&self) -> usize {
        let steps = self.help.iter().filter(|help| matches!(help, Help::Budget));
        steps.count()
    }

    fn with_loans(&self, view: &View<'_>, progress: &Progress<'_>) -> Result<Plan, Infeasible> {
        let mut partitions = pool::plan(view, &self.shares)?.partitions().to_vec();
        let halvings = self.budget_steps().checked_sub(1);
        for (tenant, status) in progress.tenants.iter().enumerate() {
            if view.tenants[tenant].deadline.is_none() {
                partitions[tenant].budget =
                    halvings.map(|n| Bandwidth(self.settings.budget.0 >> n));
            }
            let Some(Loan { borrower, is_safe }) = self.loans[tenant] else {
                continue;
            };
            let has_rested = is_safe && status.idle_for >= self.settings.patience;
            let taker = &progress.tenants[borrower];
            let is_wanted = taker.has_joined && !taker.has_left;
            if status.pending == 0 && (status.has_left || has_rested) && is_wanted {
                let both = [tenant, borrower].map(|it| partitions[it].sms.clone());
                partitions[borrower].sms = both.iter().flat_map(|sms| sms.iter()).collect();
                partitions[tenant].paused = true;
            }
        }
        Ok(Plan::new(view.layout, partitions, Sharing::Colors)?)
    }
}

impl Policy for Feedback {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        if !view.mechanism.confines_sms() {
            return Err(Infeasible(format!(
                "feedback moves SMs between tenants, and under {} none has SMs of its own",
                view.mechanism
            )));
        }
        if view.progress.is_none() || self.shares.len() != view.tenants.len() {
            self.start(view, model)?;
        }
        match &view.progress {
            None => pool::plan(view, &self.shares),
            Some(progress) => {
                self.adjust_help(view, progress);
                let plan = self.with_loans(view, progress)?;
                self.settled_at.take_if(|_| plan != *progress.plan);
                Ok(plan)
            }
        }
    }

    fn period(&self) -> Option<Nanos> {
        Some(self.settings.period)
    }
}
