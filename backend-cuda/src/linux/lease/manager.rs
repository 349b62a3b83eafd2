//! Answers clients, watches those that hold a lease, and takes their partitions back.
//!
//! A lease ends when its holder asks to leave or dies. It does not end with the connection, because
//! a process that has closed its socket may still have kernels running.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use super::OrderChannel;
use super::peer::{Applicant, Peer, PeerState};
use super::table::{Holding, LeaseTable, State};
use crate::Status;
use crate::linux::channel::{Channel, MAX_DESCRIPTORS};
use crate::linux::process::Process;
use crate::linux::protocol::{LeaseTerms, PinCause, PinReply, Reply, Request};
use crate::linux::socket::Socket;
use crate::linux::urgency_page::UrgencyPage;

const MOST_CONNECTIONS: usize = 256;

/// The work on the card that a [`LeaseManager`] needs done for its partitions. The defaults are those
/// of partitions that have no colored pages and only ever one client.
pub trait PartitionBackend {
    fn export(
        &mut self,
        _partition: usize,
        _arena: usize,
        _pages: Range<usize>,
    ) -> Result<Vec<OwnedFd>> {
        bail!("the partition has no colored memory")
    }

    /// Whether work of this process may still be running, even if it has died.
    fn is_on_card(&self, _process: u32) -> Result<bool> {
        Ok(false)
    }

    /// Zeroes the first logical pages with the partition's own SMs, and so proves that those work.
    fn wipe(&mut self, _partition: usize, _pages: usize) -> Result<()> {
        Ok(())
    }

