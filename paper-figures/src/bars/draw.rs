//! Lays out a bar chart so that no label meets another, and draws it.

use fgpu_analysis::{Label, Setting};
use plotters::style::RGBColor;
use plotters::style::colors::colormaps::ViridisRGB;
use plotters::style::text_anchor::HPos;

use super::BarChart;
use super::axis::Axis;
use crate::canvas::{Canvas, Drawn, GRID, INK, PAGE_WIDTH, Pen, Point};
use crate::page::{LINE, MARGIN, percent, title};
use crate::{Figure, FigureError};

/// Left of the first panel, for the axis and its title.
const AXIS_WIDTH: i32 = 165;
const PANEL_GAP: i32 = 36;
const PLOT_HEIGHT: i32 = 380;
/// Above a plot: its mechanism and two lines of summary.
const PANEL_HEAD: i32 = 3 * LINE + 16;
/// Below a plot: the workloads and their variations.
const PANEL_FOOT: i32 = 2 * LINE + 44;
const MIN_BAR: i32 = 12;
const MAX_BAR: i32 = 56;
const GROUP_GAP: i32 = 18;
const KEY: i32 = 28;
const KEY_GAP: i32 = 30;

const IDLE_FILL: RGBColor = RGBColor(0xf4, 0xf4, 0xf4);
const LEGEND_TITLE: &str = "Neighbors:";

pub struct Sheet<'a> {
    chart: &'a BarChart<'a>,
    title: String,
    notes: Vec<String>,
    panels: Vec<Panel<'a>>,
    axis: Axis,
    width: i32,
    columns: i32,
}

/// One mechanism.
struct Panel<'a> {
    setting: &'a Setting,
    summary: Vec<String>,
    /// One for each of the chart's workloads.
    variations: Vec<Option<String>>,
}

impl<'a> Panel<'a> {
    fn new(chart: &BarChart<'_>, setting: &'a Setting) -> Self {
        let summary = chart.tables.summary(setting).map(|summary| {
            let (mean, max) = (summary.mean_variation_pct, summary.worst.variation_pct);
            let (idle, throughput) = (summary.idle_runtime, summary.throughput);
            let mut lines = vec![
                format!("variation: mean {}, max {}", percent(mean), percent(max)),
                format!("idle runtime {idle:.2}, throughput {throughput:.2}"),
            ];
            if let Some(kept) = summary.least_kept_pct {
                lines[1] += &format!(", kept {}", percent(kept));
            }
            lines
        });
        let rows = chart.tables.variation.iter();
        let rows: Vec<_> = rows.filter(|row| row.setting() == *setting).collect();
        let variation = |workload: &&Label| {
            let row = rows.iter().find(|row| row.workload == **workload)?;
            Some(percent(row.variation_pct))
        };
        Self {
            setting,
            summary: summary.unwrap_or_default(),
            variations: chart.workloads.iter().map(variation).collect(),
        }
    }

    fn least_width(&self, chart: &BarChart<'_>) -> i32 {
        let names = chart
            .workloads
            .iter()
            .map(|name| Pen::TEXT.width(name.as_str()));
        let variations = self
            .variations
            .iter()
            .flatten()
            .map(|text| Pen::NOTE.width(text));
        let bars = MIN_BAR * chart.interferers.len() as i32;
        let group = names.chain(variations).fold(bars, i32::max) + GROUP_GAP;
        let groups = group * chart.workloads.len() as i32;
        let heading = Pen::HEADING.width(self.setting.mechanism.as_str());
        let summary = self.summary.iter().map(|line| Pen::NOTE.width(line));
        summary.fold(groups.max(heading), i32::max)
    }
}

