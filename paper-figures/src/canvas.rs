//! The pens that all figures share. Lengths are dots of print.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::{Figure, FigureError};

pub const DOTS_PER_INCH: f64 = 300.0;
/// Both columns of a paper.
pub const PAGE_WIDTH: i32 = 2100;
pub const FAMILY: &str = "Noto Sans";

pub const INK: RGBColor = RGBColor(0x1a, 0x1a, 0x1a);
pub const FAINT_INK: RGBColor = RGBColor(0x55, 0x55, 0x55);
pub const GRID: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
const LINE_WIDTH: u32 = 2;

/// Plotters sizes a font by its line. In an SVG it takes a line to be this many ems...
const SVG_LINE: f64 = 1.24;
/// ...but it measures text by the font's own.
const FONT_LINE: f64 = 1.362;

pub type Point = (i32, i32);
pub type Drawn = Result<(), FigureError>;

pub fn faces() -> [(FontStyle, &'static [u8]); 2] {
    [
        (FontStyle::Normal, notosans::REGULAR_TTF),
        (FontStyle::Bold, notosans::BOLD_TTF),
    ]
}

/// A size, weight and color of text.
#[derive(Clone, Copy)]
pub struct Pen {
    em: i32,
    weight: FontStyle,
    color: RGBColor,
}

impl Pen {
    pub const TITLE: Self = Self::new(36, FontStyle::Bold, INK);
    pub const HEADING: Self = Self::new(31, FontStyle::Bold, INK);
    /// About 7 points.
    pub const TEXT: Self = Self::new(29, FontStyle::Normal, INK);
    pub const NOTE: Self = Self::new(26, FontStyle::Normal, FAINT_INK);

    const fn new(em: i32, weight: FontStyle, color: RGBColor) -> Self {
        Self { em, weight, color }
    }

    pub const fn colored(self, color: RGBColor) -> Self {
        Self { color, ..self }
    }

    fn font(self) -> FontDesc<'static> {
        let size = f64::from(self.em) * SVG_LINE;
        FontDesc::new(FontFamily::Name(FAMILY), size, self.weight)
    }

    /// The width of `text`.
    pub fn width(self, text: &str) -> i32 {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            for (weight, face) in faces() {
                let is_valid = plotters::style::register_font(FAMILY, weight, face).is_ok();
                assert!(is_valid, "the embedded fonts are valid");
            }
        });
        let (width, _) = self.font().box_size(text).expect("the font is registered");
        (f64::from(width) * FONT_LINE / SVG_LINE).ceil() as i32
    }
}

pub struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

impl Canvas<'_> {
    /// The figure that `paint` draws on a white sheet.
    pub fn draw(
        size: Point,
        paint: impl FnOnce(&Canvas<'_>) -> Drawn,
    ) -> Result<Figure, FigureError> {
        let size = (size.0.unsigned_abs(), size.1.unsigned_abs());
        let mut svg = String::new();
        let canvas = Canvas(SVGBackend::with_string(&mut svg, size).into_drawing_area());
        canvas.0.fill(&WHITE).map_err(FigureError::new)?;
        paint(&canvas)?;
        canvas.0.present().map_err(FigureError::new)?;
        drop(canvas);
        Ok(Figure::new(size, &svg))
    }

    /// Text that is centered on the height of `at`.
    pub fn text(&self, text: &str, pen: Pen, align: HPos, at: Point) -> Drawn {
        let style = pen
            .font()
            .color(&pen.color)
            .pos(Pos::new(align, VPos::Center));
        self.0.draw_text(text, &style, at).map_err(FigureError::new)
    }

    /// Text that runs upward, centered on `at`.
    pub fn upright_text(&self, text: &str, pen: Pen, at: Point) -> Drawn {
        let font = pen.font().transform(FontTransform::Rotate270);
        let style = font
            .color(&pen.color)
            .pos(Pos::new(HPos::Center, VPos::Center));
        self.0.draw_text(text, &style, at).map_err(FigureError::new)
    }

    pub fn line(&self, points: impl Into<Vec<Point>>, color: RGBColor) -> Drawn {
        let line = PathElement::new(points, color.stroke_width(LINE_WIDTH));
        self.0.draw(&line).map_err(FigureError::new)
    }

    pub fn dashed_line(&self, from: Point, to: Point) -> Drawn {
        let style = FAINT_INK.stroke_width(LINE_WIDTH);
        let line = plotters::element::DashedPathElement::new([from, to], 14, 10, style);
        self.0.draw(&line).map_err(FigureError::new)
    }

    pub fn polygon(&self, corners: Vec<Point>, fill: RGBColor) -> Drawn {
        let polygon = Polygon::new(corners, fill.filled());
        self.0.draw(&polygon).map_err(FigureError::new)
    }

    pub fn fill(&self, corners: [Point; 2], fill: RGBColor) -> Drawn {
        let rectangle = Rectangle::new(corners, fill.filled());
        self.0.draw(&rectangle).map_err(FigureError::new)
    }

    /// A filled box with an outline, so that neighbors stay apart in gray.
    pub fn swatch(&self, corners: [Point; 2], fill: RGBColor) -> Drawn {
        for style in [fill.filled(), INK.into()] {
            self.0
                .draw(&Rectangle::new(corners, style))
                .map_err(FigureError::new)?;
        }
        Ok(())
    }
}
