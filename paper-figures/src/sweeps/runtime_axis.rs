//! The axis of normalized runtime, which all panels of a chart share.

/// Past this, a linear axis would flatten the bars near 1, which are the point of the chart.
const LINEAR_UP_TO: f64 = 4.0;
const MAX_LOG_INTERVALS: i32 = 8;
/// The smallest value that tables tell from zero.
const RESOLUTION: f64 = 1e-4;

#[derive(Clone, Debug, PartialEq)]
pub struct RuntimeAxis {
    /// Evenly spaced on the page, from bottom to top.
    pub ticks: Vec<f64>,
    pub is_logarithmic: bool,
}

impl RuntimeAxis {
    /// An axis that holds `values` and the reference line at 1.
    pub fn holding(values: impl Iterator<Item = f64>) -> Self {
        let (least, most) = values.fold((1.0, 1.0), |(least, most): (f64, f64), value| {
            (least.min(value), most.max(value))
        });
        let is_logarithmic = most > LINEAR_UP_TO;
        let ticks = if is_logarithmic {
            // The bottom lies well below the least value, so that its bar has a height.
            let first = (least.max(RESOLUTION).log2() - 0.5).floor() as i32;
            let octaves = most.log2().ceil() as i32 - first;
            let stride = (octaves + MAX_LOG_INTERVALS - 1) / MAX_LOG_INTERVALS;
            let exponents = (first..first + octaves + stride).step_by(stride as usize);
            exponents.map(|exponent| 2f64.powi(exponent)).collect()
        } else {
            let step = if most > 1.5 { 0.5 } else { 0.25 };
            let last = (most / step).ceil() as i32;
            (0..=last).map(|tick| f64::from(tick) * step).collect()
        };
        Self {
            ticks,
            is_logarithmic,
        }
    }

    /// The height of `value`, from 0 at the bottom to 1 at the top.
    pub fn height(&self, value: f64) -> f64 {
        let (bottom, top) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        let value = value.clamp(bottom, top);
        if self.is_logarithmic {
            (value / bottom).log(top / bottom)
        } else {
            value / top
        }
    }

    pub fn label(&self, tick: f64) -> String {
        match self.ticks[1] {
            _ if self.is_logarithmic && tick < 0.25 => format!("1/{}", tick.recip()),
            _ if self.is_logarithmic => tick.to_string(),
            ..0.5 => format!("{tick:.2}"),
            _ => format!("{tick:.1}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64]) -> String {
        let axis = RuntimeAxis::holding(values.iter().copied());
        let labels: Vec<String> = axis.ticks.iter().map(|&tick| axis.label(tick)).collect();
        labels.join(" ")
    }

    #[test]
    fn ticks_are_round_and_hold_every_value() {
        assert_eq!(labels(&[0.5]), "0.00 0.25 0.50 0.75 1.00");
        assert_eq!(labels(&[0.5, 2.1]), "0.0 0.5 1.0 1.5 2.0 2.5");
        assert_eq!(labels(&[0.5, 11.0]), "0.25 0.5 1 2 4 8 16");
        assert_eq!(labels(&[0.25, 100.0]), "1/8 0.5 2 8 32 128");
    }

    #[test]
    fn equal_ratios_are_equal_heights_on_a_logarithmic_axis() {
        let axis = RuntimeAxis::holding([0.5, 11.0].into_iter());
        assert!((axis.height(2.0) - 0.5).abs() < 1e-12);
        assert_eq!(
            [0.0, 0.25, 16.0].map(|value| axis.height(value)),
            [0.0, 0.0, 1.0]
        );
    }
}
