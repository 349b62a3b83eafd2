//! How a trace writes a time, and how a manifest writes a rate.

use std::str::FromStr;

use fgpu_core::{Nanos, find_name};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::Deserialize;

/// The unit of a trace's numbers, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Unit(pub f64);

impl Unit {
    pub const MILLISECONDS: Self = Self(1e6);
    pub const ALL: [(&str, Self); 4] = [
        ("s", Self(1e9)),
        ("ms", Self::MILLISECONDS),
        ("us", Self(1e3)),
        ("ns", Self(1.0)),
    ];

    /// `number` of this unit, or why that is no time.
    pub fn time(unit: Option<Self>, number: f64) -> Result<Nanos, String> {
        let no_unit = "the times are numbers, so `arrivals` needs their `unit`: s, ms, us or ns";
        match (number * unit.ok_or(no_unit)?.0).round() {
            nanos if (0.0..u64::MAX as f64).contains(&nanos) => Ok(Nanos(nanos as u64)),
            nanos if nanos > 0.0 => Err(format!("{number} is over 500 years in this unit")),
            _ => Err(no_time(&number.to_string())),
        }
    }
}

impl TryFrom<String> for Unit {
    type Error = fgpu_core::UnknownName;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        find_name("unit", &text.replace(['µ', 'μ'], "u"), Self::ALL)
    }
}

/// A number in `unit`, or else a date and a time, which then counts from 1970.
pub fn parse_time(text: &str, unit: Option<Unit>) -> Result<Nanos, String> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Unit::time(unit, number),
        _ => date_time(text).ok_or_else(|| no_time(text)),
    }
}

/// One with no offset is taken as UTC, whose clocks never change.
pub fn date_time(text: &str) -> Option<Nanos> {
    // A date alone would parse too, and put all of a day's jobs at midnight.
    let text = Some(text).filter(|it| it.matches(':').count() >= 2)?;
    let civil = |_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
    let instant = text.parse::<Timestamp>().or_else(civil).ok()?;
    instant.as_nanosecond().try_into().ok().map(Nanos)
}

fn no_time(text: &str) -> String {
    format!(
        "{text:?} is no time: write a number such as 12.5, from 0 up, or a date and a time such \
         as 2023-11-16 18:17:03.98"
    )
}

/// Jobs a second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Rate(pub f64);

impl TryFrom<toml::Value> for Rate {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::String(text) => text.parse(),
            other => format!("{other}/s").parse(),
        }
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const SECONDS: [(&str, f64); 4] = [("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0)];
        let rate = text.split_once('/').and_then(|(count, unit)| {
            let seconds = find_name("unit", unit.trim(), SECONDS).ok()?;
            Some(count.trim().parse::<f64>().ok()? / seconds)
        });
        let possible = rate.filter(|it| (1.0 / 3600.0..=1e6).contains(it));
        possible.map(Self).ok_or_else(|| {
            "a rate is written like \"500/s\" or \"90/min\", from 1/h to 1000000/s".to_owned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_keep_their_nanoseconds_and_their_offsets() {
        let at = |text| parse_time(text, None);
        let azure = at("2023-11-16 18:17:03.9799600");
        assert_eq!(azure, Ok(Nanos(1_700_158_623_979_960_000)));
        assert_eq!(at("2023-11-16T19:17:03.97996+01:00"), azure);
        assert_eq!(at("2023-11-16T18:17:03.97996Z"), azure);
        for lossy in [
            "2023-11-16",
            "11/16/2023 18:17",
            "2023-11-16 18:17",
            "17:04.0",
        ] {
            assert!(at(lossy).unwrap_err().contains("is no time"), "{lossy}");
        }
    }

    #[test]
    fn numbers_need_a_unit_in_which_they_fit() {
        assert!(parse_time("5", None).unwrap_err().contains("`unit`"));
        assert_eq!(parse_time("1.5", Some(Unit(1e3))), Ok(Nanos(1500)));
        let millis_as_seconds = parse_time("1700158623979", Some(Unit(1e9)));
        assert!(millis_as_seconds.unwrap_err().contains("500 years"));
    }

    #[test]
    fn rates_have_a_unit_of_time() {
        assert_eq!(
            ["500/s", "0.5 / ms", "30000/min"].map(str::parse),
            [Ok(Rate(500.0)), Ok(Rate(500.0)), Ok(Rate(500.0))]
        );
        for bad in ["500", "0/s", "-1/s", "nan/s", "1e9/s", "5/day", "1,5/s"] {
            assert!(bad.parse::<Rate>().is_err(), "{bad}");
        }
    }
}