    /// Makes all partitions anew. This probes the card.
    fn rebuild(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct LeaseManager {
    /// A broker's own server has none, since it hands each worker a connection.
    socket: Option<Socket>,
    /// The server's status, without its partitions. If it names a policy, that admits the clients.
    base_status: Status,
    terms: Vec<LeaseTerms>,
    /// It is there if the terms have one.
    urgency_page: Option<UrgencyPage>,
    table: LeaseTable,
    /// Peers are kept in order of arrival, and get leases in that order.
    peers: Vec<Peer>,
    /// How long MPS may still list a dead holder before its partition counts as broken.
    drain_timeout: Duration,
    /// Whether the policy could leave any partition as it is now.
    can_pin: bool,
    events: Vec<String>,
}

impl LeaseManager {
    pub fn new(
        socket: Option<Socket>,
        base_status: Status,
        terms: Vec<LeaseTerms>,
        drain_timeout: Duration,
    ) -> Result<Self> {
        let has_page = terms.iter().any(|it| it.has_urgency_page);
        Ok(Self {
            urgency_page: has_page
                .then(|| UrgencyPage::new(terms.len()))
                .transpose()?,
            socket,
            base_status,
            table: LeaseTable::new(terms.len()),
            terms,
            peers: Vec::new(),
            drain_timeout,
            can_pin: false,
            events: Vec::new(),
        })
    }

    /// Waits up to `timeout` for a client, does all that is due, and says what has happened.
    pub fn step(
        &mut self,
        backend: &mut impl PartitionBackend,
        timeout: Duration,
    ) -> Result<Vec<String>> {
        self.answer_clients(None, backend, timeout)?;
        while let Some((stream, process)) = self.socket.as_ref().and_then(Socket::accept) {
            self.adopt(stream, process);
        }
        for partition in 0..self.terms.len() {
            self.watch(partition);
            self.reclaim(partition, backend);
        }
        if self.table.has_broken() && self.table.is_quiet() && !self.table.is_closed {
            (backend.rebuild()).context("the partitions cannot be made anew")?;
            for slot in &mut self.table.slots {
                slot.state = State::Free;
            }
            self.events.push("All partitions were made anew".into());
        }
        self.grant_all();
        Ok(std::mem::take(&mut self.events))
    }

    /// A step for a caller that watches the clients itself, and is waiting for `other` too. Returns
    /// whether that can be read from.
    pub fn serve_beside(
        &mut self,
        other: BorrowedFd<'_>,
        backend: &mut impl PartitionBackend,
        timeout: Duration,
    ) -> Result<bool> {
        let is_readable = self.answer_clients(Some(other), backend, timeout)?;
        self.grant_all();
        Ok(is_readable)
    }

    /// Takes a connection to a client, whose process has this number.
    pub fn adopt(&mut self, stream: UnixStream, process: u32) {
        let Ok(channel) = Channel::nonblocking(stream) else {
            return;
        };
        if self.peers.len() < MOST_CONNECTIONS {
            self.peers.push(Peer::new(channel, Process::find(process)));
        } else {
            let refusal = format!("the server already has {MOST_CONNECTIONS} connections");
            _ = channel.send(&Reply::<()>::Err(refusal), &[]);
        }
    }

    /// Grants no more leases.
    pub fn close(&mut self) {
        self.table.is_closed = true;
    }

    /// Whether no client can have work on the card.
    pub fn is_quiet(&self) -> bool {
        self.table.is_quiet()
    }

    pub fn status(&self) -> Status {
        let slots = self.table.slots.iter().zip(&self.terms);
        Status {
            stopping: self.table.is_closed,
            partitions: (slots.map(|(slot, terms)| slot.status(terms.assignment.lease.clone())))
                .collect(),
            ..self.base_status.clone()
        }
    }

    /// Waits up to `timeout` for a message, and handles all that have come. Returns whether `other`
    /// can be read from.
    fn answer_clients(
        &mut self,
        other: Option<BorrowedFd<'_>>,
        backend: &mut impl PartitionBackend,
        timeout: Duration,
    ) -> Result<bool> {
        let (ready, is_other_ready) = self.wait(other, timeout)?;
        for peer in ready {
            self.handle_request(peer, backend);
        }
        self.order_channels().for_each(OrderChannel::receive);
        Ok(is_other_ready)
    }

    /// Waits up to `timeout`. Returns the indices of the peers that can be read from, and whether
    /// `other` can.
    fn wait(&self, other: Option<BorrowedFd<'_>>, timeout: Duration) -> Result<(Vec<usize>, bool)> {
        let peers = self.peers.iter().map(|it| it.channel.as_fd());
        let orders = self
            .table
            .slots
            .iter()
            .filter_map(|slot| match &slot.state {
                State::Held(holding) => Some(holding.orders.as_ref()?.channel.as_ref()?.as_fd()),
                _ => None,
            });
        let all = (peers.chain(other).chain(orders)).chain(self.socket.as_ref().map(AsFd::as_fd));
        let mut sources = Vec::from_iter(all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
        match poll(&mut sources, Some(&timeout.try_into()?)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let (is_ready, count) = (
            |&it: &usize| !sources[it].revents().is_empty(),
            self.peers.len(),
        );
        let ready = (0..count).filter(is_ready).collect();
        Ok((ready, other.is_some() && is_ready(&count)))
    }

    fn handle_request(&mut self, peer: usize, backend: &mut impl PartitionBackend) {
        let Some(message) = self.peers[peer].receive() else {
            return;
        };
        match Request::from_message(&message).and_then(|it| self.answer(peer, it, backend)) {
            Ok(None) => {}
            Ok(Some((value, pages))) => _ = self.peers[peer].send_reply(Ok(value), &pages),
            Err(error) => _ = self.peers[peer].send_reply(Err(format!("{error:#}")), &[]),
        }
    }

    /// The reply to a request, or `None` for a join, which [`Self::grant_all`] answers later.
    fn answer(
        &mut self,
        peer: usize,
        request: Request,
        backend: &mut impl PartitionBackend,
    ) -> Result<Option<(Value, Vec<OwnedFd>)>> {
        let state = &mut self.peers[peer].state;
        let partition = match (&request, *state) {
            (Request::Status, _) => return Ok(Some((json!(self.status()), Vec::new()))),
            (Request::Join(join_request), PeerState::Idle) => {
                join_request.demand.check()?;
                *state = PeerState::Waiting(*join_request);
                return Ok(None);
            }
            (Request::Leave, PeerState::Waiting(_) | PeerState::Applying(_)) => {
                *state = PeerState::Idle;
                return Ok(Some((Value::Null, Vec::new())));
            }
            (_, PeerState::Holding(partition)) => partition,
            (Request::Join(_), _) => bail!("the client is waiting for a partition already"),
            _ => bail!("the client holds no lease"),
        };
        let holding = self.table.holding(partition).context("the lease is over")?;
        let (mut value, mut pages) = (Value::Null, Vec::new());
        match request {
            Request::Status | Request::Join(_) => bail!("the client has joined already"),
            Request::Pages {
                arena,
                first,
                count,
            }
            | Request::Ballast {
                arena,
                first,
                count,
            } => {
                ensure!(
                    (1..=MAX_DESCRIPTORS).contains(&count),
                    "a message holds 1 to {MAX_DESCRIPTORS} pages, not {count}"
                );
                let end = first.saturating_add(count);
                pages = backend.export(partition, arena, first..end)?;
                if matches!(request, Request::Pages { .. }) {
                    holding.pages = holding.pages.max(end);
                }
            }
            Request::Pin(cause) => {
                holding.is_uncolored |= cause == PinCause::OtherCode;
                value = json!(match self.base_status.policy {
                    Some(_) => holding.ask_for_pin(cause, self.can_pin),
                    // Nothing would move it.
                    None => PinReply::Granted,
                });
            }
            Request::Leave => {
                let event = format!("Partition {partition}: {} left", holding.process);
                self.events.push(event);
                *state = PeerState::Idle;
                self.table.end(partition, None);
            }
        }
        Ok(Some((value, pages)))
    }

    fn watch(&mut self, partition: usize) {
        let holder = self.table.holding(partition).map(|it| &it.process);
        let Some(dead) = holder.filter(|process| !process.is_alive()) else {
            return;
        };
        (self.events).push(format!("Partition {partition}: {dead} ended"));
        self.table.end(partition, Some(Instant::now()));
        // A child may have inherited the connection, and must not speak for the next holder.
        for peer in &mut self.peers {
            if peer.state == PeerState::Holding(partition) {
                peer.state = PeerState::Closed;
            }
        }
    }

    fn reclaim(&mut self, partition: usize, backend: &mut impl PartitionBackend) {
        let state = &mut self.table.slots[partition].state;
        let State::Returning(holding, death) = &*state else {
            return;
        };
        (self.urgency_page.iter()).for_each(|page| page.forget(partition));
        let mut attempt = || {
            if let Some(death) = death
                && backend.is_on_card(holding.process.id)?
            {
                let process = &holding.process;
                let is_early = death.elapsed() < self.drain_timeout;
                ensure!(is_early, "{process} has ended, but MPS still lists it");
                return Ok(false);
            }
            let wiped = backend.wipe(partition, holding.pages);
            wiped.context("it cannot be wiped").map(|()| true)
        };
        match attempt() {
            Ok(false) => {}
            Ok(true) => *state = State::Free,
            Err(error) => {
                (self.events).push(format!("Partition {partition} is broken: {error:#}"));
                *state = State::Broken(format!("{error:#}"));
            }
        }
    }

    /// Gives free partitions to the clients that wait. With a policy, one at a time applies instead.
    fn grant_all(&mut self) {
        for index in 0..self.peers.len() {
            let is_busy = self.applicant().is_some();
            let peer = &mut self.peers[index];
            let (PeerState::Waiting(request), false) = (peer.state, is_busy) else {
                continue;
            };
            match self.table.choose(request) {
                Ok(None) => {}
                Ok(Some(partition)) => {
                    let demand = request.demand;
                    peer.state = PeerState::Applying(Applicant { partition, demand });
                    if self.base_status.policy.is_none() {
                        self.admit(Ok(()));
                    }
                }
                Err(refusal) => peer.refuse(refusal),
            }
        }
        self.peers.retain(|it| it.state != PeerState::Closed);
    }

    /// The client that a policy is to admit or to refuse.
    pub fn applicant(&self) -> Option<Applicant> {
        self.peers.iter().find_map(Peer::application)
    }

    /// Grants the applicant its partition, or tells it why not.
    pub fn admit(&mut self, verdict: Reply<()>) {
        let mut peers = self.peers.iter_mut();
        let Some((applicant, peer)) = peers.find_map(|it| Some((it.application()?, it))) else {
            return;
        };
        let Applicant { partition, demand } = applicant;
        let terms = &mut self.terms[partition];
        let holding = verdict.and_then(|()| {
            let process = peer.process.clone().ok_or(
                "the server cannot see this process, and so could not tell when it ends; run both \
                 in one PID namespace",
            )?;
            let pair = terms.is_supervised.then(OrderChannel::pair).transpose();
            let (orders, theirs) = pair.map_err(|error| error.to_string())?.unzip();
            let page = self
                .urgency_page
                .as_ref()
                .map(UrgencyPage::share)
                .transpose();
            let page = page.map_err(|error| error.to_string())?;
            Ok((
                Holding::new(process, &terms.assignment.lease, demand, orders),
                Vec::from_iter(theirs.into_iter().chain(page)),
            ))
        });
        let (holding, descriptors) = match holding {
            Ok(both) => both,
            Err(refusal) => return peer.refuse(refusal),
        };
        // A plan may have changed the partition's memory since the terms were made.
        let limit = terms.assignment.memory_limit();
        terms.memory_limit = terms.memory_limit.and(Some(limit));
        peer.state = PeerState::Holding(partition);
        if peer.send_reply(Ok(json!(terms)), &descriptors) {
            (self.events).push(format!("Partition {partition}: {} joined", holding.process));
            self.table.grant(partition, holding);
        }
    }
}

mod supervision;

#[cfg(any(test, fuzzing))]
mod fixture;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(test)]
mod tests;
