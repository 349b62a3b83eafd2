//! The queues of latency-critical tenants, replayed from a few predicted runtimes. That takes
//! milliseconds, where a simulation of the same jobs takes seconds.

use fgpu_core::percentile::rank;
use fgpu_core::{Nanos, Urgency};

/// The most checkpoints of a job that a replay follows.
const MOST_STRETCHES: u64 = 8;

/// A job's time, by which other queues have a job running.
#[derive(Clone, Debug)]
pub struct Runtime {
    /// With none.
    pub sole: Nanos,
    /// With each alone, in their order.
    pub paired: Vec<Nanos>,
    /// With all.
    pub crowded: Nanos,
}

/// By which fractions jobs take longer than predicted, with the GPU to themselves and with neighbors.
#[derive(Clone, Copy, Debug, Default)]
pub struct Excess {
    pub alone: f64,
    pub beside: f64,
}

/// How fast a tenant's jobs are served in one plan.
#[derive(Clone, Debug)]
pub struct Service {
    /// While the best-effort tenants are busy.
    pub runtime: Runtime,
    pub yielding: Option<Yielding>,
}

/// What changes for a job that becomes urgent.
#[derive(Clone, Debug)]
pub struct Yielding {
    pub urgency: Urgency,
    /// The time between its own checkpoints, and between those of best-effort tenants.
    pub interval: Nanos,
    pub reaction: Nanos,
    /// While best-effort tenants stand still, on its own SMs and on all.
    pub quiet: Runtime,
    pub widened: Runtime,
}

/// What best-effort tenants ran beside, in parts of the time. They stood still for the rest. The time
/// beside some of the queues is divided between `sole` and `crowded`.
#[derive(Debug)]
pub struct Company {
    pub none: f64,
    /// By queue.
    pub sole: Vec<f64>,
    pub crowded: f64,
}

/// The response times of a tenant's jobs.
#[derive(Debug, Default)]
pub struct Responses(Vec<Nanos>);

pub struct Queue<'a> {
    service: Service,
    /// Those of the jobs that have not ended.
    releases: &'a [Nanos],
    running: Option<Job>,
    pub responses: Responses,
}

struct Job {
    /// The stretches between checkpoints that it has yet to run.
    left: f64,
    is_widened: bool,
    /// When it becomes urgent, unless it reaches a checkpoint first.
    urgent_at: Nanos,
}

impl Runtime {
    /// The same whatever else runs.
    pub fn fixed(time: Nanos) -> Self {
        Self {
            sole: time,
            paired: Vec::new(),
            crowded: time,
        }
    }

    /// In nanoseconds, given which of the other queues run. Their delays add up, and with each one
    /// past the first it comes nearer to the time with all.
    fn beside(&self, running: impl Iterator<Item = bool>) -> f64 {
        let sole = self.sole.0 as f64;
        let delays = self.paired.iter().map(|it| it.0 as f64 - sole);
        let (mut count, mut sum, mut worst) = (0_usize, 0.0, f64::MIN);
        for (delay, _) in delays.clone().zip(running).filter(|it| it.1) {
            (count, sum, worst) = (count + 1, sum + delay, worst.max(delay));
        }
        if count < 2 {
            return sole + sum;
        }
        let correction = self.crowded.0 as f64 - sole - delays.sum::<f64>();
        let nearness = (count - 1) as f64 / (self.paired.len() - 1) as f64;
        sole + worst.max(sum + nearness * correction)
    }

    fn longer_by(&self, sole: f64, beside: f64) -> Self {
        let longer = |time: Nanos, by: f64| Nanos((time.0 as f64 * (1.0 + by)).round() as u64);
        Self {
            sole: longer(self.sole, sole),
            paired: self.paired.iter().map(|&it| longer(it, beside)).collect(),
            crowded: longer(self.crowded, beside),
        }
    }
}

impl Service {
    /// The same, if jobs take longer than predicted. The plan does not know that.
    pub fn with(&self, Excess { alone, beside }: Excess) -> Self {
        Self {
            runtime: self.runtime.longer_by(beside, beside),
            yielding: self.yielding.as_ref().map(|it| Yielding {
                quiet: it.quiet.longer_by(alone, beside),
                widened: it.widened.longer_by(alone, beside),
                ..*it
            }),
        }
    }

    pub fn shortest_runtime(&self) -> Nanos {
        let relaxed = self.runtime.sole;
        (self.yielding.as_ref()).map_or(relaxed, |it| it.widened.sole.min(relaxed))
    }

