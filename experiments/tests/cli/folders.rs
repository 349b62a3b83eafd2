//! Result folders: resuming, redrawing, and leaving alone what is not ours.

use std::fs;

use fgpu_analysis::{CellRow, Row};
use insta::assert_snapshot;

use crate::{Folder, TINY};

/// A run in format 1, which every later release must open.
pub fn kept() -> Folder {
    let folder = Folder::with(TINY);
    folder.write("out/run.json", include_str!("format-1/run.json"));
    folder.write("out/cells.csv", include_str!("format-1/cells.csv"));
    folder.write("out/variation.csv", include_str!("format-1/variation.csv"));
    folder
}

#[test]
fn a_kept_run_is_redrawn() {
    let folder = kept();
    assert_snapshot!(folder.succeeds("figures out").stdout);
    assert!(
        folder
            .read("out/figures/runtime-v100-2.svg")
            .contains("simulated")
    );
}

#[test]
fn a_kept_run_with_every_table_opens_whole() {
    let folder = Folder::with("");
    folder.copy_run("experiments/tests/cli/format-1/whole", ".");
    let printed = folder.succeeds("figures .").stdout;
    let mut figures = folder.list("figures");
    figures.retain(|name| name.ends_with(".svg"));
    assert_snapshot!(format!("{printed}\n{}", figures.join("\n")));
}

#[test]
fn a_newer_or_unfinished_run_is_not_redrawn() {
    for (from, to, cause) in [
        (r#""format": 1"#, r#""format": 2"#, "it has format 2"),
        (
            r#""finished": true"#,
            r#""finished": false"#,
            "has not finished",
        ),
    ] {
        let folder = kept();
        folder.write(
            "out/run.json",
            folder.read("out/run.json").replacen(from, to, 1),
        );
        assert!(folder.refuses("figures out").contains(cause));
    }
}

#[test]
fn a_rerun_and_a_redraw_repeat_the_first_run() {
    let folder = Folder::with(TINY);
    let figure = "out/figures/runtime-gtx1080-2.svg";
    let first = (
        folder.succeeds("run m.toml --out out").stdout,
        folder.read(figure),
    );
    let rerun = folder.succeeds("run m.toml --out out");
    assert!(rerun.stderr.starts_with("6 cells: 6 reused, 0 to run\n"));
    assert_eq!((rerun.stdout, folder.read(figure)), first);

    fs::remove_dir_all(folder.path("out/cells")).unwrap();
    fs::remove_dir_all(folder.path("out/figures")).unwrap();
    assert_eq!(
        (folder.succeeds("figures out").stdout, folder.read(figure)),
        first
    );
}

#[test]
fn an_edited_manifest_replaces_its_own_results_and_nothing_else() {
    let folder = Folder::with(TINY);
    folder.write("out/notes.txt", "mine");
    folder.succeeds("run m.toml --out out");
    folder.write("out/figures/sketch.svg", "mine");
    folder.write("m.toml", TINY.replace("[2]", "[1]"));
    folder.succeeds("run m.toml --out out");
    let mut figures = folder.list("out/figures");
    figures.retain(|name| !name.contains("-gtx1080-1."));
    assert_eq!(figures, ["sketch.svg"]);
    assert!(folder.path("out/figures/runtime-gtx1080-1.svg").exists());
    assert!(!folder.read("out/cells.csv").contains("gtx1080,2,"));
    assert_eq!(folder.read("out/notes.txt"), "mine");
}

#[test]
fn what_is_not_this_experiments_is_never_overwritten() {
    let mut refusals = Vec::new();
    for name in ["out/run.json", "out/cells.csv", "out/figures/plot.svg"] {
        let folder = Folder::with(TINY);
        folder.write(name, "{}");
        refusals.push(folder.refuses("run m.toml --out out"));
        assert_eq!(
            (folder.read(name).as_str(), folder.list("out").len()),
            ("{}", 1)
        );
    }
    for other in [
        "m.toml --device v100",
        "quickstart --device h100",
        "quickstart --backend cuda",
    ] {
        refusals.push(kept().refuses(&format!("run {other} --out out")));
    }
    assert_snapshot!(refusals.concat());
}

#[test]
fn unlike_numbers_of_sms_in_one_comparison_get_a_warning() {
    let is_flagged = |(own, qos): (usize, usize)| {
        let folder = Folder::with("");
        folder.copy_run("docs/results/h100-eighths", ".");
        let mut cells = CellRow::from_csv(&folder.read("cells.csv")).unwrap();
        for row in &mut cells {
            row.sms = Some(if row.confinement.is_some() { own } else { qos });
        }
        folder.write("cells.csv", CellRow::to_csv(&cells));
        folder
            .succeeds("figures .")
            .stdout
            .contains("than under mps-qos")
    };
    assert_eq!([(30, 32), (15, 16), (17, 16)].map(is_flagged), [false; 3]);
    assert_eq!([(12, 16), (14, 16), (18, 16)].map(is_flagged), [true; 3]);
}

#[test]
fn recording_leaves_a_table_of_the_users_alone() {
    let folder = Folder::with(TINY);
    folder.write("out/models.csv", "model,year\nT,1908\n");
    let message = folder.refuses("record m.toml --out out");
    assert!(message.contains("no table of fgpu"), "{message}");
}

#[test]
fn a_rerun_leaves_a_file_of_the_users_that_has_a_tables_name() {
    let folder = kept();
    folder.write("out/policies.csv", "mine");
    let message = folder.refuses("run quickstart --out out");
    assert!(message.contains("policies.csv"), "{message}");
    assert_eq!(folder.read("out/policies.csv"), "mine");
}
