//! Tables from measurements whose statistics can be worked out by hand.

use std::collections::HashMap;

use fgpu_analysis::{
    CellId, CellRow, ColorPairRow, Listed, Measurement, NeighborWork, Overview, Row, Setting,
    Tables, VariationRow,
};
use fgpu_core::{
    BackendKind, Bandwidth, Bytes, ClockReading, Confinement, Grant, Granted, Nanos, OutputCheck,
};
use insta::assert_snapshot;

fn id(workload: &str, interferer: &str) -> CellId {
    CellId {
        setting: Setting {
            backend: BackendKind::Cuda,
            device: "card".parse().unwrap(),
            partitions: 4,
            mechanism: "sm".parse().unwrap(),
        },
        workload: workload.parse().unwrap(),
        interferer: interferer.parse().unwrap(),
    }
}

/// With ten jobs of each neighbor's length. Times are in microseconds.
fn measurement(samples: &[u64], neighbors: &[u64]) -> Measurement {
    let work = |&micros: &u64| NeighborWork {
        jobs: 10,
        time: Nanos::micros(10 * micros),
    };
    Measurement {
        samples: samples.iter().copied().map(Nanos::micros).collect(),
        discarded: 0,
        neighbors: neighbors.iter().map(work).collect(),
        granted: Granted {
            confinement: None,
            coloring: None,
            submission: fgpu_core::Submission::Stream,
            sampled: false,
            partitions: Vec::new(),
        },
        outputs: OutputCheck::Correct,
        clock: None,
        foreign_process: None,
        retries: 0,
        causes: None,
        repeat_starts: Vec::new(),
    }
}

fn listed() -> Vec<Listed> {
    let cells = |workload| ["idle", "a", "b"].map(|interferer| id(workload, interferer));
    ["a", "b"]
        .into_iter()
        .flat_map(cells)
        .map(quarter)
        .collect()
}

fn quarter(id: CellId) -> Listed {
    Listed { id, share: 0.25 }
}

fn measured() -> HashMap<CellId, Measurement> {
    let baseline = |name| id(name, "idle").baseline(&name.parse().unwrap());
    let queued = |name| id(name, "idle").queued_baseline(&name.parse().unwrap());
    HashMap::from([
        (baseline("a"), measurement(&[90, 110], &[])),
        (baseline("b"), measurement(&[10], &[])),
        (queued("a"), measurement(&[95], &[])),
        (queued("b"), measurement(&[5], &[])),
        (id("a", "idle"), measurement(&[200], &[])),
        (id("a", "a"), measurement(&[400], &[400, 400, 400])),
        (id("a", "b"), measurement(&[900, 300, 300], &[20, 40, 100])),
        (id("b", "idle"), measurement(&[40], &[])),
        (id("b", "a"), measurement(&[44], &[500, 500, 500])),
        (id("b", "b"), measurement(&[39], &[40, 40, 40])),
    ])
}

#[test]
fn a_row_follows_the_definitions() {
    let row = &Tables::derive(&listed(), &measured()).cells[2];
    assert_eq!(
        (row.mean_us, row.p50_us, row.p99_us, row.max_us),
        (500.0, 300.0, None, 900.0)
    );
    assert_eq!(row.baseline_us, 100.0);
    assert_eq!(row.normalized_runtime, 1.25);
    assert_eq!(row.slowdown_pct, 150.0);
    // 100/500 for the measured tenant, and 5/20 + 5/40 + 5/100 for its neighbors.
    assert_eq!(row.throughput, 0.625);
}

#[test]
fn a_budget_is_judged_by_the_neighbor_that_lost_most() {
    let budgeted = |interferer| {
        let mut id = id("a", interferer);
        let label = id.setting.mechanism.with_budget(Bandwidth::gb_per_s(600));
        id.setting.mechanism = label.unwrap();
        id
    };
    let listed = ["idle", "b"].map(budgeted).map(quarter);
    let mut measured = measured();
    measured.insert(budgeted("b"), measurement(&[220], &[25, 80, 100]));
    let tables = Tables::derive(&listed, &measured);
    let row = |row: &CellRow| (row.slowdown_pct, row.least_kept_pct);
    let rows: Vec<_> = tables.cells.iter().map(row).collect();
    assert_eq!(rows, [(0.0, None), (10.0, Some(50.0))]);
    assert_snapshot!(Overview(&tables));

    measured.remove(&id("a", "b"));
    assert_eq!(Tables::derive(&listed, &measured).variation, []);
}

