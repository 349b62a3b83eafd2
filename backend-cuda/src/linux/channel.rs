//! Messages and file descriptors between two processes.
//!
//! A message is its length, in eight bytes with the lowest first, and then JSON. Descriptors
//! travel with the length.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Linux passes at most 253 descriptors at once, and a process may often hold only 1024.
pub const MAX_DESCRIPTORS: usize = 128;
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
const HEADER: usize = size_of::<u64>();

pub struct Channel {
    stream: UnixStream,
}

/// The result of reading a message without blocking.
#[derive(Debug, PartialEq, Eq)]
pub enum Received {
    Unfinished,
    Whole(Vec<u8>),
    /// The message claims this length, which is too long. The rest of the stream cannot be parsed.
    TooLong(u64),
    HungUp,
}

impl Channel {
    /// No call on the channel blocks for longer than `timeout`.
    pub fn new(stream: UnixStream, timeout: Option<Duration>) -> io::Result<Self> {
        stream.set_read_timeout(timeout)?;
        stream.set_write_timeout(timeout)?;
        Ok(Self { stream })
    }

    /// A server's end, which [collects](Self::collect) messages. Sending fails once the client has
    /// left a socket's worth of replies unread.
    pub fn nonblocking(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream })
    }

    /// The broker's end, on which nothing blocks for longer than `timeout`, and the child's.
    pub fn pair(timeout: Duration) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self::new(ours, Some(timeout))?, theirs.into()))
    }

    /// A child's end, which it gets as its standard input.
    pub fn to_broker() -> io::Result<Self> {
        let stream = io::stdin().as_fd().try_clone_to_owned()?.into();
        Ok(Self { stream })
    }

    pub fn send(&self, message: &impl Serialize, descriptors: &[OwnedFd]) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        let length = (body.len() as u64).to_le_bytes();
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(&descriptors))
        {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let header = [IoSlice::new(&length)];
        let sent = rustix::io::retry_on_intr(|| {
            sendmsg(&self.stream, &header, &mut ancillary, SendFlags::NOSIGNAL)
        })?;
        (&self.stream).write_all(&[&length[sent..], &body].concat())
    }

    /// Fails with `UnexpectedEof` once the other side has hung up, and `WouldBlock` on a timeout.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; HEADER];
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::io::retry_on_intr(|| {
            let mut header = [IoSliceMut::new(&mut length)];
            recvmsg(
                &self.stream,
                &mut header,
                &mut ancillary,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(io::Error::other("too many open files; raise `ulimit -n`"));
        }
        let descriptors = ancillary.drain().flat_map(|message| match message {
            RecvAncillaryMessage::ScmRights(descriptors) => descriptors.collect(),
            _ => Vec::new(),
        });
        let descriptors = descriptors.collect();
        (&self.stream).read_exact(&mut length[received.bytes..])?;
        let (length, mut body) = (u64::from_le_bytes(length), Vec::new());
        if ((&self.stream).take(length).read_to_end(&mut body)? as u64) < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((serde_json::from_slice(&body)?, descriptors))
    }

    /// Appends the bytes that have arrived to `partial`. Any descriptors that came with them are
    /// closed.
    pub fn collect(&self, partial: &mut Vec<u8>, longest: u64) -> Received {
        loop {
            let missing = match partial.split_first_chunk::<HEADER>() {
                None => (HEADER - partial.len()) as u64,
                Some((&length, body)) => match u64::from_le_bytes(length) {
                    length if length > longest => return Received::TooLong(length),
                    length => length - body.len() as u64,
                },
            };
            if missing == 0 {
                return Received::Whole(std::mem::take(partial).split_off(HEADER));
            }
            match (&self.stream).take(missing).read_to_end(partial) {
                Ok(count) if count as u64 == missing => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Received::Unfinished;
                }
                Ok(_) | Err(_) => return Received::HungUp,
            }
        }
    }

    /// Whether a message or a hang-up is waiting.
    pub fn is_readable(&self) -> bool {
        let mut source = [PollFd::new(&self.stream, PollFlags::IN)];
        poll(&mut source, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    /// Waits for a message or a hang-up. Unlike [`Self::receive`], this fails once a signal handler
    /// has run.
    pub fn await_readable(&self) -> io::Result<()> {
        poll(&mut [PollFd::new(&self.stream, PollFlags::IN)], None)?;
        Ok(())
    }

    /// Waits until the other side has hung up, and leaves its messages unread.
    pub fn await_hang_up(&self) -> io::Result<()> {
        let mut source = [PollFd::new(&self.stream, PollFlags::RDHUP)];
        rustix::io::retry_on_intr(|| poll(&mut source, None))?;
        Ok(())
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.stream.try_clone().map(|stream| Self { stream })
    }

    /// Ends the wait of any thread that is receiving. Sending still works.
    pub fn stop_reading(&self) {
        _ = self.stream.shutdown(std::net::Shutdown::Read);
    }

    /// Tells the other side to stop, exactly as this process's death would.
    pub fn hang_up(&self) {
        _ = self.stream.shutdown(std::net::Shutdown::Both);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    fn pair() -> (Channel, Channel) {
        let (ours, theirs) = Channel::pair(Duration::from_secs(60)).unwrap();
        (ours, Channel::new(theirs.into(), None).unwrap())
    }

    #[test]
    fn descriptors_stay_with_their_message() {
        let (broker, child) = pair();
        let mut file = tempfile::tempfile().unwrap();
        let copies = (0..MAX_DESCRIPTORS).map(|_| file.try_clone().unwrap().into());
        broker.send(&"first", &[]).unwrap();
        broker.send(&"second", &copies.collect::<Vec<_>>()).unwrap();

        let (text, none) = child.receive::<String>().unwrap();
        assert_eq!((text.as_str(), none.len()), ("first", 0));
        let (text, mut all) = child.receive::<String>().unwrap();
        assert_eq!((text.as_str(), all.len()), ("second", MAX_DESCRIPTORS));
        File::from(all.pop().unwrap()).write_all(b"abc").unwrap();
        assert_eq!(io::Seek::stream_position(&mut file).unwrap(), 3);
    }

    #[test]
    fn hanging_up_ends_the_other_sides_wait() {
        let (broker, child) = pair();
        broker.hang_up();
        let error = child.receive::<()>().unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }
}
