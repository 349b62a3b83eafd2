//! Every job of a scenario on the simulated chip, request by request.

use fgpu_core::{Arrivals, BackendError, Nanos, Partition, Plan, TenantSpec};

use super::Engine;
use crate::gpu::Gpu;
use crate::setup::Setup;

pub(super) struct ByCycle<'a> {
    setup: Setup<'a>,
    gpu: Gpu,
    /// The run's time at the chip's first cycle.
    origin: Nanos,
}

impl<'a> ByCycle<'a> {
    pub fn new(
        setup: Setup<'a>,
        tenants: &[TenantSpec],
        plan: &Plan,
        origin: Nanos,
    ) -> Result<Self, BackendError> {
        let on_call = |tenant: &TenantSpec| TenantSpec {
            spec: tenant.spec.clone(),
            workload: tenant.workload.clone(),
            arrivals: Arrivals::At(Vec::new()),
        };
        let tenants: Vec<_> = tenants.iter().map(on_call).collect();
        let (gpu, _) = setup.chip(&tenants, &setup.granted(tenants.len(), plan.partitions()))?;
        Ok(Self { setup, gpu, origin })
    }
}

impl Engine for ByCycle<'_> {
    fn start(&mut self, tenant: usize, now: Nanos) {
        (self.gpu).submit_at(tenant, self.setup.clock().cycles(now - self.origin));
    }

    fn run(&mut self, _: Nanos, until: Nanos) -> Result<Option<(usize, Nanos)>, BackendError> {
        let clock = self.setup.clock();
        let seen = self.gpu.run_to_job(clock.cycles(until - self.origin))?;
        Ok(seen.map(|(tenant, cycle)| (tenant, self.origin + clock.nanos(cycle))))
    }

    fn reseat(&mut self, tenant: usize, partition: &Partition) {
        if !partition.paused {
            (self.gpu).reseat(tenant, &self.setup.grant(partition), self.setup.clock());
        }
    }
}
