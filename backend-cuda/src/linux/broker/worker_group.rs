//! The workers of one plan under one mechanism, and the server whose clients they are. They are
//! reused from run to run.
//!
//! Every partition has a process, so an idle neighbor differs from a busy one only in its work.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{
    Arrivals, Bytes, Coloring, Confinement, Grant, Granted, Mechanism, Nanos, PAGE, Partition,
    Plan, TenantActivity, TenantSpec,
};
use serde::de::DeserializeOwned;

use super::arenas::held_by;
use super::pages::PartitionPages;
use super::worker::Worker;
use super::{Environment, census};
use crate::Status;
use crate::linux::lease::{LeaseManager, OrderChannel};
use crate::linux::mps::Control;
use crate::linux::protocol::{LeaseTerms, Order, now};
use crate::linux::worker::{Census, PassReport, Task};

/// Scheduled runs begin this long after the request, plus time to read a long list of releases.
const LEAD: Nanos = Nanos::millis(100);

/// Fields drop in this order. The server goes first, so that no worker waits for it as it leaves.
pub struct WorkerGroup {
    server: LeaseManager,
    workers: Vec<Worker>,
    pub pages: PartitionPages,
    mechanism: Mechanism,
    plan: Plan,
    grants: Vec<Grant>,
    /// How many workers, counted from the first, have a workload in the current run.
    active: usize,
    /// How many of the active workers run an external command.
    commands: usize,
    /// By tenant, the partitions that it has moved to in this run.
    visited: Vec<(usize, Partition)>,
}

impl WorkerGroup {
    pub(super) fn spawn(
        env: &mut Environment,
        mps: Option<&Control>,
        mechanism: Mechanism,
        plan: &Plan,
    ) -> Result<Self> {
        let partitions = Vec::from_iter(plan.partitions().iter().map(unpaused).enumerate());
        let terms = (partitions.iter()).map(|(index, it)| env.terms(mps, mechanism, *index, it));
        let terms = terms.collect::<Result<_>>()?;
        let mut group = Self {
            server: LeaseManager::new(None, Status::default(), terms, env.launcher.timeout)?,
            workers: Vec::new(),
            pages: PartitionPages::open(env, mps, mechanism, plan)?,
            mechanism,
            plan: plan.clone(),
            grants: Vec::new(),
            active: 0,
            commands: 0,
            visited: Vec::new(),
        };
        let mut first_numbering = None;
        // Workers start one at a time, because each takes its census by timing.
        for (index, partition) in &partitions {
            let worker = Worker::spawn(env, &mut group.server, mechanism, *index)?;
            group.workers.push(worker);
            let found: Census = group.reply(*index)?;
            let grant = census::check(&env.card.layout, mechanism, partition, &found.locations);
            let grant = grant.with_context(|| format!("tenant {index} did not get its share"))?;
            group.grants.push(grant);
            ensure!(
                *first_numbering.get_or_insert(found.numbering.clone()) == found.numbering,
                "MPS numbers the SMs otherwise for tenant {index} than for tenant 0, so their \
                 persistent blocks could share SMs"
            );
        }
        Ok(group)
    }

    pub fn processes_without_mps(&self) -> usize {
        if self.mechanism.uses_mps() {
            0
        } else {
            self.workers.len() + self.commands
        }
    }

    /// `pages` has the logical pages of each tenant's workload, which must be resident or fit beside
    /// those that are.
    pub fn can_run(
        &self,
        mechanism: Mechanism,
        plan: &Plan,
        tenants: &[TenantSpec],
        pages: &[u64],
    ) -> bool {
        let has_room = |index: usize| {
            let worker = &self.workers[index];
            let more = held_by(pages[index], self.pages.arenas(index));
            worker.resident.contains(&tenants[index].spec)
                || worker.held + more <= self.plan.partitions()[index].memory_limit
        };
        (self.mechanism, &self.plan) == (mechanism, plan) && (0..tenants.len()).all(has_room)
    }

    pub(super) fn granted(&self, env: &Environment) -> Granted {
        Granted {
            confinement: self.server.terms(0).assignment.confinement(),
            coloring: self.mechanism.colors_memory().then_some(Coloring::Rewrite),
            submission: env.submission,
            sampled: false,
            partitions: self.grants.clone(),
        }
    }

