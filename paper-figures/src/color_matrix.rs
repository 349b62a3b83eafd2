//! A heat map of a workload's slowdown in each color, beside an interferer in each color.

use std::collections::BTreeSet;

use fgpu_analysis::ColorPairRow;
use plotters::style::RGBColor;
use plotters::style::colors::WHITE;
use plotters::style::colors::colormaps::{ColorMap, DerivedColorMap};
use plotters::style::text_anchor::HPos;

use crate::canvas::{Canvas, Drawn, INK, PAGE_WIDTH, Pen, Point};
use crate::page::{BODY_TOP, LINE, MARGIN, percent};
use crate::{Chart, Figure, FigureError, page};

const LEFT: i32 = MARGIN + 4 * LINE;
const TOP: i32 = BODY_TOP + 3 * LINE;
const HEIGHT: i32 = 768;
const MIN_CELL_HEIGHT: i32 = 64;
const SIDE_GAP: i32 = 16;
const SHADES: [RGBColor; 3] = [
    WHITE,
    RGBColor(0x6b, 0xae, 0xd6),
    RGBColor(0x08, 0x30, 0x6b),
];
/// A device has no more; a table that names more is damaged.
const MAX_COLORS: usize = 64;
/// The darkest shade is for no less a slowdown, so that noise alone stays light.
const LEAST_DARKEST_PCT: f64 = 25.0;

/// The rows of one device; there is at least one.
pub struct ColorMatrix<'a>(pub &'a [ColorPairRow]);

impl Chart for ColorMatrix<'_> {
    fn name(&self) -> String {
        format!("color-matrix-{}", self.0[0].device)
    }

    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError> {
        let Self(rows) = self;
        let ColorPairRow {
            backend,
            device,
            workload,
            interferer,
            ..
        } = &rows[0];
        let grid = Grid::new(rows);
        if grid.colors.len() > MAX_COLORS {
            let cause = format!("{} would have over {MAX_COLORS} colors", self.name());
            return Err(FigureError::new(cause));
        }
        let subject = format!("{device}, slowdown of {workload} beside {interferer}");
        let title = page::title(&subject, *backend, failed_cells);
        let note = "Each tenant has one color and half of the SMs on that color's side. Slowdown \
                    is against an idle neighbor; darker is more.";
        let (right, bottom) = grid.end();
        page::draw(&title, &[note], (right, bottom + LINE / 2), |canvas| {
            grid.draw_heads(canvas)?;
            let darkest = rows.iter().map(|row| row.slowdown_pct);
            let darkest = darkest.fold(LEAST_DARKEST_PCT, f64::max);
            rows.iter()
                .try_for_each(|row| grid.draw_cell(canvas, row, darkest))
        })
    }
}

/// A side, and a color on it.
type Color = (usize, usize);

struct Grid {
    /// In the order of rows and of columns, which keeps each side together.
    colors: Vec<Color>,
    cell_width: i32,
    cell_height: i32,
}

impl Grid {
    fn new(rows: &[ColorPairRow]) -> Self {
        let both = |row: &ColorPairRow| {
            [
                (row.side, row.color),
                (row.interferer_side, row.interferer_color),
            ]
        };
        let colors: BTreeSet<Color> = rows.iter().flat_map(both).collect();
        let fitting = (PAGE_WIDTH - LEFT - MARGIN - SIDE_GAP) / colors.len() as i32;
        let texts = rows
            .iter()
            .map(|row| Pen::TEXT.width(&percent(row.slowdown_pct)));
        Self {
            cell_width: fitting.max(texts.max().unwrap_or(0) + 16),
            cell_height: MIN_CELL_HEIGHT.max(HEIGHT / colors.len() as i32),
            colors: colors.into_iter().collect(),
        }
    }

    /// Where the row or column of `color` begins, if each is `size` long.
    fn offset(&self, color: Color, size: i32) -> i32 {
        let upto = &self.colors[..self.colors.partition_point(|&other| other <= color)];
        let sides = upto.chunk_by(|a, b| a.0 == b.0).count();
        (upto.len() as i32 - 1) * size + (sides as i32 - 1) * SIDE_GAP
    }

    fn corner(&self, row: Color, column: Color) -> Point {
        (
            LEFT + self.offset(column, self.cell_width),
            TOP + self.offset(row, self.cell_height),
        )
    }

    fn end(&self) -> Point {
        let last = self.colors[self.colors.len() - 1];
        let (x, y) = self.corner(last, last);
        (x + self.cell_width, y + self.cell_height)
    }

    /// The point on the diagonal that is midway between two colors' cells.
    fn middle(&self, first: Color, last: Color) -> Point {
        let (from, to) = (self.corner(first, first), self.corner(last, last));
        (
            (from.0 + to.0 + self.cell_width) / 2,
            (from.1 + to.1 + self.cell_height) / 2,
        )
    }

    fn draw_heads(&self, canvas: &Canvas<'_>) -> Drawn {
        let (right, bottom) = self.end();
        let above = ((LEFT + right) / 2, BODY_TOP + LINE / 3);
        canvas.text("The neighbor's color", Pen::HEADING, HPos::Center, above)?;
        canvas.upright_text("Own color", Pen::HEADING, (MARGIN + 14, (TOP + bottom) / 2))?;
        let sides: Vec<_> = self.colors.chunk_by(|a, b| a.0 == b.0).collect();
        for side in sides.iter().filter(|_| sides.len() > 1) {
            let (x, y) = self.middle(side[0], side[side.len() - 1]);
            let name = format!("side {}", side[0].0);
            canvas.text(&name, Pen::NOTE, HPos::Center, (x, TOP - LINE * 8 / 5))?;
            canvas.upright_text(&name, Pen::NOTE, (LEFT - 2 * LINE, y))?;
        }
        for &color in &self.colors {
            let ((x, y), name) = (self.middle(color, color), color.1.to_string());
            canvas.text(&name, Pen::TEXT, HPos::Center, (x, TOP - LINE * 3 / 5))?;
            canvas.text(&name, Pen::TEXT, HPos::Right, (LEFT - 14, y))?;
        }
        Ok(())
    }

    fn draw_cell(&self, canvas: &Canvas<'_>, row: &ColorPairRow, darkest: f64) -> Drawn {
        let (x, y) = self.corner(
            (row.side, row.color),
            (row.interferer_side, row.interferer_color),
        );
        // The root keeps a slowdown of a tenth of the largest apart from none.
        let depth = (row.slowdown_pct / darkest).max(0.0).sqrt();
        let corners = [(x, y), (x + self.cell_width, y + self.cell_height)];
        canvas.swatch(corners, DerivedColorMap::new(&SHADES).get_color(depth))?;
        let pen = Pen::TEXT.colored(if depth > 0.6 { WHITE } else { INK });
        let center = (x + self.cell_width / 2, y + self.cell_height / 2);
        canvas.text(&percent(row.slowdown_pct), pen, HPos::Center, center)
    }
}
