//! In every kind of figure, at both widths and bare, no label meets another or the edge.

use fgpu_analysis::Tables;
use fgpu_figures::{Columns, Facts, Gallery};

use crate::bare::BARE;
use crate::geometry::assert_labels_are_apart;
use crate::made_up::{Sweep, budgeted, list, microbenchmarks, on_axis, scenario, wide};

fn check(tables: &Tables, facts: &Facts) {
    let facts = Facts {
        failed_cells: 100_000,
        ..facts.clone()
    };
    let charts = Gallery::new(tables, &facts).charts;
    assert!(!charts.is_empty());
    for chart in charts {
        println!("{} bare", chart.name());
        (chart.draw_in(BARE).unwrap().iter()).for_each(assert_labels_are_apart);
        for columns in [Columns::One, Columns::Two] {
            println!("{} in {columns:?}", chart.name());
            chart
                .draw(columns)
                .unwrap()
                .iter()
                .for_each(assert_labels_are_apart);
        }
    }
}

fn check_sweep(sweep: Sweep) {
    let mut tables = sweep.tables();
    tables.cells[0].throttled = Some(true);
    check(&tables, &sweep.facts());
}

#[test]
fn the_papers_sweep_and_one_with_huge_slowdowns() {
    let stressors = list("read,read-l2,copy,write,gather,chase,fma,tensor");
    let paper = Sweep {
        mechanisms: list("time-slice,mps,mps-qos,sm,sm-color"),
        workloads: list("mm,sn,va,sp,fwt,cfd"),
        interferers: list("mm,fwt,va"),
        ..Sweep::default()
    };
    check_sweep(Sweep {
        mechanisms: list("sm,sm-color-shared"),
        workloads: stressors.clone(),
        interferers: stressors,
        rise: 900.0,
        repeats: Some(3),
        ..paper.clone()
    });
    check_sweep(paper);
}

#[test]
fn every_variant_of_the_passes() {
    check_sweep(Sweep {
        mechanisms: list(
            "mps-qos,mps-qos-early,sm,sm-early-throttled,sm-color,sm-color-no-early,\
             sm-color-unthrottled,sm-color-green-identity-no-early-unthrottled",
        ),
        ..Sweep::default()
    });
}

#[test]
fn twenty_workloads_with_long_names() {
    for bytes in [3, 40] {
        check_sweep(Sweep {
            mechanisms: list("sm,sm-color"),
            workloads: wide(20, bytes),
            interferers: wide(3, bytes),
            ..Sweep::default()
        });
    }
}

#[test]
fn the_longest_names_everywhere() {
    check_sweep(Sweep {
        devices: wide(1, 96),
        partitions: 8,
        mechanisms: wide(2, 96),
        workloads: wide(3, 96),
        interferers: wide(2, 96),
        repeats: Some(1),
        ..Sweep::default()
    });
}

#[test]
fn many_interferers_or_none() {
    for interferers in [wide(20, 6), Vec::new()] {
        check_sweep(Sweep {
            interferers,
            rise: 0.001,
            ..Sweep::default()
        });
    }
}

#[test]
fn axes_of_numbers_and_of_words() {
    let long = &wide(1, 40)[0];
    for workloads in [
        on_axis("va", "elements", (10..40).map(|power| 1_u64 << power)),
        on_axis("va", "size", ["512KiB", "1MiB", "1025KiB", "4MiB"]),
        on_axis(long, "a_parameter_of_some_length", wide(5, 24)),
    ] {
        check_sweep(Sweep {
            workloads,
            ..Sweep::default()
        });
    }
}

#[test]
fn budgets_and_microbenchmarks() {
    let facts = Sweep {
        devices: list("gtx1080"),
        ..Sweep::default()
    };
    for tables in [
        budgeted(list("read,copy,write"), &[450, 550, 600, 610, 620, 750]),
        budgeted(wide(14, 40), &[1, 1000]),
        microbenchmarks("sim,gtx1080", 1, 0),
        microbenchmarks("sim,gtx1080", 8, 11),
        microbenchmarks("cuda,card", 16, 12_345),
    ] {
        check(&tables, &facts.facts());
    }
}

#[test]
fn scenarios() {
    for tables in [
        scenario(
            "day",
            &on_axis("deadline", "margin", [5, 10, 20]),
            &list("decode,va"),
        ),
        scenario(&wide(1, 96)[0], &wide(14, 40), &wide(4, 40)),
        scenario("crowd", &list("equal"), &wide(20, 4)),
    ] {
        check(&tables, &Sweep::default().facts());
    }
}
