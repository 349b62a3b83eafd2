//! All that a tenant has on the card. A user's program reaches it through the client's handles,
//! and a worker directly.
//!
//! Streams, kernels and jobs are named by ids, and their driver objects are made for whichever
//! assignment is in force. So a move between two jobs changes nothing that a tenant holds.

mod carveout;
mod checkpoints;
mod connection;
mod contexts;
mod copy_kernels;
mod gate;
mod job;
mod launch_limits;
mod memory;
mod modules;
mod prepared_job;
mod session;
mod transfer;
mod variables;

pub use checkpoints::UNTIMED_STRETCH;
pub use connection::Connection;
pub use contexts::StreamId;
pub use copy_kernels::CopyKernels;
pub use gate::{Gate, thread_id};
pub use job::{Job, JobId, Launch, Throttle};
pub use launch_limits::LaunchLimits;
pub use memory::Region;
pub use modules::{KernelId, ModuleId, Pacing, Source};
pub use prepared_job::{Command, PreparedJob, Step, Submissions};
pub use session::{Entered, Session};
pub use variables::Variables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{Bytes, PAGE};

use self::checkpoints::CheckpointKernels;
use self::contexts::Contexts;
use self::memory::Memory;
use self::modules::Module;
use super::driver::{Context, Device, PinnedBuffer, Stream};
use super::protocol::{Assignment, LeaseTerms};
use super::sm_position::SmPosition;

/// Its [context](Self::context) must be current in every call. Fields drop in this order, so that
/// work drains before its kernels and its memory go.
pub struct Runtime {
    contexts: Contexts,
    /// The streams of a client, whose launches may run side by side and so share a budget.
    client_streams: HashSet<StreamId>,
    jobs: HashMap<JobId, Job>,
    /// The job that a move prepares at once. The others wait until they are launched.
    last_job: Option<JobId>,
    modules: BTreeMap<ModuleId, Module>,
    /// These unload once no work can be using them.
    dropped_modules: Vec<Module>,
    /// Only the mechanism `yield` has them.
    checkpoint_kernels: Option<CheckpointKernels>,
    limits: LaunchLimits,
    /// The pinned memory that transfers go through. It is made at the first.
    staging: Option<PinnedBuffer>,
    /// An allocation that nothing else refers to is freed once no work can be using it.
    allocations: Vec<Arc<Region>>,
    memory: Memory,
    terms: LeaseTerms,
    /// The source of colored pages. A runtime with none has only ordinary memory.
    server: Option<Arc<Connection>>,
}

impl Runtime {
    /// The SMs of `context` with no other limit and no pass, as a program would have them without
    /// fgpu.
    pub fn native(context: &Arc<Context>, own_ptx: &str) -> Result<Self> {
        let terms = LeaseTerms {
            own_ptx: own_ptx.to_owned(),
            ..LeaseTerms::default()
        };
        Self::new(context, terms, None)
    }

    /// Leaves the context of the terms' assignment current, which is made from `whole`.
    fn new(
        whole: &Arc<Context>,
        terms: LeaseTerms,
        server: Option<Arc<Connection>>,
    ) -> Result<Self> {
        let mut contexts = Contexts::on(whole);
        contexts.switch(&terms.assignment)?;
        let mut runtime = Self {
            memory: Memory::new(contexts.current(), &terms)?,
            limits: LaunchLimits::new(whole.device(), &terms.assignment)?,
            contexts,
            client_streams: HashSet::new(),
            jobs: HashMap::new(),
            last_job: None,
            modules: BTreeMap::new(),
            dropped_modules: Vec::new(),
            checkpoint_kernels: None,
            staging: None,
            allocations: Vec::new(),
            terms,
            server,
        };
        runtime.add_module(CopyKernels::source(&runtime.terms.own_ptx), PAGE)?;
        Ok(runtime)
    }

    pub fn terms(&self) -> &LeaseTerms {
        &self.terms
    }

    pub fn assignment(&self) -> &Assignment {
        &self.terms.assignment
    }

    pub fn device(&self) -> Device {
        self.context().device()
    }

    pub fn context(&self) -> &Arc<Context> {
        self.contexts.current()
    }

    fn primary_context(&self) -> &Arc<Context> {
        self.contexts.first()
    }

    pub fn limits(&self) -> &LaunchLimits {
        &self.limits
    }

    pub fn is_colored(&self) -> bool {
        self.assignment().arena_masks.is_some()
    }

    /// Where the driver's own copies find what kernels see at `address`, to the end of its chunk.
    pub fn translate(&self, address: u64) -> u64 {
        self.memory.translate(address)
    }

    /// The logical page in which colored `region` starts.
    pub fn first_page(&self, region: Region) -> usize {
        ((region.address - self.memory.used().address) / PAGE.0) as usize
    }

