//! How often the 95% intervals hold the truth, on synthetic samples. `--nocapture` prints it.

use fgpu_analysis::Estimate;
use fgpu_core::Seed;

/// With this many, chance moves a coverage by half a point.
const TRIALS: u64 = 2000;
const TRUTH: f64 = 100.0;

struct Noise(Seed, u64);

impl Noise {
    fn uniform(&mut self) -> f64 {
        self.1 += 1;
        ((self.0.at(self.1) >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// Standard normal values, of which neighbors have this correlation.
    fn correlated(&mut self, count: usize, correlation: f64) -> impl Iterator<Item = f64> {
        let (first, fresh) = (self.normal(), (1.0 - correlation * correlation).sqrt());
        let next = move |last: &f64| Some(correlation * last + fresh * self.normal());
        std::iter::successors(Some(first), next).take(count)
    }

    fn gaussian(&mut self, count: usize, correlation: f64) -> Vec<f64> {
        Vec::from_iter(self.correlated(count, correlation).map(|z| TRUTH + 3.0 * z))
    }

    /// A floor with a long tail above it, as runtimes have.
    fn skewed(&mut self, count: usize, correlation: f64) -> Vec<f64> {
        let runtime = |z: f64| 0.9 * TRUTH + 0.1 * TRUTH * (0.6 * z - 0.18).exp();
        Vec::from_iter(self.correlated(count, correlation).map(runtime))
    }

    /// One job in a hundred takes twice as long.
    fn spiky(&mut self, count: usize) -> Vec<f64> {
        let mut job =
            |_| self.normal() + TRUTH / 1.01 * f64::from(1 + u8::from(self.uniform() < 0.01));
        (0..count).map(&mut job).collect()
    }

    /// A neighbor's two phases, which last 20 jobs on average.
    fn phased(&mut self, count: usize) -> Vec<f64> {
        let mut is_slow = self.uniform() < 0.5;
        let mut job = |_| {
            is_slow ^= self.uniform() < 0.05;
            TRUTH + self.normal() + if is_slow { 10.0 } else { -10.0 }
        };
        (0..count).map(&mut job).collect()
    }

    /// A slow drift under noise that hides it from one job to the next.
    fn drifting(&mut self, count: usize) -> Vec<f64> {
        let drift = Vec::from_iter(self.correlated(count, 0.99));
        Vec::from_iter(drift.iter().map(|z| TRUTH + z + 3.0 * self.normal()))
    }
}

fn assert_covers(name: &str, truth: f64, estimate: impl Fn(&mut Noise) -> Estimate) {
    let covers = |&trial: &u64| {
        let noise = &mut Noise(Seed(Seed(1).derive(name).at(trial)), 0);
        let [low, high] = estimate(noise).interval.unwrap();
        (low..=high).contains(&truth)
    };
    let percent = 100.0 * (0..TRIALS).filter(covers).count() as f64 / TRIALS as f64;
    println!("{name}: {percent:.1}%");
    assert!((92.0..=98.0).contains(&percent), "{name}: {percent}%");
}

fn assert_covers_mean(name: &str, samples: impl Fn(&mut Noise) -> Vec<f64>) {
    assert_covers(name, TRUTH, |noise| Estimate::of_series(&samples(noise)));
}

#[test]
fn normal_samples() {
    for (count, correlation) in [(30, 0.0), (30, 0.5), (200, 0.9), (1000, 0.0), (2000, 0.99)] {
        let name = format!("normal, {count} samples, correlation {correlation}");
        assert_covers_mean(&name, |noise| noise.gaussian(count, correlation));
    }
}

#[test]
fn skewed_samples() {
    for (count, correlation) in [(30, 0.0), (300, 0.8)] {
        let name = format!("skewed, {count} samples, correlation {correlation}");
        assert_covers_mean(&name, |noise| noise.skewed(count, correlation));
    }
}

#[test]
fn samples_that_no_autoregression_made() {
    assert_covers_mean("spikes, 1000 samples", |noise| noise.spiky(1000));
    assert_covers_mean("phases, 500 samples", |noise| noise.phased(500));
    assert_covers_mean("drift, 2000 samples", |noise| noise.drifting(2000));
}

/// As a cell does on a card, it doubles its samples until the interval is within 1%.
#[test]
fn samples_that_stop_once_the_interval_is_narrow() {
    assert_covers("stopped at 1%, correlation 0.8", TRUTH, |noise| {
        let samples = noise.skewed(4000, 0.8);
        let mut looks = [500, 1000, 2000]
            .into_iter()
            .map(|count| Estimate::of_series(&samples[..count]));
        let narrow = looks.find(|estimate| estimate.precision().unwrap() <= 0.01);
        narrow.unwrap_or_else(|| Estimate::of_series(&samples))
    });
}

#[test]
fn a_ratio_of_two_series() {
    assert_covers("ratio of correlated series", 1.0, |noise| {
        let [above, below] = [noise.skewed(300, 0.8), noise.gaussian(100, 0.5)];
        Estimate::of_series(&above).over(Estimate::of_series(&below))
    });
}

#[test]
fn repeats() {
    assert_covers("3 repeats", TRUTH, |noise| {
        Estimate::of_repeats(&noise.gaussian(3, 0.0))
    });
    assert_covers("ratio of 5 paired repeats", 2.0, |noise| {
        let below = noise.gaussian(5, 0.0);
        let above = Vec::from_iter(below.iter().map(|it| 2.0 * it + noise.normal()));
        Estimate::of_paired_repeats(&above, &below)
    });
}

#[test]
fn too_few_samples_have_no_interval_and_equal_ones_no_width() {
    assert_eq!(Estimate::of_series(&[5.0; 19]), Estimate::point(5.0));
    assert_eq!(Estimate::of_series(&[5.0; 20]).interval, Some([5.0; 2]));
}

#[test]
fn a_proportion_has_wilsons_interval() {
    for (successes, trials, expected) in [(81, 263, [0.2553, 0.3662]), (0, 20, [0.0, 0.1611])] {
        let ends = Estimate::of_proportion(successes, trials).interval.unwrap();
        assert_eq!(ends.map(|end| fgpu_analysis::round(end, 4)), expected);
    }
}
