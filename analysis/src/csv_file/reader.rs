//! Finds the columns and the rows of a table, and says on which line it is wrong.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;

use super::field::Field;
use crate::text::printable;

/// A cause quotes fields, which may be of any length.
const MOST_CAUSE_BYTES: usize = 400;

/// Why some text is no table.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct TableError {
    line: usize,
    cause: String,
}

pub struct Reader<'a> {
    text: &'a str,
    records: csv::Reader<&'a [u8]>,
    record: csv::StringRecord,
    /// The fields of the header, and so of each row.
    width: usize,
    /// Each known column with its place.
    columns: Vec<(&'static str, usize)>,
    key: Vec<usize>,
    /// Where the row with each key starts.
    seen: HashMap<String, usize>,
    backend: Option<String>,
}

impl<'a> Reader<'a> {
    /// Reads the header. The arguments are those of a [`Row`](super::Row).
    pub fn new(
        text: &'a str,
        header: &'static str,
        optional: &[&str],
        key: &str,
    ) -> Result<Self, TableError> {
        let mut this = Self {
            text,
            records: (csv::ReaderBuilder::new().has_headers(false).flexible(true))
                .from_reader(text.as_bytes()),
            record: csv::StringRecord::new(),
            width: 0,
            columns: Vec::new(),
            key: Vec::new(),
            seen: HashMap::new(),
            backend: None,
        };
        this.skip_blank_rows()?;
        this.width = this.record.len();
        for column in header.split(',') {
            let is_here = |&place: &usize| this.field(place).eq_ignore_ascii_case(column);
            match Vec::from_iter((0..this.width).filter(is_here))[..] {
                [] if optional.contains(&column) => {}
                [] => {
                    return Err(this.error(format_args!(
                        "the first line must name the columns, and it lacks `{column}`; a table \
                         has commas between its fields, and points in its numbers"
                    )));
                }
                [place] => this.columns.push((column, place)),
                _ => return Err(this.error(format_args!("two columns are named `{column}`"))),
            }
        }
        this.key = key.split(',').filter_map(|it| this.place(it)).collect();
        Ok(this)
    }

    /// Moves to the next row, and says whether there is one.
    pub fn advance(&mut self) -> Result<bool, TableError> {
        if !self.skip_blank_rows()? {
            return Ok(false);
        }
        let (fields, width) = (self.record.len(), self.width);
        if fields != width {
            return Err(self.error(format_args!(
                "this row has {fields} fields, and the first line names {width} columns"
            )));
        }
        self.check_backend()?;
        self.check_key()?;
        Ok(true)
    }

    pub fn row<R: DeserializeOwned>(&self) -> Result<R, TableError> {
        let latest = Cell::new("");
        let fields = self.columns.iter().map(|&(column, place)| {
            latest.set(column);
            let text = self.field(place);
            (column, Field { column, text })
        });
        R::deserialize(MapDeserializer::new(fields))
            .map_err(|cause| self.error(format_args!("in `{}`, {cause}", latest.get())))
    }

    /// Of the present row.
    pub fn error(&self, cause: impl Display) -> TableError {
        let mut cause = printable(&cause.to_string());
        if cause.len() > MOST_CAUSE_BYTES {
            let [head, tail] = [MOST_CAUSE_BYTES / 4, cause.len() - MOST_CAUSE_BYTES / 2]
                .map(|at| cause.floor_char_boundary(at));
            cause.replace_range(head..tail, "...");
        }
        let line = self.line_at(self.start());
        TableError { line, cause }
    }

    fn skip_blank_rows(&mut self) -> Result<bool, TableError> {
        loop {
            let has_more = self.records.read_record(&mut self.record);
            let has_more = has_more.map_err(|cause| self.error(cause))?;
            if !has_more || self.record.iter().any(|field| !field.trim().is_empty()) {
                return Ok(has_more);
            }
        }
    }

    /// Otherwise a simulated number could pass for a measured one.
    fn check_backend(&mut self) -> Result<(), TableError> {
        let Some(place) = self.place("backend") else {
            return Ok(());
        };
        let own = self.record[place].trim();
        let first = self.backend.get_or_insert_with(|| own.into());
        if first.eq_ignore_ascii_case(own) {
            return Ok(());
        }
        let cause = format!("`backend` is {own:?} here and {first:?} above, and a run has one");
        Err(self.error(cause))
    }

    fn check_key(&mut self) -> Result<(), TableError> {
        if self.key.is_empty() {
            return Ok(());
        }
        let key = Vec::from_iter(self.key.iter().map(|&place| self.field(place))).join(",");
        match self.seen.insert(key.clone(), self.start()) {
            None => Ok(()),
            Some(earlier) => Err(self.error(format_args!(
                "{key:?} already has a row, on line {}",
                self.line_at(earlier)
            ))),
        }
    }

    fn place(&self, column: &str) -> Option<usize> {
        let mut columns = self.columns.iter();
        columns.find(|it| it.0 == column).map(|it| it.1)
    }

    fn field(&self, place: usize) -> &str {
        self.record[place].trim()
    }

    fn start(&self) -> usize {
        self.record.position().map_or(0, |it| it.byte() as usize)
    }

    /// The parser's own count stops before blank lines, and in the middle of a CRLF.
    fn line_at(&self, start: usize) -> usize {
        let rest = &self.text[self.text.floor_char_boundary(start)..];
        let before = &self.text[..self.text.len() - rest.trim_start_matches(['\r', '\n']).len()];
        1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count()
    }
}
