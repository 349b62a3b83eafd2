//! Runs on a driver that keeps its word.

use std::fs;
use std::os::unix::fs::MetadataExt;

use fgpu_analysis::{CellRow, PolicyRow, Row, TenantRow};

use crate::machine::{Machine, QUICK_SAMPLING, assert_fails, side_by_side};
use crate::sweeps::LARGE;

const ALONE: &str = "partitions = [1]\nmechanisms = ['time-slice']";

#[test]
fn all_mechanisms_of_a_sweep_give_correct_outputs_and_leave_nothing() {
    let machine = Machine::unprobed();
    let mechanisms = [
        "time-slice",
        "mps",
        "mps-priority",
        "mps-qos",
        "sm",
        "sm-color",
    ];
    let (_, cells) = machine.results_of(machine.run(&mechanisms, "").args(LARGE));
    for mechanism in mechanisms {
        let row = format!("cuda,t8,2,{mechanism},va,va,");
        let row = cells.lines().find(|line| line.starts_with(&row));
        assert!(row.is_some_and(|row| row.contains(",correct")), "{cells}");
    }
    assert_eq!(machine.count("below normal"), 1);
    assert_fails(&mut machine.run(&["mig"], ""), 2, "mig is");
}

#[test]
fn quarters_work_on_private_and_on_shared_pages() {
    side_by_side(["private", "shared"], |pages| {
        let keys = format!("partitions = [4]\nmechanisms = ['sm-color']\npages = '{pages}'");
        let machine = Machine::new();
        let (_, cells) = machine.results_of(machine.sweep(&keys, "").args(LARGE));
        assert_eq!(
            cells.matches(",green,rewrite,graph,2,1,").count(),
            2,
            "{cells}"
        );
    });
}

#[test]
fn a_budget_paces_the_neighbor_alone() {
    let machine = Machine::new();
    let keys = "partitions = [2]\nmechanisms = ['sm']\nbudgets = ['2 GB/s']";
    machine.results_of(&mut machine.sweep(keys, ""));
    let log = machine.log().into_iter().map(|(_, event)| event);
    // 4 SMs hold 128 warps, so at 1 GHz a sector costs each 2048 cycles, counted in 256ths.
    let paces: Vec<_> = log.filter(|event| event.starts_with("paced")).collect();
    assert_eq!(paces, [format!("paced at {}", 2048 * 256)]);
}

#[test]
fn a_driver_without_green_streams_gets_persistent_blocks_and_the_run_says_so() {
    let (machine, keys) = (
        Machine::unprobed(),
        "partitions = [2]\nmechanisms = ['sm-color']",
    );
    let (output, cells) = machine.results_of(&mut machine.sweep(keys, "IsOld"));
    assert!(output.contains("persistent"), "{output}");
    assert_eq!(
        cells.matches(",persistent,rewrite,graph,4,2,").count(),
        2,
        "{cells}"
    );

    let (machine, green) = (Machine::new(), format!("{keys}\nconfinement = 'green'"));
    assert_fails(
        &mut machine.sweep(&green, "IsOld"),
        2,
        "need a driver for CUDA 12.5",
    );
}

#[test]
fn a_survey_is_kept_for_the_next_run_and_a_damaged_one_is_taken_again() {
    let machine = Machine::unprobed();
    let run = || machine.results_of(&mut machine.sweep(ALONE, ""));
    run();
    let file = machine.survey_file();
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
fn each_repeat_has_new_processes() {
    let machine = Machine::new();
    machine.results_of(machine.sweep(ALONE, "").args(["--set", "repeats=3"]));
    assert_eq!(machine.count("working"), 3);
}

#[test]
fn only_a_process_of_someone_else_flags_cells() {
    side_by_side([("", false), ("HasGuest", true)], |(fault, flag)| {
        let machine = Machine::new().with_nvml();
        let (_, cells) = machine.results_of(&mut machine.run(&["time-slice", "sm"], fault));
        let rows = CellRow::from_csv(&cells).unwrap();
        let flags = rows.into_iter().map(|row| row.foreign_process);
        assert_eq!(Vec::from_iter(flags), [Some(flag); 4]);
    });
}

#[test]
fn tenants_follow_a_schedule_and_move_when_one_leaves() {
    let manifest = r#"
        name = "stand-in"
        backend = "cuda"
        workload.va.elements = 5001
        policy.feedback.mechanism = "sm"
        [[scenario]]
        name = "leaving"
        device = "t8"
        duration = "1 s"
        policies = ["feedback"]
        worst_neighbors = ["va"]
        tenant = [
            { name = "early", workload = "va", period = "40 ms", deadline = "100 s", leave = "200 ms" },
            { workload = "va" },
        ]
        "#;
    let machine = Machine::new().with_nvml();
    run_cleanly(&machine, manifest);
    let policy = &PolicyRow::from_csv(&machine.read("out/policies.csv")).unwrap()[0];
    assert!(policy.changes > Some(0));
    assert_eq!(policy.outputs, Some(fgpu_core::OutputCheck::Correct));
    // Known only if it is known of the run and of each baseline.
    assert_eq!(policy.foreign_process, Some(false));
    let early = &TenantRow::from_csv(&machine.read("out/tenants.csv")).unwrap()[0];
    assert_eq!((early.jobs, early.missed), (5, Some(0)));
}

#[test]
fn a_best_effort_tenant_stops_while_jobs_are_urgent() {
    // The service never has slack, and never a moment without a job.
    let manifest = r#"
        name = "stand-in"
        backend = "cuda"
        workload.va.elements = 5001
        [[scenario]]
        name = "overloaded"
        device = "t8"
        duration = "300 ms"
        tenant = [
            { name = "service", workload = "va", period = "3 ms", deadline = "1 ms" },
            { workload = "va" },
        ]
        "#;
    let machine = Machine::new();
    run_cleanly(&machine, manifest);
    let rows = TenantRow::from_csv(&machine.read("out/tenants.csv")).unwrap();
    assert_eq!([rows[0].sm_count, rows[1].sm_count], [8, 8]);
    // A job of 4 ms begins only when its wait of 10 ms has run out.
    assert!(rows[1].p50_response_us >= Some(14_000.0), "{:?}", rows[1]);
    assert!(machine.count("has priority") > 0);
}

/// Its results go to `out`.
fn run_cleanly(machine: &Machine, manifest: &str) {
    fs::write(
        machine.path("m.toml"),
        format!("{QUICK_SAMPLING}{manifest}"),
    )
    .unwrap();
    let output = machine
        .command("")
        .args(["run", "m.toml", "--out", "out"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(machine.is_clean(&[]), Ok(()));
}
