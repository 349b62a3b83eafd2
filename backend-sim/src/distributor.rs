//! The block scheduler: it decides which SM gets which kernel's next block.
//!
//! It deals blocks to the GPCs in rotation, and within each to its TPCs, wherever there is room.
//! An SM is kept for the oldest kernel that could still use it, so a younger one gets only what is
//! left over.

use fgpu_core::{Grant, Profile};

use crate::grid::{Grid, Room};

/// Successive SMs form a TPC, on the chips whose TPCs matter.
const SMS_PER_TPC: usize = 2;

/// A block and the SM that it starts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Placement {
    pub tenant: usize,
    pub sm: usize,
    pub block: u64,
    pub warps: u32,
    /// Whether the SM has had no block of this kernel before.
    pub is_first: bool,
}

#[derive(Clone, Copy, Default)]
struct Presence {
    is_allowed: bool,
    was_used: bool,
    blocks: u32,
}

/// A tenant's share of the SMs, and the kernel that runs in it.
struct Client {
    by_sm: Vec<Presence>,
    /// How many more SMs it may occupy. One comes back when its last block leaves an SM.
    credits: usize,
    grid: Grid,
    placed: u64,
    /// Its blocks are switched out, and take no room.
    is_paused: bool,
}

impl Client {
    /// It joins another tenant on an SM only if it may occupy more than are `empty`.
    fn wants(&self, sm: usize, is_empty: bool, empty: usize) -> bool {
        let here = self.by_sm[sm];
        let spare = if is_empty { 0 } else { empty };
        !self.is_paused && here.is_allowed && (here.blocks > 0 || self.credits > spare)
    }

    fn room_taken(&self, sm: usize) -> Room {
        let blocks = if self.is_paused {
            0
        } else {
            self.by_sm[sm].blocks
        };
        self.grid.block * blocks.into()
    }
}

/// A ring through the GPCs and their ports in turn, which meets one SM of every TPC before the
/// other of any.
fn successors(profile: &Profile) -> Vec<usize> {
    let sm_gpcs = profile.layout().sm_gpcs;
    let sharers = (profile.crossbar.port.as_ref()).map_or(1, |port| usize::from(port.sms));
    let mut order: Vec<usize> = (0..sm_gpcs.len()).collect();
    order.sort_by_key(|&sm| {
        let in_gpc = sm - sm_gpcs.partition_point(|&gpc| gpc < sm_gpcs[sm]);
        (in_gpc % SMS_PER_TPC, in_gpc % sharers, in_gpc)
    });
    let mut successors = vec![0; order.len()];
    for (place, &sm) in order.iter().enumerate() {
        successors[sm] = order[(place + 1) % order.len()];
    }
    successors
}

pub(crate) struct Distributor {
    capacity: Room,
    sm_count: usize,
    /// By SM, the one that is dealt to next.
    successors: Vec<usize>,
    clients: Vec<Client>,
    /// By SM, how many tenants have blocks there, and how many SMs have none.
    occupants: Vec<u8>,
    empty: usize,
    /// The tenants that have blocks to place, the oldest kernel first.
    queue: Vec<usize>,
    cursor: usize,
    /// How many SMs from the cursor on might take a block.
    candidates: usize,
}

impl Distributor {
    /// For tenants that have no SMs yet.
    pub fn new(profile: &Profile, tenants: usize) -> Self {
        let successors = successors(profile);
        let sm_count = successors.len();
        let client = |_| Client {
            by_sm: vec![Presence::default(); sm_count],
            credits: 0,
            grid: Grid::default(),
            placed: 0,
            is_paused: false,
        };
        Self {
            capacity: Room::of_sm(&profile.sm),
            successors,
            sm_count,
            clients: (0..tenants).map(client).collect(),
            occupants: vec![0; sm_count],
            empty: sm_count,
            queue: Vec::new(),
            cursor: 0,
            candidates: 0,
        }
    }

    /// Gives other SMs to a tenant that has no blocks on any.
    pub fn reseat(&mut self, tenant: usize, grant: &Grant) {
        let client = &mut self.clients[tenant];
        client.credits = grant.sm_count;
        for (sm, here) in client.by_sm.iter_mut().enumerate() {
            here.is_allowed = grant.sms.as_ref().is_none_or(|sms| sms.contains(sm));
        }
    }

    /// Takes the next kernel of a tenant whose last one has ended.
    pub fn launch(&mut self, tenant: usize, grid: Grid) {
        let client = &mut self.clients[tenant];
        (client.grid, client.placed) = (grid, 0);
        client.by_sm.iter_mut().for_each(|sm| sm.was_used = false);
        self.queue.push(tenant);
        (self.cursor, self.candidates) = (0, self.sm_count);
    }

    /// Frees the room of one of a tenant's blocks.
    pub fn retire(&mut self, tenant: usize, sm: usize) {
        let client = &mut self.clients[tenant];
        client.by_sm[sm].blocks -= 1;
        let leaves = client.by_sm[sm].blocks == 0;
        client.credits += usize::from(leaves);
        self.occupants[sm] -= u8::from(leaves);
        self.empty += usize::from(self.occupants[sm] == 0);
        // No block had a place before, so only this SM can take one, unless a credit came back.
        self.candidates = if leaves || self.candidates > 0 {
            self.sm_count
        } else {
            1
        };
        self.cursor = sm;
    }

    pub fn set_paused(&mut self, tenant: usize, is_paused: bool) {
        self.clients[tenant].is_paused = is_paused;
        self.candidates = self.sm_count;
    }

    /// Places one more block, if any has a place.
    pub fn place(&mut self) -> Option<Placement> {
        while self.candidates > 0 && !self.queue.is_empty() {
            let sm = self.cursor;
            self.cursor = self.successors[sm];
            self.candidates -= 1;
            if let Some(tenant) = self.taker(sm) {
                return Some(self.assign(tenant, sm));
            }
        }
        self.candidates = 0;
        None
    }

    /// The tenant whose block can start on `sm` now.
    fn taker(&self, sm: usize) -> Option<usize> {
        let mut waiting = self.queue.iter().copied();
        let tenant = waiting
            .find(|&tenant| self.clients[tenant].wants(sm, self.occupants[sm] == 0, self.empty))?;
        let taken = self.clients.iter().map(|client| client.room_taken(sm));
        let needed = taken.fold(self.clients[tenant].grid.block, |sum, room| sum + room);
        needed
            .excess_over(self.capacity)
            .is_none()
            .then_some(tenant)
    }

    fn assign(&mut self, tenant: usize, sm: usize) -> Placement {
        let client = &mut self.clients[tenant];
        let here = &mut client.by_sm[sm];
        let placement = Placement {
            tenant,
            sm,
            block: client.placed,
            warps: client.grid.block.warps as u32,
            is_first: !std::mem::replace(&mut here.was_used, true),
        };
        let arrives = here.blocks == 0;
        here.blocks += 1;
        client.credits -= usize::from(arrives);
        self.empty -= usize::from(self.occupants[sm] == 0);
        self.occupants[sm] += u8::from(arrives);
        client.placed += 1;
        let is_last = client.placed == client.grid.blocks;
        if is_last {
            self.queue.retain(|&other| other != tenant);
        }
        // Go round again, unless this merely refilled the one SM that had room.
        if arrives || is_last || self.candidates > 0 || self.taker(sm).is_some() {
            self.candidates = self.sm_count;
        }
        placement
    }
}
