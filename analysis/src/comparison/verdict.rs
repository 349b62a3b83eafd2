//! Whether one run is better than another, as far as their intervals tell.

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::report::{SPLIT, names};
use super::{Both, Comparison, Key, Measure, Split};
use crate::text::{Column, aligned};
use crate::{Estimate, grouped};

/// Most cells of two runs on one card differ by less, for no reason that their samples show.
pub const DEFAULT_THRESHOLD_PCT: f64 = 1.0;
/// How many cells are named for each verdict.
const NAMED: usize = 3;
const WITHIN_RUN: &str = "
warning: without `repeats`, intervals miss what differs between two runs of a cell, so an effect of
a few percent may be chance; see docs/reference/statistics.md
";

/// Of the first run. In each measure, less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Better,
    Worse,
    CannotTell,
}

impl Verdict {
    /// `effect` is in percent. Its whole interval must lie beyond the threshold.
    pub(super) fn of(effect: Estimate, threshold_pct: f64) -> Self {
        match effect.interval {
            Some([_, high]) if high < -threshold_pct => Self::Better,
            Some([low, _]) if low > threshold_pct => Self::Worse,
            _ => Self::CannotTell,
        }
    }
}

impl Both<Estimate> {
    /// By how many percent the first is the larger.
    pub(super) fn effect(self) -> Estimate {
        (self.predicted.over(self.reference)).map(|ratio| (ratio - 1.0) * 100.0)
    }
}

struct Judged<'a> {
    key: &'a Key,
    measure: Measure,
    effect: Estimate,
    verdict: Verdict,
}

impl Comparison {
    /// The verdicts as tables, or why there are none.
    pub(super) fn verdicts(&self) -> String {
        let judge = |measure| {
            self.estimates(measure).map(move |(key, both)| Judged {
                key,
                measure,
                effect: both.effect(),
                verdict: Verdict::of(both.effect(), self.threshold_pct),
            })
        };
        let all = Vec::from_iter(self.measures().into_iter().flat_map(judge));
        let (first, second) = (&self.prediction, &self.reference);
        if all.iter().all(|it| it.effect.interval.is_none()) {
            return "better or worse: cannot tell, since no cell has an interval on both sides; a \
                    simulation\ngets its own from `repeats`\n"
                .into();
        }
        let threshold = self.threshold_pct;
        let mut sides = self
            .cells
            .iter()
            .flat_map(|it| [&it.predicted, &it.reference]);
        let warning = match sides.any(|cell| cell.intervals.is_within_run) {
            true => WITHIN_RUN,
            false => "",
        };
        format!(
            "{}\nThe effect is the geometric mean of {first} / {second} - 1; less is better.\nA cell is \
             better or worse if all of its 95% interval lies beyond {threshold}%.\n{}{warning}",
            counts(&all),
            clearest(all)
        )
    }
}

fn counts(all: &[Judged<'_>]) -> String {
    let mut columns = SPLIT.to_vec();
    columns.extend([
        ("", "measure", false),
        ("", "effect", true),
        ("", "better", true),
        ("", "worse", true),
        ("cannot", "tell", true),
    ]);
    let line = |((split, measure), cells): ((&Split, Measure), Vec<&Judged<'_>>)| {
        let ratio = cells
            .iter()
            .map(|it| 1.0 + it.effect.value / 100.0)
            .geometric_mean();
        let count = |verdict| {
            cells
                .iter()
                .filter(|it| it.verdict == verdict)
                .count()
                .to_string()
        };
        let mut line = names(split).to_vec();
        line.extend([measure.name().to_owned(), signed((ratio - 1.0) * 100.0)]);
        line.extend([Verdict::Better, Verdict::Worse, Verdict::CannotTell].map(count));
        line
    };
    let groups = grouped(all, |it| (&it.key.split, it.measure));
    aligned(&columns, groups.map(line).collect())
}

/// The largest effects among those with a verdict.
fn clearest(mut all: Vec<Judged<'_>>) -> String {
    const COLUMNS: [Column; 5] = [
        ("", "", false),
        ("", "in", false),
        ("", "cell", false),
        ("", "effect", true),
        ("95%", "interval", true),
    ];
    all.sort_by(|a, b| b.effect.value.abs().total_cmp(&a.effect.value.abs()));
    let lines = |(verdict, word): (Verdict, &'static str)| {
        let cells = all
            .iter()
            .filter(move |it| it.verdict == verdict)
            .take(NAMED);
        cells.map(move |it| {
            let ends = it.effect.interval.unwrap_or_default().map(signed);
            [
                word.into(),
                it.measure.name().into(),
                it.key.to_string(),
                signed(it.effect.value),
                ends.join(" to "),
            ]
        })
    };
    let words = [(Verdict::Better, "better"), (Verdict::Worse, "worse")];
    match Vec::from_iter(words.into_iter().flat_map(lines)) {
        body if body.is_empty() => String::new(),
        body => format!("\n{}", aligned(&COLUMNS, body)),
    }
}

fn signed(percent: f64) -> String {
    format!("{percent:+.1}%")
}
