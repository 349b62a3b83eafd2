//! The broker owns the MPS daemon and the colored pages, and starts a worker process for each
//! partition.

mod arenas;
mod census;
mod environment;
mod gpu_process;
mod page_server;
mod pages;
mod pool;
mod room;
mod served;
mod worker;
mod worker_group;

pub use arenas::Arenas;
pub use page_server::serve_pages;
pub use served::ServedPartitions;

use std::sync::Arc;

use anyhow::{Context as _, Error, Result, bail, ensure};
use fgpu_core::{
    Granted, Mechanism, Nanos, Partition, Plan, Program, Seed, Sharing, Submission, TenantActivity,
    TenantSpec,
};

use self::arenas::check_fit;
use self::environment::Environment;
use self::worker_group::WorkerGroup;
use super::card::Card;
use super::card_lock::CardLock;
use super::child::Launcher;
use super::compiler::Compiler;
use super::driver::Device;
use super::mps::Mps;
use super::protocol::SmLimit;
use super::worker::command;

/// Fields drop in this order, which is the safe one: tenants, their pages, MPS, the context.
pub struct Broker {
    group: Option<WorkerGroup>,
    mps: Option<Mps>,
    env: Environment,
    /// The seed of the last run.
    seed: Seed,
    card_lock: CardLock,
}

impl Broker {
    pub fn new(
        device: Device,
        card_lock: CardLock,
        card: Card,
        compiler: Compiler,
        submission: Submission,
        launcher: Launcher,
    ) -> Result<Self> {
        let env = Environment {
            launcher,
            card,
            compiler,
            gpu_uuid: device.uuid()?,
            submission,
            stray: Arc::default(),
        };
        Ok(Self {
            group: None,
            mps: None,
            env,
            seed: Seed::default(),
            card_lock,
        })
    }

    pub fn card(&self) -> &Card {
        &self.env.card
    }

    /// How many of our processes have a context on the card, not counting MPS clients. The MPS
    /// server counts, and stays once it has started.
    pub fn processes_on_card(&self) -> usize {
        let tenants = self
            .group
            .as_ref()
            .map_or(0, WorkerGroup::processes_without_mps);
        1 + usize::from(self.mps.is_some()) + tenants
    }

    /// Makes the broker's context current, which the calling thread needs for all other calls.
    pub fn enter(&self) -> Result<()> {
        self.env.card.context.make_current()
    }

    /// Refuses a program that would not fit, compile, or be rewritten as the partition needs.
    pub fn check(
        &mut self,
        mechanism: Mechanism,
        program: &Program,
        partition: &Partition,
    ) -> Result<()> {
        let card = &self.env.card;
        card.check_colors(mechanism)?;
        let sm_limit = card.sm_limit(mechanism, partition)?;
        partition.check_under(mechanism).map_err(Error::msg)?;
        ensure!(
            mechanism.can_pace() || !matches!(sm_limit, Some(SmLimit::Persistent(_))),
            "{mechanism} needs green contexts, which need a driver for CUDA 12.5"
        );
        let passes = self.env.passes(mechanism, partition)?;
        if let Some(external) = &program.command {
            if mechanism.uses_mps() {
                self.env.card.warn_of_unenforced_memory_limit()?;
            }
            return command::check(external, mechanism, partition, sm_limit.as_ref());
        }
        self.env.compiler.check(program, passes)?;
        let pages = self.env.pages_of(mechanism, program, partition)?;
        check_fit(
            &self.env.card.layout,
            mechanism,
            (program, pages),
            partition,
        )
    }

