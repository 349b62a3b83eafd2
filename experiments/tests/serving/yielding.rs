//! `fgpu serve --policy slack`: best-effort clients stop while another's job is urgent.

use fgpu_cuda::PartitionState::{Free, Held};

use crate::host::Host;
use crate::machine::{assert_fails, succeeded};

/// The seconds that a best-effort client takes for 8 jobs: beside a job that has slack, beside one
/// that has none, and once that one's client has died.
fn times_beside_an_urgent_job(host: &Host) -> [f64; 3] {
    let server = host.serve("--policy slack --set interval=200us");
    let time = || {
        let output = host
            .client("pairs 999 join-at 1 work graph time-jobs leave")
            .output();
        succeeded(output.unwrap()).trim().parse().unwrap()
    };
    let service = |waited: u32| {
        host.paused(&format!(
            "pairs 999 deadline 30 runtime 0.001 join-at 0 work begin-job {waited} pause vanish"
        ))
    };
    let beside = |waited| {
        let (service, time) = (service(waited), time());
        let sms = |index: usize| server.status().partitions[index].lease.sm_count;
        assert_eq!(2 * sms(0), sms(1));
        succeeded(service.wait_with_output().unwrap());
        server.await_states(&[Free, Free]);
        time
    };
    // No wait can have begun before the machine started, so this one is short.
    let times = [beside(0), beside(30)];
    let idle = host.paused("deadline 30 runtime 0.001 join-at 0 pause leave");
    let times = [times[0], times[1], time()];
    succeeded(idle.wait_with_output().unwrap());
    server.stop();
    times
}

#[test]
fn a_best_effort_client_stops_only_for_an_urgent_job_and_for_a_limited_time() {
    let host = Host::new(Some(""));
    let [_, urgent, _] = times_beside_an_urgent_job(&host);
    // Each job has a checkpoint, and each of those waits for all of its 10 ms.
    assert!(urgent >= 0.08, "{urgent}");
    let log = host.machine.log();
    let mut yielders = Vec::from_iter(log.iter().filter(|it| it.1 == "yielded").map(|it| it.0));
    yielders.dedup();
    assert_eq!(yielders.len(), 1);
    assert!(
        !host
            .machine
            .events_of(yielders[0])
            .contains(&"has priority".into())
    );
    assert!(host.machine.count("has priority") > 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_best_effort_client_stops_for_an_urgent_job_on_a_card() {
    let [calm, urgent, after] = times_beside_an_urgent_job(&Host::new(None));
    println!("8 jobs took {calm} s, {urgent} s and {after} s");
    assert!(urgent >= 0.08 && calm.max(after) < 0.08);
}

#[test]
fn other_code_may_be_protected_but_cannot_yield() {
    let host = Host::new(Some(""));
    let server = host.serve("--policy slack --set interval=200us");
    let service = host.paused("deadline 1 runtime 0.001 join current begin-job 0 pause leave");
    server.await_states(&[Held, Free]);
    assert_fails(
        &mut host.client("join current"),
        1,
        "must stop for urgent jobs",
    );
    host.run("wait work leave");
    succeeded(service.wait_with_output().unwrap());
    server.stop();
}

#[test]
fn a_pin_takes_nothing_from_a_client_and_a_service_gets_the_sms_that_its_deadline_needs() {
    let host = Host::new(Some(""));
    let server = host.serve("--policy slack --partitions 4");
    let batch = host.paused("join-at 0 pause leave");
    let service = host.paused("deadline 0.01 runtime 0.006 join-at 1 current pause leave");
    let status = server.await_states(&[Held, Held, Free, Free]);
    assert_eq!(
        [0, 1].map(|it| status.partitions[it].lease.sm_count),
        [8, 6]
    );
    for client in [batch, service] {
        succeeded(client.wait_with_output().unwrap());
    }
    server.stop();
}
