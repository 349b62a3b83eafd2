//! Figures, the paper's tables and the report, of made-up tables.

mod bare;
mod comparison;
mod contents;
mod edited;
mod geometry;
mod layout;
mod made_up;
mod paper;
mod users_text;

use fgpu_analysis::Tables;
use fgpu_figures::{Columns, Facts, Figure, Gallery};

fn names(tables: &Tables, facts: &Facts) -> Vec<String> {
    let charts = Gallery::new(tables, facts).charts;
    charts.iter().map(|chart| chart.name().into()).collect()
}

#[track_caller]
fn figure(tables: &Tables, facts: &Facts, name: &str, columns: Columns) -> Figure {
    let charts = Gallery::new(tables, facts).charts;
    let chart = charts.iter().find(|chart| chart.name() == name);
    chart.expect(name).draw(columns).unwrap().remove(0)
}

/// All that the figure `name` says, as one line.
#[track_caller]
fn words(tables: &Tables, facts: &Facts, name: &str) -> String {
    text_of(&figure(tables, facts, name, Columns::Two))
}

fn text_of(figure: &Figure) -> String {
    let svg = figure.svg().unwrap();
    let is_text = |line: &&str| !line.starts_with(['<', '@']);
    let text = Vec::from_iter(svg.lines().filter(is_text)).join(" ");
    text.replace("&apos;", "'")
}
