//! The budgets' trade and the microbenchmarks' figures, of made-up tables.

mod support;

use fgpu_analysis::{Microbenchmarks, Row, Tables};
use fgpu_figures::{Figure, charts};
use support::assert_labels_are_apart;

fn rows<R: Row>(lines: impl IntoIterator<Item = String>) -> Vec<R> {
    let lines = Vec::from_iter(lines).join("\n");
    R::from_csv(&format!("{}\n{lines}", R::HEADER)).unwrap()
}

/// Each budget of `n` GB/s leaves the neighbors `n / 10` percent.
fn budgeted(interferers: &[&str], budgets: &[u32]) -> Tables {
    let line = |mechanism: &str, interferer: &str, slowdown: usize, paced: &str| {
        format!(
            "cuda,card,4,{mechanism},chase,{interferer},1,1,1,1,1,1,1,{slowdown},,,graph,,,1,0,\
             correct,,,,0.25,{paced},false,1,,,,,,,"
        )
    };
    let mut lines = vec![line("sm", "idle", 0, ",")];
    for (index, interferer) in interferers.iter().enumerate() {
        lines.push(line("sm", interferer, 150 + index, ","));
        for budget in budgets {
            let (mechanism, paced) = (
                format!("sm-{budget}GBps"),
                format!("{budget},{}", budget / 10),
            );
            lines.push(line(
                &mechanism,
                interferer,
                *budget as usize / 20 + index,
                &paced,
            ));
        }
    }
    Tables {
        cells: rows(lines),
        ..Tables::default()
    }
}

/// With `size` pairs, threads and colors, whose numbers grow by `step`.
fn microbenchmarks(backend: &str, size: u64, step: u64) -> Tables {
    let pair = |line| format!("{backend},card,{},{}", line * 128, 1000 + line * step);
    let case = |case| (1..=size).map(move |n| format!("{backend},card,{case},{n},{}", n * step));
    let color = |own: u64| {
        (0..size).map(move |other| {
            let (sides, slowdown) = ([own % 2, other % 2], (own + other) * step);
            format!(
                "{backend},card,a,b,{own},{},{other},{},1,1,1,{slowdown},0,,",
                sides[0], sides[1]
            )
        })
    };
    Tables {
        microbenchmarks: Microbenchmarks {
            row_conflicts: rows((0..size).map(pair)),
            shared_resources: rows(["SCSB", "DM"].into_iter().flat_map(case)),
            color_matrix: rows((0..size).flat_map(color)),
        },
        ..Tables::default()
    }
}

fn names(tables: &Tables) -> Vec<String> {
    charts(tables).iter().map(|chart| chart.name()).collect()
}

fn figures(tables: &Tables) -> Vec<Figure> {
    let charts = charts(tables);
    charts.iter().map(|chart| chart.draw(0).unwrap()).collect()
}

#[test]
fn budgets_get_their_own_bars_and_a_labeled_trade() {
    let tables = budgeted(&["read"], &[450, 750]);
    assert_eq!(
        names(&tables),
        [
            "runtime-card-4",
            "runtime-card-4-sm-budgets",
            "budgets-card-4-sm-chase"
        ]
    );
    let trade = figures(&tables)[2].svg().unwrap();
    for text in [
        "card, 4 partitions, chase under sm: measured",
        "read",
        "450",
        "750",
        "none",
    ] {
        assert!(trade.contains(&format!("\n{text}\n")), "{text}");
    }
}

#[test]
fn each_microbenchmark_says_where_its_numbers_came_from() {
    for (backend, origin) in [("sim", ": simulated\n"), ("cuda", ": measured\n")] {
        let tables = microbenchmarks(backend, 2, 1);
        assert_eq!(
            names(&tables),
            [
                "row-conflicts-card",
                "shared-resources-card",
                "color-matrix-card"
            ]
        );
        for figure in figures(&tables) {
            assert!(figure.svg().unwrap().contains(origin));
        }
    }
}

#[test]
fn no_label_meets_another_or_the_edge() {
    let long: Vec<String> = (10..40).map(|n| format!("{}{n}", "W".repeat(38))).collect();
    let long: Vec<&str> = long.iter().map(String::as_str).collect();
    for tables in [
        budgeted(&["read", "copy", "write"], &[450, 550, 600, 610, 620, 750]),
        budgeted(&long, &[1, 1000]),
        microbenchmarks("sim", 1, 0),
        microbenchmarks("sim", 8, 11),
        microbenchmarks("cuda", 16, 12_345),
    ] {
        figures(&tables).iter().for_each(assert_labels_are_apart);
    }
}

#[test]
fn a_table_with_more_colors_than_any_device_is_refused() {
    let tables = microbenchmarks("sim", 65, 1);
    let refusal = charts(&tables)[2].draw(0).unwrap_err().to_string();
    assert!(refusal.contains("over 64 colors"), "{refusal}");
}
