//! Turns what a run's tenants did into samples.

use std::collections::VecDeque;

use fgpu_analysis::{Estimate, Measurement, NeighborWork};
use fgpu_core::{
    Causes, ClockReading, Granted, Interval, Mechanism, Nanos, Observed, OutputCheck,
    TenantActivity,
};

use super::Rules;
use super::causes::CauseTally;

/// Samples cover an interferer's phases once they span this much of its job. A whole job would
/// cost a further sample whenever two equal tenants differ by a hair.
const PHASE_COVERAGE: f64 = 0.9;

/// Follows the measured tenant, which is the first, and its interferers.
pub struct Sampler {
    rules: Rules,
    min_span: Nanos,
    completed: usize,
    /// Jobs past the warm-up whose end some interferer's report has yet to reach.
    undecided: VecDeque<Interval>,
    samples: Vec<Nanos>,
    /// From the first sample's start to the last one's end.
    window: Option<Interval>,
    /// The span at which to see how precise the mean is, until it is precise enough.
    next_look: Option<Nanos>,
    discarded: usize,
    neighbors: Vec<Neighbor>,
    clock: Option<ClockReading>,
    foreign_process: Option<bool>,
    retries: u64,
    causes: CauseTally,
}

impl Sampler {
    pub fn new(rules: Rules, mechanism: Mechanism, tenants: usize) -> Self {
        let mut min_span = rules.time;
        if !mechanism.uses_mps() && tenants > 1 {
            min_span = min_span.max((0..tenants).map(|_| rules.time_slice_time).sum());
        }
        Self {
            rules,
            min_span,
            completed: 0,
            undecided: VecDeque::new(),
            samples: Vec::new(),
            window: None,
            next_look: Some(Nanos(0)),
            discarded: 0,
            neighbors: vec![Neighbor::default(); tenants - 1],
            clock: None,
            foreign_process: None,
            retries: 0,
            causes: CauseTally::default(),
        }
    }

    /// For neighbors that run one job at a time, whose gaps are part of what is measured.
    pub fn allow_gaps(&mut self) {
        self.neighbors.iter_mut().for_each(|it| it.has_gaps = true);
    }

    pub fn observe(&mut self, observed: Observed) {
        self.retries += observed.tenants.iter().map(|it| it.retries).sum::<u64>();
        let mut tenants = observed.tenants.into_iter();
        for job in tenants.next().unwrap_or_default().jobs {
            self.completed += 1;
            if self.completed > self.rules.warmup_jobs && job.start >= self.rules.warmup_time {
                self.undecided.push_back(job);
            }
        }
        for (neighbor, activity) in self.neighbors.iter_mut().zip(tenants) {
            neighbor.observe(activity);
        }
        self.decide();
        if let Some(window) = self.window {
            self.neighbors
                .iter_mut()
                .for_each(|n| n.count_jobs_from(window.start));
            self.clock = ClockReading::worse(self.clock, observed.clock);
        }
        // It is looked for so rarely that a short cell may have only the warm-up's answer.
        self.foreign_process = self.foreign_process.max(observed.foreign_process);
        if self.has_the_least() && self.next_look.is_some_and(|look| self.span() >= look) {
            self.next_look = self.look();
        }
    }

    /// When to look again. Each look may stop on an interval that is narrow by luck, so they are few.
    fn look(&self) -> Option<Nanos> {
        let (wanted, span) = (self.rules.precision?, self.span());
        let is_precise = || {
            let reach = Estimate::of_runtimes(&self.samples).precision();
            reach.is_some_and(|reach| 100.0 * reach <= wanted.percent)
        };
        (span < wanted.time && !is_precise()).then(|| (span + span).min(wanted.time))
    }

    /// Adds what the measured tenant met in the step just observed, which lasted `until`.
    pub fn explain(&mut self, until: Nanos, causes: Causes) {
        let start = self.window.map(|window| window.start);
        self.causes.observe(until, causes, start);
    }

