//! Reads any bytes as a script for several clients, and checks each answer against a model.

use std::io::Write;

use serde::Deserialize;

use super::fixture::{ANY, Fixture, PAGES, frame};
use super::*;
use crate::PartitionState;
use crate::linux::protocol::{JoinRequest, LONGEST_REQUEST};

/// The first partition belongs to an idle client, which the other clients must not affect.
const PARTITIONS: usize = 3;
const CLIENTS: usize = 4;
const NUMBERS: [usize; 12] = [0, 0, 0, 1, 2, 3, 72, 128, 129, PAGES, 1 << 43, usize::MAX];

/// Panics if the server does, or if it breaks a rule.
pub fn fuzz_server(script: &[u8]) {
    let mut fixture = Fixture::new(PARTITIONS);
    let bystander = fixture.join(0);
    let mut model = Model {
        clients: std::array::from_fn(|_| Client::new(&fixture)),
        is_held: std::array::from_fn(|partition| partition == 0),
        mapped: [0; PARTITIONS],
        fixture,
    };
    let mut script = Script(script);
    while !script.0.is_empty() {
        model.act(&mut script);
        model.review();
    }
    let left = model.fixture.ask(&bystander, Request::Leave);
    assert_eq!(left, Some(Ok(Value::Null)));
}

/// The fuzzer's input, which reads as zeros past its end.
struct Script<'a>(&'a [u8]);

impl<'a> Script<'a> {
    fn below(&mut self, limit: usize) -> usize {
        self.0
            .split_off_first()
            .map_or(0, |&it| usize::from(it) % limit)
    }

    fn number(&mut self) -> usize {
        NUMBERS[self.below(NUMBERS.len())]
    }

    fn bytes(&mut self) -> &'a [u8] {
        let count = self.below(96).min(self.0.len());
        self.0.split_off(..count).unwrap_or_default()
    }

    fn request(&mut self) -> Request {
        match self.below(11) {
            0 => Request::Status,
            1 => Request::Pin(PinCause::OtherCode),
            2 => Request::Leave,
            3..=5 => Request::Join(JoinRequest {
                partition: (self.below(2) == 1).then(|| self.number()),
                wait: self.below(2) == 1,
                ..ANY
            }),
            6..=8 => Request::Pages {
                arena: 0,
                first: self.below(PAGES),
                count: 1 + self.below(4),
            },
            _ => Request::Pages {
                arena: self.number(),
                first: self.number(),
                count: self.number(),
            },
        }
    }

    /// A request in which a stretch is replaced.
    fn damaged_request(&mut self) -> Vec<u8> {
        let mut body = self.request().to_message().to_string().into_bytes();
        let start = self.below(body.len());
        let end = start + self.below(body.len() - start + 1);
        body.splice(start..end, self.bytes().iter().copied());
        body
    }
}

struct Client {
    stream: UnixStream,
    channel: Channel,
    /// The bytes of its next message that the client has sent so far.
    partial: Vec<u8>,
    state: PeerState,
}

impl Client {
    fn new(fixture: &Fixture) -> Self {
        let (stream, channel) = fixture.connect_raw();
        Self {
            stream,
            channel,
            partial: Vec::new(),
            state: PeerState::Idle,
        }
    }

    fn reply(&self) -> (Reply<Value>, Vec<OwnedFd>) {
        assert!(self.channel.is_readable(), "a request got no reply");
        self.channel.receive().unwrap()
    }

    /// The length that its next message claims.
    fn length(&self) -> Option<u64> {
        self.partial.first_chunk().copied().map(u64::from_le_bytes)
    }
}

struct Model {
    fixture: Fixture,
    clients: [Client; CLIENTS],
    is_held: [bool; PARTITIONS],
    /// By partition, how many pages have gone out since it was wiped.
    mapped: [usize; PARTITIONS],
}

impl Model {
    fn act(&mut self, script: &mut Script<'_>) {
        let client = script.below(CLIENTS);
        match script.below(32) {
            0..=19 => {
                let body = script.request().to_message().to_string();
                self.send(client, &frame(body.as_bytes()));
            }
            20..=23 => self.send(client, &frame(&script.damaged_request())),
            24 => self.send(client, &frame(script.bytes())),
            25 => self.send(client, script.bytes()),
            26 => {
                let bytes = frame(&script.damaged_request());
                self.send(client, &bytes[..script.below(bytes.len())]);
            }
            27 => self.reconnect(client),
            28 | 29 => self.kill_holder(1 + script.below(PARTITIONS - 1)),
            30 => self.fixture.backend.is_on_card ^= true,
            _ => match script.below(8) {
                0 => self.fixture.manager.close(),
                _ => self.fixture.backend.fails ^= true,
            },
        }
    }

