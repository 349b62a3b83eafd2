//! Runs a program's own kernels in a partition of `fgpu serve`.
//!
//! ```no_run
//! # use fgpu_cuda as fgpu;
//! use fgpu::client::{Client, Shape};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::join()?;
//! let scale = client.load(&std::fs::read_to_string("scale.ptx")?)?.kernel("scale")?;
//! let (stream, values) = (client.stream()?, client.allocate(4 * 1024)?);
//! stream.write(&values, &[1_f32; 1024])?;
//! stream.launch(&scale, Shape::new(4, 256), &[(&values).into(), 2.5.into()])?;
//! let mut scaled = [0_f32; 1024];
//! stream.read(&values, &mut scaled)?;
//! # Ok(())
//! # }
//! ```
//!
//! All that a [`Client`] makes can be used from any thread, and keeps the partition: that goes back
//! when the last of them is dropped, after its work has finished.
//!
//! If the server has a policy, it may give the client other SMs, other colors or a budget between two
//! jobs, or have its next job wait. Buffers, kernels, streams and graphs stay valid.

mod buffer;
mod capture;
mod closed_graph;
mod kernel;
mod pinned;
mod state;
mod stream;

pub use buffer::Buffer;
pub use capture::Graph;
pub use closed_graph::GraphLaunch;
pub use kernel::{Arg, Kernel, Module, Shape};
pub use pinned::PinnedMemory;
pub use stream::Stream;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fgpu_core::Nanos;

use self::state::ClientState;
use super::driver::{Version, driver_version};
use super::protocol::JoinRequest;
pub use crate::status::Lease;

/// Why a call failed, in words that name the cause. They may differ between releases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Keeps `anyhow` out of the public signatures.
fn attempt<T>(call: impl FnOnce() -> anyhow::Result<T>) -> Result<T, Error> {
    call().map_err(|error| Error(format!("{error:#}")))
}

/// Which partition to join. The default is any that is free, on the default socket.
///
/// ```
/// # use fgpu_cuda as fgpu;
/// use fgpu::client::JoinOptions;
///
/// let options = JoinOptions::default().partition(1).wait(true);
/// let error = options.socket("no-server.sock").join().unwrap_err();
/// assert!(error.to_string().contains("start `fgpu serve`"));
/// ```
#[must_use]
#[derive(Clone, Debug, Default)]
pub struct JoinOptions {
    socket: Option<PathBuf>,
    join_request: JoinRequest,
}

impl JoinOptions {
    /// In place of `FGPU_SOCKET`, or of the default of `fgpu serve`.
    pub fn socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.socket = Some(path.into());
        self
    }

    /// Only the partition with this number.
    pub fn partition(mut self, number: usize) -> Self {
        self.join_request.partition = Some(number);
        self
    }

    /// Whether to wait for another client to leave, rather than fail.
    ///
    /// A signal whose handler runs on this thread ends the wait with an error.
    pub fn wait(mut self, wait: bool) -> Self {
        self.join_request.wait = wait;
        self
    }

    /// The client's claim relative to the others', from 1, for the server's policy.
    pub fn weight(mut self, weight: u8) -> Self {
        self.join_request.demand.weight = Some(weight);
        self
    }

    /// The longest that a job may take from its first launch, for the server's policy. A client
    /// without one is best-effort.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.join_request.demand.deadline = Some(deadline.into());
        self
    }

    /// How many jobs a second it expects, for the server's policy. By default they run back to back.
    pub fn rate(mut self, jobs_per_second: f64) -> Self {
        self.join_request.demand.period = Some(Nanos((1e9 / jobs_per_second) as u64));
        self
    }

    /// How long a job takes on the whole GPU, from which the server's policy gets its predictions.
    pub fn runtime(mut self, runtime: Duration) -> Self {
        self.join_request.demand.runtime = Some(runtime.into());
        self
    }

    /// Like [`Client::join`].
    pub fn join(&self) -> Result<Client, Error> {
        attempt(|| ClientState::join(self.socket.as_deref(), self.join_request)).map(Client)
    }
}

/// The holder of a partition.
pub struct Client(Arc<ClientState>);

impl Client {
    /// Joins a free partition.
    ///
    /// Call it before any other use of CUDA, and before starting threads that call C's `getenv`:
    /// it sets the variables through which the driver finds the server's MPS daemon.
    pub fn join() -> Result<Self, Error> {
        JoinOptions::default().join()
    }

    /// What it was granted as it joined.
    pub fn lease(&self) -> &Lease {
        &self.0.lease
    }

    /// What it has now, which differs from [`Self::lease`] once a policy has changed it.
    pub fn current_lease(&self) -> Result<Lease, Error> {
        attempt(|| {
            Ok(Lease {
                // The driver took this limit once and for all.
                ordinary_bytes: self.0.lease.ordinary_bytes,
                ..self.0.session.assignment()?.lease
            })
        })
    }

    /// A buffer in the partition's colors, aligned to 256 bytes.
    ///
    /// It holds zeros, or what this client has left in a buffer that it dropped. If one was dropped
    /// since the last call, this first waits for all streams.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer, Error> {
        attempt(|| Buffer::new(&self.0, bytes))
    }

    /// Loads PTX, rewritten if the partition has colors. It stays loaded until the client leaves.
    pub fn load(&self, ptx: &str) -> Result<Module, Error> {
        attempt(|| Module::load(&self.0, ptx))
    }

    /// A graph of these launches in a row, whose kernels are those of `ptx`.
    ///
    /// They must reach no memory but the buffers among the launches' arguments. In return their
    /// accesses need no range check, and they launch early even beside other CUDA code.
    pub fn closed_graph(&self, ptx: &str, launches: &[GraphLaunch<'_>]) -> Result<Graph, Error> {
        attempt(|| closed_graph::build(&self.0, ptx, launches))
    }

    /// Zeroed memory of the host that any kernel can reach, and that takes none of the card's.
    pub fn allocate_pinned(&self, bytes: usize) -> Result<PinnedMemory, Error> {
        attempt(|| PinnedMemory::new(&self.0, bytes))
    }

    /// The newest CUDA that the driver supports, as its major and minor numbers.
    pub fn driver_version(&self) -> Result<(u32, u32), Error> {
        attempt(|| driver_version().map(|Version(major, minor)| (major as u32, minor as u32)))
    }

    /// A new queue of work on the partition's SMs.
    pub fn stream(&self) -> Result<Stream, Error> {
        attempt(|| Stream::new(&self.0))
    }

    /// Waits for all work in the partition.
    pub fn synchronize(&self) -> Result<(), Error> {
        attempt(|| self.0.synchronize())
    }

    /// Makes the partition's context current on this thread, for other CUDA code.
    ///
    /// That code runs on the partition's SMs, but its memory has all colors, and it must never be
    /// given the address of a colored buffer. From then on no policy changes the partition.
    pub fn make_current(&self) -> Result<(), Error> {
        attempt(|| self.0.admit_other_code())
    }

    /// Like dropping it, but says whether the last work succeeded and the partition went back.
    pub fn leave(self) -> Result<(), Error> {
        attempt(|| {
            self.0.synchronize()?;
            anyhow::ensure!(
                Arc::strong_count(&self.0) == 1,
                "the partition goes back only when its buffers, kernels, streams and graphs are \
                 dropped too"
            );
            Ok(())
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(self.lease()).finish()
    }
}

/// Programs may count on sharing these between threads.
const _: () = {
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<(Client, Buffer, Module, Kernel, Stream, Graph)>();
};
