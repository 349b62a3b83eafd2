//! The lines of a graph's file, and the fields in them.

use std::fmt::Display;

use crate::is_lost_value;

pub fn of(text: &str) -> impl Iterator<Item = Line<'_>> {
    // A spreadsheet saves an empty row as its separators.
    let is_blank = |text: &str| text.chars().all(|c| c.is_whitespace() || ",;".contains(c));
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    lines
        .filter(move |(_, text)| !is_blank(text))
        .map(|(number, text)| Line {
            number,
            text: text.trim(),
        })
}

/// A line that is not blank.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    number: usize,
    pub text: &'a str,
}

impl<'a> Line<'a> {
    pub fn is_comment(self) -> bool {
        self.text.starts_with(['#', '%']) && !is_lost_value(self.text)
    }

    pub fn uncommented(mut self) -> Self {
        self.text = self.text.trim_start_matches(['#', '%', ' ']);
        self
    }

    /// One kind of separator a line, so that a comma in a number is never taken for one.
    pub fn fields(self) -> impl Iterator<Item = &'a str> {
        let separator = [';', '\t', ',']
            .into_iter()
            .find(|&own| self.text.contains(own));
        let fields = self.text.split(separator.unwrap_or(' '));
        let fields = fields.filter(move |field| !field.is_empty() || separator.is_some());
        let unquoted = |field: &'a str| field.strip_prefix('"')?.strip_suffix('"');
        fields
            .map(str::trim)
            .map(move |field| unquoted(field).unwrap_or(field))
    }

    /// The first `N` of its `fields`, which are `what`.
    pub fn numbers<const N: usize>(
        self,
        mut fields: impl Iterator<Item = &'a str>,
        what: &str,
    ) -> Result<[u64; N], String> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = fields
                .next()
                .and_then(|field| field.parse().ok())
                .ok_or_else(|| {
                    let start = &self.text[..self.text.floor_char_boundary(40)];
                    self.error(format_args!(
                        "expected {what} as whole numbers, found {start:?}"
                    ))
                })?;
        }
        Ok(numbers)
    }

    pub fn error(self, cause: impl Display) -> String {
        format!("line {}: {cause}", self.number)
    }
}
