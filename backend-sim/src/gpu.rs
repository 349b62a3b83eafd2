//! The engine: the whole chip with its tenants, and the loop that hands each event to its component.

use fgpu_core::{BackendError, Causes, Cycles, Grant, Mechanism, Profile, WarpOps};

use crate::block_scheduler::BlockScheduler;
use crate::cache::{Line, Sectors};
use crate::engine::Clock;
use crate::event::{Event, Events, Origin, RequestKind};
use crate::job::Job;
use crate::level::{Chip, KernelRun};
use crate::memory::Memory;
use crate::sm::{Context, Sm};
use crate::tenant::Tenant;
use crate::time_slicer::TimeSlicer;

pub(crate) struct Gpu {
    sms: Vec<Sm>,
    /// By tenant.
    grants: Vec<Grant>,
    colors: u32,
    clock: Clock,
    block_scheduler: BlockScheduler,
    time_slicer: Option<TimeSlicer>,
    context: Context,
}

impl Chip for Gpu {
    fn submit(&mut self, tenant: usize, at: Cycles) {
        self.context.tenants[tenant].submit(at, &mut self.context.events);
    }

    fn run_to_job(&mut self, until: Cycles) -> Result<Option<(usize, Cycles)>, BackendError> {
        while self.context.fault.is_none()
            && let Some(event) = self.context.events.pop(until)
        {
            if let Event::JobSeen { tenant } = event {
                return Ok(Some((tenant.into(), self.context.events.now())));
            }
            self.handle(event);
        }
        self.context.fault.clone().map_or(Ok(None), Err)
    }

    fn repartition(&mut self, tenant: usize, grant: &Grant) {
        self.block_scheduler.repartition(tenant, grant);
        self.grants[tenant] = grant.clone();
    }

    fn set_yielding(&mut self, tenant: usize, is_yielding: bool, at: Cycles) {
        self.context.tenants[tenant].set_yielding(is_yielding, at, &mut self.context.events);
    }

    fn job(&mut self, tenant: usize) -> (&mut Job, usize) {
        let tenant = &mut self.context.tenants[tenant];
        (&mut tenant.job, tenant.step)
    }

    fn causes(&mut self) -> Vec<Causes> {
        let counters = self.context.memory.counters.iter_mut();
        counters.map(|it| it.take(self.clock)).collect()
    }

    fn kernel_runs(&mut self, tenant: usize) -> Vec<KernelRun> {
        std::mem::take(&mut self.context.tenants[tenant].runs)
    }
}

impl Gpu {
    pub fn new(
        profile: &Profile,
        mechanism: Mechanism,
        tenants: Vec<Tenant>,
        grants: &[Grant],
    ) -> Self {
        let (sm_count, clock, count) = (
            profile.layout().sm_count(),
            Clock::of(profile),
            tenants.len(),
        );
        let mut gpu = Self {
            sms: (0..sm_count as u16)
                .map(|id| Sm::new(id, profile))
                .collect(),
            grants: grants[..count].to_vec(),
            colors: profile.color_sides.len() as u32,
            clock,
            block_scheduler: BlockScheduler::new(profile, count),
            time_slicer: (!mechanism.uses_mps())
                .then(|| TimeSlicer::new(&profile.host, clock, count)),
            context: Context {
                events: Events::new(),
                memory: Memory::new(profile, clock, count),
                tenants,
                round: WarpOps::default(),
                fault: None,
            },
        };
        (0..count).for_each(|tenant| gpu.repartition(tenant, &grants[tenant]));
        gpu
    }

    #[inline(always)]
    fn handle(&mut self, event: Event) {
        let context = &mut self.context;
        match event {
            Event::Launch { tenant }
            | Event::Reply(Origin {
                kind: RequestKind::Launch,
                tenant,
                ..
            }) => self.launch(tenant),
            Event::Reply(Origin {
                kind: RequestKind::LaunchWait,
                tenant,
                ..
            }) => {
                context.tenants[usize::from(tenant)].waiting_at -= 1;
                self.wait_or_start(tenant);
            }
            Event::JobSeen { .. } => unreachable!("the run stops for it"),
            Event::TimeSlice => self.slice_time(TimeSlicer::tick),
            Event::BlockDone { sm, tenant } => self.retire(tenant.into(), sm.into()),
            Event::StoresDone { tenant } => self.end_kernel(tenant.into()),
            Event::Release { sm, block } => self.sms[usize::from(sm)].release(block, context),
            Event::Warp { sm, warp } => self.sms[usize::from(sm)].run_warp(warp, context),
            Event::LoadStore { sm } => self.sms[usize::from(sm)].wake_load_store(context),
            Event::InputQueue { input_queue } => {
                context.memory.unblock(input_queue, &mut context.events);
                while let Some(sm) = context.memory.next_sender(input_queue) {
                    self.sms[usize::from(sm)].wake_load_store(context);
                }
            }
            Event::Slice { slice } => context.memory.resume_slice(slice, &mut context.events),
            Event::Channel { channel } => context.memory.run_channel(channel, &mut context.events),
            Event::LinkReply(origin) => context.memory.take_from_link(origin, &mut context.events),
            Event::Reply(origin) => self.sms[usize::from(origin.sender)].receive(origin, context),
        }
    }

