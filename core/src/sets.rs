//! Sets of SMs and of colors, written as ranges: `0-19,40`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::layout::MAX_SMS;

macro_rules! index_set {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(BTreeSet<usize>);

        impl $name {
            /// The number of members.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether there is no member.
            pub fn is_empty(&self) -> bool {
                self.0.is_empty()
            }

            /// Whether `index` is a member.
            pub fn contains(&self, index: usize) -> bool {
                self.0.contains(&index)
            }

            /// The members in rising order.
            pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
                self.0.iter().copied()
            }

            /// The members of both sets.
            #[must_use]
            pub fn intersection(&self, other: &Self) -> Self {
                Self(&self.0 & &other.0)
            }
        }

        impl FromIterator<usize> for $name {
            fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
                Self(indices.into_iter().collect())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format_ranges(&self.0))
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                parse_ranges(text).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;
            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(set: $name) -> Self {
                set.to_string()
            }
        }
    };
}

index_set! {
    /// SMs by their index in the device's [`Layout`](crate::Layout), never by `%smid`.
    SmSet
}

index_set! {
    /// Colors by their value under the device's color hash.
    ColorSet
}

fn format_ranges(indices: &BTreeSet<usize>) -> String {
    let indices: Vec<usize> = indices.iter().copied().collect();
    let ranges = indices.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

fn parse_ranges(text: &str) -> Result<BTreeSet<usize>, String> {
    let ranges = text.split(',').filter(|range| !range.trim().is_empty());
    let mut ranges = ranges.map(parse_range).collect::<Result<Vec<_>, _>>()?;
    // In order, ranges that overlap cost no more than their union.
    ranges.sort_unstable();
    let mut indices = BTreeSet::new();
    for (first, last) in ranges {
        let unseen = indices.last().map_or(0, |seen| seen + 1);
        indices.extend(first.max(unseen)..=last);
    }
    Ok(indices)
}

fn parse_range(range: &str) -> Result<(usize, usize), String> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last && last < MAX_SMS => Ok((first, last)),
        _ => Err(format!(
            "`{}` is not an index below {MAX_SMS} or a rising range such as 0-19",
            range.escape_debug()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_are_written_and_read_as_ranges() {
        let set: SmSet = [0, 1, 2, 5, 8, 9].into_iter().collect();
        assert_eq!(set.to_string(), "0-2,5,8-9");
        assert_eq!("0-2, 5, 8-9".parse(), Ok(set));
        for bad in [
            "3-1",
            "0-1024",
            "0-99999999999",
            "-1",
            "1-",
            "1.5",
            "nan",
            "0 1",
            "0-1-2",
        ] {
            assert!(bad.parse::<SmSet>().is_err(), "{bad}");
        }
    }

    #[test]
    fn ranges_may_overlap_in_any_order() {
        let shown = |text: &str| text.parse::<SmSet>().unwrap().to_string();
        assert_eq!(shown("7,2-5,0-3,4,"), "0-5,7");
        assert_eq!(shown(&"0-1023,".repeat(100_000)), "0-1023");
    }
}
