//! The paper's figures and tables, redrawn from a run with the published values beside its own.

mod data;
mod microbenchmarks;
mod tables;

use fgpu_analysis::{CellRow, Label, Tables};
use fgpu_core::{Mechanism, Submission};

use crate::draw::Page;
use crate::names::{Names, Role};
use crate::sweeps::{BarChart, groups};
use crate::{Chart, Facts};
use data::{BarFigure, MeanAndMax, PAPER, Setting};
pub use data::{Bars, paper};
pub use tables::{PaperTable, tables};

const CLASSIFIER_NOTE: &str = "The paper ran Caffe's image classifier, its work on the CPU \
                               included. Our AlexNet is another implementation.";

pub fn charts<'a>(tables: &'a Tables, facts: &'a Facts) -> Vec<Chart<'a>> {
    let mut charts = Vec::new();
    for (bars, note) in [
        (&PAPER.benchmarks, None),
        (&PAPER.classifier, Some(CLASSIFIER_NOTE)),
    ] {
        let figures = bars.figure.iter();
        charts.extend(figures.filter_map(|figure| bar_chart(bars, figure, note, tables, facts)));
    }
    charts.extend(microbenchmarks::charts(&tables.microbenchmarks, facts));
    charts
}

/// Sentences on how `cells` differ from the paper's.
fn differences(cells: &[&CellRow], names: &Names) -> Vec<String> {
    let [mps, cp, cmp] = [Mechanism::MpsQos, Mechanism::Sm, Mechanism::SmColor]
        .map(|it| names.of(Role::Mechanism, &it.into()));
    let mut notes = vec![format!(
        "The paper's MPS, CP and CMP are {mps}, {cp} and {cmp}."
    )];
    if cells.iter().any(|row| row.submission == Submission::Graph) {
        notes.push("Unlike the paper's, these jobs were submitted as graphs.".into());
    }
    notes
}

/// The name of a figure's files, and how its title begins.
fn name_and_subject(number: &str, subject: &str) -> (String, String) {
    (
        format!("paper-fig-{number}"),
        format!("After Fig. {number}. {subject}"),
    )
}

fn bar_chart<'a>(
    bars: &'static Bars,
    figure: &BarFigure,
    note: Option<&'static str>,
    tables: &Tables,
    facts: &'a Facts,
) -> Option<Chart<'a>> {
    let BarFigure {
        number,
        device,
        partitions,
    } = figure;
    let is_shown = |it: &Setting| (&it.split.device, it.split.partitions) == (device, *partitions);
    let own = bars.repeated_in(tables, facts, is_shown);
    let backend = own
        .cells
        .iter()
        .find(|row| !row.interferer.is_idle())?
        .backend;
    let (name, subject) = name_and_subject(
        number,
        &format!(
            "Normalized runtime on {}",
            facts.names.split(device, *partitions)
        ),
    );
    let paint = move |page: &mut Page| {
        if own.cells.iter().all(|row| bars.of(row).is_none()) {
            page.note("The published bars are not at hand, only their variation in Table IV.");
        }
        note.into_iter().for_each(|note| page.note(note));
        for group in groups(&own, &facts.names) {
            differences(&group.cells, &facts.names)
                .into_iter()
                .for_each(|it| page.note(it));
            BarChart::draw(page, &group, Some(bars), facts);
        }
    };
    Some(Chart::new(name, &subject, backend, paint).beside_published())
}

impl Bars {
    /// The cells of a run that repeat these in the settings that are `wanted`, as tables.
    fn repeated_in(
        &self,
        tables: &Tables,
        facts: &Facts,
        wanted: impl Fn(&Setting) -> bool,
    ) -> Tables {
        let is_stock = |name: &Label| name.is_idle() || facts.stock_workloads.contains(name);
        let stock = tables.cells.iter().filter(|row| {
            facts.stock_devices.contains(&row.device)
                && is_stock(&row.workload)
                && is_stock(&row.interferer)
        });
        let mut cells = Vec::new();
        for setting in self.setting.iter().filter(|setting| wanted(setting)) {
            let own = stock.clone().filter(|row| setting.was_used_by(row));
            cells.extend(own.cloned().map(|mut row| {
                row.mechanism = setting.split.mechanism.clone();
                row
            }));
        }
        Tables::of_pairs(&cells, &self.workloads, &self.interferers)
    }

    /// The published normalized runtime of a cell from [`Self::repeated_in`].
    pub fn of(&self, row: &CellRow) -> Option<f64> {
        let setting = self.setting.iter().find(|it| it.was_used_by(row))?;
        let mut cells = setting.cells(&self.interferers);
        let pair = (&row.workload, &row.interferer);
        Some(
            cells
                .find(|it| (&it.key.workload, &it.key.interferer) == pair)?
                .normalized,
        )
    }

    /// The published variation of the setting of such a cell.
    pub fn variation(&self, row: &CellRow) -> Option<&MeanAndMax> {
        Some(
            &self
                .setting
                .iter()
                .find(|it| it.was_used_by(row))?
                .variation_pct,
        )
    }
}

impl Setting {
    fn was_used_by(&self, row: &CellRow) -> bool {
        let (split, confinement) = (&self.split, self.confinement());
        // A manifest with both confinements names each, the paper's too.
        let suffixed = || split.mechanism.with_suffix(confinement?.name());
        (&row.device, row.partitions, row.confinement)
            == (&split.device, split.partitions, confinement)
            && (row.mechanism == split.mechanism || Some(&row.mechanism) == suffixed().as_ref())
    }
}
