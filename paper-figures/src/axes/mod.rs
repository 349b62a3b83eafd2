//! Results against an axis of a sweep, which is part of the names in its tables.

mod quantities;
mod values;

use fgpu_analysis::{Label, Tables, distinct, grouped};

use crate::draw::{Axis, Datum, Head, Key, MOST_SERIES, Page, Scale, Series};
use crate::names::{Names, Role};
use crate::{Chart, Facts};
use quantities::{Quantity, Swept};

/// On a line with more points, only some get a mark.
const MOST_MARKS: usize = 16;

pub fn charts<'a>(tables: &'a Tables, facts: &'a Facts) -> Vec<Chart<'a>> {
    let mut charts = charts_of(&tables.cells, facts);
    charts.extend(charts_of(&tables.scenarios.policies, facts));
    charts
}

/// A row, at one value of an axis.
struct Point<'a, R> {
    row: &'a R,
    /// Which of the row's names is on the axis.
    role: usize,
    key: &'a str,
    value: &'a str,
}

impl<R: Swept> Point<'_, R> {
    /// What tells its line from others: its names without this axis.
    fn line(&self, names: &Names) -> Vec<String> {
        let on_axis = format!("{}={}", self.key, self.value);
        let words = |(role, (lead, kind, name)): (usize, (&str, Role, &Label))| {
            let name = names.of(kind, name);
            let words = name.split(' ');
            let words = words.filter(|word| role != self.role || *word != on_axis);
            format!("{lead}{}", Vec::from_iter(words).join(" "))
        };
        self.row
            .names()
            .into_iter()
            .enumerate()
            .map(words)
            .collect()
    }
}

/// A chart for each axis that has several values, and each subject that was run on it.
fn charts_of<'a, R: Swept>(rows: &'a [R], facts: &'a Facts) -> Vec<Chart<'a>> {
    let points = rows.iter().flat_map(|row| {
        let names = row.names().into_iter().enumerate();
        names.flat_map(move |(role, (_, _, name))| {
            name.axes().map(move |(key, value)| Point {
                row,
                role,
                key,
                value,
            })
        })
    });
    let owner = |it: &Point<'_, R>| it.row.names()[it.role].2.base();
    let axes = grouped(points, |it| {
        (it.row.subject(&facts.names), it.role, owner(it), it.key)
    });
    let axes = axes.filter(|(_, points)| points.iter().any(|it| it.value != points[0].value));
    let charts = axes.map(|(((name, subject, backend), role, owner, key), points)| {
        let (lead, kind, _) = points[0].row.names()[role];
        let axis = format!("{key} of {}", facts.names.of(kind, &owner));
        let (name, axis) = match lead {
            "" => (format!("axis-{key}-{name}"), axis),
            _ => (
                format!("axis-{key}-{name}-beside-{owner}"),
                format!("{axis} as the neighbor"),
            ),
        };
        let subject = format!("Results for {subject}, by {axis}");
        Chart::new(name, &subject, backend, move |page| {
            draw(page, &points, facts)
        })
    });
    charts.collect()
}

fn draw<R: Swept>(page: &mut Page, points: &[Point<'_, R>], facts: &Facts) {
    let values = distinct(points.iter().map(|point| point.value));
    let (axis, places) = values::axis(points[0].key, &values);
    // Lines that differ only in the last name are the ones to compare, so they stay together.
    // Two lines may have been given one name, so the tables' own names tell them apart.
    let plain = Names::default();
    let lines = grouped(points, |point| point.line(&plain));
    let lines = lines.map(|(_, points)| (points[0].line(&facts.names), points));
    let families = grouped(lines, |(names, _)| names[..names.len() - 1].to_vec());
    let mut lines = Vec::from_iter(families.flat_map(|(_, lines)| lines));
    if lines.len() > MOST_SERIES {
        // The worst case must be among those that are kept.
        let harm = R::quantities()[0].of;
        let peak = |points: &[&Point<'_, R>]| {
            let values = points.iter().filter_map(|it| harm(it.row));
            values.map(|it| it.value).fold(f64::MIN, f64::max)
        };
        lines.sort_by(|(_, a), (_, b)| peak(b).total_cmp(&peak(a)));
        page.note("The lines are those that reach highest in the first panel.");
    }
    let mut lines = page.keep(lines, MOST_SERIES, "lines");
    for (_, points) in &mut lines {
        points.sort_by(|a, b| places[a.value].total_cmp(&places[b.value]));
    }
    let first = &lines[0].0;
    let is_common = |role: usize| lines.iter().all(|(names, _)| names[role] == first[role]);
    let describe = |names: &[String], common: bool| {
        let roles = (0..names.len()).filter(|&role| is_common(role) == common);
        Vec::from_iter(roles.map(|role| names[role].as_str())).join(", ")
    };
    let common = describe(first, true);
    let keys = (0..).map(|index| Key::Line(Series(index)));
    let names = lines
        .iter()
        .map(|(names, _)| describe(names, lines.len() == 1));
    page.legend("", keys.zip(names));
    page.note_if(
        lines.len() > 1 && !common.is_empty(),
        &format!("All lines: {common}."),
    );

    let data = |quantity: &Quantity<R>| {
        let datum = |point: &&Point<'_, R>| {
            Some(Datum {
                x: places[point.value],
                y: (quantity.of)(point.row)?,
                is_disturbed: point.row.is_disturbed(),
            })
        };
        let line = |(_, points): &(_, Vec<_>)| Vec::from_iter(points.iter().filter_map(datum));
        (quantity.title, Vec::from_iter(lines.iter().map(line)))
    };
    let mut panels = Vec::from_iter(R::quantities().iter().map(data));
    panels.retain(|(_, lines)| lines.iter().any(|line| !line.is_empty()));
    let axes = |(title, lines): &(&str, Vec<Vec<Datum>>)| {
        let heights = lines.iter().flatten().flat_map(Datum::heights).collect();
        // A percentage near 0 is noise, which a logarithmic axis would blow up.
        let scale = match title.ends_with("(%)") {
            true => Scale::from_zero(heights),
            false => Scale::log_if_wide(heights, Scale::from_zero),
        };
        [axis.clone(), Axis::new(scale, title)]
    };
    page.plots(
        &panels,
        |_| Head::default(),
        axes,
        |plot, (_, lines)| {
            for (look, line) in (0..).map(Series).zip(lines) {
                let stride = line.len().div_ceil(MOST_MARKS);
                let bare = line.iter().map(|it| Datum::at(it.x, it.y.value));
                plot.draw(Key::Curve(look), bare);
                let marked = line
                    .iter()
                    .enumerate()
                    .filter(|(at, it)| at % stride == 0 || it.is_disturbed);
                plot.draw(Key::Mark(look), marked.map(|(_, datum)| *datum));
            }
        },
    );
    let is_thinned = lines.iter().any(|(_, points)| points.len() > MOST_MARKS);
    page.note_if(
        is_thinned,
        "Lines pass through every value, and marks are at some.",
    );
    let rows = lines
        .iter()
        .flat_map(|(_, points)| points)
        .map(|point| point.row);
    R::note(page, &Vec::from_iter(rows), facts);
}
