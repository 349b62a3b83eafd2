//! A scenario's tenants, as a policy and a backend see them.

use fgpu_analysis::Label;
use fgpu_core::{Arrivals, Demand, Interval, Nanos, TenantSpec};

use crate::manifest::{Manifest, Scenario};

/// The lists are by tenant.
pub struct Cast {
    /// Jobs are released for this long.
    pub duration: Nanos,
    pub roles: Vec<Role>,
    pub demands: Vec<Demand>,
    pub jobs: Vec<TenantSpec>,
}

pub struct Role {
    pub name: Label,
    pub workload: Label,
    pub join: Nanos,
    pub leave: Option<Nanos>,
}

impl Cast {
    pub fn new(duration: Nanos) -> Self {
        Self {
            duration,
            roles: Vec::new(),
            demands: Vec::new(),
            jobs: Vec::new(),
        }
    }

    pub fn of(scenario: &Scenario, manifest: &Manifest) -> Self {
        let mut cast = Self::new(scenario.duration);
        for tenant in &scenario.tenants {
            let seed =
                (manifest.seed.derive(scenario.name.base().as_str())).derive(tenant.name.as_str());
            // One that stays keeps up its load while the others finish their last jobs.
            let stay = Interval {
                start: tenant.join,
                end: tenant.leave.unwrap_or(Nanos(u64::MAX)),
            };
            let arrivals = |draw| {
                let present = tenant.present(scenario.duration);
                let releases = tenant.arrivals.releases(present, seed.derive(draw));
                releases.map_or(Arrivals::During(stay), Arrivals::At)
            };
            let mut demand = Demand::new(tenant.name.as_str());
            (demand.weight, demand.memory, demand.deadline) =
                (tenant.weight, tenant.memory, tenant.deadline);
            demand.arrivals = arrivals("expected");
            let (name, workload) = (tenant.name.clone(), tenant.workload.clone());
            let role = Role {
                name,
                workload,
                join: tenant.join,
                leave: tenant.leave,
            };
            cast.add(role, demand, arrivals("actual"), manifest);
        }
        cast
    }

    /// A tenant needs the memory of its buffers at least.
    pub fn add(&mut self, role: Role, mut demand: Demand, arrivals: Arrivals, manifest: &Manifest) {
        let job = TenantSpec {
            arrivals,
            ..manifest.workloads[&role.workload].clone()
        };
        demand.memory = demand.memory.max(job.workload.program().footprint());
        self.roles.push(role);
        self.demands.push(demand);
        self.jobs.push(job);
    }
}
