//! Which figures a run gets, and what they say.

use fgpu_analysis::Overview;
use fgpu_figures::{Columns, Facts, Format, Gallery};
use insta::assert_snapshot;

use crate::made_up::{Sweep, budgeted, list, microbenchmarks, on_axis, scenario, wide};
use crate::{figure, names, words};

/// Of no device of the paper.
fn small() -> Sweep {
    Sweep {
        devices: list("card"),
        ..Sweep::default()
    }
}

fn says(sweep: &Sweep, name: &str) -> String {
    words(&sweep.tables(), &sweep.facts(), name)
}

#[test]
fn small_figures() {
    let sweep = Sweep {
        repeats: Some(3),
        ..small()
    };
    let mut tables = sweep.tables();
    tables.cells[1].foreign_process = Some(true);
    for name in ["runtime-card-2", "interference-card-2"] {
        let svg = figure(&tables, &sweep.facts(), name, Columns::One)
            .svg()
            .unwrap();
        let (fonts, drawing): (Vec<_>, Vec<_>) =
            svg.lines().partition(|l| l.starts_with("@font-face"));
        assert_eq!(fonts.len(), 2);
        assert_snapshot!(name, drawing.join("\n"));
    }
}

#[test]
fn files_have_the_width_of_their_columns_and_their_fonts() {
    for (columns, dots, points) in [(Columns::One, 1050, 252), (Columns::Two, 2100, 504)] {
        let figure = figure(
            &small().tables(),
            &Facts::default(),
            "runtime-card-2",
            columns,
        );
        let png = figure.file(Format::Png).unwrap();
        let reader = png::Decoder::new(&png[..]).read_info().unwrap();
        assert_eq!(reader.info().width, dots);
        assert_eq!(reader.info().pixel_dims.unwrap().xppu, 11811);
        let pdf = figure.file(Format::Pdf).unwrap();
        let pdf = String::from_utf8_lossy(&pdf);
        assert!(pdf.contains(&format!("/MediaBox [0 0 {points} ")));
        assert_eq!(pdf.matches("/FontFile2").count(), 2);
    }
}

#[test]
fn every_figure_says_where_its_numbers_came_from_and_whether_some_are_missing() {
    for (backend, origin) in [("sim", "simulated"), ("cuda", "measured")] {
        let sweep = Sweep {
            backend,
            mechanisms: list("sm,sm-color"),
            workloads: on_axis("va", "n", [1, 2]),
            ..small()
        };
        let (mut tables, mut facts) = (sweep.tables(), sweep.facts());
        tables.microbenchmarks = microbenchmarks(&format!("{backend},card"), 2, 1).microbenchmarks;
        facts.failed_cells = 3;
        let names = names(&tables, &facts);
        assert_eq!(
            names.join(" "),
            "axis-n-card-2-va runtime-card-2 isolation-card-2 interference-card-2 latency-card-2 \
             row-conflicts-card shared-resources-card color-matrix-card partitions-card-2"
        );
        for name in names {
            let title = format!(": {origin} (incomplete: 3 of the run's cells failed)");
            assert!(words(&tables, &facts, &name).contains(&title), "{name}");
        }
    }
}

#[test]
fn intervals_are_shown_only_where_there_are_some_and_with_their_source() {
    for (backend, repeats, note) in [
        ("sim", None, "One seed gives no intervals."),
        ("cuda", None, "The run recorded no intervals."),
        ("sim", Some(5), "95% intervals, from 5 seeds."),
        ("cuda", Some(5), "95% intervals, from 5 repeated runs."),
        (
            "cuda",
            Some(1),
            "95% intervals, from the samples of one run.",
        ),
    ] {
        let sweep = Sweep {
            backend,
            repeats,
            ..small()
        };
        let map = says(&sweep, "interference-card-2");
        assert!(
            map.contains(note) && says(&sweep, "runtime-card-2").contains(note),
            "{map}"
        );
        assert_eq!(map.contains("150% 125–175"), repeats.is_some());
    }
}

#[test]
fn each_disturbance_is_marked() {
    let sweep = Sweep {
        mechanisms: list("sm,sm-color"),
        workloads: on_axis("va", "n", [1, 2]),
        ..small()
    };
    for flag in 0..4 {
        let mut tables = sweep.tables();
        let row = &mut tables.cells[1];
        let mut flags = [
            &mut row.throttled,
            &mut row.baseline_throttled,
            &mut row.foreign_process,
        ];
        flags
            .iter_mut()
            .skip(flag)
            .take(1)
            .for_each(|it| **it = Some(true));
        for name in names(&tables, &Facts::default()) {
            let is_marked = words(&tables, &Facts::default(), &name).contains("†: throttling");
            assert_eq!(is_marked, flag < 3, "{name}");
        }
        let advises = Overview(&tables)
            .to_string()
            .contains("Find it with `nvidia-smi`");
        assert_eq!(advises, flag == 2);
    }
}

