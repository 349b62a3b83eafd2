//! What becomes of a partition, whatever becomes of its client or its server.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use fgpu_cuda::PartitionState::{Broken, Free, Held, Returning};
use rustix::process::{Pid, Signal, kill_process};

use crate::host::Host;
use crate::machine::{Machine, assert_fails, eventually, side_by_side, succeeded};

const SMALL: &str = "--memory 16MiB";

#[test]
fn clients_compute_under_both_mechanisms_and_status_shows_what_they_hold() {
    let host = Host::new(Some(""));
    let server = host.serve("--shares 2,1,1 --memory 24MiB");
    let mode = fs::metadata(host.path("socket")).unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o600);
    let holder = host.paused("join-at 1 work graph current pause misuse leave");
    let table = succeeded(host.fgpu("status").output().unwrap());
    let table = (table.replace(&format!("{} (client)", holder.id()), "PID (client)"))
        .replace(&format!("process {}", server.process.id()), "process PID");
    let without_time = |line: &str| line.split(", for ").next().unwrap().to_owned() + "\n";
    insta::assert_snapshot!(String::from_iter(table.lines().map(without_time)));
    assert_fails(
        &mut host.client("join-at 1"),
        1,
        "partition 1 is held by process",
    );
    succeeded(holder.wait_with_output().unwrap());
    host.run("join work graph misuse leave join-at 0 work");
    server.stop();

    let server = host.serve("--mechanism sm");
    host.run("join work graph leave");
    assert!(server.status().partitions[0].lease.colors.is_empty());
    server.stop();
    assert_eq!(host.machine.is_clean(&[]), Ok(()));
}

#[test]
fn the_default_room_fits_the_limit_of_mps_beside_other_code_and_shared_pages_double_it() {
    let [private, shared] = ["", "--shared-pages"].map(|options| {
        let host = Host::new(Some("SharesGreenContexts"));
        let server = host.serve(options);
        let neighbor = host.paused("join work pause graph leave");
        host.run("join work current grow leave");
        succeeded(neighbor.wait_with_output().unwrap());
        let room = server.status().partitions[0].lease.colored_bytes;
        server.stop();
        room
    });
    assert_eq!([private, shared], [172 << 20, 344 << 20]);
}

#[test]
fn threads_share_a_client_beside_other_code() {
    let host = Host::new(Some("SharesGreenContexts"));
    let server = host.serve(SMALL);
    host.run("pairs 5000 join work current threads current-elsewhere let-go leave");
    server.stop();
}

#[test]
fn threads_share_a_client_and_take_turns_with_its_context() {
    let host = Host::new(Some(""));
    let server = host.serve(SMALL);
    host.run("pairs 5000 join work graph threads let-go leave");
    host.run("pairs 5000 join work fail-to-join fork capture grow let-go end-graph leave");
    server.stop();
}

#[test]
fn a_pascals_clients_get_their_colored_pages_from_another_mps_client() {
    let host = Host::on(Machine::unprobed(), Some("IsPascal"));
    let server = host.serve(SMALL);
    host.run("join work graph leave join-at 0 work");
    assert_eq!(server.status().partitions[0].lease.colors.len(), 2);
    server.stop();
    assert_eq!(host.machine.is_clean(&[]), Ok(()));
}

#[test]
fn a_killed_clients_partition_is_wiped_once_mps_has_let_go_and_nothing_is_probed() {
    let host = Host::new(Some(""));
    let server = host.serve(SMALL);
    let neighbor = host.paused("join work pause graph leave");
    let probes = || host.machine.count("probing");
    let probes_before = probes();

    let mut victim = host.paused("join work queue queue pause");
    let next = host.client("wait work abort").spawn().unwrap();
    fs::write(host.path("lingering"), "").unwrap();
    victim.kill().unwrap();
    server.await_states(&[Held, Returning]);
    fs::remove_file(host.path("lingering")).unwrap();
    let aborted = next.wait_with_output().unwrap();
    assert_eq!(
        (aborted.status.code(), &aborted.stderr[..]),
        (None, &b""[..])
    );
    // The first is still a zombie, and the second's memory was full too.
    host.run("join work vanish");
    victim.wait().unwrap();

    assert!(probes_before > 0 && probes() == probes_before);
    succeeded(neighbor.wait_with_output().unwrap());
    assert_eq!(server.await_states(&[Free, Free]).partitions[1].leases, 3);
    server.stop();
}

#[test]
fn an_exit_without_leaving_waits_for_queued_work() {
    let host = Host::new(Some("SharesGreenContexts"));
    let server = host.serve(SMALL);
    for words in [
        "wait queue queue queue",
        "wait queue queue capture",
        "wait current-elsewhere",
    ] {
        let client = host.client(words).spawn().unwrap();
        let id = Pid::from_child(&client);
        succeeded(client.wait_with_output().unwrap());
        assert_eq!(host.machine.events_of(id).last().unwrap(), "waited for all");
    }
    server.stop();
}

#[test]
fn a_signal_ends_the_wait_for_a_partition() {
    let host = Host::new(Some(""));
    let server = host.serve("--partitions 1 --mechanism sm");
    let holder = host.paused("join pause leave");
    let mut waiter = host.paused("hardy pause wait");
    drop(waiter.stdin.take());
    eventually("it gives up", || {
        kill_process(Pid::from_child(&waiter), Signal::INT).unwrap();
        waiter.try_wait().unwrap()
    });
    let errors = String::from_utf8(waiter.wait_with_output().unwrap().stderr).unwrap();
    assert!(errors.contains("the wait for a partition has"), "{errors}");
    succeeded(holder.wait_with_output().unwrap());
    assert_eq!(server.await_states(&[Free]).partitions[0].leases, 1);
    server.stop();
}

