//! A signal ends a run in order, with its finished cells saved.

use std::io::{BufRead, BufReader, Lines, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::SIGHUP;
use signal_hook::flag::register_conditional_default;

use crate::{Folder, TINY};

/// Sends `signal` once the first cell has ended; returns the status and the rest of the progress.
fn signal_during(mut run: Command, signal: &str) -> (Option<i32>, String) {
    run.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = run.spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap());
    let mut lines = progress.by_ref().lines();
    assert!(lines.any(|line| line.unwrap().starts_with("[1/")));
    let kill = format!("kill -s {signal} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
    let mut rest = String::new();
    progress.read_to_string(&mut rest).unwrap();
    (child.wait().unwrap().code(), rest)
}

/// The second cell, a baseline, takes far longer than a signal does to arrive.
fn slow_manifest() -> String {
    let manifest = TINY.replace(r#"interferers = ["va"]"#, r#"interferers = ["read"]"#);
    format!("{manifest}[workload.read]\nfootprint = \"1 GiB\"\npasses = 64")
}

#[test]
fn each_signal_stops_a_run_between_steps() {
    // Under `nohup` the runs would inherit an ignored SIGHUP; a handler is not inherited.
    register_conditional_default(SIGHUP, Arc::new(AtomicBool::new(true))).unwrap();
    for signal in ["INT", "TERM", "HUP"] {
        let folder = Folder::with(slow_manifest());
        let (status, rest) = signal_during(folder.command("run m.toml --out out --jobs 1"), signal);
        assert_eq!(status, Some(1), "{signal}");
        assert_eq!(
            rest,
            "error: interrupted with 1 of 6 cells saved; the same command resumes\n"
        );
        assert_eq!(folder.list("out"), ["cells", "run.json"]);
        assert_eq!(folder.list("out/cells").len(), 1);
    }
}

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let folder = Folder::with(TINY.replace("4096", "65536"));
    let mut run = Command::new("nohup");
    run.arg(env!("CARGO_BIN_EXE_fgpu"))
        .args(["run", "m.toml", "--jobs", "1"]);
    run.current_dir(folder.path(""));
    let (status, rest) = signal_during(run, "HUP");
    assert_eq!(status, Some(0), "{rest}");
}

/// A run that is within its first step, which takes minutes, and the rest of its progress.
fn in_a_long_step() -> (Folder, Child, Lines<BufReader<ChildStderr>>) {
    let folder = Folder::with(format!("{TINY}step = \"1 s\"").replace("4096", "16777216"));
    let mut run = folder.command("run m.toml --exact --jobs 1");
    let mut child = run.stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.next().unwrap().unwrap().ends_with("6 to run"));
    std::thread::sleep(std::time::Duration::from_millis(200));
    (folder, child, progress)
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_the_step_to_end() {
    let (_folder, mut child, _progress) = in_a_long_step();
    // Signals that wait count as one.
    while child.try_wait().unwrap().is_none() {
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        std::thread::yield_now();
    }
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn one_signal_does_not_wait_for_a_step_of_minutes() {
    for signal in [Signal::INT, Signal::TERM] {
        let (_folder, mut child, mut progress) = in_a_long_step();
        kill_process(Pid::from_child(&child), signal).unwrap();
        let last = progress.next().unwrap().unwrap();
        assert!(last.starts_with("error: interrupted with 0 of 6"), "{last}");
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn a_tuning_that_is_interrupted_writes_nothing() {
    // With a tenant that joins late, it says so just before its search.
    let folder = Folder::with(
        r#"name = "m"
        workload.va.elements = 4096
        axes.seed = [1, 2, 3, 4]
        [[scenario]]
        name = "s"
        device = "gtx1080"
        duration = "10 ms"
        tenant = [{ workload = "va", rate = "1000/s", deadline = "1 ms", join = "1 ms" }]
        "#,
    );
    let mut tune = folder.command("tune m.toml --out out");
    let mut child = (tune.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()).unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(notes.any(|it| it.unwrap().contains("is tuned as if")));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(notes.last().unwrap().unwrap(), "error: interrupted");
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(!folder.path("out").exists());
}