#[test]
fn budgets_get_their_own_bars_and_a_labeled_trade() {
    let (tables, facts) = (budgeted(list("read"), &[450, 750]), Facts::default());
    assert_eq!(
        names(&tables, &facts)[..2],
        ["runtime-v100-2", "runtime-v100-2-sm-budgets"]
    );
    let trade = words(&tables, &facts, "budgets-v100-2-sm-chase");
    assert!(trade.starts_with("Bandwidth budgets beside chase under SMs only, on the V100 in 2 partitions: measured Neighbors: read"));
    assert!(trade.contains(" 450 750 none "), "{trade}");
}

#[test]
fn a_scenario_shows_its_deadline_its_plan_and_its_axis() {
    let tables = scenario(
        "day",
        &on_axis("deadline", "margin", [5, 10]),
        &list("decode,va"),
    );
    let says = |name| words(&tables, &Sweep::default().facts(), name);
    assert!(says("responses-v100-day").contains("decode SLO 100% within 1.5 ms VA best-effort"));
    assert!(says("partitions-v100-day").contains("GPC 0 0 0 0 0 1 1 1 1 GPC 1 GPC 2"));
    assert!(says("axis-margin-v100-day").contains("by margin of Deadline"));
}

#[test]
fn names_become_distinct_files_of_one_word() {
    let sweep = Sweep {
        devices: [list("a b,a_b,A_B"), wide(1, 96)].concat(),
        ..small()
    };
    let names = names(&sweep.tables(), &Facts::default());
    assert_eq!(
        names[..3],
        ["runtime-a_b-2", "runtime-a_b-2_2", "runtime-A_B-2_3"]
    );
}

#[test]
fn of_ten_thousand_cells_a_few_figures_and_lines_say_what_they_leave_out() {
    let many_workloads = Sweep {
        mechanisms: list("sm,sm-color"),
        workloads: on_axis("va", "elements", 1..=2500),
        ..small()
    };
    let bars = says(&many_workloads, "runtime-card-2");
    assert!(bars.contains("Left out: 2476 of 2500 workloads"), "{bars}");

    let many_devices = Sweep {
        devices: on_axis("card", "l2.ways", 1..=1250),
        workloads: list("mm,sp"),
        ..many_workloads
    };
    let (tables, facts) = (many_devices.tables(), many_devices.facts());
    let gallery = Gallery::new(&tables, &facts);
    assert_eq!((tables.cells.len(), gallery.charts.len()), (10_000, 12));
    assert_eq!(gallery.left_out[0], "1248 of 1250 `runtime` figures");
    for chart in &gallery.charts {
        assert!(chart.draw(Columns::Two).unwrap()[0].svg().unwrap().len() < 300_000);
    }
    let overview = Overview(&tables).to_string();
    assert!(overview.contains("\n... and 2480 more; see variation.csv\n"));
    assert!(overview.lines().count() < 30);
}

#[test]
fn the_finding_gives_origin_isolation_and_price() {
    let sweep = Sweep {
        backend: "cuda",
        mechanisms: list("mps,sm,sm-color"),
        ..small()
    };
    let mut disturbed = sweep.tables();
    disturbed.cells.last_mut().unwrap().throttled = Some(true);
    let alone = Sweep {
        interferers: Vec::new(),
        ..small()
    };
    // The steadiest mechanism lacks its last cell, and so is no candidate.
    let mut unlike = sweep.tables();
    unlike.cells.pop();
    assert!(words(&unlike, &Facts::default(), "isolation-card-2").contains("not all run the same"));
    let findings = [
        unlike,
        small().tables(),
        disturbed,
        alone.tables(),
        budgeted(list("read"), &[450, 750]),
        scenario("day", &list("deadline,equal"), &list("decode,va")),
        microbenchmarks("sim,card", 2, 1),
    ];
    assert_snapshot!(
        findings
            .map(|tables| tables.finding().join("\n"))
            .join("\n\n")
    );
}

fn three_mechanisms() -> Sweep {
    Sweep {
        mechanisms: list("mps,sm,sm-color"),
        ..small()
    }
}

#[test]
fn a_tall_figure_comes_in_parts_that_leave_nothing_out() {
    let sweep = Sweep {
        workloads: wide(20, 40),
        ..three_mechanisms()
    };
    let (tables, facts) = (sweep.tables(), sweep.facts());
    let charts = Gallery::new(&tables, &facts).charts;
    let parts = charts[0].draw(Columns::One).unwrap();
    let text = String::from_iter(parts.iter().map(|part| part.svg().unwrap()));
    assert!(parts.len() > 2 && !text.contains("Left out"));
    assert_eq!(text.matches("Neighbors:").count(), parts.len());
    // Each workload's variation under `sm-color`.
    assert_eq!(text.matches("\n50%\n").count(), 20);
}

