//! All that a tenant has on the card, and what it does with it.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context as _, Result};
use fgpu_core::{Arrivals, Bytes, Nanos, WorkloadRegistry, WorkloadSpec};

use super::contexts::Contexts;
use super::native::Native;
use super::resident::Resident;
use super::restraints::Restraints;
use super::stage::Stage;
use super::transfer::Transfer;
use super::{census, jobs, session};
use crate::linux::channel::Channel;
use crate::linux::compiler::Compiled;
use crate::linux::driver::{Context, Device, Param, PinnedBuffer, Stream};
use crate::linux::job::Command;
use crate::linux::memory::Memory;
use crate::linux::protocol::{Census, Place, Share};
use crate::linux::seat::Seat;

const UNPREPARED: &str = "nothing is prepared";

pub struct Tenant {
    /// For setup. First, so that it drains before anything that its work uses is dropped.
    stream: Stream,
    stages: Vec<(WorkloadSpec, Place, Rc<Stage>)>,
    /// The one that was prepared last comes last.
    residents: Vec<(WorkloadSpec, Resident)>,
    /// Made with the first workload, since colored memory has no pages before.
    tools: Option<(Restraints, Transfer)>,
    pub memory: Memory,
    pub share: Share,
    /// With persistent blocks, the `%smid` of every SM.
    by_seat: Vec<(Seat, u32)>,
    reference: OwnedFd,
    device: Device,
    /// That of its home.
    context: Arc<Context>,
    contexts: Contexts,
}

impl Tenant {
    pub fn join(share: Share, mut reference: Vec<OwnedFd>) -> Result<(Self, Census)> {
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

    pub fn wipe(&mut self, pages: usize) -> Result<()> {
        self.make_tools()?;
        let (_, transfer) = self.tools.as_ref().context(UNPREPARED)?;
        transfer.overwrite(&self.stream, self.memory.first_pages(pages), 0)?;
        self.stream.synchronize()
    }

    pub fn prepare(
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
    pub fn run(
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

    pub fn survey(&mut self, place: &Place) -> Result<Census> {
        let context = self.contexts.enter(place)?;
        let (census, _) = census::take(&context, &self.share, place, &self.reference)?;
        self.context.make_current().map(|()| census)
    }

    /// Unlike the census, this takes a workload's path, and so sees where logical blocks run.
    pub fn note_sms(&self) -> Result<BTreeSet<u32>> {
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
