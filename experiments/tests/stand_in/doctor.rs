//! What a machine lacks, as `fgpu doctor` and a run name it.

use std::fs;
use std::process::Command;

use crate::machine::{DRIVER, Machine, NVRTC, assert_fails, succeeded};

/// The doctor must name the cause and the remedy. A run must end with the same words, before
/// any tenant works.
#[track_caller]
fn assert_refused(machine: &Machine, variable: (&str, &str), cause: &str, remedy: &str) {
    let (said, advised) = first_problem(machine.command("").envs([variable]));
    assert!(
        said.contains(cause) && advised.contains(remedy),
        "{said}; {advised}"
    );

    let run = machine
        .run(&["time-slice", "sm"], "")
        .envs([variable])
        .output()
        .unwrap();
    let messages = String::from_utf8(run.stderr).unwrap();
    let last = messages.lines().last().unwrap();
    assert_eq!(run.status.code(), Some(1), "{messages}");
    assert_eq!(messages.matches(cause).count(), 1, "{messages}");
    assert!(
        last.contains(cause) && last.ends_with(&advised),
        "{messages}"
    );
    assert_eq!(machine.count("working"), 0);
    assert_eq!(machine.is_clean(&[]), Ok(()));
}

/// Its line, and its remedy.
#[track_caller]
fn first_problem(fgpu: &mut Command) -> (String, String) {
    let output = fgpu.arg("doctor").output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{report}");
    let mut lines = report.lines().skip_while(|line| line.starts_with("ok"));
    let (cause, remedy) = (lines.next().unwrap(), lines.next().unwrap());
    (
        cause.into(),
        remedy.split_once("remedy: ").unwrap().1.into(),
    )
}

fn equipped() -> Machine {
    Machine::new().with_nvml()
}

#[test]
fn a_machine_that_lacks_nothing_is_described() {
    let report = succeeded(equipped().command("").arg("doctor").output().unwrap());
    for finding in [
        "supports CUDA 13.0",
        "NVIDIA T8 Stand-in, sm_90, 1.0 GiB, GPU-5a5a5a5a-",
        "no other fgpu has the GPU, and it is idle",
        "1.0 GiB of 1.0 GiB is free",
        "This machine is ready",
    ] {
        assert!(report.contains(finding), "{report}");
    }
}

#[test]
fn a_missing_library_is_named() {
    for (library, cause, remedy) in [
        (DRIVER, "(libcuda.so.1) is not installed", "driver 525"),
        (NVRTC, "is not on the library path", "LD_LIBRARY_PATH"),
    ] {
        assert_refused(
            &equipped().without(library),
            ("STAND_IN_FAULT", ""),
            cause,
            remedy,
        );
    }
    let (cause, remedy) = first_problem(&mut Machine::new().command(""));
    assert!(
        cause.contains("cannot load NVML") && remedy.contains("utilities"),
        "{cause}"
    );
}

#[test]
fn a_driver_or_a_card_that_does_not_suit_is_named() {
    for (fault, cause, remedy) in [
        ("IsTooOld", "CUDA 11.8, but fgpu needs 12.0", "driver 525"),
        ("HasNewerNvrtc", "13.1 writes PTX that a driver", "no newer"),
        ("IsExclusive", "admits only one process", "--compute-mode"),
    ] {
        assert_refused(&equipped(), ("STAND_IN_FAULT", fault), cause, remedy);
    }
}

#[test]
fn a_card_that_others_use_is_named() {
    let (machine, impatient) = (equipped(), [("FGPU_TIMEOUT", "50ms")]);
    let (cause, remedy) = first_problem(machine.command("IsBusy").envs(impatient));
    assert!(
        cause.contains("other programs used it 80% of the time"),
        "{cause}"
    );
    assert_eq!(remedy, "try again once it is idle");
    assert_fails(machine.run(&["sm"], "IsBusy").envs(impatient), 1, &remedy);

    let (cause, remedy) = first_problem(&mut machine.command("OutOfMemory"));
    assert!(
        cause.ends_with("only 1.0 MiB of 1.0 GiB is free"),
        "{cause}"
    );
    assert!(remedy.contains("nvidia-smi"), "{remedy}");
}

#[test]
fn an_environment_that_does_not_suit_is_named() {
    let (machine, long) = (equipped(), "x".repeat(80));
    fs::create_dir(machine.path(&long)).unwrap();
    for (variable, cause, remedy) in [
        (("PATH", "nowhere"), "cannot run nvidia-cuda-mps", "on PATH"),
        (("TMPDIR", "nowhere"), "cannot make a temporary", "TMPDIR"),
        (("TMPDIR", &long), "is too long a path", "TMPDIR"),
        (("FGPU_TIMEOUT", "0s"), "FGPU_TIMEOUT is `0s`", "`5min`"),
    ] {
        assert_refused(&machine, variable, cause, remedy);
    }
}

#[test]
fn time_slicing_needs_no_mps() {
    let machine = Machine::new();
    let (_, cells) = machine.results_of(machine.run(&["time-slice"], "").env("PATH", "nowhere"));
    assert!(cells.contains("cuda,t8,2,time-slice,va,va,"), "{cells}");
}

#[test]
fn someone_elses_daemon_is_named_and_left_alone() {
    let machine = equipped();
    fs::create_dir(machine.path("theirs")).unwrap();
    // The stand-in's daemon is its pipe, on which a `quit` would block for want of a reader.
    succeeded(
        machine
            .program("mkfifo", "")
            .arg("theirs/control")
            .output()
            .unwrap(),
    );
    let (theirs, cause) = (
        ("CUDA_MPS_PIPE_DIRECTORY", "theirs"),
        "an MPS daemon that fgpu did not start",
    );
    assert_refused(&machine, theirs, cause, "CUDA_MPS_PIPE_DIRECTORY=/dev/null");
    assert_fails(machine.run(&["sm"], "IsOld").envs([theirs]), 1, cause);
    assert_eq!(fs::read_dir(machine.path("theirs")).unwrap().count(), 1);
}
