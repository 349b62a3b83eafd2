//! The CUDA backend on a stand-in driver: real processes, sockets and signals, but no GPU.
#![cfg(target_os = "linux")]

mod machine;

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::{Child, Command};
use std::time::Duration;

use fgpu_analysis::{CellRow, PolicyRow, Row, TenantRow};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use self::machine::{Machine, eventually};

const FEW_SAMPLES: usize = 5;
const MANY_SAMPLES: usize = 80;

impl Machine {
    /// Only `fgpu doctor` insists on NVML, so most tests show that runs do without.
    fn with_nvml() -> Self {
        let machine = Self::new();
        symlink("libcuda.so", machine.0.path().join("libnvidia-ml.so.1")).unwrap();
        machine
    }

    fn run(&self, mechanisms: &[&str], samples: usize, fault: &str) -> Command {
        let sweep = format!("partitions = [2]\nmechanisms = {mechanisms:?}");
        self.run_sweep(&sweep, samples, fault)
    }

    fn run_sweep(&self, sweep: &str, samples: usize, fault: &str) -> Command {
        let manifest = format!(
            r#"
            name = "stand-in"
            backend = "cuda"
            # It orders the cells as the tables do, after the baselines, so that the last one crawls.
            seed = 6
            sampling.cuda = {{ samples = {samples}, time = "10ms", precision_time = "0ms" }}
            workload.va.elements = 150_001
            [[sweep]]
            device = "h100"
            {sweep}
            workloads = ["va"]
            interferers = ["va"]
            "#
        );
        fs::write(self.0.path().join("manifest.toml"), manifest).unwrap();
        let mut command = self.command(fault);
        command.args(["run", "manifest.toml", "--device", "t8", "--out", "out"]);
        command
    }

    /// The output of a run that must succeed and leave nothing, and its cells.
    fn results_of(&self, sweep: &str, fault: &str) -> (String, String) {
        let output = self.run_sweep(sweep, FEW_SAMPLES, fault).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(self.is_clean(&[]), Ok(()));
        let cells = fs::read_to_string(self.0.path().join("out/cells.csv")).unwrap();
        (String::from_utf8(output.stdout).unwrap(), cells)
    }

    /// Starts a run whose last cell crawls, and waits until that cell's interferer is at work.
    fn start_crawling(&self, timeout: &str) -> (Child, Pid) {
        let mut command = self.run(&["sm-color"], MANY_SAMPLES, "Crawls");
        self.until_crawling(command.env("FGPU_TIMEOUT", timeout))
    }

    fn until_crawling(&self, command: &mut Command) -> (Child, Pid) {
        let child = command.spawn().unwrap();
        let (interferer, _) = eventually("the interferer works", || {
            self.log()
                .into_iter()
                .find(|(_, event)| event == "saturating")
        });
        (child, interferer)
    }

    fn assert_fails(&self, child: Child, cause: &str, excused: &[Pid]) {
        let output = child.wait_with_output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{message}");
        assert!(message.contains(cause), "{message}");
        assert_eq!(self.is_clean(excused), Ok(()));
    }
}

#[test]
fn all_five_mechanisms_give_correct_outputs_and_leave_nothing() {
    let machine = Machine::new();
    let mechanisms = ["time-slice", "mps", "mps-qos", "sm", "sm-color"];
    let output = machine.run(&mechanisms, FEW_SAMPLES, "").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let cells = fs::read_to_string(machine.0.path().join("out/cells.csv")).unwrap();
    for mechanism in mechanisms {
        let row = format!("cuda,t8,2,{mechanism},va,va,");
        let row = cells.lines().find(|line| line.starts_with(&row));
        assert!(row.is_some_and(|row| row.contains(",correct")), "{cells}");
    }
    assert_eq!(machine.is_clean(&[]), Ok(()));
}

#[test]
fn quarters_work_on_private_and_on_shared_pages() {
    for pages in ["private", "shared"] {
        let sweep = format!("partitions = [4]\nmechanisms = ['sm-color']\npages = '{pages}'");
        let (_, cells) = Machine::new().results_of(&sweep, "");
        assert_eq!(
            cells.matches(",green,rewrite,graph,2,1,").count(),
            2,
            "{cells}"
        );
    }
}

#[test]
fn a_budget_paces_the_neighbor_alone() {
    let machine = Machine::new();
    machine.results_of(
        "partitions = [2]\nmechanisms = ['sm']\nbudgets = ['2 GB/s']",
        "",
    );
    let log = machine.log().into_iter().map(|(_, event)| event);
    // 4 SMs hold 128 warps, so at 1 GHz a sector costs each 2048 cycles, counted in 256ths.
    let paces: Vec<_> = log.filter(|event| event.starts_with("paced")).collect();
    assert_eq!(paces, [format!("paced at {}", 2048 * 256)]);
}

