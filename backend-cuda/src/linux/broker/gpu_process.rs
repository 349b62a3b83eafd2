//! A child of the broker that has a context on the card, and so must be ended with care.

use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde::Serialize;

use super::Environment;
use crate::linux::child::ChildProcess;
use crate::linux::mps::{Control, configure_child};
use crate::linux::protocol::LeaseTerms;
use crate::linux::warn;

pub struct GpuProcess {
    pub child: ChildProcess,
    mps: Option<Control>,
    stray: Arc<OnceLock<String>>,
}

impl GpuProcess {
    /// Restarts this executable in `role`. `name` is the process's in messages.
    pub fn spawn(env: &Environment, role: &str, name: String, terms: &LeaseTerms) -> Result<Self> {
        Ok(Self {
            child: (env.launcher).spawn(role, name, |command| configure_child(command, terms))?,
            mps: terms.mps_directory.clone().map(Control::new),
            stray: Arc::clone(&env.stray),
        })
    }

    /// If this fails, so does the wait for the reply, with the reason that the child may have left.
    pub fn send(&self, request: &impl Serialize, descriptors: &[OwnedFd]) {
        _ = self.child.channel.send(request, descriptors);
    }

    /// Asks the process to drain and exit, without waiting.
    pub fn hang_up(&self) {
        self.child.channel.hang_up();
    }
}

impl Drop for GpuProcess {
    /// A signal to an MPS client with work in flight is undefined behavior for every client.
    fn drop(&mut self) {
        self.hang_up();
        if self.child.wait().is_some() {
            return;
        }
        let id = self.child.process.id();
        let cause = match self.mps.as_ref().map(|mps| mps.terminate_client(id)) {
            None | Some(Ok(())) => {
                _ = self.child.process.kill();
                if self.child.wait().is_some() {
                    return;
                }
                "it outlived SIGKILL".into()
            }
            Some(Err(error)) => format!("killing it could hang the GPU: {error:#}"),
        };
        let stray = format!("{} (process {id}) is stuck, and {cause}", self.child.name);
        warn(&stray);
        _ = self.stray.set(stray);
    }
}
