//! What a partition comes to on this card: its passes, its terms and its pages.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use fgpu_core::{Mechanism, PAGE, Partition, Program, Submission};

use super::arenas::{Arenas, pages_of};
use super::room::{Room, RoomRule};
use crate::linux::card::Card;
use crate::linux::child::Launcher;
use crate::linux::compiler::{Compiler, OWN_KERNELS, Passes};
use crate::linux::driver::has_early_launch_in_graphs;
use crate::linux::mps::Control;
use crate::linux::protocol::{Assignment, LeaseTerms, SmLimit};

/// What all worker groups share, and what outlives them.
pub struct Environment {
    pub card: Card,
    pub compiler: Compiler,
    pub launcher: Launcher,
    pub gpu_uuid: String,
    pub submission: Submission,
    /// Why a tenant that could not be ended may still be using the GPU.
    pub stray: Arc<OnceLock<String>>,
}

impl Environment {
    /// The passes for a partition on this card, with this driver.
    pub fn passes(&self, mechanism: Mechanism, partition: &Partition) -> Result<Passes> {
        let sm_limit = self.card.sm_limit(mechanism, partition)?;
        let is_persistent = matches!(sm_limit, Some(SmLimit::Persistent(_)));
        let architecture = self.compiler.architecture();
        let mut passes = Passes::of(mechanism, partition, is_persistent, architecture)?;
        ensure!(
            !passes.early_launch || has_early_launch_in_graphs()?,
            "early launch needs a driver for CUDA 12.3"
        );
        let layout = &self.card.layout;
        // The throttle protects neighbors, and a tenant of the whole card has none.
        passes.throttle &= partition.sms.len() < layout.sm_count()
            || partition.colors.len() < layout.color_count();
        Ok(passes)
    }

    /// A worker's terms for the partition with this index.
    pub fn terms(
        &mut self,
        mps: Option<&Control>,
        mechanism: Mechanism,
        index: usize,
        partition: &Partition,
    ) -> Result<LeaseTerms> {
        // MPS rounds down to whole groups of SMs, so the percentage rounds up.
        let percentage = (100 * partition.sms.len()).div_ceil(self.card.layout.sm_count());
        Ok(LeaseTerms {
            assignment: self.assignment(mechanism, index, partition)?,
            gpu_uuid: self.gpu_uuid.clone(),
            mps_directory: mps.map(|mps| mps.directory().to_owned()),
            thread_percentage: mechanism.has_percentages().then_some(percentage),
            is_below_normal: mechanism == Mechanism::MpsPriority && !partition.has_priority,
            // The broker itself holds a worker's buffers to the partition's memory.
            memory_limit: None,
            passes: self.passes(mechanism, partition)?,
            own_ptx: self.compiler.ptx(OWN_KERNELS)?,
            is_supervised: true,
            may_recolor: false,
            has_urgency_page: mechanism == Mechanism::Yield,
        })
    }

    /// A worker's assignment to the partition with this index.
    pub fn assignment(
        &self,
        mechanism: Mechanism,
        index: usize,
        partition: &Partition,
    ) -> Result<Assignment> {
        let layout = &self.card.layout;
        let arenas = Arenas::of(layout, mechanism, partition);
        let mut lease = self.card.lease(mechanism, index, partition);
        if arenas.is_some() {
            // Persistent blocks keep their counters in a page beyond the limit.
            lease.colored_bytes = (partition.memory_limit + PAGE).0;
        }
        Ok(Assignment {
            lease,
            sm_limit: self.card.sm_limit(mechanism, partition)?,
            arena_masks: arenas.map(|it| it.masks),
            dram_fraction: match mechanism.colors_memory() {
                true => partition.colors.len() as f64 / layout.color_count() as f64,
                false => partition.sms.len() as f64 / layout.sm_count() as f64,
            },
            has_priority: mechanism == Mechanism::Yield && partition.has_priority,
            urgency: partition.urgency,
            checkpoints: partition.checkpoints,
        })
    }

    /// A command has the room of a server's client.
    pub fn room_of_command(&self, mechanism: Mechanism, partition: &Partition) -> Result<Room> {
        Room::of(
            &self.card.layout,
            mechanism,
            partition,
            RoomRule::FIXED_PLAN,
        )
    }

    /// The logical pages that a tenant's workload takes.
    pub fn pages_of(
        &mut self,
        mechanism: Mechanism,
        program: &Program,
        partition: &Partition,
    ) -> Result<u64> {
        match program.command {
            Some(_) => Ok(self.room_of_command(mechanism, partition)?.buffers.0 / PAGE.0),
            None => pages_of(mechanism, program, &self.compiler.compile(program)?),
        }
    }
}
