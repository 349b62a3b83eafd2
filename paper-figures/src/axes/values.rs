//! Where the values of a sweep's axis lie on a plot's.

use std::collections::HashMap;

use bytesize::ByteSize;
use fgpu_core::Nanos;

use crate::draw::{Axis, Scale};

/// Up to this many values are the ticks themselves.
const MOST_TICKS: usize = 9;

/// The axis of `key`, and the place of each of the distinct `values` on it.
pub fn axis<'a>(key: &str, values: &[&'a str]) -> (Axis, HashMap<&'a str, f64>) {
    let Some((numbers, unit)) = in_one_unit(values) else {
        let scale = Scale::of_names(values.iter().map(|it| it.to_string()));
        let places = values.iter().copied().zip((0..).map(f64::from));
        return (Axis::new(scale, key), places.collect());
    };
    let linear = match numbers.iter().all(|number| number.fract() == 0.0) {
        true => Scale::whole,
        false => Scale::linear,
    };
    let mut scale = Scale::log_if_wide(numbers.clone(), linear);
    let mut title = key.to_owned();
    if values.len() <= MOST_TICKS {
        scale = scale.with_ticks(
            numbers
                .iter()
                .copied()
                .zip(values.iter().map(|it| it.to_string())),
        );
    } else if !unit.is_empty() {
        title += &format!(" ({unit})");
    }
    (
        Axis::new(scale, &title),
        values.iter().copied().zip(numbers).collect(),
    )
}

/// The `values` as numbers in the unit of the first, if all have that unit or are sizes or times.
fn in_one_unit<'a>(values: &[&'a str]) -> Option<(Vec<f64>, &'a str)> {
    let first = values.first()?;
    let unit = &first[first.trim_end_matches(char::is_alphabetic).len()..];
    let plain = |text: &str| text.strip_suffix(unit)?.parse::<f64>().ok();
    let size = |text: &str| Some(text.parse::<ByteSize>().ok()?.0 as f64);
    let time = |text: &str| Some(text.parse::<Nanos>().ok()?.0 as f64);
    let readers: [&dyn Fn(&str) -> _; 3] = [&plain, &time, &size];
    let numbers = readers.into_iter().find_map(|read| {
        let one = read(&format!("1{unit}"))?;
        let number = |text: &&str| Some(read(text)? / one).filter(|it| Scale::can_hold(*it));
        values.iter().map(number).collect()
    });
    Some((numbers?, unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_numbers_where_their_units_allow() {
        assert_eq!(in_one_unit(&["4096", "0.5"]), Some((vec![4096.0, 0.5], "")));
        assert_eq!(
            in_one_unit(&["512KiB", "2MiB"]),
            Some((vec![512.0, 2048.0], "KiB"))
        );
        assert_eq!(in_one_unit(&["1ms", "500us"]), Some((vec![1.0, 0.5], "ms")));
        assert_eq!(in_one_unit(&["true", "false"]), None);
        assert_eq!(in_one_unit(&["1", "inf"]), None);
    }
}
