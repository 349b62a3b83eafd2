//! Clients that come and go leak nothing.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use fgpu_cuda::PartitionState::{Free, Held};
use rustix::time::{ClockId, clock_gettime};

use crate::host::{Host, Server};
use crate::machine::succeeded;

/// In turn: leaving, returning from `main` without, and `_exit` while idle.
const ENDINGS: [&str; 4] = ["leave", "", "leave", "vanish"];

/// The name, open descriptors and resident KiB of a process and of each of its descendants.
fn family(id: u32) -> Vec<(String, usize, u64)> {
    let field = |id: &str, name: &str| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix(name))?;
        Some(line.split_whitespace().next()?.to_owned())
    };
    let own = id.to_string();
    let entries = fs::read_dir(format!("/proc/{id}/fd"))
        .into_iter()
        .flatten()
        .flatten();
    let targets = entries.filter_map(|entry| fs::read_link(entry.path()).ok());
    // The server keeps opening each holder's `stat` for a moment, to see whether it lives.
    let descriptors = targets.filter(|target| !target.ends_with("stat")).count();
    let resident = field(&own, "VmRSS:").map_or(0, |it| it.parse().unwrap());
    let mut members = vec![(field(&own, "Name:").unwrap(), descriptors, resident)];
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        let other = entry.file_name().into_string().unwrap();
        if let Ok(number) = other.parse()
            && field(&other, "PPid:").as_ref() == Some(&own)
        {
            members.extend(family(number));
        }
    }
    members
}

/// Each round checks that its memory is wiped. Returns the server's processes afterwards.
fn rounds(
    host: &Host,
    server: &Server<'_>,
    pairs: usize,
    count: usize,
) -> Vec<(String, usize, u64)> {
    for ending in ENDINGS.iter().cycle().take(count) {
        host.run(&format!("pairs {pairs} join-at 1 work {ending}"));
    }
    server.await_states(&[Held, Free]);
    // The server closes the connections that have ended after one answer and before the next.
    let mut connection = UnixStream::connect(host.path("socket")).unwrap();
    for _ in 0..2 {
        let mut length = 0_u64.to_le_bytes();
        connection.write_all(&length).unwrap();
        connection.read_exact(&mut length).unwrap();
        let mut answer = vec![0; usize::from_le_bytes(length)];
        connection.read_exact(&mut answer).unwrap();
    }
    family(server.process.id())
}

fn descriptors(family: &[(String, usize, u64)]) -> Vec<(&str, usize)> {
    family.iter().map(|it| (it.0.as_str(), it.1)).collect()
}

#[test]
fn rounds_leak_no_partition_descriptor_or_process() {
    let host = Host::new(Some(""));
    let server = host.serve("--memory 8MiB");
    let neighbor = host.paused("join pause");
    let (before, after) = (
        rounds(&host, &server, 1001, 1),
        rounds(&host, &server, 1001, 12),
    );
    assert_eq!(descriptors(&after), descriptors(&before));
    assert_eq!(server.status().partitions[1].leases, 13);
    succeeded(neighbor.wait_with_output().unwrap());
    server.stop();
}

#[test]
#[ignore = "needs a GPU"]
fn two_hundred_rounds_leak_nothing_on_a_card() {
    const ROUNDS: usize = 200;
    const PAIRS: usize = 200_003;
    const QUIET: Duration = Duration::from_secs(4);
    let host = Host::new(None);
    let used_mib = || {
        let query = "--query-gpu=memory.used --format=csv,noheader,nounits";
        let output = succeeded(host.command("nvidia-smi", query).output().unwrap());
        output
            .lines()
            .next()
            .unwrap()
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    let unserved = used_mib();
    let server = host.serve("--memory 2GiB");
    host.run("join work graph misuse leave");
    host.run("join work capture");

    // The neighbor streams 1.5 GiB a job, until its output is closed.
    let mut neighbor = host.client("hardy pairs 50331648 join-at 0 jobs 400 leave");
    let mut neighbor = neighbor.spawn().unwrap();
    let (mut lines, is_over) = (
        BufReader::new(neighbor.stdout.take().unwrap()).lines(),
        host.path("over"),
    );
    lines.next().unwrap().unwrap();
    let timings = std::thread::spawn(move || {
        let job = |line: String| {
            let times =
                Vec::from_iter(line.split(' ').skip(1).map(|it| it.parse::<i64>().unwrap()));
            (times[0], times[1] - times[0])
        };
        Vec::from_iter(
            lines
                .map_while(Result::ok)
                .take_while(|_| !is_over.exists())
                .map(job),
        )
    });
    let now = || {
        let time = clock_gettime(ClockId::Monotonic);
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    };

    let (before, used_before) = (rounds(&host, &server, PAIRS, ENDINGS.len()), used_mib());
    let quiet_start = now();
    std::thread::sleep(QUIET);
    let (busy_start, start) = (now(), Instant::now());
    let after = rounds(&host, &server, PAIRS, ROUNDS);
    let (busy_end, elapsed, used_after) = (now(), start.elapsed(), used_mib());
    File::create(host.path("over")).unwrap();
    let jobs = timings.join().unwrap();
    succeeded(neighbor.wait_with_output().unwrap());
    let leases = server.await_states(&[Free, Free]).partitions[1].leases;
    server.stop();

    println!("{ROUNDS} rounds in {elapsed:.1?}\nbefore: {used_before} MiB, {before:?}");
    println!("after: {used_after} MiB, {after:?}");
    for (name, span) in [
        ("alone", quiet_start..busy_start),
        ("beside", busy_start..busy_end),
    ] {
        let mut times =
            Vec::from_iter(jobs.iter().filter(|it| span.contains(&it.0)).map(|it| it.1));
        times.sort_unstable();
        let micros = [0.5, 0.99, 0.999, 1.0]
            .map(|at| times[((times.len() - 1) as f64 * at) as usize] / 1000);
        println!(
            "{name}: {} jobs; median, p99, p99.9 and longest in us: {micros:?}",
            times.len()
        );
    }
    assert_eq!(leases, (ROUNDS + ENDINGS.len()) as u64);
    assert_eq!(descriptors(&after), descriptors(&before));
    assert_eq!((used_after, used_mib()), (used_before, unserved));
}
