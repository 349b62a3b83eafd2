//! The form of the paper's Fig. 9: normalized runtime by mechanism, workload and interferer.

use fgpu_analysis::{CellRow, Label};
use plotters::style::RGBColor;
use plotters::style::colors::WHITE;
use plotters::style::colors::colormaps::ViridisRGB;
use plotters::style::text_anchor::HPos;

use super::{CellGroup, Excerpt, mean_and_max};
use crate::draw::{Axis, Canvas, Head, INK, Key, LINE, Page, Pen, Plot, Scale, Slot, percent};
use crate::names::Role;
use crate::paper::Bars;
use crate::{Chart, Facts};

const PLOT_HEIGHT: i32 = 340;
/// Past this, a linear axis would flatten the bars near 1, which are the point of the chart.
const LINEAR_UP_TO: f64 = 4.0;
const MIN_BAR: i32 = 14;
const MAX_BAR: i32 = 56;
const GROUP_GAP: i32 = 14;
/// A wider name of a workload gets several lines.
const WIDEST_NAME: i32 = 260;
const IDLE_FILL: RGBColor = RGBColor(0xf4, 0xf4, 0xf4);

pub fn bar_charts<'a>(groups: &[CellGroup<'a>], facts: &'a Facts) -> Vec<Chart<'a>> {
    let paint = |group: &CellGroup<'_>, page: &mut Page| BarChart::draw(page, group, None, facts);
    let charts = groups
        .iter()
        .map(|group| group.chart("runtime", "Normalized runtime", paint));
    charts.collect()
}

/// An axis that holds `values` and the fair share, which all panels of a chart have.
fn runtime_axis(values: impl Iterator<Item = f64>) -> Axis {
    let values = Vec::from_iter(values.chain([1.0]));
    let scale = match values.iter().any(|&it| it > LINEAR_UP_TO) {
        // The bottom lies well below the least value, so that its bar has a height.
        true => Scale::log(values.iter().flat_map(|&it| [it / 1.5, it])),
        false => Scale::from_zero(values),
    };
    Axis::new(scale, "Normalized runtime")
}

pub struct BarChart<'a> {
    group: &'a CellGroup<'a>,
    shown: Excerpt<'a>,
    published: Option<&'a Bars>,
    axis: Axis,
}

/// A mechanism, and as many workloads as fit across the page.
type Panel<'a> = (&'a Label, &'a [&'a Label]);

impl<'a> BarChart<'a> {
    pub fn draw(
        page: &mut Page,
        group: &'a CellGroup<'a>,
        published: Option<&'a Bars>,
        facts: &Facts,
    ) {
        let shown = group.excerpt(page);
        let marks = shown.cells.iter().filter_map(|row| published?.of(row));
        let marks = Vec::from_iter(marks);
        let tops = shown.cells.iter().flat_map(|row| row.normalized().high());
        let values = shown.cells.iter().map(|row| row.normalized_runtime);
        let chart = Self {
            axis: runtime_axis(values.chain(tops).chain(marks.iter().copied())),
            group,
            shown,
            published,
        };
        let keys = chart.shown.interferers.iter().enumerate();
        let keys = keys.map(|(index, name)| (Key::Swatch(chart.fill(index)), chart.name(name)));
        let mark = (!marks.is_empty()).then_some((Key::Published, "published".into()));
        page.legend("Neighbors:", keys.chain(mark));
        chart.explain(page);
        chart.draw_panels(page);
        page.note_intervals(&chart.shown.cells, "Whiskers");
        page.note_doubts(&group.cells, facts);
    }

    fn name(&self, workload: &Label) -> String {
        self.group.names.of(Role::Workload, workload)
    }

    fn explain(&self, page: &mut Page) {
        let cells = &self.group.cells;
        let partitions = cells[0].partitions;
        let fair_runtime = if cells.iter().all(|row| row.unequal_share().is_none()) {
            format!("{partitions} × runtime alone on the whole GPU")
        } else {
            "runtime alone on the whole GPU ÷ own share".into()
        };
        page.note(format!(
            "Normalized runtime: mean runtime ÷ ({fair_runtime}); the dashed line is a fair share."
        ));
        self.group.note_heads(page);
    }

    fn draw_panels(&self, page: &mut Page) {
        let Excerpt {
            mechanisms,
            workloads,
            interferers,
            ..
        } = &self.shown;
        let gutter = self
            .axis
            .width(PLOT_HEIGHT)
            .max(Pen::NOTE.width("variation") + 6);
        let names = Pen::TEXT.widest(workloads.iter().map(|it| self.name(it)));
        let pairs = mechanisms
            .iter()
            .flat_map(|it| workloads.iter().map(move |own| (it, own)));
        let variations = Pen::NOTE.widest(pairs.filter_map(|(it, own)| self.variation(it, own)));
        let bars = MIN_BAR * interferers.len() as i32;
        let pitch = names.min(WIDEST_NAME).max(variations).max(bars) + GROUP_GAP;
        let fitting = ((page.room() - gutter) / pitch).max(1) as usize;
        let across = workloads.len().div_ceil(workloads.len().div_ceil(fitting));
        // If the page cannot hold all panels, it still compares the mechanisms on some workloads.
        let panels = (workloads.chunks(across))
            .flat_map(|part| mechanisms.iter().map(move |&mechanism| (mechanism, part)));
        page.panels(
            &Vec::from_iter(panels),
            [gutter, page.least_headed_width().max(pitch * across as i32)],
            |(mechanism, _)| self.head(mechanism),
            |canvas, panel, slot| self.draw_panel(canvas, *panel, slot),
        );
    }

