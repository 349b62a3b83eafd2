//! Finds the value of one parameter with the least error, in few trials, since each is dear.

use super::stages::Effect;
use crate::error::Result;

/// A mean error that no trial would improve on by enough to matter.
const GOOD_ENOUGH: f64 = 0.01;
/// A trial must lower the error by this much. Less could be chance, and is no reason to leave a
/// published value.
const LEAST_GAIN: f64 = 0.005;
const MOST_TRIALS: usize = 5;
const DEPTH_STEP: f64 = 1.5;
const LARGEST_STEP: f64 = 2.5;

/// A value, and the logarithm of each cell's simulated runtime over its reference.
#[derive(Clone, Debug)]
pub struct Trial {
    pub value: f64,
    pub errors: Vec<f64>,
}

impl Trial {
    pub fn error(&self) -> f64 {
        self.errors.iter().map(|error| error.abs()).sum::<f64>() / self.errors.len() as f64
    }

    fn bias(&self) -> f64 {
        self.errors.iter().sum::<f64>() / self.errors.len() as f64
    }

    fn beats(&self, other: &Self) -> bool {
        self.error() < other.error() - LEAST_GAIN
    }
}

/// The best of `start` and some other trials. `attempt` gives `None` for a value that no profile
/// can have.
pub fn best(
    start: Trial,
    effect: Effect,
    mut attempt: impl FnMut(f64) -> Result<Option<Trial>>,
) -> Result<Trial> {
    let mut best = start.clone();
    if effect == Effect::Depth {
        for step in [DEPTH_STEP, DEPTH_STEP.recip()] {
            for _ in 0..MOST_TRIALS {
                match attempt(best.value * step)? {
                    Some(next) if next.beats(&best) => best = next,
                    _ => break,
                }
            }
            if best.value != start.value {
                break;
            }
        }
        return Ok(best);
    }

    // The secant method on logarithms, from the guess that runtimes are in proportion.
    let sign = if effect == Effect::Delay { 1.0 } else { -1.0 };
    let (mut last, mut slope) = (start, sign);
    for _ in 0..MOST_TRIALS {
        if last.bias().abs() < GOOD_ENOUGH {
            break;
        }
        let step = (-last.bias() / slope).clamp(-LARGEST_STEP.ln(), LARGEST_STEP.ln());
        let Some(next) = attempt(last.value * step.exp())?.filter(|next| next.value != last.value)
        else {
            break;
        };
        let seen = (next.bias() - last.bias()) / (next.value / last.value).ln();
        // A slope of the wrong sign says that the step was too small to show.
        slope = if seen * sign > 0.0 { seen } else { slope / 4.0 };
        if next.beats(&best) {
            best = next.clone();
        }
        last = next;
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(effect: Effect, start: f64, runtimes: impl Fn(f64) -> Vec<f64>) -> f64 {
        let trial = |value| Trial {
            value,
            errors: runtimes(value).into_iter().map(f64::ln).collect(),
        };
        let attempt = |value| Ok(Some(trial(value)));
        best(trial(start), effect, attempt).unwrap().value
    }

    #[test]
    fn a_part_of_a_runtime_is_solved_for() {
        let delay = found(Effect::Delay, 100.0, |delay| vec![(600.0 + delay) / 1000.0]);
        assert!((delay - 400.0).abs() < 12.0, "{delay}");
        let rate = found(Effect::Rate, 100.0, |rate| vec![0.2 + 24.0 / rate]);
        assert!((rate - 30.0).abs() < 0.5, "{rate}");
    }

    #[test]
    fn a_depth_moves_either_way_and_stays_where_it_does_not_matter() {
        let runtimes = |depth: f64| vec![depth / 36.0, 36.0 / depth];
        for start in [16.0, 81.0] {
            assert!((found(Effect::Depth, start, runtimes) - 36.0).abs() < 1e-9);
        }
        for effect in [Effect::Depth, Effect::Delay, Effect::Rate] {
            assert_eq!(found(effect, 64.0, |_| vec![1.3]), 64.0);
        }
    }
}
