//! The lease manager's rules, tested with real sockets and processes.

use std::io::Write;
use std::process::{Child, Command};

use super::fixture::{ANY, Fixture, frame};
use super::*;
use crate::linux::protocol::{JoinRequest, Order, Report, StatedDemand};
use crate::{PartitionState, PartitionState::*};

const WAITING: JoinRequest = JoinRequest { wait: true, ..ANY };

impl Fixture {
    fn refusal(&mut self, client: &Channel, request: Request) -> String {
        self.ask(client, request).unwrap().unwrap_err()
    }

    /// Makes another process the holder.
    fn hand_over(&mut self, partition: usize) -> Child {
        let child = Command::new("sleep").arg("600").spawn().unwrap();
        self.manager.table.holding(partition).unwrap().process = Process::find(child.id()).unwrap();
        child
    }

    fn states(&mut self) -> Vec<PartitionState> {
        self.settle();
        let partitions = self.manager.status().partitions;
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
    let mut fixture = Fixture::new(2);
    let (_first, second, third) = (fixture.join(0), fixture.join(1), fixture.connect());
    let refusal = fixture.refusal(&third, Request::Join(ANY));
    let held = format!("is held by process {}", std::process::id());
    assert_eq!(refusal.matches(&held).count(), 2, "{refusal}");

    for request in [pages(100, 30), pages(0, 5), Request::Leave] {
        assert_eq!(fixture.ask(&second, request), Some(Ok(Value::Null)));
    }
    assert_eq!(fixture.backend.wipes, [(1, 130)]);
    assert_eq!(fixture.states(), [Held, Free]);
    assert_eq!(
        fixture.refusal(&second, pages(0, 1)),
        "the client holds no lease"
    );
    fixture.join(1);
    assert_eq!(fixture.manager.status().partitions[1].leases, 2);
}

#[test]
fn those_who_wait_are_served_in_order_unless_they_have_gone() {
    let mut fixture = Fixture::new(1);
    let holder = fixture.join(0);
    let [gone, early, late] = [(); 3].map(|()| fixture.connect());
    for client in [&gone, &early, &late] {
        assert_eq!(fixture.ask(client, Request::Join(WAITING)), None);
    }
    gone.hang_up();
    fixture.ask(&holder, Request::Leave);
    assert!(fixture.reply(&early).unwrap().is_ok());
    assert_eq!(fixture.reply(&late), None);

    fixture.manager.close();
    assert_eq!(
        fixture.reply(&late),
        Some(Err("the server is stopping".into()))
    );
    assert!(!fixture.manager.is_quiet());
    fixture.ask(&early, Request::Leave);
    assert!(fixture.manager.is_quiet());
}

#[test]
fn one_who_gives_up_waiting_is_granted_nothing() {
    let mut fixture = Fixture::new(1);
    let (holder, waiter) = (fixture.join(0), fixture.connect());
    assert_eq!(fixture.ask(&waiter, Request::Join(WAITING)), None);
    assert_eq!(
        fixture.refusal(&waiter, Request::Join(ANY)),
        "the client is waiting for a partition already"
    );
    assert_eq!(fixture.ask(&waiter, Request::Leave), Some(Ok(Value::Null)));
    fixture.ask(&holder, Request::Leave);
    assert_eq!(fixture.states(), [Free]);
}

#[test]
fn a_lease_outlives_its_connection_and_its_dead_holders_work() {
    let mut fixture = Fixture::new(1);
    let connection = fixture.join(0);
    let holder = fixture.hand_over(0);
    connection.hang_up();
    assert_eq!(fixture.states(), [Held]);

    fixture.backend.is_on_card = true;
    kill(holder);
    assert_eq!(
        (fixture.states(), fixture.backend.wipes.len()),
        (vec![Returning], 0)
    );
    let next = fixture.connect();
    assert_eq!(fixture.ask(&next, Request::Join(ANY)), None);

    fixture.backend.is_on_card = false;
    assert!(fixture.reply(&next).unwrap().is_ok());
    assert_eq!(fixture.backend.wipes, [(0, 0)]);
}

#[test]
fn a_dead_holders_connection_cannot_end_the_next_lease() {
    let mut fixture = Fixture::new(1);
    let inherited = fixture.join(0);
    kill(fixture.hand_over(0));
    let _next = fixture.join(0);
    _ = inherited.send(&Request::Leave.to_message(), &[]);
    assert_eq!(fixture.states(), [Held]);
}

#[test]
fn a_broken_partition_is_made_anew_only_when_no_lease_is_held() {
    let mut fixture = Fixture::new(3);
    let (neighbor, faulty, _stuck) = (fixture.join(0), fixture.join(1), fixture.join(2));
    fixture.backend.fails = true;
    fixture.ask(&faulty, Request::Leave);
    (fixture.backend.is_on_card, fixture.manager.drain_timeout) = (true, Duration::ZERO);
    kill(fixture.hand_over(2));
    assert_eq!(
        (fixture.states(), fixture.backend.rebuilds),
        (vec![Held, Broken, Broken], 0)
    );
    let refusal = fixture.refusal(&faulty, Request::Join(ANY));
    assert!(
        refusal.contains("1 is broken: it cannot be wiped: a fault"),
        "{refusal}"
    );
    assert!(
        refusal.ends_with("has ended, but MPS still lists it"),
        "{refusal}"
    );

    fixture.ask(&neighbor, Request::Leave);
    assert_eq!(
        (fixture.states(), fixture.backend.rebuilds),
        (vec![Free; 3], 1)
    );
}

#[test]
fn bad_requests_are_refused_and_change_nothing() {
    let mut fixture = Fixture::new(2);
    let (holder, other) = (fixture.join(0), fixture.connect());
    let far = JoinRequest {
        partition: Some(2),
        ..WAITING
    };
    let weightless = JoinRequest {
        demand: StatedDemand {
            weight: Some(0),
            ..ANY.demand
        },
        ..ANY
    };
    for (client, request, cause) in [
        (
            &other,
            Request::Join(weightless),
            "a weight is from 1 to 255",
        ),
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
        assert_eq!(fixture.refusal(client, request), cause);
    }
    assert_eq!(fixture.states(), [Held, Free]);
    assert_eq!(fixture.manager.table.holding(0).unwrap().pages, 0);
}

#[test]
fn a_malformed_request_or_another_version_is_refused_by_name_and_the_lease_goes_on() {
    let mut fixture = Fixture::new(1);
    let (mut stream, holder) = fixture.connect_raw();
    assert!(fixture.ask(&holder, Request::Join(ANY)).unwrap().is_ok());
    let deep = "[".repeat(4096);
    for (body, cause) in [
        (
            r#"{"version":1,"request":"leave"}"#,
            "speaks version 1 of the protocol, and this server 4; build the client library from",
        ),
        (r#"{"version":5,"call":7}"#, "speaks version 5"),
        (
            r#"{"version":4294967298,"request":"leave"}"#,
            "speaks version 4294967298",
        ),
        (
            r#"{"version":"2","request":"leave"}"#,
            r#"speaks version "2""#,
        ),
        (r#"{"request":"leave"}"#, "it has no `version`"),
        (r#"[1,"leave"]"#, "it has no `version`"),
        (r#"{"version":4}"#, "it has no `request`"),
        (r#"{"version":4,"request":"new"}"#, "unknown variant `new`"),
        (
            r#"{"version":4,"request":{"join":{"partition":-1,"wait":true}}}"#,
            "-1",
        ),
        ("{]", "the request is malformed"),
        ("", "the request is malformed"),
        (&deep, "recursion limit"),
    ] {
        stream.write_all(&frame(body.as_bytes())).unwrap();
        let refusal = fixture.reply(&holder).unwrap().unwrap_err();
        assert!(refusal.contains(cause), "{body}: {refusal}");
    }
    assert_eq!(fixture.ask(&holder, Request::Leave), Some(Ok(Value::Null)));
}

#[test]
fn a_request_that_is_too_long_is_refused_and_ends_its_connection() {
    let mut fixture = Fixture::new(1);
    for header in [4097_u64.to_le_bytes(), [0xFF; 8], *b"GET / HT"] {
        let (mut stream, client) = fixture.connect_raw();
        stream.write_all(&header).unwrap();
        let length = u64::from_le_bytes(header);
        let refusal = format!("a request has at most 4096 bytes, not {length}");
        assert_eq!(fixture.reply(&client), Some(Err(refusal)));
        assert!(fixture.manager.peers.is_empty());
    }
}

#[test]
fn a_client_that_stalls_within_a_request_or_reads_no_replies_holds_up_no_other() {
    let mut fixture = Fixture::new(1);
    let ((mut stream, slow), other) = (fixture.connect_raw(), fixture.connect());
    let status = frame(Request::Status.to_message().to_string().as_bytes());
    for byte in &status {
        assert_eq!(fixture.reply(&slow), None);
        stream.write_all(&[*byte]).unwrap();
        assert!(fixture.ask(&other, Request::Status).unwrap().is_ok());
    }
    assert!(fixture.reply(&slow).unwrap().is_ok());

    while stream.write_all(&status.repeat(100)).is_ok() {
        assert!(fixture.ask(&other, Request::Status).unwrap().is_ok());
    }
    assert_eq!(fixture.manager.peers.len(), 1);
}

#[test]
fn one_connection_too_many_is_refused() {
    let mut fixture = Fixture::new(1);
    let _holder = fixture.join(0);
    // Copies of one end take half the descriptors that real connections would.
    for _ in 2..MOST_CONNECTIONS {
        let copy = fixture.manager.peers[0].channel.try_clone().unwrap();
        fixture.manager.peers.push(Peer::new(copy, None));
    }
    let (last, surplus) = (fixture.connect(), fixture.connect());
    assert!(fixture.ask(&last, Request::Status).unwrap().is_ok());
    let refusal = "the server already has 256 connections";
    assert_eq!(fixture.reply(&surplus), Some(Err(refusal.into())));
}

#[test]
fn a_policy_admits_one_client_at_a_time_and_a_move_lasts_until_it_is_answered() {
    let mut fixture = Fixture::new(2);
    fixture.manager.base_status.policy = Some("any".into());
    fixture.manager.terms[0].is_supervised = true;
    let [refused, admitted] = [(); 2].map(|()| fixture.connect());
    for client in [&refused, &admitted] {
        assert_eq!(fixture.ask(client, Request::Join(ANY)), None);
    }
    fixture.manager.admit(Err("no plan".into()));
    assert_eq!(fixture.reply(&refused), Some(Err("no plan".into())));
    assert_eq!(fixture.reply(&admitted), None);
    fixture.manager.admit(Ok(()));
    let (_, mut descriptors) = admitted.receive::<Reply<LeaseTerms>>().unwrap();
    let orders = Channel::new(descriptors.pop().unwrap().into(), None).unwrap();

    let assignment = fixture.manager.terms(0).assignment.clone();
    fixture.manager.assign(assignment.clone(), Order::Move);
    let pin = Request::Pin(PinCause::Variables);
    assert_eq!(
        fixture.ask(&admitted, pin.clone()),
        Some(Ok(json!("later")))
    );
    assert_eq!(fixture.manager.moving_partition(), Some(0));
    orders.send(&Report::default(), &[]).unwrap();
    fixture.settle();
    assert_eq!(fixture.manager.moving_partition(), None);
    fixture.manager.allow_pins(true);
    assert_eq!(fixture.ask(&admitted, pin), Some(Ok(json!("granted"))));

    // One that can no longer answer may still be on its SMs, until its lease ends.
    orders.hang_up();
    fixture.manager.assign(assignment, Order::Move);
    fixture.settle();
    assert_eq!(fixture.manager.moving_partition(), Some(0));
    fixture.ask(&admitted, Request::Leave);
    assert_eq!(fixture.manager.moving_partition(), None);
}

/// A change to these messages needs a new version, since a library may be older than its server.
#[test]
fn the_protocol_is_that_of_its_version_and_status_answers_every_version() {
    let mut fixture = Fixture::new(1);
    let (mut stream, client) = fixture.connect_raw();
    let mut ask = |version: u32, request: &str| {
        let body = format!(r#"{{"version":{version},"request":{request}}}"#);
        stream.write_all(&frame(body.as_bytes())).unwrap();
        fixture.settle();
        let (reply, descriptors) = client.receive::<Value>().unwrap();
        (reply, descriptors.len())
    };
    let lease = json!({
        "partition": 0, "sm_count": 0, "sms": [], "colors": [],
        "colored_bytes": 0, "ordinary_bytes": 0, "architecture": 0,
        "budget_bytes_per_s": null, "paused": false,
    });
    let terms = json!({
        "assignment": {"lease": lease, "sm_limit": null, "arena_masks": null,
            "dram_fraction": 0.0, "has_priority": false, "urgency": null, "checkpoints": null},
        "gpu_uuid": "", "mps_directory": null, "thread_percentage": null, "memory_limit": null,
        "passes": {
            "early_launch": false, "color": false, "budget": false, "throttle": false,
            "persist": false,
        },
        "own_ptx": "", "is_supervised": false, "may_recolor": false,
        "is_below_normal": false, "has_urgency_page": false,
    });
    let done = json!({"Ok": null});
    assert_eq!(
        ask(4, r#"{"join":{"partition":0,"wait":false}}"#),
        (json!({"Ok": terms}), 0)
    );
    assert_eq!(
        ask(4, r#"{"pages":{"arena":0,"first":0,"count":3}}"#),
        (done.clone(), 3)
    );
    assert_eq!(
        ask(4, r#"{"ballast":{"arena":0,"first":3,"count":1}}"#),
        (done.clone(), 1)
    );
    assert_eq!(
        ask(4, r#"{"pin":"other-code"}"#),
        (json!({"Ok": "granted"}), 0)
    );
    let partition = &ask(1, r#""status""#).0["Ok"]["partitions"][0];
    assert_eq!(
        (&partition["state"], &partition["leases"]),
        (&json!("held"), &json!(1))
    );
    let holder = &partition["holder"];
    assert_eq!(
        (&holder["mapped_bytes"], &holder["uncolored"]),
        (&json!(6 << 20), &json!(true))
    );
    assert_eq!(ask(4, r#""leave""#), (done, 0));
    assert_eq!(
        ask(4, r#""leave""#).0,
        json!({"Err": "the client holds no lease"})
    );
}