    fn head(&self, mechanism: &Label) -> Head {
        let mut head = self.group.head(mechanism);
        let Some((bars, summary)) = self.published.zip(self.group.summary(mechanism)) else {
            return head;
        };
        // Means over different workloads must not stand side by side.
        let printed = summary.cells.first().and_then(|row| bars.variation(row));
        if let Some(printed) = printed.filter(|_| summary.rows.len() == bars.workloads.len()) {
            let line = format!("published {}", mean_and_max(printed.mean, printed.max));
            head.lines.insert(1, line);
        }
        head
    }

    fn variation(&self, mechanism: &Label, workload: &Label) -> Option<String> {
        let rows = &self.group.summary(mechanism)?.rows;
        let row = rows.iter().find(|row| row.workload == *workload)?;
        Some(percent(row.variation_pct))
    }

    /// Viridis from light to dark, which keeps its order in gray and for the color-blind.
    fn fill(&self, interferer: usize) -> RGBColor {
        let last = self.shown.interferers.len() - 1;
        match interferer {
            0 => IDLE_FILL,
            _ if last == 1 => ViridisRGB::get_color(0.4),
            _ => ViridisRGB::get_color(0.82 - 0.76 * (interferer - 1) as f64 / (last - 1) as f64),
        }
    }

    fn draw_panel(
        &self,
        canvas: &mut Canvas,
        (mechanism, workloads): Panel<'_>,
        slot: Slot,
    ) -> i32 {
        let names = Scale::of_names(workloads.iter().map(|it| self.name(it)));
        let axes = [Axis::new(names, ""), self.axis.clone()];
        let mut plot = Plot::beside_gutter(canvas, slot, PLOT_HEIGHT, &axes);
        plot.level(Key::REFERENCE, 1.0);
        let (pitch, y) = (
            slot.width() / workloads.len() as i32,
            plot.bottom + LINE / 2,
        );
        for (place, workload) in (0..).map(f64::from).zip(workloads) {
            let (center, _) = plot.point(place, 1.0);
            let is_own = |row: &&&CellRow| (&row.mechanism, &row.workload) == (mechanism, workload);
            for row in self.shown.cells.iter().filter(is_own) {
                self.draw_bar(&mut plot, row, center, pitch);
            }
            if let Some(variation) = self.variation(mechanism, workload) {
                (plot.canvas).text(&variation, Pen::NOTE, HPos::Center, (center, y));
            }
        }
        if self.group.summaries.is_empty() {
            return plot.bottom;
        }
        if let Some(start) = slot.gutter {
            (plot.canvas).text("variation", Pen::NOTE, HPos::Left, (start, y));
        }
        plot.bottom + LINE
    }

    /// The bar of `row`, in a cluster that is `pitch` wide around `center`.
    fn draw_bar(&self, plot: &mut Plot<'_>, row: &CellRow, center: i32, pitch: i32) {
        let ([_, (_, floor)], interferers) = (plot.corners, &self.shown.interferers);
        let Some(slot) = interferers.iter().position(|it| **it == row.interferer) else {
            return;
        };
        let bars = interferers.len() as i32;
        let width = ((pitch - GROUP_GAP) / bars).min(pitch / (bars + 1));
        let width = width.clamp(MIN_BAR, MAX_BAR);
        let left = center - bars * width / 2 + slot as i32 * width;
        let y = |value| plot.point(0.0, value).1;
        let (x, mut top) = (left + width / 2, y(row.normalized_runtime));
        let interval = row.normalized().interval.map(|ends| ends.map(y));
        let published = self.published.and_then(|bars| bars.of(row)).map(y);
        let canvas = &mut *plot.canvas;
        canvas.swatch([(left, top), (left + width, floor)], self.fill(slot));
        if let Some([low, high]) = interval {
            // Without this it would be lost on a dark bar.
            canvas.fill([(x - 3, top + 1), (x + 3, low.max(top + 1))], WHITE);
            canvas.whisker(x, [low, high], width / 4 + 1, INK);
            top = top.min(high);
        }
        if row.is_disturbed() {
            canvas.dagger((x, top - 5));
        }
        if let Some(y) = published {
            Key::Published.mark(canvas, (x, y));
        }
    }
}
