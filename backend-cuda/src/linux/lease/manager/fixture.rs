//! A lease manager on a real socket, with a mock backend that records its calls.

use std::fs::File;

use tempfile::TempDir;

use super::*;
use crate::Lease;
use crate::linux::protocol::{Assignment, JoinRequest, StatedDemand};

/// The pages in each partition's only arena.
pub const PAGES: usize = 200;
pub const ANY: JoinRequest = JoinRequest {
    partition: None,
    wait: false,
    demand: StatedDemand {
        weight: None,
        deadline: None,
        period: None,
        runtime: None,
    },
};

#[derive(Default)]
pub struct MockBackend {
    pub wipes: Vec<(usize, usize)>,
    /// The partition whose pages went out last.
    pub exported: Option<usize>,
    pub rebuilds: usize,
    pub is_on_card: bool,
    pub fails: bool,
}

impl PartitionBackend for MockBackend {
    fn export(
        &mut self,
        partition: usize,
        arena: usize,
        pages: Range<usize>,
    ) -> Result<Vec<OwnedFd>> {
        ensure!(arena == 0 && pages.end <= PAGES, "no such pages");
        self.exported = Some(partition);
        pages.map(|_| Ok(File::open("/dev/null")?.into())).collect()
    }

    fn is_on_card(&self, _: u32) -> Result<bool> {
        Ok(self.is_on_card)
    }

    fn wipe(&mut self, partition: usize, pages: usize) -> Result<()> {
        ensure!(!self.fails, "a fault");
        self.wipes.push((partition, pages));
        Ok(())
    }

    fn rebuild(&mut self) -> Result<()> {
        self.rebuilds += 1;
        Ok(())
    }
}

pub struct Fixture {
    pub manager: LeaseManager,
    pub backend: MockBackend,
    folder: TempDir,
}

impl Fixture {
    pub fn new(partitions: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = Socket::bind(Some(&folder.path().join("socket"))).unwrap();
        let terms = (0..partitions).map(|partition| LeaseTerms {
            assignment: Assignment {
                lease: Lease {
                    partition,
                    ..Lease::default()
                },
                ..Assignment::default()
            },
            ..LeaseTerms::default()
        });
        let drain_timeout = Duration::from_secs(600);
        Self {
            manager: LeaseManager::new(
                Some(socket),
                Status::default(),
                terms.collect(),
                drain_timeout,
            )
            .expect("the terms have no page"),
            backend: MockBackend::default(),
            folder,
        }
    }

    /// Steps the manager until it has read all that was sent.
    pub fn settle(&mut self) {
        loop {
            self.manager
                .step(&mut self.backend, Duration::ZERO)
                .unwrap();
            if self
                .manager
                .wait(None, Duration::ZERO)
                .unwrap()
                .0
                .is_empty()
            {
                return;
            }
        }
    }

    fn stream(&self) -> UnixStream {
        UnixStream::connect(self.folder.path().join("socket")).unwrap()
    }

    pub fn connect(&self) -> Channel {
        Channel::new(self.stream(), None).unwrap()
    }

    /// One connection, to write any bytes to and to receive from.
    pub fn connect_raw(&self) -> (UnixStream, Channel) {
        let stream = self.stream();
        let channel = Channel::new(stream.try_clone().unwrap(), None).unwrap();
        (stream, channel)
    }

    /// The reply that is waiting, if there is one.
    pub fn reply(&mut self, client: &Channel) -> Option<Reply<Value>> {
        self.settle();
        client.is_readable().then(|| client.receive().unwrap().0)
    }

    pub fn ask(&mut self, client: &Channel, request: Request) -> Option<Reply<Value>> {
        client.send(&request.to_message(), &[]).unwrap();
        self.reply(client)
    }

    pub fn join(&mut self, expected: usize) -> Channel {
        let client = self.connect();
        let terms = self.ask(&client, Request::Join(ANY)).unwrap().unwrap();
        assert_eq!(terms["assignment"]["lease"]["partition"], expected);
        client
    }
}

/// A message with this body.
pub fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u64).to_le_bytes(), body].concat()
}
