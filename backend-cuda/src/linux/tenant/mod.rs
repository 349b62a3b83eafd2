//! A tenant process: it joins a partition, then loads and runs workloads as the broker asks.

mod census;
pub mod command;
mod contexts;
mod jobs;
mod native;
mod resident;
mod restraints;
mod session;
mod stage;
mod transfer;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context as _, Result, bail};
use fgpu_core::{Arrivals, Bytes, Nanos, WorkloadRegistry, WorkloadSpec};

use self::command::Supervised;
use self::contexts::Contexts;
pub use self::native::Native;
use self::resident::Resident;
use self::restraints::Restraints;
use self::stage::Stage;
use self::transfer::Transfer;
use super::channel::Channel;
use super::compiler::Compiled;
use super::driver::{Context, Device, Param, PinnedBuffer, Stream};
use super::job::Command;
use super::memory::Memory;
use super::protocol::{Census, Place, Reply, Request, Share};
use super::seat::Seat;

const UNPREPARED: &str = "nothing is prepared";

/// Serves until the broker hangs up. However this ends, the GPU is drained first.
pub fn serve(channel: &Channel, workloads: &WorkloadRegistry, signaled: &AtomicBool) -> Result<()> {
    let (Request::Join(share), reference) = channel.receive()? else {
        bail!("the first request must be to join");
    };
    let (mut tenant, census) = Tenant::join(*share, reference)?;
    channel.send(&Reply::Ok(census), &[])?;
    // Unlike other workloads, a command lasts for one run.
    let mut program = None;
    loop {
        match channel.receive() {
            Ok((Request::Lease { arena }, pages)) => tenant.memory.lease(arena, &pages)?,
            Ok((
                Request::Prepare {
                    spec,
                    compiled,
                    rehearse,
                },
                _,
            )) => tenant.prepare(workloads, spec, compiled, rehearse)?,
            Ok((Request::Spawn(external), _)) => {
                program = Some(Supervised::start(
                    &external,
                    &tenant.share,
                    channel,
                    signaled,
                )?);
            }
            Ok((
                Request::Start {
                    arrivals,
                    origin,
                    paused,
                },
                _,
            )) => match program.take() {
                None => tenant.run(channel, signaled, &arrivals, origin, paused)?,
                Some(mut program) => {
                    let deadline = tenant.share.deadline;
                    session::run(channel, signaled, origin, deadline, |it| program.run(it))?;
                    program.stop()?;
                }
            },
            Ok((Request::Wipe { pages }, _)) => tenant.wipe(pages)?,
            Ok((Request::Survey(place), _)) => {
                channel.send(&Reply::Ok(tenant.survey(&place)?), &[])?;
                continue;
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
    /// For setup. First, so that it drains before anything that its work uses is dropped.
    stream: Stream,
    stages: Vec<(WorkloadSpec, Place, Rc<Stage>)>,
    /// The one that was prepared last comes last.
    residents: Vec<(WorkloadSpec, Resident)>,
    /// Made with the first workload, since colored memory has no pages before.
    tools: Option<(Restraints, Transfer)>,
    memory: Memory,
    share: Share,
    /// With persistent blocks, the `%smid` of every SM.
    by_seat: Vec<(Seat, u32)>,
    reference: OwnedFd,
    device: Device,
    /// That of its home.
    context: Arc<Context>,
    contexts: Contexts,
}

impl Tenant {
    fn join(share: Share, mut reference: Vec<OwnedFd>) -> Result<(Self, Census)> {
        let device = Device::find(Some(&share.terms.gpu_uuid))?;
        let mut contexts = Contexts::new(device)?;
        device.expect_mps(share.mechanism.uses_mps())?;
        let context = contexts.enter(&share.home)?;
        let reference = reference
            .pop()
            .context("the reference page did not arrive")?;
        let (census, smids) = census::take(&context, &share, &share.home, &reference)?;
        let tenant = Self {
            stream: Stream::new(&context)?,
            stages: Vec::new(),
            residents: Vec::new(),
            tools: None,
            memory: Memory::for_share(&context, &share)?,
            share,
            by_seat: census
                .numbering
                .iter()
                .flatten()
                .cloned()
                .zip(smids)
                .collect(),
            reference,
            device,
            context,
            contexts,
        };
        Ok((tenant, census))
    }

    fn make_tools(&mut self) -> Result<()> {
        if self.tools.is_none() {
            let (memory, Share { home, terms, .. }) = (&mut self.memory, &self.share);
            let restraints =
                Restraints::new(self.device, home, &self.by_seat, memory, &self.stream)?;
            let transfer =
                Transfer::new(&self.context, memory, restraints.clone(), &terms.own_ptx)?;
            self.tools = Some((restraints, transfer));
        }
        Ok(())
    }

    fn wipe(&mut self, pages: usize) -> Result<()> {
        self.make_tools()?;
        let (_, transfer) = self.tools.as_ref().context(UNPREPARED)?;
        transfer.overwrite(&self.stream, self.memory.first_pages(pages), 0)?;
        self.stream.synchronize()
    }

    fn prepare(
        &mut self,
        workloads: &WorkloadRegistry,
        spec: WorkloadSpec,
        compiled: Compiled,
        rehearse: bool,
    ) -> Result<()> {
        self.make_tools()?;
        let (stream, memory, home) = (&self.stream, &mut self.memory, self.share.home.clone());
        let (_, transfer) = self.tools.as_mut().context(UNPREPARED)?;
        let resident = match self.residents.iter().position(|(known, _)| *known == spec) {
            Some(index) => self.residents.remove(index),
            None => {
                let (workload, own_ptx) = (workloads.build(&spec)?, &self.share.terms.own_ptx);
                let native = workload.program().is_own_reference.then(|| {
                    Native::new(
                        &self.context,
                        Arc::clone(&workload),
                        compiled.clone(),
                        own_ptx,
                    )?
                    .run(own_ptx)
                });
                let native = native.transpose().context("the native run failed")?;
                let mut resident = Resident::new(workload, compiled, memory)?;
                resident.native = native;
                resident.fill_inputs(stream, transfer)?;
                (spec, resident)
            }
        };
        self.residents.push(resident);
        let stage = self.enter(&home)?;
        if rehearse {
            self.stream.synchronize()?;
            stage.run_job()?;
        }
        let prepared = self.residents.last().zip(self.tools.as_ref());
        let ((_, resident), (restraints, transfer)) = prepared.context(UNPREPARED)?;
        resident.spoil_outputs(&self.stream, transfer)?;
        restraints.verified_launches(&self.stream).map(drop)
    }

    /// The stage in `place` of the workload that was prepared last, with its context made current.
    fn enter(&mut self, place: &Place) -> Result<Rc<Stage>> {
        let prepared = self.residents.last_mut().zip(self.tools.as_ref());
        let ((spec, resident), (restraints, _)) = prepared.context(UNPREPARED)?;
        let context = self.contexts.enter(place)?;
        let mut known = self.stages.iter();
        if let Some((.., stage)) = known.find(|it| it.0 == *spec && it.1 == *place) {
            return Ok(Rc::clone(stage));
        }
        let commands = resident.commands(
            place.budget.is_some(),
            &self.memory,
            &self.share.terms.own_ptx,
        )?;
        let restraints = restraints.at(place);
        let stage = Rc::new(Stage::new(
            &context,
            &restraints,
            &self.share,
            resident.program(),
            commands,
        )?);
        self.stages
            .push((spec.clone(), place.clone(), Rc::clone(&stage)));
        Ok(stage)
    }

    /// Runs the jobs of the workload that was prepared last, and checks what they did.
    fn run(
        &mut self,
        channel: &Channel,
        signaled: &AtomicBool,
        arrivals: &Arrivals,
        origin: Nanos,
        paused: bool,
    ) -> Result<()> {
        let stage = self.enter(&self.share.home.clone())?;
        let restraints = self.tools.as_ref().context(UNPREPARED)?.0.clone();
        let mut jobs = 0;
        restraints.prove(&stage.stream, || {
            session::run(channel, signaled, origin, self.share.deadline, |session| {
                jobs = match arrivals {
                    Arrivals::BackToBack => jobs::back_to_back(&stage, session),
                    Arrivals::Saturating => jobs::saturate(&stage, session),
                    _ => {
                        let first = (!paused).then(|| Rc::clone(&stage));
                        jobs::on_schedule(arrivals, first, |place| self.enter(place), session)
                    }
                }?;
                Ok(())
            })?;
            self.context.make_current()?;
            Ok(jobs * stage.job.launches())
        })?;
        let prepared = self.residents.last().zip(self.tools.as_mut());
        let ((spec, resident), (_, transfer)) = prepared.context(UNPREPARED)?;
        let checked = if jobs > 0 {
            resident.check(&spec.kind, &self.stream, transfer)
        } else {
            Ok(())
        };
        // A download that missed blocks would explain a wrong output, and make a right one stale.
        restraints.verified_launches(&self.stream).and(checked)
    }

    fn survey(&mut self, place: &Place) -> Result<Census> {
        let context = self.contexts.enter(place)?;
        let (census, _) = census::take(&context, &self.share, place, &self.reference)?;
        self.context.make_current().map(|()| census)
    }

    /// Unlike the census, this takes a workload's path, and so sees where logical blocks run.
    fn note_sms(&self) -> Result<BTreeSet<u32>> {
        /// Many more than a card holds at once.
        const BLOCKS: u32 = 8192;
        const THREADS: u32 = 256;
        let (restraints, _) = self.tools.as_ref().context(UNPREPARED)?;
        let module = self.memory.load(&self.share.terms.own_ptx)?;
        let mut notes = PinnedBuffer::new(&self.context, Bytes(4 * u64::from(BLOCKS)))?;
        let command = restraints.for_setup(Command {
            function: self.memory.kernel(&module, "fgpu_note_sms")?,
            stream: None,
            grid: BLOCKS.into(),
            block: THREADS.into(),
            params: vec![Param::DoubleWord(notes.address())],
        })?;
        restraints.prove(&self.stream, || command.queue(&self.stream).map(|()| 1))?;
        let (smids, _) = notes.bytes(&self.stream)?.as_chunks();
        Ok(smids.iter().copied().map(u32::from_le_bytes).collect())
    }
}
