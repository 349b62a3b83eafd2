//! One run: a plan becomes grants and page tables, and the chip runs for as long as it is asked to.

use fgpu_core::{
    Backend, BackendError, Coloring, Confinement, Grant, Granted, HostProfile, Interval, Mechanism,
    Nanos, Observed, OutputCheck, Partition, Plan, Run, Seed, Sharing, Submission, TenantSpec,
};

use crate::admission::check_partition_count;
use crate::engine::Clock;
use crate::gpu::Gpu;
use crate::pages::Allocator;
use crate::tenant::Tenant;
use crate::{Simulator, persistent};

pub(crate) struct Simulation<'a> {
    simulator: &'a Simulator,
    clock: Clock,
    mechanism: Mechanism,
    seed: Seed,
    gpu: Option<Gpu>,
    now: Nanos,
}

impl<'a> Simulation<'a> {
    pub fn new(simulator: &'a Simulator, mechanism: Mechanism, seed: Seed) -> Self {
        Self {
            simulator,
            clock: Clock {
                mhz: simulator.profile.clock_mhz,
            },
            mechanism,
            seed,
            gpu: None,
            now: Nanos(0),
        }
    }

    fn check(&self, tenants: &[TenantSpec], partitions: &[Partition]) -> Result<(), BackendError> {
        let Simulator {
            profile, layout, ..
        } = self.simulator;
        if self.gpu.is_some() {
            return Err(BackendError::Failed("a run takes one plan".into()));
        }
        if tenants.len() > partitions.len() {
            return Err(BackendError::Failed(format!(
                "there are {} tenants, and partitions for {}",
                tenants.len(),
                partitions.len()
            )));
        }
        check_partition_count(profile, partitions.len()).map_err(BackendError::Unsupported)?;
        Plan::new(layout, partitions.to_vec(), Sharing::Colors).map_err(|error| {
            BackendError::Unsupported(format!("the plan is not for {}: {error}", layout.name))
        })?;
        let mut pairs = tenants.iter().zip(partitions);
        pairs.try_for_each(|(tenant, share)| self.simulator.supports(self.mechanism, tenant, share))
    }

    fn grant(&self, partition: &Partition) -> Grant {
        let mechanism = self.mechanism;
        Grant {
            sm_count: match mechanism {
                Mechanism::TimeSlice | Mechanism::Mps => self.simulator.layout.sm_count(),
                Mechanism::MpsQos | Mechanism::Sm | Mechanism::SmColor => partition.sms.len(),
            },
            sms: mechanism.confines_sms().then(|| partition.sms.clone()),
            colors: mechanism.colors_memory().then(|| partition.colors.clone()),
            budget: partition.budget.filter(|_| mechanism.confines_sms()),
        }
    }

    /// Gives each tenant its memory.
    fn load(
        &self,
        tenants: &[TenantSpec],
        grants: &[Grant],
        host: &HostProfile,
    ) -> Result<Vec<Tenant>, BackendError> {
        let layout = &self.simulator.layout;
        let mut allocator = Allocator::new(layout, self.seed.derive("pages"));
        let load = |(id, (tenant, grant)): (u16, (&TenantSpec, &Grant))| {
            let colors = grant.colors.clone().unwrap_or_else(|| layout.all_colors());
            let buffers = tenant.workload.program().buffers.iter();
            let tables = buffers.map(|buffer| {
                allocator.allocate(buffer.size, &colors).ok_or_else(|| {
                    BackendError::Unsupported(format!(
                        "{} has too few free pages in colors {colors} for `{}` of `{}`",
                        layout.name, buffer.name, tenant.spec.kind
                    ))
                })
            });
            let tables = tables.collect::<Result<_, _>>()?;
            Ok(Tenant::new(id, tenant, tables, host, self.clock))
        };
        (0..).zip(tenants.iter().zip(grants)).map(load).collect()
    }
}

impl Run for Simulation<'_> {
    fn apply(&mut self, tenants: &[TenantSpec], plan: &Plan) -> Result<Granted, BackendError> {
        self.check(tenants, plan.partitions())?;
        let grants: Vec<Grant> = plan.partitions().iter().map(|p| self.grant(p)).collect();
        let (profile, mechanism) = (&self.simulator.profile, self.mechanism);
        let asked = plan.partitions()[0].confinement;
        let confinement = (mechanism.confines_sms()).then(|| asked.unwrap_or(profile.confinement));
        let (profile, tenants) = match confinement {
            Some(Confinement::Persistent) => (
                persistent::costs(profile),
                tenants.iter().map(persistent::wrap).collect(),
            ),
            Some(Confinement::Green) | None => (profile.clone(), tenants.to_vec()),
        };
        let tenants = self.load(&tenants, &grants, &profile.host)?;
        self.gpu = Some(Gpu::new(&profile, self.clock, mechanism, tenants, &grants));
        Ok(Granted {
            confinement,
            coloring: mechanism.colors_memory().then_some(Coloring::Pages),
            submission: Submission::Stream,
            sampled: false,
            partitions: grants,
        })
    }

    fn advance(&mut self, until: Nanos) -> Result<Observed, BackendError> {
        let no_plan = || BackendError::Failed("a run needs a plan before it can advance".into());
        let gpu = self.gpu.as_mut().ok_or_else(no_plan)?;
        let span = Interval {
            start: self.now,
            end: until.max(self.now),
        };
        gpu.run(self.clock.cycles(span.end))?;
        self.now = span.end;
        Ok(Observed {
            now: self.now,
            tenants: gpu.tenants().iter_mut().map(|t| t.report(span)).collect(),
            clock: None,
        })
    }

    fn finish(self: Box<Self>) -> Result<OutputCheck, BackendError> {
        Ok(OutputCheck::NotComputed)
    }
}
