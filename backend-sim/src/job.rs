//! A tenant's job as either level runs it: its workload after the passes, and how it is launched.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use fgpu_core::{
    Arrivals, BackendError, Checkpoints, Coloring, Confinement, Grant, Granted, Nanos, Profile,
    Step, TenantSpec, Workload, WorkloadSpec,
};

use crate::grid::{Grid, describe};
use crate::host::{Host, LaunchPath};
use crate::throttle::Throttle;
use crate::{persistent, streams, translation};

/// Tenant `i` starts at the fraction `i * STAGGER` of its job, modulo 1, so that no two keep in
/// step.
const STAGGER: f64 = 0.618;

/// Jobs with equal keys do the same work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct JobKey {
    pub spec: WorkloadSpec,
    pub is_persistent: bool,
    /// What the translation of its address adds to an access.
    pub instructions_per_access: u32,
}

impl Hash for JobKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.spec.kind, self.spec.seed).hash(state);
    }
}

#[derive(Clone)]
pub(crate) struct Job {
    pub key: JobKey,
    /// The workload before any pass.
    pub original: Arc<dyn Workload>,
    pub workload: Arc<dyn Workload>,
    /// Whether the tenant queues its jobs ahead, and so never pauses.
    pub is_queued: bool,
    pub host: Host,
    pub throttle: Throttle,
    pub checkpoints: Checkpoints,
}

impl Job {
    /// `tenant` with the passes of `grant`, but no throttle and no checkpoints yet.
    pub fn new(profile: &Profile, tenant: &TenantSpec, granted: &Granted, grant: &Grant) -> Self {
        let is_rewritten = granted.coloring == Some(Coloring::Rewrite);
        let colors = grant.colors.as_ref().filter(|_| is_rewritten);
        let key = JobKey {
            spec: tenant.spec.clone(),
            is_persistent: granted.confinement == Some(Confinement::Persistent),
            instructions_per_access: colors.map_or(0, |own| {
                translation::instructions(own.len(), profile.color_sides.len())
            }),
        };
        let mut workload = streams::merge(&tenant.workload);
        if key.instructions_per_access > 0 {
            workload = translation::add(&workload, key.instructions_per_access);
        }
        if key.is_persistent {
            workload = persistent::wrap(&workload);
        }
        Self {
            host: Host::new(profile, key.is_persistent, grant.early_launch),
            key,
            original: Arc::clone(&tenant.workload),
            workload,
            is_queued: tenant.arrivals == Arrivals::Saturating,
            throttle: Throttle::default(),
            checkpoints: Checkpoints::default(),
        }
    }

    /// The same workload as it was compiled, one job at a time.
    pub fn native(&self, profile: &Profile) -> Self {
        Self {
            key: JobKey {
                is_persistent: false,
                instructions_per_access: 0,
                ..self.key.clone()
            },
            original: Arc::clone(&self.original),
            workload: streams::merge(&self.original),
            is_queued: false,
            host: Host::new(profile, false, false),
            throttle: Throttle::default(),
            checkpoints: Checkpoints::default(),
        }
    }

    /// Whether a checkpoint comes before a step.
    pub fn has_checkpoint(&self, step: usize) -> bool {
        self.checkpoints.left.get(step).is_some_and(Option::is_some)
    }

    /// The launch of a step that is queued behind another. A checkpoint is one more launch.
    pub fn queued_launch(&self, step: usize) -> LaunchPath {
        match self.has_checkpoint(step) {
            true => self.host.queued.behind_another(),
            false => self.host.queued,
        }
    }

    pub fn steps(&self) -> &[Step] {
        &self.workload.program().steps
    }

    pub fn grid(&self, step: usize) -> Grid {
        Grid::of(self.workload.program(), &self.steps()[step])
    }

    /// The times of its steps on a card of the device's name. Streams that overlap have none.
    pub fn measured_times(&self, profile: &Profile) -> Option<&[Nanos]> {
        let times = self.original.measured_times()?;
        let fits = times.device == profile.name && times.steps.len() == self.steps().len();
        (fits && Profile::BUILT_IN.contains(&profile.name.as_str())).then_some(&times.steps)
    }

    /// The step with which the jobs of tenant number `tenant` begin. For one that never pauses, any
    /// full turn of its steps is a job.
    pub fn first_step(&self, tenant: usize) -> usize {
        let place = (tenant as f64 * STAGGER).fract() * self.steps().len() as f64;
        if self.is_queued { place as usize } else { 0 }
    }

    /// A step, as error messages name it.
    #[cold]
    pub fn describe(&self, step: usize) -> String {
        let step = describe(self.workload.program(), &self.steps()[step]);
        format!("{step} of `{}`", self.key.spec.kind)
    }

    #[cold]
    pub fn out_of_bounds(&self, step: usize, buffer: usize) -> BackendError {
        let step = self.describe(step);
        BackendError::Failed(match self.workload.program().buffers.get(buffer) {
            Some(buffer) => format!("{step} reaches beyond the end of `{}`", buffer.name),
            None => format!("{step} reaches a buffer of another program"),
        })
    }

    #[cold]
    pub fn lacks_tensor_cores(&self, step: usize) -> BackendError {
        let step = self.describe(step);
        BackendError::Unsupported(format!("{step} uses tensor cores, and the device has none"))
    }
}
