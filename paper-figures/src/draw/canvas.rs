//! Shapes, which are kept until the size of their sheet is known.

use std::collections::BTreeSet;

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Figure, FigureError, LINE, Pen};

pub const INK: RGBColor = RGBColor(0x1a, 0x1a, 0x1a);
pub const FAINT_INK: RGBColor = RGBColor(0x55, 0x55, 0x55);
pub const GRID: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
const LINE_WIDTH: u32 = 2;

pub type Point = (i32, i32);

#[derive(Clone)]
enum Shape {
    /// With its pen, and how it lies to the point.
    Text(String, Pen, FontTransform, HPos, Point),
    Line(Vec<Point>, ShapeStyle),
    Dashes(Vec<Point>, ShapeStyle),
    Polygon(Vec<Point>, ShapeStyle),
    Rectangle([Point; 2], ShapeStyle),
}

#[derive(Clone, Default)]
pub struct Canvas(Vec<Shape>);

impl Canvas {
    /// Text that is centered on the height of `at`.
    pub fn text(&mut self, text: &str, pen: Pen, align: HPos, at: Point) {
        // A renderer centers small letters, and most of ours are digits.
        let at = (at.0, at.1 + 2);
        self.0.push(Shape::Text(
            text.into(),
            pen,
            FontTransform::None,
            align,
            at,
        ));
    }

    /// Text that runs upward, centered on `at`.
    pub fn upright_text(&mut self, text: &str, pen: Pen, at: Point) {
        let turn = FontTransform::Rotate270;
        self.0
            .push(Shape::Text(text.into(), pen, turn, HPos::Center, at));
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
        self.stroke(points, color, LINE_WIDTH);
    }

    pub fn stroke(&mut self, points: impl Into<Vec<Point>>, color: RGBColor, width: u32) {
        (self.0).push(Shape::Line(points.into(), color.stroke_width(width)));
    }

    pub fn dashes(&mut self, points: impl Into<Vec<Point>>, color: RGBColor) {
        (self.0).push(Shape::Dashes(points.into(), color.stroke_width(LINE_WIDTH)));
    }

    pub fn polygon(&mut self, corners: Vec<Point>, fill: impl Color) {
        self.0.push(Shape::Polygon(corners, fill.filled()));
    }

    pub fn fill(&mut self, corners: [Point; 2], fill: impl Color) {
        self.0.push(Shape::Rectangle(corners, fill.filled()));
    }

    /// A filled box with an outline, so that neighbors stay apart in gray.
    pub fn swatch(&mut self, corners: [Point; 2], fill: RGBColor) {
        self.fill(corners, fill);
        self.0.push(Shape::Rectangle(corners, INK.into()));
    }

    /// The ends of an interval, and the line between them.
    pub fn whisker(&mut self, x: i32, [low, high]: [i32; 2], reach: i32, color: RGBColor) {
        let end = |y| [(x - reach, y), (x + reach, y), (x, y)];
        let [first, mut last] = [end(low), end(high)];
        last.reverse();
        self.line([first, last].concat(), color);
    }

    /// A † that stands on `at`. Unlike the letter, it fits over the narrowest bar.
    pub fn dagger(&mut self, (x, y): Point) {
        self.line([(x, y), (x, y - 22)], INK);
        self.line([(x - 5, y - 16), (x + 5, y - 16)], INK);
    }

    /// The shapes on a white sheet of `size`.
    pub fn finish(self, size: Point) -> Result<Figure, FigureError> {
        let size = (size.0.unsigned_abs(), size.1.unsigned_abs());
        // A font cannot be cut down to no letter at all.
        let mut letters = BTreeSet::from([' ']);
        for shape in &self.0 {
            if let Shape::Text(text, ..) = shape {
                letters.extend(text.chars());
            }
        }
        let mut svg = String::new();
        let sheet = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        self.paint(&sheet).map_err(FigureError::new)?;
        drop(sheet);
        Ok(Figure::new(size, &svg, letters))
    }

    fn paint(
        self,
        sheet: &DrawingArea<SVGBackend<'_>, Shift>,
    ) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        sheet.fill(&WHITE)?;
        for shape in self.0 {
            match shape {
                Shape::Text(text, pen, turn, align, at) => {
                    let style = pen.font().transform(turn).color(&pen.color);
                    sheet.draw_text(&text, &style.pos(Pos::new(align, VPos::Center)), at)
                }
                Shape::Line(points, style) => sheet.draw(&PathElement::new(points, style)),
                Shape::Dashes(points, style) => {
                    sheet.draw(&DashedPathElement::new(points, 14, 10, style))
                }
                Shape::Polygon(corners, style) => sheet.draw(&Polygon::new(corners, style)),
                Shape::Rectangle(corners, style) => sheet.draw(&Rectangle::new(corners, style)),
            }?;
        }
        sheet.present()
    }
}
