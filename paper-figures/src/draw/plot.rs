//! Two axes with a grid, and data in them.

use fgpu_analysis::Estimate;
use plotters::prelude::{ChartBuilder, Color, Ranged};
use plotters::style::text_anchor::HPos;

use super::canvas::LINE_WIDTH;
use super::scale::Kind;
use super::{Canvas, GRID, Head, INK, Key, LINE, MARKER, Page, Pen, Point, Scale, Slot};

/// The least width of a plot with its labels. Three fit across two columns.
pub const PANEL_WIDTH: i32 = 640;
const LABEL_GAP: i32 = 24;
const TICK: i32 = 7;
/// Names along an axis get several lines, and where each would have less room some are left out.
const NARROWEST_NAME: i32 = 110;

/// A scale, and the quantity with its unit.
#[derive(Clone)]
pub struct Axis(pub Scale, pub String);

impl Axis {
    pub fn new(scale: Scale, title: &str) -> Self {
        let title = match (scale.is_logarithmic(), title.strip_suffix(')')) {
            (false, _) => title.into(),
            (true, Some(open)) => format!("{open}, log)"),
            (true, None) => format!("{title} (log)"),
        };
        Self(scale, title)
    }

    /// The room that it takes on the left of a plot of `height`.
    pub fn width(&self, height: i32) -> i32 {
        self.title_lines(height).len() as i32 * LINE + self.widest_label() + LABEL_GAP
    }

    fn title_lines(&self, height: i32) -> Vec<String> {
        Pen::TEXT.wrap(&self.1, height + LINE)
    }

    fn widest_label(&self) -> i32 {
        Pen::NOTE.widest(self.0.ticks.iter().map(|(_, label)| label))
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
            let (axes, height) = (axes(item), (slot.width() * 9 / 20).clamp(360, 540));
            let mut plot = Plot::new(canvas, slot, height, &axes);
            paint(&mut plot, item);
            plot.bottom
        });
    }
}

impl<'a> Plot<'a> {
    /// Draws the axes, which are `height` tall, and their labels.
    pub fn new(canvas: &'a mut Canvas, slot: Slot, height: i32, axes: &'a [Axis; 2]) -> Self {
        let overhang = match axes[0].0.kind {
            Kind::Names => MARKER,
            _ => (axes[0].widest_label() / 2).max(MARKER),
        };
        let left = slot.left + overhang.max(axes[1].width(height));
        let inner = Slot {
            left,
            right: (slot.right - overhang).max(left + 1),
            gutter: Some(slot.left),
            ..slot
        };
        let mut plot = Self::beside_gutter(canvas, inner, height, axes);
        let center = inner.left.midpoint(inner.right);
        let width = 2 * (slot.right - center).min(center - slot.left);
        let at = (center, plot.bottom);
        plot.bottom = (plot.canvas).paragraph(&axes[0].1, Pen::TEXT, HPos::Center, at, width);
        plot
    }

    /// One that fills `slot`. Its row shares an upright axis, which stands in the gutter.
    pub fn beside_gutter(
        canvas: &'a mut Canvas,
        slot: Slot,
        height: i32,
        [x, y]: &'a [Axis; 2],
    ) -> Self {
        let (left, right, top) = (slot.left, slot.right, slot.top + LINE / 2);
        let (start, bottom) = (slot.gutter.unwrap_or(left), top + height);
        let has_names = x.0.kind == Kind::Names;
        let across = match has_names {
            true => x.0.clone().with_ticks([]),
            false => x.0.thinned((left, right), x.widest_label() + LABEL_GAP),
        };
        let upright = y.0.thinned((bottom, top), LINE);
        canvas.paint(|sheet| {
            let size = (right - start + 1, height + 1 + LINE);
            let area = sheet.clone().shrink((start, top), size);
            let mut chart = ChartBuilder::on(&area)
                .x_label_area_size(LINE)
                .y_label_area_size(left - start)
                .build_cartesian_2d(across, upright)?;
            let mut mesh = chart.configure_mesh();
            if y.0.kind == Kind::Names {
                mesh.disable_mesh();
            }
            mesh.bold_line_style(GRID.stroke_width(LINE_WIDTH))
                .axis_style(INK.stroke_width(LINE_WIDTH))
                .label_style(Pen::NOTE.style())
                .set_all_tick_mark_size(TICK)
                .draw()
        });
        for (index, line) in (0..).zip(y.title_lines(height)).filter(|_| start < left) {
            let at = (start + index * LINE + LINE / 2 - 4, top + height / 2);
            canvas.upright_text(&line, Pen::TEXT, at);
        }
        let mut plot = Self {
            canvas,
            corners: [(left, top), (right, bottom)],
            bottom: bottom + LINE + TICK,
            scales: [&x.0, &y.0],
        };
        if has_names {
            plot.draw_names();
        }
        plot
    }

    /// Plotters cannot break a label into lines.
    fn draw_names(&mut self) {
        let ([(left, _), (right, floor)], names) = (self.corners, self.scales[0]);
        let pitch = (right - left) / names.ticks.len().max(1) as i32;
        let widest = Pen::TEXT.widest(names.ticks.iter().map(|(_, name)| name));
        let room = pitch.max(NARROWEST_NAME.min(widest + TICK));
        for (place, name) in names.thinned((left, right), room - 1).ticks {
            let at = (self.point(place, 0.0).0, floor + TICK);
            let end = (self.canvas).paragraph(&name, Pen::TEXT, HPos::Center, at, room - TICK);
            self.bottom = self.bottom.max(end);
        }
    }

    pub fn point(&self, x: f64, y: f64) -> Point {
        let ([(left, top), (right, bottom)], [across, upright]) = (self.corners, self.scales);
        (
            across.map(&x, (left, right)),
            upright.map(&y, (bottom, top)),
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
