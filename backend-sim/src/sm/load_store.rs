//! An SM's load/store unit and its L1.
//!
//! Warps take it in turn, and it keeps their order: a request that the memory system cannot take
//! holds up all behind it, whoever they belong to. Stores write through and allocate nothing.

use std::collections::VecDeque;

use fgpu_core::{Cycles, LINE_BYTES, LineAccess, Op, Profile};

use super::{Context, Sm};
use crate::cache::{Cache, Line, Sectors, count};
use crate::engine::{Event, Port};
use crate::memory::{Origin, Purpose};

/// One event handles the requests of this many cycles, which then leave up to that much early.
const BATCH: Cycles = Cycles(16);

pub(super) struct LoadStoreUnit {
    /// Warps whose next operation is a load or a store.
    queue: VecDeque<u16>,
    /// It looks up a line a cycle.
    tags: Port,
    /// The data of stores, on its way into the crossbar.
    outbound: Port,
    /// This SM's part of its tenant's budget, which every sector takes from, hit or miss. Such a
    /// tenant has the SM to itself, so the wait holds up no other.
    pace: Option<Port>,
    /// A waiter is a warp.
    l1: Option<Cache<u16>>,
    hit_latency: Cycles,
    /// How many more requests may be in flight.
    credits: u32,
    /// It waits for an [`Event::LoadStore`].
    is_asleep: bool,
    /// Warps whose last load has just arrived.
    woken: Vec<u16>,
}

/// What a load found in the L1.
enum Lookup {
    Hit,
    /// An earlier load has asked for all that it lacks.
    Pending,
    Miss(Sectors, Purpose),
}

impl LoadStoreUnit {
    pub fn new(Profile { l1, crossbar, .. }: &Profile) -> Self {
        let ways = l1.ways as usize;
        let sets = (l1.size.0 / LINE_BYTES) as usize / ways;
        Self {
            queue: VecDeque::new(),
            tags: Port::new(1.0),
            outbound: Port::for_sectors(crossbar.bytes_per_cycle),
            pace: None,
            l1: (sets > 0).then(|| Cache::new(sets, ways)),
            hit_latency: l1.latency,
            credits: l1.requests,
            is_asleep: false,
            woken: Vec::new(),
        }
    }

    #[inline]
    pub fn enqueue(&mut self, warp: u16) {
        self.queue.push_back(warp);
    }

    /// The L1s are not coherent, so each kernel starts without what earlier ones left there.
    pub fn invalidate(&mut self) {
        self.l1.iter_mut().for_each(Cache::invalidate);
    }

    #[inline]
    fn look_up(&mut self, line: Line, access: LineAccess, warp: u16) -> Lookup {
        let sectors = access.sectors;
        let pass_by = Lookup::Miss(sectors, Purpose::Load { warp });
        let Some(l1) = self.l1.as_mut().filter(|_| !access.skips_l1) else {
            return pass_by;
        };
        // Fibonacci hashing spreads lines over any number of sets, whatever their stride.
        let set = ((u64::from(line.wrapping_mul(0x9E37_79B9)) * l1.sets() as u64) >> 32) as usize;
        let found = l1.find(set, line).or_else(|| {
            let slot = l1.victim(set)?;
            l1.replace(set, slot, line);
            Some(slot)
        });
        let Some(slot) = found else {
            return pass_by;
        };
        let entry = l1.entry(slot);
        let lacking = sectors & !entry.valid;
        if lacking == 0 {
            return Lookup::Hit;
        }
        let unasked = lacking & !entry.pending;
        entry.pending |= unasked;
        l1.wait(slot, sectors, warp);
        match unasked {
            0 => Lookup::Pending,
            _ => Lookup::Miss(unasked, Purpose::Fill { slot: slot as u16 }),
        }
    }
}

impl Sm {
    /// Limits what this SM's loads and stores request.
    pub fn pace(&mut self, bytes_per_cycle: f64) {
        self.load_store.pace = Some(Port::for_sectors(bytes_per_cycle));
    }

    /// Handles an [`Event::LoadStore`].
    #[inline]
    pub fn wake_load_store(&mut self, context: &mut Context) {
        self.load_store.is_asleep = false;
        self.run_load_store(context);
    }

    /// Handles an [`Event::Reply`].
    #[inline]
    pub fn receive(&mut self, origin: Origin, context: &mut Context) {
        let unit = &mut self.load_store;
        unit.credits += 1;
        let mut deliver = |warp: u16| {
            let state = &mut self.warps[warp.into()];
            state.loads_in_flight -= 1;
            if state.loads_in_flight == 0 && std::mem::take(&mut state.awaits_loads) {
                unit.woken.push(warp);
            }
        };
        match (origin.purpose, &mut unit.l1) {
            (Purpose::Fill { slot }, Some(l1)) => l1.fill(slot.into(), origin.sectors, deliver),
            (Purpose::Load { warp }, _) => deliver(warp),
            _ => {}
        }
        while let Some(warp) = self.load_store.woken.pop() {
            self.step(warp, context);
        }
        self.run_load_store(context);
    }

    #[inline]
    pub(super) fn run_load_store(&mut self, context: &mut Context) {
        while !self.load_store.is_asleep
            && self.load_store.credits > 0
            && let Some(&warp) = self.load_store.queue.front()
        {
            self.request(warp, context);
        }
    }

    /// Makes the next request of the warp at the head of the queue.
    fn request(&mut self, warp: u16, context: &mut Context) {
        let (now, unit) = (context.events.now(), &mut self.load_store);
        let mut free_at = unit.tags.free_at().max(unit.outbound.free_at());
        if let Some(pace) = &unit.pace {
            free_at = free_at.max(pace.free_at());
        }
        if free_at > now + BATCH {
            unit.is_asleep = true;
            return context
                .events
                .schedule(free_at, Event::LoadStore { sm: self.id });
        }
        let state = &mut self.warps[warp.into()];
        let Some(op @ (Op::Load(access) | Op::Store(access))) = state.op() else {
            unreachable!("a warp leaves the queue with its last load or store");
        };
        let tenant = &mut context.tenants[usize::from(state.tenant)];
        let buffer = access.buffer.index();
        let Some(line) = tenant.page_tables[buffer].translate(access.line) else {
            context.fault = Some(tenant.out_of_bounds(buffer));
            return unit.is_asleep = true;
        };

        let start = unit.tags.reserve(now, 1);
        if let Some(pace) = &mut unit.pace {
            pace.reserve(now, count(access.sectors));
        }
        let lookup = if let Op::Store(_) = op {
            unit.outbound.reserve(now, count(access.sectors));
            tenant.unfinished += 1;
            let tenant = state.tenant;
            Lookup::Miss(access.sectors, Purpose::Store { tenant })
        } else {
            let lookup = unit.look_up(line, access, warp);
            match lookup {
                Lookup::Hit => state.hits_ready_at = start + unit.hit_latency,
                _ => state.loads_in_flight += 1,
            }
            lookup
        };
        if let Lookup::Miss(sectors, purpose) = lookup {
            let origin = Origin {
                sm: self.id,
                sectors,
                purpose,
            };
            unit.credits -= 1;
            unit.is_asleep = !context.memory.send(line, origin, &mut context.events);
        }

        state.next_op += 1;
        if !matches!(state.op(), Some(Op::Load(_) | Op::Store(_))) {
            unit.queue.pop_front();
            self.step(warp, context);
        }
    }
}
