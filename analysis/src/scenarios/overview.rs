//! What a run of scenarios or task sets prints.

use fgpu_core::BackendKind;

use super::{AcceptanceRow, PolicyRow, Scenarios, TenantRow};
use crate::blocks::{Block, Notice, Table, cut};
use crate::overview::disturbances;
use crate::text::Column;
use crate::{Row, grouped};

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

const POLICY_LEGEND: [(&str, &str); 2] = [
    (
        "most missed",
        "the largest share of any one tenant's jobs that missed their deadline",
    ),
    (
        "best-effort throughput",
        "the sum of those tenants' job rates, each as a share of its rate alone on the whole GPU",
    ),
];

const ACCEPTANCE_LEGEND: [(&str, &str); 1] = [(
    "accepted",
    "each tenant's runtime beside the worst neighbors is within its period; that is the worst\n\
     that was simulated, and no bound",
)];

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
    grouped(rows, |row| &row.policy).map(|(policy, own)| {
        let own = own.iter().copied();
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

impl PolicyRow {
    /// Whether throttling or another process on the card may be part of its numbers.
    pub fn is_disturbed(&self) -> bool {
        self.throttled == Some(true) || self.foreign_process == Some(true)
    }
}

impl Scenarios {
    /// The tables of scenarios and task sets, with refusals and warnings.
    pub(crate) fn blocks(&self) -> Vec<Block> {
        let lines = self.tenants.iter().map(tenant_line);
        let tenants = Table::new("Tenants", TenantRow::FILE, &TENANTS, lines, &[]);
        let lines = self.policies.iter().map(policy_line);
        let policies = Table::new(
            "Policies",
            PolicyRow::FILE,
            &POLICIES,
            lines,
            &POLICY_LEGEND,
        );
        let policies = policies.filter(|_| tenants.is_some());
        let mut blocks = Vec::from_iter(tenants.into_iter().chain(policies).map(Block::Table));

        let refusal = |row: &PolicyRow| {
            let why = row.refusal.as_ref()?;
            Some(format!("{} in {} has {why}", row.policy, row.scenario))
        };
        let refusals = Vec::from_iter(self.policies.iter().filter_map(refusal));
        let (refusals, rest) = cut(&refusals, PolicyRow::FILE);
        let refusals = refusals.iter().chain(&rest).map(|it| Notice::new(None, it));
        let flags = |row: &PolicyRow| [row.throttled, row.foreign_process];
        let warnings = disturbances(&self.policies, "runs", flags);
        let is_simulated = |row: &PolicyRow| row.backend == BackendKind::Sim;
        let caveat = self.policies.iter().any(is_simulated).then(|| {
            Notice::warning(
                "the simulator is not validated for scenarios, and a card may miss far more \
                 deadlines, above all under mps-qos; see docs/policies.md",
            )
        });
        blocks.extend(refusals.chain(warnings).chain(caveat).map(Block::Notice));

        let (lines, source) = (
            self.by_family().flat_map(acceptance_lines),
            AcceptanceRow::FILE,
        );
        let sets = Table::new("Task sets", source, &ACCEPTANCE, lines, &ACCEPTANCE_LEGEND);
        blocks.extend(sets.map(Block::Table));
        blocks
    }
}
