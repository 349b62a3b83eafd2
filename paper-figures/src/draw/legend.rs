//! The looks that tell data apart, in color and in gray.

use fgpu_analysis::Label;
use fgpu_core::Mechanism;
use plotters::prelude::{Color, Polygon, RGBColor, WHITE};

use super::canvas::LINE_WIDTH;
use super::{Canvas, FAINT_INK, INK, Point};

/// Half the width of a mark.
pub const MARKER: i32 = 11;
/// With more, two would have one shape.
pub const MOST_SERIES: usize = SHAPES.len();

/// From Okabe and Ito's and Tol's palettes, in an order in which neighbors differ in gray too.
#[rustfmt::skip]
const COLORS: [RGBColor; MOST_SERIES] = [
    RGBColor(0x00, 0x72, 0xb2), RGBColor(0xe6, 0x9f, 0x00), RGBColor(0x00, 0x44, 0x2a),
    RGBColor(0xcc, 0x79, 0xa7), RGBColor(0x66, 0x66, 0x66), RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x88, 0x22, 0x55), RGBColor(0xd5, 0x5e, 0x00), RGBColor(0x33, 0x22, 0x88),
    RGBColor(0x44, 0xaa, 0x99), INK, RGBColor(0x99, 0x99, 0x33),
];

/// The lengths of a line's dashes and gaps, through which an equal line beneath it shows.
const DASHES: [[u32; 2]; 5] = [SOLID, [24, 8], [5, 6], [12, 7], [44, 7]];
const SOLID: [u32; 2] = [1, 0];
const CURVE_WIDTH: u32 = 4;

const DIAMOND: &[Point] = &[(0, -10), (10, 0), (0, 10), (-10, 0)];

/// In tenths of [`MARKER`].
#[rustfmt::skip]
const SHAPES: [&[Point]; 12] = [
    &[(-7, -7), (7, -7), (7, 7), (-7, 7)],
    &[(0, -10), (10, 8), (-10, 8)],
    DIAMOND,
    &[(0, 10), (10, -8), (-10, -8)],
    // An hourglass, a plus and a dot.
    &[(-9, -9), (9, -9), (-9, 9), (9, 9)],
    &[(-3, -10), (3, -10), (3, -3), (10, -3), (10, 3), (3, 3), (3, 10), (-3, 10), (-3, 3), (-10, 3), (-10, -3), (-3, -3)],
    &[(-3, -8), (3, -8), (8, -3), (8, 3), (3, 8), (-3, 8), (-8, 3), (-8, -3)],
    &[(-10, 0), (8, -10), (8, 10)],
    &[(10, 0), (-8, -10), (-8, 10)],
    // A bow tie, a star and a bar.
    &[(-9, -9), (-9, 9), (9, -9), (9, 9)],
    &[(0, -12), (3, -4), (11, -4), (5, 2), (7, 10), (0, 5), (-7, 10), (-5, 2), (-11, -4), (-3, -4)],
    &[(-4, -11), (4, -11), (4, 11), (-4, 11)],
];

/// The look of the line with this number.
#[derive(Clone, Copy)]
pub struct Series(pub usize);

impl Series {
    /// A look for each of `names`, which for a plain mechanism is the same in every figure.
    pub fn of_mechanisms(names: &[&Label]) -> Vec<Self> {
        use Mechanism::{Mig, Mps, MpsPriority, MpsQos, Sm, SmColor, TimeSlice, Yield};
        let plain = [MpsQos, Sm, SmColor, Mps, TimeSlice, Yield, MpsPriority, Mig].map(Label::from);
        let fixed = Vec::from_iter(
            names
                .iter()
                .map(|&name| plain.iter().position(|it| it == name)),
        );
        let mut free = (0..).filter(|&look| !fixed.contains(&Some(look)));
        fixed
            .iter()
            .filter_map(|look| look.or_else(|| free.next()))
            .map(Self)
            .collect()
    }

    pub fn color(self) -> RGBColor {
        COLORS[self.0 % COLORS.len()]
    }

    fn shape(self) -> &'static [Point] {
        SHAPES[self.0 % SHAPES.len()]
    }
}

fn corners(shape: &[Point], (x, y): Point, size: i32) -> Vec<Point> {
    let corner = |&(dx, dy): &Point| (x + dx * size / 10, y + dy * size / 10);
    shape.iter().map(corner).collect()
}

fn hollow(canvas: &mut Canvas, corners: Vec<Point>, color: RGBColor) {
    // Going on past the start closes the last joint.
    let outline = [&corners[..], &corners[..2]].concat();
    canvas.draw(Polygon::new(corners, WHITE));
    canvas.line(outline, color);
}

/// What stands for some data, in a plot and in its legend.
#[derive(Clone, Copy)]
pub enum Key {
    Mark(Series),
    LargeMark(Series),
    HollowMark(Series),
    /// A line with marks.
    Line(Series),
    /// The same line with none.
    Curve(Series),
    /// A solid line.
    Stroke(RGBColor),
    Dashes(RGBColor),
    Swatch(RGBColor),
    /// A value of the paper, which shows on any bar.
    Published,
}

impl Key {
    pub const REFERENCE: Self = Self::Dashes(FAINT_INK);

    pub(super) fn width(self) -> i32 {
        match self {
            Self::Line(_) | Self::Curve(_) => 84,
            Self::Stroke(_) | Self::Dashes(_) => 62,
            _ => 32,
        }
    }

    /// Draws what it puts at a point.
    pub fn mark(self, canvas: &mut Canvas, at: Point) {
        match self {
            Self::Mark(it) | Self::Line(it) => {
                canvas.draw(Polygon::new(corners(it.shape(), at, MARKER), it.color()));
            }
            Self::LargeMark(it) => {
                canvas.draw(Polygon::new(corners(it.shape(), at, 17), it.color()))
            }
            Self::HollowMark(it) => hollow(canvas, corners(it.shape(), at, MARKER), it.color()),
            Self::Published => hollow(canvas, corners(DIAMOND, at, 9), INK),
            Self::Swatch(fill) => {
                canvas.swatch([(at.0 - 14, at.1 - 14), (at.0 + 14, at.1 + 14)], fill);
            }
            Self::Curve(_) | Self::Stroke(_) | Self::Dashes(_) => {}
        }
    }

    /// Draws what it puts between points.
    pub fn connect(self, canvas: &mut Canvas, points: &[Point]) {
        let (width, dashes) = match self {
            Self::Line(it) | Self::Curve(it) => (CURVE_WIDTH, DASHES[it.0 % DASHES.len()]),
            Self::Stroke(_) => (CURVE_WIDTH, SOLID),
            Self::Dashes(_) => (LINE_WIDTH, [14, 10]),
            _ => return,
        };
        if points.len() > 1 {
            canvas.stroke(points, self.color().stroke_width(width), dashes);
        }
    }

    pub(super) fn color(self) -> RGBColor {
        match self {
            Self::Mark(it)
            | Self::LargeMark(it)
            | Self::HollowMark(it)
            | Self::Line(it)
            | Self::Curve(it) => it.color(),
            Self::Stroke(color) | Self::Dashes(color) => color,
            Self::Swatch(_) | Self::Published => INK,
        }
    }
}
