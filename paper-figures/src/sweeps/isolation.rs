//! Isolation against its price: throughput, and runtime beside idle neighbors.

use fgpu_analysis::{Summary, VariationRow};

use super::CellGroup;
use crate::draw::{Axis, Datum, Head, Key, MOST_SERIES, Page, Scale, Series};
use crate::names::Role;
use crate::{Chart, Facts};

struct Price {
    title: &'static str,
    of_workload: fn(&VariationRow) -> f64,
    of_setting: fn(&Summary<'_>) -> f64,
}

const PRICES: [Price; 2] = [
    Price {
        title: "Total throughput (whole GPU = 1)",
        of_workload: |row| row.throughput,
        of_setting: |summary| summary.throughput,
    },
    Price {
        title: "Normalized runtime beside idle neighbors",
        of_workload: |row| row.idle_runtime,
        of_setting: |summary| summary.idle_runtime,
    },
];

/// A chart for each group that has settings to compare.
pub fn isolation_charts<'a>(groups: &[CellGroup<'a>], facts: &'a Facts) -> Vec<Chart<'a>> {
    let groups = groups.iter().filter(|group| group.summaries.len() > 1);
    let what = "Isolation and its price";
    let chart = |it: &CellGroup<'a>| it.chart("isolation", what, |it, page| draw(page, it, facts));
    groups.map(chart).collect()
}

fn draw(page: &mut Page, group: &CellGroup<'_>, facts: &Facts) {
    let summaries = page.keep(&group.summaries, MOST_SERIES, "mechanisms");
    let looks = Series::of_mechanisms(&Vec::from_iter(
        summaries.iter().map(|it| &it.worst.mechanism),
    ));
    let series = || looks.iter().copied().zip(&summaries);
    page.legend(
        "",
        series().map(|(look, it)| {
            (
                Key::LargeMark(look),
                facts.names.of(Role::Mechanism, &it.worst.mechanism),
            )
        }),
    );
    let rows = || summaries.iter().flat_map(|summary| &summary.rows);
    let variations = Scale::signed_log(rows().map(|row| row.variation_pct));
    let axes = |price: &Price| {
        let prices = rows().map(|row| (price.of_workload)(row));
        let prices = Scale::linear(prices);
        [
            Axis::new(prices, price.title),
            Axis::new(variations.clone(), "Variation (%)"),
        ]
    };
    page.plots(
        &PRICES,
        |_| Head::default(),
        axes,
        |plot, price| {
            for (look, summary) in series() {
                let datum =
                    |row: &&VariationRow| Datum::at((price.of_workload)(row), row.variation_pct);
                plot.draw(Key::HollowMark(look), summary.rows.iter().map(datum));
            }
            for (look, summary) in series() {
                let mean = Datum::at((price.of_setting)(summary), summary.mean_variation_pct);
                plot.draw(
                    Key::LargeMark(look),
                    [mean.disturbed_if(summary.is_disturbed())],
                );
            }
        },
    );
    page.note(
        "A hollow mark is a workload, and a filled one their mean. Less variation, more throughput \
         and less runtime are better. Variation: a workload's largest slowdown against idle \
         neighbors; it has no interval. Its axis is linear below 1%.",
    );
    group.note_unlike_pairs(page);
    page.note_doubts(&group.cells, facts);
}
