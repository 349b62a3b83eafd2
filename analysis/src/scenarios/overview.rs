//! What a run of scenarios or task sets prints.

use fgpu_core::BackendKind;

use super::{AcceptanceRow, PolicyRow, Scenarios, TenantRow};
use crate::blocks::{Block, Notice, Table, cut};
use crate::overview::disturbances;
use crate::text::{Column, misses};
use crate::{Label, Row, grouped};

const POLICIES: [Column; 8] = [
    ("", "scenario", false),
    ("", "policy", false),
    ("", "SLOs", false),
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

const POLICY_LEGEND: [(&str, &str); 3] = [
    (
        "SLOs",
        "whether each tenant's `percentile` of jobs kept their deadline; by default that is all",
    ),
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

/// Names a scenario or a family of task sets, with its device where a run has several.
#[derive(Clone, Copy)]
struct Naming {
    with_device: bool,
}

impl Naming {
    fn among<'a>(mut devices: impl Iterator<Item = &'a Label>) -> Self {
        let first = devices.next();
        let with_device = devices.any(|device| Some(device) != first);
        Self { with_device }
    }

    fn name(self, name: &Label, device: &Label) -> String {
        match self.with_device {
            true => format!("{name} on {device}"),
            false => name.to_string(),
        }
    }
}

fn policy_line(row: &PolicyRow, naming: Naming) -> [String; POLICIES.len()] {
    [
        naming.name(&row.scenario, &row.device),
        row.policy.to_string(),
        or_dash(row.keeps_slos(), |it| {
            if it { "met" } else { "missed" }.into()
        }),
        or_dash(row.worst_missed(), |it| match it.interval {
            Some([low, high]) => format!(
                "{}% ({} to {})",
                misses(it.value),
                misses(low),
                misses(high)
            ),
            None => misses(it.value) + "%",
        }),
        or_dash(row.best_effort_throughput, |it| format!("{it:.3}")),
        or_dash(row.weighted_speedup, |it| format!("{it:.2}")),
        or_dash(row.fairness, |it| format!("{it:.2}")),
        or_dash(row.changes, |it| it.to_string()),
    ]
}

fn tenant_line(row: &TenantRow, naming: Naming) -> [String; TENANTS.len()] {
    [
        naming.name(&row.scenario, &row.device),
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

fn acceptance_lines(
    rows: &[AcceptanceRow],
    naming: Naming,
) -> impl Iterator<Item = [String; ACCEPTANCE.len()]> {
    grouped(rows, |row| &row.policy).map(move |(policy, own)| {
        let total = |count| AcceptanceRow::total(&own, count).to_string();
        [
            naming.name(&rows[0].task_sets, &rows[0].device),
            policy.to_string(),
            total(|row| row.sets),
            format!("{:.1}%", AcceptanceRow::acceptance(&own).value),
            total(|row| row.simulated),
            total(|row| row.accepted_but_missed),
            total(|row| row.rejected_but_met),
        ]
    })
}

impl Scenarios {
    /// The tables of scenarios and task sets, with refusals and warnings.
    pub(crate) fn blocks(&self) -> Vec<Block> {
        let naming = Naming::among(self.policies.iter().map(|row| &row.device));
        let lines = self.tenants.iter().map(|row| tenant_line(row, naming));
        let tenants = Table::new("Tenants", TenantRow::FILE, &TENANTS, lines, &[]);
        let lines = self.policies.iter().map(|row| policy_line(row, naming));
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
            let scenario = naming.name(&row.scenario, &row.device);
            Some(format!("{} in {scenario} has {why}", row.policy))
        };
        let refusals = Vec::from_iter(self.policies.iter().filter_map(refusal));
        let (refusals, rest) = cut(&refusals, PolicyRow::FILE);
        let refusals = refusals.iter().chain(&rest).map(|it| Notice::new(None, it));
        let flags = |row: &PolicyRow| [row.throttled, row.foreign_process];
        let warnings = disturbances(&self.policies, "runs", flags);
        let is_simulated = |row: &PolicyRow| row.backend == BackendKind::Sim;
        let caveat = self.policies.iter().any(is_simulated).then(|| {
            Notice::warning(
                "the simulator's tails are often too short, so a card may miss far more \
                 deadlines, above all under mps-qos; see docs/accuracy.md",
            )
        });
        blocks.extend(refusals.chain(warnings).chain(caveat).map(Block::Notice));

        let naming = Naming::among(self.acceptance.iter().map(|row| &row.device));
        let lines = self
            .by_family()
            .flat_map(|rows| acceptance_lines(rows, naming));
        let source = AcceptanceRow::FILE;
        let sets = Table::new("Task sets", source, &ACCEPTANCE, lines, &ACCEPTANCE_LEGEND);
        blocks.extend(sets.map(Block::Table));
        blocks
    }
}
