//! The broker behind the core's `Backend`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use fgpu_core::{
    Backend, BackendError, BackendKind, Layout, Mechanism, Partition, Probe, Run, Seed, Survey,
    TenantSpec,
};

use super::broker::{Broker, check_arrivals};
use super::cache::SurveyCache;
use super::card::{Card, CardFault, short_name};
use super::card_lock::CardLock;
use super::child::Launcher;
use super::compiler::Compiler;
use super::driver::{Device, driver_version, has_client_priorities};
use super::monitor::Monitor;
use super::probe::PROBE_KERNELS;
use super::run::CudaRun;
use super::{failed, mps, unsupported, warn};
use crate::{CardFacts, CudaOptions};

/// This path names the running executable even after its file has been replaced.
const THIS_BUILD: &str = "/proc/self/exe";

/// The name in tables of the GPU with this index or UUID, or of the first.
pub fn identify(gpu: Option<&str>) -> Result<String, BackendError> {
    let product = Device::find(gpu).and_then(Device::product_name);
    Ok(short_name(&product.map_err(failed)?))
}

/// A real GPU. Tenants stay resident between runs of one plan; dropping this stops them and MPS.
pub struct CudaBackend {
    layout: Layout,
    has_volta_mps: bool,
    provenance: BTreeMap<String, String>,
    /// Without NVML, results record no clock.
    monitor: Option<Monitor>,
    /// Why MPS cannot start, in which case only `time-slice` can run.
    mps_problem: Option<String>,
    broker: Mutex<Broker>,
}

impl CudaBackend {
    /// Opens the GPU with this index or UUID, or the first, and probes it unless that was done
    /// before with this driver. Nothing else may be running on it.
    pub fn new(gpu: Option<&str>, options: CudaOptions) -> Result<Self, BackendError> {
        Self::with_executable(gpu, options, THIS_BUILD.into())
    }

    /// Like [`Self::new`], with no use of what an earlier probe found. A probe that fails is an
    /// error here, and the survey's caveat is the caller's to show.
    #[doc(hidden)]
    pub fn probe_afresh(
        gpu: Option<&str>,
        options: CudaOptions,
    ) -> Result<(Self, Survey, CardFacts), BackendError> {
        let device = Device::find(gpu).map_err(failed)?;
        let backend =
            Self::connect(device, options, THIS_BUILD.into(), |_| None).map_err(failed)?;
        let survey = match backend.broker()?.card().labeler() {
            Ok(labeler) => labeler.survey.clone(),
            Err(cause) => return Err(BackendError::Failed(cause.into())),
        };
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
        let backend = Device::find(gpu).and_then(connect).map_err(failed)?;
        if let Some(warning) = backend.broker()?.card().probe_warning() {
            warn(warning);
        }
        Ok(backend)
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
        let launcher = Launcher::new(executable)?;
        let mut compiler = Compiler::for_card(device, options.architecture)?;
        let (nvrtc, architecture) = (compiler.version(), compiler.architecture());
        let uuid = device.uuid()?;
        let card_lock = CardLock::take(&uuid)?;
        let monitor = Monitor::new(device).ok();
        monitor.as_ref().map(Monitor::check_idle).transpose()?;
        let release = monitor.as_ref().map(|it| it.driver_release.clone());

        let cuda = driver_version()?.to_string();
        let cache = SurveyCache::new(&uuid, release.as_ref().unwrap_or(&cuda));
        let card = Card::open(device, compiler.ptx(PROBE_KERNELS)?, recall(&cache))?;
        if let Some(survey) = card.survey_to_cache() {
            cache.save(survey);
        }
        if let Some(warning) = card.green_warning() {
            warn(warning);
        }
        let failed_parts = card.failed_parts().map(|part| (part, "failed".into()));
        let layout = card.layout.clone();
        let broker = Broker::new(
            device,
            card_lock,
            card,
            compiler,
            options.submission,
            launcher,
        )?;
        let provenance = [
            ("gpu", device.product_name()?),
            ("gpu_uuid", uuid),
            ("driver", release.unwrap_or_else(|| "unknown".into())),
            ("cuda", cuda),
            ("nvrtc", nvrtc.to_string()),
            ("ptx", format!("compute_{architecture}")),
            ("submission", options.submission.to_string()),
        ];
        let provenance = provenance.into_iter().chain(failed_parts);
        Ok(Self {
            layout,
            has_volta_mps: device.has_volta_mps()?,
            provenance: provenance.map(|(key, value)| (key.into(), value)).collect(),
            monitor,
            mps_problem: mps::check().err().map(|error| format!("{error:#}")),
            broker: Mutex::new(broker),
        })
    }

    pub(super) fn into_broker(self) -> Broker {
        (self.broker.into_inner()).unwrap_or_else(PoisonError::into_inner)
    }

    fn broker(&self) -> Result<MutexGuard<'_, Broker>, BackendError> {
        // A run that panicked has ended its workers, so the broker is still sound.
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
        if mechanism == Mechanism::Mig {
            let cause =
                "mig is a model for the simulator, since fgpu never changes a card's MIG mode";
            return Err(BackendError::Unsupported(cause.into()));
        }
        if mechanism.has_percentages() && !self.has_volta_mps {
            return Err(BackendError::Unsupported(format!(
                "{mechanism} needs active thread percentages, which came with Volta; {} is older",
                self.layout.name
            )));
        }
        if mechanism == Mechanism::MpsPriority && !has_client_priorities().map_err(failed)? {
            let cause = "mps-priority needs a driver for CUDA 12.2";
            return Err(BackendError::Unsupported(cause.into()));
        }
        if let Some(cause) = self.mps_problem.as_ref().filter(|_| mechanism.uses_mps()) {
            return Err(BackendError::Failed(format!(
                "{mechanism} needs MPS: {cause}"
            )));
        }
        if let Some(refusal) = tenant.workload.refusal(BackendKind::Cuda) {
            return Err(BackendError::Unsupported(refusal));
        }
        check_arrivals(tenant).map_err(unsupported)?;
        let program = tenant.workload.program();
        match self.broker()?.check(mechanism, program, partition) {
            // The tenant's own cells fail with this cause, so that the run's other cells go on.
            Err(error) if error.is::<CardFault>() => Ok(()),
            checked => checked.map_err(unsupported),
        }
    }

    fn open(&self, mechanism: Mechanism, seed: Seed) -> Result<Box<dyn Run + '_>, BackendError> {
        let (mut broker, monitor) = (self.broker()?, self.monitor.as_ref());
        broker.reseed(seed);
        Ok(Box::new(CudaRun::new(broker, monitor, mechanism)))
    }

    fn probe(&self, _: Seed) -> Result<Box<dyn Probe + '_>, BackendError> {
        let mut broker = self.broker()?;
        broker.end_workers();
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
