//! A lease from its beginning to its end: the runtime, the lock through which threads share it, and
//! the thread that follows the server's orders.

use std::ops::{Deref, DerefMut};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use parking_lot::{Mutex, MutexGuard};

use super::{Connection, Gate, Runtime};
use crate::linux::channel::Channel;
use crate::linux::driver::{Context, Device, SavedContext, configure_driver};
use crate::linux::mps::driver_variables;
use crate::linux::protocol::{Assignment, JoinRequest, Order, PinCause, PinReply};
use crate::linux::urgency_page::UrgencyPage;

/// A move waits this long for running jobs to end. A client that always keeps work queued is then
/// moved between two of its launches.
const PATIENCE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(1);

const CANNOT_YIELD: &str =
    "the partition must stop for urgent jobs, which other CUDA code would not";
const DROPPED: &str = "the session has ended";

pub struct Session {
    shared: Arc<Shared>,
    /// The socket of the server's orders, and the thread that follows them.
    follower: Option<(Channel, JoinHandle<()>)>,
    /// The thread that tells the neighbors when a job is urgent.
    watcher: Option<JoinHandle<()>>,
    has_other_code: AtomicBool,
    /// This field is last, so that the server hears of the leaving once the pages are unmapped.
    server: Arc<Connection>,
}

struct Shared {
    /// NVIDIA lets one thread at a time use a green context. This is `None` only during the drop.
    runtime: Mutex<Option<Runtime>>,
    gate: Gate,
}

/// The runtime for one thread's use, with its context current until this drops.
pub struct Entered<'a> {
    /// This field is first, so that the next thread finds the context free.
    earlier: SavedContext,
    runtime: MutexGuard<'a, Option<Runtime>>,
}

impl Session {
    /// Asks `server` for a lease, and sets the partition up.
    pub fn join(server: Connection, request: JoinRequest) -> Result<Self> {
        let (terms, mut descriptors) = server.join(request).context("cannot join")?;
        let page = descriptors.pop_if(|_| terms.has_urgency_page);
        let (page, orders) = (page.map(UrgencyPage::open).transpose()?, descriptors.pop());
        let (server, lease) = (Arc::new(server), &terms.assignment.lease);
        let gate = Gate::new(terms.is_supervised, lease.paused);
        gate.set_urgency(terms.assignment.urgency);
        let partition = lease.partition;
        let unusable = format!("this process cannot use partition {}", lease.partition);
        let set_up = || {
            configure_driver(&driver_variables(&terms))?;
            let device = Device::find(Some(&terms.gpu_uuid))?;
            let (_earlier, whole) = (SavedContext::new()?, Context::whole(device)?);
            device.expect_mps(terms.mps_directory.is_some())?;
            let mut runtime = Runtime::new(&whole, terms, Some(Arc::clone(&server)))?;
            (page.iter()).try_for_each(|it| runtime.start_yielding(it.clone()))?;
            anyhow::Ok(runtime)
        };
        let runtime = Mutex::new(Some(set_up().context(unusable)?));
        let mut session = Self {
            shared: Arc::new(Shared { runtime, gate }),
            follower: None,
            watcher: None,
            has_other_code: AtomicBool::new(false),
            server,
        };
        if let Some(orders) = orders {
            let orders = Channel::new(UnixStream::from(orders), None)?;
            let (own, shared) = (orders.try_clone()?, Arc::clone(&session.shared));
            let thread = std::thread::Builder::new().spawn(move || shared.follow(&orders))?;
            session.follower = Some((own, thread));
        }
        if let Some(page) = page {
            let shared = Arc::clone(&session.shared);
            let watch = move || shared.gate.watch(&page, partition);
            session.watcher = Some(std::thread::Builder::new().spawn(watch)?);
        }
        Ok(session)
    }

    pub fn server(&self) -> &Arc<Connection> {
        &self.server
    }

    pub fn gate(&self) -> &Gate {
        &self.shared.gate
    }

