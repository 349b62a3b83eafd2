//! Tenants that share an SM, a port, a slice or the link, directly or through each other. A change
//! to one of them concerns no others, but for their launches.

use std::collections::HashMap;

use fgpu_core::{Causes, Layout, Profile, Seed};
use smallvec::SmallVec;

use super::demand::Demand;
use super::description::readers_per_line;
use super::network::{LaunchWaits, Network, Pace};
use super::placement::{self, FreeSms, Stage};
use super::regions::{FreeRegions, Regions};
use super::residency::Residency;
use super::stream::{Phase, Stream};
use super::timing::Flow;
use super::topology::{Domain, Route, Topology};
use crate::host::COMMAND_LINES;

/// Each look at the L2 that finds the misses unchanged comes this many times later than the last.
const PATIENCE: f64 = 3.0;
/// For each kernel that runs, a change may reach the others late by this part of the mean kernel.
/// Among many, none has much of the L2 or of any queue.
const GRAIN: f64 = 0.01;
/// Jobs repeat, and so does what runs together. So many solutions are kept.
const KEPT_SOLUTIONS: usize = 1 << 16;
/// So many kernels seldom meet twice. Their changes are solved for in batches instead.
const CROWD: usize = 5;

type Each<T> = SmallVec<[T; 16]>;

struct Solution {
    paces: Box<[Pace]>,
    launch_waits: Box<[LaunchWaits]>,
}

pub(super) struct Island {
    /// Its topology and its caches know a tenant by its place in this list.
    tenants: Vec<usize>,
    /// The SMs that its tenants compete for, unless each has its own.
    shared_sms: Option<Regions>,
    topology: Topology,
    network: Network,
    /// By domain.
    caches: Vec<Residency>,
    pub launch_waits: Vec<LaunchWaits>,
    solutions: HashMap<u64, Solution>,
    /// When to see whether the L2's contents have changed any kernel's misses.
    pub next_look: f64,
    /// The looks in a row that have found no change.
    fruitless_looks: i32,
    solved_at: f64,
    /// A crowd is not solved for again before then.
    solved_until: f64,
    /// Whether it has changed since its solution.
    is_outdated: bool,
}

impl Island {
    /// A domain starts with the contents of the one among the `earlier` that its colors were in.
    pub fn new(
        profile: &Profile,
        layout: &Layout,
        are_apart: bool,
        tenants: Vec<usize>,
        streams: &mut [Stream],
        earlier: &[Self],
    ) -> Self {
        let grants = Vec::from_iter(tenants.iter().map(|&it| &streams[it].grant));
        let topology = Topology::new(profile, layout, &grants);
        let reads_commands = profile.host.launch_reads + profile.host.kernel_reads > 0;
        let commands = f64::from(reads_commands) * (COMMAND_LINES * streams.len()) as f64;
        let cache = |(index, domain): (usize, &Domain)| {
            let places = |(&tenant, routes): (&usize, &Vec<Route>)| {
                let readers = readers_per_line(streams[tenant].kernels());
                routes
                    .iter()
                    .map(|route| route.places_in(index, readers))
                    .sum()
            };
            let capacity = (domain.lines - commands * domain.share).max(1.0);
            let mut cache = Residency::new(
                capacity,
                tenants.iter().zip(&topology.routes).map(places).collect(),
            );
            for old in earlier {
                let has_color = |it: &Domain| it.colors.contains(&domain.colors[0]);
                if let Some(domain) = old.topology.domains.iter().position(has_color) {
                    let places = tenants
                        .iter()
                        .map(|it| old.tenants.iter().position(|old| old == it));
                    cache.inherit(&old.caches[domain], &Vec::from_iter(places));
                }
            }
            cache
        };
        let island = Self {
            shared_sms: (!are_apart).then(|| Regions::new(layout, &grants)),
            caches: topology.domains.iter().enumerate().map(cache).collect(),
            network: Network::new(profile, &topology),
            launch_waits: vec![LaunchWaits::default(); topology.domains.len()],
            topology,
            tenants,
            solutions: HashMap::new(),
            next_look: f64::INFINITY,
            fruitless_looks: 0,
            solved_at: 0.0,
            solved_until: 0.0,
            is_outdated: false,
        };
        for (place, &tenant) in island.tenants.iter().enumerate() {
            streams[tenant].place = place;
            streams[tenant].demand = island.demand_of(&streams[tenant]);
        }
        island
    }

