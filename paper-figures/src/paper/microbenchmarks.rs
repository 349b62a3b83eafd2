//! Figs. 3, 4 and 8.

use fgpu_analysis::{Label, Microbenchmarks, RowConflictRow, SharedResourceRow};
use plotters::style::RGBColor;

use super::data::{PAPER, Spike};
use super::name_and_subject;
use crate::draw::{Datum, INK, Key, Page, Series};
use crate::microbenchmarks::row_conflicts::{self, Histogram, kib};
use crate::microbenchmarks::shared_resources::{self, Case};
use crate::names::Role;
use crate::{Chart, Facts, origin};

const FLOOR_FILL: RGBColor = RGBColor(0xdc, 0xdc, 0xdc);
const PUBLISHED_THRESHOLD: Key = Key::Stroke(INK);

pub fn charts<'a>(tables: &'a Microbenchmarks, facts: &Facts) -> Vec<Chart<'a>> {
    let device = &PAPER.row_conflicts.device;
    let is_papers = |name: &Label| name == device && facts.stock_devices.contains(name);
    let chart = |number, what, backend, paint: Box<dyn Fn(&mut Page) + Send + Sync + 'a>| {
        let (name, subject) = name_and_subject(
            number,
            &format!("{what} on the {}", facts.names.of(Role::Device, device)),
        );
        Chart::new(name, &subject, backend, paint).beside_published()
    };
    let mut charts = Vec::new();
    if let Some(rows) = tables
        .row_conflicts_by_device()
        .find(|it| is_papers(&it[0].device))
    {
        let backend = rows[0].backend;
        charts.push(chart(
            "3",
            "Row conflicts",
            backend,
            Box::new(|page| trend(page, rows)),
        ));
        charts.push(chart(
            "4",
            "Row conflicts",
            backend,
            Box::new(|page| histogram(page, rows)),
        ));
    }
    if let Some(rows) = tables
        .shared_resources_by_device()
        .find(|it| is_papers(&it[0].device))
    {
        let paint = Box::new(|page: &mut Page| resources(page, rows));
        charts.push(chart("8", "Shared resources", rows[0].backend, paint));
    }
    charts
}

/// The legend of ours, of `published` keys and of both thresholds. Returns the thresholds.
fn legend(page: &mut Page, rows: &[RowConflictRow], published: &[(Key, &str)]) -> [(Key, f64); 2] {
    let (own, theirs) = (
        RowConflictRow::threshold(rows),
        PAPER.trend.threshold_cycles,
    );
    let origin = origin(rows[0].backend);
    let ours = [
        (Key::Swatch(Series(0).color()), origin.to_owned()),
        (Key::REFERENCE, format!("{origin} threshold, {own:.0}")),
    ];
    page.legend("", ours);
    let threshold = format!("published threshold, {theirs}");
    let threshold = [(PUBLISHED_THRESHOLD, threshold.as_str())];
    page.legend("", published.iter().copied().chain(threshold));
    page.note(row_conflicts::NOTE);
    [(PUBLISHED_THRESHOLD, theirs), (Key::REFERENCE, own)]
}

fn trend(page: &mut Page, rows: &[RowConflictRow]) {
    let (paper, floor) = (&PAPER.trend, PAPER.trend.floor_cycles);
    let keys = [
        (Key::Swatch(FLOOR_FILL), "published floor"),
        (Key::Published, "published spikes"),
    ];
    let thresholds = legend(page, rows, &keys);
    let rows = &rows[..rows.len().min(paper.lines)];
    let is_reached = |spike: &&Spike| {
        rows.iter()
            .any(|row| row.offset_bytes >= spike.offset_bytes)
    };
    let spikes = paper.spikes.iter().filter(is_reached);
    let spikes = spikes.map(|spike| Datum::at(kib(spike.offset_bytes), spike.cycles));
    let more = spikes.clone().map(|it| it.y.value).chain(floor);
    let axes = row_conflicts::trend_axes(rows, more.chain(thresholds.map(|it| it.1)));
    page.plot(axes, |plot| {
        let [(left, _), (right, _)] = plot.corners;
        let [low, high] = floor.map(|cycles| plot.point(0.0, cycles).1);
        plot.canvas
            .fill([(left + 2, high), (right, low)], FLOOR_FILL);
        for (key, cycles) in thresholds {
            plot.level(key, cycles);
        }
        plot.draw(Key::Published, spikes.clone());
        row_conflicts::draw_trend(plot, rows);
    });
    page.note(format!(
        "The first {} lines are shown. The published floor and spikes were read by eye; the \
         spikes' distances follow from the paper's bank hash.",
        rows.len()
    ));
}

fn histogram(page: &mut Page, rows: &[RowConflictRow]) {
    let (paper, lines) = (&PAPER.histogram, PAPER.row_conflicts.lines);
    let thresholds = legend(page, rows, &[(Key::Published, "published")]);
    let own = Histogram::new(rows, Some(paper.bin_cycles));
    let scale = rows.len() as f64 / lines as f64;
    let mark = |&(edge, pairs): &(u64, u32)| {
        let [low, high] = own.edges(edge);
        Datum::at(low.midpoint(high), f64::from(pairs) * scale)
    };
    // Less than half a pair has no place on the axis.
    let marks = paper.bins.iter().map(mark).filter(|it| it.y.value >= 0.5);
    let cycles = marks
        .clone()
        .map(|it| it.x)
        .chain(thresholds.map(|it| it.1));
    page.plot(
        own.axes(cycles, marks.clone().map(|it| it.y.value)),
        |plot| {
            own.draw(plot);
            for (key, cycles) in thresholds {
                plot.post(key, cycles);
            }
            plot.draw(Key::Published, marks.clone());
        },
    );
    page.note(format!(
        "Conflicts: {} of {} pairs here, and {} of {lines} in the paper's contiguous memory; in \
         scattered pages their number varies.",
        RowConflictRow::conflicts(rows),
        rows.len(),
        PAPER.row_conflicts.count
    ));
    page.note_if(
        rows.len() != lines,
        "The published counts are scaled to this run's pairs.",
    );
}

fn resources(page: &mut Page, rows: &[SharedResourceRow]) {
    let with_published = |case: Case| {
        let curve = PAPER
            .curves()
            .find(|curve| curve.case.as_str() == case.name);
        Case {
            line: curve.map(|curve| curve.points).unwrap_or_default(),
            ..case
        }
    };
    page.note(format!(
        "Marks are {}, and lines published.",
        origin(rows[0].backend)
    ));
    shared_resources::draw(page, shared_resources::cases(rows).map(with_published));
}
