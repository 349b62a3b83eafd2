//! Finds the GPCs. The SMs of one share a clock, so their cycle counters agree.

use super::{Probe, disturbed};
use crate::{BackendError, Cycles};

/// Counters that are read at one moment agree within about a hundred cycles in a GPC.
const TOLERANCE: Cycles = Cycles(1000);
const READINGS: usize = 3;

/// Each SM's GPC, numbered in the order of their first SMs.
pub(super) fn find(probe: &mut dyn Probe, sm_sides: &[usize]) -> Result<Vec<usize>, BackendError> {
    let mut seen = Vec::new();
    for _ in 0..READINGS {
        let gpcs = group_by_counter(&probe.counters()?, sm_sides);
        if seen.contains(&gpcs) {
            return Ok(gpcs);
        }
        seen.push(gpcs);
    }
    Err(disturbed(format_args!(
        "no two of {READINGS} readings of the SMs' clocks gave the same GPCs"
    )))
}

/// Each SM's GPC from one reading of [`Probe::counters`], numbered in the order of their first SMs.
pub fn group_by_counter(counters: &[Cycles], sm_sides: &[usize]) -> Vec<usize> {
    let mut firsts: Vec<(Cycles, usize)> = Vec::new();
    let gpc = |(&counter, &side): (&Cycles, &usize)| {
        let agrees = |&(other, other_side): &(Cycles, usize)| {
            other_side == side && other.0.abs_diff(counter.0) <= TOLERANCE.0
        };
        firsts.iter().position(agrees).unwrap_or_else(|| {
            firsts.push((counter, side));
            firsts.len() - 1
        })
    };
    counters.iter().zip(sm_sides).map(gpc).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_counters_on_one_side_make_a_gpc() {
        let counters = [50_000, 71_000, 50_040, 50_010, 70_980].map(Cycles);
        assert_eq!(
            group_by_counter(&counters, &[0, 0, 0, 1, 0]),
            [0, 1, 0, 2, 1]
        );
    }
}