#[test]
fn a_driver_without_green_streams_gets_persistent_blocks_and_the_run_says_so() {
    let sweep = "partitions = [2]\nmechanisms = ['sm-color']";
    let (output, cells) = Machine::new().results_of(sweep, "IsOld");
    assert!(output.contains("persistent"), "{output}");
    assert_eq!(
        cells.matches(",persistent,rewrite,graph,4,2,").count(),
        2,
        "{cells}"
    );

    let machine = Machine::new();
    let green = format!("{sweep}\nconfinement = 'green'");
    let output = machine
        .run_sweep(&green, FEW_SAMPLES, "IsOld")
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("need a driver for CUDA 12.5"), "{message}");
}

#[test]
fn persistent_blocks_that_prove_nothing_fail_their_cell() {
    for (fault, cause) in [
        ("MissesBlocks", "persistent blocks ran 0 of a launch's"),
        ("LeavesNoProof", "persistent blocks verified 0 of"),
    ] {
        let machine = Machine::new();
        let sweep = "partitions = [2]\nmechanisms = ['sm']\nconfinement = 'persistent'";
        let child = machine
            .run_sweep(sweep, FEW_SAMPLES, fault)
            .spawn()
            .unwrap();
        machine.assert_fails(child, cause, &[]);
    }
}

#[test]
fn a_survey_is_kept_for_the_next_run_and_a_damaged_one_is_taken_again() {
    let machine = Machine::new();
    let run = || machine.results_of("partitions = [1]\nmechanisms = ['time-slice']", "");
    run();
    let files = fs::read_dir(machine.0.path().join("cache/fgpu")).unwrap();
    let mut files = files.map(|entry| entry.unwrap().path());
    let file = files.find(|it| it.extension().unwrap() == "json").unwrap();
    let read = || fs::read_to_string(&file).unwrap();
    let (survey, inode) = (read(), || fs::metadata(&file).unwrap().ino());
    let first = inode();
    run();
    assert_eq!(inode(), first, "the file was replaced");

    let other_mask = survey.replace(&0x15_4000.to_string(), "4096");
    assert_ne!(other_mask, survey);
    for damaged in ["{", &other_mask] {
        fs::write(&file, damaged).unwrap();
        run();
        assert_eq!(read(), survey);
    }
}

#[test]
fn nothing_degrades_silently() {
    for (fault, mechanism, cause) in [
        ("MissesMps", "mps", "did not reach the MPS daemon"),
        ("IsOld MissesMps", "mps", "did not reach the MPS daemon"),
        (
            "IgnoresPercentage",
            "mps-qos",
            "ran on 8 SMs, not on about 4",
        ),
        (
            "ShufflesGroups",
            "sm",
            "ran on [[], [2, 2]] SMs, not on [[2, 2], []]",
        ),
        (
            "OutOfMemory",
            "sm-color",
            "cannot allocate a page on the GPU",
        ),
        ("SkipsWork", "sm-color", "the output of `va` is wrong"),
        ("Spills", "sm-color", "has 16 B of local memory a thread"),
        ("BadAddress", "sm-color", "CUDA_ERROR_ILLEGAL_ADDRESS"),
    ] {
        let machine = Machine::new();
        let child = machine
            .run(&[mechanism], FEW_SAMPLES, fault)
            .spawn()
            .unwrap();
        machine.assert_fails(child, cause, &[]);
    }
}

#[test]
fn ctrl_c_drains_the_tenants() {
    let machine = Machine::new();
    let (child, _) = machine.start_crawling("60s");
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    machine.assert_fails(child, "interrupted", &[]);
}

#[test]
fn a_signal_to_a_tenant_drains_it() {
    let machine = Machine::new();
    let (child, tenant) = machine.start_crawling("60s");
    kill_process(tenant, Signal::TERM).unwrap();
    machine.assert_fails(child, "tenant 1: a signal told it to stop", &[]);
}

#[test]
fn a_dead_tenant_ends_the_run() {
    let machine = Machine::new();
    let (child, tenant) = machine.start_crawling("60s");
    kill_process(tenant, Signal::KILL).unwrap();
    machine.assert_fails(child, "tenant 1 ended unexpectedly (signal: 9", &[tenant]);
}

#[test]
fn a_stuck_tenant_is_terminated_by_mps_before_it_is_killed() {
    let machine = Machine::new();
    let (child, tenant) = machine.start_crawling("3s");
    kill_process(tenant, Signal::STOP).unwrap();
    machine.assert_fails(child, "tenant 1 did not answer within 3s", &[tenant]);
    let mut events = machine.events_of(tenant);
    events.retain(|event| event != "probing");
    assert_eq!(
        events,
        ["joined MPS", "working", "saturating", "terminated"]
    );
}

