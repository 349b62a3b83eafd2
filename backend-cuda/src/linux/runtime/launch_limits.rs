//! The host's side of paced and persistent kernels: the arguments that the rewriter added.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{Bandwidth, Bytes, Submission, WARP_SIZE};
use fgpu_ptx::{Pace, PersistentLaunch};

use super::carveout::Carveout;
use super::{Command, PreparedJob, Region, Step};
use crate::linux::driver::{Context, Device, Param, PinnedWord, Stream};
use crate::linux::protocol::{Assignment, SmLimit};
use crate::linux::sm_position::SmPosition;

/// The pacing and the persistent blocks that limit a tenant's launches.
#[derive(Clone)]
pub struct LaunchLimits {
    persistence: Option<Persistence>,
    carveout: Option<Carveout>,
    own_sms: u64,
    device_sms: u32,
    clock_mhz: u32,
}

#[derive(Clone)]
struct Persistence {
    /// The `%smid` of every SM of the device.
    by_position: Vec<(SmPosition, u32)>,
    /// The `%smid`s of the tenant's own SMs.
    smids: Vec<u32>,
    /// The address of the blocks' counters. They lie in the tenant's memory and need no
    /// translation.
    state: u64,
    _counters: Arc<Region>,
    progress: Arc<PinnedWord>,
}

impl LaunchLimits {
    /// The size of the persistent blocks' counters.
    pub(super) const COUNTERS: Bytes = Bytes(PersistentLaunch::STATE_BYTES);

    pub(super) fn new(device: Device, assignment: &Assignment) -> Result<Self> {
        Ok(Self {
            persistence: None,
            carveout: Carveout::of(device)?,
            own_sms: assignment.lease.sm_count as u64,
            device_sms: device.sm_count()?.try_into()?,
            clock_mhz: device.clock_mhz()?,
        })
    }

    /// With persistent blocks that have no SM yet. `counters` hold zeros, and `state` is their
    /// translated address.
    pub(super) fn with_persistent_blocks(
        &self,
        context: &Arc<Context>,
        by_position: Vec<(SmPosition, u32)>,
        counters: Arc<Region>,
        state: u64,
    ) -> Result<Self> {
        let persistence = Some(Persistence {
            by_position,
            smids: Vec::new(),
            state,
            _counters: counters,
            progress: Arc::new(PinnedWord::new(context)?),
        });
        Ok(Self {
            persistence,
            ..*self
        })
    }

    /// The same tenant's limits under another assignment.
    pub(super) fn at(&self, assignment: &Assignment) -> Self {
        let mut persistence = self.persistence.clone();
        if let (Some(it), Some(SmLimit::Persistent(own))) = (&mut persistence, &assignment.sm_limit)
        {
            let assigned = it
                .by_position
                .iter()
                .filter(|(position, _)| own.contains(position));
            it.smids = assigned.map(|&(_, smid)| smid).collect();
        }
        Self {
            persistence,
            own_sms: assignment.lease.sm_count as u64,
            ..*self
        }
    }

    pub(super) fn device_sms(&self) -> usize {
        self.device_sms as usize
    }

    /// Appends the arguments that the passes added, in the order of the passes. A launch with no
    /// entry in `rates` is not paced. One that may start early gets its [carveout](Carveout).
    pub fn complete(
        &self,
        mut commands: Vec<Command>,
        rates: &[Option<Bandwidth>],
    ) -> Result<Vec<Command>> {
        let count = commands.len();
        for (index, command) in commands.iter_mut().enumerate() {
            if let Some(carveout) = self.carveout.filter(|_| command.launches_early()) {
                carveout.fit(command, self.own_sms)?;
            }
            if command.function.additions().is_paced {
                let pace = match rates.get(index).copied().flatten() {
                    Some(rate) => self.pace(command, rate)?,
                    None => Pace::FREE,
                };
                command.params.push(Param::DoubleWord(pace.argument()));
            }
            if let Some(persistence) = &self.persistence {
                self.persist(command, persistence, index.try_into()?, index + 1 == count)?;
            }
        }
        Ok(commands)
    }

    /// A job of launches that [`Self::complete`] has completed.
    pub fn job(
        &self,
        commands: Vec<Command>,
        steps: Vec<Step>,
        submission: Submission,
        stream: &Stream,
    ) -> Result<PreparedJob> {
        let progress = self.persistence.as_ref().map(|it| Arc::clone(&it.progress));
        Ok(PreparedJob::new(commands, steps, submission, stream)?.with_progress(progress))
    }

    /// The most warps that are resident at once when `concurrent` such launches run side by side.
    pub fn resident_warps(&self, command: &Command, concurrent: u64) -> Result<u64> {
        let block_slots = u64::from(command.function.occupancy(command.block)?) * self.own_sms;
        let blocks = command.grid.count().saturating_mul(concurrent);
        Ok(block_slots.min(blocks) * command.block.count().div_ceil(WARP_SIZE.into()))
    }

    fn pace(&self, command: &Command, rate: Bandwidth) -> Result<Pace> {
        let warps = self.resident_warps(command, command.concurrency)?;
        Pace::new(rate.0, self.clock_mhz, warps.try_into()?)
            .with_context(|| format!("cannot pace `{}`", command.function.name()))
    }

    fn persist(
        &self,
        command: &mut Command,
        persistence: &Persistence,
        turn: u32,
        is_last: bool,
    ) -> Result<()> {
        let occupancy = command.function.occupancy(command.block)?;
        let launch = PersistentLaunch {
            state: persistence.state,
            progress: persistence.progress.address(),
            turn,
            is_last,
            grid: command.grid.0,
            smids: &persistence.smids,
            occupancy,
        };
        let name = command.function.name();
        let arguments = (launch.arguments())
            .with_context(|| format!("cannot run `{name}` in persistent blocks"))?;
        command.params.extend(arguments.map(Param::DoubleWord));
        command.grid = (occupancy * self.device_sms).into();
        Ok(())
    }
}
