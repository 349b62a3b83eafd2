//! A table of slowdowns whose tiles are the darker the more they hold.

use std::ops::Range;

use fgpu_analysis::Estimate;
use plotters::style::RGBColor;
use plotters::style::colors::WHITE;
use plotters::style::colors::colormaps::{ColorMap, DerivedColorMap};
use plotters::style::text_anchor::HPos;

use super::{Canvas, Head, INK, LINE, Page, Pen, Slot, percent};

const PADDING: i32 = 14;
const GROUP_GAP: i32 = 14;
/// A wider name of a column gets several lines.
const WIDEST_NAME: i32 = 230;
const WIDEST_TILE: i32 = 280;
const SHADES: [RGBColor; 3] = [
    WHITE,
    RGBColor(0x6b, 0xae, 0xd6),
    RGBColor(0x08, 0x30, 0x6b),
];
/// The darkest shade is for no less a slowdown, so that noise alone stays light.
const LEAST_DARKEST_PCT: f64 = 25.0;

/// The name of a row or column. A gap parts it from a neighbor of another group.
pub struct Heading {
    pub name: String,
    pub group: usize,
}

pub struct Tile {
    pub row: usize,
    pub column: usize,
    pub slowdown_pct: Estimate,
    pub is_disturbed: bool,
}

impl Tile {
    fn lines(&self) -> Vec<String> {
        let dagger = if self.is_disturbed { "†" } else { "" };
        let interval = self.slowdown_pct.interval.map(|ends| {
            let [low, high] = ends.map(|end| percent(end).replace('%', ""));
            let joint = if ends[0] < 0.0 { " to " } else { "–" };
            format!("{low}{joint}{high}")
        });
        let value = percent(self.slowdown_pct.value) + dagger;
        [value].into_iter().chain(interval).collect()
    }
}

/// Panels with the same rows, columns and shades.
pub struct HeatMap {
    /// What the rows are, and what the columns are.
    pub titles: [&'static str; 2],
    pub rows: Vec<Heading>,
    pub columns: Vec<Heading>,
    pub panels: Vec<(Head, Vec<Tile>)>,
}

/// The measures that all panels share.
struct Grid<'a> {
    map: &'a HeatMap,
    name_width: i32,
    row_height: i32,
    darkest: f64,
}

impl HeatMap {
    pub fn draw(&self, page: &mut Page) {
        let tiles = || self.panels.iter().flat_map(|(_, tiles)| tiles);
        let widest = |headings: &[Heading]| Pen::TEXT.widest(headings.iter().map(|it| &it.name));
        let name_width = widest(&self.rows).max(Pen::NOTE.width(self.titles[0]));
        let name_width = name_width.min(page.room() * 3 / 10);
        let names = self
            .rows
            .iter()
            .map(|it| Pen::TEXT.wrap(&it.name, name_width).len());
        let lines = names.chain(tiles().map(|tile| tile.lines().len())).max();
        let grid = Grid {
            map: self,
            name_width,
            row_height: lines.unwrap_or(1) as i32 * LINE + PADDING,
            darkest: (tiles().map(|it| it.slowdown_pct.value)).fold(LEAST_DARKEST_PCT, f64::max),
        };
        let words = self.columns.iter().flat_map(|it| it.name.split(' '));
        let tile_width = Pen::NOTE.widest(tiles().flat_map(Tile::lines));
        let tile_width = tile_width.max(Pen::TEXT.widest(words).min(WIDEST_NAME)) + PADDING;
        let (gutter, gaps) = (name_width + PADDING, gaps(&self.columns));
        // Columns that do not fit go on in another panel.
        let fitting = (page.room() - gutter - gaps) / tile_width;
        let columns = even_ranges(self.columns.len(), fitting);
        let across = columns.first().map_or(1, Range::len) as i32;
        let least_width = (across * tile_width + gaps).max(page.least_headed_width());
        // And rows in another band of panels.
        let height = page.free_height() - self.height_beside_rows(least_width, tile_width);
        let bands = even_ranges(self.rows.len(), height / grid.row_height);
        let mut parts = Vec::new();
        for rows in bands {
            for panel in &self.panels {
                parts.extend(columns.iter().map(|it| (panel, [rows.clone(), it.clone()])));
            }
        }
        page.panels_in_bands(
            &parts,
            self.panels.len() * columns.len(),
            [gutter, least_width],
            |((head, _), _)| head.clone(),
            |canvas, ((_, tiles), ranges), slot| {
                let width = ((slot.width() - gaps) / across).min(WIDEST_TILE.max(tile_width));
                grid.draw(canvas, slot, tiles, ranges.clone(), width)
            },
        );
    }

