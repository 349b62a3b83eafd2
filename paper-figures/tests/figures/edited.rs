//! Tables that were edited, sorted or cut short are refused, or give figures that make sense.

use std::sync::LazyLock;

use fgpu_analysis::comparison::{Comparison, Side};
use fgpu_analysis::{Overview, Row, Tables};
use fgpu_core::BackendKind;
use fgpu_figures::{Columns, Facts, Gallery, curves, scatter};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::made_up::{Sweep, budgeted, label, list, microbenchmarks, on_axis, scenario};
use crate::{names, text_of, words};

#[rustfmt::skip]
const FIELDS: [&str; 22] = [
    "", "0", "-0", "1", "-1", "-100", "1e-300", "0.0001", "4000000000", "999999999999999", "1e300",
    "18446744073709551615", "NaN", "inf", "-inf", "true", "idle", "sm-1GBps", "a =", "va n=1e400",
    "va n=99999999999999999999EiB", "<b>&\"",
];

/// Some rows of every table that is drawn.
static RUN: LazyLock<(Tables, Facts)> = LazyLock::new(|| {
    let sweep = Sweep {
        devices: list("gtx1080"),
        mechanisms: list("sm,sm-color"),
        workloads: on_axis("va", "n", [1, 2]),
        repeats: Some(3),
        ..Sweep::default()
    };
    let (mut tables, mut facts) = (sweep.tables(), sweep.facts());
    tables.cells.extend(budgeted(list("read"), &[450]).cells);
    tables
        .cells
        .iter_mut()
        .for_each(|row| row.backend = BackendKind::Sim);
    tables.microbenchmarks = microbenchmarks("sim,gtx1080", 2, 11).microbenchmarks;
    tables.scenarios = scenario(
        "day",
        &on_axis("deadline", "margin", [5, 9]),
        &list("decode,va"),
    )
    .scenarios;
    facts.layouts.extend(Sweep::default().facts().layouts);
    (tables, facts)
});

