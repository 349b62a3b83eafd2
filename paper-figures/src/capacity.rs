//! The figures of `fgpu tune`: each mechanism's best plan as the load rises.

use fgpu_analysis::{Label, LoadRow, grouped};

use crate::Chart;
use crate::draw::{Axis, Datum, Key, Page, Scale, Series};
use crate::file_names::FileNames;
use crate::scenarios::THROUGHPUT;

const LOAD: &str = "Latency-critical jobs a second";
/// An overloaded queue's tail has no bound, so the axis ends at this multiple of the deadline.
const HIGHEST_TAIL: f64 = 3.0;

/// For each scenario, tail latency against load, and any best-effort throughput against load.
pub fn capacity_charts(loads: &[LoadRow]) -> Vec<Chart<'_>> {
    let (mut charts, mut names) = (Vec::new(), FileNames::default());
    for ((device, scenario), rows) in grouped(loads, |row| (&row.device, &row.scenario)) {
        let mut add = |kind: &str, draw: fn(&mut Page, &[&LoadRow])| {
            let (name, rows) = (
                names.take(&format!("{kind}-{device}-{scenario}")),
                rows.clone(),
            );
            let subject = format!("{device}, {scenario}");
            charts.push(Chart::new(name, &subject, rows[0].backend, move |page| {
                draw(page, &rows)
            }));
        };
        add("tail", draw_tails);
        if rows[0].best_effort_throughput.is_some() {
            add("throughput", draw_throughputs);
        }
    }
    charts
}

fn draw_tails(page: &mut Page, rows: &[&LoadRow]) {
    let deadline = rows[0].deadline_us;
    // With several deadlines, only the part of its own that a tenant takes is comparable.
    let (title, slo) = match rows.iter().all(|it| it.deadline_us == deadline) {
        true => ("Tail latency (ms)", deadline / 1e3),
        false => (
            "Tail latency of the worst-off tenant (% of its deadline)",
            100.0,
        ),
    };
    let tail = |row: &LoadRow| Some(row.tail_us / row.deadline_us).filter(|&it| it <= HIGHEST_TAIL);
    let axis = Axis::new(Scale::from_zero([HIGHEST_TAIL * slo]), title);
    draw(page, rows, axis, Some(slo), |row| Some(tail(row)? * slo));
    page.note("The tail is the response time at the SLO's percentile. A curve ends where it leaves the plot.");
}

fn draw_throughputs(page: &mut Page, rows: &[&LoadRow]) {
    let percent = |row: &LoadRow| Some(100.0 * row.best_effort_throughput.filter(|_| row.slo_met)?);
    let scale = Scale::from_zero(rows.iter().filter_map(|it| percent(it)));
    draw(page, rows, Axis::new(scale, THROUGHPUT), None, percent);
    page.note("A curve ends where its plan stops keeping the SLO. Alone on the whole GPU, a tenant has 100%.");
}

fn draw(
    page: &mut Page,
    rows: &[&LoadRow],
    y: Axis,
    slo: Option<f64>,
    height: impl Fn(&LoadRow) -> Option<f64>,
) {
    let curves = Vec::from_iter(grouped(rows.iter().copied(), |row| row.mechanism));
    let labels = Vec::from_iter(curves.iter().map(|it| Label::from(it.0)));
    let keys = Series::of_mechanisms(&Vec::from_iter(&labels))
        .into_iter()
        .map(Key::Line);
    let series = keys.zip(&curves);
    let entries = series.clone().map(|(key, it)| (key, it.0.with_caveat()));
    page.legend(
        "Best plan of:",
        entries.chain(slo.map(|_| (Key::REFERENCE, "SLO".into()))),
    );
    let x = Axis::new(Scale::from_zero(rows.iter().map(|it| it.load_per_s)), LOAD);
    page.plot([x, y], |plot| {
        slo.iter().for_each(|&slo| plot.level(Key::REFERENCE, slo));
        for (key, (_, rows)) in series.clone() {
            plot.draw(
                key,
                rows.iter()
                    .filter_map(|it| Some(Datum::at(it.load_per_s, height(it)?))),
            );
        }
    });
}
