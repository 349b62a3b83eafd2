//! One run on the card.

use std::sync::{MutexGuard, Once};

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{
    Arrivals, BackendError, Granted, Handover, Interval, Mechanism, Nanos, Observed, OutputCheck,
    Partition, Plan, Run, Sharing, TenantActivity, TenantSpec,
};

use super::broker::Broker;
use super::monitor::Monitor;
use super::protocol::now;
use super::{failed, warn};

/// Workers are polled at least this often, since one that hears nothing stops itself.
const HEARTBEAT: Nanos = Nanos::millis(200);
/// Reading the clock can take longer than a policy's period, so a scheduled run does so rarely.
const CLOCK_PERIOD: Nanos = Nanos::millis(100);
/// Listing the card's processes is slower still, and a CUDA process lives longer than this.
const PROCESS_PERIOD: Nanos = Nanos::millis(100);
const NO_PLAN: &str = "the run has no plan yet";

pub struct CudaRun<'a> {
    broker: MutexGuard<'a, Broker>,
    monitor: Option<&'a Monitor>,
    mechanism: Mechanism,
    /// This is set while the tenants may be running.
    running: Option<Running>,
}

struct Running {
    origin: Nanos,
    tenants: Vec<TenantSpec>,
    plan: Plan,
    /// By tenant, what has been collected since the last observation.
    unreported: Vec<TenantActivity>,
    /// By tenant, its jobs since it was last started.
    finished: Vec<usize>,
    next_clock_reading: Nanos,
    next_process_count: Nanos,
}

impl Running {
    fn is_scheduled(&self) -> bool {
        self.tenants.iter().any(|it| it.arrivals.is_scheduled())
    }

    fn collect(&mut self, reports: impl IntoIterator<Item = (usize, TenantActivity)>) {
        for (tenant, activity) in reports {
            let activity = activity.since(self.origin);
            self.finished[tenant] += activity.jobs.len();
            self.unreported[tenant].extend(activity);
        }
    }
}

impl<'a> CudaRun<'a> {
    pub fn new(
        broker: MutexGuard<'a, Broker>,
        monitor: Option<&'a Monitor>,
        mechanism: Mechanism,
    ) -> Self {
        Self {
            broker,
            monitor,
            mechanism,
            running: None,
        }
    }

    fn observe(&mut self, until: Nanos) -> Result<Observed> {
        let run = self.running.as_mut().context(NO_PLAN)?;
        loop {
            std::thread::sleep((until + run.origin - now()).min(HEARTBEAT).into());
            let now = now() - run.origin;
            run.collect(self.broker.poll()?.into_iter().enumerate());
            if now < until {
                continue;
            }
            let monitor = self.monitor.filter(|_| now >= run.next_clock_reading);
            if monitor.is_some() && run.is_scheduled() {
                run.next_clock_reading = now + CLOCK_PERIOD;
            }
            let counter = self.monitor.filter(|_| now >= run.next_process_count);
            if counter.is_some() {
                run.next_process_count = now + PROCESS_PERIOD;
            }
            let own = self.broker.processes_on_card();
            return Ok(Observed {
                now,
                tenants: run.unreported.iter_mut().map(std::mem::take).collect(),
                clock: monitor.and_then(|monitor| monitor.clock().ok()),
                foreign_process: counter.and_then(|it| it.sees_foreign_process(own).ok()),
            });
        }
    }

    fn hand_over(&mut self, plan: &Plan) -> Result<()> {
        let run = self.running.as_ref().context(NO_PLAN)?;
        ensure!(
            run.is_scheduled(),
            "only a run with scheduled arrivals can change its plan"
        );
        ensure!(
            run.tenants.len() <= plan.partitions().len(),
            "the plan has fewer partitions than there are tenants"
        );
        let sharing = Sharing::most_under(self.mechanism);
        Plan::new(
            &self.broker.card().layout,
            plan.partitions().to_vec(),
            sharing,
        )?;
        match Handover::between(&run.plan, plan, self.mechanism) {
            Handover::Moves(rounds) => rounds.into_iter().try_for_each(|it| self.move_all(it))?,
            Handover::Restart => self.restart(plan)?,
        }
        self.running.as_mut().context(NO_PLAN)?.plan = plan.clone();
        Ok(())
    }