    /// The runtime, even during a pause, for what gives the card no work.
    pub fn enter(&self) -> Result<Entered<'_>> {
        Entered::new(self.lock()?)
    }

    /// The assignment in force.
    pub fn assignment(&self) -> Result<Assignment> {
        let runtime = self.lock()?;
        Ok(runtime.as_ref().context(DROPPED)?.assignment().clone())
    }

    /// Waits for all work in the partition.
    pub fn synchronize(&self) -> Result<()> {
        let runtime = self.enter()?;
        runtime.drain()?;
        // Waiting for the whole context, which other code needs, would spoil a graph.
        if !runtime.is_capturing() {
            runtime.context().synchronize()?;
        }
        self.gate().end_jobs(|_| true);
        Ok(())
    }

    fn lock(&self) -> Result<MutexGuard<'_, Option<Runtime>>> {
        // The thread that holds the lock may not exist in a forked child.
        ensure!(self.server.is_own(), "a forked child has no partition");
        Ok(self.shared.runtime.lock())
    }

    /// The runtime, unless the tenant is paused or is to move first.
    pub fn try_enter_for_work(&self) -> Result<Option<Entered<'_>>> {
        if !self.gate().is_open()? {
            return Ok(None);
        }
        // A move may have come first.
        let runtime = self.enter()?;
        Ok(self.gate().is_open()?.then_some(runtime))
    }

    /// The runtime, once the tenant may run.
    pub fn enter_for_work(&self) -> Result<Entered<'_>> {
        loop {
            match self.try_enter_for_work()? {
                Some(runtime) => return Ok(runtime),
                None => self.gate().wait(),
            }
        }
    }

    /// Has the server leave the partition as it is from now on. Unless it `may_wait`, this fails
    /// while a change is under way.
    pub fn pin(&self, cause: PinCause, may_wait: bool) -> Result<()> {
        loop {
            match self.server.pin(cause) {
                PinReply::Granted => return Ok(()),
                PinReply::Later if may_wait => std::thread::sleep(RETRY),
                PinReply::Later => bail!("the server's plan must change first, so end the graph"),
                PinReply::Refused(cause) => bail!("the partition cannot be pinned: {cause}"),
            }
        }
    }

    pub fn has_other_code(&self) -> bool {
        self.has_other_code.load(Relaxed)
    }

    /// Leaves the partition's context current on this thread. Other code keeps that context and its
    /// streams, so the partition is [pinned](Self::pin).
    pub fn admit_other_code(&self, may_wait: bool) -> Result<()> {
        // This comes first, so that a client that is refused is not left pinned.
        ensure!(!self.assignment()?.yields(), CANNOT_YIELD);
        if !self.has_other_code() {
            self.pin(PinCause::OtherCode, may_wait)?;
        }
        let mut runtime = self.enter_for_work()?;
        ensure!(
            runtime.assignment().budget().is_none(),
            "the partition has a budget, which other CUDA code would not keep"
        );
        ensure!(!runtime.assignment().yields(), CANNOT_YIELD);
        runtime.limit_ordinary_memory()?;
        self.has_other_code.store(true, Relaxed);
        let context = Arc::clone(runtime.context());
        drop(runtime);
        context.make_current()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A forked child has a copy of the socket, but not of the thread.
        if let Some((orders, thread)) = self.follower.take().filter(|_| self.server.is_own()) {
            orders.hang_up();
            _ = thread.join();
        }
        _ = self.synchronize();
        if let Some(thread) = self.watcher.take().filter(|_| self.server.is_own()) {
            self.gate().end_watch();
            _ = thread.join();
        }
        if let Ok(mut entered) = self.enter() {
            let context = Arc::clone(entered.context());
            entered.earlier.forget(&context);
            *entered.runtime = None;
        }
    }
}

impl Shared {
    fn follow(&self, orders: &Channel) {
        while let Ok((order, _)) = orders.receive() {
            match order {
                Order::Poll => {}
                Order::Move(to) => self.between_jobs(to, Runtime::move_to),
                Order::Recolor(to) => self.between_jobs(to, Runtime::recolor),
            }
            if orders.send(&self.gate.report(), &[]).is_err() {
                break;
            }
        }
        self.gate.lose_server();
    }

    fn between_jobs(&self, to: Assignment, change: fn(&mut Runtime, Assignment) -> Result<()>) {
        let (start, is_paused) = (Instant::now(), to.lease.paused);
        self.gate.begin_move();
        let runtime = loop {
            let is_overdue = start.elapsed() > PATIENCE;
            let runtime = match is_overdue {
                true => Some(self.runtime.lock()),
                false if self.gate.has_running_job() => None,
                false => self.runtime.try_lock(),
            };
            match runtime.filter(|it| !it.as_ref().is_some_and(Runtime::is_capturing)) {
                Some(runtime) => break runtime,
                None if is_overdue => std::thread::sleep(RETRY),
                // The time to wake from a sleep would be added to the tenant's pause.
                None => std::thread::yield_now(),
            }
        };
        self.gate.set_urgency(to.urgency);
        // The gate learns of a pause before any thread can enter.
        match Entered::new(runtime) {
            Ok(mut runtime) => (self.gate).end_move(change(&mut runtime, to).map(|()| is_paused)),
            Err(error) => self.gate.end_move(Err(error)),
        }
    }
}

impl<'a> Entered<'a> {
    fn new(runtime: MutexGuard<'a, Option<Runtime>>) -> Result<Self> {
        let entered = Self {
            earlier: SavedContext::new()?,
            runtime,
        };
        entered.context().make_current().map(|()| entered)
    }
}

impl Deref for Entered<'_> {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.runtime.as_ref().expect(DROPPED)
    }
}

impl DerefMut for Entered<'_> {
    fn deref_mut(&mut self) -> &mut Runtime {
        self.runtime.as_mut().expect(DROPPED)
    }
}