    fn stretches(&self) -> f64 {
        let count = |it: &Yielding| it.quiet.sole.0.div_ceil(it.interval.0.max(1));
        (self.yielding.as_ref().map_or(1, count)).clamp(1, MOST_STRETCHES) as f64
    }
}

impl<'a> Queue<'a> {
    pub fn new(service: Service, releases: &'a [Nanos]) -> Self {
        Self {
            service,
            releases,
            running: None,
            responses: Responses(Vec::with_capacity(releases.len())),
        }
    }

    fn urgent_at(&self, stretches_left: f64) -> Nanos {
        let left = stretches_left / self.service.stretches();
        let begins = |it: &Yielding| it.urgency.begins(self.releases, left, it.reaction);
        (self.service.yielding.as_ref()).map_or(Nanos(u64::MAX), begins)
    }

    fn start_if_due(&mut self, now: Nanos) {
        if self.running.is_none() && self.releases.first().is_some_and(|&it| it <= now) {
            let left = self.service.stretches();
            let urgent_at = self.urgent_at(left);
            self.running = Some(Job {
                left,
                is_widened: urgent_at <= now,
                urgent_at,
            });
        }
    }

    /// When best-effort tenants stop for its job. On average they are halfway to a checkpoint.
    fn stops_others_at(&self) -> Option<Nanos> {
        let (job, yielding) = self.running.as_ref().zip(self.service.yielding.as_ref())?;
        let reaction = if job.is_widened {
            0
        } else {
            yielding.reaction.0 / 2
        };
        Some(job.urgent_at + Nanos(reaction))
    }

    /// The nanoseconds that a stretch of its job takes.
    fn pace(&self, is_quiet: bool, others: impl Iterator<Item = bool>) -> f64 {
        let runtime = match self.service.yielding.as_ref().zip(self.running.as_ref()) {
            Some((yielding, job)) if job.is_widened => &yielding.widened,
            Some((yielding, _)) if is_quiet => &yielding.quiet,
            _ => &self.service.runtime,
        };
        runtime.beside(others) / self.service.stretches()
    }

    /// When its job next reaches a checkpoint or its end at this `pace`, or else when one is released.
    fn next_event(&self, now: Nanos, pace: f64) -> Option<Nanos> {
        let Some(job) = &self.running else {
            return self.releases.first().copied();
        };
        let rest = job.left - (job.left.ceil() - 1.0);
        Some(now + Nanos((rest * pace).round() as u64))
    }

    fn advance(&mut self, now: Nanos, until: Nanos, pace: f64) {
        let is_at_event = self.next_event(now, pace) == Some(until);
        let Some(mut job) = self.running.take() else {
            return;
        };
        job.left = match is_at_event {
            true => job.left.ceil() - 1.0,
            false => job.left - (until - now).0 as f64 / pace,
        };
        if job.left == 0.0 {
            self.responses.0.push(until - self.releases[0]);
            self.releases = &self.releases[1..];
            return;
        }
        if is_at_event && job.urgent_at >= until {
            job.urgent_at = self.urgent_at(job.left).max(until);
        }
        self.running = Some(job);
    }
}

