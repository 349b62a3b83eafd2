//! Turns a plan into grants, jobs and a chip that is ready to run.

use fgpu_core::{
    Backend, BackendError, Checkpoints, Coloring, Confinement, Grant, Granted, Mechanism, Nanos,
    PAGE, Partition, Plan, Seed, Sharing, TenantSpec,
};

use crate::Simulator;
use crate::admission::{HOPPER, check_partition_count};
use crate::engine::Clock;
use crate::flow::FlowModel;
use crate::gpu::Gpu;
use crate::instances::Instances;
use crate::job::Job;
use crate::level::{Chip, Level};
use crate::pages::{AddressSpace, Allocator};
use crate::tenant::Tenant;
use crate::throttle::{Throttle, warm_job};

/// What stays the same throughout a run.
#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub simulator: &'a Simulator,
    pub mechanism: Mechanism,
    pub seed: Seed,
}

impl Setup<'_> {
    pub fn clock(&self) -> Clock {
        Clock::of(&self.simulator.profile)
    }

    pub fn check(
        &self,
        tenants: &[TenantSpec],
        partitions: &[Partition],
    ) -> Result<(), BackendError> {
        let Simulator {
            profile, layout, ..
        } = self.simulator;
        if tenants.len() > partitions.len() {
            return Err(BackendError::Failed(format!(
                "there are {} tenants, and partitions for {}",
                tenants.len(),
                partitions.len()
            )));
        }
        check_partition_count(profile, partitions.len()).map_err(BackendError::Unsupported)?;
        Plan::new(
            layout,
            partitions.to_vec(),
            Sharing::most_under(self.mechanism),
        )
        .map_err(|error| {
            BackendError::Unsupported(format!("the plan is not for {}: {error}", layout.name))
        })?;
        let mut pairs = tenants.iter().zip(partitions);
        pairs.try_for_each(|(tenant, share)| self.simulator.supports(self.mechanism, tenant, share))
    }

    pub fn grant(&self, partition: &Partition) -> Grant {
        let mechanism = self.mechanism;
        Grant {
            sm_count: match mechanism.limits_sms() {
                true => partition.sms.len(),
                false => self.simulator.layout.sm_count(),
            },
            sms: mechanism.confines_sms().then(|| partition.sms.clone()),
            colors: mechanism.colors_memory().then(|| partition.colors.clone()),
            budget: partition.budget.filter(|_| mechanism.can_pace()),
            has_priority: partition.has_priority,
            early_launch: self.launches_early(partition),
            ..Grant::default()
        }
    }

    /// Only a device that colors by rewriting has a pass that nobody asked for.
    fn has_default_passes(&self) -> bool {
        self.simulator.profile.coloring == Coloring::Rewrite
    }

    fn launches_early(&self, partition: &Partition) -> bool {
        partition.launches_early(self.mechanism)
            && (partition.early_launch.is_some() || self.has_default_passes())
            && self.simulator.profile.compute_capability >= HOPPER
            && self.confinement(partition) != Some(Confinement::Persistent)
    }

    fn is_throttled(&self, partition: &Partition) -> bool {
        partition.is_throttled(self.mechanism)
            && (partition.throttle.is_some() || self.has_default_passes())
            && self.mechanism.can_pace()
            && partition.sms.len() < self.simulator.layout.sm_count()
    }

    fn confinement(&self, partition: &Partition) -> Option<Confinement> {
        let asked = partition
            .confinement
            .unwrap_or(self.simulator.profile.confinement);
        match self.mechanism {
            Mechanism::Yield => Some(Confinement::Green),
            other => other.can_pace().then_some(asked),
        }
    }

    /// Gives each tenant its memory.
    fn allocate(&self, jobs: &[Job], grants: &[Grant]) -> Result<Vec<AddressSpace>, BackendError> {
        let Simulator {
            profile, layout, ..
        } = self.simulator;
        let mut allocator = Allocator::new(layout, self.seed.derive("pages"));
        let small_pages = profile
            .tlb
            .as_ref()
            .filter(|_| self.mechanism.colors_memory() && profile.coloring == Coloring::Pages);
        let page_size = small_pages.map_or(PAGE, |tlb| tlb.colored_page_size);
        let allocate = |(job, grant): (&Job, &Grant)| {
            let colors = grant.colors.clone().unwrap_or_else(|| layout.all_colors());
            let no_room = |what: &str| {
                BackendError::Unsupported(format!(
                    "{} has too few free pages in colors {colors} for {what} of `{}`",
                    layout.name, job.key.spec.kind
                ))
            };
            let commands = allocator
                .commands()
                .ok_or_else(|| no_room("the launches"))?;
            let buffers = job.workload.program().buffers.iter().map(|buffer| {
                let table = allocator.allocate(buffer.size, &colors, page_size);
                table.ok_or_else(|| no_room(&format!("`{}`", buffer.name)))
            });
            let buffers = buffers.collect::<Result<_, _>>()?;
            Ok(AddressSpace { buffers, commands })
        };
        jobs.iter().zip(grants).map(allocate).collect()
    }

    /// Puts the tenants in their partitions.
    pub fn start(
        &self,
        tenants: &[TenantSpec],
        partitions: &[Partition],
    ) -> Result<Started, BackendError> {
        let Simulator { profile, level, .. } = self.simulator;
        let mut granted = Granted {
            confinement: self.confinement(&partitions[0]),
            coloring: (self.mechanism == Mechanism::SmColor).then_some(profile.coloring),
            submission: profile.host.submission,
            sampled: *level == Level::Flow,
            partitions: partitions.iter().map(|it| self.grant(it)).collect(),
        };
        let mut jobs = Vec::new();
        for (index, (tenant, partition)) in tenants.iter().zip(partitions).enumerate() {
            let mut job = Job::new(profile, tenant, &granted, &granted.partitions[index]);
            let grant = &mut granted.partitions[index];
            if self.is_throttled(partition) {
                job.throttle = self.throttle(&job, grant)?;
                grant.throttled_launches = Some(job.throttle.launches());
            }
            job.checkpoints = self.checkpoints(&job, partition)?;
            grant.measured_times = granted.sampled && job.measured_times(profile).is_some();
            jobs.push(job);
        }
        let chip = match self.mechanism {
            Mechanism::Mig => self.instances(&jobs, &granted.partitions)?,
            _ => self.chip(jobs.clone(), &granted.partitions)?,
        };
        Ok(Started {
            chip,
            jobs,
            granted,
        })
    }

    fn throttle(&self, job: &Job, grant: &Grant) -> Result<Throttle, BackendError> {
        let alone = |job| self.alone(job, grant);
        (self.simulator.throttles).get((job.key.clone(), grant.clone()), || {
            Throttle::calibrate(&self.simulator.profile, job, grant, alone)
        })
    }

    /// Those of `job` in `partition`, placed as on a card: by timing its launches alone.
    pub fn checkpoints(
        &self,
        job: &Job,
        partition: &Partition,
    ) -> Result<Checkpoints, BackendError> {
        let Some(interval) = partition.checkpoints else {
            return Ok(Checkpoints::default());
        };
        let grant = self.grant(partition);
        let times = (self.simulator.launch_times).get((job.key.clone(), grant.clone()), || {
            let plain = Job {
                is_queued: false,
                checkpoints: Checkpoints::default(),
                ..job.clone()
            };
            let runs = warm_job(&mut *self.alone(plain, &grant)?)?;
            // Each includes the gap before it.
            let begins = [runs[0].start]
                .into_iter()
                .chain(runs.iter().map(|it| it.end));
            let times = runs.iter().zip(begins).map(|(run, begin)| run.end - begin);
            Ok(times
                .map(|it| self.clock().nanos(it).max(Nanos(1)))
                .collect())
        })?;
        Ok(Checkpoints::every(interval, &times))
    }

    /// A chip on which to find out what all runs share, which the first one's seed must not decide.
    fn alone(&self, job: Job, grant: &Grant) -> Result<Box<dyn Chip>, BackendError> {
        let seed = Seed(0);
        Self { seed, ..*self }.chip(vec![job], std::slice::from_ref(grant))
    }

    fn instances(&self, jobs: &[Job], grants: &[Grant]) -> Result<Box<dyn Chip>, BackendError> {
        let instance = |(tenant, (job, grant)): (u64, (&Job, _))| {
            let seed = Seed(self.seed.at(tenant));
            let chip = Self { seed, ..*self }.chip(vec![job.clone()], std::slice::from_ref(grant));
            Ok((chip?, job.is_queued))
        };
        let chips = (0..).zip(jobs.iter().zip(grants)).map(instance);
        let chips = chips.collect::<Result<Vec<_>, BackendError>>()?;
        Ok(Box::new(Instances::new(chips)))
    }

    fn chip(&self, jobs: Vec<Job>, grants: &[Grant]) -> Result<Box<dyn Chip>, BackendError> {
        let Simulator {
            profile,
            level,
            descriptions,
            ..
        } = self.simulator;
        let seeds = (0..).map(|tenant| Seed(self.seed.derive("launches").at(tenant)));
        if *level == Level::Flow {
            let jobs = jobs.into_iter().zip(seeds);
            return Ok(Box::new(FlowModel::new(
                descriptions,
                self.mechanism,
                jobs,
                grants,
            )?));
        }
        let memories = self.allocate(&jobs, grants)?;
        let parts = (0..).zip(jobs).zip(memories.into_iter().zip(seeds));
        let tenants = parts.map(|((id, job), (memory, seed))| Tenant::new(id, job, memory, seed));
        Ok(Box::new(Gpu::new(
            profile,
            self.mechanism,
            tenants.collect(),
            grants,
        )))
    }
}

/// A chip whose tenants are in place and idle.
pub(crate) struct Started {
    pub chip: Box<dyn Chip>,
    pub jobs: Vec<Job>,
    pub granted: Granted,
}