#[test]
fn variation_is_the_largest_slowdown_and_is_summarized_over_workloads() {
    let tables = Tables::derive(&listed(), &measured());
    let worst = |row: &VariationRow| (row.variation_pct, row.worst_interferer.to_string());
    let worst: Vec<_> = tables.variation.iter().map(worst).collect();
    assert_eq!(worst, [(150.0, "b".into()), (10.0, "a".into())]);
    let summary = tables.summaries().pop().unwrap();
    assert_eq!(
        (summary.mean_variation_pct, summary.idle_runtime),
        (80.0, 0.75)
    );
    assert_eq!(summary.worst.workload.as_str(), "a");
}

#[test]
fn with_no_interferer_the_overview_gives_runtimes() {
    let listed = [id("a", "idle"), id("b", "idle")].map(quarter);
    assert_snapshot!(Overview(&Tables::derive(&listed, &measured())));
}

#[test]
fn a_workload_that_lacks_a_cell_has_no_variation() {
    let mut measured = measured();
    measured.remove(&id("a", "b"));
    let tables = Tables::derive(&listed(), &measured);
    assert_eq!((tables.cells.len(), tables.variation.len()), (5, 1));
    assert_eq!(tables.variation[0].workload.as_str(), "b");
}

#[test]
fn throttling_an_unread_clock_and_many_discards_get_warnings() {
    let mut measured = measured();
    let baseline = id("a", "a").baseline(&"a".parse().unwrap());
    measured.get_mut(&baseline).unwrap().clock = Some(ClockReading {
        sm_mhz: 1400,
        throttled: true,
    });
    measured.get_mut(&id("b", "a")).unwrap().discarded = 1;
    assert_snapshot!(Overview(&Tables::derive(&listed(), &measured)));
}

#[test]
fn a_row_is_flagged_for_each_run_behind_its_numbers() {
    let mut budgeted = id("a", "b");
    let label = budgeted
        .setting
        .mechanism
        .with_budget(Bandwidth::gb_per_s(600));
    budgeted.setting.mechanism = label.unwrap();
    let flags_after = |disturbed: &CellId| {
        let mut measured = measured();
        measured.insert(budgeted.clone(), measurement(&[220], &[25, 80, 100]));
        for (id, run) in &mut measured {
            let throttled = id == disturbed;
            run.clock = Some(ClockReading {
                sm_mhz: 1400,
                throttled,
            });
            run.foreign_process = Some(throttled);
        }
        let row = &Tables::derive(&[quarter(budgeted.clone())], &measured).cells[0];
        [row.throttled, row.baseline_throttled, row.foreign_process].map(Option::unwrap)
    };
    for reference in [
        budgeted.baseline(&budgeted.workload),
        budgeted.queued_baseline(&budgeted.interferer),
        id("a", "idle"),
        id("a", "b"),
    ] {
        assert_eq!(
            flags_after(&reference),
            [false, true, true],
            "{reference:?}"
        );
    }
    assert_eq!(flags_after(&budgeted), [true, false, true]);
    assert_eq!(flags_after(&id("a", "a")), [false; 3]);
}

#[test]
fn a_pair_of_colors_is_flagged_for_its_idle_run() {
    let [cool, hot] = [false, true].map(|throttled| Measurement {
        clock: Some(ClockReading {
            sm_mhz: 1400,
            throttled,
        }),
        ..measurement(&[100], &[])
    });
    let flag = |idle| ColorPairRow::new(&id("a", "b"), [0, 1], [0, 0], &cool, idle).throttled;
    assert_eq!([flag(&cool), flag(&hot)], [Some(false), Some(true)]);
}

fn assert_round_trip<R: Row + PartialEq + std::fmt::Debug>(rows: &[R]) {
    let text = String::from_utf8(R::to_csv(rows)).unwrap();
    assert_eq!(R::from_csv(&text).unwrap(), rows);

    let mut by_field_names = csv::Writer::from_writer(Vec::new());
    rows.iter()
        .for_each(|row| by_field_names.serialize(row).unwrap());
    assert_eq!(by_field_names.into_inner().unwrap(), text.as_bytes());
}

#[test]
fn tables_are_read_back_as_they_were_written() {
    let tables = Tables::derive(&listed(), &measured());
    assert_round_trip(&tables.cells);
    assert_round_trip(&tables.variation);
    assert_eq!(
        CellRow::to_csv(&[]),
        format!("{}\n", CellRow::HEADER).as_bytes()
    );
}

/// The row of `a` beside itself, where each of the three cells that it needs is `made` from a factor.
fn row_of(backend: BackendKind, made: impl Fn(u64) -> Measurement) -> CellRow {
    let mut cell = id("a", "a");
    cell.setting.backend = backend;
    let cells = [
        (cell.baseline(&cell.workload), 1),
        (cell.idle(), 4),
        (cell.clone(), 6),
    ];
    let measured = cells.map(|(id, factor)| (id, made(factor))).into();
    Tables::derive(&[quarter(cell)], &measured).cells.remove(0)
}

