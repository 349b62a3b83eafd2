//! Quantities with their unit in the type.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, RangeInclusive, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

/// A size in bytes. Files give it as a number or with a unit: `"64 MiB"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Bytes(pub u64);

/// A time or a duration in nanoseconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Nanos(pub u64);

/// A time or a duration in cycles of the SM clock.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Cycles(pub u64);

/// A rate in bytes a second. Files give it with its unit: `"600 GB/s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bandwidth(pub u64);

/// Arithmetic saturates, so that a huge value from a file fails a limit instead of wrapping.
macro_rules! saturating_arithmetic {
    ($($unit:ident),*) => {$(
        impl Add for $unit {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl AddAssign for $unit {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Sub for $unit {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl Sum for $unit {
            fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
                values.fold(Self(0), Add::add)
            }
        }
    )*};
}
saturating_arithmetic!(Bytes, Nanos, Cycles);

impl Bytes {
    /// `count` kibibytes.
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    /// `count` mebibytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    /// `count` gibibytes.
    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).fmt(f)
    }
}

impl FromStr for Bytes {
    type Err = de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(de::value::StrDeserializer::new(text))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrText;

        impl de::Visitor<'_> for NumberOrText {
            type Value = Bytes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a size such as 4096 or \"64 MiB\"")
            }

            fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Bytes, E> {
                Ok(Bytes(bytes))
            }

            fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Bytes, E> {
                u64::try_from(bytes)
                    .map(Bytes)
                    .map_err(|_| E::invalid_value(de::Unexpected::Signed(bytes), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Bytes, E> {
                text.trim()
                    .parse::<bytesize::ByteSize>()
                    .map(|size| Bytes(size.0))
                    .map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }

        deserializer.deserialize_any(NumberOrText)
    }
}

impl Nanos {
    /// `count` microseconds.
    pub const fn micros(count: u64) -> Self {
        Self(count * 1_000)
    }

    /// `count` milliseconds.
    pub const fn millis(count: u64) -> Self {
        Self(count * 1_000_000)
    }

    /// This time in microseconds.
    pub fn as_micros(self) -> f64 {
        self.0 as f64 / 1e3
    }
}

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl FromStr for Nanos {
    type Err = humantime::DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_duration(text).map(Self::from)
    }
}

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", Duration::from(*self))
    }
}

impl Bandwidth {
    const GB_PER_S: u64 = 1_000_000_000;
    /// What text may give. Below it a job takes minutes, and no card comes near its end.
    const PLAUSIBLE: RangeInclusive<u64> = Self::GB_PER_S..=100_000 * Self::GB_PER_S;

    /// `count` gigabytes (10⁹ bytes) a second.
    pub const fn gb_per_s(count: u64) -> Self {
        Self(count * Self::GB_PER_S)
    }

    /// This rate in gigabytes a second.
    pub fn as_gb_per_s(self) -> f64 {
        self.0 as f64 / Self::GB_PER_S as f64
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The capital matters: `Gb/s` are bits.
        let size = text.trim().strip_suffix("/s").filter(|s| s.ends_with('B'));
        let text = text.escape_debug();
        match size.and_then(|size| size.parse::<bytesize::ByteSize>().ok()) {
            Some(size) if Self::PLAUSIBLE.contains(&size.0) => Ok(Self(size.0)),
            Some(_) => Err(format!(
                "`{text}` is not from {} to {}",
                Self(*Self::PLAUSIBLE.start()),
                Self(*Self::PLAUSIBLE.end())
            )),
            None => Err(format!(
                "`{text}` is no rate in bytes a second, such as \"600 GB/s\""
            )),
        }
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} GB/s", self.as_gb_per_s())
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
    use super::*;

    #[test]
    fn sizes_are_numbers_or_carry_a_unit() {
        let parse = |json| serde_json::from_str::<Bytes>(json).ok();
        assert_eq!(parse("4096"), Some(Bytes::kib(4)));
        assert_eq!(parse("\"64 MiB\""), Some(Bytes::mib(64)));
        assert_eq!(parse("\"1.5GB\""), Some(Bytes(1_500_000_000)));
        assert_eq!(parse("-1"), None);
        assert_eq!(parse("\"-1 MiB\""), None);
        assert_eq!(parse("\"large\""), None);
    }

    #[test]
    fn rates_are_bytes_a_second_within_reason() {
        let parse = |text: &str| text.parse().map(|rate: Bandwidth| rate.to_string());
        assert_eq!(parse("600 GB/s").unwrap(), "600 GB/s");
        assert_eq!(parse(" 1.5TB/s").unwrap(), "1500 GB/s");
        assert_eq!(parse("2500 MB/s").unwrap(), "2.5 GB/s");
        for unclear in ["600", "600 GB", "600 Gb/s", "1,5 GB/s", "-1 GB/s", "B/s"] {
            assert!(parse(unclear).unwrap_err().contains("no rate"), "{unclear}");
        }
        for absurd in ["0 GB/s", "600 B/s", "99999999999999 PB/s"] {
            assert!(parse(absurd).unwrap_err().contains("not from"), "{absurd}");
        }
    }

    #[test]
    fn times_need_a_unit() {
        assert_eq!("250 ms".parse(), Ok(Nanos::millis(250)));
        assert!("250".parse::<Nanos>().is_err());
    }
}
