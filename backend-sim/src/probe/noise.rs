//! What refresh, other clocks and other programs add to a card's timings.

use fgpu_core::{Cycles, Seed};

/// Delays that are drawn anew for each timed access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// Every time grows by up to this much.
    pub jitter: Cycles,
    /// The share of the times that are outliers.
    pub outlier_share: f64,
    /// An outlier grows by up to this much more.
    pub outlier: Cycles,
}

impl Noise {
    /// Exact times.
    pub const NONE: Self = Self {
        jitter: Cycles(0),
        outlier_share: 0.0,
        outlier: Cycles(0),
    };

    /// Assumed for a card that nobody else uses.
    pub const QUIET: Self = Self {
        jitter: Cycles(4),
        outlier_share: 0.02,
        outlier: Cycles(1000),
    };

    /// Assumed for a card whose memory another program keeps saturated.
    pub const BUSY: Self = Self {
        jitter: Cycles(600),
        outlier_share: 0.5,
        outlier: Cycles(5000),
    };

    #[inline]
    pub(super) fn delay(&self, draw: Seed) -> Cycles {
        let up_to = |most: Cycles, index| Cycles(draw.at(index) % most.0.saturating_add(1));
        let jitter = up_to(self.jitter, 0);
        if (draw.at(1) as f64) < self.outlier_share * u64::MAX as f64 {
            return jitter + up_to(self.outlier, 2);
        }
        jitter
    }
}
