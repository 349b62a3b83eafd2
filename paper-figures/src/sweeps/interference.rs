//! A heat map of each workload's slowdown beside each interferer.

use fgpu_analysis::{CellRow, Label};

use super::CellGroup;
use crate::draw::{Heading, HeatMap, Page, Tile};
use crate::names::Role;
use crate::{Chart, Facts};

/// A map for each group that has more than one pair.
pub fn heat_maps<'a>(groups: &[CellGroup<'a>], facts: &'a Facts) -> Vec<Chart<'a>> {
    let has_pairs = |group: &&CellGroup<'_>| {
        let rows = group.cells.iter().filter(|row| !row.interferer.is_idle());
        let mut pairs = rows.map(|row| (&row.workload, &row.interferer));
        pairs
            .next()
            .is_some_and(|first| pairs.any(|pair| pair != first))
    };
    let chart = |group: &CellGroup<'a>| {
        group.chart("interference", "Slowdown", |group, page| {
            draw(page, group, facts)
        })
    };
    groups.iter().filter(has_pairs).map(chart).collect()
}

fn draw(page: &mut Page, group: &CellGroup<'_>, facts: &Facts) {
    let mut shown = group.excerpt(page);
    shown.interferers.retain(|interferer| !interferer.is_idle());
    let tile = |row: &&CellRow| {
        Some(Tile {
            row: shown.workloads.iter().position(|it| **it == row.workload)?,
            column: shown
                .interferers
                .iter()
                .position(|it| **it == row.interferer)?,
            slowdown_pct: row.slowdown(),
            is_disturbed: row.is_disturbed(),
        })
    };
    let panel = |&mechanism: &&Label| {
        let own = shown.cells.iter().filter(|row| row.mechanism == *mechanism);
        (group.head(mechanism), own.filter_map(tile).collect())
    };
    let heading = |name: &&Label| Heading {
        name: facts.names.of(Role::Workload, name),
        group: 0,
    };
    let map = HeatMap {
        titles: ["Workload", "Interferer"],
        rows: shown.workloads.iter().map(heading).collect(),
        columns: shown.interferers.iter().map(heading).collect(),
        panels: shown.mechanisms.iter().map(panel).collect(),
    };
    page.note("Slowdown is against idle neighbors under the same mechanism; darker is more.");
    group.note_heads(page);
    map.draw(page);
    page.note_intervals(&shown.cells, "Ranges");
    page.note_doubts(&group.cells, facts);
}
