//! `fgpu record`.

use std::fs;

use fgpu::core::{Nanos, Workload};

use crate::machine::Machine;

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
    fs::write(machine.path("two.toml"), manifest).unwrap();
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
    let folder = machine.path("results/two-recordings");
    let replay = fgpu_replay::Replay::open(&folder.join("va elements=1000.fgrec")).unwrap();
    assert_eq!(fgpu_replay::Traffic::of(&replay).stored.0, 16_000);
    let times = replay.measured_times().unwrap();
    assert_eq!(
        (&*times.device, &times.steps[..]),
        ("t8", &[Nanos(2000)][..])
    );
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
    let folder = machine.path("mine");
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
    let source = include_str!("../../workloads/src/va/kernel.cu");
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
        assert!(!machine.path("out").exists());
    }
}

#[test]
fn a_busy_card_leaves_no_recording_with_wrong_times() {
    let machine = Machine::new().with_nvml();
    let (status, messages) = record(&machine, "--out out", "IsBusy");
    assert_eq!(status, Some(1), "{messages}");
    assert!(messages.contains("the GPU is busy"), "{messages}");
    assert!(!machine.path("out").exists());
    assert_eq!(record(&machine, "--out out", "").0, Some(0));
}
