//! What a client's handles share: its session, and the graphs that it is recording.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use parking_lot::Mutex;

use super::capture::{Capture, ONLY_LAUNCHES};
use crate::Lease;
use crate::linux::protocol::JoinRequest;
use crate::linux::runtime::{Connection, Entered, Session, thread_id};
use crate::linux::socket::connect;

pub struct ClientState {
    /// The lease as it was granted.
    pub lease: Lease,
    /// A thread that takes both locks takes the runtime's first.
    pub captures: Mutex<Vec<Capture>>,
    pub session: Session,
}

impl ClientState {
    pub fn join(socket: Option<&Path>, request: JoinRequest) -> Result<Arc<Self>> {
        let server = connect(socket).and_then(Connection::new);
        let session = Session::join(server.context("cannot join")?, request)?;
        // The copy kernels compile now, and not within a job.
        session.enter()?.load_all();
        Ok(Arc::new(Self {
            lease: session.assignment()?.lease,
            captures: Mutex::default(),
            session,
        }))
    }

    /// The runtime, for a call that uses the card and that a graph cannot hold.
    pub fn enter_for_work(&self) -> Result<Entered<'_>> {
        self.check_outside_graph()?;
        self.session.enter_for_work()
    }

    /// The runtime, even during a pause, for a call that a graph cannot hold.
    pub fn enter(&self) -> Result<Entered<'_>> {
        self.check_outside_graph()?;
        self.session.enter()
    }

    pub fn check_outside_graph(&self) -> Result<()> {
        ensure!(!self.is_capturing(), ONLY_LAUNCHES);
        Ok(())
    }

    fn is_capturing(&self) -> bool {
        let captures = self.captures.lock();
        captures.iter().any(|it| it.thread == thread_id())
    }

    /// A buffer or a kernel of another client has other colors, and would fault.
    pub fn check_own(self: &Arc<Self>, owner: &Arc<Self>) -> Result<()> {
        ensure!(Arc::ptr_eq(self, owner), "it belongs to another client");
        Ok(())
    }

    /// A thread that records a graph cannot wait for a move, since that would wait for the graph.
    pub fn admit_other_code(&self) -> Result<()> {
        self.session.admit_other_code(!self.is_capturing())
    }

    pub fn synchronize(&self) -> Result<()> {
        self.check_outside_graph()?;
        self.session.synchronize()
    }
}
