//! The throttle of `docs/internals/rewriting.md`, set as on a card: by running the tenant alone.

use std::collections::HashMap;
use std::sync::Arc;

use fgpu_core::{
    BackendError, Bandwidth, Cycles, DramShare, Grant, Profile, QUEUEING, SECTOR_BYTES, STRETCH,
};

use crate::engine::Clock;
use crate::grid::name;
use crate::job::Job;
use crate::level::{Chip, KernelRun};

/// A card watches the slowest of 32 loads. That waits this many times the mean, if waits are
/// exponential.
const SLOWEST_TO_MEAN: f64 = 4.06;
/// How often a rate is corrected by the time that it gave.
const CORRECTIONS: usize = 2;

/// By step, the bytes a cycle that the tenant's loads and stores may request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Throttle(Arc<[Option<f64>]>);

impl Throttle {
    /// Finds the throttle of `job`. `alone` gives a chip on which a job is the only tenant.
    pub fn calibrate(
        profile: &Profile,
        job: &Job,
        grant: &Grant,
        alone: impl Fn(Job) -> Result<Box<dyn Chip>, BackendError>,
    ) -> Result<Self, BackendError> {
        let groups = alike(job);
        let run = |rates: &[Option<f64>]| {
            let job = Job {
                is_queued: false,
                throttle: Self::of(&groups, rates),
                ..job.clone()
            };
            let runs = warm_job(&mut *alone(job)?)?;
            Ok(Vec::from_iter(groups.iter().map(|it| total(it, &runs))))
        };
        let free: Vec<Total> = run(&[])?;
        let share = share_of(profile, grant);
        let per_cycle = |rate: f64| rate / 1e9 / Clock::of(profile).ghz();
        let latency = profile.l2.latency.0 as f64;
        let first_rate = |free: &Total| {
            let queues = latency + SLOWEST_TO_MEAN * free.slice_wait > QUEUEING * latency;
            let rate = free.bytes / (STRETCH * free.cycles);
            (queues && rate <= per_cycle(share.most())).then_some(rate)
        };
        let mut rates = Vec::from_iter(free.iter().map(first_rate));
        let is_needed = rates.iter().any(Option::is_some);
        for _ in 0..if is_needed { CORRECTIONS } else { 0 } {
            let paced = run(&rates)?;
            for ((rate, paced), free) in rates.iter_mut().zip(paced).zip(&free) {
                *rate = rate.map(|rate| rate * paced.cycles / (STRETCH * free.cycles));
            }
        }
        for rate in rates.iter_mut().flatten() {
            *rate = rate.min(per_cycle(share.ceiling()));
        }
        Ok(Self::of(&groups, &rates))
    }

    fn of(groups: &[Vec<usize>], rates: &[Option<f64>]) -> Self {
        let mut by_step = vec![None; groups.iter().map(Vec::len).sum()];
        for (group, &rate) in groups.iter().zip(rates) {
            group.iter().for_each(|&step| by_step[step] = rate);
        }
        Self(by_step.into())
    }

    pub fn launches(&self) -> u64 {
        self.0.iter().flatten().count() as u64
    }

    /// The bytes a cycle that each SM of `grant` may request in a step. A budget takes the
    /// throttle's place.
    pub fn pace(&self, step: usize, grant: &Grant, clock: Clock) -> Option<f64> {
        let budget = (grant.budget).map(|it| it.as_gb_per_s() / clock.ghz());
        let rate = budget.or_else(|| *self.0.get(step)?)?;
        Some(rate / grant.sm_count as f64)
    }
}

fn share_of(profile: &Profile, grant: &Grant) -> DramShare {
    let sms = profile.gpcs.iter().flatten().map(|&it| f64::from(it));
    DramShare {
        peak: Bandwidth((profile.dram.gb_per_s * 1e9) as u64),
        fraction: match &grant.colors {
            Some(own) => own.len() as f64 / profile.color_sides.len() as f64,
            None => grant.sm_count as f64 / sms.sum::<f64>(),
        },
        is_colored: grant.colors.is_some(),
    }
}

/// The steps of each kernel and shape, which share a rate.
fn alike(job: &Job) -> Vec<Vec<usize>> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (index, step) in job.steps().iter().enumerate() {
        let shape = (name(job.workload.program(), step), job.grid(index));
        let place = *places.entry(shape).or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(index);
    }
    groups
}

/// The kernels of the only tenant's second job.
pub(crate) fn warm_job(chip: &mut dyn Chip) -> Result<Vec<KernelRun>, BackendError> {
    let (mut now, mut runs) = (Cycles(0), Vec::new());
    for _ in 0..2 {
        chip.submit(0, now);
        now = (chip.run_to_job(Cycles(u64::MAX))?).map_or(now, |(_, end)| end);
        runs = chip.kernel_runs(0);
    }
    Ok(runs)
}

/// Some kernels together.
struct Total {
    cycles: f64,
    bytes: f64,
    slice_wait: f64,
}

fn total(steps: &[usize], runs: &[KernelRun]) -> Total {
    let sum = |of: &dyn Fn(&KernelRun) -> f64| steps.iter().map(|&it| of(&runs[it])).sum::<f64>();
    Total {
        cycles: sum(&|run| (run.end - run.start).0.max(1) as f64),
        bytes: sum(&|run| run.sectors * SECTOR_BYTES as f64),
        slice_wait: sum(&|run| run.slice_wait) / steps.len() as f64,
    }
}
