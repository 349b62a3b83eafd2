//! A worker's resident workloads, and the tasks that it does with them.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{Arrivals, Bytes, PAGE, WARP_SIZE, WorkloadRegistry, WorkloadSpec};
use fgpu_ptx::Pointers;

use super::run::Run;
use super::{
    Census, HostMemory, PassReport, Resident, WorkerConfig, census, jobs, run_natively, yielding,
};
use crate::linux::channel::Channel;
use crate::linux::compiler::Compiled;
use crate::linux::driver::{Param, PinnedBuffer};
use crate::linux::runtime::{
    Command, Job, JobId, KernelId, Launch, Region, Runtime, Session, Source, StreamId,
};
use crate::linux::sm_position::SmPosition;
use crate::linux::throttle;

const UNPREPARED: &str = "nothing is prepared";

pub struct Worker<'a> {
    session: &'a Session,
    config: &'a WorkerConfig,
    /// The descriptor of the page that `config.side_reference` describes.
    reference: Option<OwnedFd>,
    /// With persistent blocks, the `%smid` of every SM.
    smids: Option<Vec<(SmPosition, u32)>>,
    /// The resident workloads, of which the last runs next.
    loaded: Vec<Loaded>,
    host: HostMemory,
    /// The memory that it wipes for a server's clients.
    reserved: Option<Arc<Region>>,
}

struct Loaded {
    spec: WorkloadSpec,
    resident: Resident,
    launches: Vec<Launch>,
    job: JobId,
    is_calibrated: bool,
}

impl<'a> Worker<'a> {
    pub fn new(session: &'a Session, config: &'a WorkerConfig, reference: Option<OwnedFd>) -> Self {
        Self {
            session,
            config,
            reference,
            smids: None,
            loaded: Vec::new(),
            host: HostMemory::default(),
            reserved: None,
        }
    }

    pub fn take_census(&mut self) -> Result<Census> {
        let runtime = self.session.enter()?;
        let (census, smids) = census::take(&runtime, self.config, self.reference.as_ref())?;
        let positions = census.numbering.clone();
        self.smids = positions.map(|it| it.into_iter().zip(smids).collect());
        Ok(census)
    }

    pub fn load(
        &mut self,
        workloads: &WorkloadRegistry,
        spec: WorkloadSpec,
        compiled: Compiled,
    ) -> Result<()> {
        if let Some(index) = self.loaded.iter().position(|it| it.spec == spec) {
            self.loaded[index..].rotate_left(1);
            return Ok(());
        }
        let runtime = &mut *self.session.enter()?;
        // The counters' page is labeled together with those of the first workload.
        if let Some(smids) = self.smids.take().filter(|_| self.loaded.is_empty()) {
            runtime.start_persistent_blocks(smids)?;
        }
        let (workload, host) = (workloads.build(&spec)?, &mut self.host);
        let native = workload.program().is_own_reference.then(|| {
            let native = &mut Runtime::native(runtime.context(), &runtime.terms().own_ptx)?;
            let resident = Resident::new(native, Arc::clone(&workload), compiled.clone(), host)?;
            run_natively(native, &resident, host)
        });
        let native = native.transpose().context("the native run failed")?;
        let submission = workload.program().submission;
        let mut resident = Resident::new(runtime, workload, compiled, host)?;
        resident.native = native;
        let launches = resident.load(runtime)?;
        let submission = submission.unwrap_or(self.config.submission);
        let job = runtime.add_job(Job::new(launches.clone(), resident.steps(), submission));
        self.loaded.push(Loaded {
            spec,
            resident,
            launches,
            job,
            is_calibrated: false,
        });
        // The driver compiles here, while other tenants do the same.
        runtime.commands_of(job).map(drop)
    }

    /// Makes the workload that was loaded last ready to start.
    pub fn prepare(&mut self, is_scheduled: bool) -> Result<PassReport> {
        let loaded = self.loaded.last_mut().context(UNPREPARED)?;
        let runtime = &mut *self.session.enter()?;
        // A tenant that follows a schedule may lose its budget while it runs.
        let may_be_throttled = runtime.assignment().budget().is_none() || is_scheduled;
        if runtime.terms().passes.throttle
            && may_be_throttled
            && !loaded.is_calibrated
            && let Some(buffer) = loaded.resident.largest_buffer()
        {
            let found = throttle::calibrate(runtime, &[], &loaded.launches, buffer);
            runtime.set_throttle(loaded.job, found.context("cannot set the throttle")?)?;
            loaded.is_calibrated = true;
        }
        if runtime.urgency_page().is_some() {
            let buffer = loaded.resident.largest_buffer().unwrap_or_default();
            yielding::prepare(runtime, loaded.job, buffer).context("cannot time the launches")?;
        }
        let job = runtime.prepared(loaded.job)?;
        if is_scheduled {
            job.run(&*runtime.stream(StreamId::OWN)?)?;
        }
        loaded.resident.poison_outputs(runtime)?;
        loaded.describe(runtime)
    }

