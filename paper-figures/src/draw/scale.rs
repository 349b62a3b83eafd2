//! The range and the ticks of an axis, as a coordinate of plotters. It holds whatever an edited
//! table may give it.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::{RangedCoordf64, RangedCoordi64};

const MOST_TICKS: usize = 7;
/// Tables refuse larger numbers, and an axis ignores those that are made of theirs.
const LARGEST: f64 = 1e15;
/// Tables tell nothing smaller from zero.
const SMALLEST: f64 = 1e-6;
/// From this ratio of its ends on, a linear axis would flatten the small values.
const WIDE: f64 = 16.0;
/// How far an axis reaches past its values, as a part of their range.
const PADDING: f64 = 0.04;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Linear,
    Log,
    /// Linear around 0, and logarithmic far from it.
    SignedLog,
    Names,
}

#[derive(Clone, Debug)]
pub struct Scale {
    /// Rising, each with its label.
    pub ticks: Vec<(f64, String)>,
    pub ends: [f64; 2],
    pub(super) kind: Kind,
}

impl Scale {
    pub fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        Self::numbered(padded(values, 0.05), Kind::Linear)
    }

    /// With ticks at whole numbers only.
    pub fn whole(values: impl IntoIterator<Item = f64>) -> Self {
        let ends = padded(values, 1.0);
        let whole = RangedCoordi64::from(ends[0].ceil() as i64..ends[1].floor() as i64);
        let ticks = whole.key_points(MOST_TICKS).into_iter().map(|it| it as f64);
        Self::at(ticks.collect(), ends, Kind::Linear)
    }

    /// A linear one that also holds 0.
    pub fn from_zero(values: impl IntoIterator<Item = f64>) -> Self {
        Self::linear(values.into_iter().chain([0.0]))
    }

    /// It ignores values that are not positive.
    pub fn log(values: impl IntoIterator<Item = f64>) -> Self {
        let [least, most] = extremes(values, |value| value >= SMALLEST);
        let room = (most / least).powf(PADDING).max(1.05);
        let ends = [least / room, most * room];
        // Plotters has ticks at powers of ten only, of which a short axis may have none.
        let with = |digits: &[u8]| {
            let decades = least.log10().floor() as i32 - 1..=most.log10().ceil() as i32;
            let all =
                decades.flat_map(|power| digits.iter().map(move |it| format!("{it}e{power}")));
            // Parsing gives the float that prints as it was written.
            let all = all.filter_map(|text| text.parse().ok());
            Vec::from_iter(all.filter(|tick| (ends[0]..=ends[1]).contains(tick)))
        };
        match with(&[1, 2, 5]) {
            ticks if ticks.len() < 3 => Self::numbered(ends, Kind::Log),
            ticks if ticks.len() <= MOST_TICKS => Self::at(ticks, ends, Kind::Log),
            _ => Self::at(with(&[1]), ends, Kind::Log),
        }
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
        let ends = [(1.5 * least).min(0.0), (1.5 * most).max(1.0)];
        let decades = (0..15).map(|power| 10f64.powi(power));
        let ticks = (decades.clone().rev().map(|tick| -tick)).chain([0.0]);
        let ticks = (ticks.chain(decades)).filter(|tick| (ends[0]..=ends[1]).contains(tick));
        Self::at(ticks.collect(), ends, Kind::SignedLog)
    }

    /// With `names` at 0, 1 and so on.
    pub fn of_names(names: impl IntoIterator<Item = String>) -> Self {
        let ticks = Vec::from_iter((0..).map(f64::from).zip(names));
        Self {
            ends: [-0.5, ticks.len().max(1) as f64 - 0.5],
            ticks,
            kind: Kind::Names,
        }
    }

    pub fn with_ticks(mut self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        self.ticks = ticks.into_iter().collect();
        self.ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        self
    }

    pub fn can_hold(value: f64) -> bool {
        value.abs() < LARGEST
    }

    pub fn is_logarithmic(&self) -> bool {
        matches!(self.kind, Kind::Log | Kind::SignedLog)
    }

    /// With plotters' even ticks, which all get the same decimals.
    fn numbered(ends: [f64; 2], kind: Kind) -> Self {
        let ticks = RangedCoordf64::from(ends[0]..ends[1]).key_points(MOST_TICKS);
        let step = ticks.get(1).map_or(1.0, |second| second - ticks[0]);
        let decimals = (-step.log10() - 1e-3).ceil().max(0.0) as usize;
        let tick = |value: f64| {
            let value = if value.abs() < step / 2.0 { 0.0 } else { value };
            (value, typeset(&format!("{value:.decimals$}")))
        };
        let ticks = ticks.into_iter().map(tick).collect();
        Self { ticks, ends, kind }
    }

    fn at(ticks: Vec<f64>, ends: [f64; 2], kind: Kind) -> Self {
        let ticks = Vec::from_iter(ticks.iter().map(|&it| (it, typeset(&it.to_string()))));
        Self { ticks, ends, kind }
    }

    /// Plotters lets labels run into each other. This keeps the ticks that stay `gap` apart between
    /// the `limits`: every second or third, or if they are too uneven for that, each that has room.
    pub(super) fn thinned(&self, limits: (i32, i32), gap: i32) -> Self {
        type Tick = (f64, String);
        let are_apart =
            |a: &Tick, b: &Tick| (self.map(&a.0, limits) - self.map(&b.0, limits)).abs() >= gap;
        let every = |stride| Vec::from_iter(self.ticks.iter().step_by(stride).cloned());
        let mut roomy = every(1);
        roomy.dedup_by(|next, kept| !are_apart(next, kept));
        let even = (1..=3).map(every).find(|it| it.is_sorted_by(are_apart));
        let even = even.filter(|even| even.len() + 1 >= roomy.len());
        self.clone().with_ticks(even.unwrap_or(roomy))
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    /// A value beyond an end is drawn at that end.
    fn map(&self, value: &f64, limits: (i32, i32)) -> i32 {
        let warp = |value: f64| match self.kind {
            Kind::Linear | Kind::Names => value,
            Kind::Log => value.ln(),
            Kind::SignedLog => (2.0 * value).asinh(),
        };
        let [low, high] = self.ends;
        RangedCoordf64::from(warp(low)..warp(high)).map(&warp(value.clamp(low, high)), limits)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().map(|tick| tick.0);
        (ticks.filter(|_| !hint.weight().allow_light_points())).collect()
    }

    fn range(&self) -> Range<f64> {
        self.ends[0]..self.ends[1]
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.0 == *value);
        tick.map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

/// With a true minus sign, and commas in a whole number of over four digits.
fn typeset(number: &str) -> String {
    let digits = number.trim_start_matches('-');
    let size = if digits.len() <= 4 || digits.contains('.') {
        usize::MAX
    } else {
        3
    };
    let groups = digits.as_bytes().rchunks(size).rev();
    let grouped = Vec::from_iter(groups.map(String::from_utf8_lossy)).join(",");
    number.replace(digits, &grouped).replace('-', "−")
}

/// Ends with room around `values`, which are at least `least_span` apart. An end at 0 stays there.
fn padded(values: impl IntoIterator<Item = f64>, least_span: f64) -> [f64; 2] {
    let [least, most] = extremes(values, |_| true);
    // Values that differ by less than a hundredth of their size are drawn as close.
    let span = (most - least).max(least_span).max(most.abs() / 100.0);
    let low = if least == 0.0 {
        0.0
    } else {
        least - PADDING * span
    };
    [low, least + (1.0 + PADDING) * span]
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

    #[test]
    fn ticks_are_round_and_impossible_values_are_ignored() {
        for (scale, expected) in [
            (Scale::whole([54.0, 100.0]), "60 70 80 90 100"),
            (Scale::linear([-60.0, 167.0]), "−50 0 50 100 150"),
            (Scale::linear([0.93, 1.2]), "0.95 1.00 1.05 1.10 1.15 1.20"),
            (Scale::whole([7.0]), "7 8"),
            (Scale::log([2e3, 9e5]), "10,000 100,000 1,000,000"),
            (Scale::log([0.3, 30.0]), "0.5 1 2 5 10 20"),
            (Scale::log([21.0, 44.0]), "20 25 30 35 40 45"),
            (Scale::signed_log([-0.8, 230.0]), "−1 0 1 10 100"),
            (Scale::whole([f64::NAN, -1e300, 2.0, 3.0]), "2 3"),
            (Scale::log([0.0, -1.0, 1.0, 5.0]), "1 2 5"),
        ] {
            let labels = scale.ticks.into_iter().map(|(_, label)| label);
            assert_eq!(Vec::from_iter(labels).join(" "), expected);
        }
    }
}
