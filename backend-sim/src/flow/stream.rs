//! A tenant of the flow model: its way from one launch to the next, between the solutions.

use std::collections::VecDeque;
use std::sync::Arc;

use fgpu_core::{Cycles, Grant, Profile, Seed};

use super::demand::Demand;
use super::description::Kernel;
use super::network::Pace;
use super::placement::{Room, Stage};
use super::residency::Progress;
use super::tally::Tally;
use super::timing::{Flow, Latencies, tlb_latency};
use crate::engine::Clock;
use crate::host::{COMMAND_LINES, LaunchPath};
use crate::job::Job;
use crate::level::KernelRun;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Idle,
    /// It has stopped at a checkpoint.
    Stopped,
    /// The launch's delay lasts until then.
    Delay(f64),
    Reads,
    Waits,
    /// The kernel's first blocks have been launched, and no load of theirs has returned.
    Head,
    Blocks,
    /// All blocks but one have ended.
    Straggler,
}

/// Something that runs out at a steady rate.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Countdown {
    pub left: f64,
    /// The cycles that one unit takes.
    pub cycles: f64,
}

impl Countdown {
    fn remaining(&self) -> f64 {
        self.left * self.cycles
    }

    fn pass(&mut self, cycles: f64) {
        self.left = match cycles < self.remaining() {
            true => self.left - cycles / self.cycles,
            false => 0.0,
        };
    }
}

/// Over the work of a kernel.
#[derive(Clone, Copy, Default)]
struct Means {
    slice_wait: f64,
    wait_misses: f64,
    wait_crosses: f64,
}

pub(super) struct Stream {
    id: usize,
    /// Its island, and its place among that one's tenants.
    pub island: usize,
    pub place: usize,
    pub job: Job,
    pub grant: Grant,
    kernels: Arc<[Kernel]>,
    clock: Clock,
    /// What a miss of the TLB adds to a miss of the L2.
    tlb: f64,
    seed: Seed,
    submitted: u64,
    pub step: usize,
    pub phase: Phase,
    /// Another tenant has the time slice.
    pub is_paused: bool,
    /// Whether it is to stop at its next checkpoint.
    is_yielding: bool,
    /// The time at which the countdowns stand. It must be the present before any rate changes.
    counted_to: f64,
    path: LaunchPath,
    /// When its latest launches read their commands, as far back as it reads different lines.
    read_at: VecDeque<f64>,
    pub reads: Countdown,
    waits: Countdown,
    head: Countdown,
    straggler: Countdown,
    pub stage: Stage,
    /// The blocks of the stage that are left.
    blocks: Countdown,
    /// What the kernel spent in its head, with the latency of its first blocks in full.
    head_cycles: f64,
    pub demand: Demand,
    pub pace: Pace,
    /// Whether that is the pace of its present stage.
    pub has_pace: bool,
    /// The part of the kernel that the L2 has yet to be told of.
    pub new_work: f64,
    pub started_at: f64,
    so_far: Means,
    pub runs: Vec<KernelRun>,
    pub tally: Tally,
}

impl Stream {
    pub fn new(
        profile: &Profile,
        id: usize,
        job: Job,
        kernels: Arc<[Kernel]>,
        grant: Grant,
        seed: Seed,
    ) -> Self {
        Self {
            id,
            island: 0,
            place: 0,
            step: job.first_step(id),
            path: job.host.queued,
            tlb: tlb_latency(profile, &grant, job.workload.program().footprint()),
            clock: Clock::of(profile),
            job,
            grant,
            kernels,
            seed,
            submitted: 0,
            phase: Phase::Idle,
            is_paused: false,
            is_yielding: false,
            counted_to: 0.0,
            read_at: VecDeque::new(),
            reads: Countdown::default(),
            waits: Countdown::default(),
            head: Countdown::default(),
            straggler: Countdown::default(),
            stage: Stage::default(),
            blocks: Countdown::default(),
            head_cycles: 0.0,
            demand: Demand::default(),
            pace: Pace::default(),
            has_pace: false,
            new_work: 0.0,
            started_at: 0.0,
            so_far: Means::default(),
            runs: Vec::new(),
            tally: Tally::default(),
        }
    }

