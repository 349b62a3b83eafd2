//! An axis with round ticks. It holds whatever an edited table may give it.

const MOST_INTERVALS: f64 = 7.0;
/// Tables refuse larger numbers, and an axis ignores those that are made of theirs.
const LARGEST: f64 = 1e15;
/// Tables tell nothing smaller from zero.
const SMALLEST: f64 = 1e-6;
/// From this ratio of its ends on, a linear axis would flatten the small values.
const WIDE: f64 = 16.0;
/// How far an axis reaches past ticks that were given, as a part of their range.
const PADDING: f64 = 0.04;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Warp {
    Linear,
    Log,
    /// Linear around 0, and logarithmic far from it.
    SignedLog,
}

#[derive(Clone, Debug)]
pub struct Scale {
    /// Rising, each with its label.
    pub ticks: Vec<(f64, String)>,
    pub ends: [f64; 2],
    warp: Warp,
}

impl Scale {
    pub fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        let [least, most] = extremes(values, |_| true);
        // Values that differ by less than a hundredth of their size are drawn as close.
        Self::stepped(
            [least, most],
            (least.abs().max(most.abs()) / 500.0).max(0.01),
        )
    }

    /// With no ticks, for a plot with nothing to place along it.
    pub fn blank() -> Self {
        Self {
            ticks: Vec::new(),
            ends: [0.0, 1.0],
            warp: Warp::Linear,
        }
    }

    /// With ticks at whole numbers only.
    pub fn whole(values: impl IntoIterator<Item = f64>) -> Self {
        Self::stepped(extremes(values, |_| true), 1.0)
    }

    /// A linear one that also holds 0.
    pub fn from_zero(values: impl IntoIterator<Item = f64>) -> Self {
        Self::linear(values.into_iter().chain([0.0]))
    }

    fn stepped([least, most]: [f64; 2], least_step: f64) -> Self {
        let rough = ((most - least) / MOST_INTERVALS).max(least_step);
        let decade = 10f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|digit| digit * decade);
        let step = steps.into_iter().find(|&step| step >= rough);
        let step = step.unwrap_or(10.0 * decade);
        let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
        // A value on a tick must not spill past it by rounding.
        let first = (least / step + 1e-9).floor();
        let intervals = ((most / step - 1e-9).ceil() - first).max(1.0) as u32;
        let tick = |index| {
            let value = (first + f64::from(index)) * step + 0.0;
            (value, format!("{value:.decimals$}"))
        };
        Self::between((0..=intervals).map(tick).collect(), Warp::Linear)
    }

    /// It ignores values that are not positive.
    pub fn log(values: impl IntoIterator<Item = f64>) -> Self {
        let [least, most] = extremes(values, |value| value >= SMALLEST);
        let decades = least.log10().floor() as i32 - 1..=most.log10().ceil() as i32 + 1;
        let with = |digits: &[&str]| {
            // Parsing gives the float that prints as it was written.
            let round = |power| digits.iter().map(move |digit| format!("{digit}e{power}"));
            let all = decades.clone().flat_map(round);
            let all: Vec<f64> = all.filter_map(|text| text.parse().ok()).collect();
            let first = all.partition_point(|&tick| tick < least) - 1;
            let last = all.partition_point(|&tick| tick <= most);
            Self::between(all[first..=last].iter().map(plain).collect(), Warp::Log)
        };
        let fine = [&["1", "1.5", "2", "3", "5", "7"][..], &["1", "2", "5"]].map(with);
        let fits = |scale: &Self| scale.ticks.len() as f64 <= MOST_INTERVALS + 2.0;
        fine.into_iter().find(fits).unwrap_or_else(|| with(&["1"]))
    }

    /// For counts up to `most`. It starts below 1, which so has a height.
    pub fn of_counts(most: f64) -> Self {
        let decades = 0..=most.max(10.0).log10().ceil() as i32;
        let ticks = decades.map(|power| plain(&10f64.powi(power)));
        let mut scale = Self::between(ticks.collect(), Warp::Log);
        scale.ends[0] = 0.4;
        scale
    }

    /// A logarithmic one if the values are positive and far apart, or else a `linear` one.
    pub fn log_if_wide(values: Vec<f64>, linear: fn(Vec<f64>) -> Self) -> Self {
        match extremes(values.iter().copied(), |_| true) {
            [least, most] if least >= SMALLEST && most >= least * WIDE => Self::log(values),
            _ => linear(values),
        }
    }

    /// For percentages that may be anything from a little below 0 to thousands.
    pub fn signed_log(values: impl IntoIterator<Item = f64>) -> Self {
        let [least, most] = extremes(values, |_| true);
        let decades = |reach: f64| {
            let last = (reach > 0.0).then(|| reach.log10().ceil().max(0.0) as i32);
            (0..=last.unwrap_or(-1)).map(|power| 10f64.powi(power))
        };
        let below = decades(-least).rev().map(|tick| -tick);
        let ticks = below.chain([0.0]).chain(decades(most.max(1.0)));
        Self::between(ticks.map(|tick| plain(&tick)).collect(), Warp::SignedLog)
    }

    /// With `names`, of which there is at least one, at 0, 1 and so on.
    pub fn of_names(names: impl IntoIterator<Item = String>) -> Self {
        let ticks = Vec::from_iter((0..).map(f64::from).zip(names));
        Self {
            ends: [-0.5, ticks.len() as f64 - 0.5],
            ticks,
            warp: Warp::Linear,
        }
    }

    /// The same scale from just below the first of `ticks` to just above the last.
    pub fn with_ticks(self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        let mut ticks = Vec::from_iter(ticks);
        ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [first, last] = extremes(ticks.iter().map(|tick| tick.0), |_| true);
        let (ratio, gap) = ((last / first).powf(PADDING), (last - first) * PADDING);
        let ends = match self.warp {
            Warp::Log => [first / ratio, last * ratio],
            _ => [first - gap, last + gap],
        };
        Self {
            ticks,
            ends,
            ..self
        }
    }

    pub fn can_hold(value: f64) -> bool {
        value.abs() < LARGEST
    }

    fn between(mut ticks: Vec<(f64, String)>, warp: Warp) -> Self {
        for (_, label) in &mut ticks {
            *label = with_thousands(label).replace('-', "−");
        }
        Self {
            ends: [ticks[0].0, ticks[ticks.len() - 1].0],
            ticks,
            warp,
        }
    }

    pub fn is_logarithmic(&self) -> bool {
        self.warp != Warp::Linear
    }

    /// How far along an axis of `length` the `value` lies.
    pub fn place(&self, value: f64, length: i32) -> i32 {
        let warp = |value: f64| match self.warp {
            Warp::Linear => value,
            Warp::Log => value.ln(),
            Warp::SignedLog => (2.0 * value).asinh(),
        };
        let [first, last] = self.ends.map(warp);
        (((warp(value) - first) / (last - first)).clamp(0.0, 1.0) * f64::from(length)).round()
            as i32
    }
}

