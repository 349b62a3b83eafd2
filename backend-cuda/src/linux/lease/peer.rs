//! A client's connection. It never blocks, so a slow client delays no other.

use std::os::fd::OwnedFd;

use serde_json::Value;

use crate::linux::channel::{Channel, Received};
use crate::linux::process::Process;
use crate::linux::protocol::{JoinRequest, LONGEST_REQUEST, Reply, StatedDemand};

pub struct Peer {
    pub channel: Channel,
    /// The bytes of the next request that have arrived so far.
    partial: Vec<u8>,
    pub process: Option<Process>,
    pub state: PeerState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PeerState {
    Idle,
    Waiting(JoinRequest),
    /// A free partition is kept for it, while a policy makes a plan that includes it.
    Applying(Applicant),
    Holding(usize),
    Closed,
}

/// A client that is next to join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Applicant {
    pub partition: usize,
    pub demand: StatedDemand,
}

impl Peer {
    pub fn new(channel: Channel, process: Option<Process>) -> Self {
        Self {
            channel,
            partial: Vec::new(),
            process,
            state: PeerState::Idle,
        }
    }

    pub fn application(&self) -> Option<Applicant> {
        match self.state {
            PeerState::Applying(applicant) => Some(applicant),
            _ => None,
        }
    }

    /// The peer's next request, once all of it has arrived.
    pub fn receive(&mut self) -> Option<Vec<u8>> {
        match self.channel.collect(&mut self.partial, LONGEST_REQUEST) {
            Received::Whole(message) => return Some(message),
            Received::Unfinished => return None,
            Received::TooLong(length) => {
                let refusal =
                    format!("a request has at most {LONGEST_REQUEST} bytes, not {length}");
                self.send_reply(Err(refusal), &[]);
            }
            Received::HungUp => {}
        }
        self.state = PeerState::Closed;
        None
    }

    /// Whether the reply went out.
    pub fn send_reply(&mut self, reply: Reply<Value>, descriptors: &[OwnedFd]) -> bool {
        let is_sent = self.channel.send(&reply, descriptors).is_ok();
        if !is_sent {
            self.state = PeerState::Closed;
        }
        is_sent
    }

    /// Ends its wait for a partition.
    pub fn refuse(&mut self, cause: String) {
        self.state = PeerState::Idle;
        self.send_reply(Err(cause), &[]);
    }
}

impl Drop for Peer {
    /// Shuts the socket down. Closing it would not do, since a child that is being started may hold
    /// a copy.
    fn drop(&mut self) {
        self.channel.hang_up();
    }
}
