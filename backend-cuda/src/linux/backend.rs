//! The broker behind the core's `Backend` and `Run`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result};
use fgpu_core::{
    Backend, BackendError, BackendKind, Granted, Layout, Mechanism, Nanos, Observed, OutputCheck,
    Partition, Plan, Probe, Run, Seed, Survey, TenantActivity, TenantSpec,
};

use super::broker::Broker;
use super::cache::SurveyCache;
use super::card::{Card, short_name};
use super::compiler::Compiler;
use super::driver::{Device, driver_version};
use super::failed;
use super::monitor::Monitor;
use super::probe::PROBE_KERNELS;
use super::protocol::now;
use crate::{CardFacts, CudaOptions};

/// Tenants are polled at least this often, which keeps them from their deadline.
const HEARTBEAT: Nanos = Nanos::millis(200);
/// Active thread percentages came with Volta.
const FIRST_WITH_QOS: u32 = 70;
/// Unlike its path, this stays the running build when the file is replaced.
const THIS_BUILD: &str = "/proc/self/exe";

/// The name in tables of the GPU with this index or UUID, or of the first.
pub fn identify(gpu: Option<&str>) -> Result<String, BackendError> {
    let product = Device::find(gpu).and_then(Device::product_name);
    Ok(short_name(&product.map_err(failed)?))
}

/// A real GPU. Tenants stay resident between runs of one plan; dropping this stops them and MPS.
pub struct CudaBackend {
    layout: Layout,
    architecture: u32,
    provenance: BTreeMap<String, String>,
    /// Without NVML, results record no clock.
    monitor: Option<Monitor>,
    broker: Mutex<Broker>,
}

impl CudaBackend {
    /// Opens the GPU with this index or UUID, or the first, and probes it unless that was done
    /// before with this driver. Nothing else may be running on it.
    pub fn new(gpu: Option<&str>, options: CudaOptions) -> Result<Self, BackendError> {
        Self::with_executable(gpu, options, THIS_BUILD.into())
    }

    /// Like [`Self::new`], with no use of what an earlier probe found.
    #[doc(hidden)]
    pub fn probe_afresh(
        gpu: Option<&str>,
        options: CudaOptions,
    ) -> Result<(Self, Survey, CardFacts), BackendError> {
        let device = Device::find(gpu).map_err(failed)?;
        let backend =
            Self::connect(device, options, THIS_BUILD.into(), |_| None).map_err(failed)?;
        let survey = backend.broker()?.card().survey.clone();
        Ok((backend, survey, facts(device).map_err(failed)?))
    }

    /// Like [`Self::new`], for a program whose own `main` cannot serve as a tenant.
    #[doc(hidden)]
    pub fn with_executable(
        gpu: Option<&str>,
        options: CudaOptions,
        executable: PathBuf,
    ) -> Result<Self, BackendError> {
        let connect = |device| Self::connect(device, options, executable, SurveyCache::load);
        Device::find(gpu).and_then(connect).map_err(failed)
    }

    /// For each tenant of the last run, which was colored: how many chunks of each color it has
    /// left non-zero in its pages. Each chunk's color is timed afresh.
    #[doc(hidden)]
    pub fn written_chunks(&self) -> Result<Vec<Vec<usize>>, BackendError> {
        self.broker()?.written_chunks().map_err(failed)
    }

    /// Has each tenant of the last run, which had persistent blocks, note where its logical blocks
    /// run. Fails unless each uses as many SMs as it was granted, and none of another's.
    #[doc(hidden)]
    pub fn audit_sms(&self) -> Result<(), BackendError> {
        self.broker()?.audit_sms().map_err(failed)
    }

    fn connect(
        device: Device,
        options: CudaOptions,
        executable: PathBuf,
        recall: fn(&SurveyCache) -> Option<Survey>,
    ) -> Result<Self> {
        let mut compiler = Compiler::for_card(device, options.architecture)?;
        let (nvrtc, architecture) = (compiler.version(), compiler.architecture());
        let uuid = device.uuid()?;
        let monitor = Monitor::new(&uuid).ok();
        monitor.as_ref().map(Monitor::check_idle).transpose()?;
        let release = monitor.as_ref().map(Monitor::driver_release).transpose()?;

        let cuda = driver_version()?.to_string();
        let cache = SurveyCache::new(&uuid, release.as_ref().unwrap_or(&cuda));
        let known = recall(&cache);
        let card = Card::open(device, compiler.ptx(PROBE_KERNELS)?, known.clone())?;
        match card.survey.caveat() {
            // Noise may be the cause, so the next run looks again.
            Some(caveat) => eprintln!("warning: {caveat}"),
            None if known.as_ref() != Some(&card.survey) => cache.save(&card.survey),
            None => {}
        }
        let layout = card.layout.clone();
        let broker = Broker::new(device, card, compiler, options.submission, executable)?;
        let provenance = [
            ("gpu", device.product_name()?),
            ("gpu_uuid", uuid),
            ("driver", release.unwrap_or_else(|| "unknown".into())),
            ("cuda", cuda),
            ("nvrtc", nvrtc.to_string()),
            ("ptx", format!("compute_{architecture}")),
            ("submission", options.submission.to_string()),
        ];
        Ok(Self {
            layout,
            architecture: device.architecture()?,
            provenance: provenance.map(|(key, value)| (key.into(), value)).into(),
            monitor,
            broker: Mutex::new(broker),
        })
    }

