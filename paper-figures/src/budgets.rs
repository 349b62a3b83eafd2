//! The trade that a budget makes: a workload's slowdown against what its neighbors keep.

use fgpu_analysis::{CellRow, Label, Setting, Tables, distinct};
use plotters::style::text_anchor::HPos;

use crate::canvas::{Canvas, Drawn, Pen, Point};
use crate::plot::{Legend, MARKER, Plot, Series};
use crate::scale::Scale;
use crate::{Chart, Figure, FigureError, page};

const LABEL_HEIGHT: i32 = 26;

/// One workload in one setting, under all budgets.
pub struct Trade<'a> {
    setting: Setting,
    workload: &'a Label,
    /// For each interferer, from the least budget to none.
    lines: Vec<(&'a Label, Vec<Outcome>)>,
}

struct Outcome {
    budget: Option<f64>,
    kept_pct: f64,
    slowdown_pct: f64,
}

pub fn trades(tables: &Tables) -> Vec<Trade<'_>> {
    let paced = tables
        .cells
        .iter()
        .filter(|row| row.least_kept_pct.is_some());
    let subjects = paced.filter_map(|row| Some((row.setting().unbudgeted()?, &row.workload)));
    let trade = |(setting, workload)| Trade::new(tables, setting, workload);
    distinct(subjects).into_iter().map(trade).collect()
}

impl<'a> Trade<'a> {
    fn new(tables: &'a Tables, setting: Setting, workload: &'a Label) -> Self {
        let is_own = |row: &&CellRow| {
            row.workload == *workload
                && row.setting().unbudgeted().unwrap_or(row.setting()) == setting
        };
        let rows: Vec<&CellRow> = tables.cells.iter().filter(is_own).collect();
        let line = |interferer: &'a Label| {
            let rows = rows.iter().filter(|row| row.interferer == *interferer);
            let mut outcomes: Vec<_> = rows.map(|row| Outcome::of(row)).collect();
            let rank = |outcome: &Outcome| outcome.budget.unwrap_or(f64::INFINITY);
            outcomes.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
            (interferer, outcomes)
        };
        let paced = rows.iter().filter(|row| row.least_kept_pct.is_some());
        let interferers = distinct(paced.map(|row| &row.interferer));
        Self {
            lines: interferers.into_iter().map(line).collect(),
            setting,
            workload,
        }
    }

    fn draw_lines(&self, canvas: &Canvas<'_>, plot: &Plot<'_>) -> Drawn {
        let point = |outcome: &Outcome| plot.point(outcome.kept_pct, outcome.slowdown_pct);
        let mut room = Room::inside(plot.corners());
        for (index, (_, outcomes)) in self.lines.iter().enumerate() {
            let points: Vec<Point> = outcomes.iter().map(point).collect();
            Series(index).draw(canvas, &points)?;
            room.take_line(&points);
        }
        for (index, (_, outcomes)) in self.lines.iter().enumerate() {
            let pen = Pen::NOTE.colored(Series(index).color());
            for outcome in outcomes {
                let text = outcome
                    .budget
                    .map_or("none".into(), |rate| rate.to_string());
                if let Some(at) = room.take_near(point(outcome), pen.width(&text)) {
                    canvas.text(&text, pen, HPos::Center, at)?;
                }
            }
        }
        Ok(())
    }
}

impl Outcome {
    fn of(row: &CellRow) -> Self {
        Self {
            budget: row.budget_gb_per_s,
            kept_pct: row.least_kept_pct.unwrap_or(100.0),
            slowdown_pct: row.slowdown_pct,
        }
    }
}

