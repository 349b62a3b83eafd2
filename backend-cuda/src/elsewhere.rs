//! What the crate does on systems without MPS: it says so.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use fgpu_core::{
    Backend, BackendError, BackendKind, Layout, Mechanism, Partition, Program, Run, Seed,
    TenantSpec, Workload, WorkloadRegistry,
};
use fgpu_replay::Replay;

use crate::{CudaOptions, Finding, Preview, Problem};

const CAUSE: &str = "the CUDA backend needs MPS, which exists only on Linux";

/// A real GPU, which this system cannot partition.
pub enum CudaBackend {}

impl CudaBackend {
    /// Always fails on this system.
    pub fn new(_gpu: Option<&str>, _: CudaOptions) -> Result<Self, BackendError> {
        Err(BackendError::Failed(CAUSE.into()))
    }

    /// Always fails on this system.
    #[doc(hidden)]
    pub fn probe_afresh(
        _gpu: Option<&str>,
        _: CudaOptions,
    ) -> Result<(Self, fgpu_core::Survey, crate::CardFacts), BackendError> {
        Err(BackendError::Failed(CAUSE.into()))
    }

    #[doc(hidden)]
    pub fn written_chunks(&self) -> Result<Vec<Vec<usize>>, BackendError> {
        match *self {}
    }

    #[doc(hidden)]
    pub fn audit_sms(&self) -> Result<(), BackendError> {
        match *self {}
    }
}

impl Backend for CudaBackend {
    fn kind(&self) -> BackendKind {
        match *self {}
    }

    fn layout(&self) -> &Layout {
        match *self {}
    }

    fn provenance(&self) -> BTreeMap<String, String> {
        match *self {}
    }

    fn supports(&self, _: Mechanism, _: &TenantSpec, _: &Partition) -> Result<(), BackendError> {
        match *self {}
    }

    fn open(&self, _: Mechanism, _: Seed) -> Result<Box<dyn Run + '_>, BackendError> {
        match *self {}
    }
}

/// A card that makes recordings, which this system has none of.
pub enum CudaRecorder {}

#[allow(missing_docs)]
impl CudaRecorder {
    pub fn new(_gpu: Option<&str>, _: CudaOptions) -> Result<Self, BackendError> {
        Err(BackendError::Failed("recording needs Linux".into()))
    }

    pub fn supports(&mut self, _: &Program) -> Result<(), BackendError> {
        match *self {}
    }

    pub fn record(&mut self, _: &str, _: &Arc<dyn Workload>) -> Result<Replay, BackendError> {
        match *self {}
    }
}

/// What would rewrite kernels with no card. It is a part of the backend, which this system lacks.
pub struct Previewer;

#[allow(missing_docs)]
impl Previewer {
    pub fn new(_card: Option<u32>, _: CudaOptions) -> Self {
        Self
    }

    pub fn ptx(&mut self, _: Preview<'_>) -> Result<String, BackendError> {
        Err(BackendError::Failed("rewriting kernels needs Linux".into()))
    }
}

/// Always fails on this system.
pub fn identify(_gpu: Option<&str>) -> Result<String, BackendError> {
    Err(BackendError::Failed(CAUSE.into()))
}

/// A server, which this system cannot have.
pub enum Server {}

impl Server {
    /// Always fails on this system.
    pub fn bind(_socket: Option<&std::path::Path>) -> Result<Self, BackendError> {
        Err(BackendError::Failed(CAUSE.into()))
    }

    /// Cannot be called.
    pub fn serve(
        self,
        _: CudaBackend,
        _: &crate::ServerOptions<'_>,
        _signaled: &std::sync::atomic::AtomicBool,
        _report: impl FnMut(crate::ServerEvent<'_>),
    ) -> Result<(), BackendError> {
        match self {}
    }
}

/// Always fails on this system.
pub fn status(_socket: Option<&std::path::Path>) -> Result<crate::Status, BackendError> {
    Err(BackendError::Failed(CAUSE.into()))
}

/// No process is a broker's child on this system.
pub fn serve_if_child(_workloads: &WorkloadRegistry) -> Option<ExitCode> {
    None
}

/// Names the system as the problem.
pub fn diagnose(_gpu: Option<&str>) -> Vec<Finding> {
    vec![Finding {
        subject: "system",
        outcome: Err(Problem::new(
            CAUSE,
            "use the simulator here, and a Linux machine for `--backend cuda`",
        )),
    }]
}
