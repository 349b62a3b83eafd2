//! The numbers and settings in a trace's lines.

use std::str::FromStr;

use crate::{Error, Result};

const QUOTED_CHARACTERS: usize = 60;

/// The two sides of `key = value`.
pub(super) fn setting(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=')?;
    Some((key.trim_ascii(), value.trim_ascii()))
}

pub(super) fn decimal<T: FromStr>(word: &str, what: &str) -> Result<T> {
    word.parse().map_err(|_| unexpected(word, what))
}

pub(super) fn hex(word: &str, what: &str) -> Result<u64> {
    let digits = word.strip_prefix("0x").unwrap_or(word);
    u64::from_str_radix(digits, 16).map_err(|_| unexpected(word, what))
}

/// `x,y,z`, perhaps in parentheses.
pub(super) fn triple(text: &str) -> Result<[u32; 3]> {
    let numbers = text.trim_matches(['(', ')']).split(',');
    let numbers: Option<Vec<u32>> = numbers.map(|word| word.trim().parse().ok()).collect();
    (numbers.and_then(|numbers| numbers.try_into().ok())).ok_or_else(|| unexpected(text, "x,y,z"))
}

#[cold]
pub(super) fn unexpected(found: &str, what: &str) -> Error {
    if found.is_empty() {
        return Error::new(format!("{what} is missing"));
    }
    let start: String = found.chars().take(QUOTED_CHARACTERS).collect();
    Error::new(format!("expected {what}, not `{}`", start.escape_debug()))
}
