//! Plays any bytes as the doings of several clients, and checks each answer against a model.

use std::io::Write;
use std::os::unix::net::UnixStream;

use serde::Deserialize;

use super::office::{Office, PAGES, frame};
use super::*;
use crate::PartitionState;

/// The first belongs to a bystander, which nothing that the others do may touch.
const PARTITIONS: usize = 3;
const CLIENTS: usize = 4;
const NUMBERS: [usize; 12] = [0, 0, 0, 1, 2, 3, 72, 128, 129, PAGES, 1 << 43, usize::MAX];

/// Panics if the server does, or if it breaks a rule.
pub fn drill(script: &[u8]) {
    let mut office = Office::new(PARTITIONS);
    let bystander = office.join(0);
    let mut drill = Drill {
        clients: std::array::from_fn(|_| Client::new(&office)),
        is_held: std::array::from_fn(|partition| partition == 0),
        mapped: [0; PARTITIONS],
        office,
    };
    let mut script = Script(script);
    while !script.0.is_empty() {
        drill.act(&mut script);
        drill.review();
    }
    let left = drill.office.ask(&bystander, Request::Leave);
    assert_eq!(left, Some(Ok(Value::Null)));
}

/// It goes on with zeros after its end.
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
            1 => Request::Uncolored,
            2 => Request::Leave,
            3..=5 => Request::Join(Wish {
                partition: (self.below(2) == 1).then(|| self.number()),
                wait: self.below(2) == 1,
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
        let mut body = self.request().seal().to_string().into_bytes();
        let start = self.below(body.len());
        let end = start + self.below(body.len() - start + 1);
        body.splice(start..end, self.bytes().iter().copied());
        body
    }
}

struct Client {
    stream: UnixStream,
    channel: Channel,
    /// What it has sent of its next message.
    begun: Vec<u8>,
    standing: Standing,
}

impl Client {
    fn new(office: &Office) -> Self {
        let (stream, channel) = office.connect_raw();
        Self {
            stream,
            channel,
            begun: Vec::new(),
            standing: Standing::Idle,
        }
    }

    fn reply(&self) -> (Reply<Value>, Vec<OwnedFd>) {
        assert!(self.channel.has_news(), "a request got no reply");
        self.channel.receive().unwrap()
    }

    /// The length that its next message claims.
    fn length(&self) -> Option<u64> {
        self.begun.first_chunk().copied().map(u64::from_le_bytes)
    }
}

struct Drill {
    office: Office,
    clients: [Client; CLIENTS],
    is_held: [bool; PARTITIONS],
    /// By partition, how many pages have gone out since it was wiped.
    mapped: [usize; PARTITIONS],
}

impl Drill {
    fn act(&mut self, script: &mut Script<'_>) {
        let client = script.below(CLIENTS);
        match script.below(32) {
            0..=19 => {
                let body = script.request().seal().to_string();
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
            30 => self.office.notes.lingers ^= true,
            _ => match script.below(8) {
                0 => self.office.desk.close(),
                _ => self.office.notes.fails ^= true,
            },
        }
    }

    fn reconnect(&mut self, client: usize) {
        // A child that another test is starting may have a copy, so closing would not do.
        self.clients[client].channel.hang_up();
        self.clients[client] = Client::new(&self.office);
    }

    fn kill_holder(&mut self, partition: usize) {
        let Some(holding) = self.office.desk.ledger.holding(partition) else {
            return;
        };
        holding.process.start += 1;
        self.is_held[partition] = false;
        self.office.settle();
        for client in 0..CLIENTS {
            if self.clients[client].standing == Standing::Holding(partition) {
                assert!(self.clients[client].channel.has_news());
                self.reconnect(client);
            }
        }
    }

    /// Stops at the end of each message, for its answer.
    fn send(&mut self, index: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let client = &mut self.clients[index];
            let end = size_of::<u64>() + client.length().unwrap_or(0) as usize;
            let count = bytes.len().min(end - client.begun.len());
            let piece = bytes.split_off(..count).unwrap();
            client.stream.write_all(piece).unwrap();
            client.begun.extend(piece);
            match (client.length(), client.begun.get(size_of::<u64>()..)) {
                (Some(length), _) if length > LONGEST_REQUEST => {
                    self.office.settle();
                    assert!(client.reply().0.is_err());
                    return self.reconnect(index);
                }
                (Some(length), Some(body)) if body.len() as u64 == length => {
                    let request = Request::open(body).ok();
                    client.begun.clear();
                    self.office.settle();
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
        let descriptors = match (request, client.standing) {
            (Some(Request::Join(wish)), Standing::Idle) => {
                client.standing = Standing::Waiting(wish);
                return;
            }
            (Some(Request::Status), _) | (Some(Request::Uncolored), Standing::Holding(_)) => {
                Some(0)
            }
            (Some(Request::Leave), Standing::Waiting(_) | Standing::Holding(_)) => {
                if let Standing::Holding(partition) = client.standing {
                    self.is_held[partition] = false;
                }
                client.standing = Standing::Idle;
                Some(0)
            }
            (
                Some(Request::Pages {
                    arena: 0,
                    first,
                    count: count @ 1..=MAX_DESCRIPTORS,
                }),
                Standing::Holding(partition),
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
        assert_eq!(self.office.notes.exported.take(), owner);
    }

    /// Checks what the desk has done unasked: its wipes, and its answers to those who wait.
    fn review(&mut self) {
        self.office.settle();
        for (partition, pages) in self.office.notes.wipes.drain(..) {
            assert!(!self.is_held[partition]);
            assert_eq!(pages, std::mem::take(&mut self.mapped[partition]));
        }
        for client in self.clients.iter_mut().filter(|it| it.channel.has_news()) {
            let Standing::Waiting(wish) = client.standing else {
                panic!("a client was dropped, or got a reply too many");
            };
            client.standing = client.reply().0.map_or(Standing::Idle, |terms| {
                let partition = Terms::deserialize(terms).unwrap().lease.partition;
                assert!(wish.partition.is_none_or(|wanted| wanted == partition));
                assert!(!std::mem::replace(&mut self.is_held[partition], true));
                assert_eq!(self.mapped[partition], 0);
                Standing::Holding(partition)
            });
        }
        let partitions = self.office.desk.status().partitions;
        let held = partitions.iter().map(|it| it.state == PartitionState::Held);
        assert_eq!(Vec::from_iter(held), self.is_held);
        assert_eq!(self.office.notes.rebuilds, 0);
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
            super::drill(&script);
        }
    }
}
