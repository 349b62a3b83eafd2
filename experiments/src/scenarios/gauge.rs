//! Times a job in a partition, once, on a card or on the simulator.

use std::iter::once;
use std::sync::atomic::AtomicBool;

use fgpu_core::{
    Arrivals, Backend, BackendError, BackendKind, Bytes, ColorSet, Mechanism, Memo, Nanos,
    Partition, Plan, Prediction, Seed, Sharing, TenantSpec,
};
use fgpu_sim::Simulator;

use super::layouts::{first_gpcs_alike, profile_of_card};
use crate::device::Device;
use crate::error::Error;
use crate::manifest::Manifest;
use crate::runner::CoRun;
use crate::sampling::Rules;

/// The simulator has no noise, so one warm job says what more would.
const SIM_RULES: Rules = Rules {
    time: Nanos(0),
    ..Rules::SIM
};

pub type Timed = Result<Prediction, BackendError>;

/// A prediction, and what may have disturbed the run behind it.
#[derive(Clone)]
pub struct Timing {
    pub prediction: Prediction,
    pub throttled: Option<bool>,
    pub foreign_process: Option<bool>,
}

pub struct Gauge<'a> {
    pub device: &'a Device,
    /// In place of the device's backend.
    simulator: Option<Simulator>,
    pub rules: Rules,
    seed: Seed,
    known: Memo<Result<Timing, BackendError>>,
}

impl<'a> Gauge<'a> {
    pub fn own(device: &'a Device, manifest: &Manifest) -> Self {
        Self {
            device,
            simulator: None,
            rules: match device.backend.kind() {
                BackendKind::Sim => SIM_RULES,
                BackendKind::Cuda => manifest.sampling,
            },
            seed: manifest.seed.derive("predictions"),
            known: Memo::default(),
        }
    }

    /// A sampled simulator of `device`. That of a card is its built-in profile with its own GPCs,
    /// which differ between cards of one model.
    pub fn simulated(device: &'a Device, manifest: &Manifest) -> Result<Self, Error> {
        let profile = match &device.profile {
            Some(profile) => profile.clone(),
            None => profile_of_card(device).map_err(|cause| {
                Error::input(format!(
                    "the simulator cannot predict for this {}: {cause}; without `predictions = \
                     \"sim\"` the card is measured",
                    device.name
                ))
            })?,
        };
        Ok(Self {
            simulator: Some(Simulator::new(profile).sampled()),
            rules: SIM_RULES,
            ..Self::own(device, manifest)
        })
    }

    pub fn backend(&self) -> &dyn Backend {
        self.simulator
            .as_ref()
            .map_or(&*self.device.backend, |simulator| simulator)
    }

    /// With the whole GPU and no partitioning.
    pub fn baseline(&self, job: &TenantSpec, stop: &AtomicBool) -> Result<Timing, BackendError> {
        self.timing(Mechanism::TimeSlice, vec![(job, self.whole())], stop)
    }

    fn whole(&self) -> Partition {
        let layout = self.backend().layout();
        Partition::new(layout.all_sms(), layout.all_colors(), layout.memory)
    }

    pub fn alone(
        &self,
        mechanism: Mechanism,
        job: &TenantSpec,
        partition: &Partition,
        stop: &AtomicBool,
    ) -> Timed {
        self.time(mechanism, vec![(job, self.first_alike(partition))], stop)
    }

    /// On each side, `neighbor` has all the SMs and colors that `partition` leaves. Where the
    /// mechanism sets no limits, or `partition` has all SMs, there is one for each of the `others`.
    pub fn beside(
        &self,
        mechanism: Mechanism,
        job: &TenantSpec,
        partition: &Partition,
        (neighbor, others): (&TenantSpec, usize),
        stop: &AtomicBool,
    ) -> Timed {
        let (layout, own) = (self.backend().layout(), self.first_alike(partition));
        let rest = |side| {
            let sms = layout
                .sms_of(side)
                .iter()
                .filter(|&sm| !own.sms.contains(sm))
                .collect();
            let colors = match mechanism.colors_memory() {
                true => layout
                    .colors_of(side)
                    .iter()
                    .filter(|&it| !own.colors.contains(it))
                    .collect(),
                false => layout.all_colors(),
            };
            let mut rest = Partition::new(sms, colors, Bytes(0));
            rest.confinement = own.confinement;
            (!rest.sms.is_empty() && !rest.colors.is_empty()).then_some((neighbor, rest))
        };
        let mut neighbors = Vec::from_iter((0..layout.side_count()).filter_map(rest));
        if !mechanism.confines_sms() && (mechanism != Mechanism::MpsQos || neighbors.is_empty()) {
            neighbors = vec![(neighbor, self.whole()); others.max(1)];
        }
        self.time(mechanism, once((job, own)).chain(neighbors).collect(), stop)
    }

