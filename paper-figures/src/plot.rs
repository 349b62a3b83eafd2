//! Two axes with a grid, and lines in them that a legend tells apart in color and in gray.

use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use crate::canvas::{Canvas, Drawn, GRID, INK, PAGE_WIDTH, Pen, Point};
use crate::page::{BODY_TOP, LINE, MARGIN};
use crate::scale::Scale;

const HEIGHT: i32 = 760;
/// Right of a plot, for half of its last tick's label.
const OVERHANG: i32 = 60;
const LABEL_GAP: i32 = 16;
const KEY: i32 = 70;
pub const MARKER: i32 = 10;

/// Okabe and Ito's colors, without the yellow that is lost on white.
const COLORS: [RGBColor; 7] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    INK,
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
];

/// In tenths of [`MARKER`]: a square, a triangle, a diamond, a triangle on its tip, an hourglass.
const SHAPES: [&[Point]; 5] = [
    &[(-7, -7), (7, -7), (7, 7), (-7, 7)],
    &[(0, -10), (10, 8), (-10, 8)],
    &[(0, -10), (10, 0), (0, 10), (-10, 0)],
    &[(0, 10), (10, -8), (-10, -8)],
    &[(-9, -9), (9, -9), (-9, 9), (9, 9)],
];

/// The look of the line with this number.
#[derive(Clone, Copy)]
pub struct Series(pub usize);

impl Series {
    pub fn color(self) -> RGBColor {
        COLORS[self.0 % COLORS.len()]
    }

    pub fn draw(self, canvas: &Canvas<'_>, points: &[Point]) -> Drawn {
        canvas.line(points, self.color())?;
        points.iter().try_for_each(|&at| self.mark(canvas, at))
    }

    pub fn mark(self, canvas: &Canvas<'_>, (x, y): Point) -> Drawn {
        let corner = |&(dx, dy): &Point| (x + dx * MARKER / 10, y + dy * MARKER / 10);
        let corners = SHAPES[self.0 % SHAPES.len()].iter().map(corner);
        canvas.polygon(corners.collect(), self.color())
    }
}

/// An axis and what it shows.
pub type Axis<'a> = (Scale, &'a str);

pub struct Plot<'a> {
    x: Axis<'a>,
    y: Axis<'a>,
    /// Where its axis's title begins.
    start: i32,
    left: i32,
    right: i32,
    height: i32,
}

impl<'a> Plot<'a> {
    /// A plot that fills the page from `start` to `end`, with its labels.
    pub fn between(start: i32, end: i32, x: Axis<'a>, y: Axis<'a>) -> Self {
        let labels = y.0.ticks.iter().map(|(_, label)| Pen::NOTE.width(label));
        Self {
            left: start + LINE + labels.max().unwrap_or(0) + 24,
            right: end - OVERHANG,
            height: HEIGHT,
            start,
            x,
            y,
        }
    }

    /// A plot that leaves room for `legend` on its right, unless that would take half the page.
    pub fn beside(legend: &Legend<'_>, x: Axis<'a>, y: Axis<'a>) -> Self {
        let end = (PAGE_WIDTH - MARGIN - legend.width()).max(PAGE_WIDTH * 2 / 3);
        Self::between(MARGIN, end, x, y)
    }

    /// The same plot, as wide and as tall as `side`.
    pub fn square(self, side: i32) -> Self {
        Self {
            right: self.left + side,
            height: side,
            ..self
        }
    }

    /// The corners of the area inside its axes.
    pub fn corners(&self) -> [Point; 2] {
        [(self.left, BODY_TOP), (self.right, BODY_TOP + self.height)]
    }

    /// The corner past its labels.
    pub fn end(&self) -> Point {
        (self.right + OVERHANG, BODY_TOP + self.height + 3 * LINE)
    }

    pub fn point(&self, x: f64, y: f64) -> Point {
        (
            self.left + self.x.0.place(x, self.right - self.left),
            BODY_TOP + self.height - self.y.0.place(y, self.height),
        )
    }

    pub fn draw_axes(&self, canvas: &Canvas<'_>) -> Drawn {
        let [(left, top), (right, bottom)] = self.corners();
        let ticks = &self.x.0.ticks;
        let widest = ticks.iter().map(|(_, label)| Pen::NOTE.width(label)).max();
        let pitch = ((right - left) / (ticks.len() as i32 - 1)).max(1);
        // Where labels would meet, only some ticks get one.
        let stride = (widest.unwrap_or(0) + LABEL_GAP) / pitch + 1;
        for (value, label) in ticks.iter().step_by(stride as usize) {
            let (x, _) = self.point(*value, 0.0);
            canvas.line([(x, top), (x, bottom)], GRID)?;
            canvas.text(label, Pen::NOTE, HPos::Center, (x, bottom + LINE * 3 / 4))?;
        }
        for (value, label) in self.y.0.ticks.iter().filter(|(_, label)| !label.is_empty()) {
            let (_, y) = self.point(0.0, *value);
            canvas.line([(left, y), (right, y)], GRID)?;
            canvas.text(label, Pen::NOTE, HPos::Right, (left - 14, y))?;
        }
        let below = ((left + right) / 2, bottom + LINE * 7 / 4);
        canvas.text(self.x.1, Pen::TEXT, HPos::Center, below)?;
        canvas.upright_text(self.y.1, Pen::TEXT, (self.start + 12, (top + bottom) / 2))?;
        canvas.line([(left, top), (left, bottom), (right, bottom)], INK)
    }
}

/// A column with the name of each [`Series`].
pub struct Legend<'a> {
    pub title: &'a str,
    pub names: Vec<&'a str>,
}

impl Legend<'_> {
    fn width(&self) -> i32 {
        let entries = self.names.iter().map(|name| KEY + Pen::TEXT.width(name));
        entries.fold(Pen::HEADING.width(self.title), i32::max)
    }

    /// The corner past it and `plot`.
    pub fn end(&self, plot: &Plot<'_>) -> Point {
        let (left, bottom) = plot.end();
        let own = BODY_TOP + (self.names.len() as i32 + 2) * LINE;
        (left + self.width(), bottom.max(own))
    }

    pub fn draw(&self, canvas: &Canvas<'_>, plot: &Plot<'_>) -> Drawn {
        let (left, _) = plot.end();
        canvas.text(self.title, Pen::HEADING, HPos::Left, (left, BODY_TOP))?;
        for (index, name) in self.names.iter().enumerate() {
            let (series, y) = (Series(index), BODY_TOP + (index as i32 + 1) * LINE + 6);
            let length = KEY - 14;
            canvas.line([(left, y), (left + length, y)], series.color())?;
            series.mark(canvas, (left + length / 2, y))?;
            canvas.text(name, Pen::TEXT, HPos::Left, (left + KEY, y))?;
        }
        Ok(())
    }
}
