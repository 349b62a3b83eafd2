//! The flow model's loop: it goes to the next change, and solves again for the tenants that it
//! concerns.

use std::collections::VecDeque;
use std::sync::Arc;

use fgpu_core::{BackendError, Causes, Cycles, Grant, Layout, Mechanism, Profile, Seed};

use super::calibration::Descriptions;
use super::description::Kernel;
use super::island::Island;
use super::stream::{Phase, Stream};
use super::topology::islands;
use crate::engine::Clock;
use crate::job::Job;
use crate::level::{Chip, KernelRun};
use crate::time_slicer::TimeSlicer;

pub(crate) struct FlowModel {
    profile: Arc<Profile>,
    layout: Layout,
    mechanism: Mechanism,
    streams: Vec<Stream>,
    islands: Vec<Island>,
    /// What a launch's turn takes in the slowest domain.
    slowest_turn: f64,
    time_slicer: Option<TimeSlicer>,
    /// When hosts see their jobs complete, the earliest first.
    completions: VecDeque<(f64, usize)>,
    now: f64,
}

impl Chip for FlowModel {
    fn submit(&mut self, tenant: usize, at: Cycles) {
        self.streams[tenant].submit(self.now.max(at.0 as f64));
    }

    fn run_to_job(&mut self, until: Cycles) -> Result<Option<(usize, Cycles)>, BackendError> {
        loop {
            let (tenant, phase_end) = earliest(self.streams.iter().map(Stream::phase_end));
            let (island, look) = earliest(self.islands.iter().map(|it| it.next_look));
            let turn = self.time_slicer.as_ref().and_then(TimeSlicer::deadline);
            let turn = turn.map_or(f64::INFINITY, |it| it.0 as f64);
            let seen = self.completions.front().map_or(f64::INFINITY, |it| it.0);
            let next = phase_end.min(turn).min(seen).min(look);
            // Nothing moves between two changes, so results do not depend on when they are asked for.
            if next > until.0 as f64 {
                return Ok(None);
            }
            self.now = self.now.max(next);
            if next == phase_end {
                self.end_phase(tenant);
            } else if next == turn {
                self.slice_time(TimeSlicer::tick);
            } else if next == seen {
                let cycle = Cycles(seen.ceil() as u64).min(until);
                return Ok(self.completions.pop_front().map(|it| (it.1, cycle)));
            } else if self.islands[island].look(&mut self.streams, self.now) {
                self.solve(island);
            }
        }
    }

    fn repartition(&mut self, tenant: usize, grant: &Grant) {
        for island in &mut self.islands {
            island.update_caches(&mut self.streams, self.now);
        }
        self.streams[tenant].grant = grant.clone();
        self.lay_out();
    }

    fn set_yielding(&mut self, tenant: usize, is_yielding: bool, at: Cycles) {
        self.streams[tenant].set_yielding(is_yielding, self.now.max(at.0 as f64));
    }

    fn job(&mut self, tenant: usize) -> (&mut Job, usize) {
        let stream = &mut self.streams[tenant];
        (&mut stream.job, stream.step)
    }

    fn causes(&mut self) -> Vec<Causes> {
        let clock = Clock::of(&self.profile);
        let mut all = Vec::from_iter(self.streams.iter_mut().map(|it| it.tally.take(clock)));
        for island in &self.islands {
            island.count_evictions(&mut self.streams, &mut all);
        }
        all
    }

    fn kernel_runs(&mut self, tenant: usize) -> Vec<KernelRun> {
        std::mem::take(&mut self.streams[tenant].runs)
    }
}

fn earliest(times: impl Iterator<Item = f64>) -> (usize, f64) {
    let earlier = |a: (usize, f64), b: (usize, f64)| if b.1 < a.1 { b } else { a };
    times.enumerate().fold((0, f64::INFINITY), earlier)
}

impl FlowModel {
    pub fn new(
        descriptions: &Descriptions,
        mechanism: Mechanism,
        jobs: impl Iterator<Item = (Job, Seed)>,
        grants: &[Grant],
    ) -> Result<Self, BackendError> {
        let tenants = jobs.map(|(job, seed)| Ok((descriptions.of(&job)?, job, seed)));
        let tenants = tenants.collect::<Result<_, BackendError>>()?;
        Ok(Self::of_kernels(
            &descriptions.profile,
            mechanism,
            tenants,
            grants,
        ))
    }

