//! The form of the paper's Fig. 8: which shared resource slows a thread's reads.

use fgpu_analysis::{SharedResourceRow, grouped};

use crate::draw::{Axis, Datum, Key, MOST_SERIES, Page, Scale, Series};
use crate::names::Role;
use crate::{Chart, Facts};

const MOST_MARKS: usize = 24;

/// The threads and the cycles a read.
pub type Points = Vec<(usize, f64)>;

pub struct Case {
    pub name: String,
    pub marks: Points,
    pub line: Points,
}

/// The cases of `rows`, whose lines join their marks.
pub fn cases(rows: &[SharedResourceRow]) -> impl Iterator<Item = Case> {
    grouped(rows, |row| &row.case).map(|(name, rows)| {
        let marks = Vec::from_iter(rows.iter().map(|row| (row.threads, row.cycles)));
        Case {
            name: name.to_string(),
            line: marks.clone(),
            marks,
        }
    })
}

/// Of the rows of one device, of which there is at least one.
pub fn chart<'a>(rows: &'a [SharedResourceRow], facts: &Facts) -> Chart<'a> {
    let device = &rows[0].device;
    Chart::new(
        format!("shared-resources-{device}"),
        &format!(
            "Shared resources on the {}",
            facts.names.of(Role::Device, device)
        ),
        rows[0].backend,
        |page| draw(page, cases(rows)),
    )
}

pub fn draw(page: &mut Page, cases: impl Iterator<Item = Case>) {
    let cases = page.keep(cases, MOST_SERIES, "cases");
    let series = || (0..).map(Series).zip(&cases);
    page.legend(
        "Case:",
        series().map(|(look, case)| (Key::Line(look), &case.name)),
    );
    let points = || {
        cases
            .iter()
            .flat_map(|case| case.marks.iter().chain(&case.line))
    };
    let axes = [
        Axis::new(
            Scale::whole(points().map(|point| point.0 as f64)),
            "Threads, the primary included",
        ),
        Axis::new(
            Scale::from_zero(points().map(|point| point.1)),
            "Cycles a primary read",
        ),
    ];
    let is_crowded = cases.iter().any(|case| case.marks.len() > MOST_MARKS);
    let stride = if is_crowded { 2 } else { 1 };
    page.note_if(is_crowded, "Every second mark is shown.");
    page.plot(axes, |plot| {
        let datum = |&(threads, cycles): &(usize, f64)| Datum::at(threads as f64, cycles);
        for (look, case) in series() {
            plot.draw(Key::Curve(look), case.line.iter().map(datum));
        }
        for (look, case) in series() {
            // Neighboring cases are often equal, so they take turns.
            let marks = case.marks.iter().skip(look.0 % stride).step_by(stride);
            plot.draw(Key::Mark(look), marks.map(datum));
        }
    });
    page.note(
        "The other threads' lines against the primary's: S same, D different; C cache set, B bank, \
         all in its module. DM: a different module.",
    );
}
