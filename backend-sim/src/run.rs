//! One run: a plan becomes grants and page tables, and the chip runs for as long as it is asked to.

use fgpu_core::{
    Backend, BackendError, Causes, Coloring, Confinement, Cycles, Grant, Granted, Interval,
    Mechanism, Nanos, Observed, OutputCheck, PAGE, Partition, Plan, Run, Seed, Sharing, TenantSpec,
};

use crate::admission::check_partition_count;
use crate::engine::Clock;
use crate::gpu::Gpu;
use crate::pages::{AddressSpace, Allocator};
use crate::sampling::Cast;
use crate::tenant::{Host, Tenant, Timing};
use crate::{Simulator, persistent};

pub(crate) struct Simulation<'a> {
    simulator: &'a Simulator,
    clock: Clock,
    mechanism: Mechanism,
    seed: Seed,
    gpu: Option<Gpu>,
    /// How many times faster the run's clock goes than the simulation's.
    speedup: f64,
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
            speedup: 1.0,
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
    fn allocate(
        &self,
        tenants: &[TenantSpec],
        grants: &[Grant],
    ) -> Result<Vec<AddressSpace>, BackendError> {
        let Simulator {
            profile, layout, ..
        } = self.simulator;
        let mut allocator = Allocator::new(layout, self.seed.derive("pages"));
        let small_pages = profile
            .tlb
            .as_ref()
            .filter(|_| self.mechanism.colors_memory());
        let page_size = small_pages.map_or(PAGE, |tlb| tlb.colored_page_size);
        let allocate = |(tenant, grant): (&TenantSpec, &Grant)| {
            let colors = grant.colors.clone().unwrap_or_else(|| layout.all_colors());
            let no_room = |what: &str| {
                BackendError::Unsupported(format!(
                    "{} has too few free pages in colors {colors} for {what} of `{}`",
                    layout.name, tenant.spec.kind
                ))
            };
            let commands = allocator
                .commands()
                .ok_or_else(|| no_room("the launches"))?;
            let buffers = tenant.workload.program().buffers.iter().map(|buffer| {
                let table = allocator.allocate(buffer.size, &colors, page_size);
                table.ok_or_else(|| no_room(&format!("`{}`", buffer.name)))
            });
            let buffers = buffers.collect::<Result<_, _>>()?;
            Ok(AddressSpace { buffers, commands })
        };
        tenants.iter().zip(grants).map(allocate).collect()
    }

    /// Where tenants take turns at the SMs, the lengths of their kernels decide who waits, so no
    /// shorter ones can stand for them.
    fn may_sample(&self, tenants: usize) -> bool {
        let take_turns = matches!(self.mechanism, Mechanism::TimeSlice | Mechanism::Mps);
        self.simulator.samples && !(take_turns && tenants > 1)
    }
}

impl Run for Simulation<'_> {
    fn apply(&mut self, tenants: &[TenantSpec], plan: &Plan) -> Result<Granted, BackendError> {
        self.check(tenants, plan.partitions())?;
        let grants: Vec<Grant> = plan.partitions().iter().map(|p| self.grant(p)).collect();
        let (profile, mechanism) = (&self.simulator.profile, self.mechanism);
        let asked = plan.partitions()[0].confinement;
        let confinement = (mechanism.confines_sms()).then(|| asked.unwrap_or(profile.confinement));
        let (mut profile, mut tenants) = (profile.clone(), tenants.to_vec());
        if confinement == Some(Confinement::Persistent) {
            // The blocks are resident already.
            profile.sm.block_latency = Cycles(0);
            tenants = tenants.iter().map(persistent::wrap).collect();
        }
        let memories = self.allocate(&tenants, &grants)?;
        let sampled = self.may_sample(tenants.len());
        let Cast { scripts, speedup } = if sampled {
            Cast::sampled(&profile, &tenants, &grants)
        } else {
            Cast::exact(&tenants)
        };
        let timing = Timing {
            clock: self.clock,
            speedup,
            host: Host::new(&profile.host, confinement, self.clock),
        };
        let parts = (0..).zip(&tenants).zip(memories.into_iter().zip(scripts));
        let tenants = parts
            .map(|((id, spec), (memory, scripts))| Tenant::new(id, spec, memory, scripts, timing))
            .collect();
        self.speedup = speedup.unwrap_or(1.0);
        self.gpu = Some(Gpu::new(&profile, self.clock, mechanism, tenants, &grants));
        Ok(Granted {
            confinement,
            coloring: mechanism.colors_memory().then_some(Coloring::Pages),
            submission: profile.host.submission,
            sampled,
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
        gpu.run(Cycles(
            (self.clock.cycles(span.end).0 as f64 / self.speedup) as u64,
        ))?;
        self.now = span.end;
        Ok(Observed {
            now: self.now,
            tenants: gpu.tenants().iter_mut().map(|t| t.report(span)).collect(),
            clock: None,
        })
    }

    fn speedup(&self) -> f64 {
        self.speedup
    }

    fn explain(&mut self) -> Option<Vec<Causes>> {
        Some(self.gpu.as_mut()?.explain(self.clock))
    }

    fn finish(self: Box<Self>) -> Result<OutputCheck, BackendError> {
        Ok(OutputCheck::NotComputed)
    }
}
