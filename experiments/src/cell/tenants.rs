//! A co-run's tenants as a backend and a policy see them.

use std::sync::Arc;

use fgpu_core::{Arrivals, BackendError, Demand, Interval, Nanos, Seed, TenantSpec};

use super::{Cell, CoRun, StoppingRule, in_repeat};
use crate::manifest::{Manifest, Pattern, Tenant};

impl CoRun<'_> {
    /// Each tenant's workload and releases in the repeat that `cell` is. The inputs differ between
    /// repeats too, since a random graph's shape decides its runtime.
    pub fn jobs(&self, cell: &Cell<'_>) -> Result<Vec<TenantSpec>, BackendError> {
        let repeat = cell.name.repeat;
        let mut jobs = Vec::new();
        for alike in self.tenants.chunk_by(|a, b| a.workload == b.workload) {
            let name = &alike[0].workload;
            let mut job = cell.manifest.workloads[name].clone();
            let seed = in_repeat(cell.conditions().seed_of_workload(name), repeat);
            if seed != job.spec.seed {
                job.spec.seed = seed;
                job.workload = (cell.manifest.registry.build(&job.spec))
                    .map_err(|cause| BackendError::Failed(cause.to_string()))?;
            }
            jobs.extend(
                alike
                    .iter()
                    .map(|tenant| self.with_releases(&job, tenant, repeat)),
            );
        }
        Ok(jobs)
    }

    /// `job` as `tenant` releases it in a repeat.
    pub fn with_releases(&self, job: &TenantSpec, tenant: &Tenant, repeat: usize) -> TenantSpec {
        let draw = |seed: Seed| in_repeat(seed.derive("actual"), repeat);
        TenantSpec {
            arrivals: arrivals(tenant, self.stopping_rule, draw),
            ..job.clone()
        }
    }
}

/// What a policy is told of `tenants`. Random arrivals are another draw than the one that is run,
/// and the same in all repeats, which thus test one plan.
pub fn demands(manifest: &Manifest, tenants: &[Arc<Tenant>], rule: StoppingRule) -> Vec<Demand> {
    let demand = |tenant: &Arc<Tenant>| {
        let program = manifest.workloads[&tenant.workload].workload.program();
        let mut demand = Demand::new(tenant.name.as_str());
        demand.weight = tenant.weight;
        demand.memory = tenant.memory.max(program.footprint());
        (demand.deadline, demand.percentile) = (tenant.deadline, tenant.percentile);
        demand.arrivals = arrivals(tenant, rule, |seed| seed.derive("expected"));
        demand
    };
    tenants.iter().map(demand).collect()
}

/// `draw` turns the tenant's seed into that of its random releases.
fn arrivals(tenant: &Tenant, rule: StoppingRule, draw: impl Fn(Seed) -> Seed) -> Arrivals {
    match (&tenant.arrivals, rule) {
        (Pattern::Queued, _) => Arrivals::Saturating,
        (_, StoppingRule::Samples(_)) => Arrivals::BackToBack,
        (pattern, StoppingRule::Releases { duration, seed }) => {
            // A tenant that stays keeps up its load while the others finish their last jobs.
            let stay = Interval {
                start: tenant.join,
                end: tenant.leave.unwrap_or(Nanos(u64::MAX)),
            };
            let seed = draw(seed.derive(tenant.name.as_str()));
            let releases = pattern.releases(tenant.present(duration), seed);
            releases.map_or(Arrivals::During(stay), Arrivals::At)
        }
    }
}
