//! The desk over real sockets and processes, with a facility that only takes notes.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::*;
use crate::{Lease, PartitionState, PartitionState::*};

const PAGES: usize = 200;
const ANY: Wish = Wish {
    partition: None,
    wait: false,
};
const PATIENT: Wish = Wish { wait: true, ..ANY };

#[derive(Default)]
struct Notes {
    wipes: Vec<(usize, usize)>,
    rebuilds: usize,
    lingers: bool,
    fails: bool,
}

impl Facility for Notes {
    fn export(&self, _: usize, _: usize, pages: Range<usize>) -> Result<Vec<OwnedFd>> {
        ensure!(pages.end <= PAGES, "no such pages");
        pages.map(|_| Ok(File::open("/dev/null")?.into())).collect()
    }

    fn is_on_card(&self, _: u32) -> Result<bool> {
        Ok(self.lingers)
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

struct Office {
    desk: Desk,
    notes: Notes,
    folder: TempDir,
}

impl Office {
    fn new(partitions: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = Socket::bind(Some(&folder.path().join("socket"))).unwrap();
        let terms = (0..partitions).map(|partition| Terms {
            lease: Lease {
                partition,
                ..Lease::default()
            },
            ..Terms::default()
        });
        let patience = Duration::from_secs(600);
        Self {
            desk: Desk::new(socket, Status::default(), terms.collect(), patience),
            notes: Notes::default(),
            folder,
        }
    }

    fn settle(&mut self) {
        for _ in 0..3 {
            self.desk.step(&mut self.notes, Duration::ZERO).unwrap();
        }
    }

    fn stream(&self) -> UnixStream {
        UnixStream::connect(self.folder.path().join("socket")).unwrap()
    }

    fn connect(&self) -> Channel {
        Channel::new(self.stream(), None).unwrap()
    }

    /// The reply that is waiting, if there is one.
    fn reply(&mut self, client: &Channel) -> Option<Reply<Value>> {
        self.settle();
        client.has_news().then(|| client.receive().unwrap().0)
    }

    fn ask(&mut self, client: &Channel, request: Request) -> Option<Reply<Value>> {
        client.send(&request.seal(), &[]).unwrap();
        self.reply(client)
    }

    fn refusal(&mut self, client: &Channel, request: Request) -> String {
        self.ask(client, request).unwrap().unwrap_err()
    }

    fn join(&mut self, expected: usize) -> Channel {
        let client = self.connect();
        let terms = self.ask(&client, Request::Join(ANY)).unwrap().unwrap();
        assert_eq!(terms["lease"]["partition"], expected);
        client
    }

    /// Makes another process the holder.
    fn hand_over(&mut self, partition: usize) -> Child {
        let child = Command::new("sleep").arg("600").spawn().unwrap();
        self.desk.ledger.holding(partition).unwrap().process = Process::find(child.id()).unwrap();
        child
    }

    fn states(&mut self) -> Vec<PartitionState> {
        self.settle();
        let partitions = self.desk.status().partitions;
        partitions.iter().map(|it| it.state).collect()
    }
}

fn pages(first: usize, count: usize) -> Request {
    Request::Pages {
        arena: 0,
        first,
        count,
    }
}

fn kill(mut child: Child) {
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn a_partition_has_one_holder_and_is_wiped_as_far_as_it_was_mapped() {
    let mut office = Office::new(2);
    let (_first, second, third) = (office.join(0), office.join(1), office.connect());
    let refusal = office.refusal(&third, Request::Join(ANY));
    let held = format!("is held by process {}", std::process::id());
    assert_eq!(refusal.matches(&held).count(), 2, "{refusal}");

    for request in [pages(100, 30), pages(0, 5), Request::Leave] {
        assert_eq!(office.ask(&second, request), Some(Ok(Value::Null)));
    }
    assert_eq!(office.notes.wipes, [(1, 130)]);
    assert_eq!(office.states(), [Held, Free]);
    assert_eq!(
        office.refusal(&second, pages(0, 1)),
        "the client holds no lease"
    );
    office.join(1);
    assert_eq!(office.desk.status().partitions[1].leases, 2);
}

#[test]
fn those_who_wait_are_served_in_order_unless_they_have_gone() {
    let mut office = Office::new(1);
    let holder = office.join(0);
    let [gone, early, late] = [(); 3].map(|()| office.connect());
    for client in [&gone, &early, &late] {
        assert_eq!(office.ask(client, Request::Join(PATIENT)), None);
    }
    gone.hang_up();
    office.ask(&holder, Request::Leave);
    assert!(office.reply(&early).unwrap().is_ok());
    assert_eq!(office.reply(&late), None);

    office.desk.close();
    assert_eq!(
        office.reply(&late),
        Some(Err("the server is stopping".into()))
    );
    assert!(!office.desk.is_quiet());
    office.ask(&early, Request::Leave);
    assert!(office.desk.is_quiet());
}

#[test]
fn one_who_gives_up_waiting_is_granted_nothing() {
    let mut office = Office::new(1);
    let (holder, waiter) = (office.join(0), office.connect());
    assert_eq!(office.ask(&waiter, Request::Join(PATIENT)), None);
    assert_eq!(office.ask(&waiter, Request::Leave), Some(Ok(Value::Null)));
    office.ask(&holder, Request::Leave);
    assert_eq!(office.states(), [Free]);
}

#[test]
fn a_lease_outlives_its_connection_and_its_dead_holders_work() {
    let mut office = Office::new(1);
    let connection = office.join(0);
    let holder = office.hand_over(0);
    connection.hang_up();
    assert_eq!(office.states(), [Held]);

    office.notes.lingers = true;
    kill(holder);
    assert_eq!(
        (office.states(), office.notes.wipes.len()),
        (vec![Returning], 0)
    );
    let next = office.connect();
    assert_eq!(office.ask(&next, Request::Join(ANY)), None);

    office.notes.lingers = false;
    assert!(office.reply(&next).unwrap().is_ok());
    assert_eq!(office.notes.wipes, [(0, 0)]);
}

#[test]
fn a_dead_holders_connection_cannot_end_the_next_lease() {
    let mut office = Office::new(1);
    let inherited = office.join(0);
    kill(office.hand_over(0));
    let _next = office.join(0);
    _ = inherited.send(&Request::Leave.seal(), &[]);
    assert_eq!(office.states(), [Held]);
}

#[test]
fn a_broken_partition_is_made_anew_only_when_no_lease_is_held() {
    let mut office = Office::new(3);
    let (neighbor, faulty, _stuck) = (office.join(0), office.join(1), office.join(2));
    office.notes.fails = true;
    office.ask(&faulty, Request::Leave);
    (office.notes.lingers, office.desk.patience) = (true, Duration::ZERO);
    kill(office.hand_over(2));
    assert_eq!(
        (office.states(), office.notes.rebuilds),
        (vec![Held, Broken, Broken], 0)
    );
    let refusal = office.refusal(&faulty, Request::Join(ANY));
    assert!(
        refusal.contains("1 is broken: it cannot be wiped: a fault"),
        "{refusal}"
    );
    assert!(
        refusal.ends_with("has ended, but MPS still lists it"),
        "{refusal}"
    );

    office.ask(&neighbor, Request::Leave);
    assert_eq!((office.states(), office.notes.rebuilds), (vec![Free; 3], 1));
}

#[test]
fn bad_requests_are_refused_and_change_nothing() {
    let mut office = Office::new(2);
    let (holder, other) = (office.join(0), office.connect());
    let far = Wish {
        partition: Some(2),
        ..PATIENT
    };
    for (client, request, cause) in [
        (
            &other,
            Request::Join(far),
            "there is no partition 2, only 0 to 1",
        ),
        (&other, Request::Leave, "the client holds no lease"),
        (&holder, Request::Join(ANY), "the client has joined already"),
        (&holder, pages(0, 129), "too many pages for one message"),
        (&holder, pages(usize::MAX, 2), "no such pages"),
    ] {
        assert_eq!(office.refusal(client, request), cause);
    }
    for (message, cause) in [
        (
            json!({"version": 2, "request": "new"}),
            "the client speaks version 2",
        ),
        (
            json!({"version": 1, "request": "new"}),
            "unknown variant `new`",
        ),
        (json!(7), "the request is malformed"),
    ] {
        other.send(&message, &[]).unwrap();
        let refusal = office.reply(&other).unwrap().unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    for bytes in [
        &[0xFF; 8][..],
        b"\x02\0\0\0\0\0\0\0{]",
        b"GET / HTTP/1.1\r\n",
    ] {
        let mut stream = office.stream();
        stream.write_all(bytes).unwrap();
        office.settle();
        assert_eq!(office.desk.visitors.len(), 2);
    }
    assert_eq!(office.states(), [Held, Free]);
    assert_eq!(office.desk.ledger.holding(0).unwrap().pages, 0);
}

/// Released clients send these very bytes, and read these fields.
#[test]
fn version_1_of_the_protocol_stays_as_it_is() {
    let mut office = Office::new(1);
    let mut stream = office.stream();
    let client = Channel::new(stream.try_clone().unwrap(), None).unwrap();
    let mut ask = |request: &str| {
        let body = format!(r#"{{"version":1,"request":{request}}}"#);
        let length = (body.len() as u64).to_le_bytes();
        stream
            .write_all(&[&length, body.as_bytes()].concat())
            .unwrap();
        office.settle();
        let (reply, descriptors) = client.receive::<Value>().unwrap();
        (reply, descriptors.len())
    };
    let lease = json!({
        "partition": 0, "sm_count": 0, "sms": [], "colors": [],
        "colored_bytes": 0, "ordinary_bytes": 0, "architecture": 0,
    });
    let terms = json!({
        "lease": lease, "gpu_uuid": "", "mps_directory": null,
        "groups": null, "arena_masks": null, "own_ptx": "",
    });
    let done = json!({"Ok": null});
    assert_eq!(
        ask(r#"{"join":{"partition":0,"wait":false}}"#),
        (json!({"Ok": terms}), 0)
    );
    assert_eq!(
        ask(r#"{"pages":{"arena":0,"first":0,"count":3}}"#),
        (done.clone(), 3)
    );
    assert_eq!(ask(r#""uncolored""#), (done.clone(), 0));
    let partition = &ask(r#""status""#).0["Ok"]["partitions"][0];
    assert_eq!(
        (&partition["state"], &partition["leases"]),
        (&json!("held"), &json!(1))
    );
    let holder = &partition["holder"];
    assert_eq!(
        (&holder["mapped_bytes"], &holder["uncolored"]),
        (&json!(6 << 20), &json!(true))
    );
    assert_eq!(ask(r#""leave""#), (done, 0));
    assert_eq!(
        ask(r#""leave""#).0,
        json!({"Err": "the client holds no lease"})
    );
}
