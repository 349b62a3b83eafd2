//! The lines of a trace's file, and the words in them.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use lzma_rust2::XzReader;

use crate::error::refuse;
use crate::{Error, Result, limits};

/// `xz -9` needs 65 MiB.
const XZ_MEMORY_KIB: u32 = 256 << 10;
const QUOTED_CHARACTERS: usize = 60;

pub(super) struct Lines {
    input: BufReader<Box<dyn Read>>,
    line: String,
    number: u64,
}

impl Lines {
    /// Gives the file's lines to `parse`, and adds the file and the line to its error.
    pub fn read<T>(path: &Path, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut lines = Self {
            input: BufReader::new(open(path).map_err(|error| error.in_file(path))?),
            line: String::new(),
            number: 0,
        };
        parse(&mut lines).map_err(|error| error.at_line(path, lines.number.max(1)))
    }

    /// The next line that is not blank, without the space around it.
    pub fn next(&mut self) -> Result<Option<&str>> {
        loop {
            self.line.clear();
            self.number += 1;
            let mut input = (&mut self.input).take(limits::LINE.0 + 1);
            let length = input.read_line(&mut self.line);
            if self.text().contains('\r') {
                refuse!("lines end in CR alone; save the file with LF or CRLF");
            }
            match length.map_err(|cause| Error::new(format!("it cannot be read: {cause}")))? {
                0 => {
                    self.number -= 1;
                    return Ok(None);
                }
                length => limits::LINE.check(length)?,
            }
            if !self.text().is_empty() {
                return Ok(Some(self.text()));
            }
        }
    }

    /// The same where the file may not end.
    pub fn expect(&mut self, what: &str) -> Result<&str> {
        match self.next()? {
            Some(line) => Ok(line),
            None => refuse!("the file ends where {what} should be; it was cut short"),
        }
    }

    /// The last line again.
    pub fn text(&self) -> &str {
        self.line.trim_start_matches('\u{feff}').trim_ascii()
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    let file = File::open(path).map_err(Error::new)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    Ok(match extension.to_str() {
        Some("xz") => {
            let file = BufReader::new(file);
            Box::new(XzReader::new_mem_limit(file, true, XZ_MEMORY_KIB))
        }
        Some("tracez") => refuse!("only text can be read; Accel-Sim's `traceDsm` converts it"),
        _ => Box::new(file),
    })
}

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
