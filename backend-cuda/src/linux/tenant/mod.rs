//! A tenant process: it joins a partition, then loads and runs workloads as the broker asks.

mod census;
mod jobs;
mod memory;
mod resident;
mod restraints;
mod session;
mod transfer;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Arrivals, Bytes, Nanos, WorkloadRegistry, WorkloadSpec};

use self::memory::Memory;
use self::resident::Resident;
use self::restraints::Restraints;
use self::transfer::Transfer;
use super::channel::Channel;
use super::driver::{Context, Device, Param, PinnedBuffer, SmGroups, Stream};
use super::job::{Command, Job};
use super::protocol::{Census, Fence, Reply, Request, Share};

/// Serves until the broker hangs up. However this ends, the GPU is drained first.
pub fn serve(channel: &Channel, workloads: &WorkloadRegistry, signaled: &AtomicBool) -> Result<()> {
    let (Request::Join(share), reference) = channel.receive()? else {
        bail!("the first request must be to join");
    };
    let (mut tenant, census) = Tenant::join(share, &reference)?;
    channel.send(&Reply::Ok(census), &[])?;
    loop {
        match channel.receive() {
            Ok((Request::Lease { arena }, pages)) => tenant.memory.lease(arena, &pages)?,
            Ok((Request::Prepare { spec, ptx }, _)) => tenant.prepare(workloads, spec, &ptx)?,
            Ok((Request::Start { arrivals, origin }, _)) => {
                tenant.run(channel, signaled, arrivals, origin)?;
            }
            Ok((Request::NoteSms, _)) => {
                channel.send(&Reply::Ok(tenant.note_sms()?), &[])?;
                continue;
            }
            Ok((request, _)) => bail!("{request:?} is out of turn"),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        channel.send(&Reply::Ok(()), &[])?;
    }
}

struct Tenant {
    /// First, so that it drains before anything that its work uses is dropped.
    stream: Stream,
    /// The one that was prepared last comes last.
    residents: Vec<Resident>,
    /// Made with the first workload, since colored memory has no pages before.
    tools: Option<(Restraints, Transfer)>,
    memory: Memory,
    share: Share,
    /// Those of its own SMs.
    smids: Vec<u32>,
    device: Device,
    context: Arc<Context>,
}

impl Tenant {
    fn join(share: Share, reference: &[OwnedFd]) -> Result<(Self, Census)> {
        let device = Device::find(Some(&share.gpu_uuid))?;
        let mut context = Context::whole(device)?;
        match (share.under_mps, device.is_under_mps()?) {
            (true, false) => bail!("it did not reach the MPS daemon, and would run without MPS"),
            (false, true) => bail!("it became an MPS client, but must run without MPS"),
            _ => {}
        }
        if let Some(Fence::Green(groups)) = &share.fence {
            context = SmGroups::split(&context)?.confine(groups)?;
        }
        ensure!(reference.len() == 1, "the reference page did not arrive");
        let (census, smids) = census::take(&context, &share, &reference[0])?;
        let tenant = Self {
            stream: Stream::new(&context)?,
            residents: Vec::new(),
            tools: None,
            memory: Memory::new(&context, &share)?,
            share,
            smids,
            device,
            context,
        };
        Ok((tenant, census))
    }

    fn prepare(
        &mut self,
        workloads: &WorkloadRegistry,
        spec: WorkloadSpec,
        ptx: &str,
    ) -> Result<()> {
        let (stream, memory, share) = (&self.stream, &mut self.memory, &self.share);
        let (restraints, transfer) = match &mut self.tools {
            Some(tools) => tools,
            none => {
                let restraints = Restraints::new(self.device, share, &self.smids, memory, stream)?;
                let transfer =
                    Transfer::new(&self.context, memory, restraints.clone(), &share.own_ptx)?;
                none.insert((restraints, transfer))
            }
        };
        let resident = match self.residents.iter().position(|known| known.spec == spec) {
            Some(index) => self.residents.remove(index),
            None => {
                let workload = workloads.build(&spec)?;
                let submit = |commands: Vec<_>| {
                    let commands = commands
                        .into_iter()
                        .map(|command| restraints.for_job(command));
                    Job::new(commands.collect::<Result<_>>()?, share.submission, stream)
                };
                let resident = Resident::new(spec, workload, ptx, memory, transfer, submit)?;
                resident.fill_inputs(stream, transfer)?;
                resident
            }
        };
        let resident = self.residents.push_mut(resident);
        resident.spoil_outputs(stream, transfer)?;
        restraints.verified_launches(stream).map(drop)
    }

    /// Runs the jobs of the workload that was prepared last, and checks what they did.
    fn run(
        &mut self,
        channel: &Channel,
        signaled: &AtomicBool,
        arrivals: Arrivals,
        origin: Nanos,
    ) -> Result<()> {
        let prepared = self.residents.last().zip(self.tools.as_mut());
        let (resident, (restraints, transfer)) = prepared.context("nothing is prepared")?;
        let stream = &self.stream;
        restraints.prove(stream, || {
            let launches = Cell::new(0);
            let job = || {
                launches.update(|launches| launches + resident.job.launches());
                resident.job.queue(stream)
            };
            session::run(channel, signaled, origin, self.share.deadline, |session| {
                jobs::run(arrivals, stream, job, session)
            })?;
            Ok(launches.get())
        })?;
        let checked = resident.check(stream, transfer);
        // A download that missed blocks would explain a wrong output, and make a right one stale.
        restraints.verified_launches(stream).and(checked)
    }

    /// Unlike the census, this takes a workload's path, and so sees where logical blocks run.
    fn note_sms(&self) -> Result<BTreeSet<u32>> {
        /// Many more than a card holds at once.
        const BLOCKS: u32 = 8192;
        const THREADS: u32 = 256;
        let (restraints, _) = self.tools.as_ref().context("nothing is prepared")?;
        let module = self.memory.load(&self.share.own_ptx)?;
        let mut notes = PinnedBuffer::new(&self.context, Bytes(4 * u64::from(BLOCKS)))?;
        let command = restraints.for_setup(Command {
            function: self.memory.kernel(&module, "fgpu_note_sms")?,
            grid: BLOCKS.into(),
            block: THREADS.into(),
            params: vec![Param::DoubleWord(notes.address())],
        })?;
        restraints.prove(&self.stream, || command.queue(&self.stream).map(|()| 1))?;
        let (smids, _) = notes.bytes(&self.stream)?.as_chunks();
        Ok(smids.iter().copied().map(u32::from_le_bytes).collect())
    }
}
