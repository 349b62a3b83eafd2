//! A bootstrap interval for the mean of correlated samples.
//!
//! Means of successive batches absorb the correlation over short distances. What is left between
//! batches is modeled as a first-order autoregression, whose residuals are resampled. The interval
//! comes from the studentized means of those series, which also allows for the error of the model.

use fgpu_core::Seed;
use statrs::statistics::Statistics;

use super::{CONFIDENCE, nearest_rank};

/// Fewer samples say too little of their correlation.
const FEWEST_SAMPLES: usize = 20;
const MOST_BATCHES: usize = 32;
const RESAMPLES: u64 = 999;
/// The values with which a resampled series forgets its start.
const BURN_IN: usize = 16;
/// A correlation of 1 would mean that the samples tell nothing of the mean.
const MOST_CORRELATION: f64 = 0.95;
/// A resample that misses a lone outlier has next to no spread, and would make the interval endless.
/// So its standard error counts as this part of the samples' at least.
const LEAST_ERROR: f64 = 0.2;

/// Half the width of the interval, unless there are too few samples.
pub fn half_width(samples: &[f64]) -> Option<f64> {
    if samples.len() < FEWEST_SAMPLES {
        return None;
    }
    let batches = batch_means(samples);
    let fit = Fit::of(&batches);
    if batches.iter().all(|&batch| batch == batches[0]) {
        return Some(0.0);
    }
    let residuals = fit.residuals(&batches);
    let mut series = Vec::new();
    let mut studentized = Vec::from_iter((0..RESAMPLES).map(|resample| {
        let draws = Seed(Seed(0).at(resample));
        let mut value = 0.0;
        series.clear();
        series.extend((0..(BURN_IN + batches.len()) as u64).map(|step| {
            let drawn = residuals[draws.at(step) as u32 as usize % residuals.len()];
            value = fit.correlation * value + drawn;
            value
        }));
        let own = Fit::of(&series[BURN_IN..]);
        own.mean.abs() / own.standard_error.max(fit.standard_error * LEAST_ERROR)
    }));
    studentized.sort_unstable_by(f64::total_cmp);
    Some(nearest_rank(&studentized, 100.0 * CONFIDENCE)? * fit.standard_error)
}

fn batch_means(samples: &[f64]) -> Vec<f64> {
    let count = samples.len().min(MOST_BATCHES);
    let start = |batch: usize| batch * samples.len() / count;
    let mean = |batch| samples[start(batch)..start(batch + 1)].mean();
    (0..count).map(mean).collect()
}

/// A first-order autoregression.
struct Fit {
    mean: f64,
    correlation: f64,
    /// Of the mean.
    standard_error: f64,
}

impl Fit {
    fn of(series: &[f64]) -> Self {
        let count = series.len() as f64;
        let mean = series.iter().sum::<f64>() / count;
        let lagged = |lag: usize| -> f64 {
            let pairs = series.iter().zip(&series[lag..]);
            pairs.map(|(a, b)| (a - mean) * (b - mean)).sum()
        };
        let squares = lagged(0);
        let observed = lagged(1) / squares.max(f64::MIN_POSITIVE);
        // A short series shows too little correlation, by about this much.
        let correlation = (observed + (1.0 + 4.0 * observed) / count).clamp(0.0, MOST_CORRELATION);
        let variance = squares / (count - 1.0) * (1.0 + correlation) / (1.0 - correlation);
        Self {
            mean,
            correlation,
            standard_error: (variance / count).sqrt(),
        }
    }

    /// With a mean of zero.
    fn residuals(&self, series: &[f64]) -> Vec<f64> {
        let pairs = series.iter().zip(&series[1..]);
        let residuals = Vec::from_iter(pairs.map(|(last, next)| next - self.correlation * last));
        let mean = residuals.as_slice().mean();
        residuals.iter().map(|residual| residual - mean).collect()
    }
}
