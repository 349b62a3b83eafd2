//! The bisection for the lowest rate at which some launches are still fast enough.

use fgpu_core::{Bandwidth, DramShare};

/// This many bisections narrow a search to within 1%.
pub const BISECTIONS: usize = 10;
/// The lowest rate to try, as a fraction of the peak. Uncoalesced accesses can fill the DRAM at
/// this rate.
const LOWEST: f64 = 1.0 / 64.0;

/// The state of one bisection. Its rates are in bytes a second.
#[derive(Clone, Copy)]
pub struct Search {
    low: f64,
    high: f64,
    /// Whether `high` was fast enough. It never is for launches that hit in a cache, that cannot be
    /// paced, or to which the throttle's own instructions add too much.
    is_found: bool,
    /// The upper limit of the result.
    ceiling: f64,
}

impl Search {
    pub fn new(share: DramShare) -> Self {
        Self {
            low: LOWEST * share.own(),
            high: share.most(),
            is_found: false,
            ceiling: share.ceiling(),
        }
    }

    /// The rate to try.
    pub fn next(&self) -> Option<Bandwidth> {
        Some(Bandwidth(self.middle() as u64))
    }

    pub fn narrow(&mut self, was_fast_enough: bool) {
        if was_fast_enough {
            (self.high, self.is_found) = (self.middle(), true);
        } else {
            self.low = self.middle();
        }
    }

    pub fn result(&self) -> Option<Bandwidth> {
        let rate = self.high.min(self.ceiling);
        self.is_found.then_some(Bandwidth(rate as u64))
    }

    fn middle(&self) -> f64 {
        (self.low * self.high).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In GB/s, for launches that need `needed` of them on half of a card that has 3,000.
    fn found(needed: u64, is_colored: bool) -> Option<u64> {
        const GIGA: u64 = 1_000_000_000;
        let mut search = Search::new(DramShare {
            peak: Bandwidth(3000 * GIGA),
            fraction: 0.5,
            is_colored,
        });
        for _ in 0..BISECTIONS {
            search.narrow(search.next().unwrap().0 >= needed * GIGA);
        }
        search.result().map(|rate| rate.0 / GIGA)
    }

    #[test]
    fn streams_and_gathers_get_what_they_need_and_under_one_percent_more() {
        for needed in [100, 1400, 2000] {
            let rate = found(needed, true).unwrap();
            assert!((needed..=needed + needed / 100).contains(&rate), "{rate}");
        }
    }

    #[test]
    fn launches_that_hit_in_a_cache_get_no_rate() {
        assert_eq!([found(3100, true), found(5000, false)], [None; 2]);
    }

    #[test]
    fn without_colors_a_stream_gets_no_more_than_its_fraction() {
        assert_eq!(found(2500, false), Some(1500));
    }
}
