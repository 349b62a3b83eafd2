//! Gives one client orders and collects its reports, without ever waiting for it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::linux::channel::{Channel, Received};
use crate::linux::protocol::{Order, Report};

/// A report lists jobs, of which this holds over a million.
const LONGEST_REPORT: u64 = 64 << 20;

pub struct OrderChannel {
    /// This is `None` once the client can report no more. Its orders then stay unanswered, since it
    /// may still be on its SMs.
    pub(super) channel: Option<Channel>,
    partial: Vec<u8>,
    sent: u64,
    answered: u64,
    /// The number of the last order that was no poll.
    last_move: u64,
    /// All that has been reported and not taken.
    report: Report,
}

impl OrderChannel {
    /// The server's end, and the client's.
    pub(super) fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        let orders = Self {
            channel: Some(Channel::nonblocking(ours)?),
            partial: Vec::new(),
            sent: 0,
            answered: 0,
            last_move: 0,
            report: Report::default(),
        };
        Ok((orders, theirs.into()))
    }

    /// A poll is left out while another order is unanswered, since that brings a report too.
    pub fn send(&mut self, order: &Order) {
        let is_poll = matches!(order, Order::Poll);
        if is_poll && self.is_awaited() {
            return;
        }
        self.sent += 1;
        if !is_poll {
            self.last_move = self.sent;
        }
        self.channel.take_if(|it| it.send(order, &[]).is_err());
    }

    /// Whether some order is unanswered.
    pub fn is_awaited(&self) -> bool {
        self.answered < self.sent
    }

    /// Whether the client may still be where it was before its last move.
    pub fn is_moving(&self) -> bool {
        self.answered < self.last_move
    }

    /// What has been reported since the last call.
    pub fn take_report(&mut self) -> Report {
        Report {
            activity: std::mem::take(&mut self.report.activity),
            pending: self.report.pending,
        }
    }

    /// Reads what has arrived.
    pub(super) fn receive(&mut self) {
        let Some(channel) = &self.channel else { return };
        let report = match channel.collect(&mut self.partial, LONGEST_REPORT) {
            Received::Unfinished => return,
            Received::Whole(message) => serde_json::from_slice(&message).ok(),
            Received::TooLong(_) | Received::HungUp => None,
        };
        match report.filter(|_| self.is_awaited()) {
            Some(report) => {
                self.answered += 1;
                self.report.absorb(report);
            }
            None => self.channel = None,
        }
    }
}
