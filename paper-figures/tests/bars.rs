//! Bar charts of made-up tables.

mod support;

use fgpu_analysis::{CellRow, Row, Tables, VariationRow};
use fgpu_figures::{Figure, charts};
use support::assert_labels_are_apart;

/// Idle cells have a normalized runtime of 0.5, and each further interferer adds `rise`.
fn tables(
    backend: &str,
    mechanisms: &[&str],
    workloads: &[&str],
    interferers: &[&str],
    rise: f64,
) -> Tables {
    let (mut cells, mut variation) = (CellRow::HEADER.to_owned(), VariationRow::HEADER.to_owned());
    let most = rise * interferers.len() as f64 * 200.0;
    for mechanism in mechanisms {
        for workload in workloads {
            let id = format!("{backend},card,2,{mechanism},{workload}");
            for (index, interferer) in (0..).zip(["idle"].iter().chain(interferers)) {
                let runtime = 0.5 + f64::from(index) * rise;
                cells += &format!(
                    "\n{id},{interferer},1,1,1,1,1,1,{runtime},0,,,graph,,,1,0,correct,,,,0.5,,,false,1,,,,,,,"
                );
            }
            variation += &format!("\n{id},{most},va,0.5,1");
        }
    }
    Tables {
        cells: Row::from_csv(&cells).unwrap(),
        variation: Row::from_csv(&variation).unwrap(),
        ..Tables::default()
    }
}

fn draw(tables: &Tables, failed_cells: usize) -> Figure {
    let [chart] = &charts(tables)[..] else {
        panic!("one device has one chart")
    };
    chart.draw(failed_cells).unwrap()
}

fn small(backend: &str) -> Tables {
    tables(backend, &["sm"], &["mm", "sp"], &["va"], 0.75)
}

#[test]
fn a_small_chart() {
    let svg = draw(&small("sim"), 0).svg().unwrap();
    let (fonts, drawing): (Vec<_>, Vec<_>) = svg.lines().partition(|l| l.starts_with("@font-face"));
    assert_eq!(fonts.len(), 2);
    insta::assert_snapshot!(drawing.join("\n"));
}

#[test]
fn a_chart_says_where_its_numbers_came_from_and_whether_some_are_missing() {
    let svg = |backend, failed| draw(&small(backend), failed).svg().unwrap();
    assert!(svg("sim", 0).contains("card, 2 partitions: simulated\n"));
    assert!(svg("cuda", 3).contains("measured (incomplete: 3 of the run"));
}

#[test]
fn the_png_has_both_columns_of_a_paper_at_300_dpi() {
    let png = draw(&small("sim"), 0).png().unwrap();
    let reader = png::Decoder::new(&png[..]).read_info().unwrap();
    assert_eq!(reader.info().width, 2100);
    assert_eq!(reader.info().pixel_dims.unwrap().xppu, 11811);
}

#[test]
fn no_label_meets_another_or_the_edge() {
    let mechanisms = [
        "time-slice",
        "mps",
        "mps-qos",
        "sm",
        "sm-color",
        "sm-color-shared",
    ];
    let stressors = [
        "read", "read-l2", "copy", "write", "gather", "chase", "fma", "tensor",
    ];
    let long: Vec<String> = (10..30).map(|n| format!("{}{n}", "W".repeat(38))).collect();
    let long: Vec<&str> = long.iter().map(String::as_str).collect();
    for tables in [
        tables(
            "cuda",
            &mechanisms[..5],
            &["mm", "sn", "va", "sp", "fwt", "cfd"],
            &["mm", "fwt", "va"],
            3.0,
        ),
        tables("cuda", &mechanisms, &stressors, &stressors, 900.0),
        tables("sim", &mechanisms[..2], &long, &long[..9], 0.1),
        tables("sim", &mechanisms, &["va"], &long[..9], 0.001),
        tables("sim", &mechanisms, &["va"], &[], 0.0),
    ] {
        assert_labels_are_apart(&draw(&tables, 100_000));
    }
}