    pub(super) fn prepare(
        &mut self,
        env: &mut Environment,
        tenants: &[TenantSpec],
        pages: &[u64],
    ) -> Result<()> {
        self.active = tenants.len();
        let is_command = |tenant: &&TenantSpec| tenant.workload.program().command.is_some();
        self.commands = tenants.iter().filter(is_command).count();
        // This also discards the jobs that the run before left unreported.
        self.move_to_plan(env, unpaused)?;
        // All pages are labeled before any tenant disturbs the GPU by loading.
        for (index, (tenant, &pages)) in tenants.iter().zip(pages).enumerate() {
            self.make_room(index, tenant, pages)?;
        }
        for (index, tenant) in tenants.iter().enumerate() {
            let program = tenant.workload.program();
            self.workers[index].send(&match &program.command {
                Some(external) => {
                    let (mechanism, partition) = (self.mechanism, &self.plan.partitions()[index]);
                    let lease = env.card.lease(mechanism, index, partition);
                    Task::Spawn {
                        external: external.clone(),
                        lease: env.room_of_command(mechanism, partition)?.applied_to(lease),
                    }
                }
                None => Task::Load {
                    spec: tenant.spec.clone(),
                    compiled: env.compiler.compile(program)?,
                },
            });
        }
        (0..self.active).try_for_each(|index| self.reply::<()>(index))?;
        // Workers prepare one at a time, because each sets its throttle by timing.
        for index in 0..self.workers.len() {
            let mut report = PassReport::default();
            if let Some(tenant) = tenants.get(index).filter(|tenant| !is_command(tenant)) {
                let is_scheduled = tenant.arrivals.is_scheduled();
                report = self.ask(index, &Task::Prepare { is_scheduled })?;
            }
            let grant = &mut self.grants[index];
            grant.early_launch = report.early_launch;
            grant.throttled_launches = report.throttled_launches;
            grant.uncolored = report.uncolored;
        }
        self.move_to_plan(env, Partition::clone)
    }

    /// Counts a workload as resident, and labels the pages for it if memory is colored.
    fn make_room(&mut self, index: usize, tenant: &TenantSpec, pages: u64) -> Result<()> {
        let worker = &mut self.workers[index];
        if worker.resident.contains(&tenant.spec) {
            return Ok(());
        }
        // Persistent blocks keep their counters in a page of the tenant's colors.
        let confinement = self.server.terms(index).assignment.confinement();
        let counters = worker.resident.is_empty() && confinement == Some(Confinement::Persistent);
        worker.resident.push(tenant.spec.clone());
        worker.held += held_by(pages, self.pages.arenas(index));
        (self.pages).extend(index, pages as usize + usize::from(counters))
    }

    /// Moves the active workers to what `place` makes of their partitions in the plan.
    fn move_to_plan(
        &mut self,
        env: &Environment,
        place: fn(&Partition) -> Partition,
    ) -> Result<()> {
        let partitions = self.plan.partitions()[..self.active].iter().map(place);
        let moves = Vec::from_iter(partitions.enumerate());
        self.move_all(env, &moves).map(drop)
    }

    /// Starts the saturating tenants and then the others. Returns the zero of their clock, which is
    /// `origin` if the run has begun before.
    pub fn start(&mut self, tenants: &[TenantSpec], origin: Option<Nanos>) -> Result<Nanos> {
        let lead = |tenant: &TenantSpec| match &tenant.arrivals {
            Arrivals::At(releases) => LEAD + Nanos::micros(5 * releases.len() as u64),
            Arrivals::During(_) => LEAD,
            Arrivals::BackToBack | Arrivals::Saturating => Nanos(0),
        };
        let lead: Nanos = tenants.iter().map(lead).sum();
        let (is_timed, origin) = (
            origin.is_none() && lead > Nanos(0),
            origin.unwrap_or(now() + lead),
        );
        let mut order: Vec<usize> = (0..tenants.len()).collect();
        order.sort_by_key(|&index| tenants[index].arrivals != Arrivals::Saturating);
        for index in order {
            let arrivals = tenants[index].arrivals.clone();
            self.ask::<()>(index, &Task::Start { arrivals, origin })?;
        }
        ensure!(
            !is_timed || now() < origin,
            "the tenants took over {lead} to start, which would count as late jobs; the host may be busy"
        );
        Ok(origin)
    }

    pub fn has_visited(&self, tenant: usize, partition: &Partition) -> bool {
        let mut moves = self.visited.iter();
        *partition == unpaused(&self.plan.partitions()[tenant])
            || moves.any(|it| it.0 == tenant && it.1 == *partition)
    }

    /// Moves these tenants at the same time, and returns what each did since it last reported.
    pub(super) fn move_all(
        &mut self,
        env: &Environment,
        moves: &[(usize, Partition)],
    ) -> Result<Vec<TenantActivity>> {
        for (tenant, partition) in moves {
            let assignment = env.assignment(self.mechanism, *tenant, partition)?;
            self.server.assign(assignment, Order::Move);
            if !partition.paused && !self.has_visited(*tenant, partition) {
                self.visited.push((*tenant, partition.clone()));
            }
        }
        moves.iter().map(|it| self.report(it.0)).collect()
    }

