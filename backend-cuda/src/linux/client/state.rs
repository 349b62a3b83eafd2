//! What a client's handles share: its session, and the graphs that it is recording.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result, ensure};
use parking_lot::Mutex;

use super::capture::Capture;
use crate::Lease;
use crate::linux::protocol::{JoinRequest, PinCause};
use crate::linux::runtime::{Connection, Entered, Session, thread_id};
use crate::linux::socket::connect;

pub struct ClientState {
    /// The lease as it was granted.
    pub lease: Lease,
    /// A thread that takes both locks takes the runtime's first.
    pub captures: Mutex<Vec<Capture>>,
    /// How many streams the client has. They share its budget.
    pub streams: AtomicU64,
    /// The thread on which the context stays current for other CUDA code.
    other_code_thread: OnceLock<u64>,
    pub session: Session,
}

impl ClientState {
    pub fn join(socket: Option<&Path>, request: JoinRequest) -> Result<Arc<Self>> {
        let server = connect(socket).and_then(Connection::new);
        let session = Session::join(server.context("cannot join")?, request)?;
        let lease = session.enter()?.assignment().lease.clone();
        Ok(Arc::new(Self {
            lease,
            captures: Mutex::default(),
            streams: AtomicU64::new(0),
            other_code_thread: OnceLock::new(),
            session,
        }))
    }

    /// The runtime, for a call that a graph can hold. No move begins while a graph is recorded.
    pub fn enter_for_queueing(&self) -> Result<Entered<'_>> {
        self.check_thread()?;
        match self.is_capturing() {
            true => self.session.enter(),
            false => self.session.enter_for_work(),
        }
    }

    /// The runtime, for a call that uses the card and that a graph cannot hold.
    pub fn enter_for_work(&self) -> Result<Entered<'_>> {
        self.check_outside_graph()?;
        self.session.enter_for_work()
    }

    /// The runtime, even during a pause, to wait for earlier work.
    pub fn enter_for_waiting(&self) -> Result<Entered<'_>> {
        self.check_outside_graph()?;
        self.session.enter()
    }

    pub fn check_outside_graph(&self) -> Result<()> {
        ensure!(!self.is_capturing(), super::capture::ONLY_LAUNCHES);
        self.check_thread()
    }

    fn is_capturing(&self) -> bool {
        let captures = self.captures.lock();
        captures.iter().any(|it| it.thread == thread_id())
    }

    fn check_thread(&self) -> Result<()> {
        ensure!(
            (self.other_code_thread.get()).is_none_or(|&it| it == thread_id()),
            "another thread has made the partition's context current for other CUDA code, and a \
             green context can be current on one thread only"
        );
        Ok(())
    }

    /// A buffer or a kernel of another client has other colors, and would fault.
    pub fn check_own(self: &Arc<Self>, owner: &Arc<Self>) -> Result<()> {
        ensure!(Arc::ptr_eq(self, owner), "it belongs to another client");
        Ok(())
    }

    pub fn has_other_code(&self) -> bool {
        self.other_code_thread.get().is_some()
    }

    /// Leaves the partition's context current on this thread. Other code keeps that context and its
    /// streams, so the client can no longer be moved.
    pub fn admit_other_code(&self) -> Result<()> {
        if !self.has_other_code() {
            (self.session).pin(PinCause::OtherCode, !self.is_capturing())?;
            self.other_code_thread.get_or_init(thread_id);
        }
        self.check_thread()?;
        let context = Arc::clone(self.session.enter()?.context());
        context.make_current()
    }

    /// Waits for all work in the partition.
    pub fn synchronize(&self) -> Result<()> {
        let runtime = self.enter_for_waiting()?;
        runtime.drain()?;
        // Waiting for the whole context would spoil another thread's graph.
        if !runtime.is_capturing() {
            runtime.context().synchronize()?;
        }
        self.session.gate().end_jobs(|_| true);
        Ok(())
    }
}