#[test]
fn nothing_is_measured_beside_a_tenant_that_could_not_be_ended() {
    let machine = Machine::new();
    let mut command = machine.run(&["sm", "sm-color"], MANY_SAMPLES, "Crawls");
    command
        .env("FGPU_TIMEOUT", "3s")
        .env("STAND_IN_KEEPS_CLIENTS", "1");
    let (mut child, tenant) = machine.until_crawling(&mut command);
    kill_process(tenant, Signal::STOP).unwrap();
    let status = child.wait().unwrap();
    kill_process(tenant, Signal::KILL).unwrap();
    assert_eq!(status.code(), Some(1));
    let record = fs::read_to_string(machine.0.path().join("out/run.json")).unwrap();
    let cause = format!("nothing can be measured, since tenant 1 (process {tenant}) is stuck");
    assert_eq!(record.matches(&cause).count(), 2, "{record}");
}

#[test]
fn a_killed_broker_leaves_nothing() {
    let machine = Machine::new();
    let (mut child, _) = machine.start_crawling("60s");
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("all is cleaned up", || machine.is_clean(&[]).ok());
}

#[test]
fn tenants_stop_by_themselves_when_the_broker_is_silent() {
    let machine = Machine::new();
    let (child, tenant) = machine.start_crawling("3s");
    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    eventually("the tenant rests", || {
        let cpu_time = || fs::read_to_string(format!("/proc/{tenant}/schedstat")).unwrap();
        let before = cpu_time();
        std::thread::sleep(Duration::from_secs(1));
        (cpu_time() == before).then_some(())
    });
    kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    machine.assert_fails(child, "the broker was silent for 3s", &[]);
}

#[test]
fn doctor_describes_the_card() {
    let machine = Machine::new();
    let output = machine.command("").arg("doctor").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        report.contains("NVIDIA T8 Stand-in, sm_90, 1.0 GiB, GPU-5a5a5a5a-"),
        "{report}"
    );
    assert!(report.contains("supports CUDA 13.0"), "{report}");
}

/// The stand-in cannot run most workloads, so the self-test as a whole always fails on it.
#[test]
fn the_self_test_sees_where_persistent_blocks_run() {
    for (fault, finding) in [
        (
            "",
            "ok       confinement  blocks ran on [2, 2, 2, 2] SMs in 4 partitions (sm-color, persistent)",
        ),
        (
            "IgnoresSeats",
            "problem  confinement  tenant 0 has 2 SMs, but its blocks ran on 8",
        ),
        (
            "SharesSeats",
            "problem  confinement  blocks of tenants 0 and 1 ran on the same SM",
        ),
    ] {
        let machine = Machine::with_nvml();
        let mut command = machine.command(fault);
        let output = command.args(["doctor", "--self-test"]).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains(finding), "{report}");
        assert_eq!(machine.is_clean(&[]), Ok(()));
    }
}