    fn demand_of(&self, stream: &Stream) -> Demand {
        let (place, sms) = (stream.place, stream.grant.sm_count as f64);
        let resident = |domain: usize| self.caches[domain].lines[place];
        Demand::new(
            stream.kernel(),
            sms,
            &self.topology.routes[place],
            resident,
            &self.network.idle,
        )
    }

    fn own<'a>(&'a self, streams: &'a [Stream]) -> impl Iterator<Item = &'a Stream> + Clone {
        self.tenants.iter().map(|&tenant| &streams[tenant])
    }

    /// Tells the caches what the tenants have done until `now`.
    pub fn update_caches(&mut self, streams: &mut [Stream], now: f64) {
        self.tenants
            .iter()
            .for_each(|&it| streams[it].catch_up(now));
        let progress = Each::from_iter(self.tenants.iter().map(|&it| streams[it].progress()));
        (self.caches.iter_mut()).for_each(|cache| cache.advance(now, &progress));
        drop(progress);
        self.tenants
            .iter()
            .for_each(|&it| streams[it].new_work = 0.0);
    }

    /// Starts a tenant's next kernel. That makes no request yet.
    pub fn begin_kernel(&mut self, streams: &mut [Stream], tenant: usize, now: f64) {
        if now >= self.solved_until {
            self.update_caches(streams, now);
        }
        let wait = self.wait_for_room(streams, tenant);
        let stream = &mut streams[tenant];
        stream.demand = self.demand_of(stream);
        stream.begin_kernel(now, &self.network.idle);
        stream.await_room(wait);
        self.place(streams, now);
    }

    /// Gives each running kernel the misses that go with the L2's present contents, and says
    /// whether any changed.
    pub fn look(&mut self, streams: &mut [Stream], now: f64) -> bool {
        self.update_caches(streams, now);
        let mut has_changed = false;
        for &tenant in &self.tenants {
            let stream = &mut streams[tenant];
            if stream.is_running() && stream.phase != Phase::Straggler {
                let demand = self.demand_of(stream);
                if demand.differs_from(&stream.demand, stream.kernel()) {
                    (stream.demand, has_changed) = (demand, true);
                }
            }
        }
        self.fruitless_looks = if has_changed {
            0
        } else {
            self.fruitless_looks + 1
        };
        self.next_look = now + self.time_to_look(streams);
        has_changed || self.is_outdated
    }

    fn time_to_look(&self, streams: &[Stream]) -> f64 {
        let flowing = self.own(streams).filter(|it| it.is_flowing());
        let inflows = flowing
            .clone()
            .map(|it| (it.place, it.pace.rate * it.demand.misses.lines));
        let each = self
            .caches
            .iter()
            .map(|cache| cache.time_to_change(inflows.clone()));
        let mut time = each.fold(f64::INFINITY, f64::min) * PATIENCE.powi(self.fruitless_looks);
        // Misses fall when a tenant has touched enough lines, unless it loses them as fast.
        for stream in flowing.filter(|_| self.fruitless_looks < 2) {
            for cache in &self.caches {
                let (lines, most) = (cache.lines[stream.place], cache.room_for(stream.place));
                let work = stream.kernel().misses.work_until_hits(lines, most) - stream.new_work;
                time = time.min(work / stream.pace.rate);
            }
        }
        time.max(self.network.idle.l2 / 2.0)
            .max(self.grain(streams))
    }

    /// The cycles by which a change may come late to the other kernels.
    fn grain(&self, streams: &[Stream]) -> f64 {
        let moving = self.own(streams).filter(|it| it.is_moving());
        let (count, rates) = moving.fold((0.0, 0.0), |(count, rates), it| {
            (count + 1.0, rates + it.pace.rate)
        });
        let mean_kernel = count / f64::max(rates, f64::MIN_POSITIVE);
        GRAIN * count * mean_kernel
    }