impl Chart for Trade<'_> {
    fn name(&self) -> String {
        let Setting {
            device,
            partitions,
            mechanism,
            ..
        } = &self.setting;
        format!(
            "budgets-{device}-{partitions}-{mechanism}-{}",
            self.workload
        )
    }

    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError> {
        let Self {
            setting, workload, ..
        } = self;
        let subject = format!(
            "{}, {} partitions, {workload} under {}",
            setting.device, setting.partitions, setting.mechanism
        );
        let legend = Legend {
            title: "Neighbors",
            names: self.lines.iter().map(|(name, _)| name.as_str()).collect(),
        };
        let outcomes = || self.lines.iter().flat_map(|(_, outcomes)| outcomes);
        // With room for the labels of the points that are furthest out.
        let kept = outcomes().flat_map(|o| [(o.kept_pct - 1.0).max(0.0), o.kept_pct + 1.0]);
        let slowdowns = outcomes().map(|o| o.slowdown_pct * 1.04).chain([0.0]);
        let plot = Plot::beside(
            &legend,
            (
                Scale::holding(kept),
                "Least share of its throughput that a neighbor keeps (%)",
            ),
            (
                Scale::holding(slowdowns),
                "Slowdown against idle neighbors (%)",
            ),
        );
        let title = page::title(&subject, setting.backend, failed_cells);
        let note = "Each point is labeled, where there is room, with every neighbor's budget in \
                    GB/s. Lower right is better.";
        page::draw(&title, &[note], legend.end(&plot), |canvas| {
            plot.draw_axes(canvas)?;
            legend.draw(canvas, &plot)?;
            self.draw_lines(canvas, &plot)
        })
    }
}

/// The part of a plot that is still free for labels.
struct Room {
    bounds: [Point; 2],
    /// By markers and labels.
    taken: Vec<[Point; 2]>,
    /// By lines, which a label crosses only if it must.
    crossed: Vec<[Point; 2]>,
}

impl Room {
    fn inside(bounds: [Point; 2]) -> Self {
        Self {
            bounds,
            taken: Vec::new(),
            crossed: Vec::new(),
        }
    }

    fn take_line(&mut self, points: &[Point]) {
        let markers = points.iter().map(|&at| around(at, (MARKER, MARKER)));
        self.taken.extend(markers);
        for (&(x0, y0), &(x1, y1)) in points.iter().zip(points.iter().skip(1)) {
            let steps = (x1 - x0).abs().max((y1 - y0).abs()) / MARKER + 1;
            let along = |step| (x0 + (x1 - x0) * step / steps, y0 + (y1 - y0) * step / steps);
            let dots = (0..steps).map(|step| around(along(step), (2, 2)));
            self.crossed.extend(dots);
        }
    }

    /// The center of a free place for a label of `width` next to a marker.
    fn take_near(&mut self, (x, y): Point, width: i32) -> Option<Point> {
        let half = (width / 2 + 2, LABEL_HEIGHT / 2);
        let (dx, dy) = (half.0 + MARKER + 3, half.1 + MARKER + 3);
        let directions = [
            (0, -1),
            (-1, -1),
            (-1, 0),
            (1, 0),
            (1, 1),
            (0, 1),
            (1, -1),
            (-1, 1),
        ];
        let places = directions.map(|(right, down)| (x + right * dx, y + down * dy));
        let is_clear_of = |boxes: &[[Point; 2]], place: Point| {
            let [from, to] = around(place, half);
            let misses =
                |[a, b]: &[Point; 2]| to.0 < a.0 || b.0 < from.0 || to.1 < a.1 || b.1 < from.1;
            boxes.iter().all(misses)
        };
        let is_free = |place: &Point| {
            let ([from, to], [first, last]) = (around(*place, half), self.bounds);
            let is_inside = first.0 < from.0 && first.1 < from.1 && to.0 < last.0 && to.1 < last.1;
            is_inside && is_clear_of(&self.taken, *place)
        };
        let free = places.into_iter().filter(is_free);
        let place = free.min_by_key(|&place| !is_clear_of(&self.crossed, place))?;
        self.taken.push(around(place, half));
        Some(place)
    }
}

fn around((x, y): Point, (dx, dy): Point) -> [Point; 2] {
    [(x - dx, y - dy), (x + dx, y + dy)]
}
