//! The mechanism `yield` in a scenario: jobs become urgent, and best-effort tenants stop for them.

use fgpu_core::{Nanos, Partition};

use super::Scenario;

const NEVER: Nanos = Nanos(u64::MAX);

impl Scenario<'_> {
    /// Finds the jobs that are urgent now, among those that run and those that are `due` to start.
    /// Best-effort tenants then stop, and leave `due`. Returns when to look again.
    pub(super) fn yield_to_urgent_jobs(&mut self, due: &mut Vec<usize>) -> Nanos {
        let tenants = 0..self.states.len();
        let best_effort = Vec::from_iter(tenants.clone().filter(|&it| self.yields(it)));
        let stretch = |&it: &usize| self.warm.chip.job(it).0.checkpoints.longest_stretch;
        let reaction = best_effort.iter().map(stretch).max().unwrap_or_default();
        let mut next_look = NEVER;
        for tenant in tenants {
            let starts = due.contains(&tenant);
            let begins = self.urgency_begins(tenant, starts, reaction);
            self.states[tenant].is_urgent |= begins <= self.now;
            if !self.states[tenant].is_urgent {
                next_look = next_look.min(begins);
            }
            if starts {
                self.widen_if_urgent(tenant);
            }
        }
        let has_urgent_job = self.states.iter().any(|it| it.is_urgent);
        let now = self.warm.cycle(self.now);
        for tenant in 0..self.states.len() {
            let is_yielding = has_urgent_job && best_effort.contains(&tenant);
            self.warm.chip.set_yielding(tenant, is_yielding, now);
        }
        due.retain(|it| !(has_urgent_job && best_effort.contains(it)));
        next_look
    }

    fn yields(&self, tenant: usize) -> bool {
        let own = self.states[tenant].partition.as_ref();
        own.is_some_and(Partition::yields)
    }

    /// When a tenant's jobs become urgent unless it gets further, if one runs or `starts` now.
    fn urgency_begins(&mut self, tenant: usize, starts: bool, reaction: Nanos) -> Nanos {
        let state = &self.states[tenant];
        let (job, launch) = match state.running_since {
            Some(since) => (state.launched - 1, since),
            None if starts => (state.launched, self.now),
            None => return NEVER,
        };
        let Some(urgency) = state.partition.as_ref().and_then(|it| it.urgency) else {
            return NEVER;
        };
        let (own, step) = self.warm.chip.job(tenant);
        let releases = self.tenants[tenant].arrivals.releases_from(job, &launch);
        urgency.begins(releases, own.checkpoints.left_at(step), reaction)
    }

    /// Gives a job that is about to start all SMs if it is urgent, and otherwise its own.
    fn widen_if_urgent(&mut self, tenant: usize) {
        let state = &mut self.states[tenant];
        let was_widened = std::mem::replace(&mut state.is_widened, state.is_urgent);
        if let Some(own) = state
            .partition
            .as_ref()
            .filter(|_| was_widened != state.is_urgent)
        {
            let mut partition = Partition::clone(own);
            if state.is_urgent {
                partition.sms = self.setup.simulator.layout.all_sms();
            }
            (self.warm.chip).repartition(tenant, &self.setup.grant(&partition));
        }
    }
}
