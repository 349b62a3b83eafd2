//! Which figures a run gets, and under which names.

use std::collections::{HashMap, HashSet};

use fgpu_analysis::{Label, Selection, Setting, Tables};
use fgpu_core::{BackendKind, Layout};

use crate::draw::Page;
use crate::file_names::{FileNames, part_names};
use crate::paper::{self, PaperTable};
use crate::{Columns, Figure, FigureError, Names, Style, origin};
use crate::{axes, chip, microbenchmarks, scenarios, sweeps};

/// Of a kind with more figures than this, as a sweep over devices has...
const MOST_OF_A_KIND: usize = 12;
/// ...only so many are drawn.
const EXAMPLES: usize = 2;
/// A bare figure that is taller in one column spans two, if that spares it...
const TALLEST_IN_A_COLUMN: f32 = 3.2;
/// ...this part of its height.
const WORTH_TWO_COLUMNS: f32 = 0.25;

/// What `run.json` says that figures depend on.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub failed_cells: usize,
    /// The simulated settings that were never compared with a card.
    pub unvalidated: HashSet<Setting>,
    /// The devices whose colors are made up, by their names in the manifest.
    pub hypothetical_colors: HashSet<Label>,
    /// By device.
    pub layouts: HashMap<Label, Layout>,
    /// Cards, and simulated devices whose profile is the built-in one of their name.
    pub stock_devices: HashSet<Label>,
    /// Built-in workloads under their own names and with their default parameters.
    pub stock_workloads: HashSet<Label>,
    pub names: Names,
    pub selection: Selection,
}

/// Some rows of a run's tables, and a way to draw them.
pub struct Chart<'a> {
    name: String,
    title: String,
    /// Whether its means are over less than the run has.
    is_excerpt: bool,
    paint: Box<dyn Fn(&mut Page) + Send + Sync + 'a>,
}

impl<'a> Chart<'a> {
    pub(crate) fn new(
        name: String,
        subject: &str,
        backend: BackendKind,
        paint: impl Fn(&mut Page) + Send + Sync + 'a,
    ) -> Self {
        Self {
            name,
            title: format!("{subject}: {}", origin(backend)),
            is_excerpt: false,
            paint: Box::new(paint),
        }
    }

    /// The same chart, which shows numbers of the paper too.
    pub(crate) fn beside_published(mut self) -> Self {
        self.title += " beside published";
        self
    }

    /// A name for its files, such as `runtime-v100-2`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it shows, and where the numbers came from.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// A name for the files of each part that it may come in.
    pub fn part_names(&self) -> impl Iterator<Item = String> {
        part_names(&self.name)
    }

    /// Its parts, each of which fits a page.
    pub fn draw(&self, columns: Columns) -> Result<Vec<Figure>, FigureError> {
        self.draw_in(Style {
            columns: Some(columns),
            is_bare: false,
        })
    }

    /// As [`Self::draw`], in any style.
    pub fn draw_in(&self, style: Style) -> Result<Vec<Figure>, FigureError> {
        let draw = |columns| {
            let mut page = Page::new(Style { columns, ..style }, &self.title);
            (self.paint)(&mut page);
            page.note_if(
                self.is_excerpt,
                "The run has further workloads or interferers, which no number here includes.",
            );
            page.finish()
        };
        if !style.is_bare || style.columns.is_some() {
            return draw(style.columns);
        }
        let height = |parts: &[Figure]| parts.iter().map(Figure::inches).sum::<f32>();
        let narrow = draw(Some(Columns::One))?;
        if height(&narrow) <= TALLEST_IN_A_COLUMN {
            return Ok(narrow);
        }
        let wide = draw(Some(Columns::Two))?;
        let needs_two = height(&wide) < (1.0 - WORTH_TWO_COLUMNS) * height(&narrow);
        Ok(if needs_two { wide } else { narrow })
    }
}

/// All that is made of a run's tables, the most telling first.
pub struct Gallery<'a> {
    pub charts: Vec<Chart<'a>>,
    pub paper_tables: Vec<PaperTable>,
    /// A line on each kind of figure of which some were not drawn.
    pub left_out: Vec<String>,
}

impl<'a> Gallery<'a> {
    pub fn new(tables: &'a Tables, facts: &'a Facts) -> Self {
        Self::of_selection(tables, tables, facts)
    }

    /// The figures show `tables`, which a manifest selected from `all`. Those of the paper have
    /// what the paper has.
    pub fn of_selection(all: &'a Tables, tables: &'a Tables, facts: &'a Facts) -> Self {
        let (groups, micro) = (
            sweeps::groups(tables, &facts.names),
            &tables.microbenchmarks,
        );
        let (scenarios, trials) = (
            &tables.scenarios,
            scenarios::trials(&tables.scenarios, facts),
        );
        let is_excerpt = all.cells.iter().any(|row| !facts.selection.has_pair(row));
        let over_pairs = |charts: Vec<Chart<'a>>| {
            Vec::from_iter(charts.into_iter().map(|chart| Chart {
                is_excerpt,
                ..chart
            }))
        };
        let kinds = [
            ("paper", paper::charts(all, facts)),
            ("axis", axes::charts(tables, facts)),
            ("runtime", over_pairs(sweeps::bar_charts(&groups, facts))),
            (
                "isolation",
                over_pairs(sweeps::isolation_charts(&groups, facts)),
            ),
            (
                "interference",
                over_pairs(sweeps::heat_maps(&groups, facts)),
            ),
            ("budgets", sweeps::budget_charts(tables, facts)),
            (
                "latency",
                over_pairs(sweeps::latency_charts(&groups, tables, facts)),
            ),
            ("policies", scenarios::policy_charts(&trials)),
            (
                "responses",
                scenarios::response_charts(&trials, &scenarios.responses),
            ),
            (
                "timeline",
                scenarios::timelines(&trials, &scenarios.holdings),
            ),
            ("acceptance", scenarios::acceptance_charts(scenarios, facts)),
            ("microbenchmark", microbenchmarks::charts(micro, facts)),
            ("partitions", chip::maps(tables, facts)),
        ];
        let (mut charts, mut left_out) = (Vec::new(), Vec::new());
        for (kind, mut all) in kinds {
            if all.len() > MOST_OF_A_KIND {
                left_out.push(format!(
                    "{} of {} `{kind}` figures",
                    all.len() - EXAMPLES,
                    all.len()
                ));
                all.truncate(EXAMPLES);
            }
            charts.append(&mut all);
        }
        left_out.extend(chip::unmapped(tables, facts));
        let mut names = FileNames::default();
        for chart in &mut charts {
            chart.name = names.take(&chart.name);
            if facts.failed_cells > 0 {
                let failed = facts.failed_cells;
                chart.title += &format!(" (incomplete: {failed} of the run's cells failed)");
            }
        }
        Self {
            charts,
            paper_tables: paper::tables(all, facts),
            left_out,
        }
    }
}
