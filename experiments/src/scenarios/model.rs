//! The predictor that a policy gets.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::AtomicBool;

use fgpu_analysis::Label;
use fgpu_core::{
    BackendError, BackendKind, Infeasible, Mechanism, Partition, Placement, Plan, Policy,
    Predictor, TenantSpec, View,
};

use super::gauge::{Gauge, Leave, Timed};
use crate::manifest::Manifest;

/// Predictions for the tenants of one cast under one mechanism.
pub struct Model<'a> {
    pub gauge: &'a Gauge<'a>,
    pub mechanism: Mechanism,
    jobs: &'a [TenantSpec],
    neighbors: Vec<&'a TenantSpec>,
    leave: Cell<Leave<'a>>,
    /// A policy makes a refusal of any error, but a failure is no result.
    failure: OnceCell<BackendError>,
}

impl<'a> Model<'a> {
    pub fn new(
        gauge: &'a Gauge<'a>,
        mechanism: Mechanism,
        jobs: &'a [TenantSpec],
        (worst_neighbors, manifest): (&[Label], &'a Manifest),
        stop: &'a AtomicBool,
    ) -> Self {
        Self {
            gauge,
            mechanism,
            jobs,
            neighbors: worst_neighbors
                .iter()
                .map(|name| &manifest.workloads[name])
                .collect(),
            leave: Cell::new(Leave::ToRun(stop)),
            failure: OnceCell::new(),
        }
    }

    /// A card cannot time other jobs while it runs a scenario.
    pub fn begin_run(&self) {
        if self.gauge.backend().kind() == BackendKind::Cuda {
            self.leave.set(Leave::KnownOnly);
        }
    }

    /// The checked plan of `policy`, or its reason. It predicts with `predictor`, which is this
    /// model or is built on it.
    pub fn ask(
        &self,
        policy: &mut dyn Policy,
        view: &View<'_>,
        predictor: &dyn Predictor,
    ) -> Result<Result<Plan, Infeasible>, BackendError> {
        let plan = policy.plan(view, predictor);
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None if view.progress.is_some_and(|it| plan.as_ref() == Ok(it.plan)) => Ok(plan),
            None => Ok(plan.and_then(|plan| view.check(&plan).map(|()| plan))),
        }
    }

    fn predict(&self, tenant: usize, placement: Placement<'_>) -> Timed {
        let (mechanism, leave) = (self.mechanism, self.leave.get());
        let unsupported = |what: String| BackendError::Unsupported(what);
        let no_tenant = || unsupported(format!("there is no tenant number {tenant}"));
        let job = self.jobs.get(tenant).ok_or_else(no_tenant)?;
        let on_device = |partitions: Vec<Partition>| {
            let sharing = fgpu_core::Sharing::most_under(mechanism);
            Plan::new(&self.gauge.device.layout, partitions, sharing)
                .map_err(|it| unsupported(it.to_string()))
        };
        match placement {
            Placement::Alone(partition) => {
                on_device(vec![partition.clone()])?;
                self.gauge.alone(mechanism, job, partition, leave)
            }
            Placement::BesideWorst(partition) => {
                on_device(vec![partition.clone()])?;
                let beside = |neighbor: &&_| {
                    self.gauge
                        .beside(mechanism, job, partition, neighbor, leave)
                };
                let each = self
                    .neighbors
                    .iter()
                    .map(beside)
                    .collect::<Result<Vec<_>, _>>()?;
                let worst = each.into_iter().max_by_key(|it| it.p99);
                worst.ok_or_else(|| unsupported("there are no worst neighbors".into()))
            }
            Placement::Among(plan) => {
                let own = plan.partitions().get(tenant).ok_or_else(no_tenant)?;
                let others = (self.jobs.iter().zip(plan.partitions()).enumerate())
                    .filter(|(other, (_, partition))| *other != tenant && !partition.paused)
                    .map(|(_, other)| other);
                let company = Vec::from_iter([(job, own)].into_iter().chain(others));
                self.gauge.among(mechanism, &company, leave)
            }
            other => Err(unsupported(format!("nothing predicts {other:?}"))),
        }
    }
}

impl Predictor for Model<'_> {
    fn runtime(&self, tenant: usize, placement: Placement<'_>) -> Timed {
        let predicted = self.predict(tenant, placement);
        if let Err(failure @ BackendError::Failed(_)) = &predicted {
            self.failure.get_or_init(|| failure.clone());
        }
        predicted
    }
}
