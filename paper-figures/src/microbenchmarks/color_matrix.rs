//! A heat map of a workload's slowdown in each color, beside an interferer in each color.

use std::collections::BTreeSet;

use fgpu_analysis::{ColorPairRow, Estimate};

use crate::draw::{Head, Heading, HeatMap, Page, Tile};
use crate::names::Role;
use crate::remarks::DISTURBED;
use crate::{Chart, Facts};

/// A device has no more; a table that names more is damaged.
const MAX_COLORS: usize = 64;

/// Of the rows of one device, of which there is at least one.
pub fn chart<'a>(rows: &'a [ColorPairRow], facts: &'a Facts) -> Chart<'a> {
    let ColorPairRow {
        backend,
        device,
        workload,
        interferer,
        ..
    } = &rows[0];
    let subject = format!(
        "Slowdown of {} beside {} on the {}, by color",
        facts.names.of(Role::Workload, workload),
        facts.names.of(Role::Workload, interferer),
        facts.names.of(Role::Device, device)
    );
    Chart::new(
        format!("color-matrix-{device}"),
        &subject,
        *backend,
        |page| {
            draw(page, rows);
            page.note_colors(device, facts);
        },
    )
}

/// The side and the color of the workload, and those of the interferer.
fn colors_of(row: &ColorPairRow) -> [(usize, usize); 2] {
    [
        (row.side, row.color),
        (row.interferer_side, row.interferer_color),
    ]
}

fn draw(page: &mut Page, rows: &[ColorPairRow]) {
    let colors = BTreeSet::from_iter(rows.iter().flat_map(colors_of));
    let colors = page.keep(colors, MAX_COLORS, "colors");
    let heading = |&(side, color): &(usize, usize)| Heading {
        name: color.to_string(),
        group: side,
    };
    let tile = |row: &ColorPairRow| {
        let [own, other] = colors_of(row).map(|color| colors.binary_search(&color).ok());
        Some(Tile {
            row: own?,
            column: other?,
            slowdown_pct: Estimate::point(row.slowdown_pct),
            is_disturbed: row.is_disturbed(),
        })
    };
    let map = HeatMap {
        titles: ["Own color", "The neighbor's color"],
        rows: colors.iter().map(heading).collect(),
        columns: colors.iter().map(heading).collect(),
        panels: vec![(Head::default(), rows.iter().filter_map(tile).collect())],
    };
    map.draw(page);
    page.note(
        "Each tenant has one color and half of the SMs on that color's side. Slowdown is against \
         an idle neighbor; darker is more.",
    );
    let has_sides = colors.iter().any(|color| color.0 != colors[0].0);
    page.note_if(has_sides, "A gap parts the chip's sides.");
    page.note_if(rows.iter().any(ColorPairRow::is_disturbed), DISTURBED);
}
