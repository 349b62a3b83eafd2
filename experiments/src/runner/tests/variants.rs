//! Sweeps with shares, limits, confinements, pages and budgets.

use fgpu_analysis::{CellRow, distinct};

use super::*;

/// A manifest in which each sweep measures `mm` beside `va` with its own further keys.
fn sweeps(keys: &[&str]) -> Experiment {
    let sweep = |keys| {
        format!("[[sweep]]\ndevice = 'v100'\nworkloads = ['mm']\ninterferers = ['va']\n{keys}\n")
    };
    let sweeps: String = keys.iter().map(sweep).collect();
    Experiment::of(format!("name = 'test'\n{sweeps}"))
}

fn labels(experiment: Experiment) -> String {
    let rows = experiment.tables().cells;
    distinct(rows.iter().map(|row| row.mechanism.as_str())).join(" ")
}

#[test]
fn every_variant_has_a_name_of_its_own() {
    let all = sweeps(&[
        "mechanisms = ['sm-color']\nshares = [2, 1, 1]\nconfinement = 'persistent'\n\
         pages = 'shared'\nbudgets = ['62.5 GB/s']",
        "mechanisms = ['sm-color']\npartitions = [2]\npages = 'identity'",
        "mechanisms = ['sm-color']\npartitions = [2]\npages = 'private'",
        "mechanisms = ['sm-color']\nshares = [3, 3]",
        "mechanisms = ['sm', 'mps-qos']\npartitions = [2]\nconfinement = 'green'",
    ]);
    assert_eq!(
        labels(all),
        "mps-qos sm-green sm-color sm-color-identity sm-color-2+1+1-persistent-shared-pages \
         sm-color-2+1+1-persistent-shared-pages-62.5GBps"
    );
}

#[test]
fn a_confinement_that_all_share_is_in_no_name_but_in_the_key() {
    let with = |confinement| {
        let keys = format!("mechanisms = ['sm']\npartitions = [2]\nconfinement = '{confinement}'");
        sweeps(&[&keys])
    };
    assert_eq!(labels(with("green")), "sm");
    let dir = tempdir().unwrap();
    let runs = |confinement| with(confinement).run(&dir).1.len();
    assert_eq!(
        [runs("green"), runs("persistent"), runs("green")],
        [4, 2, 0]
    );
}

#[test]
fn a_runtime_is_normalized_by_the_first_share() {
    let tables = sweeps(&["mechanisms = ['sm-color']\nshares = [3, 1]"]).tables();
    let row = &tables.cells[0];
    assert_eq!(
        (row.partitions, row.sms, row.colors),
        (2, Some(60), Some(6))
    );
    // The script takes twice the baseline in any of two partitions.
    assert_eq!((row.share, row.normalized_runtime), (Some(0.75), 1.5));
}

#[test]
fn budgets_pace_the_interferers_and_share_one_idle_cell() {
    let keys = "mechanisms = ['sm']\npartitions = [2]\nbudgets = ['1 TB/s', '200 GB/s']";
    let (result, runs) = sweeps(&[keys]).run(&tempdir().unwrap());
    assert_eq!(
        runs[2..],
        ["sm/2: mm", "sm/2: mm va", "sm/2: mm va", "sm/2: mm va"]
    );
    let row = |row: &CellRow| (row.slowdown_pct, row.budget_gb_per_s, row.least_kept_pct);
    let rows: Vec<_> = result.unwrap().1.cells.iter().map(row).collect();
    let idle = (0.0, None, None);
    let paced = |budget| (0.0, Some(budget), Some(80.0));
    assert_eq!(
        rows,
        [
            idle,
            (100.0, None, None),
            idle,
            paced(200.0),
            idle,
            paced(1000.0)
        ]
    );
}

#[test]
fn sweeps_that_differ_in_their_memory_limits_share_their_cells() {
    let plain = "mechanisms = ['sm']\npartitions = [2]";
    let limited = format!("{plain}\nmemory_limit = '1 GiB'");
    let (result, runs) = sweeps(&[plain, &limited]).run(&tempdir().unwrap());
    assert_eq!(
        (result.unwrap().1, runs.len()),
        (sweeps(&[plain]).tables(), 4)
    );
}
