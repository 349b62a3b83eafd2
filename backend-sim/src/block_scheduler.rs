//! The block scheduler: it decides which SM gets which kernel's next block.
//!
//! It deals blocks to the GPCs in rotation, and within each to its TPCs, wherever there is room.
//! An SM is kept for the oldest kernel that could still use it, so a younger one gets only what is
//! left over. A kernel with priority counts as older than any without.

use fgpu_core::{Grant, Profile};

use crate::grid::{Grid, Resources};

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
    /// Whether the kernel has no more blocks to place.
    pub is_last: bool,
}

#[derive(Clone, Copy, Default)]
struct Residency {
    is_allowed: bool,
    was_used: bool,
    blocks: u32,
}

/// A tenant's share of the SMs, and the kernel that runs in it.
struct TenantState {
    by_sm: Vec<Residency>,
    /// How many more SMs the tenant may occupy. It gets one back when its last block leaves an SM.
    credits: usize,
    grid: Grid,
    placed: u64,
    /// Its blocks are switched out, and take no room.
    is_paused: bool,
    has_priority: bool,
    /// With priority and early launch, its next kernel's blocks take the room that its last ones
    /// leave. So it keeps the SMs that it has used, until its job ends.
    keeps_sms: bool,
    /// Whether it may use only some SMs, so that it cannot count on those that are empty.
    is_confined: bool,
}

impl TenantState {
    /// Whether the tenant would put a block on `sm`. It shares an SM with another tenant only if it
    /// may occupy more SMs than are `empty`.
    fn wants(&self, sm: usize, is_empty: bool, empty: usize) -> bool {
        let here = self.by_sm[sm];
        let spare = if is_empty || self.is_confined {
            0
        } else {
            empty
        };
        !self.is_paused && here.is_allowed && (here.blocks > 0 || self.credits > spare)
    }

    fn resources_used(&self, sm: usize) -> Resources {
        let blocks = if self.is_paused {
            0
        } else {
            self.by_sm[sm].blocks
        };
        self.grid.block * blocks.into()
    }
}

/// For each SM, the next in round-robin order. That order alternates between GPCs and ports, and
/// visits one SM of every TPC before the second of any.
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

pub(crate) struct BlockScheduler {
    capacity: Resources,
    sm_count: usize,
    /// By SM, the next in round-robin order.
    successors: Vec<usize>,
    tenants: Vec<TenantState>,
    /// By SM, how many tenants have blocks there, and how many SMs have none.
    occupants: Vec<u8>,
    empty: usize,
    /// The tenants that have blocks to place, the oldest kernel first.
    queue: Vec<usize>,
    cursor: usize,
    /// How many SMs from the cursor on might take a block.
    candidates: usize,
}

impl BlockScheduler {
    /// A scheduler whose tenants have no SMs until [`Self::repartition`] gives them some.
    pub fn new(profile: &Profile, tenants: usize) -> Self {
        let successors = successors(profile);
        let sm_count = successors.len();
        let state = |_| TenantState {
            by_sm: vec![Residency::default(); sm_count],
            credits: 0,
            grid: Grid::default(),
            placed: 0,
            is_paused: false,
            has_priority: false,
            keeps_sms: false,
            is_confined: false,
        };
        Self {
            capacity: Resources::of_sm(&profile.sm),
            successors,
            sm_count,
            tenants: (0..tenants).map(state).collect(),
            occupants: vec![0; sm_count],
            empty: sm_count,
            queue: Vec::new(),
            cursor: 0,
            candidates: 0,
        }
    }

    /// Gives other SMs to a tenant that has no blocks on any.
    pub fn repartition(&mut self, tenant: usize, grant: &Grant) {
        let state = &mut self.tenants[tenant];
        (state.credits, state.is_confined) = (grant.sm_count, grant.sms.is_some());
        state.has_priority = grant.has_priority;
        state.keeps_sms = grant.has_priority && grant.early_launch;
        for (sm, here) in state.by_sm.iter_mut().enumerate() {
            here.is_allowed = grant.has_sm(sm);
        }
    }

