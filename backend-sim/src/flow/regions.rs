//! The SMs for which tenants compete, in regions whose SMs all have the same tenants.

use fgpu_core::{Grant, Layout};
use itertools::Itertools;
use smallvec::SmallVec;

use super::description::Kernel;
use super::placement::{FreeSms, Room, Stage};

pub(super) struct Regions {
    /// The size of each.
    sms: Vec<usize>,
    /// By tenant, its regions. Those that fewest others have come first.
    of_tenants: Vec<Vec<usize>>,
}

impl Regions {
    pub fn new(layout: &Layout, grants: &[&Grant]) -> Self {
        let users = |sm| Vec::from_iter(grants.iter().positions(|it| it.has_sm(sm)));
        let used = (0..layout.sm_count())
            .map(users)
            .filter(|it| !it.is_empty());
        let sorted = used.sorted_by_key(|users| (users.len(), users.clone()));
        let (sms, users): (Vec<_>, Vec<_>) = sorted.dedup_with_count().unzip();
        let of_tenant = |tenant| users.iter().positions(|it| it.contains(&tenant)).collect();
        Self {
            of_tenants: (0..grants.len()).map(of_tenant).collect(),
            sms,
        }
    }

    pub fn sm_count(&self) -> usize {
        self.sms.iter().sum()
    }

    pub fn all_free(&self) -> FreeRegions<'_> {
        FreeRegions {
            of_tenants: &self.of_tenants,
            free: self.sms.iter().map(|&sms| FreeSms::new(sms)).collect(),
        }
    }
}

/// What the kernels that have been placed so far have left of each region.
pub(super) struct FreeRegions<'a> {
    of_tenants: &'a [Vec<usize>],
    free: SmallVec<[FreeSms; 4]>,
}

impl FreeRegions<'_> {
    /// What a tenant's kernel gets that may occupy `limit` SMs.
    pub fn offer(&self, tenant: usize, kernel: &Kernel, limit: f64) -> Room {
        let add = |room: Room, &region: &usize| {
            let more = self.free[region].offer(kernel, limit - room.sms);
            Room {
                sms: room.sms + more.sms,
                slots: room.slots + more.slots,
            }
        };
        self.of_tenants[tenant].iter().fold(Room::default(), add)
    }

    /// Takes what a tenant's kernel holds in `stage`, from one of its regions after another.
    pub fn take(&mut self, tenant: usize, kernel: &Kernel, stage: &Stage) {
        let Some((&last, earlier)) = self.of_tenants[tenant].split_last() else {
            return;
        };
        let mut rest = *stage;
        for &region in earlier {
            let sms = self.free[region].offer(kernel, rest.sms).sms;
            let blocks = rest.blocks * sms / rest.sms.max(f64::MIN_POSITIVE);
            self.free[region].take(
                kernel,
                &Stage {
                    sms,
                    blocks,
                    ..rest
                },
            );
            (rest.sms, rest.blocks) = (rest.sms - sms, rest.blocks - blocks);
        }
        self.free[last].take(kernel, &rest);
    }
}
