//! A simulator of interference between tenants of a GPU, at two [levels](Level).
//!
//! The engine follows every memory request from its warp through the L1, the crossbar and an L2
//! slice to a DRAM bank. The flow model solves for the rates of the kernels that run together. Both
//! are deterministic, and know a device by its [`Profile`] alone and a workload by its access model
//! alone. The crate serves the crate `fgpu`, and has no stable API of its own.

mod admission;
mod block_scheduler;
mod cache;
mod engine;
mod event;
mod flow;
mod gpu;
mod grid;
mod host;
mod instances;
mod job;
mod level;
mod likeness;
mod memory;
mod pages;
mod persistent;
mod probe;
mod run;
mod scenario;
mod setup;
mod sm;
mod steady;
mod streams;
mod tenant;
mod throttle;
mod time_slicer;
mod transform;
mod translation;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use fgpu_core::{
    Backend, BackendError, BackendKind, Grant, Layout, Mechanism, Memo, Mig, Nanos, Partition,
    Probe, Profile, Run, Seed, TenantSpec,
};

use flow::Descriptions;
use job::JobKey;
pub use level::Level;
pub use likeness::{first_gpcs_alike, profile_of_card};
#[doc(hidden)]
pub use probe::{Noise, SimulatedProbe};
use throttle::Throttle;

type LaunchTimes = Arc<[Nanos]>;

/// A simulated GPU. Its runs are independent, so they can go on in parallel.
pub struct Simulator {
    profile: Profile,
    layout: Layout,
    level: Level,
    descriptions: Descriptions,
    /// The throttle of each job in each partition in which it has run.
    throttles: Memo<(JobKey, Grant), Result<Throttle, BackendError>>,
    /// The times of their launches alone there, by which checkpoints are placed.
    launch_times: Memo<(JobKey, Grant), Result<LaunchTimes, BackendError>>,
}

impl Simulator {
    /// The GPU that `profile` describes. It takes workloads with equal specs to be the same.
    pub fn new(profile: Profile, level: Level) -> Self {
        Self {
            layout: profile.layout(),
            descriptions: Descriptions::new(&profile),
            profile,
            level,
            throttles: Memo::default(),
            launch_times: Memo::default(),
        }
    }

    /// Keeps what the flow model finds out about a workload in `folder`, which must belong to this
    /// executable alone.
    #[must_use]
    pub fn keeping_descriptions_in(mut self, folder: Option<PathBuf>) -> Self {
        self.descriptions.folder = folder;
        self
    }

    /// A probe whose times suffer `noise`, and which can also give a test the true colors and
    /// sides.
    #[doc(hidden)]
    pub fn noisy_probe(&self, seed: Seed, noise: Noise) -> Result<SimulatedProbe, BackendError> {
        self.check_profile()?;
        Ok(SimulatedProbe::new(&self.profile, seed, noise))
    }

    fn check_profile(&self) -> Result<(), BackendError> {
        let invalid = |error| format!("the device profile is invalid: {error}");
        (self.profile.validate().map_err(invalid)).map_err(BackendError::Unsupported)
    }

    fn check(&self, mechanism: Mechanism) -> Result<(), BackendError> {
        self.check_profile()?;
        if mechanism == Mechanism::Mig {
            Mig::of(&self.layout).map_err(BackendError::Unsupported)?;
        }
        admission::check_mechanism(&self.profile, mechanism).map_err(BackendError::Unsupported)
    }
}

impl Backend for Simulator {
    fn kind(&self) -> BackendKind {
        BackendKind::Sim
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn provenance(&self) -> BTreeMap<String, String> {
        let detail = match self.level {
            Level::Flow => "flow",
            Level::Engine => "exact",
        };
        BTreeMap::from([
            ("simulator".into(), env!("CARGO_PKG_VERSION").into()),
            ("detail".into(), detail.into()),
        ])
    }

    fn supports(
        &self,
        mechanism: Mechanism,
        tenant: &TenantSpec,
        partition: &Partition,
    ) -> Result<(), BackendError> {
        self.check(mechanism)?;
        admission::check_tenant(&self.profile, mechanism, tenant, partition)
            .map_err(BackendError::Unsupported)
    }

    fn open(&self, mechanism: Mechanism, seed: Seed) -> Result<Box<dyn Run + '_>, BackendError> {
        self.check(mechanism)?;
        Ok(Box::new(run::Simulation::new(setup::Setup {
            simulator: self,
            mechanism,
            seed,
        })))
    }

    fn probe(&self, seed: Seed) -> Result<Box<dyn Probe + '_>, BackendError> {
        Ok(Box::new(self.noisy_probe(seed, Noise::NONE)?))
    }

    fn contiguous_probe(
        &self,
        seed: Seed,
        first: u32,
    ) -> Result<Box<dyn Probe + '_>, BackendError> {
        let probe = self.noisy_probe(seed, Noise::NONE)?;
        Ok(Box::new(probe.contiguous_from(first)))
    }
}
