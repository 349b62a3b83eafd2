//! A run in a few sentences, each of which repeats numbers of its tables.

mod slos;

use fgpu_core::BackendKind;

use crate::{AcceptanceRow, CellRow, Summary, Tables, distinct, grouped};

/// So many devices or numbers of partitions get their sentences. Every scenario does.
const MOST_SUBJECTS: usize = 3;

impl Tables {
    /// What the run found, a paragraph for each subject. It claims no more than the tables show.
    #[doc(hidden)]
    pub fn finding(&self) -> Vec<String> {
        let place = |it: &Summary<'_>| (it.worst.device.clone(), it.worst.partitions);
        let places = grouped(self.summaries(), place).map(|(_, it)| isolation(&it));
        let scenarios = grouped(&self.scenarios.policies, |row| (&row.device, &row.scenario));
        let scenarios = Vec::from_iter(scenarios.map(|(_, rows)| rows));
        let each = scenarios.iter().filter_map(|rows| slos::in_one(rows));
        let played = Vec::from_iter(slos::in_all(&scenarios).into_iter().chain(each));
        let mut all = Vec::from_iter(places.flatten());
        all.extend(self.scenarios.by_family().filter_map(acceptance));
        let micro = self.microbenchmarks.sentences();
        all.extend(micro.map(|(backend, it)| format!("{} {it}.", on_the(backend))));
        if all.is_empty() && played.is_empty() {
            all.extend(runtimes(&self.cells));
        }
        if all.len() > MOST_SUBJECTS {
            let rest = all.drain(MOST_SUBJECTS..).len();
            all.push(format!(
                "These are the first {MOST_SUBJECTS} of {} results; the tables have the others.",
                MOST_SUBJECTS + rest
            ));
        }
        [all, played].concat()
    }
}

fn on_the(backend: BackendKind) -> &'static str {
    match backend {
        BackendKind::Sim => "In a simulation of the",
        BackendKind::Cuda => "As measured on the",
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The least and the greatest of `items` by `measure`.
fn ends<T: Copy>(
    items: impl Iterator<Item = T> + Clone,
    measure: impl Fn(T) -> f64,
) -> Option<[T; 2]> {
    let order = |a: &T, b: &T| measure(*a).total_cmp(&measure(*b));
    Some([items.clone().min_by(order)?, items.max_by(order)?])
}

/// The steadiest setting of one device and number of partitions, against the next.
fn isolation(summaries: &[Summary<'_>]) -> Option<String> {
    // A setting must not win by lacking its hard pairs, nor by starving its neighbors.
    let unpaced = summaries.iter().filter(|it| it.least_kept_pct.is_none());
    let alike = Vec::from_iter(grouped(unpaced, |it| (it.share(), it.pairs())));
    let (_, mut rivals) = (alike.into_iter().rev()).max_by_key(|((share, pairs), rivals)| {
        (rivals.len() > 1, share.is_none(), pairs.len(), rivals.len())
    })?;
    rivals.sort_by(|a, b| a.mean_variation_pct.total_cmp(&b.mean_variation_pct));
    let (best, next) = (rivals[0], rivals.get(1));
    let row = best.worst;
    let mut text = format!(
        "{} {} in {}, a workload under {} slows by {:.1}% beside its worst interferer (the mean of \
         {}; at most {:.1}%)",
        on_the(row.backend),
        row.device,
        count(row.partitions, "partition"),
        row.mechanism,
        best.mean_variation_pct,
        count(best.rows.len(), "workload"),
        row.variation_pct,
    );
    if let Some(next) = next {
        let (variation, mechanism) = (next.mean_variation_pct, &next.worst.mechanism);
        text += &match format!("{variation:.1}") {
            same if same == format!("{:.1}", best.mean_variation_pct) => {
                format!(", as it does under {mechanism}")
            }
            more => format!(", against {more}% under {mechanism}, the next steadiest"),
        };
    }
    let against = |value: fn(&Summary<'_>) -> f64| match next {
        Some(next) => format!("{:.2} against {:.2}", value(best), value(next)),
        None => format!("{:.2}", value(best)),
    };
    text += &format!(
        ". Its normalized runtime beside idle neighbors is {}, and the total throughput {}.",
        against(|it| it.idle_runtime),
        against(|it| it.throughput),
    );
    if rivals.len() < summaries.len() {
        text += " This leaves out the settings with budgets, other shares or other pairs.";
    }
    if rivals.iter().take(2).any(|it| it.is_disturbed()) {
        text += " Throttling or another process disturbed some of these cells.";
    }
    Some(text)
}

fn acceptance(rows: &[AcceptanceRow]) -> Option<String> {
    let policies = grouped(rows, |row| &row.policy);
    let accepted = |(policy, rows): (_, Vec<_>)| (policy, AcceptanceRow::acceptance(&rows).value);
    let accepted = Vec::from_iter(policies.map(accepted));
    let [(worst, least), (best, most)] = ends(accepted.iter().copied(), |(_, share)| share)?;
    let against = match best == worst {
        true => String::new(),
        false => format!(", and {least:.1}% under {worst}"),
    };
    Some(format!(
        "{} {}, {most:.1}% of the task sets of {} are accepted under {best}{against}. Acceptance \
         rests on simulated runtimes, and is no bound.",
        on_the(rows[0].backend),
        rows[0].device,
        rows[0].task_sets
    ))
}

fn runtimes(cells: &[CellRow]) -> Option<String> {
    let alone = cells.iter().filter(|row| row.interferer.is_idle());
    let [least, most] = ends(alone.clone(), |row| row.normalized_runtime)?;
    let devices = distinct(alone.map(|row| row.device.base().to_string())).join(" and ");
    let describe = |row: &CellRow| {
        format!(
            "{:.2} ({} in {})",
            row.normalized_runtime,
            row.workload,
            row.setting()
        )
    };
    Some(format!(
        "{} {devices}, the normalized runtime beside idle neighbors is from {} to {}. No workload \
         has a variation, so this says nothing of isolation.",
        on_the(least.backend),
        describe(least),
        describe(most)
    ))
}