    /// Priority preempts no block. So a kernel whose blocks are not in place yet waits for those of
    /// others to end, which are half over on average.
    fn wait_for_room(&self, streams: &[Stream], tenant: usize) -> f64 {
        let own = &streams[tenant];
        if !own.grant.has_priority || own.waiting_kernel().is_some() {
            return 0.0;
        }
        let others = self.own(streams).filter(|it| !it.grant.has_priority);
        let sms: f64 = (others
            .clone()
            .filter(|it| it.is_running())
            .map(|it| it.stage.sms))
        .sum();
        let all = self.shared_sms.as_ref().map_or(0, Regions::sm_count) as f64;
        let needed = own.kernel().blocks.min(own.grant.sm_count as f64);
        let taken = (1.0 - (all - sms) / needed).clamp(0.0, 1.0);
        taken * others.map(Stream::block_life).fold(0.0, f64::max) / 2.0
    }

    /// Gives the running kernels their SMs.
    fn place(&self, streams: &mut [Stream], now: f64) {
        let tenants = self.tenants.iter().copied();
        let mut running = Each::from_iter(tenants.filter(|&it| streams[it].is_running()));
        let Some(regions) = &self.shared_sms else {
            for tenant in running {
                let stream = &mut streams[tenant];
                if stream.stage.blocks == 0.0 {
                    let sms = stream.grant.sm_count;
                    stream.take_room(FreeSms::new(sms).offer(stream.kernel(), sms as f64), now);
                }
            }
            return;
        };
        // Kernels go by age. But one with priority goes before others that have blocks to place.
        let has_priorities = self.own(streams).any(|it| it.grant.has_priority);
        let goes_late = |it: &Stream| has_priorities && !it.grant.has_priority && !it.stage.is_last;
        running.sort_by(|&a, &b| {
            let (a, b) = (&streams[a], &streams[b]);
            (goes_late(a).cmp(&goes_late(b))).then(a.started_at.total_cmp(&b.started_at))
        });
        let (early, late) =
            running.split_at(running.partition_point(|&it| !goes_late(&streams[it])));
        let mut free = regions.all_free();
        let give = |free: &mut FreeRegions<'_>, stream: &mut Stream| {
            let limit = stream.grant.sm_count as f64;
            stream.take_room(free.offer(stream.place, stream.kernel(), limit), now);
            free.take(stream.place, stream.kernel(), &stream.stage);
        };
        early
            .iter()
            .for_each(|&it| give(&mut free, &mut streams[it]));
        for stream in self.own(streams).filter(|_| !late.is_empty()) {
            if let Some(kernel) = stream.waiting_kernel() {
                let room = free.offer(stream.place, kernel, stream.grant.sm_count as f64);
                free.take(
                    stream.place,
                    kernel,
                    &Stage::new(kernel, kernel.blocks, room),
                );
            }
        }
        late.iter()
            .for_each(|&it| give(&mut free, &mut streams[it]));
    }

    /// Gives the running kernels their paces from `now` on.
    pub fn solve(&mut self, streams: &mut [Stream], now: f64) {
        self.place(streams, now);
        let moving = self.tenants.iter().copied();
        let moving = Each::from_iter(moving.filter(|&it| streams[it].is_moving()));
        let is_crowd = moving.len() >= CROWD;
        if is_crowd && now < self.solved_until {
            self.pace_newcomers(streams, &moving);
            // A newcomer may be far shorter than the kernels that were solved for.
            self.solved_until = (self.solved_until).min(self.solved_at + self.grain(streams));
        }
        self.is_outdated = is_crowd && now < self.solved_until;
        if self.is_outdated {
            self.next_look = self.next_look.min(self.solved_until);
            return;
        }
        (self.tenants.iter()).for_each(|&it| streams[it].catch_up(now));
        for (&tenant, pace) in moving.iter().zip(self.paces(streams, &moving)) {
            streams[tenant].set_pace(pace, &self.network.idle);
        }
        self.solved_at = now;
        self.solved_until = match is_crowd {
            true => now + self.grain(streams),
            false => now,
        };
        self.fruitless_looks = self.fruitless_looks.min(1);
        self.next_look = self.next_look.min(now + self.time_to_look(streams));
    }

    fn flows<'a>(&self, streams: &'a [Stream], moving: &[usize]) -> Each<Flow<'a>> {
        let mut flows = Each::from_iter(moving.iter().map(|&it| streams[it].flow()));
        self.topology.share_ports(&mut flows);
        if let Some(regions) = &self.shared_sms {
            placement::share_sms(&mut flows, regions.sm_count() as f64, &self.network.idle);
        }
        flows
    }

    /// Gives the kernels that have begun a stage their paces at the delays of the last solution.
    fn pace_newcomers(&self, streams: &mut [Stream], moving: &[usize]) {
        let each = moving.iter().zip(self.flows(streams, moving));
        let newcomers = each.filter(|(tenant, _)| !streams[**tenant].has_pace);
        let pace = |(&tenant, flow)| (tenant, self.network.pace_of(&self.topology, &flow));
        for (tenant, pace) in Each::from_iter(newcomers.map(pace)) {
            streams[tenant].set_pace(pace, &self.network.idle);
        }
    }

    /// Solves the network, unless these kernels have met before.
    fn paces(&mut self, streams: &[Stream], moving: &[usize]) -> Each<Pace> {
        let add = |key, &tenant: &usize| streams[tenant].add_to(key);
        let key = (moving.len() < CROWD).then(|| moving.iter().fold(Seed(0), add).0);
        if let Some(known) = key.and_then(|key| self.solutions.get(&key)) {
            self.launch_waits.copy_from_slice(&known.launch_waits);
            return Each::from_slice(&known.paces);
        }
        let flows = self.flows(streams, moving);
        let paces = Each::from_slice(self.network.solve(&self.topology, &flows));
        self.launch_waits.clear();
        self.launch_waits.extend(self.network.launch_waits());
        if let Some(key) = key.filter(|_| self.solutions.len() < KEPT_SOLUTIONS) {
            let solution = Solution {
                paces: paces[..].into(),
                launch_waits: self.launch_waits[..].into(),
            };
            self.solutions.insert(key, solution);
        }
        paces
    }

    /// What its domains add to the mean read of a launch from `side`, whose lines were last read at
    /// that time.
    pub fn read_delay(&self, side: usize, read_at: Option<f64>) -> f64 {
        let (idle, domains) = (&self.network.idle, self.topology.domains.iter());
        let delay = |((domain, cache), waits): ((&Domain, &Residency), &LaunchWaits)| {
            let miss = idle.dram + waits.dram + f64::from(domain.side != side) * idle.link;
            let misses = read_at.is_none_or(|it| it < cache.horizon);
            domain.share * (waits.slice + f64::from(misses) * miss)
        };
        domains
            .zip(&self.caches)
            .zip(&self.launch_waits)
            .map(delay)
            .sum()
    }

    /// Over time a tenant loses as many lines as it brings in, to those who bring theirs into its
    /// domains.
    pub fn count_evictions(&self, streams: &mut [Stream], causes: &mut [Causes]) {
        let new_lines = |&tenant: &usize| std::mem::take(&mut streams[tenant].tally.new_lines);
        let (new_lines, count) = (
            Each::from_iter(self.tenants.iter().map(new_lines)),
            causes.len(),
        );
        for ((&tenant, own), lost) in self
            .tenants
            .iter()
            .zip(&self.topology.routes)
            .zip(&new_lines)
        {
            let meets =
                |routes: &Vec<Route>| routes.iter().any(|a| own.iter().any(|b| a.home == b.home));
            let pressures = (self.topology.routes.iter().zip(&new_lines))
                .map(|(routes, lines)| f64::from(meets(routes)) * lines);
            let all = pressures.clone().sum::<f64>().max(1.0);
            causes[tenant].evicted_by = vec![0; count];
            for (&other, pressure) in self.tenants.iter().zip(pressures) {
                causes[tenant].evicted_by[other] = (lost * pressure / all).round() as u64;
            }
        }
    }
}