    /// Takes the next kernel of a tenant whose last one has ended.
    pub fn launch(&mut self, tenant: usize, grid: Grid) {
        let state = &mut self.tenants[tenant];
        (state.grid, state.placed) = (grid, 0);
        state.by_sm.iter_mut().for_each(|sm| sm.was_used = false);
        self.queue.push(tenant);
        self.queue.sort_by_key(|&it| !self.tenants[it].has_priority);
        (self.cursor, self.candidates) = (0, self.sm_count);
    }

    /// Frees the SMs that a tenant has kept for its job, and says whether it keeps any.
    pub fn end_job(&mut self, tenant: usize) -> bool {
        let state = &mut self.tenants[tenant];
        if state.keeps_sms {
            state.by_sm.iter_mut().for_each(|sm| sm.was_used = false);
            self.candidates = self.sm_count;
        }
        state.keeps_sms
    }

    /// Frees the resources of one of a tenant's blocks.
    pub fn retire(&mut self, tenant: usize, sm: usize) {
        let state = &mut self.tenants[tenant];
        state.by_sm[sm].blocks -= 1;
        let leaves = state.by_sm[sm].blocks == 0;
        state.credits += usize::from(leaves);
        self.occupants[sm] -= u8::from(leaves);
        self.empty += usize::from(self.occupants[sm] == 0);
        // No waiting block fit before, so only this SM can take one now, unless the tenant has left
        // the SM and so may occupy another.
        self.candidates = if leaves || self.candidates > 0 {
            self.sm_count
        } else {
            1
        };
        self.cursor = sm;
    }

    pub fn set_paused(&mut self, tenant: usize, is_paused: bool) {
        self.tenants[tenant].is_paused = is_paused;
        self.candidates = self.sm_count;
    }

    /// Places one more block, if any has a place.
    pub fn place(&mut self) -> Option<Placement> {
        while self.candidates > 0 && !self.queue.is_empty() {
            let sm = self.cursor;
            self.cursor = self.successors[sm];
            self.candidates -= 1;
            if let Some(tenant) = self.tenant_for(sm) {
                return Some(self.assign(tenant, sm));
            }
        }
        self.candidates = 0;
        None
    }

    /// The tenant whose block can start on `sm` now.
    fn tenant_for(&self, sm: usize) -> Option<usize> {
        let mut waiting = self.queue.iter().copied();
        let tenant = waiting
            .find(|&tenant| self.tenants[tenant].wants(sm, self.occupants[sm] == 0, self.empty))?;
        let is_kept = |state: &TenantState| state.keeps_sms && state.by_sm[sm].was_used;
        if !self.tenants[tenant].has_priority && self.tenants.iter().any(is_kept) {
            return None;
        }
        let taken = self.tenants.iter().map(|state| state.resources_used(sm));
        let needed = taken.fold(self.tenants[tenant].grid.block, |sum, used| sum + used);
        needed
            .excess_over(self.capacity)
            .is_none()
            .then_some(tenant)
    }

    fn assign(&mut self, tenant: usize, sm: usize) -> Placement {
        let state = &mut self.tenants[tenant];
        let (here, is_last) = (&mut state.by_sm[sm], state.placed + 1 == state.grid.blocks);
        let placement = Placement {
            tenant,
            sm,
            block: state.placed,
            warps: state.grid.block.warps as u32,
            is_first: !std::mem::replace(&mut here.was_used, true),
            is_last,
        };
        let arrives = here.blocks == 0;
        here.blocks += 1;
        state.credits -= usize::from(arrives);
        self.empty -= usize::from(self.occupants[sm] == 0);
        self.occupants[sm] += u8::from(arrives);
        state.placed += 1;
        if is_last {
            self.queue.retain(|&other| other != tenant);
        }
        // Scan all SMs again, unless this merely refilled the one SM that had room.
        if arrives || is_last || self.candidates > 0 || self.tenant_for(sm).is_some() {
            self.candidates = self.sm_count;
        }
        placement
    }
}
