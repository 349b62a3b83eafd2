//! The figures of sweeps. Most show one device at one number of partitions.

mod bars;
mod budgets;
mod interference;
mod isolation;
mod latency;
mod room;

use std::collections::HashMap;

use fgpu_analysis::{CellRow, Label, Setting, Summary, Tables, distinct, grouped};

use crate::Chart;
use crate::draw::{Head, Page, percent};
use crate::names::{Names, Role};
pub use bars::{BarChart, bar_charts};
pub use budgets::budget_charts;
pub use interference::heat_maps;
pub use isolation::isolation_charts;
pub use latency::latency_charts;

const MOST_WORKLOADS: usize = 24;
const MOST_INTERFERERS: usize = 16;
const MOST_MECHANISMS: usize = 12;

const SUMMARY_NOTE: &str = "Variation: a workload's largest slowdown against idle neighbors. \
                            Throughput: all tenants together; one alone on the whole GPU has 1.";

/// The cells of one device at one number of partitions. The budgets of a setting are many, so they
/// are a group of their own.
#[derive(Clone)]
pub struct CellGroup<'a> {
    /// There is at least one.
    pub cells: Vec<&'a CellRow>,
    pub summaries: Vec<Summary<'a>>,
    /// The setting whose budgets these are.
    unbudgeted: Option<Setting>,
    names: &'a Names,
}

pub fn groups<'a>(tables: &'a Tables, names: &'a Names) -> Vec<CellGroup<'a>> {
    let key = |it: Setting| (it.unbudgeted(), it.backend, it.device, it.partitions);
    let summaries = grouped(tables.summaries(), |it| key(it.worst.setting()));
    let mut summaries: HashMap<_, _> = summaries.collect();
    let groups = grouped(&tables.cells, |row| key(row.setting()));
    let groups = groups.map(|(key, cells)| CellGroup {
        cells,
        summaries: summaries.remove(&key).unwrap_or_default(),
        unbudgeted: key.0,
        names,
    });
    groups.collect()
}

/// As much of a group as fits in one figure.
pub struct Excerpt<'a> {
    pub mechanisms: Vec<&'a Label>,
    pub workloads: Vec<&'a Label>,
    /// Idle neighbors come first.
    pub interferers: Vec<&'a Label>,
    pub cells: Vec<&'a CellRow>,
}

impl<'a> CellGroup<'a> {
    /// A chart of this `kind`, whose title says `what` it shows and then names the group.
    pub fn chart(
        &self,
        kind: &str,
        what: &str,
        paint: impl Fn(&Self, &mut Page) + Send + Sync + 'a,
    ) -> Chart<'a> {
        let (first, group) = (self.cells[0], self.clone());
        let mut name = format!("{kind}-{}-{}", first.device, first.partitions);
        if let Some(unbudgeted) = &self.unbudgeted {
            name += &format!("-{}-budgets", unbudgeted.mechanism);
        }
        let subject = format!(
            "{what} on {}",
            self.names.split(&first.device, first.partitions)
        );
        Chart::new(name, &subject, first.backend, move |page| {
            paint(&group, page)
        })
    }

    pub fn excerpt(&self, page: &mut Page) -> Excerpt<'a> {
        let all = |label: fn(&CellRow) -> &Label| distinct(self.cells.iter().map(|row| label(row)));
        let mut interferers = all(|row| &row.interferer);
        interferers.sort_by_key(|interferer| !interferer.is_idle());
        let interferers = page.keep(interferers, MOST_INTERFERERS + 1, "kinds of neighbors");
        let mechanisms = page.keep(all(|row| &row.mechanism), MOST_MECHANISMS, "mechanisms");
        let workloads = page.keep(all(|row| &row.workload), MOST_WORKLOADS, "workloads");
        let is_kept = |row: &&CellRow| {
            workloads.contains(&&row.workload)
                && interferers.contains(&&row.interferer)
                && mechanisms.contains(&&row.mechanism)
        };
        Excerpt {
            cells: self.cells.iter().copied().filter(is_kept).collect(),
            mechanisms,
            workloads,
            interferers,
        }
    }

    fn summary(&self, mechanism: &Label) -> Option<&Summary<'a>> {
        let mut summaries = self.summaries.iter();
        summaries.find(|summary| summary.worst.mechanism == *mechanism)
    }

    /// A mechanism's name over its isolation and the price of that, over all its workloads.
    fn head(&self, mechanism: &Label) -> Head {
        let mut head = Head::titled(self.names.of(Role::Mechanism, mechanism));
        if let Some(summary) = self.summary(mechanism) {
            let (mean, max) = (summary.mean_variation_pct, summary.worst.variation_pct);
            let (idle, throughput) = (summary.idle_runtime, summary.throughput);
            let kept = summary
                .least_kept_pct
                .map(|it| format!(", kept {}", percent(it)));
            let dagger = if summary.is_disturbed() { " †" } else { "" };
            head.lines = vec![
                format!("variation {}{dagger}", mean_and_max(mean, max)),
                format!(
                    "idle runtime {idle:.2}, throughput {throughput:.2}{}",
                    kept.unwrap_or_default()
                ),
            ];
        }
        head
    }

    fn note_unlike_pairs(&self, page: &mut Page) {
        let pairs = Vec::from_iter(
            self.summaries
                .iter()
                .take(MOST_MECHANISMS)
                .map(Summary::pairs),
        );
        page.note_if(
            pairs.iter().any(|it| *it != pairs[0]),
            "The mechanisms did not all run the same pairs, so their means are not alike.",
        );
        let mut summaries = self.summaries.iter();
        page.note_if(
            summaries.any(|it| it.share() != self.summaries[0].share()),
            "The measured tenant's share differs between these, and a larger one is steadier at its \
             neighbors' cost.",
        );
    }

    /// Explains the words of [`Self::head`].
    fn note_heads(&self, page: &mut Page) {
        page.note_if(!self.summaries.is_empty(), SUMMARY_NOTE);
        self.note_unlike_pairs(page);
        page.note_if(
            self.unbudgeted.is_some(),
            "Kept: the least share of its throughput without a budget that any neighbor kept.",
        );
    }
}

fn mean_and_max(mean_pct: f64, max_pct: f64) -> String {
    format!("mean {}, max {}", percent(mean_pct), percent(max_pct))
}
