//! The tables of scenarios and of random task sets.

mod derive;
mod holdings;
mod jobs;
mod overview;
mod rows;
mod trace;

pub use derive::Repeat;
pub use holdings::{Holding, HoldingRow};
pub use jobs::JobRow;
pub use rows::{AcceptanceRow, PolicyRow, TenantRow};
pub use trace::{Alone, Played, ScenarioId, TenantTrace, Trace};

/// The tables of scenarios and of random task sets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scenarios {
    /// One row for each policy in each scenario.
    pub policies: Vec<PolicyRow>,
    /// One row for each tenant under each policy that had a plan.
    pub tenants: Vec<TenantRow>,
    /// Points of each tenant's distribution, rising.
    pub responses: Vec<crate::ResponseRow>,
    /// One row for each time in which a tenant kept its SMs and colors.
    pub holdings: Vec<HoldingRow>,
    /// One row for each policy, number of tenants and utilization.
    pub acceptance: Vec<AcceptanceRow>,
}

impl Scenarios {
    /// The rows of each family of task sets.
    pub fn by_family(&self) -> impl Iterator<Item = &[AcceptanceRow]> {
        self.acceptance
            .chunk_by(|a, b| (&a.device, &a.task_sets) == (&b.device, &b.task_sets))
    }
}
