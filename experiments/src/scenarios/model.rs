//! The predictor that a policy gets.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use fgpu_analysis::Label;
use fgpu_core::{
    BackendError, BackendKind, Infeasible, Mechanism, Partition, Placement, Plan, Policy,
    Predictor, TenantSpec, View,
};

use super::gauge::{Gauge, Timed};
use crate::manifest::Manifest;

/// A policy's plan, or its reason.
pub type Answer = Result<Plan, Infeasible>;

/// Predictions for the tenants of one cast under one mechanism.
pub struct Model<'a> {
    pub gauge: &'a Gauge<'a>,
    pub mechanism: Mechanism,
    jobs: &'a [TenantSpec],
    neighbors: Vec<&'a TenantSpec>,
    stop: &'a AtomicBool,
    answers: RefCell<HashMap<String, Timed>>,
    takes_new_questions: Cell<bool>,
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
            stop,
            answers: RefCell::default(),
            takes_new_questions: Cell::new(true),
            failure: OnceCell::new(),
        }
    }

    /// While a card runs a scenario it cannot time other jobs, nor can its clock wait for a simulation.
    pub fn begin_run(&self) {
        let is_simulated = self.gauge.device.backend.kind() == BackendKind::Sim;
        self.takes_new_questions.set(is_simulated);
    }

    /// The checked plan of `policy`, or its reason. It predicts with `predictor`, which is this
    /// model or is built on it.
    pub fn ask(
        &self,
        policy: &mut dyn Policy,
        view: &View<'_>,
        predictor: &dyn Predictor,
    ) -> Result<Answer, BackendError> {
        let plan = policy.plan(view, predictor);
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None if view.progress.is_some_and(|it| plan.as_ref() == Ok(it.plan)) => Ok(plan),
            None => Ok(plan.and_then(|plan| view.check(&plan).map(|()| plan))),
        }
    }

    fn predict(&self, tenant: usize, placement: Placement<'_>) -> Timed {
        let (mechanism, stop) = (self.mechanism, self.stop);
        let unsupported = |what: String| BackendError::Unsupported(what);
        let no_tenant = || unsupported(format!("there is no tenant number {tenant}"));
        let job = self.jobs.get(tenant).ok_or_else(no_tenant)?;
        let on_device = |partitions: Vec<Partition>| {
            let sharing = fgpu_core::Sharing::most_under(mechanism);
            Plan::new(&self.gauge.device.layout, partitions, sharing)
                .map_err(|it| unsupported(it.to_string()))
        };
        match placement {
            Placement::Unpartitioned => Ok(self.gauge.baseline(job, stop)?.prediction),
            Placement::Alone(partition) => {
                on_device(vec![partition.clone()])?;
                self.gauge.alone(mechanism, job, partition, stop)
            }
            Placement::BesideWorst(partition) => {
                on_device(vec![partition.clone()])?;
                let beside = |neighbor: &&_| {
                    self.gauge.beside(
                        mechanism,
                        job,
                        partition,
                        (*neighbor, self.jobs.len() - 1),
                        stop,
                    )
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
                self.gauge.among(mechanism, &company, stop)
            }
            other => Err(unsupported(format!("nothing predicts {other:?}"))),
        }
    }
}

impl Predictor for Model<'_> {
    fn runtime(&self, tenant: usize, placement: Placement<'_>) -> Timed {
        let question = format!("{tenant} {placement:?}");
        if let Some(answer) = self.answers.borrow().get(&question) {
            return answer.clone();
        }
        if !self.takes_new_questions.get() {
            let cause = "while a card runs a scenario, a policy can only ask what it asked before";
            return Err(BackendError::Unsupported(cause.into()));
        }
        let predicted = self.predict(tenant, placement);
        self.answers
            .borrow_mut()
            .insert(question, predicted.clone());
        if let Err(failure @ BackendError::Failed(_)) = &predicted {
            self.failure.get_or_init(|| failure.clone());
        }
        predicted
    }
}
