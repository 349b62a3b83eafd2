//! What the two levels of the simulator have in common: the engine, and the flow model.

use fgpu_core::{BackendError, Causes, Cycles, Grant};

use crate::job::Job;

/// How closely a simulator follows a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// It solves for the rates of the kernels that run together.
    Flow,
    /// It follows every request.
    Engine,
}

/// A GPU with its tenants, at either level. Its caches start cold, and its tenants idle.
pub(crate) trait Chip {
    /// Launches a job of an idle tenant at the cycle `at`, which must not be in the past. A tenant
    /// that queues its jobs ahead goes on by itself after that.
    fn submit(&mut self, tenant: usize, at: Cycles);

    /// Runs until a host sees its job complete, and says whose and when. `None` if none does by
    /// `until`.
    fn run_to_job(&mut self, until: Cycles) -> Result<Option<(usize, Cycles)>, BackendError>;

    /// Gives an idle tenant the SMs and the budget of `grant`.
    fn repartition(&mut self, tenant: usize, grant: &Grant);

    /// From the cycle `at` on, has a tenant stop at its next checkpoint, or go on.
    fn set_yielding(&mut self, tenant: usize, is_yielding: bool, at: Cycles);

    /// A tenant's job, and the step that runs or is about to.
    fn job(&mut self, tenant: usize) -> (&mut Job, usize);

    /// What each tenant's requests met since the last call, without its kernels.
    fn causes(&mut self) -> Vec<Causes>;

    /// A tenant's kernels that have ended since the last call.
    fn kernel_runs(&mut self, tenant: usize) -> Vec<KernelRun>;
}

/// One step of one job, from its first block's placement to its end.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KernelRun {
    pub step: usize,
    pub start: Cycles,
    pub end: Cycles,
    /// What its loads and stores requested, L1 hits included.
    pub sectors: f64,
    /// The mean of the cycles that its requests waited for their L2 slices.
    pub slice_wait: f64,
}
