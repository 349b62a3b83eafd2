//! Two axes with a grid, and data in them.

use fgpu_analysis::Estimate;
use plotters::style::text_anchor::HPos;

use super::{Canvas, GRID, Head, INK, Key, LINE, MARKER, Page, Pen, Point, Scale, Slot};

/// The least width of a plot with its labels. Three fit across two columns.
pub const PANEL_WIDTH: i32 = 640;
const LABEL_GAP: i32 = 24;
/// A tick's label that is wider gets several lines.
const WIDEST_LABEL: i32 = 240;

/// A scale, and the quantity with its unit.
#[derive(Clone)]
pub struct Axis(pub Scale, pub String);

impl Axis {
    pub fn new(scale: Scale, title: &str) -> Self {
        let title = match (scale.is_logarithmic(), title.strip_suffix(')')) {
            (false, _) => title.into(),
            (true, Some(open)) => format!("{open}, log scale)"),
            (true, None) => format!("{title} (log scale)"),
        };
        Self(scale, title)
    }
}

#[derive(Clone, Copy)]
pub struct Datum {
    pub x: f64,
    pub y: Estimate,
    /// It gets a dagger.
    pub is_disturbed: bool,
}

impl Datum {
    pub fn at(x: f64, y: f64) -> Self {
        Self {
            x,
            y: Estimate::point(y),
            is_disturbed: false,
        }
    }

    pub fn disturbed_if(self, is_disturbed: bool) -> Self {
        Self {
            is_disturbed,
            ..self
        }
    }

    /// The heights that an axis must hold for it.
    pub fn heights(&self) -> impl Iterator<Item = f64> + use<> {
        self.y.interval.into_iter().flatten().chain([self.y.value])
    }
}

pub struct Plot<'a> {
    pub canvas: &'a mut Canvas,
    /// The corners of the area inside its axes.
    pub corners: [Point; 2],
    /// Where its labels end.
    pub bottom: i32,
    scales: [&'a Scale; 2],
}

