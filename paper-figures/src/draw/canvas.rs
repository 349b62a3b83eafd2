//! What plotters has drawn so far, on a sheet whose height is not yet known.

use plotters::coord::Shift;
use plotters::element::{DashedPathElement, Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{FigureError, LINE, Pen};

pub const INK: RGBColor = RGBColor(0x1a, 0x1a, 0x1a);
pub const FAINT_INK: RGBColor = RGBColor(0x55, 0x55, 0x55);
pub const GRID: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
pub(super) const LINE_WIDTH: u32 = 2;
/// Plotters clips to its sheet, so that is larger than any figure.
const SHEET: (u32, u32) = (1 << 16, 1 << 16);

pub type Point = (i32, i32);
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

#[derive(Clone, Default)]
pub struct Canvas {
    /// The children of an SVG's root.
    elements: String,
    error: Option<FigureError>,
}

impl Canvas {
    pub(super) fn paint(&mut self, paint: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn) {
        let mut svg = String::new();
        let drawn = paint(&SVGBackend::with_string(&mut svg, SHEET).into_drawing_area());
        self.error = self.error.take().or(drawn.err().map(FigureError::new));
        let (_root, rest) = svg.split_once('\n').unwrap_or_default();
        self.elements += rest.trim_end().trim_end_matches("</svg>");
    }

    pub fn draw<E>(&mut self, element: E)
    where
        E: for<'a> Drawable<SVGBackend<'a>>,
        for<'a> &'a E: PointCollection<'a, Point>,
    {
        self.paint(|sheet| sheet.draw(&element));
    }

    /// Text that is centered on the height of `at`.
    pub fn text(&mut self, text: &str, pen: Pen, align: HPos, (x, y): Point) {
        let style = pen.style().pos(Pos::new(align, VPos::Center));
        // A renderer centers small letters, and most of ours are digits.
        self.paint(|sheet| sheet.draw_text(text, &style, (x, y + 2)));
    }

    /// Text that runs upward, centered on `at`.
    pub fn upright_text(&mut self, text: &str, pen: Pen, at: Point) {
        let style = pen.style().transform(FontTransform::Rotate270);
        let style = style.pos(Pos::new(HPos::Center, VPos::Center));
        self.paint(|sheet| sheet.draw_text(text, &style, at));
    }

    /// Text in lines of at most `width`, downward from `top`. Returns where it ends.
    pub fn paragraph(&mut self, text: &str, pen: Pen, align: HPos, at: Point, width: i32) -> i32 {
        let (x, mut top) = at;
        for line in pen.wrap(text, width) {
            self.text(&line, pen, align, (x, top + LINE / 2));
            top += LINE;
        }
        top
    }

    pub fn line(&mut self, points: impl Into<Vec<Point>>, color: RGBColor) {
        self.draw(PathElement::new(points, color.stroke_width(LINE_WIDTH)));
    }

    /// A line of dashes and gaps, or with no gap a solid one.
    pub fn stroke(&mut self, points: &[Point], style: ShapeStyle, [dash, gap]: [u32; 2]) {
        match gap {
            0 => self.draw(PathElement::new(points, style)),
            _ => self.draw(DashedPathElement::new(points.to_vec(), dash, gap, style)),
        }
    }

    pub fn fill(&mut self, corners: [Point; 2], fill: impl Color) {
        self.draw(Rectangle::new(corners, fill.filled()));
    }

    /// A filled box with an outline, so that neighbors stay apart in gray.
    pub fn swatch(&mut self, corners: [Point; 2], fill: RGBColor) {
        self.fill(corners, fill);
        self.draw(Rectangle::new(corners, INK));
    }

    /// The ends of an interval, and the line between them. Plotters' error bar has a dot as well.
    pub fn whisker(&mut self, x: i32, [low, high]: [i32; 2], reach: i32, color: RGBColor) {
        let end = |y| [(x - reach, y), (x + reach, y)];
        self.line([end(low), [(x, low), (x, high)], end(high)].concat(), color);
    }

    /// A † that stands on `at`. Unlike the letter, it fits over the narrowest bar.
    pub fn dagger(&mut self, (x, y): Point) {
        self.line([(x, y), (x, y - 22)], INK);
        self.line([(x - 5, y - 16), (x + 5, y - 16)], INK);
    }

    pub(super) fn into_elements(self) -> Result<String, FigureError> {
        self.error.map_or(Ok(self.elements), Err)
    }
}
