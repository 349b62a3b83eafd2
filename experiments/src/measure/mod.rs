//! Measures a cell, unless the store has its outcome.

mod holdings;
mod jobs;
mod policy;
mod predictor;
mod probe;
mod run;
mod screen;
mod spans;
mod task_sets;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use fgpu_analysis::Played;
use fgpu_core::{BackendError, Infeasible, Memo, Plan, Prediction};

use crate::cell::{Cell, CellName, CoRun, Outcome, Planner, StoppingRule, Work, in_repeat};
use crate::error::Error;
use crate::store::CellStore;
use crate::timeline::Timeline;
use jobs::JobLog;
pub use policy::PolicyHost;
pub use run::Setup;

/// A cell's outcome, or why it has none.
pub type Measured<T = Outcome> = Result<T, BackendError>;

/// Is told which part of a cell is done, by those that can tell.
pub type OnProgress<'a> = &'a (dyn Fn(&CellName, f64) + Sync);

/// All threads of a command measure through one of these.
pub struct Executor<'a> {
    store: Option<&'a CellStore>,
    /// Once it is set, cells fail at their next step.
    stop: &'a AtomicBool,
    on_progress: OnProgress<'a>,
    /// By their cells' digests. Policies ask the same at the same time, and again for each task set.
    predictions: Memo<String, Measured<Prediction>>,
    save_error: OnceLock<Error>,
}

impl<'a> Executor<'a> {
    pub fn new(store: Option<&'a CellStore>, stop: &'a AtomicBool) -> Self {
        Self {
            store,
            stop,
            on_progress: &|_, _| {},
            predictions: Memo::default(),
            save_error: OnceLock::new(),
        }
    }

    pub fn reporting(self, on_progress: OnProgress<'a>) -> Self {
        Self {
            on_progress,
            ..self
        }
    }

    /// Fails once it has been told to stop.
    pub fn check_running(&self) -> Measured<()> {
        check_running(self.stop)
    }

    /// An outcome that cannot be saved stops the command, and this says why.
    pub fn check_saves(&self) -> Result<(), Error> {
        self.save_error.get().cloned().map_or(Ok(()), Err)
    }

    /// The saved outcome, or else a new one, which is saved.
    pub fn outcome(&self, cell: &Cell<'_>) -> Measured {
        let Some(store) = self.store else {
            return self.measure(cell, None);
        };
        if let Some(saved) = store.load(cell) {
            return Ok(saved);
        }
        let mut timeline = store.keeps_timeline(cell).then(|| Timeline::of(cell));
        let outcome = self.measure(cell, timeline.as_mut())?;
        if let Err(error) = store.save(cell, &outcome, timeline.as_ref()) {
            self.stop.store(true, Ordering::Relaxed);
            let error = self.save_error.get_or_init(|| error);
            return Err(BackendError::Failed(error.to_string()));
        }
        Ok(outcome)
    }

    /// The runtime of the first tenant of a cell that takes samples.
    pub fn predict(&self, cell: &Cell<'_>) -> Measured<Prediction> {
        self.predictions.get(cell.digest(), || {
            let outcome = self.outcome(cell)?;
            let prediction = outcome.samples().and_then(|it| Prediction::of(&it.samples));
            Ok(prediction.expect("a measurement has a sample"))
        })
    }

    fn measure(&self, cell: &Cell<'_>, timeline: Option<&mut Timeline>) -> Measured {
        match &cell.work {
            Work::CoRun(co_run) => self.co_run(cell, co_run, timeline),
            Work::TaskSets(work) => task_sets::measure(self, cell, work),
            Work::Probe(kind) => probe::measure(cell, *kind, self.stop).map(Outcome::Timings),
        }
    }

    fn co_run(
        &self,
        cell: &Cell<'_>,
        co_run: &CoRun<'_>,
        timeline: Option<&mut Timeline>,
    ) -> Measured {
        let tenants = &co_run.jobs(cell)?;
        let (plan, host) = match co_run.planner {
            Planner::Fixed(ref plan) => (Plan::clone(plan), None),
            Planner::Policy(policy, predictions) => {
                let mut host = PolicyHost::new(self, cell, co_run, policy, predictions)?;
                match host.first_plan(tenants)? {
                    Ok(plan) => (plan, Some(host)),
                    Err(reason) if cell.device.lacks_colors_for(co_run.mechanism) => {
                        let cause =
                            format!("the probe failed, so the card's colors are unknown: {reason}");
                        return Err(BackendError::Failed(cause));
                    }
                    Err(Infeasible(reason)) => return Ok(Outcome::Jobs(Played::Refused(reason))),
                }
            }
        };
        let setup = Setup {
            backend: &*cell.device.backend,
            mechanism: co_run.mechanism,
            seed: in_repeat(cell.seed, cell.name.repeat),
            tenants,
            plan: &plan,
        };
        match co_run.stopping_rule {
            StoppingRule::Samples(rules) => {
                (setup.sample(rules, timeline, self.stop)).map(Outcome::Samples)
            }
            StoppingRule::Releases { duration, .. } => {
                let on_progress = |part| (self.on_progress)(&cell.name, part);
                let log = JobLog::new(&setup, &co_run.tenants, duration, host, &on_progress);
                let trace = setup.run(log, timeline, self.stop)?;
                Ok(Outcome::Jobs(Played::Ran(trace)))
            }
        }
    }
}

fn check_running(stop: &AtomicBool) -> Measured<()> {
    match stop.load(Ordering::Relaxed) {
        true => Err(BackendError::Failed("interrupted".into())),
        false => Ok(()),
    }
}
