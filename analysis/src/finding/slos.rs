//! The sentences on scenarios: which policies keep the SLOs, and what they leave to others.

use super::{ends, on_the};
use crate::text::misses;
use crate::{PolicyRow, grouped};

fn left(row: &PolicyRow) -> f64 {
    row.best_effort_throughput.unwrap_or(0.0)
}

/// Which policies keep the SLOs of all `scenarios`, if there are several that have some.
pub fn in_all(scenarios: &[Vec<&PolicyRow>]) -> Option<String> {
    let has_slos = |rows: &&Vec<&PolicyRow>| rows.iter().any(|row| row.keeps_slos().is_some());
    let judged = Vec::from_iter(scenarios.iter().filter(has_slos));
    let count = Some(judged.len()).filter(|&count| count > 1)?;
    let policies = grouped(judged.iter().copied().flatten().copied(), |row| &row.policy);
    // One that some scenario lacks has not failed there.
    let everywhere = Vec::from_iter(policies.filter(|(_, rows)| rows.len() == count));
    everywhere.first()?;
    let keeps_all = |rows: &[&PolicyRow]| rows.iter().all(|row| row.keeps_slos() == Some(true));
    let keeping = everywhere.iter().filter(|(_, rows)| keeps_all(rows));
    let mean = |rows: &[&PolicyRow]| rows.iter().map(|row| left(row)).sum::<f64>() / count as f64;
    let Some([_, (best, rows)]) = ends(keeping.clone(), |(_, rows)| mean(rows)) else {
        return Some(format!(
            "No policy keeps the SLOs in all {count} scenarios."
        ));
    };
    let mut text = match keeping.count() {
        1 => format!("The SLOs hold in all {count} scenarios under {best} alone"),
        some => {
            format!("The SLOs hold in all {count} scenarios under {some} policies, such as {best}")
        }
    };
    if rows.iter().all(|row| row.best_effort_throughput.is_some()) {
        let mean = mean(rows);
        text += &format!(
            ". It leaves the best-effort tenants a mean throughput of {mean:.3}, and none that keeps \
             them leaves more"
        );
    }
    Some(text + ".")
}

/// The best policy of one scenario.
pub fn in_one(rows: &[&PolicyRow]) -> Option<String> {
    let first = rows.first()?;
    let (device, scenario) = (&first.device, &first.scenario);
    let mut text = format!("{} {device}, in {scenario}, ", on_the(first.backend));
    text += &best_for_slos(rows).or_else(|| fastest(rows))?;
    text += ".";
    let refused = rows.iter().filter(|row| row.refusal.is_some());
    let refused = Vec::from_iter(refused.map(|row| row.policy.as_str())).join(", ");
    if !refused.is_empty() {
        text += &format!(" There is no plan under {refused}.");
    }
    if rows.iter().any(|row| row.is_disturbed()) {
        text += " Throttling or another process disturbed some of these runs.";
    }
    Some(text)
}

fn fastest(rows: &[&PolicyRow]) -> Option<String> {
    let rated = rows
        .iter()
        .filter_map(|row| Some((&row.policy, row.weighted_speedup?)));
    let [_, (policy, speedup)] = ends(rated, |(_, speedup)| speedup)?;
    Some(format!(
        "{policy} has the highest weighted speedup, {speedup:.2}"
    ))
}

fn best_for_slos(rows: &[&PolicyRow]) -> Option<String> {
    // Misses that an SLO allows do not count against a policy.
    let excess = |row: &PolicyRow| match row.keeps_slos()? {
        true => Some(0.0),
        false => row.worst_missed_pct,
    };
    let judged = rows.iter().filter_map(|row| Some((*row, excess(row)?)));
    let [(_, least), _] = ends(judged.clone(), |(_, missed)| missed)?;
    let tied = judged.filter(|it| it.1 == least).map(|(row, _)| row);
    let outcome = match least {
        0.0 if tied.clone().all(|it| it.worst_missed_pct == Some(0.0)) => {
            "no job misses its deadline".to_owned()
        }
        0.0 => "the SLOs are kept".to_owned(),
        _ => format!(
            "the fewest misses of the worst-off tenant are {}%,",
            misses(least)
        ),
    };
    let ([_, best], [_, most]) = (ends(tied.clone(), left)?, ends(rows.iter().copied(), left)?);
    let (policy, tied, all) = (&best.policy, tied.count(), rows.len());
    let mut text = match tied {
        1 => format!("{outcome} under {policy}"),
        _ => format!("{outcome} under {tied} of {all} policies, such as {policy}"),
    };
    if let Some(own) = best.best_effort_throughput {
        text += &format!(", which leaves the best-effort tenants a throughput of {own:.3}");
        if tied > 1 {
            text += ", the most of those";
        }
        if let Some(missed) = most.worst_missed_pct.filter(|_| left(most) > own) {
            let (policy, more, missed) = (&most.policy, left(most), misses(missed));
            text += &format!(". Under {policy} they get {more:.3}, and a tenant misses {missed}%");
        }
    }
    Some(text)
}