    fn move_all(&mut self, mut moves: Vec<(usize, Partition)>) -> Result<()> {
        let run = self.running.as_mut().context(NO_PLAN)?;
        moves.retain(|(tenant, _)| *tenant < run.tenants.len());
        let reports = self.broker.move_all(self.mechanism, &run.tenants, &moves)?;
        run.collect(moves.iter().map(|(tenant, _)| *tenant).zip(reports));
        Ok(())
    }

    /// Replaces the workers with new ones, which run the jobs that are left.
    fn restart(&mut self, plan: &Plan) -> Result<()> {
        let mut pauses = plan.partitions().to_vec();
        pauses
            .iter_mut()
            .for_each(|partition| partition.paused = true);
        self.move_all(pauses.into_iter().enumerate().collect())?;
        self.broker.stop()?;
        let run = self.running.as_mut().context(NO_PLAN)?;
        for (tenant, finished) in run.tenants.iter_mut().zip(&mut run.finished) {
            if let Arrivals::At(releases) = &mut tenant.arrivals {
                releases.drain(..std::mem::take(finished));
            }
        }
        (self.broker)
            .start(self.mechanism, &run.tenants, plan, Some(run.origin))
            .map(drop)
    }
}

/// If one tenant follows a schedule, all must be able to move between their jobs.
fn all_on_schedule(tenants: &[TenantSpec]) -> Vec<TenantSpec> {
    let mut tenants = tenants.to_vec();
    if tenants.iter().any(|it| it.arrivals.is_scheduled()) {
        for tenant in tenants.iter_mut().filter(|it| !it.arrivals.is_scheduled()) {
            let (start, end) = (Nanos(0), Nanos(u64::MAX));
            tenant.arrivals = Arrivals::During(Interval { start, end });
        }
    }
    tenants
}

impl Run for CudaRun<'_> {
    fn apply(&mut self, tenants: &[TenantSpec], plan: &Plan) -> Result<Granted, BackendError> {
        if self.running.is_some() {
            return Err(BackendError::Unsupported("a run takes one plan".into()));
        }
        self.monitor.inspect(|monitor| monitor.await_recovery());
        let tenants = all_on_schedule(tenants);
        let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        if tenants.len() >= cores {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                warn(format!(
                    "{} tenants and the broker each need a core, and there are {cores}; waiting \
                     for one will be part of the times",
                    tenants.len()
                ));
            });
        }
        let started = self.broker.start(self.mechanism, &tenants, plan, None);
        let (granted, origin) = started.map_err(failed)?;
        self.running = Some(Running {
            origin,
            plan: plan.clone(),
            unreported: vec![TenantActivity::default(); tenants.len()],
            finished: vec![0; tenants.len()],
            tenants,
            next_clock_reading: Nanos(0),
            next_process_count: Nanos(0),
        });
        Ok(granted)
    }

    fn advance(&mut self, until: Nanos) -> Result<Observed, BackendError> {
        self.observe(until).map_err(failed)
    }

    fn change(&mut self, plan: &Plan) -> Result<(), BackendError> {
        self.hand_over(plan).map_err(failed)
    }

    fn finish(mut self: Box<Self>) -> Result<OutputCheck, BackendError> {
        self.broker.stop().map_err(failed)?;
        let tenants = self.running.take().map(|it| it.tenants).unwrap_or_default();
        let mut programs = tenants.iter().map(|it| it.workload.program());
        Ok(if programs.clone().any(|it| it.command.is_some()) {
            OutputCheck::Unchecked
        } else if programs.any(|it| it.is_own_reference) {
            OutputCheck::Native
        } else {
            OutputCheck::Correct
        })
    }
}

impl Drop for CudaRun<'_> {
    fn drop(&mut self) {
        if self.running.is_some() {
            self.broker.end_workers();
        }
    }
}
