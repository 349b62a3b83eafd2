//! A tenant of the engine: its memory, and its stream of launches.

use fgpu_core::{Cycles, Seed};

use crate::cache::Line;
use crate::event::{Event, Events};
use crate::host::LaunchPath;
use crate::job::Job;
use crate::level::KernelRun;
use crate::pages::{AddressSpace, PageTable};

pub(crate) struct Tenant {
    pub job: Job,
    /// One for each buffer.
    page_tables: Vec<PageTable>,
    commands: std::iter::Cycle<std::vec::IntoIter<Line>>,
    /// The step that runs, or is about to.
    pub step: usize,
    /// Blocks that the running kernel has yet to finish.
    pub unfinished: u64,
    /// Another tenant has the time slice.
    pub is_paused: bool,
    /// Whether it is to stop at its next checkpoint, and whether it has.
    is_yielding: bool,
    has_stopped: bool,
    /// The launch of the running kernel, or of the next if none runs.
    pub path: LaunchPath,
    /// What that launch has yet to read.
    reads_left: u32,
    /// Whether it has nothing left to do but its waits.
    pub is_due: bool,
    /// The turns in the queues that the next launch has yet to begin.
    pub waits_left: u32,
    /// The slices at which its present turn still stands in line.
    pub waiting_at: u32,
    /// The running kernel, so far.
    pub run: KernelRun,
    pub runs: Vec<KernelRun>,
    id: u8,
    seed: Seed,
    submitted: u64,
}

impl Tenant {
    pub fn new(id: u8, job: Job, memory: AddressSpace, seed: Seed) -> Self {
        Self {
            page_tables: memory.buffers,
            commands: memory.commands.into_iter().cycle(),
            step: job.first_step(id.into()),
            unfinished: 0,
            is_paused: false,
            is_yielding: false,
            has_stopped: false,
            path: job.host.queued,
            reads_left: 0,
            is_due: false,
            waits_left: 0,
            waiting_at: 0,
            run: KernelRun::default(),
            runs: Vec::new(),
            id,
            seed,
            submitted: 0,
            job,
        }
    }

    #[inline]
    pub fn page_table(&self, buffer: usize) -> Option<&PageTable> {
        self.page_tables.get(buffer)
    }

    /// Launches a job on the idle stream at the cycle `at`.
    pub fn submit(&mut self, at: Cycles, events: &mut Events) {
        let path = self.job.host.first(self.seed, self.submitted);
        (self.submitted, self.waits_left) = (self.submitted + 1, path.waits);
        self.launch(path, at.max(events.now()), events);
    }

    fn launch(&mut self, path: LaunchPath, at: Cycles, events: &mut Events) {
        (self.path, self.reads_left) = (path, path.reads);
        self.waits_left += path.waits_after_end;
        events.schedule(at + path.delay, Event::Launch { tenant: self.id });
    }

    /// The next line that the launch has to read before its kernel can start.
    pub fn next_read(&mut self) -> Option<Line> {
        self.reads_left = self.reads_left.checked_sub(1)?;
        self.commands.next()
    }

    pub fn next_command(&mut self) -> Line {
        self.commands.next().expect("the commands repeat")
    }

    /// Starts the kernel, and with it the waits of the launch that is queued behind it.
    pub fn begin_kernel(&mut self, now: Cycles) {
        (self.is_due, self.unfinished) = (false, self.job.grid(self.step).blocks);
        self.run = KernelRun {
            step: self.step,
            start: now,
            ..KernelRun::default()
        };
        if self.has_next() {
            self.waits_left = self.job.host.queued.waits;
        }
    }

    /// Tells the launch behind the kernel that the last block has found room.
    pub fn end_placement(&mut self) {
        if self.has_next() {
            self.waits_left += self.job.host.queued.waits_after_placement;
        }
    }

    /// Whether a launch is queued behind the kernel.
    fn has_next(&self) -> bool {
        self.job.is_queued || !self.ends_job()
    }

    fn next_step(&self) -> usize {
        (self.step + 1) % self.job.steps().len()
    }

    fn ends_job(&self) -> bool {
        self.next_step() == self.job.first_step(self.id.into())
    }

    /// Moves on from a kernel that is finished, and says whether the stream holds another.
    pub fn end_kernel(&mut self, slice_wait: f64, events: &mut Events) -> bool {
        let (end, ends_job, has_next) = (events.now(), self.ends_job(), self.has_next());
        self.runs.push(KernelRun {
            end,
            slice_wait,
            ..self.run
        });
        if ends_job {
            let seen = Event::JobSeen { tenant: self.id };
            events.schedule_after(self.job.host.completion, seen);
        }
        self.step = self.next_step();
        self.has_stopped = has_next && self.is_yielding && self.job.has_checkpoint(self.step);
        if has_next && !self.has_stopped {
            self.launch(self.job.queued_launch(self.step), end, events);
        }
        has_next
    }

    pub fn set_yielding(&mut self, is_yielding: bool, at: Cycles, events: &mut Events) {
        self.is_yielding = is_yielding;
        if !is_yielding && std::mem::take(&mut self.has_stopped) {
            self.launch(self.job.host.queued, at.max(events.now()), events);
        }
    }
}