#[test]
fn the_jobs_of_one_run_give_an_interval_on_a_card_and_none_on_the_simulator() {
    let noisy = |factor| {
        measurement(
            &Vec::from_iter((0..100).map(|job| factor * (100 + job % 7))),
            &[],
        )
    };
    let simulated = row_of(BackendKind::Sim, noisy);
    let intervals =
        |row: &CellRow| [row.mean(), row.normalized(), row.slowdown()].map(|it| it.interval);
    assert_eq!(intervals(&simulated), [None; 3]);
    let measured = intervals(&row_of(BackendKind::Cuda, noisy));
    for (interval, value) in measured.into_iter().zip([617.7, 1.5, 50.0]) {
        let [low, high] = interval.unwrap();
        assert!(0.98 * value < low && low < value && value < high && high < 1.02 * value);
    }
}

#[test]
fn each_repeat_counts_the_same_and_ratios_are_taken_round_by_round() {
    let row = row_of(BackendKind::Sim, |factor| {
        let mut pooled = measurement(&[90 * factor; 5], &[]);
        pooled.add_repeat(measurement(&[100 * factor], &[]));
        pooled.add_repeat(measurement(&[110 * factor], &[]));
        pooled
    });
    assert_eq!((row.repeats, row.samples, row.mean_us), (3, 7, 600.0));
    // The means' deviation is 60, and t is 4.3027.
    assert_eq!(row.mean().interval, Some([450.952, 749.048]));
    assert_eq!(row.slowdown().interval, Some([50.0, 50.0]));
}

#[test]
fn a_row_is_free_of_foreign_processes_only_if_each_of_its_cells_is_known_to_be() {
    let flag = |baseline, others| {
        let made = |factor| Measurement {
            foreign_process: if factor == 1 { baseline } else { others },
            ..measurement(&[100], &[])
        };
        row_of(BackendKind::Cuda, made).foreign_process
    };
    assert_eq!(flag(Some(false), Some(false)), Some(false));
    assert_eq!(flag(Some(false), None), None);
    assert_eq!(flag(Some(true), None), Some(true));
}

/// A grant of two SMs with both passes.
fn rewritten(throttled_launches: u64, uncolored: Bytes) -> Grant {
    Grant {
        has_priority: false,
        sm_count: 2,
        sms: None,
        colors: None,
        budget: None,
        early_launch: true,
        throttled_launches: Some(throttled_launches),
        uncolored: Some(uncolored),
        measured_times: false,
    }
}

#[test]
fn passes_and_uncolored_memory_are_the_measured_tenants() {
    let row = row_of(BackendKind::Cuda, |_| {
        let mut run = measurement(&[100], &[]);
        run.granted.partitions = vec![rewritten(3, Bytes(512)), rewritten(9, Bytes(0))];
        run.granted.partitions[1].early_launch = false;
        run
    });
    assert_eq!(
        (
            row.early_launch,
            row.throttled_launches,
            row.uncolored_bytes
        ),
        (Some(true), Some(3), Some(512))
    );
    assert_round_trip(&[row]);
}

#[test]
fn retries_add_up_over_repeats_and_apply_only_to_persistent_blocks_on_a_card() {
    let retries = |backend, confinement| {
        let made = |_| {
            let mut run = measurement(&[100], &[]);
            (run.retries, run.granted.confinement) = (2, Some(confinement));
            run.add_repeat(run.clone());
            run
        };
        row_of(backend, made).retries
    };
    assert_eq!(retries(BackendKind::Cuda, Confinement::Persistent), Some(4));
    assert_eq!(retries(BackendKind::Cuda, Confinement::Green), None);
    assert_eq!(retries(BackendKind::Sim, Confinement::Persistent), None);
}

#[test]
fn uncolored_memory_is_a_warning_beyond_64_kib_for_each_sm() {
    let printed = |uncolored| {
        let mut measured = measured();
        for (id, run) in &mut measured {
            let is_a = id.workload.as_str() == "a";
            run.granted.partitions = vec![rewritten(0, if is_a { uncolored } else { Bytes(8) })];
        }
        Overview(&Tables::derive(&listed(), &measured)).to_string()
    };
    let most = Bytes::kib(128);
    assert!(!printed(most).contains("uncolored"));
    let warned = printed(Bytes(most.0 + 1));
    assert_snapshot!(&warned[warned.rfind("warning").unwrap()..], @r"
    warning: in 3 of 6 cells local memory and variables that have no color exceed 64.0 KiB for each SM, so they may pass the L1 caches and reach the neighbors' colors; see `uncolored_bytes` in cells.csv
      a: 128.0 KiB on 2 SMs
    ");
}
