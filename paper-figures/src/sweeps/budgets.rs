//! The trade that a budget makes: a workload's slowdown against what its neighbors keep.

use fgpu_analysis::{CellRow, Label, Setting, Tables, grouped};
use plotters::style::text_anchor::HPos;

use super::room::Room;
use crate::draw::{Axis, Datum, Key, MOST_SERIES, Page, Pen, Plot, Scale, Series};
use crate::names::Role;
use crate::{Chart, Facts};

/// The cells beside one interferer, from the least budget to none.
type Line<'a> = (&'a Label, Vec<&'a CellRow>);

/// A chart for each workload in each setting that has budgets.
pub fn budget_charts<'a>(tables: &'a Tables, facts: &'a Facts) -> Vec<Chart<'a>> {
    let unbudgeted = |row: &CellRow| row.setting().unbudgeted().unwrap_or_else(|| row.setting());
    let subjects = grouped(&tables.cells, |row| (unbudgeted(row), &row.workload));
    let chart = |((setting, workload), rows): ((Setting, &Label), Vec<&'a CellRow>)| {
        let Setting {
            backend,
            device,
            partitions,
            mechanism,
        } = setting;
        let name = format!("budgets-{device}-{partitions}-{mechanism}-{workload}");
        let subject = format!(
            "Bandwidth budgets beside {} under {}, on {}",
            facts.names.of(Role::Workload, workload),
            facts.names.of(Role::Mechanism, &mechanism),
            facts.names.split(&device, partitions)
        );
        Chart::new(name, &subject, backend, move |page| {
            draw(page, &rows, facts)
        })
    };
    subjects
        .filter(|(_, rows)| has_budget(rows))
        .map(chart)
        .collect()
}

fn has_budget(rows: &[&CellRow]) -> bool {
    rows.iter().any(|row| row.least_kept_pct.is_some())
}

fn datum(row: &CellRow) -> Datum {
    Datum {
        x: row.least_kept_pct.unwrap_or(100.0),
        y: row.slowdown(),
        is_disturbed: row.is_disturbed(),
    }
}

fn draw(page: &mut Page, rows: &[&CellRow], facts: &Facts) {
    let lines = grouped(rows.iter().copied(), |row| &row.interferer);
    let lines = lines.filter(|(_, rows)| has_budget(rows));
    let mut lines = page.keep(lines, MOST_SERIES, "interferers");
    for (_, rows) in &mut lines {
        let rank = |row: &CellRow| row.budget_gb_per_s.unwrap_or(f64::INFINITY);
        rows.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    }
    let keys = (0..).map(|index| Key::Line(Series(index)));
    page.legend(
        "Neighbors:",
        keys.zip(
            lines
                .iter()
                .map(|(name, _)| facts.names.of(Role::Workload, name)),
        ),
    );
    let data = || {
        lines
            .iter()
            .flat_map(|(_, rows)| rows)
            .map(|row| datum(row))
    };
    // With room for the labels of the points that are furthest out.
    let kept = data().flat_map(|it| [(it.x - 1.0).max(0.0), it.x + 1.0]);
    let slowdowns = data()
        .flat_map(|it| it.heights())
        .map(|height| height * 1.04);
    let axes = [
        Axis::new(
            Scale::whole(kept),
            "Least throughput that a neighbor keeps (%)",
        ),
        Axis::new(Scale::from_zero(slowdowns), "Slowdown (%)"),
    ];
    page.plot(axes, |plot| draw_lines(plot, &lines));
    page.note(
        "Slowdown is against idle neighbors. Each point is labeled, where there is room, with every \
         neighbor's budget in GB/s. Lower right is better.",
    );
    page.note_intervals(rows, "Whiskers");
    page.note_doubts(rows, facts);
}

fn draw_lines(plot: &mut Plot<'_>, lines: &[Line<'_>]) {
    let point = |plot: &Plot<'_>, row| plot.point(datum(row).x, row.slowdown_pct);
    let (mut room, series) = (Room::inside(plot.corners), (0..).map(Series).zip(lines));
    for (look, (_, rows)) in series.clone() {
        plot.draw(Key::Line(look), rows.iter().map(|row| datum(row)));
        room.take_line(&Vec::from_iter(rows.iter().map(|row| point(plot, row))));
    }
    for (look, (_, rows)) in series {
        let pen = Pen::NOTE.colored(look.color());
        let line = Vec::from_iter(rows.iter().map(|row| point(plot, row)));
        for (row, &marker) in rows.iter().zip(&line) {
            let text = (row.budget_gb_per_s).map_or("none".into(), |rate| rate.to_string());
            if let Some(at) = room.take_near(marker, pen.width(&text), &line) {
                plot.canvas.text(&text, pen, HPos::Center, at);
            }
        }
    }
}
