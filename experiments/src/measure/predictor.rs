//! The predictor that a policy gets. It answers each question by measuring cells.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use fgpu_analysis::Label;
use fgpu_core::{
    BackendError, BackendKind, Layout, Mechanism, Partition, Placement, Plan, Prediction,
    Predictor, Sharing,
};
use itertools::Itertools;

use super::{Executor, Measured};
use crate::cell::{Cell, PredictionCells, Predictions, baseline};
use crate::manifest::Tenant;

/// Predictions for some tenants under one mechanism.
pub struct CellPredictor<'a> {
    executor: &'a Executor<'a>,
    cells: PredictionCells<'a>,
    tenants: &'a [Arc<Tenant>],
    worst_neighbors: &'a [Label],
    /// The backend that runs the tenants, which need not be the one that predicts.
    backend: BackendKind,
    /// By tenant and question.
    answers: RefCell<HashMap<(usize, Question), Measured<Prediction>>>,
    takes_new_questions: bool,
    /// A policy makes a refusal of any error, but a failure is no result.
    failure: OnceCell<BackendError>,
}

/// A [`Placement`] that owns its partitions.
#[derive(PartialEq, Eq, Hash)]
enum Question {
    Unpartitioned,
    Alone(Partition),
    BesideWorst(Partition),
    Among(Plan),
}

impl<'a> CellPredictor<'a> {
    /// For `tenants` that would run on the device of `cell`.
    pub fn new(
        executor: &'a Executor<'a>,
        cell: &Cell<'a>,
        mechanism: Mechanism,
        tenants: &'a [Arc<Tenant>],
        predictions: Predictions<'a>,
    ) -> Self {
        Self {
            executor,
            cells: PredictionCells {
                manifest: cell.manifest,
                planned_for: &cell.device.layout,
                device: predictions.device,
                mechanism,
            },
            tenants,
            worst_neighbors: predictions.worst_neighbors,
            backend: cell.device.backend.kind(),
            answers: RefCell::default(),
            takes_new_questions: true,
            failure: OnceCell::new(),
        }
    }

    pub fn layout(&self) -> &'a Layout {
        self.cells.planned_for
    }

    pub fn mechanism(&self) -> Mechanism {
        self.cells.mechanism
    }

    /// While a card runs a scenario it cannot time other jobs, nor can its clock wait for a simulation.
    pub fn begin_run(&mut self) {
        self.takes_new_questions = self.backend == BackendKind::Sim;
    }

    /// Fails if the cell behind some prediction did.
    pub fn check(&self) -> Measured<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// The cells of which the slowest answers `question`.
    fn cells(&self, tenant: usize, question: &Question) -> Measured<Vec<Cell<'a>>> {
        let no_tenant = || unsupported(format!("there is no tenant number {tenant}"));
        let workload = &self.tenants.get(tenant).ok_or_else(no_tenant)?.workload;
        if let Question::Alone(partition) | Question::BesideWorst(partition) = question {
            let sharing = Sharing::most_under(self.mechanism());
            Plan::new(self.layout(), vec![partition.clone()], sharing).map_err(unsupported)?;
        }
        let cell = match question {
            Question::Unpartitioned => baseline(self.cells.manifest, self.cells.device, workload),
            Question::Alone(partition) => self.cells.alone(workload, partition),
            Question::BesideWorst(partition) => {
                let others = self.tenants.len() - 1;
                let critical = self.tenants.iter().positions(|it| it.deadline.is_some());
                let goes_first = critical.eq([tenant]);
                let beside = |it| {
                    self.cells
                        .beside(workload, partition, it, others, goes_first)
                };
                return self.worst_neighbors.iter().map(beside).collect();
            }
            Question::Among(plan) => {
                let own = plan.partitions().get(tenant).ok_or_else(no_tenant)?;
                let others = (self.tenants.iter().zip(plan.partitions()).enumerate())
                    .filter(|(other, (_, partition))| *other != tenant && !partition.paused)
                    .map(|(_, (other, partition))| (&other.workload, partition.clone()));
                let tenants = [(workload, own.clone())].into_iter().chain(others);
                self.cells.among(tenants.collect())
            }
        };
        Ok(vec![cell?])
    }

    fn answer(&self, tenant: usize, question: &Question) -> Measured<Prediction> {
        let cells = self.cells(tenant, question)?;
        let each = cells.iter().map(|cell| self.executor.predict(cell));
        let each = each.collect::<Measured<Vec<_>>>()?;
        let worst = each.into_iter().max_by_key(|it| it.p99);
        worst.ok_or_else(|| unsupported("there are no worst neighbors"))
    }
}

impl Predictor for CellPredictor<'_> {
    fn runtime(&self, tenant: usize, placement: Placement<'_>) -> Measured<Prediction> {
        let question = match placement {
            Placement::Unpartitioned => Question::Unpartitioned,
            Placement::Alone(partition) => Question::Alone(partition.clone()),
            Placement::BesideWorst(partition) => Question::BesideWorst(partition.clone()),
            Placement::Among(plan) => Question::Among(plan.clone()),
            other => return Err(unsupported(format!("nothing predicts {other:?}"))),
        };
        let key = (tenant, question);
        if let Some(answer) = self.answers.borrow().get(&key) {
            return answer.clone();
        }
        if !self.takes_new_questions {
            let cause = "while a card runs a scenario, a policy can only ask what it asked before";
            return Err(unsupported(cause));
        }
        let answer = self.answer(tenant, &key.1);
        if let Err(failure @ BackendError::Failed(_)) = &answer {
            self.failure.get_or_init(|| failure.clone());
        }
        self.answers.borrow_mut().insert(key, answer.clone());
        answer
    }
}

fn unsupported(cause: impl ToString) -> BackendError {
    BackendError::Unsupported(cause.to_string())
}
