//! Who held what, and when: a panel for each policy, with a lane for each tenant.

use fgpu_analysis::{HoldingRow, Label, grouped};
use plotters::style::text_anchor::HPos;

use super::{MOST_TENANTS, Trials, tenant_charts};
use crate::Chart;
use crate::draw::{Axis, FAINT_INK, Head, LINE, PANEL_WIDTH, Page, Pen, Plot, Scale, Series};
use crate::time_unit::TimeUnit;

/// A lane has a line of text over a bar.
const LANE: i32 = LINE + TALLEST_BAR + 4;
const TALLEST_BAR: i32 = 36;
const WIDEST_NAME: i32 = 220;

pub fn timelines<'a>(all: &[Trials<'a>], rows: &'a [HoldingRow]) -> Vec<Chart<'a>> {
    let rows = grouped(rows, |row| (&row.device, &row.scenario)).collect();
    tenant_charts(all, rows, "timeline", "SMs and colors over time", draw)
}

fn draw(page: &mut Page, trials: &Trials<'_>, rows: &[&HoldingRow]) {
    let runs = trials.planned_series(page);
    let tenants = trials.chosen_tenants().into_iter().map(|(name, _)| name);
    let tenants: Vec<&Label> = page.keep(tenants, MOST_TENANTS, "tenants");
    let end = rows.iter().map(|row| row.end_us).fold(0.0, f64::max);
    let unit = TimeUnit::fitting([end]);
    let most_sms = rows.iter().map(|row| row.sm_count).max().unwrap_or(0);
    // The first tenant's lane is at the top.
    let lanes = || (0..tenants.len()).map(Series).zip(&tenants).rev();
    let names = lanes().map(|(_, it)| Pen::NOTE.shorten(&trials.tenant_name(it), WIDEST_NAME));
    let axes = [
        Axis::new(Scale::from_zero([unit.of(end)]), &unit.title("Time")),
        Axis::new(Scale::of_names(names), ""),
    ];
    page.panels(
        &runs,
        [0, PANEL_WIDTH],
        |(_, run)| Head::titled(trials.policy_name(run)),
        |canvas, (_, run), slot| {
            let mut plot = Plot::new(canvas, slot, LANE * tenants.len() as i32, &axes);
            for (lane, (look, &tenant)) in (0..).map(f64::from).zip(lanes()) {
                let own =
                    (rows.iter()).filter(|it| (&it.policy, &it.tenant) == (&run.policy, tenant));
                for row in own {
                    let span = [row.start_us, row.end_us];
                    let [(left, floor), (right, _)] =
                        span.map(|it| plot.point(unit.of(it), lane - 0.5));
                    let height =
                        f64::from(TALLEST_BAR) * row.sm_count as f64 / most_sms.max(1) as f64;
                    let top = floor - (height as i32).max(3);
                    // Of holdings too short to see, the one that ends a dot stands for all in it.
                    if right > left {
                        plot.canvas
                            .fill([(left, top), (right, floor)], look.color());
                        label(&mut plot, row, [left, right], top);
                    }
                }
            }
            plot.bottom
        },
    );
    page.note(format!(
        "A bar is as tall as the SMs that the plan let a tenant use, up to {most_sms}; under MPS \
         and yielding, tenants share them. Where there is room it is labeled, perhaps as \
         SMs/colors. A gap is a tenant that is absent or paused. Of several repeats, this is the \
         first."
    ));
    page.note_runs(&trials.runs, trials.facts);
}

/// Writes over the bar of `row` as much as fits between its ends.
fn label(plot: &mut Plot<'_>, row: &HoldingRow, [left, right]: [i32; 2], top: i32) {
    let sms = row.sm_count;
    let texts = match row.colors.as_ref().map(|colors| colors.len()) {
        Some(1) => [format!("{sms} SMs, 1 color"), format!("{sms}/1")],
        Some(colors) => [
            format!("{sms} SMs, {colors} colors"),
            format!("{sms}/{colors}"),
        ],
        None => [format!("{sms} SMs"), sms.to_string()],
    };
    if let Some(text) = texts
        .iter()
        .find(|it| Pen::NOTE.width(it) + 12 <= right - left)
    {
        let at = (left.midpoint(right), top - LINE / 2);
        plot.canvas.text(text, Pen::NOTE, HPos::Center, at);
        plot.canvas.line([(left, top), (right, top)], FAINT_INK);
    }
}
