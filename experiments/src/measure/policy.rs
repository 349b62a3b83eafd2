//! Asks a policy for plans, and checks them.

use fgpu_core::{
    BackendError, Demand, Infeasible, Mechanism, Nanos, Plan, Policy, Predictor, Progress,
    TenantSpec, View,
};

use super::predictor::CellPredictor;
use super::{Executor, Measured};
use crate::cell::{Cell, CoRun, Predictions, demands};
use crate::device::Device;
use crate::manifest::PolicySpec;

/// A policy's plan, or its reason that it has none.
pub type Answer = Result<Plan, Infeasible>;

/// A policy for the length of one cell, with all that it decides from.
pub struct PolicyHost<'a> {
    policy: Box<dyn Policy>,
    device: &'a Device,
    mechanism: Mechanism,
    pub demands: Vec<Demand>,
    pub predictor: CellPredictor<'a>,
}

impl<'a> PolicyHost<'a> {
    pub fn new(
        executor: &'a Executor<'a>,
        cell: &Cell<'a>,
        co_run: &'a CoRun<'a>,
        policy: &PolicySpec,
        predictions: Predictions<'a>,
    ) -> Measured<Self> {
        Ok(Self {
            policy: new_policy(policy)?,
            device: cell.device,
            mechanism: co_run.mechanism,
            demands: demands(cell.manifest, &co_run.tenants, co_run.stopping_rule),
            predictor: CellPredictor::new(
                executor,
                cell,
                co_run.mechanism,
                &co_run.tenants,
                predictions,
            ),
        })
    }

    pub fn period(&self) -> Option<Nanos> {
        self.policy.period()
    }

    /// The plan with which `tenants` start, if the device can follow it.
    pub fn first_plan(&mut self, tenants: &[TenantSpec]) -> Measured<Answer> {
        let answer = self.ask(None)?;
        let partitions = answer.iter().flat_map(Plan::partitions);
        for ((job, demand), partition) in tenants.iter().zip(&self.demands).zip(partitions) {
            match self.device.backend.supports(self.mechanism, job, partition) {
                Err(BackendError::Unsupported(cause)) => {
                    let reason = format!("`{}` cannot run: {cause}", demand.name);
                    return Ok(Err(Infeasible(reason)));
                }
                other => other?,
            }
        }
        Ok(answer)
    }

    /// Once the run has begun, a policy with no plan fails its cell.
    pub fn next_plan(&mut self, progress: Progress<'_>) -> Measured<Plan> {
        self.predictor.begin_run();
        let answer = self.ask(Some(progress))?;
        answer.map_err(|reason| {
            let now = progress.now;
            BackendError::Failed(format!("at {now} the policy had no plan: {reason}"))
        })
    }

    fn ask(&mut self, progress: Option<Progress<'_>>) -> Measured<Answer> {
        let mut view = View::new(&self.device.layout, self.mechanism, &self.demands);
        view.progress = progress;
        let answer = ask(&view, &mut *self.policy, &self.predictor);
        self.predictor.check().and(answer)
    }
}

/// A policy that fails has given no answer, not even a reason.
pub fn ask(view: &View<'_>, policy: &mut dyn Policy, model: &dyn Predictor) -> Measured<Answer> {
    let answer = view.ask(policy, model);
    (policy.failure()).map_or(Ok(answer), |cause| Err(BackendError::Failed(cause.into())))
}

pub fn new_policy(spec: &PolicySpec) -> Measured<Box<dyn Policy>> {
    spec.build()
        .map_err(|cause| BackendError::Failed(cause.to_string()))
}