    /// Polls the workers in order, so that each interferer's report covers all the time that the
    /// measured tenant has reported.
    pub fn poll(&mut self) -> Result<Vec<TenantActivity>> {
        let active = self.active;
        let poll = |index| {
            if let Some(orders) = self.orders(index) {
                orders.send(&Order::Poll);
            }
            self.report(index)
        };
        (0..active).map(poll).collect()
    }

    /// Stops the workers, and then verifies each assignment that they moved to. A census needs an
    /// idle card, so it cannot be taken during the run.
    pub(super) fn stop(&mut self, env: &Environment) -> Result<()> {
        (self.workers[..self.active].iter()).for_each(|worker| worker.send(&Task::Stop));
        (0..self.active).try_for_each(|index| self.reply::<()>(index))?;
        for (tenant, to) in self.visited.clone() {
            self.move_all(env, &[(tenant, to.clone())])?;
            let Census { locations, .. } = self.ask(tenant, &Task::TakeCensus)?;
            census::check(&env.card.layout, self.mechanism, &to, &locations)
                .with_context(|| format!("tenant {tenant} did not move to SMs {}", to.sms))?;
        }
        self.visited.clear();
        Ok(())
    }

    /// Checks that each tenant's blocks run on its own SMs. Tenants take turns, so that no tenant's
    /// blocks keep another's from an SM.
    pub fn audit_sms(&mut self) -> Result<()> {
        let mut users = BTreeMap::new();
        for tenant in 0..self.active {
            let smids: BTreeSet<u32> = self.ask(tenant, &Task::NoteSms)?;
            let (used, granted) = (smids.len(), self.grants[tenant].sm_count);
            ensure!(
                used == granted,
                "tenant {tenant} has {granted} SMs, but its blocks ran on {used}"
            );
            for smid in smids {
                if let Some(other) = users.insert(smid, tenant) {
                    bail!("blocks of tenants {other} and {tenant} ran on the same SM, {smid}");
                }
            }
        }
        Ok(())
    }

    /// Gives an idle worker's partition `room` for colored buffers, and returns the worker's terms.
    pub fn provision(&mut self, tenant: usize, room: Bytes) -> Result<LeaseTerms> {
        self.pages.extend(tenant, (room.0 / PAGE.0) as usize)?;
        self.ask::<()>(tenant, &Task::Reserve(room))?;
        Ok(self.server.terms(tenant).clone())
    }

    pub fn wipe(&mut self, tenant: usize, pages: usize) -> Result<()> {
        self.ask(tenant, &Task::Wipe(Bytes(pages as u64 * PAGE.0)))
    }

    fn orders(&mut self, worker: usize) -> Option<&mut OrderChannel> {
        self.server.holding(worker)?.orders.as_mut()
    }

    fn ask<T: DeserializeOwned>(&mut self, worker: usize, task: &Task) -> Result<T> {
        self.workers[worker].send(task);
        self.reply(worker)
    }

    /// The reply to a worker's last task.
    fn reply<T: DeserializeOwned>(&mut self, worker: usize) -> Result<T> {
        self.serve_until(worker, |_| false)?;
        self.workers[worker].process.child.reply()
    }

    /// What a worker has reported, once it has answered its orders.
    fn report(&mut self, worker: usize) -> Result<TenantActivity> {
        let has_answered =
            |group: &mut Self| group.orders(worker).is_some_and(|it| !it.is_awaited());
        if self.serve_until(worker, has_answered)? {
            let orders = self.orders(worker).context("the lease is over")?;
            return Ok(orders.take_report().activity);
        }
        // It speaks out of turn only to say why it has failed.
        self.workers[worker].process.child.reply::<()>()?;
        bail!("tenant {worker} spoke out of turn")
    }

    /// Serves all workers until `is_done`, or until this one has something to say to the broker.
    /// Returns whether it was the former.
    fn serve_until(&mut self, worker: usize, is_done: impl Fn(&mut Self) -> bool) -> Result<bool> {
        let start = Instant::now();
        while !is_done(self) {
            let child = &self.workers[worker].process.child;
            let left = child.timeout.checked_sub(start.elapsed());
            let left = left.ok_or_else(|| child.silence())?;
            if (self.server).serve_beside(child.channel.as_fd(), &mut self.pages, left)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A worker sets up in its partition even if it is to begin with a pause.
fn unpaused(partition: &Partition) -> Partition {
    let mut partition = partition.clone();
    partition.paused = false;
    partition
}

impl Drop for WorkerGroup {
    /// Hangs up on all workers before waiting for any, so that a stuck one delays no other.
    fn drop(&mut self) {
        (self.workers.iter()).for_each(|worker| worker.process.hang_up());
    }
}