    /// Runs the jobs of the workload that was loaded last, and checks what they did.
    pub fn run(&mut self, broker: &Channel, run: &Run<'_>, arrivals: &Arrivals) -> Result<()> {
        let (session, loaded) = (self.session, self.loaded.last().context(UNPREPARED)?);
        let mut has_outputs = true;
        run.until_stopped(broker, || match arrivals {
            Arrivals::BackToBack => jobs::back_to_back(&mut *session.enter()?, loaded.job, run),
            Arrivals::Saturating => jobs::saturate(&mut *session.enter()?, loaded.job, run),
            _ => jobs::on_schedule(session, loaded.job, run, arrivals).map(|it| has_outputs = it),
        })?;
        if has_outputs {
            (loaded.resident).check(&mut *session.enter()?, &loaded.spec.kind, &mut self.host)?;
        }
        Ok(())
    }

    /// Lists the SMs that logical blocks run on. Unlike the census, its kernel is rewritten and
    /// launched as a workload's would be.
    pub fn note_sms(&self) -> Result<BTreeSet<u32>> {
        /// This is many more blocks than a card holds at once.
        const BLOCKS: u32 = 8192;
        const THREADS: u32 = 256;
        let (runtime, symbol) = (&mut *self.session.enter()?, "fgpu_note_sms".to_owned());
        let source = Source {
            ptx: runtime.terms().own_ptx.clone(),
            kernels: vec![symbol.clone()],
            pointers: Pointers::Any,
            anchors: None,
            fills: Vec::new(),
        };
        let module = runtime.add_module(source, PAGE)?;
        let mut notes = PinnedBuffer::new(runtime.context(), Bytes(4 * u64::from(BLOCKS)))?;
        let params = [Param::DoubleWord(notes.address())];
        runtime.run(&Launch::new(
            KernelId { module, symbol },
            BLOCKS,
            THREADS,
            params,
        ))?;
        let (smids, _) = notes.bytes(&*runtime.stream(StreamId::OWN)?)?.as_chunks();
        Ok(smids.iter().copied().map(u32::from_le_bytes).collect())
    }

    pub fn reserve(&mut self, size: Bytes) -> Result<()> {
        if size > Bytes(0) {
            self.reserved = Some(self.session.enter()?.allocate(size, PAGE)?);
        }
        // An empty wipe loads the kernel now, while there is no neighbor to disturb.
        self.wipe(Bytes(0))
    }

    pub fn wipe(&self, size: Bytes) -> Result<()> {
        let mut region = self.reserved.as_deref().copied().unwrap_or_default();
        region.size = size.min(region.size);
        self.session.enter()?.fill(region, 0)
    }
}

impl Loaded {
    /// Reports what the passes did to the workload.
    fn describe(&self, runtime: &mut Runtime) -> Result<PassReport> {
        let (commands, rates) = runtime.commands_of(self.job)?;
        let is_throttled = self.is_calibrated && runtime.assignment().budget().is_none();
        let uncolored = (runtime.is_colored()).then(|| self.uncolored(runtime, &commands));
        Ok(PassReport {
            early_launch: commands.iter().any(Command::launches_early),
            throttled_launches: is_throttled.then(|| rates.iter().flatten().count() as u64),
            uncolored: uncolored.transpose()?,
        })
    }

    /// The workload's uncolored memory: the variables that the driver places, and the most local
    /// memory that a launch's resident threads use.
    fn uncolored(&self, runtime: &Runtime, commands: &[Command]) -> Result<Bytes> {
        let mut local = Bytes(0);
        for command in commands {
            let threads = runtime.limits().resident_warps(command, 1)? * u64::from(WARP_SIZE);
            local = local.max(Bytes(command.function.local_memory()?.0 * threads));
        }
        Ok(local + self.resident.variables.uncolored_size())
    }
}