#[test]
fn the_card_is_taken_until_the_clients_of_a_dead_server_have_gone() {
    const TAKEN: &str = "the GPU is taken";
    let host = Host::new(Some(""));
    let mut server = host.serve(SMALL);
    let assert_taken = |words| {
        assert_fails(host.fgpu(words).env("FGPU_TIMEOUT", "50ms"), 1, TAKEN);
    };
    assert_taken("probe");
    let doctor = host.fgpu("doctor").env("FGPU_TIMEOUT", "50ms").output();
    let report = String::from_utf8(doctor.unwrap().stdout).unwrap();
    assert!(report.contains(TAKEN), "{report}");
    fs::write(host.path("lingering"), "").unwrap();
    server.signal(Signal::KILL);
    server.process.wait().unwrap();
    assert_taken("serve");
    fs::remove_file(host.path("lingering")).unwrap();
    eventually("nothing is left", || host.machine.is_clean(&[]).ok());
    host.serve(SMALL).stop();
}

#[test]
fn after_a_fault_the_partitions_are_made_anew_once_the_other_clients_have_left() {
    let host = Host::new(Some("SharesFaults"));
    let server = host.serve(SMALL);
    let neighbor = host.paused("join pause leave");
    let mut faulty = host.client("join work");
    assert_fails(
        faulty.env("STAND_IN_FAULT", "BadAddress"),
        1,
        "ILLEGAL_ADDRESS",
    );
    let fault = &server.await_states(&[Held, Broken]).partitions[1].fault;
    assert!(fault.as_ref().unwrap().starts_with("it cannot be wiped"));
    assert_fails(&mut host.client("join"), 1, "partition 1 is broken");

    let output = neighbor.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("ILLEGAL_ADDRESS"));
    host.run("join work leave");
    assert!(server.log().contains("All partitions were made anew"));
    server.stop();
}

#[test]
fn a_signal_lets_clients_finish_and_a_second_leaves_them_running() {
    let cases = [
        &[Signal::INT][..],
        &[Signal::INT, Signal::TERM],
        &[Signal::KILL],
    ];
    side_by_side(cases, |signals| {
        let host = Host::new(Some(""));
        let mut server = host.serve(SMALL);
        let client = host.paused("join pause work leave");
        server.signal(signals[0]);
        if signals[0] == Signal::INT {
            eventually("it stops", || server.status().stopping.then_some(()));
            assert_fails(&mut host.client("join"), 1, "the server is stopping");
            signals[1..]
                .iter()
                .for_each(|&second| server.signal(second));
        }
        if signals != [Signal::INT] {
            assert!(!server.process.wait().unwrap().success());
            // By then the MPS supervisor has ended all that it would, and that is no client.
            host.machine.await_event("quit");
        }
        succeeded(client.wait_with_output().unwrap());
        assert_eq!(
            server.process.wait().unwrap().success(),
            signals == [Signal::INT]
        );
        eventually("nothing is left", || host.machine.is_clean(&[]).ok());
        assert_fails(&mut host.client("join"), 1, "no server is on");
    });
}

#[test]
fn what_cannot_be_served_or_joined_is_refused_with_its_cause() {
    let host = Host::new(Some(""));
    for (words, status, cause) in [
        ("status", 1, "start `fgpu serve`"),
        (
            "serve --mechanism mps",
            2,
            "or yield with a policy, not mps",
        ),
        ("serve --mechanism sm --memory 1GiB", 2, "sm has none"),
        ("serve --memory 0", 2, "more than 0"),
        ("serve --memory lots", 2, "a size such as"),
        ("serve --shares 1,0", 2, "0 is not in 1..=255"),
        ("serve --partitions 9", 2, "9"),
        ("serve --policy fedback", 2, "feedback"),
        ("serve --set margin=1", 2, "--policy"),
        ("serve --policy deadline --set margn=1", 2, "margin"),
        ("serve --policy deadline --set margin=wide", 2, "`margin`"),
        ("serve --policy manual", 2, "`0` needs an entry in `sms`"),
        ("serve --memory 1GiB", 2, "has room for at most 172.0 MiB"),
        ("serve --socket client", 1, "it is no socket"),
    ] {
        assert_fails(&mut host.fgpu(words), status, cause);
        assert!(!host.path("socket").exists());
    }
    let mut old = host.fgpu("serve");
    assert_fails(
        old.env("STAND_IN_FAULT", "IsOld"),
        2,
        "a driver for CUDA 12.5",
    );
    let without_mps = "cannot run nvidia-cuda-mps-control";
    assert_fails(host.fgpu("serve").env("PATH", "nowhere"), 1, without_mps);

    let server = host.serve("--shares 2,1,1 --memory 8MiB");
    assert_fails(&mut host.fgpu("serve"), 1, "a server is running there");
    let mut lost = host.client("join");
    assert_fails(
        lost.env("STAND_IN_FAULT", "MissesMps"),
        1,
        "did not reach the MPS daemon",
    );
    let late = "join before any other use of CUDA";
    assert_fails(&mut host.client("join-at 0 leave join-at 1"), 1, late);
    server.await_states(&[Free; 3]);
    server.stop();
    assert_eq!(host.machine.is_clean(&[]), Ok(()));
}
