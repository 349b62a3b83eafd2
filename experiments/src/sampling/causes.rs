//! What the measured tenant's requests met while samples were taken.

use fgpu_core::{Causes, Nanos};

#[derive(Default)]
pub struct CauseTally {
    /// Steps, each with its end, from before it was known when the first sample starts.
    undecided: Vec<(Nanos, Causes)>,
    total: Option<Causes>,
}

impl CauseTally {
    /// Takes a step that lasted `until`. It counts if it reaches past the first sample's `start`.
    pub fn observe(&mut self, until: Nanos, causes: Causes, start: Option<Nanos>) {
        self.undecided.push((until, causes));
        let Some(start) = start else {
            return;
        };
        for (_, step) in self.undecided.drain(..).filter(|&(end, _)| end > start) {
            add(self.total.get_or_insert_default(), &step);
        }
    }

    pub fn total(self) -> Option<Causes> {
        self.total
    }
}

fn add(total: &mut Causes, step: &Causes) {
    total.requests += step.requests;
    total.sectors += step.sectors;
    total.loads += step.loads;
    total.l2_hits += step.l2_hits;
    total.dram_accesses += step.dram_accesses;
    total.row_conflicts += step.row_conflicts;
    total.tlb_misses += step.tlb_misses;
    let tenants = total.evicted_by.len().max(step.evicted_by.len());
    total.evicted_by.resize(tenants, 0);
    for (total, lines) in total.evicted_by.iter_mut().zip(&step.evicted_by) {
        *total += lines;
    }
    for (&resource, &time) in &step.queued {
        *total.queued.entry(resource).or_default() += time;
    }
}
