//! An axis with round ticks, for plots of one quantity against another.

const MOST_INTERVALS: f64 = 8.0;

#[derive(Clone, Debug)]
pub struct Scale {
    /// About evenly spaced and rising, each with its label; there are at least two.
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    /// An axis that holds `values`, of which there is at least one, with ticks at whole numbers.
    pub fn holding(values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = extremes(values);
        let rough = ((most - least) / MOST_INTERVALS).max(1.0);
        let decade = 10f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|digit| digit * decade);
        let step = steps.into_iter().find(|&step| step >= rough);
        let step = step.unwrap_or(10.0 * decade);
        let first = (least / step).floor();
        let intervals = ((most / step).ceil() - first).max(1.0) as u32;
        let tick = |index| {
            let value = (first + f64::from(index)) * step + 0.0;
            (value, value.to_string().replace('-', "−"))
        };
        Self {
            ticks: (0..=intervals).map(tick).collect(),
        }
    }

    /// An axis for the logarithms of counts up to `most`. It starts below 1, which so has a height.
    pub fn of_log_counts(most: usize) -> Self {
        let tick = |exponent: i32| {
            let label = (exponent >= 0).then(|| 10f64.powi(exponent).to_string());
            (f64::from(exponent), label.unwrap_or_default())
        };
        let last = (most.max(1) as f64).log10().ceil() as i32;
        Self {
            ticks: (-1..=last).map(tick).collect(),
        }
    }

    /// An axis for the logarithms of `values`, which are positive; there is at least one.
    pub fn of_logs(values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = extremes(values);
        let decades = least.log10().floor() as i32 - 1..=most.log10().ceil() as i32 + 1;
        let with = |digits: &[&str]| {
            // Parsing gives the float that prints as it was written.
            let round = |exponent| {
                digits
                    .iter()
                    .map(move |digit| format!("{digit}e{exponent}"))
            };
            let all = decades.clone().flat_map(round);
            let all: Vec<f64> = all.filter_map(|text| text.parse().ok()).collect();
            let first = all.partition_point(|&tick| tick < least) - 1;
            let last = all.partition_point(|&tick| tick <= most);
            let tick = |value: &f64| (value.log10(), value.to_string());
            Self {
                ticks: all[first..=last].iter().map(tick).collect(),
            }
        };
        let fine = [&["1", "1.5", "2", "3", "5", "7"][..], &["1", "2", "5"]].map(with);
        let fits = |scale: &Self| scale.ticks.len() as f64 <= MOST_INTERVALS + 1.0;
        fine.into_iter().find(fits).unwrap_or_else(|| with(&["1"]))
    }

    pub fn ends(&self) -> (f64, f64) {
        (self.ticks[0].0, self.ticks[self.ticks.len() - 1].0)
    }

    /// How far along an axis of `length` the `value` lies.
    pub fn place(&self, value: f64, length: i32) -> i32 {
        let (first, last) = self.ends();
        (((value - first) / (last - first)).clamp(0.0, 1.0) * f64::from(length)).round() as i32
    }
}

fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let widen = |(least, most): (f64, f64), value| (least.min(value), most.max(value));
    values.into_iter().fold((f64::MAX, f64::MIN), widen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: &Scale) -> String {
        Vec::from_iter(scale.ticks.iter().map(|(_, label)| label.as_str())).join(" ")
    }

    #[test]
    fn ticks_are_round_and_hold_every_value() {
        assert_eq!(labels(&Scale::holding([54.0, 100.0])), "50 60 70 80 90 100");
        assert_eq!(
            labels(&Scale::holding([-0.2, 167.0])),
            "−50 0 50 100 150 200"
        );
        assert_eq!(labels(&Scale::holding([7.0])), "7 8");
        assert_eq!(labels(&Scale::of_log_counts(768)), " 1 10 100 1000");
        assert_eq!(labels(&Scale::of_logs([1.0])), "0.7 1 1.5");
        assert_eq!(
            labels(&Scale::of_logs([0.3, 30.0])),
            "0.2 0.5 1 2 5 10 20 50"
        );
        assert_eq!(labels(&Scale::of_logs([0.3, 300.0])), "0.1 1 10 100 1000");
    }
}
