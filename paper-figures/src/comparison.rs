//! A prediction against its reference.

use fgpu_analysis::comparison::{Both, Comparison, Measure};
use fgpu_analysis::distinct;
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use crate::canvas::{Canvas, Drawn, INK, PAGE_WIDTH, Pen, Point};
use crate::page::{LINE, MARGIN};
use crate::plot::{Legend, MARKER, Plot, Series};
use crate::scale::Scale;
use crate::{Figure, FigureError, page, shared_resources};

/// The band around the diagonal reaches this part of the reference to either side.
const BAND: f64 = 0.15;
const BAND_FILL: RGBColor = RGBColor(0xee, 0xee, 0xee);
/// What a panel takes beside its square: the axis's title and labels, and a gap.
const SURROUNDINGS: i32 = 190;
const KEY_GAP: i32 = 50;

/// A panel for each measure, with a mark for each cell. `None` if no cells match.
pub fn scatter(comparison: &Comparison) -> Option<Result<Figure, FigureError>> {
    let measures = comparison.measures();
    let side = (PAGE_WIDTH - 2 * MARGIN) / measures.len().max(2) as i32 - SURROUNDINGS;
    let titles = Vec::from_iter(measures.iter().copied().map(axis_titles));
    let mut panels: Vec<Panel<'_>> = Vec::new();
    for (&measure, [x, y]) in measures.iter().zip(&titles) {
        let values = comparison.values(measure);
        let scale = Scale::of_logs(values.flat_map(|(_, both)| [both.predicted, both.reference]));
        let start = panels.last().map_or(MARGIN, |last| last.plot.end().0);
        panels.push(Panel {
            measure,
            ends: scale.ends(),
            plot: Plot::between(start, start, (scale.clone(), x), (scale, y)).square(side),
        });
    }
    let (right, top) = panels.last()?.plot.end();
    let names = Vec::from_iter(comparison.mechanisms().into_iter().map(|it| it.as_str()));
    let keys = key_places(&names, top);
    let bottom = keys.last()?.1 + LINE;
    let note = format!(
        "A mark for each cell, on logarithmic axes. On the diagonal the prediction is right, and \
         in the band it is within ±{:.0}%.",
        BAND * 100.0
    );
    let paint = |canvas: &Canvas<'_>| {
        for panel in &panels {
            panel.draw(canvas, comparison, &names)?;
        }
        for (index, (name, &(x, y))) in names.iter().zip(&keys).enumerate() {
            Series(index).mark(canvas, (x + MARKER, y))?;
            canvas.text(name, Pen::TEXT, HPos::Left, (x + 3 * MARKER, y))?;
        }
        Ok(())
    };
    let end = (right - MARGIN, bottom);
    Some(page::draw(&title(comparison), &[&note], end, paint))
}

fn title(comparison: &Comparison) -> String {
    format!("{} against {}", comparison.prediction, comparison.reference)
}

fn axis_titles(measure: Measure) -> [String; 2] {
    let quantity = match measure {
        Measure::AloneUs => "µs alone",
        _ => measure.name(),
    };
    ["Reference", "Predicted"].map(|side| format!("{side} {quantity}"))
}

/// Where each entry of a legend below the panels begins, in as many lines as they take.
fn key_places(names: &[&str], top: i32) -> Vec<Point> {
    let (mut x, mut y) = (MARGIN, top);
    let place = |name: &&str| {
        let width = 3 * MARKER + Pen::TEXT.width(name);
        if x + width > PAGE_WIDTH - MARGIN {
            (x, y) = (MARGIN, y + LINE);
        }
        let start = x;
        x += width + KEY_GAP;
        (start, y)
    };
    names.iter().map(place).collect()
}

struct Panel<'a> {
    measure: Measure,
    /// Of both axes, as logarithms.
    ends: (f64, f64),
    plot: Plot<'a>,
}

impl Panel<'_> {
    fn draw(&self, canvas: &Canvas<'_>, comparison: &Comparison, mechanisms: &[&str]) -> Drawn {
        let (plot, (low, high)) = (&self.plot, self.ends);
        let [above, below] = [1.0 + BAND, 1.0 - BAND].map(f64::log10);
        let band = [
            (low, low),
            (low, low + above),
            (high - above, high),
            (high, high),
            (high, high + below),
            (low - below, low),
        ];
        canvas.polygon(band.map(|(x, y)| plot.point(x, y)).into(), BAND_FILL)?;
        plot.draw_axes(canvas)?;
        canvas.line([plot.point(low, low), plot.point(high, high)], INK)?;
        for (index, mechanism) in mechanisms.iter().enumerate() {
            let values = comparison.values(self.measure);
            let own = values.filter(|(key, _)| key.split.mechanism.as_str() == *mechanism);
            let points = own.map(|(_, it)| plot.point(it.reference.log10(), it.predicted.log10()));
            for point in distinct(points) {
                Series(index).mark(canvas, point)?;
            }
        }
        let Some(errors) = comparison.errors(self.measure, |_| true) else {
            return Ok(());
        };
        let ([(left, top), _], mean) = (plot.corners(), page::percent(errors.mean_pct));
        let corner = (left + MARGIN / 2, top + LINE * 2 / 3);
        canvas.text(&format!("mean error {mean}"), Pen::NOTE, HPos::Left, corner)
    }
}

/// The curves of the shared resources on both sides. `None` if none match.
pub fn curves(comparison: &Comparison) -> Option<Result<Figure, FigureError>> {
    let curves = &comparison.curves;
    let device = &curves.first()?.device;
    let is_one_device = curves.iter().all(|curve| curve.device == *device);
    let names = curves.iter().map(|curve| match is_one_device {
        true => curve.case.to_string(),
        false => format!("{} {}", curve.device, curve.case),
    });
    let names: Vec<String> = names.collect();
    let legend = Legend {
        title: "Case",
        names: names.iter().map(String::as_str).collect(),
    };
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let threads = Scale::holding(points().map(|&(threads, _)| threads as f64));
    let cycles = points().flat_map(|(_, both)| [both.predicted, both.reference]);
    let plot = Plot::beside(
        &legend,
        (threads, "Threads, the primary included"),
        (
            Scale::holding(cycles.chain([0.0])),
            "The primary's cycles a read",
        ),
    );
    let paint = |canvas: &Canvas<'_>| {
        plot.draw_axes(canvas)?;
        for (index, curve) in curves.iter().enumerate() {
            let place = |cycles: fn(&Both<f64>) -> f64| {
                let point =
                    |(threads, both): &(usize, _)| plot.point(*threads as f64, cycles(both));
                Vec::from_iter(curve.points.iter().map(point))
            };
            canvas.line(place(|both| both.reference), Series(index).color())?;
            for point in place(|both| both.predicted) {
                Series(index).mark(canvas, point)?;
            }
        }
        legend.draw(canvas, &plot)
    };
    let notes = [
        "Marks are the prediction, and lines the reference.",
        shared_resources::NOTE,
    ];
    Some(page::draw(
        &title(comparison),
        &notes,
        legend.end(&plot),
        paint,
    ))
}
