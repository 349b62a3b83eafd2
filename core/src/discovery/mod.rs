//! Learns a GPU's layout from timing alone.

mod channels;
mod fingerprints;
mod gpcs;
mod modules;
mod palette;
mod probe;
mod sides;
mod solve;
mod survey;

pub use gpcs::group_by_counter;
pub use modules::{Modules, SharedResource, row_conflicts, shared_resources};
pub use palette::Palette;
pub use probe::{Access, Probe, Reader, Trial};
pub use sides::Sides;
pub use survey::{Latencies, Survey};

use crate::{BackendError, Cycles, LINE_BYTES, PAGE};

/// The address bits that tell the lines of a page apart.
pub const LINE_BITS: u64 = PAGE.0 - LINE_BYTES;

/// The least of `tries` times for each trial.
fn least_times(
    probe: &mut dyn Probe,
    batch: &[Trial],
    tries: usize,
) -> Result<Vec<Cycles>, BackendError> {
    let mut least = probe.time(batch)?;
    for _ in 1..tries {
        for (least, time) in least.iter_mut().zip(probe.time(batch)?) {
            *least = time.min(*least);
        }
    }
    Ok(least)
}

/// The middle value, or the upper of the two.
fn median<T: Copy + Default + Ord>(values: impl IntoIterator<Item = T>) -> T {
    let mut sorted: Vec<T> = values.into_iter().collect();
    sorted.sort_unstable();
    sorted.get(sorted.len() / 2).copied().unwrap_or_default()
}

/// The error for timings that a quiet GPU would not give.
fn disturbed(evidence: impl std::fmt::Display) -> BackendError {
    BackendError::Failed(format!(
        "the GPU's timing is too noisy to probe: {evidence}. Is another program using it? Probe \
         again once it is idle; the simulator needs no probe"
    ))
}