#[test]
fn each_repeat_has_new_processes() {
    let machine = Machine::new();
    let mut command = machine.run_sweep(
        "partitions = [1]\nmechanisms = [\"time-slice\"]",
        FEW_SAMPLES,
        "",
    );
    assert!(
        command
            .args(["--set", "repeats=3"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let workers = machine
        .log()
        .into_iter()
        .filter(|(_, event)| event == "working");
    assert_eq!(
        fgpu_analysis::distinct(workers.map(|(pid, _)| pid)).len(),
        3
    );
}

#[test]
fn only_a_process_of_someone_else_flags_cells() {
    for (fault, flag) in [("", false), ("HasGuest", true)] {
        let sweep = "partitions = [2]\nmechanisms = [\"time-slice\", \"sm\"]";
        let (_, cells) = Machine::with_nvml().results_of(sweep, fault);
        let flags = CellRow::from_csv(&cells)
            .unwrap()
            .into_iter()
            .map(|row| row.foreign_process);
        assert_eq!(Vec::from_iter(flags), [Some(flag); 4]);
    }
}

#[test]
fn tenants_follow_a_schedule_and_move_when_one_leaves() {
    let manifest = r#"
        name = "stand-in"
        backend = "cuda"
        sampling.cuda = { samples = 3, time = "10ms", precision_time = "0ms" }
        workload.va.elements = 150_001
        policy.feedback.mechanism = "sm"
        [[scenario]]
        name = "leaving"
        device = "t8"
        duration = "3 s"
        policies = ["feedback"]
        worst_neighbors = ["va"]
        tenant = [
            { name = "early", workload = "va", period = "100 ms", deadline = "100 s", leave = "500 ms" },
            { workload = "va" },
        ]
        "#;
    let machine = Machine::new();
    let read = |name: &str| fs::read_to_string(machine.0.path().join(name)).unwrap();
    fs::write(machine.0.path().join("m.toml"), manifest).unwrap();
    let output = machine
        .command("")
        .args(["run", "m.toml", "--out", "out"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(machine.is_clean(&[]), Ok(()));
    let policy = &PolicyRow::from_csv(&read("out/policies.csv")).unwrap()[0];
    assert!(policy.changes > Some(0));
    assert_eq!(policy.outputs, Some(fgpu_core::OutputCheck::Correct));
    let early = &TenantRow::from_csv(&read("out/tenants.csv")).unwrap()[0];
    assert_eq!((early.jobs, early.missed), (5, Some(0)));
}

/// `fgpu record` of two sizes of `va`, of which the stand-in logs only the stores.
fn record(machine: &Machine, args: &str, fault: &str) -> (Option<i32>, String) {
    let manifest = r#"
        name = "two"
        axes.workload.va.elements = [1000, 4096]
        [[sweep]]
        device = "v100"
        partitions = [1]
        mechanisms = ["sm"]
        workloads = ["va"]
        interferers = []
        "#;
    fs::write(machine.0.path().join("two.toml"), manifest).unwrap();
    let mut command = machine.command(fault);
    command
        .args(["record", "two.toml"])
        .args(args.split_whitespace());
    let output = command.output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn recordings_are_kept_and_set_against_the_access_models() {
    let machine = Machine::new();
    let (status, messages) = record(&machine, "", "");
    assert_eq!(status, Some(0), "{messages}");
    let folder = machine.0.path().join("results/two-recordings");
    let replay = fgpu_replay::Replay::open(&folder.join("va elements=1000.fgrec")).unwrap();
    assert_eq!(fgpu_replay::Traffic::of(&replay).stored.0, 16_000);
    let table = fs::read_to_string(folder.join("models.csv")).unwrap();
    assert_eq!(
        Vec::from_iter(table.lines().skip(1)),
        [
            "t8,compute_90,va elements=1000,0,32000,inf,16000,16000,0.0,16000,48000,200.0",
            "t8,compute_90,va elements=4096,0,131072,inf,65536,65536,0.0,65536,196608,200.0",
        ]
    );

    let (status, messages) = record(&machine, "--workload VA --max-error 199", "");
    assert_eq!(status, Some(1), "{messages}");
    assert!(
        messages.contains("va elements=4096, footprint: +200.00%"),
        "{messages}"
    );
    assert!(!messages.contains("stores"), "{messages}");
}

#[test]
fn a_users_kernel_runs_on_the_simulator_once_recorded_and_until_it_changes() {
    let machine = Machine::new();
    let folder = machine.0.path().join("mine");
    let manifest = r#"
        name = "mine"
        [[sweep]]
        device = "v100"
        partitions = [2]
        mechanisms = ["sm-color"]
        workloads = ["sum"]
        interferers = []
        [sampling.sim]
        time = "1 us"
        [workload.sum]
        kernel = "sum.cu"
        recording = "kept/sum.fgrec"
        buffer.x = { type = "f64", count = 2048, fill = "random" }
        buffer.y = { type = "f64", count = 2048, role = "output" }
        launch = [{ kernel = "add_vectors", grid = 4, block = 256, args = ["y", "x", "x", 1024] }]
        "#;
    let source = include_str!("../workloads/src/va/kernel.cu");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("mine.toml"), manifest).unwrap();
    fs::write(folder.join("sum.cu"), source).unwrap();
    let expect = |verb, status, text| {
        let output = machine.command("").args([verb, "mine/mine.toml"]).output();
        let output = output.unwrap();
        let all = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{all}");
        assert!(all.contains(text), "{all}");
    };
    expect("run", 2, "run `fgpu record MANIFEST` on a card");
    expect("record", 0, "mine/kept/sum.fgrec");
    expect("run", 0, "sm-color, sum alone");
    fs::write(folder.join("sum.cu"), source.replace("a.x +", "a.x -")).unwrap();
    expect("run", 2, "record it again");

    let in_place = manifest.replace(r#"["y", "x""#, r#"["x", "x""#);
    fs::write(folder.join("mine.toml"), in_place).unwrap();
    expect("record", 1, "the kernels write to the input `x`");
}

#[test]
fn a_job_that_fails_or_computes_wrongly_leaves_no_recording() {
    for (fault, cause) in [
        ("SkipsWork", "the output of `va elements=1000` is wrong"),
        ("BadAddress", "kernel `add_vectors` failed"),
    ] {
        let machine = Machine::new();
        let (status, messages) = record(&machine, "--out out", fault);
        assert_eq!(status, Some(1), "{messages}");
        assert!(messages.contains(cause), "{messages}");
        assert!(!machine.0.path().join("out").exists());
    }
}
