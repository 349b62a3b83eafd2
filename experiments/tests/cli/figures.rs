//! `fgpu figures`: its files, the report, and the images that the docs show.

use std::fs;

use fgpu_analysis::{CellRow, Row};
use serde_json::{Value, json};

use crate::folders::kept;
use crate::{Folder, TINY, repository};

fn edit_record(folder: &Folder, edit: impl FnOnce(&mut Value)) {
    let mut record = serde_json::from_str(&folder.read("out/run.json")).unwrap();
    edit(&mut record);
    folder.write("out/run.json", record.to_string());
}

/// The kept run of `paper`, cut down to Fig. 9a.
fn gtx1080() -> Folder {
    let folder = Folder::with("");
    folder.copy_run("docs/results/paper-sim", "out");
    for (file, text) in folder.tables("out") {
        let lines = text.lines().filter(|line| !line.starts_with("sim,v100"));
        folder.write(&format!("out/{file}"), Vec::from_iter(lines).join("\n"));
    }
    folder
}

#[test]
fn a_run_gets_three_formats_and_a_report_that_a_redraw_repeats() {
    let folder = Folder::with(TINY);
    folder.succeeds("run m.toml --out out");
    let report = folder.read("out/report.html");
    let parts = [
        "In a simulation of the gtx1080",
        "<figure>",
        "<table>",
        "note: ",
        "fgpu run ",
    ];
    let places = parts.map(|part| report.find(part).expect(part));
    assert!(places.is_sorted(), "{places:?}");
    assert!(!report.contains("http") && !report.contains("<script"));
    for link in report
        .split("href=\"")
        .skip(1)
        .filter(|it| !it.starts_with('#'))
    {
        let (path, _) = link.split_once('"').unwrap();
        assert!(folder.path("out").join(path).is_file(), "{path}");
    }

    let svg = "out/figures/partitions-gtx1080-2.svg";
    assert!(folder.read(svg).contains("width=\"7.0000in\""));
    fs::remove_dir_all(folder.path("out/cells")).unwrap();
    folder.succeeds("figures out --columns 1");
    assert!(folder.read(svg).contains("width=\"3.5000in\""));
    assert_eq!(folder.read("out/report.html"), report);
    assert!(folder.refuses("figures out --columns 3").contains("1, 2"));
}

#[test]
fn a_users_text_stays_text_in_the_report() {
    let (folder, markup) = (kept(), "<script>a & b</script>");
    edit_record(&folder, |record| {
        let cell = json!({"device": "v100", "workload": "va"});
        record["failed"] = json!([{"cell": cell, "cause": markup}]);
        record["command"] = markup.into();
        record["manifest"]["description"] = markup.into();
        record["hardware"][0]["provenance"]["gpu"] = markup.into();
    });
    folder.succeeds("figures out");
    let report = folder.read("out/report.html");
    assert_eq!(report.matches("&lt;script&gt;a &amp; b").count(), 4);
    assert!(!report.contains("<script") && report.contains("before you cite this"));
}

#[test]
fn published_values_need_the_papers_sizes_and_the_built_in_profile() {
    let drawn = |edit: fn(&mut Value)| {
        let folder = gtx1080();
        edit_record(&folder, edit);
        folder.succeeds("figures out");
        ["paper-fig-9a.pdf", "paper-table-3.tex"]
            .map(|it| folder.path("out/figures").join(it).exists())
    };
    assert_eq!(drawn(|_| ()), [true, true]);
    assert_eq!(
        drawn(|it| it["manifest"]["workload"]["sn"]["params"]["elements"] = 1024.into()),
        [true, false]
    );
    assert_eq!(
        drawn(|it| it["hardware"][0]["profile"]["l2"]["ways"] = 8.into()),
        [false, false]
    );
}

#[test]
fn edited_numbers_are_drawn_or_refused() {
    let folder = Folder::with(TINY);
    folder.succeeds("run m.toml --out out");
    let mut cells = CellRow::from_csv(&folder.read("out/cells.csv")).unwrap();
    for (row, value) in cells.iter_mut().zip([0.0, 1.0, 9e14, 1e-300]) {
        (row.normalized_runtime, row.slowdown_pct, row.mean_us) = (value, value, value);
    }
    folder.write("out/cells.csv", CellRow::to_csv(&cells));
    edit_record(&folder, |it| {
        it["hardware"][0]["layout"]["sm_gpcs"] = json!([])
    });
    assert!(folder.succeeds("figures out").stdout.contains("layout"));

    cells[0].slowdown_pct = f64::INFINITY;
    folder.write("out/cells.csv", CellRow::to_csv(&cells));
    assert!(folder.refuses("figures out").contains("no possible result"));
}

/// `docs/redraw` fails if it does not make one of them.
#[test]
fn each_image_of_the_docs_is_kept_where_the_script_draws_it() {
    let pages = fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let mut count = 0;
    for page in pages.chain([repository().join("README.md")]) {
        for image in fs::read_to_string(&page).unwrap().split("![").skip(1) {
            let (path, _) = image.split_once("](").unwrap().1.split_once(')').unwrap();
            let parts = Vec::from_iter(path.trim_start_matches("docs/").split('/'));
            // A diagram shows no result, and is written as SVG.
            let is_drawn = matches!(parts[..], ["results", _, "figures", _]);
            assert!(is_drawn || path.ends_with(".svg"), "{path}");
            assert!(page.with_file_name(path).is_file(), "{path}");
            count += 1;
        }
    }
    assert!(count > 0);
}

#[test]
fn much_uncolored_memory_is_a_warning_in_the_terminal_and_the_report() {
    let folder = kept();
    let mut cells = CellRow::from_csv(&folder.read("out/cells.csv")).unwrap();
    let last = cells.last_mut().unwrap();
    assert_eq!((last.early_launch, last.uncolored_bytes), (None, None));
    last.uncolored_bytes = Some(3 << 20);
    folder.write("out/cells.csv", CellRow::to_csv(&cells));
    let printed = folder.succeeds("figures out").stdout;
    for text in [printed, folder.read("out/report.html")] {
        assert!(text.contains("sp: 3.0 MiB on 40 SMs"), "{text}");
    }
}
