//! A run whose jobs are released by the clock, and whose plan may change.

mod yielding;

use fgpu_core::{
    Arrivals, BackendError, Cycles, Granted, Handover, Interval, Mechanism, Nanos, Observed,
    Partition, Plan, TenantActivity, TenantSpec,
};

use crate::engine::Clock;
use crate::level::Chip;
use crate::setup::{Setup, Started};

/// A chip whose tenants have each run one job, as on a card, to warm their caches.
struct WarmChip {
    chip: Box<dyn Chip>,
    clock: Clock,
    /// The run's time and the chip's cycle at the end of the warm-up.
    origin: (Nanos, Cycles),
}

impl WarmChip {
    fn new(
        setup: Setup<'_>,
        tenants: &[TenantSpec],
        plan: &Plan,
        now: Nanos,
    ) -> Result<(Self, Granted), BackendError> {
        // The scenario launches every job, so no tenant queues its own.
        let one_by_one = |tenant: &TenantSpec| TenantSpec {
            spec: tenant.spec.clone(),
            workload: tenant.workload.clone(),
            arrivals: Arrivals::BackToBack,
        };
        let tenants = Vec::from_iter(tenants.iter().map(one_by_one));
        let Started {
            mut chip, granted, ..
        } = setup.start(&tenants, plan.partitions())?;
        let present = (0..tenants.len()).filter(|&tenant| !plan.partitions()[tenant].paused);
        let mut ready = Cycles(0);
        present
            .clone()
            .for_each(|tenant| chip.submit(tenant, ready));
        for _ in present {
            ready = (chip.run_to_job(Cycles(u64::MAX))?).map_or(ready, |(_, cycle)| cycle);
        }
        let (clock, origin) = (setup.clock(), (now, ready));
        Ok((
            Self {
                chip,
                clock,
                origin,
            },
            granted,
        ))
    }

    fn cycle(&self, time: Nanos) -> Cycles {
        let since = self.clock.cycles(time - self.origin.0);
        Cycles(self.origin.1.0.saturating_add(since.0))
    }

    fn submit(&mut self, tenant: usize, now: Nanos) {
        self.chip.submit(tenant, self.cycle(now));
    }

    /// Runs until a job ends, and says whose and when. `None` if none ends by `until`.
    fn run_to_job(&mut self, until: Nanos) -> Result<Option<(usize, Nanos)>, BackendError> {
        let Some((tenant, cycle)) = self.chip.run_to_job(self.cycle(until))? else {
            return Ok(None);
        };
        // Nobody asks for a scenario's kernels, and they would pile up.
        self.chip.kernel_runs(tenant);
        let (time, ready) = self.origin;
        Ok(Some((tenant, time + self.clock.nanos(cycle - ready))))
    }
}

pub(crate) struct Scenario<'a> {
    setup: Setup<'a>,
    tenants: Vec<TenantSpec>,
    plan: Plan,
    warm: WarmChip,
    states: Vec<TenantState>,
    now: Nanos,
}

#[derive(Default)]
struct TenantState {
    launched: usize,
    running_since: Option<Nanos>,
    /// Whether the tenant may start no job, because its partition is paused or it is about to move.
    is_held: bool,
    /// The end of its last move.
    settled_at: Nanos,
    /// The partitions that the tenant has had since it started. Moving back to one costs less than
    /// a first move.
    visited: Vec<Partition>,
    unreported: Vec<Interval>,
    /// Whether its running job has become urgent, and whether that has all SMs.
    is_urgent: bool,
    is_widened: bool,
    /// Where it is now, which differs from the plan during a change.
    partition: Option<Partition>,
}

impl<'a> Scenario<'a> {
    pub fn new(
        setup: Setup<'a>,
        tenants: &[TenantSpec],
        plan: &Plan,
    ) -> Result<(Self, Granted), BackendError> {
        let (warm, granted) = WarmChip::new(setup, tenants, plan, Nanos(0))?;
        let mut scenario = Self {
            warm,
            setup,
            tenants: tenants.to_vec(),
            plan: plan.clone(),
            states: tenants.iter().map(|_| TenantState::default()).collect(),
            now: Nanos(0),
        };
        scenario.reset_states();
        Ok((scenario, granted))
    }

    fn reset_states(&mut self) {
        for (state, partition) in self.states.iter_mut().zip(self.plan.partitions()) {
            state.is_held = partition.paused;
            state.visited = vec![partition.clone()];
            (state.partition, state.is_widened) = (Some(partition.clone()), false);
        }
    }