impl<'a> Sheet<'a> {
    pub fn new(chart: &'a BarChart<'a>, failed_cells: usize) -> Self {
        let Setting {
            backend,
            device,
            partitions,
            ..
        } = &chart.settings[0];
        let plural = if *partitions == 1 { "" } else { "s" };
        let subject = format!("{device}, {partitions} partition{plural}");
        let title = title(&subject, *backend, failed_cells);
        let is_equal = |share: f64| (share * *partitions as f64 - 1.0).abs() < 0.01;
        let fair_runtime = if chart.cells.iter().all(|row| row.share.is_none_or(is_equal)) {
            format!("{partitions} × runtime alone on the whole GPU")
        } else {
            "runtime alone on the whole GPU ÷ own share".into()
        };
        let mut notes = vec![
            format!(
                "Normalized runtime: mean runtime ÷ ({fair_runtime}); the dashed line is a fair share."
            ),
            "Variation: largest slowdown against idle neighbors. Throughput: all tenants \
             together; one alone on the whole GPU has 1."
                .into(),
        ];
        if chart.settings[0].unbudgeted().is_some() {
            notes.push(
                "Kept: the least share of its throughput without a budget that any neighbor kept."
                    .into(),
            );
        }
        let panels: Vec<_> = chart
            .settings
            .iter()
            .map(|s| Panel::new(chart, s))
            .collect();
        let panel = panels.iter().map(|panel| panel.least_width(chart));
        let panel = panel.max().unwrap_or(0);
        let width = PAGE_WIDTH
            .max(AXIS_WIDTH + panel + MARGIN)
            .max(Pen::TITLE.width(&title) + 2 * MARGIN);
        let count = panels.len() as i32;
        let fitting = (width - AXIS_WIDTH - MARGIN + PANEL_GAP) / (panel + PANEL_GAP);
        let rows = (count + fitting - 1) / fitting;
        Self {
            axis: Axis::holding(chart.cells.iter().map(|row| row.normalized_runtime)),
            columns: (count + rows - 1) / rows,
            chart,
            title,
            notes,
            panels,
            width,
        }
    }

    pub fn draw(&self) -> Result<Figure, FigureError> {
        let keys = self.legend_keys();
        let top = keys.last().map_or(0, |key| key.1) + LINE + 10;
        let panel_height = PANEL_HEAD + PLOT_HEIGHT + PANEL_FOOT;
        let rows = (self.panels.len() as i32 + self.columns - 1) / self.columns;
        let notes_top = top + rows * panel_height;
        let height = notes_top + self.notes.len() as i32 * LINE + MARGIN;
        let pitch = (self.width - AXIS_WIDTH - MARGIN + PANEL_GAP) / self.columns;
        Canvas::draw((self.width, height), |canvas| {
            canvas.text(
                &self.title,
                Pen::TITLE,
                HPos::Left,
                (MARGIN, MARGIN + LINE / 2),
            )?;
            self.draw_legend(canvas, &keys)?;
            for (index, panel) in (0..).zip(&self.panels) {
                let (row, column) = (index / self.columns, index % self.columns);
                let plot = Plot {
                    left: AXIS_WIDTH + column * pitch,
                    width: pitch - PANEL_GAP,
                    top: top + row * panel_height + PANEL_HEAD,
                };
                if column == 0 {
                    self.draw_axis(canvas, plot)?;
                }
                self.draw_panel(canvas, panel, plot)?;
            }
            (0..).zip(&self.notes).try_for_each(|(line, note)| {
                let at = (MARGIN, notes_top + line * LINE + LINE / 2);
                canvas.text(note, Pen::NOTE, HPos::Left, at)
            })
        })
    }

    /// Where each interferer's key begins, in lines that wrap.
    fn legend_keys(&self) -> Vec<Point> {
        let indent = MARGIN + Pen::TEXT.width(LEGEND_TITLE) + KEY_GAP / 2;
        let (mut x, mut y) = (indent, MARGIN + 2 * LINE);
        let place = |interferer: &&Label| {
            let width = KEY + KEY / 3 + Pen::TEXT.width(interferer.as_str());
            if x + width > self.width - MARGIN {
                (x, y) = (indent, y + LINE);
            }
            let key = (x, y);
            x += width + KEY_GAP;
            key
        };
        self.chart.interferers.iter().map(place).collect()
    }

    fn draw_legend(&self, canvas: &Canvas<'_>, keys: &[Point]) -> Drawn {
        canvas.text(LEGEND_TITLE, Pen::TEXT, HPos::Left, (MARGIN, keys[0].1))?;
        for (index, (interferer, &(x, y))) in self.chart.interferers.iter().zip(keys).enumerate() {
            canvas.swatch([(x, y - KEY / 2), (x + KEY, y + KEY / 2)], self.fill(index))?;
            canvas.text(
                interferer.as_str(),
                Pen::TEXT,
                HPos::Left,
                (x + KEY + KEY / 3, y),
            )?;
        }
        Ok(())
    }