/// Puts commas in a whole number of over four digits.
fn with_thousands(number: &str) -> String {
    let digits = number.trim_start_matches('-');
    if digits.len() <= 4 || digits.contains('.') {
        return number.into();
    }
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    number.replace(digits, &Vec::from_iter(groups).join(","))
}

fn plain(&value: &f64) -> (f64, String) {
    (value, value.to_string())
}

/// The least and the greatest of the possible `values` that count, or 1 if there is none.
fn extremes(values: impl IntoIterator<Item = f64>, counts: fn(f64) -> bool) -> [f64; 2] {
    let values = values
        .into_iter()
        .filter(|&it| Scale::can_hold(it) && counts(it));
    let widen = |[least, most]: [f64; 2], [value, _]: [f64; 2]| [least.min(value), most.max(value)];
    values.map(|it| [it; 2]).reduce(widen).unwrap_or([1.0; 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: Scale) -> String {
        Vec::from_iter(scale.ticks.into_iter().map(|(_, label)| label)).join(" ")
    }

    #[test]
    fn ticks_are_round_and_hold_every_value() {
        for (scale, expected) in [
            (Scale::whole([54.0, 100.0]), "50 60 70 80 90 100"),
            (Scale::linear([-0.2, 167.0]), "−50 0 50 100 150 200"),
            (
                Scale::linear([0.93, 1.2]),
                "0.90 0.95 1.00 1.05 1.10 1.15 1.20",
            ),
            (Scale::whole([7.0]), "7 8"),
            (Scale::log([2e3, 9e5]), "1000 10,000 100,000 1,000,000"),
            (Scale::of_counts(768.0), "1 10 100 1000"),
            (Scale::log([1.0]), "0.7 1 1.5"),
            (Scale::log([0.3, 30.0]), "0.2 0.5 1 2 5 10 20 50"),
            (Scale::log([0.3, 300.0]), "0.1 1 10 100 1000"),
            (Scale::signed_log([-0.2, 230.0]), "−1 0 1 10 100 1000"),
        ] {
            assert_eq!(labels(scale), expected);
        }
    }

    #[test]
    fn impossible_values_are_ignored() {
        let values = [f64::NAN, f64::INFINITY, -1e300, 2.0, 3.0];
        assert_eq!(labels(Scale::whole(values)), "2 3");
        assert_eq!(labels(Scale::log([0.0, -1.0])), "0.7 1 1.5");
    }
}