impl Page {
    /// A plot across the page.
    pub fn plot(&mut self, axes: [Axis; 2], paint: impl Fn(&mut Plot<'_>)) {
        self.plots(
            &[()],
            |()| Head::default(),
            |()| axes.clone(),
            |plot, ()| paint(plot),
        );
    }

    /// A plot for each of `items`.
    pub fn plots<T>(
        &mut self,
        items: &[T],
        head: impl Fn(&T) -> Head,
        axes: impl Fn(&T) -> [Axis; 2],
        paint: impl Fn(&mut Plot<'_>, &T),
    ) {
        self.panels(items, [0, PANEL_WIDTH], head, |canvas, item, slot| {
            let (axes, height) = (axes(item), (slot.width() / 2).clamp(400, 640));
            let mut plot = Plot::new(canvas, slot, height, &axes);
            paint(&mut plot, item);
            plot.bottom
        });
    }
}

impl<'a> Plot<'a> {
    /// Draws the axes, which are `height` tall, and their labels.
    pub fn new(canvas: &'a mut Canvas, slot: Slot, height: i32, [x, y]: &'a [Axis; 2]) -> Self {
        let title = Pen::TEXT.wrap(&y.1, height + LINE);
        let labels = Pen::NOTE.widest(y.0.ticks.iter().map(|(_, label)| label));
        let label_width = Pen::NOTE.widest(x.0.ticks.iter().map(|(_, label)| label));
        let label_width = label_width.min(WIDEST_LABEL);
        let overhang = (label_width / 2).max(MARKER);
        let left = slot.left + overhang.max(title.len() as i32 * LINE + labels + LABEL_GAP);
        let top = slot.top + LINE * 3 / 4;
        for (index, line) in (0..).zip(&title) {
            let at = (slot.left + index * LINE + LINE / 2 - 4, top + height / 2);
            canvas.upright_text(line, Pen::TEXT, at);
        }
        let right = (slot.right - overhang).max(left + 1);
        let mut plot = Self {
            canvas,
            corners: [(left, top), (right, top + height)],
            bottom: top + height,
            scales: [&x.0, &y.0],
        };
        plot.draw_grid(label_width);
        let center = (left + right) / 2;
        let width = 2 * (slot.right - center).min(center - slot.left);
        let at = (center, plot.bottom);
        plot.bottom = plot
            .canvas
            .paragraph(&x.1, Pen::TEXT, HPos::Center, at, width);
        plot
    }

    fn draw_grid(&mut self, label_width: i32) {
        let ([(left, top), (right, bottom)], [x, y]) = (self.corners, self.scales);
        let places = Vec::from_iter(x.ticks.iter().map(|tick| self.point(tick.0, 0.0).0));
        for index in spaced(&places, label_width + LABEL_GAP) {
            let (label, x) = (&x.ticks[index].1, places[index]);
            self.canvas.line([(x, top), (x, bottom)], GRID);
            let at = (x, bottom + 12);
            let end = (self.canvas).paragraph(label, Pen::NOTE, HPos::Center, at, label_width);
            self.bottom = self.bottom.max(end);
        }
        let places = Vec::from_iter(y.ticks.iter().map(|tick| self.point(0.0, tick.0).1));
        for index in spaced(&places, LINE) {
            let (label, y) = (&y.ticks[index].1, places[index]);
            self.canvas.line([(left, y), (right, y)], GRID);
            (self.canvas).text(label, Pen::NOTE, HPos::Right, (left - 16, y));
        }
        (self.canvas).line([(left, top), (left, bottom), (right, bottom)], INK);
    }

    pub fn point(&self, x: f64, y: f64) -> Point {
        let [(left, top), (right, bottom)] = self.corners;
        (
            left + self.scales[0].place(x, right - left),
            bottom - self.scales[1].place(y, bottom - top),
        )
    }

    /// Draws `data` as `key` says, with their intervals.
    pub fn draw(&mut self, key: Key, data: impl IntoIterator<Item = Datum>) {
        let place = |it: Datum| {
            let ends =
                it.y.interval
                    .map(|ends| ends.map(|end| self.point(it.x, end).1));
            (self.point(it.x, it.y.value), ends, it.is_disturbed)
        };
        let places = Vec::from_iter(data.into_iter().map(place));
        key.connect(self.canvas, &Vec::from_iter(places.iter().map(|it| it.0)));
        // Marks that would hide each other are drawn once, which bounds the file's size.
        let mut covered = std::collections::HashSet::new();
        for ((x, y), ends, is_disturbed) in places {
            if !covered.insert((x / 6, y / 6, is_disturbed)) {
                continue;
            }
            if let Some(ends) = ends {
                self.canvas.whisker(x, ends, MARKER * 2 / 3, key.color());
            }
            key.mark(self.canvas, (x, y));
            if is_disturbed {
                self.canvas.dagger((x + MARKER + 7, y - 4));
            }
        }
    }

    /// A line across the plot at the height `y`.
    pub fn level(&mut self, key: Key, y: f64) {
        self.draw(key, self.scales[0].ends.map(|x| Datum::at(x, y)));
    }

    /// A line up the plot at `x`.
    pub fn post(&mut self, key: Key, x: f64) {
        self.draw(key, self.scales[1].ends.map(|y| Datum::at(x, y)));
    }
}

/// Those of `places` that stay `gap` apart: every second or third, or if they are too uneven for
/// that, each that has room.
fn spaced(places: &[i32], gap: i32) -> Vec<usize> {
    let are_apart = |a: usize, b: usize| (places[a] - places[b]).abs() >= gap;
    let every = |stride| Vec::from_iter((0..places.len()).step_by(stride));
    let mut roomy = every(1);
    roomy.dedup_by(|next, kept| !are_apart(*next, *kept));
    let mut even = (1..=3).map(every);
    let even = even.find(|kept| kept.windows(2).all(|pair| are_apart(pair[0], pair[1])));
    even.filter(|even| even.len() + 1 >= roomy.len())
        .unwrap_or(roomy)
}