    /// The driver's stream for `id` on the SMs that the tenant has now.
    pub fn stream(&mut self, id: StreamId) -> Result<Arc<Stream>> {
        self.contexts.stream(id)
    }

    pub fn add_stream(&mut self) -> Result<StreamId> {
        let id = StreamId::unused();
        self.stream(id)?;
        self.client_streams.insert(id);
        Ok(id)
    }

    /// Waits for the work of a stream, and destroys it.
    pub fn remove_stream(&mut self, id: StreamId) {
        self.client_streams.remove(&id);
        self.contexts.remove_stream(id);
    }

    /// Waits for the work of all streams but those that are recording a graph.
    pub fn drain(&self) -> Result<()> {
        self.contexts.drain()
    }

    /// Whether some stream is recording a graph.
    pub fn is_capturing(&self) -> bool {
        self.contexts.is_capturing()
    }

    /// A multiple of `grain`. It holds zeros, or what was left in an allocation that was dropped.
    pub fn allocate(&mut self, size: Bytes, grain: Bytes) -> Result<Arc<Region>> {
        self.free_dropped()?;
        let region = Arc::new(self.memory.reserve(size, grain)?);
        // The region is recorded first, so that it is freed later if the rest fails.
        self.allocations.push(Arc::clone(&region));
        match self.server.as_ref().filter(|_| self.is_colored()) {
            Some(server) => self.memory.map_missing_pages(server)?,
            // The driver does not promise to clear ordinary memory.
            None => self.stream(StreamId::OWN)?.wipe(region.address, size)?,
        }
        Ok(region)
    }

    /// Waits for all work, and frees the modules and allocations that were dropped, if there are any.
    pub fn free_dropped(&mut self) -> Result<()> {
        let is_dropped = |region: &mut Arc<Region>| Arc::strong_count(region) == 1;
        let has_any =
            !self.dropped_modules.is_empty() || self.allocations.iter_mut().any(is_dropped);
        // A stream that records may still have earlier work, for which nothing can wait.
        if has_any && !self.is_capturing() {
            self.drain()?;
            self.dropped_modules.clear();
            for region in self.allocations.extract_if(.., is_dropped) {
                self.memory.free(*region);
            }
        }
        Ok(())
    }

    /// Holds ordinary memory to its own part of the limit, for code that allocates it by itself.
    fn limit_ordinary_memory(&mut self) -> Result<()> {
        // A client that has outlived its server has no neighbors' leases to respect.
        let server = self.server.as_ref().filter(|it| !it.has_gone());
        let server = server.filter(|_| self.terms.memory_limit.is_some());
        server.map_or(Ok(()), |it| self.memory.take_ballast(it))
    }

    /// Lets kernels run as persistent blocks. `smids` has the `%smid` of every SM of the card, which
    /// only a census can tell.
    pub fn start_persistent_blocks(&mut self, smids: Vec<(SmPosition, u32)>) -> Result<()> {
        let counters = self.allocate(LaunchLimits::COUNTERS, PAGE)?;
        let address = self.translate(counters.address);
        let limits = (self.limits).with_persistent_blocks(self.context(), smids, counters, address);
        self.limits = limits?.at(self.assignment());
        Ok(())
    }

    /// Waits for all work, and then takes other SMs or another budget.
    fn move_to(&mut self, assignment: Assignment) -> Result<()> {
        self.drain()?;
        if !assignment.lease.paused {
            self.contexts.switch(&assignment)?;
            self.limits = self.limits.at(&assignment);
        }
        self.terms.assignment = assignment;
        if let Some(job) = self.last_job.filter(|_| !self.assignment().lease.paused) {
            // If this fails, so does the job's next launch, whose caller can be told.
            _ = self.prepared(job);
        }
        Ok(())
    }

    /// Like [`Self::move_to`], and takes the contents of memory along to the partition's new pages.
    /// Addresses stay as they are.
    fn recolor(&mut self, assignment: Assignment) -> Result<()> {
        let server = self.server.clone().context("it has no server")?;
        let pages = match self.memory.import_all(&assignment, &server) {
            // The tenant goes on with what it has, as after any other end of its server.
            Err(_) if server.has_gone() => return Ok(()),
            imported => imported?,
        };
        self.drain()?;
        // The old SMs may be another tenant's by now.
        self.contexts.switch(&assignment)?;
        let used = self.memory.used();
        let mut contents = vec![0; used.size.0.try_into()?];
        self.read(used, &mut contents)?;
        self.memory.replace_pages(&assignment, &pages)?;
        self.jobs.values_mut().for_each(Job::forget_preparations);
        self.modules.values_mut().for_each(Module::unload);
        self.write(used, &contents)?;
        self.move_to(assignment)
    }
}
