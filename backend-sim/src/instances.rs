//! The model of MIG. Its instances share no SM, L2 slice, DRAM channel or launch path, so each is
//! simulated as a chip with one tenant. Power, which they do share, is not simulated at all.

use fgpu_core::{BackendError, Causes, Cycles, Grant};

use crate::job::Job;
use crate::level::{Chip, KernelRun};

pub(crate) struct Instances(Vec<Instance>);

struct Instance {
    chip: Box<dyn Chip>,
    /// Whether its tenant queues its jobs ahead, and so never becomes idle.
    is_queued: bool,
    is_busy: bool,
    /// The end of a job that has been simulated, and is yet to be reported.
    next_end: Option<Cycles>,
}

impl Instances {
    /// From each tenant's chip, and whether it queues its jobs ahead.
    pub fn new(chips: impl IntoIterator<Item = (Box<dyn Chip>, bool)>) -> Self {
        let instance = |(chip, is_queued)| Instance {
            chip,
            is_queued,
            is_busy: false,
            next_end: None,
        };
        Self(chips.into_iter().map(instance).collect())
    }
}

impl Chip for Instances {
    fn submit(&mut self, tenant: usize, at: Cycles) {
        self.0[tenant].is_busy = true;
        self.0[tenant].chip.submit(0, at);
    }

    fn run_to_job(&mut self, until: Cycles) -> Result<Option<(usize, Cycles)>, BackendError> {
        for own in (self.0.iter_mut()).filter(|it| it.is_busy && it.next_end.is_none()) {
            own.next_end = own.chip.run_to_job(until)?.map(|(_, end)| end);
        }
        let ends = self.0.iter().enumerate();
        let ends = ends.filter_map(|(tenant, own)| Some((tenant, own.next_end?)));
        let first = ends.filter(|it| it.1 <= until).min_by_key(|it| it.1);
        if let Some((tenant, _)) = first {
            let own = &mut self.0[tenant];
            (own.next_end, own.is_busy) = (None, own.is_queued);
        }
        Ok(first)
    }

    fn repartition(&mut self, tenant: usize, grant: &Grant) {
        self.0[tenant].chip.repartition(0, grant);
    }

    fn set_yielding(&mut self, tenant: usize, is_yielding: bool, at: Cycles) {
        self.0[tenant].chip.set_yielding(0, is_yielding, at);
    }

    fn job(&mut self, tenant: usize) -> (&mut Job, usize) {
        self.0[tenant].chip.job(0)
    }

    fn causes(&mut self) -> Vec<Causes> {
        let count = self.0.len();
        let of_tenant = |(tenant, own): (usize, &mut Instance)| {
            let mut causes = own.chip.causes().remove(0);
            let lost = std::mem::replace(&mut causes.evicted_by, vec![0; count]);
            causes.evicted_by[tenant] = lost.iter().sum();
            causes
        };
        self.0.iter_mut().enumerate().map(of_tenant).collect()
    }

    fn kernel_runs(&mut self, tenant: usize) -> Vec<KernelRun> {
        self.0[tenant].chip.kernel_runs(0)
    }
}
