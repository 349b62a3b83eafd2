//! The figures of `fgpu tune`: each mechanism's best plan as the load rises.

use fgpu_analysis::{Label, LoadRow, grouped};
use fgpu_core::Mechanism;

use crate::draw::{Axis, Datum, Key, Page, Scale, Series};
use crate::file_names::FileNames;
use crate::names::Role;
use crate::scenarios::THROUGHPUT;
use crate::time_unit::TimeUnit;
use crate::{Chart, Facts};

const LOAD: &str = "Latency-critical jobs a second";
/// An overloaded queue's tail has no bound, so the axis ends at this multiple of the deadline.
const HIGHEST_TAIL: f64 = 3.0;
/// A curve has a mark at every so many points, or fewer.
const LEAST_STRIDE: usize = 3;

/// For each scenario, tail latency against load, and any best-effort throughput against load.
pub fn capacity_charts<'a>(loads: &'a [LoadRow], facts: &'a Facts) -> Vec<Chart<'a>> {
    let (mut charts, mut names) = (Vec::new(), FileNames::default());
    for ((device, scenario), rows) in grouped(loads, |row| (&row.device, &row.scenario)) {
        let mut add = |kind: &str, what: &str, draw: fn(&mut Page, &[&LoadRow], &Facts)| {
            let (name, rows) = (
                names.take(&format!("{kind}-{device}-{scenario}")),
                rows.clone(),
            );
            let subject = format!(
                "{what} against load in {}",
                facts.names.scenario_on(scenario, device)
            );
            charts.push(Chart::new(name, &subject, rows[0].backend, move |page| {
                draw(page, &rows, facts)
            }));
        };
        add("tail", "Tail latency", draw_tails);
        if rows[0].best_effort_throughput.is_some() {
            add("throughput", "Best-effort throughput", draw_throughputs);
        }
    }
    charts
}

fn draw_tails(page: &mut Page, rows: &[&LoadRow], facts: &Facts) {
    let deadline = rows[0].deadline_us;
    let unit = TimeUnit::fitting([deadline]);
    // With several deadlines, only the part of its own that a tenant takes is comparable.
    let (title, slo) = match rows.iter().all(|it| it.deadline_us == deadline) {
        true => (unit.title("Tail latency"), unit.of(deadline)),
        false => ("Worst tail latency (% of the deadline)".into(), 100.0),
    };
    let tail = |row: &LoadRow| Some(row.tail_us / row.deadline_us).filter(|&it| it <= HIGHEST_TAIL);
    let axis = Axis::new(Scale::from_zero([HIGHEST_TAIL * slo]), &title);
    page.note("The tail is the response time at the SLO's percentile. A curve ends where it leaves the plot.");
    draw(page, rows, facts, axis, Some(slo), |row| {
        Some(tail(row)? * slo)
    });
}

fn draw_throughputs(page: &mut Page, rows: &[&LoadRow], facts: &Facts) {
    let percent = |row: &LoadRow| Some(100.0 * row.best_effort_throughput.filter(|_| row.slo_met)?);
    let scale = Scale::from_zero(rows.iter().filter_map(|it| percent(it)));
    page.note("A curve ends where its plan stops keeping the SLO. Alone on the whole GPU, a tenant has 100%.");
    draw(
        page,
        rows,
        facts,
        Axis::new(scale, THROUGHPUT),
        None,
        percent,
    );
}

/// One mechanism's best plan.
struct Curve {
    look: Series,
    name: String,
    /// Loads and heights.
    points: Vec<(f64, f64)>,
}

fn draw(
    page: &mut Page,
    rows: &[&LoadRow],
    facts: &Facts,
    y: Axis,
    slo: Option<f64>,
    height: impl Fn(&LoadRow) -> Option<f64>,
) {
    let plans = grouped(rows.iter().copied(), |row| Label::from(row.mechanism));
    let plans = facts.selection.choose_mechanisms(plans, |(name, _)| name);
    let looks = Series::of_mechanisms(&Vec::from_iter(plans.iter().map(|it| &it.0)));
    let curves = looks
        .into_iter()
        .zip(&plans)
        .map(|(look, (mechanism, rows))| Curve {
            look,
            name: facts.names.of(Role::Mechanism, mechanism),
            points: Vec::from_iter(
                rows.iter()
                    .filter_map(|it| Some((it.load_per_s, height(it)?))),
            ),
        });
    let (absent, curves): (Vec<_>, Vec<_>) = curves.partition(|it| it.points.is_empty());
    let entries = curves
        .iter()
        .map(|it| (Key::Line(it.look), it.name.as_str()));
    page.legend("", entries.chain(slo.map(|_| (Key::REFERENCE, "SLO"))));
    let x = Axis::new(Scale::from_zero(rows.iter().map(|it| it.load_per_s)), LOAD);
    let bits =
        |it: &&Curve| Vec::from_iter(it.points.iter().map(|it| [it.0, it.1].map(f64::to_bits)));
    let equals = Vec::from_iter(grouped(&curves, bits).map(|(_, equal)| equal));
    page.plot([x, y], |plot| {
        slo.iter().for_each(|&slo| plot.level(Key::REFERENCE, slo));
        let datum = |&(load, height): &(f64, f64)| Datum::at(load, height);
        for curve in &curves {
            plot.draw(Key::Curve(curve.look), curve.points.iter().map(datum));
        }
        // The curves take turns with their marks, so that equal ones all show.
        let stride = equals.iter().map(Vec::len).fold(LEAST_STRIDE, usize::max);
        for (turn, curve) in equals.iter().flatten().enumerate() {
            let marks = curve.points.iter().skip(turn % stride % curve.points.len());
            plot.draw(Key::Mark(curve.look), marks.step_by(stride).map(datum));
        }
    });
    page.note("Each curve keeps the plan that is its mechanism's best at the scenario's own load.");
    page.note_deadlines(rows[0].backend);
    for equal in equals.into_iter().filter(|equal| equal.len() > 1) {
        page.note(format!("These coincide: {}.", names_of(equal)));
    }
    if !absent.is_empty() {
        page.note(format!(
            "No point in range at any load: {}.",
            names_of(&absent)
        ));
    }
    if plans.iter().any(|it| it.0 == Mechanism::SmColor.into()) {
        page.note_colors(&rows[0].device, facts);
    }
}

fn names_of<'a>(curves: impl IntoIterator<Item = &'a Curve>) -> String {
    Vec::from_iter(curves.into_iter().map(|it| it.name.as_str())).join("; ")
}