    /// Viridis from light to dark, which keeps its order in gray and for the color-blind.
    fn fill(&self, interferer: usize) -> RGBColor {
        let last = self.chart.interferers.len() - 1;
        match interferer {
            0 => IDLE_FILL,
            _ if last == 1 => ViridisRGB::get_color(0.4),
            _ => ViridisRGB::get_color(0.94 - 0.86 * (interferer - 1) as f64 / (last - 1) as f64),
        }
    }

    fn y(&self, plot: Plot, value: f64) -> i32 {
        plot.bottom() - (self.axis.height(value) * f64::from(PLOT_HEIGHT)).round() as i32
    }

    fn draw_axis(&self, canvas: &Canvas<'_>, plot: Plot) -> Drawn {
        let middle = plot.top + PLOT_HEIGHT / 2;
        canvas.upright_text("Normalized runtime", Pen::TEXT, (MARGIN + 8, middle))?;
        if self.axis.is_logarithmic {
            canvas.upright_text("(log scale)", Pen::NOTE, (MARGIN + 42, middle))?;
        }
        for &tick in &self.axis.ticks {
            let at = (plot.left - 12, self.y(plot, tick));
            canvas.text(&self.axis.label(tick), Pen::NOTE, HPos::Right, at)?;
        }
        canvas.text(
            "variation",
            Pen::NOTE,
            HPos::Left,
            (MARGIN, plot.line_below(1)),
        )
    }

    fn draw_panel(&self, canvas: &Canvas<'_>, panel: &Panel<'_>, plot: Plot) -> Drawn {
        let (left, right, bottom) = (plot.left, plot.left + plot.width, plot.bottom());
        let head = |line: i32| (left, plot.top - PANEL_HEAD + line * LINE + LINE / 2);
        canvas.text(
            panel.setting.mechanism.as_str(),
            Pen::HEADING,
            HPos::Left,
            head(0),
        )?;
        for (line, text) in (1..).zip(&panel.summary) {
            canvas.text(text, Pen::NOTE, HPos::Left, head(line))?;
        }
        for &tick in &self.axis.ticks[1..] {
            let y = self.y(plot, tick);
            canvas.line([(left, y), (right, y)], GRID)?;
        }
        let fair = self.y(plot, 1.0);
        canvas.dashed_line((left, fair), (right, fair))?;
        self.draw_groups(canvas, panel, plot)?;
        canvas.line([(left, plot.top), (left, bottom), (right, bottom)], INK)
    }

    fn draw_groups(&self, canvas: &Canvas<'_>, panel: &Panel<'_>, plot: Plot) -> Drawn {
        let BarChart {
            workloads,
            interferers,
            cells,
            ..
        } = self.chart;
        let cells = cells.iter().filter(|row| row.setting() == *panel.setting);
        let cells: Vec<_> = cells.collect();
        let (group, bars) = (
            plot.width / workloads.len() as i32,
            interferers.len() as i32,
        );
        let bar = ((group - GROUP_GAP) / bars)
            .min(group / (bars + 1))
            .clamp(MIN_BAR, MAX_BAR);
        for (index, (workload, variation)) in (0..).zip(workloads.iter().zip(&panel.variations)) {
            let center = plot.left + index * group + group / 2;
            for row in cells.iter().filter(|row| row.workload == **workload) {
                let place = interferers
                    .iter()
                    .position(|known| **known == row.interferer);
                let place = place.expect("the chart lists its cells' interferers");
                let left = center - bars * bar / 2 + place as i32 * bar;
                let top = self.y(plot, row.normalized_runtime);
                canvas.swatch([(left, top), (left + bar, plot.bottom())], self.fill(place))?;
            }
            canvas.text(
                workload.as_str(),
                Pen::TEXT,
                HPos::Center,
                (center, plot.line_below(0)),
            )?;
            if let Some(variation) = variation {
                canvas.text(
                    variation,
                    Pen::NOTE,
                    HPos::Center,
                    (center, plot.line_below(1)),
                )?;
            }
        }
        Ok(())
    }
}

/// The rectangle in which a panel's bars stand.
#[derive(Clone, Copy)]
struct Plot {
    left: i32,
    width: i32,
    top: i32,
}

impl Plot {
    fn bottom(self) -> i32 {
        self.top + PLOT_HEIGHT
    }

    fn line_below(self, line: i32) -> i32 {
        self.bottom() + line * LINE + LINE * 2 / 3
    }
}
