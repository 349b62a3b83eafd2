//! Quantities as people write them. A huge size or time saturates, and so fails its user's limit.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Bandwidth, Bytes, Cycles, Nanos};

const SIZE: &str = "a size such as 4096 or \"64 MiB\"";
const TIME: &str = "a time such as \"250 us\"";
const RATE: &str = "a rate such as \"600 GB/s\"";
const RATES: RangeInclusive<Bandwidth> = Bandwidth::LEAST..=Bandwidth::gb_per_s(100_000);
/// As many as the largest number of nanoseconds has.
const MOST_DIGITS: usize = 20;

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim().parse().map(|ByteSize(bytes)| Self(bytes));
        size.map_err(|_| format!("`{}` is not {SIZE}", text.escape_debug()))
    }
}

impl FromStr for Nanos {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // With more, a sum can reach the longest `Duration`, where humantime panics.
        if text.bytes().filter(u8::is_ascii_digit).count() > MOST_DIGITS {
            return Err(format!("a time has at most {MOST_DIGITS} digits"));
        }
        let duration = humantime::parse_duration(text);
        duration.map(Self::from).map_err(|error| error.to_string())
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The capital matters: `Gb/s` are bits.
        let size = text.trim().strip_suffix("/s").filter(|s| s.ends_with('B'));
        let (text, least, most) = (text.escape_debug(), RATES.start(), RATES.end());
        match size.and_then(|size| size.parse().ok()) {
            Some(ByteSize(rate)) if RATES.contains(&Self(rate)) => Ok(Self(rate)),
            Some(_) => Err(format!("`{text}` is not from {least} to {most}")),
            None => Err(format!(
                "`{text}` is no rate in bytes a second, such as \"600 GB/s\""
            )),
        }
    }
}

/// Reads a whole number of a quantity's own unit, or text that names a unit.
struct Quantity {
    expected: &'static str,
    parse: fn(&str) -> Option<u64>,
}

impl Visitor<'_> for Quantity {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_u64<E: Error>(self, count: u64) -> Result<u64, E> {
        Ok(count)
    }

    fn visit_i64<E: Error>(self, count: i64) -> Result<u64, E> {
        u64::try_from(count).map_err(|_| E::invalid_value(Unexpected::Signed(count), &self))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
        (self.parse)(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

macro_rules! deserialize {
    ($unit:ident, $expected:expr) => {
        deserialize!($unit, $expected, |text| Some(text.parse::<$unit>().ok()?.0));
    };
    ($unit:ident, $expected:expr, $parse:expr) => {
        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let quantity = Quantity {
                    expected: $expected,
                    parse: $parse,
                };
                from.deserialize_any(quantity).map(Self)
            }
        }
    };
}
deserialize!(Bytes, SIZE);
deserialize!(Nanos, TIME);
deserialize!(Bandwidth, RATE);
deserialize!(Cycles, "a whole number of cycles", |_| None);

/// For `#[serde(deserialize_with)]`: nanoseconds that need not be whole, or text with a unit.
pub(crate) fn fractional_nanos<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a time such as 19.4 or \"3.9 us\"")]
    enum Written {
        Number(f64),
        Text(String),
    }

    match Written::deserialize(from)? {
        Written::Number(nanos) => Ok(nanos),
        Written::Text(text) => {
            let nanos = match text.trim().strip_suffix("ns") {
                Some(number) => number.trim().parse().ok(),
                None => text.parse().ok().map(|Nanos(nanos)| nanos as f64),
            };
            nanos.ok_or_else(|| Error::invalid_value(Unexpected::Str(&text), &TIME))
        }
    }
}

/// For `#[serde(with)]`: a quantity as text with its unit, the way that a manifest has it.
pub(crate) mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub fn deserialize<'de, T, D>(from: D) -> Result<T, D::Error>
    where
        T: FromStr<Err: Display>,
        D: Deserializer<'de>,
    {
        String::deserialize(from)?.parse().map_err(Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NO_NUMBERS: [&str; 8] = ["", "-1", "nan", "inf", "1e400", "1,5", "1.2.3", "\u{661}"];

    #[test]
    fn sizes_are_numbers_or_carry_a_unit() {
        let parse = |json| serde_json::from_str::<Bytes>(json).ok();
        assert_eq!(parse("4096"), Some(Bytes::kib(4)));
        assert_eq!(parse("\"64 MiB\""), Some(Bytes::mib(64)));
        assert_eq!(parse("\"1.5GB\""), Some(Bytes(1_500_000_000)));
        assert_eq!([parse("-1"), parse("1.5"), parse("\"large\"")], [None; 3]);
    }

    #[test]
    fn times_are_nanoseconds_or_carry_a_unit_and_cycles_have_none() {
        let parse = |json| serde_json::from_str::<Nanos>(json).ok();
        assert_eq!(parse("2500"), Some(Nanos(2500)));
        assert_eq!(parse("\"2.5 us\""), Some(Nanos(2500)));
        assert_eq!(parse("\"2.5µs\""), Some(Nanos(2500)));
        assert_eq!([parse("-1"), parse("2.5"), parse("\"250\"")], [None; 3]);
        assert!(serde_json::from_str::<Cycles>("\"200 ns\"").is_err());
    }

    #[test]
    fn rates_are_bytes_a_second_within_reason() {
        let parse = |text: &str| text.parse().map(|rate: Bandwidth| rate.to_string());
        assert_eq!(parse("600 GB/s").unwrap(), "600 GB/s");
        assert_eq!(parse(" 1.5TB/s").unwrap(), "1500 GB/s");
        assert_eq!(parse("2500 MB/s").unwrap(), "2.5 GB/s");
        for unclear in ["600", "600 GB", "600 Gb/s"] {
            assert!(parse(unclear).unwrap_err().contains("no rate"), "{unclear}");
        }
        for absurd in ["0 GB/s", "600 B/s", "99999999999999 PB/s"] {
            assert!(parse(absurd).unwrap_err().contains("not from"), "{absurd}");
        }
    }

    #[test]
    fn what_is_no_number_is_no_quantity() {
        for number in NO_NUMBERS {
            assert!(format!("{number} MiB").parse::<Bytes>().is_err());
            assert!(format!("{number} ms").parse::<Nanos>().is_err());
            assert!(format!("{number} GB/s").parse::<Bandwidth>().is_err());
        }
    }

    #[test]
    fn huge_quantities_never_wrap() {
        let huge = format!("{} EiB", "9".repeat(400));
        for size in ["16 EiB", "18446744073709551616 B", &huge] {
            assert_eq!(size.parse(), Ok(Bytes(u64::MAX)));
        }
        assert_eq!("1000 years".parse(), Ok(Nanos(u64::MAX)));
        assert!("18446744073709551615s 1000ms".parse::<Nanos>().is_err());
        assert_eq!(Bytes::gib(1 << 34), Bytes(u64::MAX));
        assert_eq!(Nanos::millis(1 << 58), Nanos(u64::MAX));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_time_reads_back_as_it_is_shown(nanos: u64, shift in 0..64_u32) {
            let time = Nanos(nanos >> shift);
            prop_assert_eq!(time.to_string().parse(), Ok(time));
        }
    }
}
