//! The whole chip with its tenants, and the loop that hands each event to its component.

use fgpu_core::{BackendError, Cycles, Grant, Mechanism, Profile};

use crate::distributor::Distributor;
use crate::engine::{Clock, Event, Events};
use crate::memory::{Memory, Purpose};
use crate::sm::{Context, Sm};
use crate::tenant::Tenant;
use crate::turns::Turns;

pub(crate) struct Gpu {
    sms: Vec<Sm>,
    distributor: Distributor,
    turns: Option<Turns>,
    context: Context,
}

impl Gpu {
    /// A GPU with cold caches, on which every tenant has just launched its first job.
    pub fn new(
        profile: &Profile,
        clock: Clock,
        mechanism: Mechanism,
        tenants: Vec<Tenant>,
        grants: &[Grant],
    ) -> Self {
        let sm_count = profile.layout().sm_count();
        let mut events = Events::new();
        tenants.iter().for_each(|tenant| tenant.submit(&mut events));
        let mut sms: Vec<Sm> = (0..sm_count as u16)
            .map(|id| Sm::new(id, profile))
            .collect();
        for grant in &grants[..tenants.len()] {
            if let (Some(budget), Some(own)) = (grant.budget, &grant.sms) {
                let bytes_per_cycle = budget.as_gb_per_s() / clock.ghz() / own.len() as f64;
                own.iter().for_each(|sm| sms[sm].pace(bytes_per_cycle));
            }
        }
        Self {
            sms,
            distributor: Distributor::new(&profile.sm, sm_count, &grants[..tenants.len()]),
            turns: (!mechanism.uses_mps()).then(|| Turns::new(&profile.host, clock, tenants.len())),
            context: Context {
                events,
                memory: Memory::new(profile, clock),
                tenants,
                fault: None,
            },
        }
    }

    pub fn tenants(&mut self) -> &mut [Tenant] {
        &mut self.context.tenants
    }

    /// Handles all events up to and including the cycle `until`.
    pub fn run(&mut self, until: Cycles) -> Result<(), BackendError> {
        while self.context.fault.is_none()
            && let Some(event) = self.context.events.pop(until)
        {
            self.handle(event);
        }
        self.context.fault.clone().map_or(Ok(()), Err)
    }

    #[inline]
    fn handle(&mut self, event: Event) {
        let context = &mut self.context;
        match event {
            Event::Launch { tenant } => {
                let tenant = usize::from(tenant);
                self.distributor
                    .launch(tenant, context.tenants[tenant].begin_step());
                self.take_turns(|turns, events| turns.set_work(tenant, true, events));
                self.place_blocks();
            }
            Event::JobSeen { tenant } => {
                context.tenants[usize::from(tenant)].see_job(&mut context.events);
            }
            Event::Turn => self.take_turns(Turns::tick),
            Event::BlockDone { sm, tenant } => {
                self.distributor.retire(tenant.into(), sm.into());
                self.place_blocks();
                self.finish_one(tenant.into());
            }
            Event::Warp { sm, warp } => self.sms[usize::from(sm)].run_warp(warp, context),
            Event::LoadStore { sm } => self.sms[usize::from(sm)].wake_load_store(context),
            Event::Slice { slice } => context.memory.run_slice(slice, &mut context.events),
            Event::Channel { channel } => context.memory.run_channel(channel, &mut context.events),
            Event::Fill(fetch) => context.memory.fill(fetch, &mut context.events),
            Event::Reply(origin) => {
                self.sms[usize::from(origin.sm)].receive(origin, context);
                if let Purpose::Store { tenant } = origin.purpose {
                    self.finish_one(tenant.into());
                }
            }
        }
    }

    fn place_blocks(&mut self) {
        while let Some(placement) = self.distributor.place() {
            self.sms[placement.sm].start_block(placement, &mut self.context.events);
        }
    }

    /// Counts off a block or a store. A kernel ends with the last of them.
    #[inline]
    fn finish_one(&mut self, index: usize) {
        let tenant = &mut self.context.tenants[index];
        tenant.unfinished -= 1;
        if tenant.unfinished == 0 && !tenant.end_step(&mut self.context.events) {
            self.take_turns(|turns, events| turns.set_work(index, false, events));
        }
    }

    /// Under time slicing, applies `change` and pauses all tenants but the one whose turn it is.
    fn take_turns(&mut self, change: impl FnOnce(&mut Turns, &mut Events)) {
        let Some(turns) = &mut self.turns else {
            return;
        };
        let Context {
            events, tenants, ..
        } = &mut self.context;
        change(turns, events);
        for (index, tenant) in tenants.iter_mut().enumerate() {
            let is_paused = turns.running() != Some(index);
            if std::mem::replace(&mut tenant.is_paused, is_paused) && !is_paused {
                self.sms.iter_mut().for_each(|sm| sm.resume(events));
            }
            self.distributor.set_paused(index, is_paused);
        }
        self.place_blocks();
    }
}