    pub fn kernel(&self) -> &Kernel {
        &self.kernels[self.step]
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Whether its kernel has blocks on SMs, or waits for room there.
    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Head | Phase::Blocks | Phase::Straggler) && !self.is_paused
    }

    /// Whether its kernel's pace depends on the memory system.
    pub fn is_moving(&self) -> bool {
        self.is_running() && self.phase != Phase::Head && self.stage.blocks > 0.0
    }

    /// Whether it also fills the L2. A straggler's requests have been counted with the others.
    pub fn is_flowing(&self) -> bool {
        self.is_moving() && self.phase == Phase::Blocks
    }

    pub fn flow(&self) -> Flow<'_> {
        Flow {
            tenant: self.place,
            kernel: self.kernel(),
            demand: &self.demand,
            stage: &self.stage,
            block_latency: self.job.host.block_latency.0 as f64,
            head: self.head_cycles,
            opens_row: self.demand.opens_row,
            tlb: self.tlb,
            pace: self.job.throttle.pace(self.step, &self.grant, self.clock),
            crowding: 1.0,
            shares_ports: false,
        }
    }

    /// `key` with all that decides its [`Self::flow`], rounded to about a percent.
    pub fn add_to(&self, key: Seed) -> Seed {
        let rounded = |value: f64| value.to_bits() >> (f64::MANTISSA_DIGITS - 7);
        let (
            Stage {
                blocks,
                waves,
                sms,
                blocks_per_sm,
                ..
            },
            demand,
        ) = (self.stage, &self.demand);
        let flags = 2 * u64::from(self.stage.is_first) + u64::from(self.stage.is_last);
        // Few misses matter more than a few more among many.
        let requests = self.kernel().traffic.requests().max(1.0);
        let misses = [demand.misses.reads, demand.misses.writes, demand.copies];
        let misses = misses.iter().fold(0, |all, it| {
            all << 8 | (32.0 * (it / requests).sqrt()).round() as u64
        });
        let words = [
            (self.kernel().kind as u64) << 32 | misses << 8 | (self.id as u64) << 2 | flags,
            rounded(blocks) << 20 | rounded(waves),
            rounded(sms) << 20 | rounded(blocks_per_sm),
        ];
        words.into_iter().fold(key, |key, word| Seed(key.at(word)))
    }

    pub fn progress(&self) -> Progress<'_> {
        (self.new_work > 0.0).then(|| (&self.kernel().misses, self.new_work))
    }

    /// The blocks of the kernel that have yet to end.
    pub fn blocks_left(&self) -> f64 {
        self.blocks.left + self.stage.later
    }

    /// Has its blocks that are not placed yet use `room`.
    pub fn take_room(&mut self, room: Room, now: f64) {
        if !self.stage.is_last && room != self.stage.room {
            self.catch_up(now);
            self.enter(Stage::new(self.kernel(), self.blocks_left(), room));
        }
    }

    fn enter(&mut self, stage: Stage) {
        if stage.is_last && self.counted_to > self.started_at {
            self.waits.left += f64::from(self.job.host.queued.waits_after_placement);
        }
        (self.stage, self.blocks.left, self.has_pace) = (stage, stage.blocks, false);
    }

    pub fn set_pace(&mut self, pace: Pace, idle: &Latencies) {
        (self.pace, self.has_pace) = (pace, true);
        self.blocks.cycles = (pace.rate * self.kernel().blocks).recip();
        if let Some(straggler) = &self.kernel().straggler {
            self.straggler.cycles = self.flow().straggler_cycles(straggler, idle, &pace.waits);
        }
    }

    pub fn set_wait_cycles(&mut self, cycles: f64, now: f64) {
        if self.waits.left > 0.0 {
            self.catch_up(now);
        }
        self.waits.cycles = cycles;
    }

    /// When the lines that its launch reads were read last, if ever.
    pub fn commands_read_at(&self) -> Option<f64> {
        let launches = COMMAND_LINES.div_ceil(self.path.reads.max(1) as usize);
        self.read_at.get(launches).copied()
    }

    pub fn submit(&mut self, at: f64) {
        let path = self.job.host.first(self.seed, self.submitted);
        self.submitted += 1;
        self.launch(path, at);
    }

    pub fn set_yielding(&mut self, is_yielding: bool, at: f64) {
        self.is_yielding = is_yielding;
        if !is_yielding && self.phase == Phase::Stopped {
            self.launch(self.job.host.queued, at);
        }
    }

    /// The kernel whose blocks wait on SMs for the one ahead to end. They take room only from
    /// tenants that have a lower priority.
    pub fn waiting_kernel(&self) -> Option<&Kernel> {
        let next = match self.phase {
            _ if !(self.grant.has_priority && self.grant.early_launch) => return None,
            Phase::Idle | Phase::Stopped => return None,
            Phase::Delay(_) | Phase::Reads | Phase::Waits => self.step,
            Phase::Head | Phase::Blocks | Phase::Straggler => self.step + 1,
        };
        self.kernels.get(next).filter(|_| next > 0)
    }

    /// How long one of its running blocks lasts, unless that is known only from the end of its stage.
    pub fn block_life(&self) -> f64 {
        match self.is_flowing() && self.has_pace && !self.stage.is_last {
            true => self.blocks.cycles * self.stage.room.slots,
            false => 0.0,
        }
    }

    /// Puts its kernel's first blocks off by so many cycles.
    pub fn await_room(&mut self, cycles: f64) {
        self.head.left += cycles;
    }

    fn launch(&mut self, path: LaunchPath, at: f64) {
        (self.path, self.phase) = (path, Phase::Delay(at + path.delay.0 as f64));
    }

    /// When its phase ends, if no rate changes.
    #[inline]
    pub fn phase_end(&self) -> f64 {
        let countdown = match self.phase {
            Phase::Idle | Phase::Stopped => return f64::INFINITY,
            Phase::Delay(until) => return until,
            Phase::Reads => &self.reads,
            Phase::Waits => &self.waits,
            _ if self.is_paused || self.stage.blocks == 0.0 => return f64::INFINITY,
            Phase::Head => &self.head,
            Phase::Blocks => &self.blocks,
            Phase::Straggler => &self.straggler,
        };
        self.counted_to + countdown.remaining()
    }

    pub fn catch_up(&mut self, now: f64) {
        let cycles = now - std::mem::replace(&mut self.counted_to, now);
        if cycles <= 0.0 {
            return;
        }
        self.waits.pass(cycles);
        match self.phase {
            Phase::Reads => self.reads.pass(cycles),
            _ if self.is_paused || self.stage.blocks == 0.0 => {}
            Phase::Head => self.head.pass(cycles),
            Phase::Blocks => self.run_blocks(cycles),
            Phase::Straggler => self.straggler.pass(cycles),
            Phase::Idle | Phase::Stopped | Phase::Delay(_) | Phase::Waits => {}
        }
    }

    /// Catches up with the end of its phase, and leaves nothing of that to rounding.
    pub fn finish_phase(&mut self, now: f64) {
        self.catch_up(now);
        match self.phase {
            Phase::Blocks => self.run_blocks(self.blocks.remaining()),
            Phase::Straggler => self.straggler.left = 0.0,
            _ => {}
        }
    }

    fn run_blocks(&mut self, cycles: f64) {
        let (kernel, before) = (&self.kernels[self.step], self.blocks_left());
        self.blocks.pass(cycles);
        let work = (before - self.blocks_left()) / kernel.blocks;
        if let Some(straggler) = &kernel.straggler {
            let placed = kernel.blocks - before + self.stage.room.slots;
            let ahead = (straggler.position * kernel.blocks - placed).max(0.0);
            self.straggler
                .pass((cycles - ahead * self.blocks.cycles).max(0.0));
        }
        self.new_work += work;
        self.so_far.slice_wait += work * self.pace.waits.slice;
        self.so_far.wait_misses += work * self.demand.wait_misses;
        self.so_far.wait_crosses += work * self.demand.wait_crosses;
        self.tally.add(kernel, &self.demand, &self.pace.waits, work);
    }

    /// Goes on from the launch's delay.
    pub fn begin_reads(&mut self, now: f64) {
        if self.path.reads > 0 {
            self.read_at.truncate(COMMAND_LINES);
            self.read_at.push_front(now);
        }
        (self.phase, self.reads.left) = (Phase::Reads, self.path.reads.into());
    }

    /// Goes on from its reads. A queued launch has begun its waits already.
    pub fn begin_waits(&mut self) {
        if !self.path.is_queued {
            self.waits.left = self.path.waits.into();
        }
        self.waits.left += f64::from(self.path.waits_after_end);
        self.phase = Phase::Waits;
    }

    /// Starts the kernel, and with it the waits of the launch that is queued behind it.
    pub fn begin_kernel(&mut self, now: f64, idle: &Latencies) {
        (self.phase, self.started_at, self.so_far) = (Phase::Head, now, Means::default());
        self.straggler = Countdown {
            left: f64::from(self.kernel().straggler.is_some()),
            cycles: 1.0,
        };
        self.waits.left = self.job.host.queued.waits.into();
        self.enter(Stage::new(
            self.kernel(),
            self.kernel().blocks,
            Room::default(),
        ));
        let first_wait = self.flow().first_wait(idle);
        self.head = Countdown {
            left: self.path.first_block_latency.0 as f64 + first_wait + self.kernel().overhead,
            cycles: 1.0,
        };
        self.head_cycles = self.job.host.block_latency.0 as f64 + first_wait;
    }

    /// Goes on from a phase of its kernel, and says whether that has another.
    pub fn begin_next_stage(&mut self) -> bool {
        let Stage { room, later, .. } = self.stage;
        if self.phase == Phase::Head {
            self.phase = Phase::Blocks;
        } else if !self.stage.is_last {
            self.enter(Stage::new(self.kernel(), later, room));
        } else if self.straggler.left > 0.0 {
            (self.phase, self.stage) = (Phase::Straggler, Stage::new(self.kernel(), 1.0, room));
            // The L2 has been told of its lines already, and would let it hit them all.
            self.demand.wait_misses = self.so_far.wait_misses;
            self.demand.wait_crosses = self.so_far.wait_crosses;
            self.has_pace = false;
        } else {
            return false;
        }
        true
    }

    /// Moves on from a kernel that is finished, and says whether that ends a job.
    pub fn end_kernel(&mut self, now: f64) -> bool {
        self.runs.push(KernelRun {
            step: self.step,
            start: Cycles(self.started_at as u64),
            end: Cycles(now as u64),
            sectors: self.kernel().sectors,
            slice_wait: self.so_far.slice_wait,
        });
        self.step = (self.step + 1) % self.kernels.len();
        let ends_job = self.step == self.job.first_step(self.id);
        match ends_job && !self.job.is_queued {
            true => self.phase = Phase::Idle,
            false if self.is_yielding && self.job.has_checkpoint(self.step) => {
                self.phase = Phase::Stopped;
            }
            false => self.launch(self.job.queued_launch(self.step), now),
        }
        ends_job
    }
}
