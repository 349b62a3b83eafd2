//! The desk's rules, each with real sockets and processes.

use std::io::Write;
use std::process::{Child, Command};

use super::office::{ANY, Office, frame};
use super::*;
use crate::{PartitionState, PartitionState::*};

const PATIENT: Wish = Wish { wait: true, ..ANY };

impl Office {
    fn refusal(&mut self, client: &Channel, request: Request) -> String {
        self.ask(client, request).unwrap().unwrap_err()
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
    assert_eq!(
        office.refusal(&waiter, Request::Join(ANY)),
        "the client is waiting for a partition already"
    );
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
        (
            &holder,
            pages(0, 129),
            "a message holds 1 to 128 pages, not 129",
        ),
        (
            &holder,
            pages(200, 0),
            "a message holds 1 to 128 pages, not 0",
        ),
        (&holder, pages(usize::MAX, 2), "no such pages"),
    ] {
        assert_eq!(office.refusal(client, request), cause);
    }
    assert_eq!(office.states(), [Held, Free]);
    assert_eq!(office.desk.ledger.holding(0).unwrap().pages, 0);
}

#[test]
fn a_malformed_request_or_another_version_is_refused_by_name_and_the_lease_goes_on() {
    let mut office = Office::new(1);
    let (mut stream, holder) = office.connect_raw();
    assert!(office.ask(&holder, Request::Join(ANY)).unwrap().is_ok());
    let deep = "[".repeat(4096);
    for (body, cause) in [
        (
            r#"{"version":2,"request":"leave"}"#,
            "speaks version 2 of the protocol, and this server 1",
        ),
        (r#"{"version":2,"call":7}"#, "speaks version 2"),
        (
            r#"{"version":4294967297,"request":"leave"}"#,
            "speaks version 4294967297",
        ),
        (
            r#"{"version":"1","request":"leave"}"#,
            r#"speaks version "1""#,
        ),
        (r#"{"request":"leave"}"#, "it has no `version`"),
        (r#"[1,"leave"]"#, "it has no `version`"),
        (r#"{"version":1}"#, "it has no `request`"),
        (r#"{"version":1,"request":"new"}"#, "unknown variant `new`"),
        (
            r#"{"version":1,"request":{"join":{"partition":-1,"wait":true}}}"#,
            "-1",
        ),
        ("{]", "the request is malformed"),
        ("", "the request is malformed"),
        (&deep, "recursion limit"),
    ] {
        stream.write_all(&frame(body.as_bytes())).unwrap();
        let refusal = office.reply(&holder).unwrap().unwrap_err();
        assert!(refusal.contains(cause), "{body}: {refusal}");
    }
    assert_eq!(office.ask(&holder, Request::Leave), Some(Ok(Value::Null)));
}

#[test]
fn a_request_that_is_too_long_is_refused_and_ends_its_connection() {
    let mut office = Office::new(1);
    for header in [4097_u64.to_le_bytes(), [0xFF; 8], *b"GET / HT"] {
        let (mut stream, client) = office.connect_raw();
        stream.write_all(&header).unwrap();
        let length = u64::from_le_bytes(header);
        let refusal = format!("a request has at most 4096 bytes, not {length}");
        assert_eq!(office.reply(&client), Some(Err(refusal)));
        assert!(office.desk.visitors.is_empty());
    }
}

#[test]
fn a_client_that_stalls_within_a_request_or_reads_no_replies_holds_up_no_other() {
    let mut office = Office::new(1);
    let ((mut stream, slow), other) = (office.connect_raw(), office.connect());
    let status = frame(Request::Status.seal().to_string().as_bytes());
    for byte in &status {
        assert_eq!(office.reply(&slow), None);
        stream.write_all(&[*byte]).unwrap();
        assert!(office.ask(&other, Request::Status).unwrap().is_ok());
    }
    assert!(office.reply(&slow).unwrap().is_ok());

    while stream.write_all(&status.repeat(100)).is_ok() {
        assert!(office.ask(&other, Request::Status).unwrap().is_ok());
    }
    assert_eq!(office.desk.visitors.len(), 1);
}

#[test]
fn one_connection_too_many_is_refused() {
    let mut office = Office::new(1);
    let _holder = office.join(0);
    // Copies of one end take half the descriptors that real connections would.
    for _ in 2..MOST_CONNECTIONS {
        let copy = Visitor {
            channel: office.desk.visitors[0].channel.try_clone().unwrap(),
            begun: Vec::new(),
            process: None,
            standing: Standing::Idle,
        };
        office.desk.visitors.push(copy);
    }
    let (last, surplus) = (office.connect(), office.connect());
    assert!(office.ask(&last, Request::Status).unwrap().is_ok());
    let refusal = "the server already has 256 connections";
    assert_eq!(office.reply(&surplus), Some(Err(refusal.into())));
}

/// Released clients send these very bytes, and read these fields.
#[test]
fn version_1_of_the_protocol_stays_as_it_is() {
    let mut office = Office::new(1);
    let (mut stream, client) = office.connect_raw();
    let mut ask = |request: &str| {
        let body = format!(r#"{{"version":1,"request":{request}}}"#);
        stream.write_all(&frame(body.as_bytes())).unwrap();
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
