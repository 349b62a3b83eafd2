//! What is drawn against an axis, for each table that can have one.

use fgpu_analysis::{CellRow, Estimate, Label, PolicyRow};
use fgpu_core::BackendKind;

use crate::Facts;
use crate::draw::Page;
use crate::names::{Names, Role};
use crate::scenarios::THROUGHPUT;

pub struct Quantity<R> {
    pub title: &'static str,
    pub of: fn(&R) -> Option<Estimate>,
}

/// A row whose names may lie on axes.
pub trait Swept: Sized + Sync {
    /// Each name, after the word that leads it in a legend. The last is what a reader compares.
    fn names(&self) -> Vec<(&'static str, Role, &Label)>;
    /// What all rows of one figure share: words for its file's name and for its title, and its origin.
    fn subject(&self, names: &Names) -> (String, String, BackendKind);
    fn is_disturbed(&self) -> bool;
    /// The first says how much harm was done.
    fn quantities() -> Vec<Quantity<Self>>;
    fn note(page: &mut Page, rows: &[&Self], facts: &Facts);
}

impl Swept for CellRow {
    fn names(&self) -> Vec<(&'static str, Role, &Label)> {
        vec![
            ("", Role::Device, &self.device),
            ("", Role::Workload, &self.workload),
            ("beside ", Role::Workload, &self.interferer),
            ("", Role::Mechanism, &self.mechanism),
        ]
    }

    fn subject(&self, names: &Names) -> (String, String, BackendKind) {
        let (device, workload) = (self.device.base(), self.workload.base());
        let name = format!("{device}-{}-{workload}", self.partitions);
        let split = names.split(&device, self.partitions);
        let workload = names.of(Role::Workload, &workload);
        (name, format!("{workload} on {split}"), self.backend)
    }

    fn is_disturbed(&self) -> bool {
        self.is_disturbed()
    }

    fn quantities() -> Vec<Quantity<Self>> {
        vec![
            Quantity {
                title: "Slowdown against idle neighbors (%)",
                of: |row| (!row.interferer.is_idle()).then(|| row.slowdown()),
            },
            Quantity {
                title: "Normalized runtime",
                of: |row| Some(row.normalized()),
            },
            Quantity {
                title: "Mean runtime (µs)",
                of: |row| Some(row.mean()),
            },
            Quantity {
                title: "Throughput (GPU = 1)",
                of: |row| (!row.interferer.is_idle()).then(|| Estimate::point(row.throughput)),
            },
        ]
    }

    fn note(page: &mut Page, rows: &[&Self], facts: &Facts) {
        page.note_intervals(rows, "Whiskers");
        page.note_doubts(rows, facts);
    }
}

impl Swept for PolicyRow {
    fn names(&self) -> Vec<(&'static str, Role, &Label)> {
        vec![
            ("", Role::Device, &self.device),
            ("", Role::Scenario, &self.scenario),
            ("", Role::Policy, &self.policy),
        ]
    }

    fn subject(&self, names: &Names) -> (String, String, BackendKind) {
        let (device, scenario) = (self.device.base(), self.scenario.base());
        let name = format!("{device}-{scenario}");
        (name, names.scenario_on(&scenario, &device), self.backend)
    }

    fn is_disturbed(&self) -> bool {
        self.is_disturbed()
    }

    fn quantities() -> Vec<Quantity<Self>> {
        vec![
            Quantity {
                title: "Deadlines missed, worst tenant (%)",
                of: PolicyRow::worst_missed,
            },
            Quantity {
                title: THROUGHPUT,
                of: |row| Some(row.best_effort()?.map(|it| 100.0 * it)),
            },
            Quantity {
                title: "Weighted speedup",
                of: PolicyRow::speedup,
            },
        ]
    }

    fn note(page: &mut Page, rows: &[&Self], facts: &Facts) {
        page.note_if(
            rows.iter().any(|row| row.refusal.is_some()),
            "A policy has no mark where it had no plan.",
        );
        page.note_runs(rows, facts);
    }
}