    fn decide(&mut self) {
        let is_known =
            |job: &mut Interval| self.neighbors.iter().all(|n| n.known_until() >= job.end);
        while let Some(job) = self.undecided.pop_front_if(is_known) {
            if self.neighbors.iter().all(|n| n.was_busy_throughout(job)) {
                self.samples.push(job.duration());
                self.window.get_or_insert(job).end = job.end;
            } else {
                self.discarded += 1;
            }
        }
    }

    fn span(&self) -> Nanos {
        self.window.map_or(Nanos(0), Interval::duration)
    }

    /// Whether every rule is met.
    pub fn has_enough(&self) -> bool {
        self.next_look.is_none() && self.has_the_least()
    }

    /// Whether every rule but that of precision is met.
    pub fn has_the_least(&self) -> bool {
        let is_covered = |neighbor: &Neighbor| {
            neighbor.work.jobs > 0
                && self.span().as_micros() >= PHASE_COVERAGE * neighbor.work.mean_us()
        };
        self.samples.len() >= self.rules.samples
            && self.span() >= self.min_span
            && self.neighbors.iter().all(is_covered)
    }

    /// Why there is not enough yet.
    pub fn shortfall(&self) -> String {
        let (got, wanted) = (self.samples.len(), self.rules.samples);
        let unproven = self.discarded + self.undecided.len();
        if got < wanted && got + unproven >= wanted {
            format!(
                "{got} of {wanted} samples, since an interferer was not proven to run throughout \
                 {unproven} more jobs"
            )
        } else if got < wanted {
            let completed = self.completed;
            format!("{got} of {wanted} samples, since only {completed} jobs completed")
        } else if self.span() < self.min_span {
            format!("samples that span {} of {}", self.span(), self.min_span)
        } else {
            "samples that do not span a whole job of each interferer".into()
        }
    }

    pub fn into_measurement(self, granted: Granted, outputs: OutputCheck) -> Measurement {
        let span = self.span();
        Measurement {
            samples: self.samples,
            discarded: self.discarded,
            neighbors: self.neighbors.iter().map(|it| it.work_over(span)).collect(),
            granted,
            outputs,
            clock: self.clock,
            foreign_process: self.foreign_process,
            retries: self.retries,
            causes: self.causes.total(),
            repeat_starts: Vec::new(),
        }
    }
}

#[derive(Clone, Default)]
struct Neighbor {
    has_gaps: bool,
    /// Unbroken stretches, in the order of time.
    busy: Vec<Interval>,
    uncounted: Vec<Interval>,
    work: NeighborWork,
}

impl Neighbor {
    fn observe(&mut self, activity: TenantActivity) {
        let last = activity.jobs.last().filter(|_| self.has_gaps);
        let so_far = last.map(|job| Interval {
            start: Nanos(0),
            end: job.end,
        });
        for next in activity.busy.into_iter().chain(so_far) {
            match self.busy.last_mut() {
                Some(last) if next.start <= last.end => last.end = last.end.max(next.end),
                _ => self.busy.push(next),
            }
        }
        self.uncounted.extend(activity.jobs);
    }

    fn known_until(&self) -> Nanos {
        self.busy.last().map_or(Nanos(0), |last| last.end)
    }

    fn was_busy_throughout(&self, job: Interval) -> bool {
        let first_to_reach = self.busy.partition_point(|busy| busy.end < job.end);
        self.busy
            .get(first_to_reach)
            .is_some_and(|busy| busy.covers(job))
    }

    /// The jobs cut off at either end of `span` may hold whole waits for a turn. With them it did
    /// at most two more jobs in that time, which bounds its rate.
    fn work_over(&self, span: Nanos) -> NeighborWork {
        let NeighborWork { jobs, time } = self.work;
        let least = span.0 as f64 * jobs as f64 / (jobs + 2) as f64;
        NeighborWork {
            jobs,
            time: time.max(Nanos(least as u64)),
        }
    }

    /// Counts the jobs that lie mostly after `start`, so that a long one is not waited for twice.
    fn count_jobs_from(&mut self, start: Nanos) {
        for job in self.uncounted.drain(..) {
            if job.start.0.midpoint(job.end.0) >= start.0 {
                self.work.jobs += 1;
                self.work.time += job.duration();
            }
        }
    }
}
