//! A broker's partitions, kept ready for other programs.
//!
//! Each partition keeps an idle worker. It takes the census before any client joins, and wipes the
//! pages after each client leaves. It uses only the partition's SMs, so it disturbs no neighbor but
//! one to whom those are lent.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{Bytes, Confinement, Layout, Mechanism, PAGE, Partition, Plan};

use super::arenas::{Arenas, held_by};
use super::room::{Room, RoomRule};
use super::{Broker, NO_TENANTS};
use crate::ServerOptions;
use crate::linux::compiler::Passes;
use crate::linux::lease::PartitionBackend;
use crate::linux::protocol::{Assignment, LeaseTerms};

pub struct ServedPartitions {
    broker: Broker,
    pub mechanism: Mechanism,
    /// The plan for which the pages and the workers were made.
    built: Plan,
    /// The partitions as they are now, after any moves.
    partitions: Vec<Partition>,
    rule: RoomRule,
    has_policy: bool,
}

impl ServedPartitions {
    /// Nothing is made before [`Self::build`].
    pub fn new(broker: Broker, plan: Plan, options: &ServerOptions<'_>) -> Self {
        let layout = &broker.card().layout;
        let arenas =
            (plan.partitions().iter()).filter_map(|it| Arenas::of(layout, options.mechanism, it));
        let rule = match options.colored {
            Some(size) => RoomRule::Size {
                size,
                most_arenas: arenas.map(|it| it.count()).fold(1, usize::max),
            },
            None if options.policy.is_some() => RoomRule::CHANGING_PLAN,
            None => RoomRule::FIXED_PLAN,
        };
        Self {
            broker,
            mechanism: options.mechanism,
            partitions: plan.partitions().to_vec(),
            built: plan,
            rule,
            has_policy: options.policy.is_some(),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.broker.env.launcher.timeout
    }

    pub fn layout(&self) -> &Layout {
        &self.broker.card().layout
    }

    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// Refuses what this card cannot serve.
    pub fn check(&self) -> Result<()> {
        (self.partitions.iter()).try_for_each(|it| self.room(it).map(drop))?;
        self.broker.card().warn_of_unenforced_memory_limit()
    }

    /// Makes the partitions of `plan`, with new pages, and returns their clients' terms. This probes
    /// the card, which must be quiet.
    pub fn build(&mut self, plan: Plan) -> Result<Vec<LeaseTerms>> {
        self.partitions = plan.partitions().to_vec();
        self.broker.end_workers();
        let mut group = self.broker.spawn_workers(self.mechanism, &plan)?;
        self.built = plan;
        let mut all = Vec::new();
        for (index, partition) in self.partitions.iter().enumerate() {
            let terms = group.provision(index, self.room(partition)?)?;
            let assignment = self.assignment(index)?;
            all.push(LeaseTerms {
                memory_limit: Some(assignment.memory_limit()),
                assignment,
                is_supervised: self.has_policy,
                may_recolor: self.has_policy,
                ..terms
            });
        }
        self.broker.group = Some(group);
        Ok(all)
    }

    /// Gives a partition other SMs or another budget, and returns its client's new assignment.
    pub fn move_to(&mut self, index: usize, partition: Partition) -> Result<Assignment> {
        self.partitions[index] = partition;
        self.assignment(index)
    }

    pub fn passes(&self, partition: &Partition) -> Result<Passes> {
        self.broker.env.passes(self.mechanism, partition)
    }

    fn assignment(&self, index: usize) -> Result<Assignment> {
        let partition = &self.partitions[index];
        let mut assignment = self
            .broker
            .env
            .assignment(self.mechanism, index, partition)?;
        assignment.lease = self
            .room_with_pages(partition)?
            .applied_to(assignment.lease);
        Ok(assignment)
    }

    /// The memory that `size` of a partition's colored buffers takes.
    pub fn pages_behind(&self, partition: &Partition, size: Bytes) -> Bytes {
        let arenas = Arenas::of(self.layout(), self.mechanism, partition);
        arenas.map_or(Bytes(0), |it| held_by(size.0 / PAGE.0, Some(&it)))
    }

    pub fn free_memory(&self) -> Result<Bytes> {
        self.broker.card().context.free_memory()
    }

    /// A partition's room for colored buffers, or why it cannot be served.
    pub fn room(&self, partition: &Partition) -> Result<Bytes> {
        Ok(self.room_with_pages(partition)?.buffers)
    }

    fn room_with_pages(&self, partition: &Partition) -> Result<Room> {
        let card = self.broker.card();
        card.check_colors(self.mechanism)?;
        let assignment = self.broker.env.assignment(self.mechanism, 0, partition)?;
        ensure!(
            assignment.confinement() == Some(Confinement::Green),
            "serving needs green contexts, which need a driver for CUDA 12.5 and a card that has them"
        );
        Room::of(&card.layout, self.mechanism, partition, self.rule)
    }
}

impl PartitionBackend for ServedPartitions {
    fn export(
        &mut self,
        partition: usize,
        arena: usize,
        pages: Range<usize>,
    ) -> Result<Vec<OwnedFd>> {
        let group = self.broker.group.as_mut().context(NO_TENANTS)?;
        group.pages.export(partition, arena, pages)
    }

    fn is_on_card(&self, process: u32) -> Result<bool> {
        let mps = self.broker.mps.as_ref().context(NO_TENANTS)?;
        Ok(mps.control.clients()?.contains(&process))
    }

    fn wipe(&mut self, partition: usize, pages: usize) -> Result<()> {
        let group = self.broker.group.as_mut().context(NO_TENANTS)?;
        // The worker follows its partition only when it has work there.
        let mut now = self.partitions[partition].clone();
        (now.paused, now.budget) = (false, None);
        group.move_all(&self.broker.env, &[(partition, now)])?;
        group.wipe(partition, pages)
    }

    fn rebuild(&mut self) -> Result<()> {
        let moved = self.partitions.clone();
        self.build(self.built.clone())?;
        self.partitions = moved;
        Ok(())
    }
}
