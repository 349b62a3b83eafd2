//! Watches a client's running jobs, and has its neighbors stop while one is urgent.
//!
//! This takes a thread, since a client may do anything while its job runs. A worker watches its own
//! jobs as it waits for them.

use fgpu_core::{Nanos, Urgency};
use parking_lot::MutexGuard;

use super::Gate;
use crate::linux::protocol::now;
use crate::linux::urgency_page::UrgencyPage;

/// A sleep can overshoot, so it ends this much before a job becomes urgent.
const WAKING: Nanos = Nanos::micros(200);
/// A job that is urgent for this long, and for as long as its deadline, is one that its client has
/// forgotten to wait for. The neighbors then go on.
const FORGOTTEN: Nanos = Nanos::millis(1000);

impl Gate {
    pub fn set_urgency(&self, urgency: Option<Urgency>) {
        self.state.lock().urgency = urgency;
        self.changed.notify_one();
    }

    /// Runs until [`Self::end_watch`].
    pub fn watch(&self, page: &UrgencyPage, partition: usize) {
        let mut state = self.state.lock();
        // The release of the oldest job while it is urgent, and since when it has been.
        let mut urgent: Option<(Nanos, Nanos)> = None;
        while !state.is_watch_over {
            let mut releases = Vec::from_iter(state.running.values().map(|it| it.1));
            releases.sort_unstable();
            let Some((urgency, &oldest)) = state.urgency.zip(releases.first()) else {
                // A worker's bit is its own to clear.
                urgent.take().inspect(|_| page.set_urgent(partition, false));
                self.changed.wait(&mut state);
                continue;
            };
            // A client's job never gets all SMs, since its streams cannot move while it runs.
            let urgency = Urgency::new(urgency.target, urgency.runtime, urgency.runtime);
            let slack = urgency.begins(&releases, 1.0, page.reaction()) - now();
            let since = urgent
                .filter(|it| it.0 == oldest)
                .map_or_else(now, |it| it.1);
            urgent = (slack == Nanos(0)).then_some((oldest, since));
            let left = since + FORGOTTEN.max(urgency.target) - now();
            page.set_urgent(partition, urgent.is_some() && left > Nanos(0));
            match (slack, left) {
                (Nanos(0), Nanos(0)) => self.changed.wait(&mut state),
                (Nanos(0), _) => _ = self.changed.wait_for(&mut state, left.into()),
                _ if slack <= WAKING => MutexGuard::unlocked(&mut state, std::thread::yield_now),
                _ => _ = self.changed.wait_for(&mut state, (slack - WAKING).into()),
            }
        }
        page.forget(partition);
    }

    pub fn end_watch(&self) {
        self.state.lock().is_watch_over = true;
        self.changed.notify_one();
    }
}