    /// Reads the next of a launch's commands, or goes on to its waits after the last.
    fn launch(&mut self, id: u8) {
        let tenant = &mut self.context.tenants[usize::from(id)];
        if let Some(line) = tenant.next_read() {
            return self.send_for_launch(id, line, RequestKind::Launch, 0b1);
        }
        tenant.is_due = true;
        self.wait_or_start(id);
    }

    /// Begins a launch's next turn in the queues, or its kernel if it is due and has none left.
    fn wait_or_start(&mut self, id: u8) {
        let index = usize::from(id);
        let tenant = &mut self.context.tenants[index];
        if tenant.waiting_at > 0 {
            return;
        }
        if tenant.waits_left > 0 {
            (tenant.waits_left, tenant.waiting_at) = (tenant.waits_left - 1, self.colors);
            for _ in 0..self.colors {
                let line = self.context.tenants[index].next_command();
                self.send_for_launch(id, line, RequestKind::LaunchWait, 0);
            }
        } else if tenant.is_due {
            self.begin_kernel(index);
            self.wait_or_start(id);
        }
    }

    /// A launch's requests take the crossbar port of its tenant's first SM.
    fn send_for_launch(&mut self, tenant: u8, line: Line, kind: RequestKind, sectors: Sectors) {
        let mut own = self.grants[usize::from(tenant)]
            .sms
            .iter()
            .flat_map(|it| it.iter());
        let origin = Origin {
            kind,
            sender: own.next().unwrap_or(0) as u16,
            tag: 0,
            delay: 0,
            sectors,
            tenant,
        };
        (self.context.memory).send_launch_read(line, origin, &mut self.context.events);
    }

    fn begin_kernel(&mut self, index: usize) {
        let (tenant, grant) = (&mut self.context.tenants[index], &self.grants[index]);
        tenant.begin_kernel(self.context.events.now());
        let pace = tenant.job.throttle.pace(tenant.step, grant, self.clock);
        for sm in grant.sms.iter().flat_map(|own| own.iter()) {
            self.sms[sm].pace(pace);
        }
        (self.block_scheduler).launch(index, tenant.job.grid(tenant.step));
        self.slice_time(|time_slicer, now| time_slicer.set_work(index, true, now));
        self.place_blocks();
    }

    fn place_blocks(&mut self) {
        while let Some(placement) = self.block_scheduler.place() {
            let tenant = &mut self.context.tenants[placement.tenant];
            let is_first_wave = tenant.run.start == self.context.events.now();
            let latency = match is_first_wave {
                true => tenant.path.first_block_latency,
                false => tenant.job.host.block_latency,
            };
            if placement.is_last && !is_first_wave {
                tenant.end_placement();
                self.wait_or_start(placement.tenant as u8);
            }
            self.sms[placement.sm].start_block(placement, latency, &mut self.context);
        }
    }

    /// Retires a block. A kernel ends when its last block has retired and its last store has
    /// arrived.
    fn retire(&mut self, index: usize, sm: usize) {
        self.block_scheduler.retire(index, sm);
        self.place_blocks();
        let tenant = &mut self.context.tenants[index];
        tenant.unfinished -= 1;
        if tenant.unfinished == 0 && !self.context.memory.await_stores(index) {
            self.end_kernel(index);
        }
    }

    fn end_kernel(&mut self, index: usize) {
        let slice_wait = self.context.memory.counters[index].end_kernel();
        if !self.context.tenants[index].end_kernel(slice_wait, &mut self.context.events) {
            self.slice_time(|time_slicer, now| time_slicer.set_work(index, false, now));
            if self.block_scheduler.end_job(index) {
                self.place_blocks();
            }
        }
    }

    /// Under time slicing, applies `change` and pauses all tenants but the one whose turn it is.
    fn slice_time(&mut self, change: impl FnOnce(&mut TimeSlicer, Cycles)) {
        let Some(time_slicer) = &mut self.time_slicer else {
            return;
        };
        let Context {
            events, tenants, ..
        } = &mut self.context;
        let earlier = time_slicer.deadline();
        change(time_slicer, events.now());
        if let Some(deadline) = time_slicer.deadline().filter(|&it| Some(it) != earlier) {
            events.schedule(deadline, Event::TimeSlice);
        }
        for (index, tenant) in tenants.iter_mut().enumerate() {
            let is_paused = time_slicer.running() != Some(index);
            if std::mem::replace(&mut tenant.is_paused, is_paused) && !is_paused {
                self.sms.iter_mut().for_each(|sm| sm.resume(events));
            }
            self.block_scheduler.set_paused(index, is_paused);
        }
        self.place_blocks();
    }
}