    pub(super) fn of_kernels(
        profile: &Arc<Profile>,
        mechanism: Mechanism,
        tenants: Vec<(Arc<[Kernel]>, Job, Seed)>,
        grants: &[Grant],
    ) -> Self {
        let time_slicer = || TimeSlicer::new(&profile.host, Clock::of(profile), tenants.len());
        let stream = |(id, (kernels, job, seed)): (usize, _)| {
            Stream::new(profile, id, job, kernels, grants[id].clone(), seed)
        };
        let mut model = Self {
            time_slicer: (!mechanism.uses_mps()).then(time_slicer),
            streams: tenants.into_iter().enumerate().map(stream).collect(),
            islands: Vec::new(),
            slowest_turn: 0.0,
            profile: Arc::clone(profile),
            layout: profile.layout(),
            mechanism,
            completions: VecDeque::new(),
            now: 0.0,
        };
        model.lay_out();
        model
    }

    /// Follows the tenants' grants.
    fn lay_out(&mut self) {
        let Self {
            profile,
            layout,
            streams,
            ..
        } = self;
        let grants = Vec::from_iter(streams.iter().map(|it| &it.grant));
        let earlier = std::mem::take(&mut self.islands);
        for (index, tenants) in islands(profile, layout, &grants).into_iter().enumerate() {
            tenants
                .iter()
                .for_each(|&tenant| streams[tenant].island = index);
            let are_apart = self.mechanism.keeps_sms_apart();
            (self.islands).push(Island::new(
                profile, layout, are_apart, tenants, streams, &earlier,
            ));
        }
        (0..self.islands.len()).for_each(|island| self.solve(island));
    }

    fn end_phase(&mut self, tenant: usize) {
        let (now, stream) = (self.now, &mut self.streams[tenant]);
        let island = stream.island;
        stream.finish_phase(now);
        match stream.phase {
            Phase::Delay(_) => {
                stream.begin_reads(now);
                self.time_reads(tenant);
            }
            Phase::Reads => stream.begin_waits(),
            Phase::Waits => {
                self.islands[island].begin_kernel(&mut self.streams, tenant, now);
                // Only a kernel with priority takes room from others as it begins.
                if self.streams[tenant].grant.has_priority {
                    self.solve(island);
                }
                self.slice_time(|time_slicer, now| time_slicer.set_work(tenant, true, now));
            }
            Phase::Head | Phase::Blocks | Phase::Straggler => {
                if !stream.begin_next_stage() {
                    self.end_kernel(tenant);
                }
                self.solve(island);
            }
            Phase::Idle | Phase::Stopped => unreachable!("it has no end"),
        }
    }

    fn end_kernel(&mut self, tenant: usize) {
        self.islands[self.streams[tenant].island].update_caches(&mut self.streams, self.now);
        let stream = &mut self.streams[tenant];
        if stream.end_kernel(self.now) {
            let seen = self.now + stream.job.host.completion.0 as f64;
            self.completions.push_back((seen, tenant));
        }
        if stream.phase == Phase::Idle {
            self.slice_time(|time_slicer, now| time_slicer.set_work(tenant, false, now));
        }
    }

    /// Under time slicing, applies `change` and pauses all tenants but the one whose turn it is.
    fn slice_time(&mut self, change: impl FnOnce(&mut TimeSlicer, Cycles)) {
        let Some(time_slicer) = &mut self.time_slicer else {
            return;
        };
        change(time_slicer, Cycles(self.now as u64));
        let running = time_slicer.running();
        let mut streams = self.streams.iter().enumerate();
        if streams.all(|(tenant, it)| it.is_paused == (running != Some(tenant))) {
            return;
        }
        // Tenants that take turns all share one island.
        self.islands[0].update_caches(&mut self.streams, self.now);
        for (tenant, stream) in self.streams.iter_mut().enumerate() {
            stream.is_paused = running != Some(tenant);
        }
        self.solve(0);
    }

    fn solve(&mut self, island: usize) {
        self.islands[island].solve(&mut self.streams, self.now);
        let domains = self.islands.iter().flat_map(|it| &it.launch_waits);
        let slowest = domains.fold(0.0, |most, it| it.turn.max(most));
        let has_changed = std::mem::replace(&mut self.slowest_turn, slowest) != slowest;
        for tenant in 0..self.streams.len() {
            if has_changed {
                self.streams[tenant].set_wait_cycles(slowest, self.now);
            }
            if self.streams[tenant].phase == Phase::Reads {
                self.time_reads(tenant);
            }
        }
    }

    /// Sets how long a launch's read takes with the present queues. Its line may have any color.
    fn time_reads(&mut self, tenant: usize) {
        let stream = &mut self.streams[tenant];
        stream.catch_up(self.now);
        if stream.reads.left > 0.0 {
            let sm = stream.grant.sms.iter().find_map(|it| it.iter().next());
            let (side, read_at) = (
                self.layout.sm_sides[sm.unwrap_or(0)],
                stream.commands_read_at(),
            );
            let delays = self.islands.iter().map(|it| it.read_delay(side, read_at));
            stream.reads.cycles = self.profile.l2.latency.0 as f64 + delays.sum::<f64>();
        }
    }
}