    fn broker(&self) -> Result<MutexGuard<'_, Broker>, BackendError> {
        // A run that panicked has dismissed its tenants, so the broker is still sound.
        let broker = self.broker.lock().unwrap_or_else(PoisonError::into_inner);
        broker.enter().map_err(failed)?;
        Ok(broker)
    }
}

impl Backend for CudaBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Cuda
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn provenance(&self) -> BTreeMap<String, String> {
        self.provenance.clone()
    }

    fn supports(
        &self,
        mechanism: Mechanism,
        tenant: &TenantSpec,
        partition: &Partition,
    ) -> Result<(), BackendError> {
        let refuse = |error| BackendError::Unsupported(format!("{error:#}"));
        if mechanism == Mechanism::MpsQos && self.architecture < FIRST_WITH_QOS {
            return Err(BackendError::Unsupported(format!(
                "mps-qos needs active thread percentages, which came with Volta; {} is older",
                self.layout.name
            )));
        }
        let program = tenant.workload.program();
        let checked = self.broker()?.check(mechanism, program, partition);
        checked.map_err(refuse)
    }

    fn open(&self, mechanism: Mechanism, _: Seed) -> Result<Box<dyn Run + '_>, BackendError> {
        Ok(Box::new(CudaRun {
            broker: self.broker()?,
            monitor: self.monitor.as_ref(),
            mechanism,
            origin: None,
        }))
    }

    fn probe(&self, _: Seed) -> Result<Box<dyn Probe + '_>, BackendError> {
        let mut broker = self.broker()?;
        broker.dismiss();
        Ok(Box::new(broker.card().probe().map_err(failed)?))
    }
}

fn facts(device: Device) -> Result<CardFacts> {
    let architecture = u8::try_from(device.architecture()?)?;
    Ok(CardFacts {
        product: device.product_name()?,
        compute_capability: [architecture / 10, architecture % 10],
        clock_mhz: device.clock_mhz()?,
        memory: device.memory()?,
        l2_size: device.l2_size()?,
    })
}

struct CudaRun<'a> {
    broker: MutexGuard<'a, Broker>,
    monitor: Option<&'a Monitor>,
    mechanism: Mechanism,
    /// When the tenants were started, while they may be running.
    origin: Option<Nanos>,
}

impl CudaRun<'_> {
    fn observe(&mut self, until: Nanos) -> Result<Observed> {
        let origin = self.origin.context("the run has no plan yet")?;
        let mut observed = Observed::default();
        loop {
            std::thread::sleep((until - (now() - origin)).min(HEARTBEAT).into());
            observed.now = now() - origin;
            let activities = self.broker.poll()?;
            let tenants = &mut observed.tenants;
            tenants.resize_with(activities.len(), TenantActivity::default);
            for (total, activity) in tenants.iter_mut().zip(activities) {
                total.jobs.extend(activity.jobs);
                total.busy.extend(activity.busy);
            }
            if observed.now >= until {
                observed.clock = self.monitor.and_then(|monitor| monitor.clock().ok());
                return Ok(observed);
            }
        }
    }
}

impl Run for CudaRun<'_> {
    fn apply(&mut self, tenants: &[TenantSpec], plan: &Plan) -> Result<Granted, BackendError> {
        if self.origin.is_some() {
            return Err(BackendError::Unsupported("a run takes one plan".into()));
        }
        self.monitor.inspect(|monitor| monitor.await_recovery());
        let started = self.broker.start(self.mechanism, tenants, plan);
        let (granted, origin) = started.map_err(failed)?;
        self.origin = Some(origin);
        Ok(granted)
    }

    fn advance(&mut self, until: Nanos) -> Result<Observed, BackendError> {
        self.observe(until).map_err(failed)
    }

    fn finish(mut self: Box<Self>) -> Result<OutputCheck, BackendError> {
        self.broker.stop().map_err(failed)?;
        self.origin = None;
        Ok(OutputCheck::Correct)
    }
}

impl Drop for CudaRun<'_> {
    fn drop(&mut self) {
        if self.origin.is_some() {
            self.broker.dismiss();
        }
    }
}
