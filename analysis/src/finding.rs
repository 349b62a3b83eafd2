//! A run in a few sentences, each of which repeats numbers of its tables.

use fgpu_core::BackendKind;

use crate::{AcceptanceRow, CellRow, PolicyRow, Summary, Tables, distinct, grouped};

/// So many devices, numbers of partitions or scenarios get their sentences.
const MOST_SUBJECTS: usize = 3;

impl Tables {
    /// What the run found, a paragraph for each subject. It claims no more than the tables show.
    #[doc(hidden)]
    pub fn finding(&self) -> Vec<String> {
        let place = |it: &Summary<'_>| (it.worst.device.clone(), it.worst.partitions);
        let places = grouped(self.summaries(), place).map(|(_, it)| isolation(&it));
        let scenarios = grouped(&self.scenarios.policies, |row| (&row.device, &row.scenario));
        let mut all = Vec::from_iter(places.flatten());
        all.extend(scenarios.filter_map(|(_, rows)| deadlines(&rows)));
        all.extend(self.scenarios.by_family().filter_map(acceptance));
        let micro = self.microbenchmarks.sentences();
        all.extend(micro.map(|(backend, it)| format!("{} {it}.", on_the(backend))));
        if all.is_empty() {
            all.extend(runtimes(&self.cells));
        }
        if all.len() > MOST_SUBJECTS {
            let rest = all.drain(MOST_SUBJECTS..).len();
            all.push(format!(
                "These are the first {MOST_SUBJECTS} of {} results; the tables have the others.",
                MOST_SUBJECTS + rest
            ));
        }
        all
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

/// The steadiest setting of one device and number of partitions, against the next of another kind.
fn isolation(summaries: &[Summary<'_>]) -> Option<String> {
    let variation = |it: &Summary<'_>| it.mean_variation_pct;
    let [best, _] = ends(summaries.iter(), variation)?;
    let row = best.worst;
    let mut text = format!(
        "{} {} in {}, a workload's worst neighbor slows it by {:.1}% under {}, as a mean over {} \
         (at most {:.1}%)",
        on_the(row.backend),
        row.device,
        count(row.partitions, "partition"),
        best.mean_variation_pct,
        row.mechanism,
        count(best.rows.len(), "workload"),
        row.variation_pct,
    );
    // A mean over other workloads, or the same mechanism with another budget, is no rival.
    let workloads =
        |it: &Summary<'_>| Vec::from_iter(it.rows.iter().map(|row| row.workload.clone()));
    let unbudgeted = |it: &Summary<'_>| {
        it.worst
            .setting()
            .unbudgeted()
            .unwrap_or(it.worst.setting())
    };
    let is_rival = |it: &&Summary<'_>| {
        it.least_kept_pct.is_none()
            && it.worst.mechanism != row.mechanism
            && workloads(it) == workloads(best)
    };
    let rivals = Vec::from_iter(summaries.iter().filter(is_rival));
    let same_without_budget = rivals.iter().find(|it| unbudgeted(it) == unbudgeted(best));
    let rival = same_without_budget.copied();
    let rival = rival.or(ends(rivals.iter().copied(), variation).map(|[next, _]| next));
    let against = |value: fn(&Summary<'_>) -> f64| match rival {
        Some(rival) => format!("{:.2} against {:.2}", value(best), value(rival)),
        None => format!("{:.2}", value(best)),
    };
    if let Some(rival) = rival {
        text += &format!(
            ", against {:.1}% (at most {:.1}%) under {}",
            rival.mean_variation_pct, rival.worst.variation_pct, rival.worst.mechanism
        );
    }
    text += &format!(
        ". The price: beside idle neighbors the normalized runtime is {} (lower is faster), and \
         beside busy ones the tenants' total throughput is {}.",
        against(|it| it.idle_runtime),
        against(|it| it.throughput),
    );
    if let Some(kept) = best.least_kept_pct {
        text +=
            &format!(" The budget leaves a neighbor as little as {kept:.0}% of its throughput.");
    }
    if best.is_disturbed || rival.is_some_and(|it| it.is_disturbed) {
        text += " Throttling or another process disturbed some of these cells.";
    }
    Some(text)
}

fn deadlines(rows: &[&PolicyRow]) -> Option<String> {
    let first = rows.first()?;
    let lead = format!(
        "{} {}, in {}",
        on_the(first.backend),
        first.device,
        first.scenario
    );
    let judged = rows
        .iter()
        .filter_map(|row| Some((*row, row.worst_missed_pct?)));
    let Some([(_, least), _]) = ends(judged.clone(), |(_, missed)| missed) else {
        let rated = rows
            .iter()
            .filter_map(|row| Some((*row, row.weighted_speedup?)));
        let [_, (best, speedup)] = ends(rated, |(_, speedup)| speedup)?;
        let policy = &best.policy;
        return Some(format!(
            "{lead}, {policy} has the highest weighted speedup, {speedup:.2}."
        ));
    };
    let tied = judged
        .filter(|&(_, missed)| missed == least)
        .map(|(row, _)| row);
    let outcome = match least {
        0.0 => "no job misses its deadline".to_owned(),
        _ => format!("the worst-off tenant misses {least:.2}% of its deadlines at best,"),
    };
    let (tied_count, all) = (tied.clone().count(), rows.len());
    let mut text = format!("{lead}, {outcome} under {tied_count} of {all} policies");
    let rated = |row: &PolicyRow| row.best_effort_throughput.unwrap_or(0.0);
    let ([_, best], [_, most]) = (ends(tied, rated)?, ends(rows.iter().copied(), rated)?);
    text += &match best.best_effort_throughput {
        Some(left) => format!(
            ". Of those, {} leaves the best-effort tenants the most throughput, {left:.3}; the \
             most under any policy is {:.3}.",
            best.policy,
            rated(most)
        ),
        None => format!(", such as {}.", best.policy),
    };
    Some(text)
}

fn acceptance(rows: &[AcceptanceRow]) -> Option<String> {
    let policies = grouped(rows, |row| &row.policy);
    let accepted =
        |(policy, rows): (_, Vec<_>)| (policy, AcceptanceRow::accepted_pct(rows.into_iter()));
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
