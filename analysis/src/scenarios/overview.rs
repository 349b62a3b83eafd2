//! What a run of scenarios or task sets prints.

use std::fmt;

use super::{AcceptanceRow, PolicyRow, Scenarios, TenantRow};
use crate::distinct;
use crate::text::{Column, aligned};

const POLICIES: [Column; 7] = [
    ("", "scenario", false),
    ("", "policy", false),
    ("most", "missed", true),
    ("best-effort", "throughput", true),
    ("weighted", "speedup", true),
    ("", "fairness", true),
    ("plan", "changes", true),
];

const TENANTS: [Column; 9] = [
    ("", "scenario", false),
    ("", "policy", false),
    ("", "tenant", false),
    ("", "SMs", true),
    ("", "colors", true),
    ("", "jobs", true),
    ("", "missed", true),
    ("response", "p50 us", true),
    ("", "p99 us", true),
];

const ACCEPTANCE: [Column; 7] = [
    ("", "task sets", false),
    ("", "policy", false),
    ("", "sets", true),
    ("", "accepted", true),
    ("simulated", "in full", true),
    ("accepted", "but missed", true),
    ("rejected", "but met", true),
];

const POLICY_LEGEND: &str = "\
most missed             the largest share of any one tenant's jobs that missed their deadline
best-effort throughput  the sum of those tenants' job rates, each as a share of its rate alone on the whole GPU";

const ACCEPTANCE_LEGEND: &str = "\
accepted  each tenant's runtime beside the worst neighbors is within its period; that is the worst
          that was simulated, and no bound";

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), show)
}

fn policy_line(row: &PolicyRow) -> [String; POLICIES.len()] {
    [
        row.scenario.to_string(),
        row.policy.to_string(),
        or_dash(row.worst_missed_pct, |it| format!("{it:.2}%")),
        or_dash(row.best_effort_throughput, |it| format!("{it:.3}")),
        or_dash(row.weighted_speedup, |it| format!("{it:.2}")),
        or_dash(row.fairness, |it| format!("{it:.2}")),
        or_dash(row.changes, |it| it.to_string()),
    ]
}

fn tenant_line(row: &TenantRow) -> [String; TENANTS.len()] {
    [
        row.scenario.to_string(),
        row.policy.to_string(),
        row.tenant.to_string(),
        row.sm_count.to_string(),
        or_dash(row.colors.as_ref(), |it| it.len().to_string()),
        row.jobs.to_string(),
        or_dash(row.missed, |it| it.to_string()),
        or_dash(row.p50_response_us, |it| format!("{it:.0}")),
        or_dash(row.p99_response_us, |it| format!("{it:.0}")),
    ]
}

fn acceptance_lines(rows: &[AcceptanceRow]) -> impl Iterator<Item = [String; ACCEPTANCE.len()]> {
    distinct(rows.iter().map(|row| &row.policy))
        .into_iter()
        .map(|policy| {
            let own = rows.iter().filter(|row| row.policy == *policy);
            let total = |count: fn(&AcceptanceRow) -> u32| {
                own.clone()
                    .map(|row| u64::from(count(row)))
                    .sum::<u64>()
                    .to_string()
            };
            [
                rows[0].task_sets.to_string(),
                policy.to_string(),
                total(|row| row.sets),
                format!("{:.1}%", AcceptanceRow::accepted_pct(own.clone())),
                total(|row| row.simulated),
                total(|row| row.accepted_but_missed),
                total(|row| row.rejected_but_met),
            ]
        })
}

impl fmt::Display for Scenarios {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if !self.tenants.is_empty() {
            parts.push(aligned(
                &TENANTS,
                self.tenants.iter().map(tenant_line).collect(),
            ));
            parts.push(aligned(
                &POLICIES,
                self.policies.iter().map(policy_line).collect(),
            ));
            parts.push(format!("{POLICY_LEGEND}\n"));
        }
        for row in &self.policies {
            let (policy, scenario) = (&row.policy, &row.scenario);
            parts.extend(
                row.refusal
                    .iter()
                    .map(|why| format!("{policy} in {scenario} has {why}\n")),
            );
        }
        let throttled = self
            .policies
            .iter()
            .filter(|row| row.throttled == Some(true))
            .count();
        if throttled > 0 {
            parts.push(format!(
                "warning: in {throttled} of {} runs power or heat held down the SM clock, which all \
                 partitions share; see `throttled` in policies.csv\n",
                self.policies.len()
            ));
        }
        if !self.acceptance.is_empty() {
            parts.push(aligned(
                &ACCEPTANCE,
                self.by_family().flat_map(acceptance_lines).collect(),
            ));
            parts.push(format!("{ACCEPTANCE_LEGEND}\n"));
        }
        f.write_str(&parts.join("\n"))
    }
}
