//! Follows every job of a scenario, and asks its policy when a decision is due.

use std::sync::Arc;

use fgpu_analysis::{Holding, TenantTrace, Trace};
use fgpu_core::{
    Arrivals, BackendError, Causes, Grant, Granted, Interval, Mechanism, Nanos, Observed,
    OutputCheck, Plan, Progress, Status,
};

use super::holdings::holdings;
use super::run::{Monitor, Setup, Step};
use super::{Measured, PolicyHost, spans};
use crate::manifest::{MAX_JOBS, Tenant};

/// A run is looked at in at least this many steps, between which a signal is noticed.
const STEPS: u64 = 256;
const LONGEST_STEP: Nanos = Nanos::millis(50);
const NEVER: Nanos = Nanos(u64::MAX);

/// It lets a run go on until every job that was released has ended, or has had as long again as the
/// scenario and its deadline.
pub struct JobLog<'a> {
    duration: Nanos,
    tenants: Vec<TenantLog<'a>>,
    /// A fixed plan has none.
    host: Option<PolicyHost<'a>>,
    mechanism: Mechanism,
    plan: Plan,
    /// Each plan so far, with the time from which it held.
    plans: Vec<(Nanos, Plan)>,
    next_decision: Nanos,
    /// Whether the step under way is a change of plan.
    is_changing: bool,
    changes: Vec<Interval>,
    throttled: Option<bool>,
    foreign_process: Option<bool>,
    /// Is told which part of the duration has passed.
    on_progress: &'a dyn Fn(f64),
}

impl<'a> JobLog<'a> {
    pub fn new(
        setup: &Setup<'a>,
        tenants: &'a [Arc<Tenant>],
        duration: Nanos,
        host: Option<PolicyHost<'a>>,
        on_progress: &'a dyn Fn(f64),
    ) -> Self {
        let tenants = tenants.iter().zip(setup.tenants);
        let tenants = tenants.map(|(tenant, job)| TenantLog::new(tenant, &job.arrivals, duration));
        let mut log = Self {
            duration,
            tenants: tenants.collect(),
            host,
            mechanism: setup.mechanism,
            plan: setup.plan.clone(),
            plans: vec![(Nanos(0), setup.plan.clone())],
            next_decision: NEVER,
            is_changing: false,
            changes: Vec::new(),
            throttled: None,
            foreign_process: None,
            on_progress,
        };
        log.schedule_decision(Nanos(0));
        log
    }

    /// A policy is asked when tenants join and leave, and as often as it wants to be.
    fn schedule_decision(&mut self, after: Nanos) {
        let events = (self.tenants.iter()).flat_map(|it| [Some(it.tenant.join), it.tenant.leave]);
        let period = self.host.as_ref().and_then(PolicyHost::period);
        let tick = period.map(|period| after + period.max(Nanos::micros(1)));
        let later = events.chain([tick]).flatten().filter(|&time| time > after);
        self.next_decision = later.min().unwrap_or(NEVER);
    }

    /// Asks the policy, and says whether it changed the plan.
    fn decide(&mut self, now: Nanos) -> Measured<bool> {
        self.schedule_decision(now);
        let Some(host) = &mut self.host else {
            return Ok(false);
        };
        let statuses = Vec::from_iter(self.tenants.iter_mut().map(|it| it.status(now)));
        let next = host.next_plan(Progress::new(now, &self.plan, &statuses))?;
        let earlier = std::mem::replace(&mut self.plan, next);
        Ok(earlier != self.plan)
    }

    fn has_ended(&self, now: Nanos) -> bool {
        let deadlines = self.tenants.iter().filter_map(|it| it.tenant.deadline);
        let limit = self.duration + self.duration + deadlines.max().unwrap_or(Nanos(0));
        now >= limit || (now >= self.duration && !self.tenants.iter().any(TenantLog::has_backlog))
    }
}