/// Serves all jobs of the `queues`, which run at once.
pub fn replay(queues: &mut [Queue<'_>]) -> Company {
    let first = queues.iter().filter_map(|it| it.releases.first()).min();
    let start = first.copied().unwrap_or_default();
    let (mut now, others) = (start, queues.len().saturating_sub(1).max(1));
    let (mut none, mut sole, mut crowded) = (0.0, vec![0.0; queues.len()], 0.0);
    let mut paces = vec![0.0; queues.len()];
    loop {
        queues.iter_mut().for_each(|it| it.start_if_due(now));
        let running = queues.iter().filter(|it| it.running.is_some()).count();
        let crowd = running.saturating_sub(1) as f64 / others as f64;
        let stop = queues.iter().filter_map(Queue::stops_others_at).min();
        let is_quiet = stop.is_some_and(|it| it <= now);
        for (own, pace) in paces.iter_mut().enumerate() {
            let others = queues[..own].iter().chain(&queues[own + 1..]);
            *pace = queues[own].pace(is_quiet, others.map(|it| it.running.is_some()));
        }
        let events = (queues.iter().zip(&paces)).filter_map(|(it, &pace)| it.next_event(now, pace));
        let Some(until) = events.chain(stop.filter(|_| !is_quiet)).min() else {
            break;
        };
        let time = if is_quiet {
            0.0
        } else {
            (until - now).0 as f64
        };
        none += if running == 0 { time } else { 0.0 };
        crowded += time * crowd;
        for ((queue, sole), &pace) in queues.iter_mut().zip(&mut sole).zip(&paces) {
            if queue.running.is_some() {
                *sole += time * (1.0 - crowd) / running as f64;
            }
            queue.advance(now, until, pace);
        }
        now = until;
    }
    let span = (now - start).0.max(1) as f64;
    Company {
        none: none / span,
        sole: sole.iter().map(|it| it / span).collect(),
        crowded: crowded / span,
    }
}

impl Responses {
    /// The one at this percentile.
    pub fn tail(&mut self, percentile: f64) -> Nanos {
        let place = rank(self.0.len(), percentile) - 1;
        match self.0.is_empty() {
            true => Nanos(0),
            false => *self.0.select_nth_unstable(place).1,
        }
    }

    /// The fraction of them that are longer than `deadline`.
    pub fn missed(&self, deadline: Nanos) -> f64 {
        let late = self.0.iter().filter(|&&it| it > deadline);
        late.count() as f64 / self.0.len().max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use fgpu_core::{Interval, Seed};

    use super::*;
    use crate::manifest::Pattern;

    fn micros(sole: u64, crowded: u64) -> Runtime {
        let [sole, crowded] = [sole, crowded].map(Nanos::micros);
        let paired = vec![crowded];
        Runtime {
            sole,
            paired,
            crowded,
        }
    }

    fn plain(runtime: Runtime) -> Service {
        Service {
            runtime,
            yielding: None,
        }
    }

    #[test]
    fn poisson_arrivals_wait_as_in_an_m_d_1_queue() {
        let pattern = Pattern::Poisson {
            mean_gap_ns: Nanos::millis(2),
            bursts: None,
        };
        let present = Interval {
            start: Nanos(0),
            end: Nanos::millis(200_000),
        };
        let releases = pattern.releases(present, Seed(1)).unwrap();
        let mut queues = [Queue::new(plain(micros(1000, 1000)), &releases)];
        let company = replay(&mut queues);
        // Pollaczek and Khinchine: the mean wait is ρ ÷ 2(1 − ρ) runtimes.
        let total: f64 = queues[0].responses.0.iter().map(|it| it.as_micros()).sum();
        let mean = total / releases.len() as f64;
        assert!((mean - 1500.0).abs() < 15.0, "{mean}");
        assert!((company.sole[0] - 0.5).abs() < 0.01);
    }

    #[test]
    fn an_urgent_job_ends_at_the_quiet_pace_and_those_behind_it_are_widened() {
        let [runtime, quiet, widened] = [4000, 1000, 500].map(|it| micros(it, it));
        let yielding = Some(Yielding {
            urgency: Urgency::new(Nanos::millis(3), quiet.sole, widened.sole),
            interval: quiet.sole,
            reaction: quiet.sole,
            quiet,
            widened,
        });
        let service = Service { runtime, yielding };
        let responses = |jobs| {
            let releases = vec![Nanos(0); jobs];
            let mut queues = [Queue::new(service.clone(), &releases)];
            replay(&mut queues);
            queues[0].responses.0.clone()
        };
        // It is urgent at 1 ms, has done 3/8 of its work at 1.5 ms, and needs 625 µs more.
        assert_eq!(responses(1), [Nanos::micros(2125)]);
        assert_eq!(responses(4), [500, 1000, 1500, 2000].map(Nanos::micros));
    }

    #[test]
    fn idle_queues_do_not_dilute_a_busy_one() {
        let runtime = Runtime {
            sole: Nanos(100),
            paired: [400, 110, 120].map(Nanos).into(),
            crowded: Nanos(450),
        };
        let beside = |running: [u8; 3]| runtime.beside(running.into_iter().map(|it| it == 1));
        let sets = [[0, 0, 0], [1, 0, 0], [0, 1, 1], [1, 1, 1]];
        assert_eq!(sets.map(beside), [100.0, 400.0, 140.0, 450.0]);
    }

    #[test]
    fn jobs_slow_each_other_only_while_they_overlap() {
        let (early, late) = ([Nanos(0)], [50, 900].map(Nanos::micros));
        let mut queues = [&early[..], &late].map(|it| Queue::new(plain(micros(100, 200)), it));
        let company = replay(&mut queues);
        assert_eq!(queues[0].responses.0, [Nanos::micros(150)]);
        assert_eq!(queues[1].responses.0, [150, 100].map(Nanos::micros));
        assert_eq!((company.none, company.crowded), (0.7, 0.1));
        assert_eq!(company.sole, [0.05, 0.15]);
    }
}
