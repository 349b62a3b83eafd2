//! Figures for a paper: their sizes, and what a manifest chose for them.

use fgpu_analysis::{LoadRow, Row, Selection};
use fgpu_figures::{Columns, Facts, Gallery, Style, capacity_charts};

use crate::made_up::{Sweep, label, list, scenario};
use crate::{text_of, words};

pub const BARE: Style = Style {
    columns: None,
    is_bare: true,
};

fn sweep(mechanisms: &str, workloads: &str, interferers: &str) -> Sweep {
    Sweep {
        devices: list("card"),
        mechanisms: list(mechanisms),
        workloads: list(workloads),
        interferers: list(interferers),
        ..Sweep::default()
    }
}

#[test]
fn four_bars_are_low_and_in_one_column_and_many_span_two() {
    for (sweep, float, most_inches) in [
        (sweep("sm,sm-color", "mm", "va"), "{figure}", 2.0),
        (
            sweep("mps,sm,sm-color", "mm,sn,va,sp,fwt,cfd", "mm,fwt,va"),
            "{figure*}",
            2.0,
        ),
    ] {
        let (tables, facts) = (sweep.tables(), Facts::default());
        let parts = Gallery::new(&tables, &facts).charts[0]
            .draw_in(BARE)
            .unwrap();
        assert!(parts[0].latex("bars").contains(float));
        assert!(
            parts.len() == 1 && parts[0].inches() < most_inches,
            "{}",
            parts[0].inches()
        );
        // Eight points, at 300 dots an inch.
        let svg = parts[0].svg().unwrap();
        assert_eq!(
            svg.matches("font-size=\"33.33").count(),
            svg.matches("<text").count()
        );
    }
}

#[test]
fn a_selection_orders_panels_and_has_the_variation_of_what_it_shows() {
    let all = sweep("mps,sm,sm-color", "mm,sp", "fwt,va").tables();
    let facts = Facts {
        selection: Selection {
            mechanisms: vec![label("sm-color"), label("mps")],
            workloads: vec![label("sp"), label("mm")],
            interferers: vec![label("fwt")],
            ..Selection::default()
        },
        ..Facts::default()
    };
    let shown = facts.selection.apply(&all);
    let worst = |row: &fgpu_analysis::VariationRow| row.worst_interferer.to_string();
    assert_eq!(
        (worst(&all.variation[0]), worst(&shown.variation[0])),
        ("va".into(), "fwt".into())
    );
    let bars = Gallery::of_selection(&all, &shown, &facts).charts.remove(0);
    let text = text_of(&bars.draw(Columns::Two).unwrap()[0]);
    let places = ["SMs + colors", "MPS", "SP", "MM", "no number here includes"]
        .map(|it| text.find(it).expect(it));
    assert!(
        places.is_sorted() && !text.contains("SMs only") && !text.contains("VA"),
        "{text}"
    );
}

#[test]
fn a_policy_is_judged_at_no_lower_percentile_than_the_slos() {
    let mut tables = scenario("day", &list("equal"), &list("decode,va"));
    for (percentile, title) in [(99.0, "p99 latency (ms)"), (99.5, "Worst latency (ms)")] {
        tables.scenarios.tenants[0].slo_percentile = Some(percentile);
        let text = words(&tables, &Facts::default(), "policies-v100-day");
        assert!(text.contains(title), "{text}");
    }
}

#[test]
fn a_tuning_names_curves_that_are_equal_or_out_of_range() {
    let rows = [("mps", 9000), ("mps-qos", 500), ("mig", 500), ("sm", 700)]
        .map(|(mechanism, tail)| format!("sim,h100,day,{mechanism},10,true,{tail},1000,"));
    let loads = LoadRow::from_csv(&format!("{}\n{}", LoadRow::HEADER, rows.join("\n"))).unwrap();
    let figure = capacity_charts(&loads, &Facts::default())[0]
        .draw_in(BARE)
        .unwrap()
        .remove(0);
    assert!(text_of(&figure).starts_with("MPS QoS MIG (modeled) SMs only SLO"));
    let said = "These coincide: MPS QoS; MIG (modeled). No point in range at any load: MPS.";
    assert!(figure.latex("tail").contains(said));
}
