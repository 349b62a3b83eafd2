//! A workload is written once and serves both backends.

mod access;
mod program;
mod registry;

pub use access::{
    LINE_BYTES, LineAccess, Op, Rounds, SECTOR_BYTES, Unit, WARP_SIZE, Warp, WarpOps,
};
pub use program::{Arg, Buffer, BufferId, Dim3, Kernel, KernelId, Launch, Program, Role, Step};
pub use registry::{WorkloadError, WorkloadKind, WorkloadRegistry, WorkloadSpec};

/// Buffers plus kernel launches, with a CPU reference and an access model.
///
/// A job never writes an input and never reads what an earlier job left, so the outputs are the
/// same after any number of jobs. Building a workload should be cheap: data that does not decide
/// its launches waits for first use.
pub trait Workload: Send + Sync {
    /// The kernels, the buffers and the steps of one job.
    fn program(&self) -> &Program;

    /// Writes the contents of a [`Role::Input`] buffer. `bytes` is aligned to 16.
    fn fill(&self, buffer: BufferId, bytes: &mut [u8]);

    /// Appends what `warp` does in one round to `ops`. The simulator asks for rounds 0, 1, 2 and
    /// so on as the warp gets there, so a long kernel costs no memory.
    fn accesses(&self, warp: Warp, round: u32, ops: &mut WarpOps) -> Rounds;

    /// Compares the [`Role::Output`] buffers after a job with the CPU reference.
    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch>;
}

/// The contents of a workload's output buffers.
#[derive(Clone, Debug, Default)]
pub struct Outputs<'a> {
    buffers: Vec<(BufferId, &'a [u8])>,
}

impl<'a> Outputs<'a> {
    /// The bytes of `buffer`, aligned to 16.
    pub fn get(&self, buffer: BufferId) -> Result<&'a [u8], Mismatch> {
        let found = self.buffers.iter().find(|(id, _)| *id == buffer);
        found
            .map(|(_, bytes)| *bytes)
            .ok_or_else(|| Mismatch(format!("buffer {} is not an output", buffer.index())))
    }
}

impl<'a> FromIterator<(BufferId, &'a [u8])> for Outputs<'a> {
    fn from_iter<I: IntoIterator<Item = (BufferId, &'a [u8])>>(buffers: I) -> Self {
        Self {
            buffers: buffers.into_iter().collect(),
        }
    }
}

/// Where an output first differs from the reference, and how.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(pub String);