    pub fn advance(&mut self, until: Nanos) -> Result<Observed, BackendError> {
        while self.now < until {
            self.step(until)?;
        }
        let report = |state: &mut TenantState| TenantActivity {
            jobs: std::mem::take(&mut state.unreported),
            busy: Vec::new(),
            retries: 0,
        };
        Ok(Observed {
            now: self.now,
            tenants: self.states.iter_mut().map(report).collect(),
            clock: None,
            foreign_process: None,
        })
    }

    pub fn change(&mut self, plan: &Plan) -> Result<(), BackendError> {
        self.setup.check(&self.tenants, plan.partitions())?;
        match Handover::between(&self.plan, plan, self.setup.mechanism) {
            Handover::Moves(rounds) => {
                for mut round in rounds {
                    round.retain(|(tenant, _)| *tenant < self.states.len());
                    self.move_all(round)?;
                }
                self.plan = plan.clone();
            }
            Handover::Restart => {
                self.states
                    .iter_mut()
                    .for_each(|state| state.is_held = true);
                while self
                    .states
                    .iter()
                    .any(|state| state.running_since.is_some())
                {
                    self.step(Nanos(u64::MAX))?;
                }
                self.now += self.setup.simulator.profile.host.restart_ns;
                (self.warm, _) = WarmChip::new(self.setup, &self.tenants, plan, self.now)?;
                self.plan = plan.clone();
                self.reset_states();
            }
        }
        Ok(())
    }

    /// Moves each tenant as soon as its job has ended, and runs until the last has settled.
    fn move_all(&mut self, mut moves: Vec<(usize, Partition)>) -> Result<(), BackendError> {
        let (mut settled_at, handover) = (self.now, self.setup.simulator.profile.host.handover_ns);
        for (tenant, _) in &moves {
            self.states[*tenant].is_held = true;
        }
        loop {
            let is_idle =
                |(tenant, _): &mut (usize, _)| self.states[*tenant].running_since.is_none();
            for (tenant, partition) in Vec::from_iter(moves.extract_if(.., is_idle)) {
                settled_at = settled_at.max(self.repartition(tenant, partition)? + handover);
            }
            match moves.is_empty() {
                false => self.step(Nanos(u64::MAX))?,
                true if self.now < settled_at => self.step(settled_at)?,
                true => return Ok(()),
            }
        }
    }

    /// Moves an idle tenant, and returns the time at which it can launch again.
    fn repartition(&mut self, tenant: usize, partition: Partition) -> Result<Nanos, BackendError> {
        let (host, state) = (&self.setup.simulator.profile.host, &mut self.states[tenant]);
        if !partition.paused {
            self.warm
                .chip
                .repartition(tenant, &self.setup.grant(&partition));
            let (job, _) = self.warm.chip.job(tenant);
            job.checkpoints = self.setup.checkpoints(job, &partition)?;
            (state.partition, state.is_widened) = (Some(partition.clone()), false);
        }
        state.is_held = partition.paused;
        let is_new = !partition.paused && !state.visited.contains(&partition);
        let has_code = |it: &Partition| it.budget.is_some() == partition.budget.is_some();
        let pause = match is_new {
            false => host.move_ns,
            true if state.visited.iter().any(has_code) => host.first_move_ns,
            true => host.reload_ns,
        };
        state.settled_at = self.now + pause;
        state.visited.extend(is_new.then_some(partition));
        Ok(state.settled_at)
    }

    /// Launches the jobs that are due, and runs until one ends, another is due, or `until`.
    fn step(&mut self, mut until: Nanos) -> Result<(), BackendError> {
        let mut due = Vec::new();
        for (index, (state, tenant)) in self.states.iter_mut().zip(&self.tenants).enumerate() {
            if state.is_held || state.running_since.is_some() {
                continue;
            }
            match (tenant.arrivals).launch_of(state.launched, self.now.max(state.settled_at)) {
                Some(launch) if launch <= self.now => due.push(index),
                Some(launch) => until = until.min(launch),
                None => {}
            }
        }
        if self.setup.mechanism == Mechanism::Yield {
            until = until.min(self.yield_to_urgent_jobs(&mut due));
        }
        for index in due {
            self.warm.submit(index, self.now);
            let state = &mut self.states[index];
            (state.running_since, state.launched) = (Some(self.now), state.launched + 1);
        }
        let Some((tenant, end)) = self.warm.run_to_job(until)? else {
            self.now = until;
            return Ok(());
        };
        let state = &mut self.states[tenant];
        (self.now, state.is_urgent) = (end.max(self.now), false);
        let job = state.running_since.take().map(|start| Interval {
            start,
            end: self.now,
        });
        state.unreported.extend(job);
        Ok(())
    }
}
