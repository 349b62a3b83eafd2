//! Other programs as the tenants of a sweep.

use std::fs;
use std::process::Command;

use fgpu_analysis::{CellRow, Row};
use fgpu_core::OutputCheck;

use crate::host::Host;
use crate::machine::{QUICK_SAMPLING, assert_fails, side_by_side, succeeded};

const JOINS: &str =
    "command = ['./client', 'pairs', 1000, 'join', 'jobs', 600, 'leave']\njoins = true";

fn sweep(host: &Host, keys: &str, workload: &str) -> Command {
    let manifest = format!(
        "name = 'commands'\nbackend = 'cuda'\n\
         {QUICK_SAMPLING}\n\
         workload.va.elements = 1000\n\
         [[sweep]]\ndevice = 't8'\npartitions = [2]\nworkloads = ['own']\n{keys}\n\
         [workload.own]\n{workload}"
    );
    fs::write(host.path("manifest.toml"), manifest).unwrap();
    _ = fs::remove_dir_all(host.path("out"));
    host.fgpu("run manifest.toml --out out")
}

#[test]
fn a_command_is_measured_under_five_mechanisms_and_leaves_nothing() {
    let host = Host::new(Some(""));
    let keys = "mechanisms = ['time-slice', 'mps', 'mps-qos', 'sm', 'sm-color']\ninterferers = ['va', 'own']";
    succeeded(sweep(&host, keys, JOINS).output().unwrap());
    let cells = CellRow::from_csv(&host.machine.read("out/cells.csv")).unwrap();
    let own = Vec::from_iter(cells.iter().filter(|it| it.workload.as_str() == "own"));
    assert_eq!(own.len(), 5 * 3);
    for cell in own {
        assert_eq!(cell.outputs, OutputCheck::Unchecked);
        // A job keeps the stand-in busy for 4 ms.
        assert!(cell.samples >= 5 && cell.mean_us >= 4000.0, "{cell:?}");
    }
    assert_eq!(host.machine.is_clean(&[]), Ok(()));
}

#[test]
fn a_mechanism_that_cannot_hold_is_refused_before_anything_runs() {
    let host = Host::new(Some(""));
    let silent = "command = ['./client']";
    let sets_variable = "command = ['./client']\nenvironment.CUDA_MPS_PIPE_DIRECTORY = '/'";
    for (keys, workload, cause) in [
        (
            "['sm-color']",
            silent,
            "sm-color holds only for a command that joins",
        ),
        (
            "['sm']\nconfinement = 'persistent'",
            JOINS,
            "`persistent` rewrites kernels",
        ),
        (
            "['sm']\nbudgets = ['1 GB/s']",
            JOINS,
            "a budget rewrites kernels",
        ),
        ("['sm']", silent, "say `joins = true`"),
        (
            "['mps']",
            sets_variable,
            "cannot set CUDA_MPS_PIPE_DIRECTORY",
        ),
    ] {
        let keys = format!("interferers = ['own']\nmechanisms = {keys}");
        assert_fails(&mut sweep(&host, &keys, workload), 2, cause);
    }
    assert_eq!(host.machine.count("working"), 0);
}

fn script(text: &str) -> String {
    format!("joins = true\ncommand = ['sh', '-c', '{text}']")
}

#[test]
fn a_command_that_breaks_its_word_fails_its_cell() {
    const GO_ON: &str = "while echo; do sleep 0.02; done";
    let missing = "joins = true\ncommand = ['./missing']".to_owned();
    let short = script("echo no model >&2; exit 3");
    let wrong_clock = script(&format!("echo fgpu-job 1 2; {GO_ON}"));
    // Its one line comes from a client that has gone.
    let secondhand = script(&format!(
        "./client pairs 9 join jobs 600 leave | head -1 >line; cat line; {GO_ON}"
    ));
    let uncolored = script("exec ./client jobs-without-buffers");
    let cases = [
        ("sm-color", &uncolored, "with no colored buffer"),
        ("sm", &missing, "`./missing`: it cannot be started"),
        (
            "sm",
            &short,
            "(exit status: 3), but a command must go on until its standard output is closed; \
             its standard error ends with:\nno model",
        ),
        ("sm", &wrong_clock, "not nanoseconds of CLOCK_MONOTONIC"),
        ("sm", &secondhand, "without holding its partition"),
        ("mps", &secondhand, "none of its processes is a client"),
    ];
    side_by_side(cases, |(mechanism, workload, cause)| {
        let host = Host::new(Some(""));
        let keys = format!("mechanisms = ['{mechanism}']\ninterferers = []");
        // A baseline needs neither a lease nor MPS, so it would wait for more jobs.
        let mut run = sweep(&host, &keys, workload);
        assert_fails(run.args(["--set", "sampling.cuda.limit=300ms"]), 1, cause);
        assert_eq!(host.machine.is_clean(&[]), Ok(()));
    });
}

#[test]
fn what_does_not_stop_is_killed() {
    let cases: [fn(); 2] = [
        a_silent_command_is_killed_once_mps_has_ended_its_work,
        a_worker_outside_the_commands_group_does_not_outlive_it,
    ];
    side_by_side(cases, |case| case());
}

fn a_silent_command_is_killed_once_mps_has_ended_its_work() {
    let host = Host::new(Some(""));
    let keys = "mechanisms = ['sm']\ninterferers = []";
    let mut run = sweep(&host, keys, &script("./client join sleep; true"));
    let cause = "it printed no line `fgpu-job START END` within 1";
    assert_fails(run.env("FGPU_TIMEOUT", "2s"), 1, cause);
    assert_eq!(host.machine.count("terminated"), 1);
    assert_eq!(host.machine.is_clean(&[]), Ok(()));
}

fn a_worker_outside_the_commands_group_does_not_outlive_it() {
    let host = Host::new(Some(""));
    let keys = "mechanisms = ['time-slice']\ninterferers = []";
    let text = "setsid sleep 600 >/dev/null & echo $! >>workers; ./client pairs 9 join jobs 600";
    let mut run = sweep(&host, keys, &script(text));
    succeeded(run.env("FGPU_TIMEOUT", "4s").output().unwrap());
    let workers = host.machine.read("workers");
    let is_alive = |id: &&str| fs::exists(format!("/proc/{id}/exe")).unwrap();
    assert_eq!(workers.lines().count(), 2);
    assert_eq!(workers.lines().find(is_alive), None);
}