    /// The first of `company` beside the others.
    pub fn among(
        &self,
        mechanism: Mechanism,
        company: &[(&TenantSpec, &Partition)],
        stop: &AtomicBool,
    ) -> Timed {
        let (theirs, ours) = (&self.device.layout, self.backend().layout());
        let translated = |&(job, partition): &(_, &Partition)| {
            let mut partition = partition.clone();
            partition.colors = (0..theirs.side_count())
                .flat_map(|side| {
                    Vec::from_iter(
                        theirs
                            .colors_of(side)
                            .iter()
                            .zip(ours.colors_of(side).iter()),
                    )
                })
                .filter_map(|(their, our)| partition.colors.contains(their).then_some(our))
                .collect();
            (job, partition)
        };
        self.time(mechanism, company.iter().map(translated).collect(), stop)
    }

    /// To the simulator, GPCs of one size and colors are alike within a side. So the first of them
    /// stand for any, and many partitions share one prediction.
    fn first_alike(&self, partition: &Partition) -> Partition {
        let (theirs, ours) = (&self.device.layout, self.backend().layout());
        let mut first = partition.clone();
        if self.backend().kind() == BackendKind::Sim {
            first.sms = first_gpcs_alike(ours, &partition.sms);
            let colors = (0..ours.side_count()).flat_map(|side| {
                let count = theirs.colors_of(side).intersection(&partition.colors).len();
                Vec::from_iter(ours.colors_of(side).iter().take(count))
            });
            first.colors = ColorSet::from_iter(colors);
        }
        first
    }

    fn time(
        &self,
        mechanism: Mechanism,
        company: Vec<(&TenantSpec, Partition)>,
        stop: &AtomicBool,
    ) -> Timed {
        Ok(self.timing(mechanism, company, stop)?.prediction)
    }

    fn timing(
        &self,
        mechanism: Mechanism,
        company: Vec<(&TenantSpec, Partition)>,
        stop: &AtomicBool,
    ) -> Result<Timing, BackendError> {
        let (backend, count) = (self.backend(), company.len() as u64);
        let layout = backend.layout();
        let footprint = |job: &TenantSpec| job.workload.program().footprint();
        let spare =
            (layout.memory.0).saturating_sub(company.iter().map(|it| footprint(it.0).0).sum());
        let (mut tenants, mut partitions) = (Vec::new(), Vec::new());
        for (index, (job, mut partition)) in company.into_iter().enumerate() {
            let arrivals = if index == 0 {
                Arrivals::BackToBack
            } else {
                Arrivals::Saturating
            };
            tenants.push(TenantSpec {
                spec: job.spec.clone(),
                workload: job.workload.clone(),
                arrivals,
            });
            // A limit changes no runtime, so the given one must not keep equal questions apart.
            let own_colors =
                layout.memory.0 / layout.color_count() as u64 * partition.colors.len() as u64;
            partition.memory_limit = Bytes(own_colors.min(footprint(job).0 + spare / count));
            partition.paused = false;
            partitions.push(partition);
        }
        let key = format!(
            "{:?}",
            (
                mechanism,
                Vec::from_iter(tenants.iter().map(|it| &it.spec)),
                &partitions
            )
        );
        self.known.get(key, || {
            let plan = Plan::new(layout, partitions, Sharing::most_under(mechanism));
            let plan = &plan.map_err(|cause| BackendError::Unsupported(cause.to_string()))?;
            let co_run = CoRun {
                backend,
                mechanism,
                seed: self.seed,
                tenants: &tenants,
                plan,
            };
            let measured = co_run.measure(&self.rules, stop, None)?;
            let timing = measured.and_then(|it| {
                Some(Timing {
                    prediction: Prediction::of(&it.samples)?,
                    throttled: it.throttled(),
                    foreign_process: it.foreign_process,
                })
            });
            timing.ok_or_else(|| BackendError::Failed("interrupted".into()))
        })
    }
}
