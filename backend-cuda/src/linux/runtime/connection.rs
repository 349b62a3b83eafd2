//! The client's end of the protocol.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::Status;
use crate::linux::channel::Channel;
use crate::linux::protocol::{JoinRequest, LeaseTerms, PinCause, PinReply, Reply, Request};
use crate::linux::socket::connect;

/// A server does not answer while it probes.
const STATUS_TIMEOUT: Duration = Duration::from_secs(60);

/// A connection for one lease. Dropping it ends the lease, or the wait for it.
pub struct Connection {
    channel: Mutex<Channel>,
    process: u32,
}

impl Connection {
    pub fn status(socket: Option<&Path>) -> Result<Status> {
        let channel = Channel::new(connect(socket)?, Some(STATUS_TIMEOUT))?;
        Ok(ask(&channel, &Request::Status)?.0)
    }

    pub fn new(stream: UnixStream) -> Result<Self> {
        Ok(Self {
            channel: Mutex::new(Channel::new(stream, None)?),
            process: std::process::id(),
        })
    }

    /// The terms, and the descriptors that they announce.
    pub(super) fn join(&self, request: JoinRequest) -> Result<(LeaseTerms, Vec<OwnedFd>)> {
        let channel = self.channel.lock();
        send(&channel, &Request::Join(request));
        if request.wait {
            (channel.await_readable()).context("the wait for a partition has ended")?;
        }
        reply(&channel)
    }

    pub fn pages(&self, arena: usize, first: usize, count: usize) -> Result<Vec<OwnedFd>> {
        let request = Request::Pages {
            arena,
            first,
            count,
        };
        ask(&self.channel.lock(), &request).map(|((), descriptors)| descriptors)
    }

    pub(super) fn ballast(&self, arena: usize, first: usize, count: usize) -> Result<Vec<OwnedFd>> {
        let request = Request::Ballast {
            arena,
            first,
            count,
        };
        ask(&self.channel.lock(), &request).map(|((), descriptors)| descriptors)
    }

    pub(super) fn pin(&self, cause: PinCause) -> PinReply {
        // A client outlives its server, and nothing moves it then.
        ask(&self.channel.lock(), &Request::Pin(cause)).map_or(PinReply::Granted, |it| it.0)
    }

    /// A server speaks only when it is asked, so anything else to read is its hang-up.
    pub(super) fn has_gone(&self) -> bool {
        self.channel.lock().is_readable()
    }

    /// A forked child has a copy of the connection, but no lease.
    pub(super) fn is_own(&self) -> bool {
        self.process == std::process::id()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_own() {
            _ = ask::<()>(self.channel.get_mut(), &Request::Leave);
        }
    }
}

fn ask<T: DeserializeOwned>(channel: &Channel, request: &Request) -> Result<(T, Vec<OwnedFd>)> {
    send(channel, request);
    reply(channel)
}

fn send(channel: &Channel, request: &Request) {
    // A server that has hung up may have left its reason.
    _ = channel.send(&request.to_message(), &[]);
}

fn reply<T: DeserializeOwned>(channel: &Channel) -> Result<(T, Vec<OwnedFd>)> {
    let (reply, descriptors) =
        channel
            .receive::<Reply<T>>()
            .map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                    anyhow!("the server has gone")
                }
                ErrorKind::WouldBlock => anyhow!("the server does not answer"),
                _ => anyhow!("the server's reply cannot be read: {error}"),
            })?;
    Ok((reply.map_err(anyhow::Error::msg)?, descriptors))
}
