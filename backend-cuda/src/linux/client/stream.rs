//! Queues of work in a partition.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use bytemuck::Pod;

use super::capture::{Capture, ONLY_LAUNCHES};
use super::state::ClientState;
use super::{Arg, Buffer, Error, Graph, Kernel, Shape, attempt};
use crate::linux::protocol::now;
use crate::linux::runtime::{CopyKernels, Launch, Region, StreamId, UNTIMED_STRETCH, thread_id};

/// Runs its work in order, and beside that of other streams. Dropping it waits for its work.
///
/// To the server's policy, a job is all that is queued on a stream until the program waits for it.
pub struct Stream {
    id: StreamId,
    /// Whether the last thing in it is a launch, behind which the next may begin early.
    ends_with_launch: AtomicBool,
    /// How many launches its job has had, by which it places its checkpoints.
    launches: AtomicUsize,
    state: Arc<ClientState>,
}

impl Stream {
    pub(super) fn new(state: &Arc<ClientState>) -> Result<Self> {
        Ok(Self {
            id: state.enter()?.add_stream()?,
            ends_with_launch: AtomicBool::new(false),
            launches: AtomicUsize::new(0),
            state: Arc::clone(state),
        })
    }

    /// Begins a job whose request came `waited` ago, so that its deadline counts from then.
    ///
    /// Otherwise a job begins with its first launch. The server's policy sees the jobs of other CUDA
    /// code only through this call. A job ends at [`Self::synchronize`], and at no wait of CUDA's own.
    pub fn begin_job(&self, waited: Duration) -> Result<(), Error> {
        attempt(|| {
            let (release, _runtime) = (now() - waited.into(), self.state.enter_for_work()?);
            self.state.session.gate().begin_job(self.id, release);
            Ok(())
        })
    }

