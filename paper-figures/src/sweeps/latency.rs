//! The tail of each workload's runtimes, beside its worst interferer and beside idle neighbors.

use std::collections::HashMap;

use fgpu_analysis::{CellRow, Label, RuntimeRow, Tables, distinct, grouped};

use super::CellGroup;
use crate::draw::{FAINT_INK, Head, Key, MOST_SERIES, Page, Series};
use crate::names::Role;
use crate::tail::{self, Panel, Tail};
use crate::{Chart, Facts};

const MOST_PANELS: usize = 12;

/// A cell, and the points of its distribution. With one job it has none.
type Sampled<'a> = (&'a CellRow, &'a [RuntimeRow]);

/// For each group whose cells have several samples, a panel for each workload.
pub fn latency_charts<'a>(
    groups: &[CellGroup<'a>],
    tables: &'a Tables,
    facts: &'a Facts,
) -> Vec<Chart<'a>> {
    let cells = tables.runtimes.chunk_by(|a, b| cell_of(a) == cell_of(b));
    let by_cell: HashMap<_, _> = cells.map(|rows| (cell_of(&rows[0]), rows)).collect();
    let chart = |group: &CellGroup<'a>| {
        let with_points = group.cells.iter().map(|&row| {
            let setting = (&row.device, row.partitions, &row.mechanism);
            let points = by_cell.get(&(setting, &row.workload, &row.interferer));
            (row, points.copied().unwrap_or_default())
        });
        let cells = Vec::from_iter(with_points);
        cells.iter().any(|(_, points)| !points.is_empty()).then(|| {
            group.chart("latency", "Runtimes of jobs", move |_, page| {
                draw(page, &cells, facts);
            })
        })
    };
    groups.iter().filter_map(chart).collect()
}

fn cell_of(row: &RuntimeRow) -> ((&Label, usize, &Label), &Label, &Label) {
    let setting = (&row.device, row.partitions, &row.mechanism);
    (setting, &row.workload, &row.interferer)
}

fn tail_of(&(row, points): &Sampled<'_>, series: Series) -> Tail {
    let only_job = (row.samples == 1).then_some((row.mean_us, 100.0));
    let points = points.iter().map(|it| (it.runtime_us, it.percent));
    Tail {
        keys: match row.interferer.is_idle() {
            true => [Key::Dashes(series.color()), Key::HollowMark(series)],
            false => [Key::Stroke(series.color()), Key::Mark(series)],
        },
        series,
        is_disturbed: row.is_disturbed(),
        points: tail::points(points.chain(only_job), row.samples),
    }
}

fn draw(page: &mut Page, cells: &[Sampled<'_>], facts: &Facts) {
    let mechanisms = distinct(cells.iter().map(|(row, _)| &row.mechanism));
    let mechanisms = page.keep(mechanisms, MOST_SERIES, "mechanisms");
    let looks = Series::of_mechanisms(&mechanisms);
    let series = || looks.iter().copied().zip(&mechanisms);
    let names = series().map(|(look, it)| (Key::Mark(look), facts.names.of(Role::Mechanism, it)));
    let styles = [
        (Key::Stroke(FAINT_INK), "worst interferer".into()),
        (Key::REFERENCE, "idle neighbors".into()),
    ];
    page.legend("", names.chain(styles));
    let workloads = grouped(cells, |(row, _)| &row.workload);
    let (mut panels, mut shown) = (Vec::new(), Vec::new());
    for (workload, cells) in page.keep(workloads, MOST_PANELS, "workloads") {
        let mut tails = Vec::new();
        for (look, &mechanism) in series() {
            for is_idle in [true, false] {
                let own = cells.iter().filter(|(row, _)| {
                    (&row.mechanism, row.interferer.is_idle()) == (mechanism, is_idle)
                });
                let worst = own.max_by(|a, b| a.0.slowdown_pct.total_cmp(&b.0.slowdown_pct));
                shown.extend(worst.map(|it| it.0));
                tails.extend(worst.map(|it| tail_of(it, look)));
            }
        }
        panels.push(Panel {
            head: Head::titled(facts.names.of(Role::Workload, workload)),
            tails,
            slo: None,
        });
    }
    tail::draw_panels(page, &panels, "Runtime");
    let jobs = shown.iter().map(|row| row.samples).min().unwrap_or(0);
    page.note(format!(
        "Each is of {jobs} or more jobs. The worst interferer is the one with the highest mean \
         under that mechanism."
    ));
    page.note_doubts(&shown, facts);
}
