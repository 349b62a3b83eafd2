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
            self.total.get_or_insert_default().add(&step);
        }
    }

    pub fn total(self) -> Option<Causes> {
        self.total
    }
}
