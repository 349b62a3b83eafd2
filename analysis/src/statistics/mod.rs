//! Estimates with 95% intervals; `docs/internals/intervals.md` gives the methods and their coverage.

mod bootstrap;

use fgpu_core::Nanos;
use fgpu_core::percentile::{nearest_rank, supports_percentile};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::statistics::Statistics;

const CONFIDENCE: f64 = 0.95;
/// An interval of a positive quantity ends no lower than this part of its estimate.
const LEAST_PART: f64 = 1e-3;

/// A positive quantity, with the interval that holds its true value 95% of the time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The best guess.
    pub value: f64,
    /// Its lower and upper end, if the data show a spread.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    /// A value of which nothing tells how far it may be off.
    pub fn point(value: f64) -> Self {
        Self::between(value, None, None)
    }

    /// A value with the ends of its interval, as a table holds them.
    pub fn between(value: f64, low: Option<f64>, high: Option<f64>) -> Self {
        let interval = low.zip(high).map(<[f64; 2]>::from);
        Self { value, interval }
    }

    fn around(value: f64, half_width: Option<f64>) -> Self {
        let ends = |half: f64| [(value - half).max(value * LEAST_PART), value + half];
        let interval = half_width.map(ends);
        Self { value, interval }
    }

    /// The mean of samples in the order of time, which may be correlated.
    pub fn of_series(samples: &[f64]) -> Self {
        Self::around(samples.mean(), bootstrap::half_width(samples))
    }

    /// As [`Self::of_series`], in microseconds.
    pub fn of_runtimes(samples: &[Nanos]) -> Self {
        Self::of_series(&Vec::from_iter(samples.iter().map(|it| it.as_micros())))
    }

    /// The mean of independent repeats.
    pub fn of_repeats(values: &[f64]) -> Self {
        Self::around(values.mean(), student(values))
    }

    /// The share of independent `trials` that were `successes`, with Wilson's interval, which has a
    /// width at 0 and 1 too.
    pub fn of_proportion(successes: u64, trials: u64) -> Self {
        if trials == 0 {
            return Self::point(0.0);
        }
        let (share, count) = (successes as f64 / trials as f64, trials as f64);
        let z = Normal::standard().inverse_cdf(CONFIDENCE.midpoint(1.0));
        let weight = z * z / count;
        let center = (share + weight / 2.0) / (1.0 + weight);
        let half = z * ((share * (1.0 - share) + weight / 4.0) / count).sqrt() / (1.0 + weight);
        Self::between(
            share,
            Some((center - half).max(0.0)),
            Some((center + half).min(1.0)),
        )
    }

    /// The ratio of two means, where repeats with the same number share their luck.
    pub fn of_paired_repeats(above: &[f64], below: &[f64]) -> Self {
        let (base, ratio) = (below.mean(), above.mean() / below.mean());
        let residual = |(above, below): (&f64, &f64)| (above - ratio * below) / base;
        let residuals = Vec::from_iter(above.iter().zip(below).map(residual));
        Self::around(ratio, student(&residuals))
    }

    /// The ratio to an independent estimate. On a logarithmic scale, the distances to the ends add
    /// up as errors do.
    #[must_use]
    pub fn over(self, below: Self) -> Self {
        let value = self.value / below.value;
        let ends = |([low, high], [below_low, below_high]): ([f64; 2], [f64; 2])| {
            let reach = |own: f64, other: f64| {
                let distances = [own / self.value, other / below.value].map(f64::ln);
                distances[0].hypot(distances[1]).exp()
            };
            [
                value / reach(low, below_high),
                value * reach(high, below_low),
            ]
        };
        let interval = self.interval.zip(below.interval).map(ends);
        // A table may have rounded a lower end to 0, which bounds no ratio.
        let interval = interval.filter(|ends| ends.iter().all(|end| end.is_finite()));
        Self { value, interval }
    }

    /// For a quantity that can be 0: an interval that would reach below that ends there.
    pub(crate) fn down_to_zero(self) -> Self {
        let ends = |[low, high]: [f64; 2]| match low > self.value * LEAST_PART {
            true => [low, high],
            false => [0.0, high],
        };
        let interval = self.interval.map(ends);
        Self { interval, ..self }
    }

    /// The same estimate on another scale, where `convert` is rising.
    #[must_use]
    pub fn map(self, convert: impl Fn(f64) -> f64) -> Self {
        Self {
            value: convert(self.value),
            interval: self.interval.map(|ends| ends.map(convert)),
        }
    }

    /// The lower end of the interval.
    pub fn low(self) -> Option<f64> {
        self.interval.map(|[low, _]| low)
    }

    /// The upper end of the interval.
    pub fn high(self) -> Option<f64> {
        self.interval.map(|[_, high]| high)
    }

    /// How far the interval reaches above the value, as a part of it.
    pub fn precision(self) -> Option<f64> {
        Some(self.high()? / self.value - 1.0)
    }
}

/// Half the width of Student's interval for the mean of two or more values.
fn student(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let distribution = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    Some(distribution.inverse_cdf(f64::midpoint(CONFIDENCE, 1.0)) * values.std_dev() / count.sqrt())
}

/// Percentiles of `times` in microseconds. One that so few times cannot support is left out.
pub fn percentiles<const N: usize>(mut times: Vec<Nanos>, percents: [f64; N]) -> [Option<f64>; N] {
    times.sort_unstable();
    percents.map(|percent| {
        let time = nearest_rank(&times, percent).map(Nanos::as_micros);
        time.filter(|_| supports_percentile(times.len(), percent))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_get_students_interval() {
        // The deviation is 1, and t is 4.3027 with two degrees of freedom.
        let [low, high] = Estimate::of_repeats(&[9.0, 10.0, 11.0]).interval.unwrap();
        assert!((high - 12.4841).abs() < 1e-3 && (low - 7.5159).abs() < 1e-3);
        assert_eq!(Estimate::of_repeats(&[9.0]), Estimate::point(9.0));
    }

    #[test]
    fn luck_that_pairs_share_leaves_their_ratio_certain() {
        let ratio = Estimate::of_paired_repeats(&[2.0, 4.0, 6.0], &[1.0, 2.0, 3.0]);
        assert_eq!(ratio.interval, Some([2.0, 2.0]));
    }

    #[test]
    fn a_ratio_has_an_interval_only_if_both_sides_have() {
        let exact = Estimate::between(2.0, Some(2.0), Some(2.0));
        let rough = Estimate::between(8.0, Some(4.0), Some(16.0));
        assert_eq!(rough.over(exact).interval, Some([2.0, 8.0]));
        assert_eq!(rough.over(Estimate::point(2.0)), Estimate::point(4.0));
        let unbounded = Estimate::between(2.0, Some(0.0), Some(9.0));
        assert_eq!(rough.over(unbounded), Estimate::point(4.0));
    }
}