    /// Starts the tenants, and returns what they were granted and the zero of their clock. Pass
    /// that as `origin` to go on with an earlier run. An error ends all workers.
    pub fn start(
        &mut self,
        mechanism: Mechanism,
        tenants: &[TenantSpec],
        plan: &Plan,
        origin: Option<Nanos>,
    ) -> Result<(Granted, Nanos)> {
        let partitions = plan.partitions();
        ensure!(
            tenants.len() <= partitions.len(),
            "the plan has fewer partitions than there are tenants"
        );
        Plan::new(
            &self.env.card.layout,
            partitions.to_vec(),
            Sharing::most_under(mechanism),
        )?;
        let mut pages = Vec::new();
        for (tenant, partition) in tenants.iter().zip(partitions) {
            check_arrivals(tenant)?;
            self.check(mechanism, tenant.workload.program(), partition)?;
            pages.push(
                self.env
                    .pages_of(mechanism, tenant.workload.program(), partition)?,
            );
        }
        let reusable = self
            .group
            .take()
            .filter(|group| group.can_run(mechanism, plan, tenants, &pages));
        let mut group = match reusable {
            Some(group) => group,
            None => self.spawn_workers(mechanism, plan)?,
        };
        group.prepare(&mut self.env, tenants, &pages)?;
        let started = (group.granted(&self.env), group.start(tenants, origin)?);
        self.group = Some(group);
        Ok(started)
    }

    pub fn poll(&mut self) -> Result<Vec<TenantActivity>> {
        self.group.as_mut().context(NO_TENANTS)?.poll()
    }

    /// Moves running tenants, and returns what each of them did since it last reported.
    pub fn move_all(
        &mut self,
        mechanism: Mechanism,
        tenants: &[TenantSpec],
        moves: &[(usize, Partition)],
    ) -> Result<Vec<TenantActivity>> {
        for (_, partition) in moves {
            partition.check_under(mechanism).map_err(Error::msg)?;
        }
        // Only a budget changes the kernels.
        for (tenant, partition) in moves
            .iter()
            .filter(|(_, to)| !to.paused && to.budget.is_some())
        {
            if !self
                .group
                .as_ref()
                .context(NO_TENANTS)?
                .has_visited(*tenant, partition)
            {
                self.check(mechanism, tenants[*tenant].workload.program(), partition)?;
            }
        }
        self.group
            .as_mut()
            .context(NO_TENANTS)?
            .move_all(&self.env, moves)
    }

    /// Drains the tenants and has them check their outputs. They stay resident.
    pub fn stop(&mut self) -> Result<()> {
        self.group.as_mut().context(NO_TENANTS)?.stop(&self.env)
    }

    /// Starts afresh if the seed has changed. On a card, chance lies in which processes and pages a
    /// run gets, so only runs with the same seed reuse them.
    pub fn reseed(&mut self, seed: Seed) {
        if std::mem::replace(&mut self.seed, seed) != seed {
            self.end_workers();
        }
    }

    /// Ends the tenants' processes, in whatever state they are.
    pub fn end_workers(&mut self) {
        self.group = None;
    }

    pub fn written_chunks(&mut self) -> Result<Vec<Vec<usize>>> {
        self.group
            .as_mut()
            .context(NO_TENANTS)?
            .pages
            .written_chunks()
    }

    /// Checks on which SMs each tenant's blocks run. An error ends all workers.
    pub fn audit_sms(&mut self) -> Result<()> {
        let mut group = self.group.take().context(NO_TENANTS)?;
        group.audit_sms()?;
        self.group = Some(group);
        Ok(())
    }

    fn spawn_workers(&mut self, mechanism: Mechanism, plan: &Plan) -> Result<WorkerGroup> {
        if let Some(stray) = self.env.stray.get() {
            bail!("nothing can be measured, since {stray}");
        }
        if mechanism.uses_mps() && self.mps.is_none() {
            self.mps = Some(Mps::start(
                &self.env.launcher,
                &self.env.gpu_uuid,
                &self.card_lock,
            )?);
        }
        let mps = self.mps.as_ref().filter(|_| mechanism.uses_mps());
        WorkerGroup::spawn(&mut self.env, mps.map(|mps| &mps.control), mechanism, plan)
    }
}

/// Refuses a schedule for a workload that cannot follow one.
pub fn check_arrivals(tenant: &TenantSpec) -> Result<()> {
    ensure!(
        tenant.workload.program().command.is_none() || !tenant.arrivals.is_scheduled(),
        "a command starts its own jobs, so it cannot follow a scenario's schedule; use a sweep"
    );
    Ok(())
}

const NO_TENANTS: &str = "no tenant has been started";
