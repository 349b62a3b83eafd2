//! A tenant process: it joins a partition, then loads and runs workloads as the broker asks.

mod census;
mod jobs;
mod memory;
mod resident;
mod session;
mod transfer;

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::{Nanos, Submission, WorkloadRegistry, WorkloadSpec};

use self::memory::Memory;
use self::resident::Resident;
use self::transfer::Transfer;
use super::channel::Channel;
use super::driver::{Context, Device, SmGroups, Stream};
use super::job::Job;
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
                let resident = tenant.residents.last().context("nothing is prepared")?;
                let job = || resident.job.queue(&tenant.stream);
                session::run(channel, signaled, origin, tenant.deadline, |session| {
                    jobs::run(arrivals, &tenant.stream, job, session)
                })?;
                resident.check(&tenant.stream, &mut tenant.transfer)?;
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
    transfer: Transfer,
    memory: Memory,
    submission: Submission,
    deadline: Nanos,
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
        let census = census::take(&context, &share, &reference[0])?;
        let memory = Memory::new(&context, share.arena_masks.as_deref(), share.memory_limit)?;
        let tenant = Self {
            stream: Stream::new(&context)?,
            residents: Vec::new(),
            transfer: Transfer::new(&context, &memory, &share.own_ptx)?,
            memory,
            submission: share.submission,
            deadline: share.deadline,
        };
        Ok((tenant, census))
    }

    fn prepare(
        &mut self,
        workloads: &WorkloadRegistry,
        spec: WorkloadSpec,
        ptx: &str,
    ) -> Result<()> {
        let resident = match self.residents.iter().position(|known| known.spec == spec) {
            Some(index) => self.residents.remove(index),
            None => {
                let workload = workloads.build(&spec)?;
                let submit = |commands| Job::new(commands, self.submission, &self.stream);
                let resident = Resident::new(
                    spec,
                    workload,
                    ptx,
                    &mut self.memory,
                    &self.transfer,
                    submit,
                )?;
                resident.fill_inputs(&self.stream, &mut self.transfer)?;
                resident
            }
        };
        let resident = self.residents.push_mut(resident);
        resident.spoil_outputs(&self.stream, &self.transfer)
    }
}