#[derive(Clone, Debug)]
enum Edit {
    Field([Index; 2], &'static str),
    Column(Index, &'static str),
    KeepRows(usize),
    Reverse,
}

fn any_edit() -> impl Strategy<Value = Edit> {
    let field = || prop::sample::select(&FIELDS[..]);
    prop_oneof![
        20 => (any::<[Index; 2]>(), field()).prop_map(|(at, text)| Edit::Field(at, text)),
        10 => (any::<Index>(), field()).prop_map(|(at, text)| Edit::Column(at, text)),
        1 => (0..2_usize).prop_map(Edit::KeepRows),
        1 => Just(Edit::Reverse),
    ]
}

impl Edit {
    fn of(&self, table: &[u8]) -> String {
        let mut lines = str::from_utf8(table).unwrap().lines();
        let header = lines.next().unwrap();
        let mut rows = Vec::from_iter(lines.map(|line| Vec::from_iter(line.split(','))));
        match *self {
            _ if rows.is_empty() => {}
            Self::Field([row, column], text) => {
                let fields: &mut Vec<_> = row.get_mut(&mut rows);
                *column.get_mut(fields) = text;
            }
            Self::Column(column, text) => rows.iter_mut().for_each(|it| *column.get_mut(it) = text),
            Self::KeepRows(count) => rows.truncate(count),
            Self::Reverse => rows.reverse(),
        }
        let rows = Vec::from_iter(rows.iter().map(|row| row.join(",")));
        format!("{header}\n{}", rows.join("\n"))
    }
}

/// Keeps each of `edits` that the reader takes.
fn apply<R: Row>(rows: &mut Vec<R>, edits: &[Edit]) {
    for edit in edits {
        match R::from_csv(&edit.of(&R::to_csv(rows))) {
            Ok(edited) => *rows = edited,
            Err(error) => assert!(error.to_string().starts_with("line ")),
        }
    }
}

fn with_edits(edits: &[Vec<Edit>; 11]) -> Tables {
    let mut tables = RUN.0.clone();
    let (micro, scenarios) = (&mut tables.microbenchmarks, &mut tables.scenarios);
    apply(&mut tables.cells, &edits[0]);
    apply(&mut tables.variation, &edits[1]);
    apply(&mut tables.runtimes, &edits[2]);
    apply(&mut tables.partitions, &edits[3]);
    apply(&mut micro.row_conflicts, &edits[4]);
    apply(&mut micro.shared_resources, &edits[5]);
    apply(&mut micro.color_matrix, &edits[6]);
    apply(&mut scenarios.policies, &edits[7]);
    apply(&mut scenarios.tenants, &edits[8]);
    apply(&mut scenarios.responses, &edits[9]);
    apply(&mut scenarios.acceptance, &edits[10]);
    tables
}

fn against_the_clean_run(tables: &Tables) -> Option<Comparison> {
    let side = |it| Side::of_run(label("run"), BackendKind::Sim, it, &[label("gtx1080")]);
    Comparison::new(side(tables), side(&RUN.0)).ok()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_is_read_is_drawn_small_and_with_numbers(
        edits in prop::array::uniform11(prop::collection::vec(any_edit(), 0..10)),
    ) {
        let tables = with_edits(&edits);
        let mut said = [Overview(&tables).to_string(), tables.finding().concat()].concat();
        let charts = Gallery::new(&tables, &RUN.1).charts;
        let mut figures = Vec::from_iter(charts.iter().flat_map(|it| it.draw(Columns::One).unwrap()));
        if let Some(comparison) = against_the_clean_run(&tables) {
            said += &comparison.to_string();
            figures.extend([scatter, curves].iter().filter_map(|it| it(&comparison)).map(Result::unwrap));
        }
        for figure in figures {
            prop_assert!(figure.svg().unwrap().len() < 200_000);
            said += &text_of(&figure);
        }
        // `inf` and `NaN` can be names, which `us` and `%` never follow.
        let number = ["inf%", "NaN%", "inf us", "NaN us"].into_iter().find(|it| said.contains(it));
        prop_assert_eq!(number, None, "{}", said);
    }
}

#[test]
fn the_order_of_rows_changes_no_distribution() {
    let mut edits = [const { Vec::new() }; 11];
    for table in [2, 4, 9] {
        edits[table].push(Edit::Reverse);
    }
    let sorted = with_edits(&edits);
    for name in ["latency-gtx1080-2", "paper-fig-3", "responses-v100-day"] {
        let svg = |tables| {
            crate::figure(tables, &RUN.1, name, Columns::One)
                .svg()
                .unwrap()
        };
        assert!(svg(&sorted) == svg(&RUN.0), "{name}");
    }
}

#[test]
fn a_variation_that_its_cells_do_not_give_gets_a_warning() {
    let mut tables = Sweep::default().tables();
    assert!(!Overview(&tables).to_string().contains("warning"));
    tables.cells.pop();
    let overview = Overview(&tables).to_string();
    assert!(overview.contains("warning: in 1 of 2 rows of variation.csv"));
}

#[test]
fn a_tenant_with_no_job_and_no_deadline_has_no_times() {
    let mut tables = scenario("day", &list("equal"), &list("decode,va"));
    (tables.scenarios.responses).retain(|row| row.tenant.as_str() == "decode");
    let text = words(&tables, &Facts::default(), "responses-v100-day");
    let bare_axis = "100 Jobs this slow (%, log) Response time (µs) A curve";
    assert!(text.contains(bare_axis), "{text}");
}

#[test]
fn empty_tables_have_no_figures() {
    let tables = with_edits(&std::array::from_fn(|_| vec![Edit::KeepRows(0)]));
    assert_eq!((names(&tables, &RUN.1), tables.finding()), (vec![], vec![]));
}