    /// Queues a kernel.
    pub fn launch(&self, kernel: &Kernel, shape: Shape, args: &[Arg<'_>]) -> Result<(), Error> {
        attempt(|| {
            let launch = kernel.launch(&self.state, shape, args)?;
            self.push(launch, args.iter().filter_map(Arg::buffer))
        })
    }

    /// Queues a copy of all of `from` to the start of `to`. They must not overlap.
    pub fn copy(&self, to: &Buffer, from: &Buffer) -> Result<(), Error> {
        attempt(|| {
            let (target, source) = (to.region_for(&self.state)?, from.region_for(&self.state)?);
            let launch = CopyKernels::OF_RUNTIME.copy(target, source)?;
            let is_apart = target.address.abs_diff(source.address) >= source.size.0;
            ensure!(is_apart, "the two sides of the copy overlap");
            self.push(launch, [to, from])
        })
    }

    /// Queues filling all of `to` from ordinary memory of the card, which other CUDA code has made.
    ///
    /// Nothing checks that address, and under MPS a fault reaches every client.
    pub fn copy_in(&self, to: &Buffer, address: u64) -> Result<(), Error> {
        attempt(|| {
            let own = to.region_for(&self.state)?;
            self.push(
                CopyKernels::OF_RUNTIME.copy(own, Region { address, ..own })?,
                [to],
            )
        })
    }

    /// Like [`Self::copy_in`], the other way.
    pub fn copy_out(&self, address: u64, from: &Buffer) -> Result<(), Error> {
        attempt(|| {
            let own = from.region_for(&self.state)?;
            self.push(
                CopyKernels::OF_RUNTIME.copy(Region { address, ..own }, own)?,
                [from],
            )
        })
    }

    /// Queues setting every byte of `to`.
    pub fn fill(&self, to: &Buffer, byte: u8) -> Result<(), Error> {
        attempt(|| {
            let launch = CopyKernels::OF_RUNTIME.fill(to.region_for(&self.state)?, byte)?;
            self.push(launch, [to])
        })
    }

    /// Copies `values` to the start of `to` after the work queued so far, and waits for that.
    pub fn write<T: Pod>(&self, to: &Buffer, values: &[T]) -> Result<(), Error> {
        attempt(|| {
            let to = to.region_for(&self.state)?;
            self.wait()?;
            (self.state.enter_for_work()?).write(to, bytemuck::cast_slice(values))
        })
    }

    /// Fills `values` from the start of `from`, after the work queued so far.
    pub fn read<T: Pod>(&self, from: &Buffer, values: &mut [T]) -> Result<(), Error> {
        attempt(|| {
            let from = from.region_for(&self.state)?;
            self.wait()?;
            (self.state.enter_for_work()?).read(from, bytemuck::cast_slice_mut(values))
        })
    }

    /// Has later work wait for all that is queued on `other` now.
    pub fn wait_for(&self, other: &Self) -> Result<(), Error> {
        attempt(|| {
            (self.state.check_own(&other.state)).context("the stream cannot be used")?;
            let mut runtime = self.state.session.enter_for_work()?;
            let stream = runtime.stream(self.id)?;
            self.ends_with_launch.store(false, Relaxed);
            stream.wait_for(&runtime.stream(other.id)?.mark()?)?;
            match Capture::find(&mut self.state.captures.lock(), other.id) {
                Some((capture, lane)) => {
                    capture.add_wait(self.id, lane);
                    stream.set_capturing(true);
                }
                None => self.state.session.gate().merge_job(other.id, self.id),
            }
            Ok(())
        })
    }

    /// Waits for its work, and says whether that succeeded.
    pub fn synchronize(&self) -> Result<(), Error> {
        attempt(|| self.wait())
    }

    /// Records the work that is queued from now on, in place of running it.
    ///
    /// A stream that waits for this one is recorded too, and must be waited for before the end.
    /// Colors do not cover the GPU's front end, so a graph is better isolated than its launches.
    ///
    /// ```no_run
    /// # use fgpu_cuda as fgpu;
    /// # fn main() -> Result<(), fgpu::client::Error> {
    /// let client = fgpu::client::Client::join()?;
    /// let (stream, from, to) = (client.stream()?, client.allocate(4096)?, client.allocate(4096)?);
    /// stream.begin_graph()?;
    /// stream.fill(&from, 1)?;
    /// stream.copy(&to, &from)?;
    /// let job = stream.end_graph()?;
    /// stream.launch_graph(&job)?;
    /// stream.synchronize()
    /// # }
    /// ```
    pub fn begin_graph(&self) -> Result<(), Error> {
        attempt(|| {
            let mut runtime = self.state.enter_for_work()?;
            self.ends_with_launch.store(false, Relaxed);
            let capture = Capture::begin(&mut runtime, self.id)?;
            let mut captures = self.state.captures.lock();
            captures.push(capture);
            self.state.session.gate().set_captures(captures.len());
            Ok(())
        })
    }

    /// The work since [`Self::begin_graph`], which was called on the same thread.
    pub fn end_graph(&self) -> Result<Graph, Error> {
        attempt(|| {
            let mut runtime = self.state.session.enter()?;
            self.ends_with_launch.store(false, Relaxed);
            let mut captures = self.state.captures.lock();
            let is_own = |it: &mut Capture| (it.lanes[0], it.thread) == (self.id, thread_id());
            let own = captures.extract_if(.., is_own).next();
            let own = own.context("no graph was begun on this stream by this thread")?;
            self.state.session.gate().set_captures(captures.len());
            own.end(&mut runtime, &self.state)
        })
    }

    /// Queues a graph.
    pub fn launch_graph(&self, graph: &Graph) -> Result<(), Error> {
        attempt(|| {
            (self.state.check_own(&graph.state)).context("the graph cannot be used")?;
            let (release, mut runtime) = (now(), self.state.enter_for_work()?);
            let stream = runtime.stream(self.id)?;
            ensure!(!stream.is_capturing(), ONLY_LAUNCHES);
            self.ends_with_launch.store(false, Relaxed);
            runtime.prepared(graph.job)?.queue(&stream)?;
            self.state.session.gate().begin_job(self.id, release);
            // Other code may wait for the whole context. In a green one, the driver then waits for a
            // stream's kernels, but not for a graph behind them.
            if self.state.session.has_other_code() {
                let empty = CopyKernels::OF_RUNTIME.fill(Region::default(), 0)?;
                runtime.limited(&empty)?.queue(&stream)?;
            }
            Ok(())
        })
    }

    /// Its `CUstream`, for other CUDA code. See [`super::Client::make_current`], which this calls.
    pub fn driver_stream(&self) -> Result<*mut c_void, Error> {
        attempt(|| {
            self.state.admit_other_code()?;
            Ok(self.state.session.enter()?.stream(self.id)?.raw())
        })
    }

    fn push<'a>(
        &self,
        launch: Launch,
        buffers: impl IntoIterator<Item = &'a Buffer>,
    ) -> Result<()> {
        let (release, mut runtime) = (now(), self.state.session.enter_for_work()?);
        let (command, stream) = (runtime.limited(&launch)?, runtime.stream(self.id)?);
        let is_due = (self.launches.fetch_add(1, Relaxed)).is_multiple_of(UNTIMED_STRETCH);
        // A graph gets its checkpoints when it is prepared.
        if is_due
            && !stream.is_capturing()
            && let Some(checkpoint) = runtime.yielding_checkpoint()
        {
            runtime.announce_reaction(&[]);
            runtime.limited(&checkpoint)?.queue(&stream)?;
        }
        // Other code may have queued kernels that count on all earlier ones having ended.
        let follows_kernel =
            self.ends_with_launch.swap(false, Relaxed) && !self.state.session.has_other_code();
        command.queue_behind(&stream, follows_kernel)?;
        self.ends_with_launch.store(true, Relaxed);
        match Capture::find(&mut self.state.captures.lock(), self.id) {
            Some((capture, lane)) => {
                let allocations = buffers.into_iter().map(Buffer::allocation);
                capture.add_launch(lane, launch, allocations.collect());
            }
            None => self.state.session.gate().begin_job(self.id, release),
        }
        Ok(())
    }

    /// Waits for the work queued so far, and so ends the stream's job. It polls, so that other
    /// threads can use the runtime meanwhile.
    fn wait(&self) -> Result<()> {
        let mut runtime = self.state.enter()?;
        let done = {
            let stream = runtime.stream(self.id)?;
            ensure!(!stream.is_capturing(), ONLY_LAUNCHES);
            stream.mark()?
        };
        while !done.is_complete()? {
            drop(runtime);
            std::thread::yield_now();
            runtime = self.state.session.enter()?;
        }
        self.launches.store(0, Relaxed);
        self.state.session.gate().end_jobs(|it| it == self.id);
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // An unfinished graph would block the other streams.
        _ = self.end_graph();
        _ = self.wait();
        // A stream that this thread cannot destroy stays until the client leaves.
        if let Ok(mut runtime) = self.state.enter()
            && runtime.stream(self.id).is_ok_and(|it| !it.is_capturing())
        {
            runtime.remove_stream(self.id);
            self.state.session.gate().end_jobs(|it| it == self.id);
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stream")
    }
}
