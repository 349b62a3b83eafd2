//! A prediction against its reference.

use fgpu_analysis::comparison::{Both, Comparison, CurvePair, Measure};
use plotters::prelude::{Color, Polygon};

use crate::draw::{
    Axis, Datum, Head, INK, Key, MOST_SERIES, PANEL_WIDTH, Page, Plot, Scale, Series, percent,
};
use crate::microbenchmarks::shared_resources::{self, Case};
use crate::names::{Names, Role};
use crate::{Figure, FigureError};

/// The band around the diagonal reaches this part of the reference to either side.
const BAND: f64 = 0.15;
/// What a panel takes beside its square: the axis's title and labels.
const SURROUNDINGS: i32 = 170;
const LARGEST_SQUARE: i32 = 840;

fn page(comparison: &Comparison) -> Page {
    let title = format!("{} against {}", comparison.prediction, comparison.reference);
    Page::single(&title)
}

/// A panel for each measure, with a mark for each cell. `None` if no cells match.
pub fn scatter(comparison: &Comparison) -> Option<Result<Figure, FigureError>> {
    let measures = Some(comparison.measures()).filter(|measures| !measures.is_empty())?;
    let mut page = page(comparison);
    let mechanisms = page.keep(comparison.mechanisms(), MOST_SERIES, "mechanisms");
    let series = || (0..).map(|index| Key::Mark(Series(index))).zip(&mechanisms);
    let names = Names::default();
    page.legend(
        "",
        series().map(|(key, it)| (key, names.of(Role::Mechanism, it))),
    );
    let head = |&measure: &Measure| {
        let mut head = Head::titled(measure.name());
        let errors = comparison.errors(measure);
        (head.lines).extend(errors.map(|it| format!("mean error {}", percent(it.mean_pct))));
        head
    };
    page.panels(
        &measures,
        [0, PANEL_WIDTH],
        head,
        |canvas, &measure, slot| {
            let values = || comparison.values(measure);
            let scale = Scale::log(values().flat_map(|(_, both)| [both.predicted, both.reference]));
            let unit = if measure == Measure::AloneUs {
                " (µs)"
            } else {
                ""
            };
            let axes = ["Reference", "Predicted"]
                .map(|it| Axis::new(scale.clone(), &format!("{it}{unit}")));
            let height = (slot.width() - SURROUNDINGS).min(LARGEST_SQUARE);
            let mut plot = Plot::new(canvas, slot, height, &axes);
            draw_diagonal(&mut plot, scale.ends);
            for (key, &mechanism) in series() {
                let own = values().filter(|(key, _)| key.split.mechanism == *mechanism);
                plot.draw(
                    key,
                    own.map(|(_, it)| Datum::at(it.reference, it.predicted)),
                );
            }
            plot.bottom
        },
    );
    page.note(format!(
        "A mark for each cell. On the diagonal the prediction is right, and in the band it is \
         within ±{:.0}%.",
        BAND * 100.0
    ));
    Some(page.finish().map(|mut parts| parts.remove(0)))
}

fn draw_diagonal(plot: &mut Plot<'_>, [low, high]: [f64; 2]) {
    let [above, below] = [1.0 + BAND, 1.0 - BAND];
    let band = [
        (low, low),
        (low, low * above),
        (high / above, high),
        (high, high),
        (high, high * below),
        (low / below, low),
    ];
    let corners = band.map(|(x, y)| plot.point(x, y));
    plot.canvas.draw(Polygon::new(corners, INK.mix(0.08)));
    plot.canvas.line([corners[0], corners[3]], INK);
}

/// The curves of the shared resources on both sides. `None` if none match.
pub fn curves(comparison: &Comparison) -> Option<Result<Figure, FigureError>> {
    let curves = &comparison.curves;
    let device = &curves.first()?.device;
    let is_one_device = curves.iter().all(|curve| curve.device == *device);
    let case = |curve: &CurvePair| {
        let points = |cycles: fn(&Both<f64>) -> f64| {
            Vec::from_iter(
                curve
                    .points
                    .iter()
                    .map(|(threads, both)| (*threads, cycles(both))),
            )
        };
        Case {
            name: match is_one_device {
                true => curve.case.to_string(),
                false => format!("{} {}", curve.device, curve.case),
            },
            marks: points(|both| both.predicted),
            line: points(|both| both.reference),
        }
    };
    let mut page = page(comparison);
    page.note("Marks are the prediction, and lines the reference.");
    shared_resources::draw(&mut page, curves.iter().map(case));
    Some(page.finish().map(|mut parts| parts.remove(0)))
}