impl Monitor for JobLog<'_> {
    type Output = Trace;

    fn next_step(&mut self, now: Nanos) -> Measured<Step> {
        // A change may outlast the policy's period, and the run must still get to its end.
        let has_changed = std::mem::take(&mut self.is_changing);
        if !has_changed && now >= self.next_decision && self.decide(now)? {
            self.is_changing = true;
            return Ok(Step::ChangeTo(self.plan.clone()));
        }
        if self.has_ended(now) {
            return Ok(Step::Stop);
        }
        let step = Nanos(self.duration.0.div_ceil(STEPS)).min(LONGEST_STEP);
        Ok(Step::AdvanceTo(self.next_decision.min(now + step)))
    }

    fn observe(&mut self, step: Interval, observed: Observed, _: Vec<Causes>) -> Measured<()> {
        (self.on_progress)(step.end.as_micros() / self.duration.as_micros());
        if self.is_changing {
            self.changes.push(step);
            self.plans.push((step.end, self.plan.clone()));
        }
        let throttled = observed.clock.map(|clock| clock.throttled);
        self.throttled = self.throttled.max(throttled);
        self.foreign_process = self.foreign_process.max(observed.foreign_process);
        for (log, activity) in self.tenants.iter_mut().zip(observed.tenants) {
            log.jobs.extend(activity.jobs);
            if log.jobs.len() > 2 * MAX_JOBS {
                return Err(BackendError::Failed(format!(
                    "`{}` has too many jobs to keep; shorten the scenario",
                    log.tenant.name
                )));
            }
        }
        Ok(())
    }

    fn finish(self, granted: Granted, outputs: OutputCheck) -> Trace {
        let specs = Vec::from_iter(self.tenants.iter().map(|it| it.tenant));
        let tenants = self.tenants.into_iter().zip(granted.partitions);
        let mut tenants = Vec::from_iter(tenants.enumerate().map(|(index, (log, grant))| {
            let plans = self.plans.iter();
            let own = Vec::from_iter(plans.map(|(from, plan)| (*from, &plan.partitions()[index])));
            let holdings = holdings(
                &own,
                &grant,
                self.mechanism,
                log.tenant.present(self.duration),
            );
            log.into_trace(grant, holdings)
        }));
        spans::shorten(&specs, &mut tenants);
        Trace {
            duration: self.duration,
            tenants,
            changes: self.changes,
            outputs,
            throttled: self.throttled,
            foreign_process: self.foreign_process,
            sampled: granted.sampled,
        }
    }
}

struct TenantLog<'a> {
    tenant: &'a Tenant,
    /// A tenant that runs back to back has none.
    releases: Option<&'a [Nanos]>,
    duration: Nanos,
    /// From launch to end.
    jobs: Vec<Interval>,
    /// How many of them the policy has been told of.
    told: usize,
}

impl<'a> TenantLog<'a> {
    fn new(tenant: &'a Tenant, arrivals: &'a Arrivals, duration: Nanos) -> Self {
        Self {
            tenant,
            releases: match arrivals {
                Arrivals::At(releases) => Some(releases),
                _ => None,
            },
            duration,
            jobs: Vec::new(),
            told: 0,
        }
    }

    /// A job that runs back to back is released when the one before it ends.
    fn release(&self, job: usize) -> Option<Nanos> {
        let present = self.tenant.present(self.duration);
        match (self.releases, job.checked_sub(1)) {
            (Some(releases), _) => releases.get(job).copied(),
            (None, None) => Some(present.start),
            (None, Some(last)) => Some(self.jobs.get(last)?.end).filter(|&end| end < present.end),
        }
    }

    /// Whether a job from within the scenario's duration has yet to end.
    fn has_backlog(&self) -> bool {
        self.release(self.jobs.len()).is_some()
    }

    /// It lists each finished job once.
    fn status(&mut self, now: Nanos) -> Status {
        let mut status = Status::default();
        status.has_joined = self.tenant.join <= now;
        status.has_left = self.tenant.leave.is_some_and(|leave| leave <= now);
        status.pending = match self.releases {
            Some(releases) => releases
                .partition_point(|&it| it <= now)
                .saturating_sub(self.jobs.len()),
            None => usize::from(status.has_joined && !status.has_left),
        };
        if status.pending == 0 {
            status.idle_for = now - self.jobs.last().map_or(Nanos(0), |job| job.end);
        }
        let response = |job: usize| Interval {
            start: self.release(job).unwrap_or(self.jobs[job].start),
            end: self.jobs[job].end,
        };
        status.finished = (self.told..self.jobs.len()).map(response).collect();
        self.told = self.jobs.len();
        status
    }

    /// The releases within the scenario's duration, and those of their jobs that ended.
    fn into_trace(mut self, grant: Grant, holdings: Vec<Holding>) -> TenantTrace {
        let mut releases = Vec::from_iter((0..).map_while(|job| self.release(job)));
        self.jobs.truncate(releases.len());
        // One that leaves in the moment between two jobs, or during a move, launches no more.
        if self.releases.is_none() && self.tenant.leave.is_some() {
            releases.truncate(self.jobs.len());
        }
        TenantTrace {
            name: self.tenant.name.clone(),
            workload: self.tenant.workload.clone(),
            weight: self.tenant.weight,
            deadline: self.tenant.deadline,
            percentile: self.tenant.percentile,
            grant,
            holdings,
            span: Interval {
                start: Nanos(0),
                end: self.duration,
            },
            releases,
            jobs: self.jobs,
        }
    }
}
