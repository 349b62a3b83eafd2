//! The cells that answer a policy's questions, and that give a scenario its baselines.

use std::iter::once;
use std::sync::Arc;

use fgpu_analysis::Label;
use fgpu_core::{BackendError, BackendKind, Bytes, Layout, Mechanism, Partition, Plan, Sharing};
use fgpu_sim::first_gpcs_alike;

use super::{Cell, CoRun, Planner, StoppingRule, Subject, Work};
use crate::device::Device;
use crate::manifest::{Manifest, Pattern, Tenant};

/// A workload in a partition.
type Placed<'a> = (&'a Label, Partition);

/// `workload` with the whole GPU to itself and no partitioning.
pub fn baseline<'a>(
    manifest: &'a Manifest,
    device: &'a Device,
    workload: &Label,
) -> Result<Cell<'a>, BackendError> {
    let cells = PredictionCells {
        manifest,
        planned_for: &device.layout,
        device,
        mechanism: Mechanism::TimeSlice,
    };
    Ok(Cell {
        name: Subject::baseline(&device.name, workload).into(),
        ..cells.cell(vec![(workload, cells.whole())], Pattern::Queued)?
    })
}

/// Turns partitions of one device into cells on the device that predicts for it.
pub struct PredictionCells<'a> {
    pub manifest: &'a Manifest,
    /// A card and its simulator may number their colors differently.
    pub planned_for: &'a Layout,
    pub device: &'a Device,
    pub mechanism: Mechanism,
}

impl<'a> PredictionCells<'a> {
    pub fn alone(&self, workload: &Label, partition: &Partition) -> Result<Cell<'a>, BackendError> {
        self.cell(
            vec![(workload, self.first_alike(partition))],
            Pattern::Queued,
        )
    }

    /// On each side, `neighbor` has all the SMs and colors that `partition` leaves. Where the
    /// mechanism sets no limits, or `partition` has all SMs, there is one for each of the `others`.
    /// The tenant has priority over them only if it `goes_first` among its real neighbors.
    pub fn beside(
        &self,
        workload: &Label,
        partition: &Partition,
        neighbor: &Label,
        others: usize,
        goes_first: bool,
    ) -> Result<Cell<'a>, BackendError> {
        let (layout, mechanism) = (&self.device.layout, self.mechanism);
        let mut own = self.first_alike(partition);
        own.has_priority = mechanism.has_priorities() && goes_first;
        let rest = |side| {
            let (sms, colors) = (layout.sms_of(side), layout.colors_of(side));
            let sms = sms.iter().filter(|&sm| !own.sms.contains(sm));
            let colors = colors.iter().filter(|&color| !own.colors.contains(color));
            let colors = match mechanism.colors_memory() {
                true => colors.collect(),
                false => layout.all_colors(),
            };
            let mut rest = Partition::new(sms.collect(), colors, Bytes(0));
            rest.confinement = own.confinement;
            (!rest.sms.is_empty() && !rest.colors.is_empty()).then_some((neighbor, rest))
        };
        let mut neighbors = Vec::from_iter((0..layout.side_count()).filter_map(rest));
        if !mechanism.keeps_sms_apart() && (mechanism != Mechanism::MpsQos || neighbors.is_empty())
        {
            neighbors = vec![(neighbor, self.whole()); others.max(1)];
        }
        self.cell(
            once((workload, own)).chain(neighbors).collect(),
            Pattern::Queued,
        )
    }

    /// The first of `tenants` beside the others.
    pub fn among(&self, mut tenants: Vec<Placed<'_>>) -> Result<Cell<'a>, BackendError> {
        let (theirs, ours) = (self.planned_for, &self.device.layout);
        let mut pairs = Vec::new();
        for side in 0..theirs.side_count() {
            pairs.extend((theirs.colors_of(side).iter()).zip(ours.colors_of(side).iter()));
        }
        for (_, partition) in &mut tenants {
            let own = pairs.iter().filter(|it| partition.colors.contains(it.0));
            partition.colors = own.map(|it| it.1).collect();
        }
        // A scenario's tenant runs one job at a time, and so gives up its turn after each.
        let others = match self.mechanism.uses_mps() {
            true => Pattern::Queued,
            false => Pattern::BackToBack,
        };
        self.cell(tenants, others)
    }

    fn whole(&self) -> Partition {
        let layout = &self.device.layout;
        Partition::new(layout.all_sms(), layout.all_colors(), layout.memory)
    }

    /// To the simulator, GPCs of one size and colors are alike within a side. So the first of them
    /// stand for any, and many partitions share one prediction.
    fn first_alike(&self, partition: &Partition) -> Partition {
        let (theirs, ours) = (self.planned_for, &self.device.layout);
        let mut first = partition.clone();
        if self.device.backend.kind() == BackendKind::Sim && self.mechanism != Mechanism::Mig {
            first.sms = first_gpcs_alike(ours, &partition.sms);
            let colors = (0..ours.side_count()).flat_map(|side| {
                let count = theirs.colors_of(side).intersection(&partition.colors).len();
                Vec::from_iter(ours.colors_of(side).iter().take(count))
            });
            first.colors = colors.collect();
        }
        first
    }

    /// The first of `placed` is measured, and the `others` keep busy in that way.
    fn cell(&self, placed: Vec<Placed<'_>>, others: Pattern) -> Result<Cell<'a>, BackendError> {
        let Self {
            manifest, device, ..
        } = *self;
        let (layout, count) = (&device.layout, placed.len() as u64);
        let footprint = |name| manifest.workloads[name].workload.program().footprint().0;
        let spare = (layout.memory.0).saturating_sub(placed.iter().map(|it| footprint(it.0)).sum());
        let (mut tenants, mut partitions) = (Vec::new(), Vec::new());
        for (workload, mut partition) in placed {
            let pattern = match tenants.is_empty() {
                true => Pattern::BackToBack,
                false => others.clone(),
            };
            tenants.push(Arc::new(Tenant::new(workload, pattern)));
            // A limit changes no runtime, so the given one must not keep a question from an answer.
            let own_colors =
                layout.memory.0 / layout.color_count() as u64 * partition.colors.len() as u64;
            partition.memory_limit = Bytes(own_colors.min(footprint(workload) + spare / count));
            partition.paused = false;
            partitions.push(partition);
        }
        let plan = Plan::new(layout, partitions, Sharing::most_under(self.mechanism))
            .map_err(|cause| BackendError::Unsupported(cause.to_string()))?;
        let subject = Subject::Predicted {
            device: device.name.clone(),
            predicted: tenants[0].workload.clone(),
        };
        let conditions = manifest.conditions_on(&device.name);
        Ok(Cell {
            name: subject.into(),
            manifest,
            device,
            seed: conditions.seed.derive("predictions"),
            work: Work::CoRun(CoRun {
                mechanism: self.mechanism,
                tenants,
                planner: Planner::Fixed(Arc::new(plan)),
                stopping_rule: StoppingRule::Samples(
                    conditions.prediction_rules(device.backend.kind()),
                ),
            }),
        })
    }
}
