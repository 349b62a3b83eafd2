//! `fgpu serve --policy`: clients are admitted, moved, limited and recolored while they run.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use fgpu_cuda::PartitionState::{Free, Held};
use rustix::process::{Pid, Signal, kill_process};

use crate::host::Host;
use crate::machine::{assert_fails, eventually, side_by_side, succeeded};

/// Every job misses this deadline, although its stated runtime gets it admitted.
const ALWAYS_LATE: &str = "deadline 1e-6 runtime 1e-9";

/// A client that runs jobs until it is stopped, and then checks its memory.
struct Follower {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// A lease, and a job under it.
#[derive(Clone, Copy, Debug)]
struct Seen {
    sms: u64,
    colors: u64,
    budget: u64,
    /// This is 0 on the stand-in.
    sms_used: u64,
    bytes_per_s: u64,
}

impl Follower {
    fn start(host: &Host, words: &str) -> Self {
        let mut process = host.client(words).stdin(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, lines }
    }

    /// Its next lease of which `is_wanted` holds.
    fn await_lease(&mut self, is_wanted: impl Fn(&Seen) -> bool) -> Seen {
        let parse = |line: String| {
            let numbers = Vec::from_iter(line.split(' ').map(|it| it.parse().unwrap()));
            let [sms, colors, budget, sms_used, bytes_per_s] = numbers.try_into().unwrap();
            Seen {
                sms,
                colors,
                budget,
                sms_used,
                bytes_per_s,
            }
        };
        let mut leases = self.lines.by_ref().map(Result::unwrap).map(parse);
        leases.find(is_wanted).unwrap_or_else(|| {
            let errors = self.process.stderr.take().map(std::io::read_to_string);
            panic!("the client has ended: {errors:?}")
        })
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    fn stop(self) {
        succeeded(self.process.wait_with_output().unwrap());
    }
}

/// A best-effort client borrows the SMs of others as they leave, and is then limited for the sake of a
/// late one. Returns its three leases.
fn borrow_and_give_way(host: &Host, options: &str, client: &str) -> [Seen; 3] {
    let server = host.serve(&format!("--policy feedback --partitions 4 {options}"));
    let others = [1, 2, 3].map(|it| host.paused(&format!("pairs 9 join-at {it} pause leave")));
    let mut batch = Follower::start(host, &format!("{client} leave"));
    let own = batch.await_lease(|_| true);
    for other in others {
        succeeded(other.wait_with_output().unwrap());
    }
    let lent = batch.await_lease(|it| it.sms > own.sms);

    let late = format!("pairs 999 {ALWAYS_LATE} join work follow leave");
    let late = Follower::start(host, &late);
    let limited = batch.await_lease(|it| it.budget > 0);
    let shown = server.status().partitions[0].lease.budget_bytes_per_s;
    assert!(shown.is_some_and(|it| it <= limited.budget));
    batch.stop();
    late.stop();
    println!("{}", server.log());
    server.stop();
    [own, lent, limited]
}

#[test]
fn a_client_is_moved_and_gets_a_budget() {
    side_by_side(["--mechanism sm", "--memory 8MiB"], |options| {
        let host = Host::new(Some(""));
        borrow_and_give_way(&host, options, "pairs 5000 join work follow");
        let events = host.machine.log().into_iter();
        assert_eq!(events.filter(|it| it.1.starts_with("paced")).count(), 1);
        assert_eq!(host.machine.is_clean(&[]), Ok(()));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_client_is_moved_and_gets_a_budget_on_a_card() {
    for options in ["--mechanism sm", "--memory 512MiB"] {
        let options = format!("{options} --set budget=100GB/s");
        let words = "pairs 3000000 join work threads follow-sms";
        let leases = borrow_and_give_way(&Host::new(None), &options, words);
        println!("{options}: {leases:#?}");
        for seen in leases {
            assert_eq!(seen.sms_used, seen.sms);
            assert!(seen.budget == 0 || seen.bytes_per_s <= seen.budget);
        }
        assert!(leases[0].bytes_per_s > 2 * leases[2].budget);
    }
}

#[test]
fn a_client_keeps_its_memory_and_its_graphs_in_other_colors() {
    let host = Host::new(Some(""));
    let server = host.serve("--policy deadline --memory 24MiB");
    let mut batch = Follower::start(&host, "join work follow graph threads leave");
    let before = server.await_states(&[Held, Free]).partitions[0]
        .lease
        .clone();
    assert_eq!(batch.await_lease(|_| true).colors, 2);
    let urgent = host.paused("deadline 1 runtime 0.001 join work pause graph leave");
    let after = server.status().partitions[0].lease.clone();
    assert_ne!(before.colors, after.colors);
    succeeded(urgent.wait_with_output().unwrap());
    batch.stop();
    host.run("join work leave");
    server.stop();
}

#[test]
fn a_policy_refuses_a_client_that_it_has_no_plan_for() {
    let host = Host::new(Some(""));
    let server = host.serve("--policy deadline --memory 8MiB");
    for (words, cause) in [
        ("deadline 0.001 runtime 0.002", "has no plan that admits it"),
        (
            "deadline 0.1 rate 1000 runtime 0.002",
            "has no plan that admits it",
        ),
        ("deadline -1", "the deadline cannot be -1 seconds"),
        (
            "deadline 1e9",
            "the deadline must be more than 0 and at most a day",
        ),
        ("rate -5", "the time between jobs must be more than 0"),
        ("weight 256", "a weight is from 1 to 255"),
    ] {
        assert_fails(&mut host.client(&format!("{words} join")), 1, cause);
    }
    host.run("deadline 0.1 rate 10 runtime 0.002 join work leave");
    server.await_states(&[Free, Free]);
    server.stop();
}

#[test]
fn no_plan_changes_a_client_that_runs_other_code() {
    let host = Host::new(Some(""));
    let server = host.serve("--policy feedback --mechanism sm");
    let pinned = host.paused("join work current pause graph leave");
    let status = eventually("the loan is refused", || {
        Some(server.status()).filter(|it| it.plan_refusal.is_some())
    });
    assert!(status.partitions[0].holder.as_ref().unwrap().pinned);
    assert!(status.partitions.iter().all(|it| !it.lease.paused));
    let cause = "partition 0, which is pinned, since it runs other CUDA code";
    assert_fails(&mut host.client(&format!("{ALWAYS_LATE} join")), 1, cause);
    host.run("join work leave");
    succeeded(pinned.wait_with_output().unwrap());
    server.stop();
}

#[test]
fn a_client_is_pinned_without_the_loans_and_the_help_of_the_moment() {
    let host = Host::new(Some(""));
    let server = host.serve("--policy feedback --mechanism sm --set calm=600s");
    let mut batch = Follower::start(&host, "pairs 999 join work follow current leave");
    let late = Follower::start(&host, &format!("pairs 999 {ALWAYS_LATE} join work follow"));
    let limited = batch.await_lease(|it| it.budget > 0);
    assert_eq!(limited.sms, 2);
    // Other code is refused under a budget, so this succeeds only if the budget has gone.
    batch.stop();
    late.stop();
    server.stop();
}

#[test]
fn new_colors_are_refused_if_a_client_outgrows_them_before_it_pauses() {
    let host = Host::new(Some(""));
    let server = host.serve("--policy deadline");
    // A move waits for a graph to be recorded.
    let mut holder = host.paused("pairs 999 join capture pause grow end-graph sleep");
    let urgent = || host.client("deadline 1 runtime 0.6 join");
    let first = urgent().spawn().unwrap();
    let is_pausing = || server.status().partitions[0].lease.paused;
    eventually("the change has begun", || is_pausing().then_some(()));
    drop(holder.stdin.take());
    let refused = first.wait_with_output().unwrap();
    let cause = "and would have room for";
    assert!(String::from_utf8_lossy(&refused.stderr).contains(cause));
    assert_fails(&mut urgent(), 1, cause);
    assert!(!is_pausing());
    holder.kill().and_then(|()| holder.wait()).unwrap();
    server.stop();
}

#[test]
fn new_colors_are_refused_on_a_full_card_and_nothing_changes() {
    let host = Host::new(Some("IsFull"));
    let server = host.serve("--policy deadline --memory 8MiB");
    let holder = host.paused("pairs 999 join work pause graph leave");
    let before = server.status().partitions[0].lease.clone();
    for _ in 0..2 {
        let mut urgent = host.client("deadline 1 runtime 0.001 join");
        assert_fails(&mut urgent, 1, "new colors take");
    }
    assert_eq!(server.status().partitions[0].lease, before);
    succeeded(holder.wait_with_output().unwrap());
    server.stop();
}

#[test]
fn a_stalled_client_keeps_its_sms_and_a_killed_server_leaves_its_clients_running() {
    let host = Host::new(Some(""));
    let mut command = host.fgpu("serve --policy feedback --mechanism sm");
    let mut server = host.start_server(command.env("FGPU_TIMEOUT", "3s"));
    let mut batch = Follower::start(&host, "pairs 5000 join work follow leave");
    batch.await_lease(|it| it.sms == 8);
    batch.signal(Signal::STOP);
    let cause = "the client of partition 0 does not follow its plan";
    assert_fails(&mut host.client("join"), 1, cause);
    server.await_states(&[Held, Free]);

    batch.signal(Signal::CONT);
    let joins = || host.client("join leave").output().unwrap().status.success();
    eventually("the plan is followed", || joins().then_some(()));
    let neighbor = host.paused("join pause work leave");
    server.signal(Signal::KILL);
    server.process.wait().unwrap();
    batch.stop();
    succeeded(neighbor.wait_with_output().unwrap());
    eventually("nothing is left", || host.machine.is_clean(&[]).ok());
}