#[test]
fn the_worst_interferer_is_drawn_even_if_it_left_one_sample() {
    let sweep = Sweep {
        interferers: list("mm,va"),
        ..small()
    };
    let mut tables = sweep.tables();
    tables
        .runtimes
        .retain(|row| row.interferer.as_str() != "va");
    for row in tables
        .cells
        .iter_mut()
        .filter(|row| row.interferer.as_str() == "va")
    {
        (row.samples, row.mean_us) = (1, 800.0);
    }
    let text = words(&tables, &sweep.facts(), "latency-card-2");
    assert!(
        text.contains("Each is of 1 or more jobs") && text.contains(" 800 "),
        "{text}"
    );
}

#[test]
fn a_starved_tenant_a_rare_miss_and_the_simulators_limits_all_show() {
    let mut tables = scenario("day", &list("equal"), &list("decode,va"));
    tables
        .scenarios
        .responses
        .retain(|row| row.tenant.as_str() == "va");
    tables.scenarios.tenants[0].unfinished = 4;
    tables.scenarios.policies[0].worst_missed_pct = Some(0.004);
    let says = |name| words(&tables, &Facts::default(), name);
    assert!(says("responses-v100-day").contains("within 1.5 ms no job ended under Equal shares"));
    assert!(says("policies-v100-day").contains("Equal shares (10%, under 0.1%)"));
    assert!(says("policies-v100-day").contains("not validated for scenarios"));
    assert!(tables.finding()[1].contains("are 0.0040%, under equal"));
    assert!(Overview(&tables).to_string().contains(" 0.0040% "));
}

#[test]
fn of_too_many_lines_the_worst_is_kept() {
    let sweep = Sweep {
        workloads: on_axis("va", "n", [1, 2]),
        interferers: Vec::from_iter((1..=14).map(|it| format!("n{it}"))),
        ..small()
    };
    let text = says(&sweep, "axis-n-card-2-va");
    assert!(
        text.contains("beside n14 ") && !text.contains("beside n1 "),
        "{text}"
    );
}

#[test]
fn a_larger_share_wins_nothing_and_a_workload_without_variation_excludes_nobody() {
    let mut tables = three_mechanisms().tables();
    let mut alone = tables.cells[0].clone();
    alone.workload = "lone".parse().unwrap();
    tables.cells.push(alone);
    assert!(tables.finding()[0].contains("under sm-color slows by 50.0%"));
    for row in tables
        .cells
        .iter_mut()
        .filter(|row| row.mechanism.as_str() == "sm-color")
    {
        row.share = Some(0.9);
    }
    let finding = &tables.finding()[0];
    assert!(
        finding.contains("under sm slows") && finding.contains("other shares"),
        "{finding}"
    );
    assert!(words(&tables, &Facts::default(), "isolation-card-2").contains("share differs"));
}

#[test]
fn a_tall_heat_map_comes_in_parts_that_fit_a_page() {
    let sweep = Sweep {
        workloads: wide(20, 40),
        ..three_mechanisms()
    };
    let (tables, facts) = (sweep.tables(), Facts::default());
    let charts = Gallery::new(&tables, &facts).charts;
    let map = charts.iter().find(|it| it.name() == "interference-card-2");
    let parts = map.unwrap().draw(Columns::Two).unwrap();
    let svgs = Vec::from_iter(parts.iter().map(|part| part.svg().unwrap()));
    for svg in &svgs {
        let (_, rest) = svg.split_once("height=\"").unwrap();
        let inches: f64 = rest.split_once("in").unwrap().0.parse().unwrap();
        assert!(inches < 8.5, "{inches}");
    }
    // A head's last number may have a line of its own, but in fainter ink.
    let tiles = svgs.concat().replace("#555555\">\n", "");
    for slowdown in ["150%", "75%", "50%"] {
        assert_eq!(tiles.matches(&format!("\n{slowdown}\n")).count(), 20);
    }
}

#[test]
fn scenarios_on_several_devices_are_told_apart() {
    let mut tables = scenario("day", &list("equal,deadline"), &list("va"));
    assert!(!Overview(&tables).to_string().contains("day on"));
    tables.scenarios.policies[1].device = "h100".parse().unwrap();
    let overview = Overview(&tables).to_string();
    assert!(overview.contains("day on v100  equal") && overview.contains("day on h100  deadline"));
}