    fn reconnect(&mut self, client: usize) {
        // A child that another test is starting may have a copy, so closing would not do.
        self.clients[client].channel.hang_up();
        self.clients[client] = Client::new(&self.fixture);
    }

    fn kill_holder(&mut self, partition: usize) {
        let Some(holding) = self.fixture.manager.table.holding(partition) else {
            return;
        };
        holding.process.start += 1;
        self.is_held[partition] = false;
        self.fixture.settle();
        for client in 0..CLIENTS {
            if self.clients[client].state == PeerState::Holding(partition) {
                assert!(self.clients[client].channel.is_readable());
                self.reconnect(client);
            }
        }
    }

    /// Sends `bytes`, and checks the answer after each message that they complete.
    fn send(&mut self, index: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let client = &mut self.clients[index];
            let end = size_of::<u64>() + client.length().unwrap_or(0) as usize;
            let count = bytes.len().min(end - client.partial.len());
            let piece = bytes.split_off(..count).unwrap();
            client.stream.write_all(piece).unwrap();
            client.partial.extend(piece);
            match (client.length(), client.partial.get(size_of::<u64>()..)) {
                (Some(length), _) if length > LONGEST_REQUEST => {
                    self.fixture.settle();
                    assert!(client.reply().0.is_err());
                    return self.reconnect(index);
                }
                (Some(length), Some(body)) if body.len() as u64 == length => {
                    let request = Request::from_message(body).ok();
                    client.partial.clear();
                    self.fixture.settle();
                    self.check_answer(index, request);
                    self.review();
                }
                _ => {}
            }
        }
    }

    fn check_answer(&mut self, client: usize, request: Option<Request>) {
        let client = &mut self.clients[client];
        let mut owner = None;
        let descriptors = match (request, client.state) {
            (Some(Request::Join(join_request)), PeerState::Idle)
                if join_request.demand.check().is_ok() =>
            {
                client.state = PeerState::Waiting(join_request);
                return;
            }
            (Some(Request::Status), _) | (Some(Request::Pin(_)), PeerState::Holding(_)) => Some(0),
            (Some(Request::Leave), PeerState::Waiting(_) | PeerState::Holding(_)) => {
                if let PeerState::Holding(partition) = client.state {
                    self.is_held[partition] = false;
                }
                client.state = PeerState::Idle;
                Some(0)
            }
            (
                Some(Request::Pages {
                    arena: 0,
                    first,
                    count: count @ 1..=MAX_DESCRIPTORS,
                }),
                PeerState::Holding(partition),
            ) if first <= PAGES - count => {
                self.mapped[partition] = self.mapped[partition].max(first + count);
                owner = Some(partition);
                Some(count)
            }
            _ => None,
        };
        let (reply, pages) = client.reply();
        assert_eq!(
            reply.is_ok().then_some(pages.len()),
            descriptors,
            "{reply:?}"
        );
        assert_eq!(self.fixture.backend.exported.take(), owner);
    }

    /// Checks what the manager has done by itself: its wipes, and its grants to waiting clients.
    fn review(&mut self) {
        self.fixture.settle();
        for (partition, pages) in self.fixture.backend.wipes.drain(..) {
            assert!(!self.is_held[partition]);
            assert_eq!(pages, std::mem::take(&mut self.mapped[partition]));
        }
        for client in self
            .clients
            .iter_mut()
            .filter(|it| it.channel.is_readable())
        {
            let PeerState::Waiting(join_request) = client.state else {
                panic!("a client was dropped, or got a reply too many");
            };
            client.state = client.reply().0.map_or(PeerState::Idle, |terms| {
                let partition = LeaseTerms::deserialize(terms)
                    .unwrap()
                    .assignment
                    .lease
                    .partition;
                assert!(
                    join_request
                        .partition
                        .is_none_or(|wanted| wanted == partition)
                );
                assert!(!std::mem::replace(&mut self.is_held[partition], true));
                assert_eq!(self.mapped[partition], 0);
                PeerState::Holding(partition)
            });
        }
        let partitions = self.fixture.manager.status().partitions;
        let held = partitions.iter().map(|it| it.state == PartitionState::Held);
        assert_eq!(Vec::from_iter(held), self.is_held);
        assert_eq!(self.fixture.backend.rebuilds, 0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_clients_do_the_rules_hold(script in prop::collection::vec(any::<u8>(), 0..1600)) {
            super::fuzz_server(&script);
        }
    }
}