    /// The most that a panel's head, the names of its columns and the gaps between its rows take.
    fn height_beside_rows(&self, panel_width: i32, tile_width: i32) -> i32 {
        let heads = self.panels.iter().map(|(head, _)| head.height(panel_width));
        let name = |it: &Heading| Pen::TEXT.wrap(&it.name, tile_width - PADDING).len();
        let lines = Pen::NOTE.wrap(self.titles[1], tile_width).len()
            + self.columns.iter().map(name).max().unwrap_or(0);
        heads.max().unwrap_or(0) + lines as i32 * LINE + PADDING + gaps(&self.rows)
    }
}

/// `0..count` in as few ranges of about one length as have at most `fitting` in each, or one.
fn even_ranges(count: usize, fitting: i32) -> Vec<Range<usize>> {
    let ranges = count.div_ceil(fitting.max(1) as usize).max(1);
    let length = count.div_ceil(ranges).max(1);
    let firsts = (0..count).step_by(length);
    firsts
        .map(|first| first..count.min(first + length))
        .collect()
}

/// The room that the gaps between `headings` take.
fn gaps(headings: &[Heading]) -> i32 {
    let changes = headings.windows(2).filter(|it| it[0].group != it[1].group);
    changes.count() as i32 * GROUP_GAP
}

/// Where the last of `headings` begins, if each is `size` long.
fn offset(headings: &[Heading], size: i32) -> i32 {
    (headings.len() as i32 - 1) * size + gaps(headings)
}

impl Grid<'_> {
    fn draw(
        &self,
        canvas: &mut Canvas,
        slot: Slot,
        tiles: &[Tile],
        [rows, columns]: [Range<usize>; 2],
        width: i32,
    ) -> i32 {
        let (map, height) = (self.map, self.row_height);
        let x = |column| slot.left + offset(&map.columns[columns.start..=column], width);
        let at = ((slot.left + x(columns.end - 1) + width) / 2, slot.top + 6);
        let room = 2 * (at.0 - slot.left);
        let names_top = canvas.paragraph(map.titles[1], Pen::NOTE, HPos::Center, at, room);
        let mut top = names_top;
        for column in columns.clone() {
            let (name, at) = (
                &map.columns[column].name,
                (x(column) + width / 2, names_top),
            );
            top = top.max(canvas.paragraph(name, Pen::TEXT, HPos::Center, at, width - PADDING) + 6);
        }
        let y = |row| top + offset(&map.rows[rows.start..=row], height);
        let center = |row, lines: usize| y(row) + (height - lines as i32 * LINE) / 2;
        if slot.gutter.is_some() {
            let right = slot.left - PADDING;
            canvas.text(
                map.titles[0],
                Pen::NOTE,
                HPos::Right,
                (right, top - LINE / 2 - 6),
            );
            for row in rows.clone() {
                let name = &map.rows[row].name;
                let at = (
                    right,
                    center(row, Pen::TEXT.wrap(name, self.name_width).len()),
                );
                canvas.paragraph(name, Pen::TEXT, HPos::Right, at, self.name_width);
            }
        }
        let shades = DerivedColorMap::new(&SHADES);
        let is_here = |tile: &&Tile| rows.contains(&tile.row) && columns.contains(&tile.column);
        for tile in tiles.iter().filter(is_here) {
            // The root keeps a slowdown of a tenth of the largest apart from none.
            let depth = (tile.slowdown_pct.value / self.darkest).max(0.0).sqrt();
            let (x, y, lines) = (x(tile.column), y(tile.row), tile.lines());
            canvas.swatch([(x, y), (x + width, y + height)], shades.get_color(depth));
            let pen = Pen::NOTE.colored(if depth > 0.66 { WHITE } else { INK });
            for (index, line) in (0..).zip(&lines) {
                let y = center(tile.row, lines.len()) + index * LINE + LINE / 2;
                canvas.text(line, pen, HPos::Center, (x + width / 2, y));
            }
        }
        y(rows.end - 1) + height
    }
}
