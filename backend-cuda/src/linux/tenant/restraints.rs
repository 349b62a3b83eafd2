//! The host's side of paced and persistent kernels: the arguments that the rewriter added, and the
//! proof that persistent blocks leave.

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Bandwidth, Bytes};
use fgpu_ptx::{Pace, PersistentLaunch, Proof};

use crate::linux::driver::{Device, Param, Stream};
use crate::linux::job::Command;
use crate::linux::memory::Memory;
use crate::linux::protocol::{Fence, Place};
use crate::linux::seat::Seat;

const LANES: u64 = 32;
const STATE_SIZE: Bytes = Bytes((Proof::WORDS * size_of::<u64>()) as u64);

/// What holds a tenant's launches back, beyond its context. By default nothing does.
#[derive(Clone, Default)]
pub struct Restraints {
    budget: Option<Bandwidth>,
    persistence: Option<Persistence>,
    own_sms: u64,
    device_sms: u32,
    clock_mhz: u32,
}

#[derive(Clone)]
struct Persistence {
    /// The `%smid` of every SM of the device.
    by_seat: Vec<(Seat, u32)>,
    /// Those of its own SMs.
    smids: Vec<u32>,
    /// In the tenant's own memory, at an address that needs no translation.
    state: u64,
}

impl Restraints {
    pub fn new(
        device: Device,
        place: &Place,
        by_seat: &[(Seat, u32)],
        memory: &mut Memory,
        stream: &Stream,
    ) -> Result<Self> {
        let persistence = match &place.fence {
            Some(Fence::Persistent(_)) => {
                let region = memory.allocate(STATE_SIZE)?;
                let state = memory.translate(region.address);
                stream.wipe(state, STATE_SIZE)?;
                Some(Persistence {
                    by_seat: by_seat.to_vec(),
                    smids: Vec::new(),
                    state,
                })
            }
            _ => None,
        };
        let nowhere = Self {
            budget: None,
            persistence,
            own_sms: 0,
            device_sms: device.sm_count()?.try_into()?,
            clock_mhz: device.clock_mhz()?,
        };
        Ok(nowhere.at(place))
    }

    /// The same tenant's restraints in another place.
    pub fn at(&self, place: &Place) -> Self {
        let mut persistence = self.persistence.clone();
        if let (Some(it), Some(Fence::Persistent(own))) = (&mut persistence, &place.fence) {
            let seated = it.by_seat.iter().filter(|(seat, _)| own.contains(seat));
            it.smids = seated.map(|&(_, smid)| smid).collect();
        }
        Self {
            budget: place.budget,
            persistence,
            own_sms: place.sm_count as u64,
            ..*self
        }
    }

    /// Completes a launch that is part of a job on so many `streams`.
    pub fn for_job(&self, command: Command, streams: usize) -> Result<Command> {
        let Some(budget) = self.budget else {
            return self.for_setup(command);
        };
        let seats = u64::from(command.function.occupancy(command.block)?) * self.own_sms;
        let abreast = command.stream.map_or(1, |_| streams as u64);
        let blocks = command.grid.count().saturating_mul(abreast);
        let warps = seats.min(blocks) * command.block.count().div_ceil(LANES);
        let pace = Pace::new(budget.0, self.clock_mhz, warps.try_into()?)
            .with_context(|| format!("cannot pace `{}`", command.function.name()))?;
        self.complete(command, pace)
    }

    /// Completes a launch that only moves inputs or outputs, and so is exempt from the budget.
    pub fn for_setup(&self, command: Command) -> Result<Command> {
        self.complete(command, Pace::FREE)
    }

    /// How many launches persistent blocks have verified, if there are such. Drains the stream,
    /// and fails if any launch ever did not run each of its blocks exactly once.
    pub fn verified_launches(&self, stream: &Stream) -> Result<Option<u64>> {
        let Some(persistence) = &self.persistence else {
            return Ok(None);
        };
        let words = stream.read::<u64>(persistence.state, Proof::WORDS)?;
        let proof = Proof::read(words[..].try_into()?);
        if let Some((ran, grid)) = proof.mismatch {
            bail!(
                "persistent blocks ran {ran} of a launch's {grid} blocks; none runs if other work \
                 fills all the partition's SMs, which the confinement `green` would wait for"
            );
        }
        Ok(Some(proof.verified))
    }

    /// Runs `work`, which says how many launches it made, and demands a proof for each of them.
    pub fn prove(&self, stream: &Stream, work: impl FnOnce() -> Result<u64>) -> Result<()> {
        let before = self.verified_launches(stream)?;
        let launches = work()?;
        if let Some((before, after)) = before.zip(self.verified_launches(stream)?) {
            let verified = after.wrapping_sub(before);
            ensure!(
                verified == launches,
                "persistent blocks verified {verified} of {launches} launches"
            );
        }
        Ok(())
    }

    /// The arguments follow in the order in which `Passes::rewrite` adds the parameters.
    fn complete(&self, mut command: Command, pace: Pace) -> Result<Command> {
        if self.budget.is_some() {
            command.params.push(Param::DoubleWord(pace.argument()));
        }
        if let Some(Persistence { smids, state, .. }) = &self.persistence {
            let occupancy = command.function.occupancy(command.block)?;
            let launch = PersistentLaunch {
                state: *state,
                grid: command.grid.0,
                smids,
                occupancy,
            };
            let arguments = launch.arguments().with_context(|| {
                format!(
                    "cannot run `{}` in persistent blocks",
                    command.function.name()
                )
            })?;
            command.params.extend(arguments.map(Param::DoubleWord));
            command.grid = (occupancy * self.device_sms).into();
        }
        Ok(command)
    }
}
