//! The one loop that times jobs, on either backend: apply a plan, advance, observe, repeat.

use std::sync::atomic::AtomicBool;

use fgpu_analysis::Measurement;
use fgpu_core::{
    Arrivals, Backend, BackendError, BackendKind, Causes, Granted, Interval, Mechanism, Nanos,
    Observed, OutputCheck, Plan, Seed, TenantSpec,
};

use super::{Measured, check_running};
use crate::sampling::{Rules, Sampler};
use crate::timeline::Timeline;

/// Tenants in their first plan.
pub struct Setup<'a> {
    pub backend: &'a dyn Backend,
    pub mechanism: Mechanism,
    pub seed: Seed,
    pub tenants: &'a [TenantSpec],
    pub plan: &'a Plan,
}

/// Keeps what a run's tenants do, and decides how the run goes on.
pub trait Monitor {
    type Output;

    fn next_step(&mut self, now: Nanos) -> Measured<Step>;

    /// Takes in what happened in `step`, and what each tenant's requests met if that is known.
    fn observe(&mut self, step: Interval, observed: Observed, causes: Vec<Causes>) -> Measured<()>;

    fn finish(self, granted: Granted, outputs: OutputCheck) -> Self::Output;
}

pub enum Step {
    AdvanceTo(Nanos),
    /// It lasts until the plan holds.
    ChangeTo(Plan),
    Stop,
}

impl Setup<'_> {
    pub fn run<M: Monitor>(
        &self,
        mut monitor: M,
        mut timeline: Option<&mut Timeline>,
        stop: &AtomicBool,
    ) -> Measured<M::Output> {
        let mut run = self.backend.open(self.mechanism, self.seed)?;
        let granted = run.apply(self.tenants, self.plan)?;
        let mut now = Nanos(0);
        loop {
            let until = match monitor.next_step(now)? {
                Step::AdvanceTo(until) => until,
                Step::ChangeTo(plan) => run.change(&plan).map(|()| now)?,
                Step::Stop => return Ok(monitor.finish(granted, run.finish()?)),
            };
            check_running(stop)?;
            let observed = run.advance(until)?;
            let causes = run.explain().unwrap_or_default();
            let step = Interval {
                start: now,
                end: observed.now.max(until),
            };
            if let Some(timeline) = &mut timeline {
                timeline.observe(step, &observed, &causes);
            }
            monitor.observe(step, observed, causes)?;
            now = step.end;
        }
    }

    /// Runs until the first tenant has given the samples that `rules` ask for.
    pub fn sample(
        &self,
        rules: Rules,
        timeline: Option<&mut Timeline>,
        stop: &AtomicBool,
    ) -> Measured<Measurement> {
        let mut sampler = Sampler::new(rules, self.mechanism, self.tenants.len());
        if !(self.tenants.iter()).any(|it| matches!(it.arrivals, Arrivals::Saturating)) {
            sampler.allow_gaps();
        }
        let monitor = Sampling {
            sampler,
            rules,
            backend: self.backend.kind(),
            stepped: Nanos(0),
        };
        self.run(monitor, timeline, stop)
    }
}

struct Sampling {
    sampler: Sampler,
    rules: Rules,
    backend: BackendKind,
    /// The steps so far, all together.
    stepped: Nanos,
}

impl Monitor for Sampling {
    type Output = Measurement;

    fn next_step(&mut self, now: Nanos) -> Measured<Step> {
        let Rules { step, limit, .. } = self.rules;
        // Time that the flow model skips beyond a step costs nothing.
        let is_over = match self.backend {
            BackendKind::Sim => self.stepped >= limit,
            BackendKind::Cuda => now >= limit,
        };
        if self.sampler.has_enough() || (is_over && self.sampler.has_the_least()) {
            Ok(Step::Stop)
        } else if is_over {
            Err(BackendError::Failed(format!(
                "within the `limit` of {limit} in [sampling.{}] it got {}",
                self.backend,
                self.sampler.shortfall()
            )))
        } else {
            self.stepped += step;
            Ok(Step::AdvanceTo(now + step))
        }
    }

    fn observe(&mut self, step: Interval, observed: Observed, causes: Vec<Causes>) -> Measured<()> {
        self.sampler.observe(observed);
        if let Some(own) = causes.into_iter().next() {
            self.sampler.explain(step.end, own);
        }
        Ok(())
    }

    fn finish(self, granted: Granted, outputs: OutputCheck) -> Measurement {
        self.sampler.into_measurement(granted, outputs)
    }
}
