//! What is said of a run, in a form that both the terminal and the report show.
#![allow(missing_docs)]

use std::fmt;

use crate::text::{Column, aligned, printable};

const WARNING: &str = "warning";
/// A list that is longer than this...
const LONGEST_LIST: usize = 100;
/// ...is cut to this many lines.
const CUT_LIST: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Table(Table),
    /// Lines that are already laid out, under a title that only the report shows.
    Lines(&'static str, Vec<String>),
    Notice(Notice),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Only the report shows it.
    pub title: &'static str,
    /// The file that has all of its numbers.
    pub source: &'static str,
    pub columns: Vec<Column>,
    /// Each has at least a field for each column.
    pub rows: Vec<Vec<String>>,
    /// Terms and their meanings, which may have several lines.
    pub legend: Vec<(&'static str, &'static str)>,
}

/// A reason for doubt, or something else that the tables do not show.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// Such as `warning`.
    pub kind: Option<&'static str>,
    pub text: String,
    pub details: Vec<String>,
    /// The file that has all the details.
    pub source: &'static str,
}

impl Table {
    /// `None` if there are no `rows`.
    pub fn new(
        title: &'static str,
        source: &'static str,
        columns: &[Column],
        rows: impl IntoIterator<Item = impl Into<Vec<String>>>,
        legend: &[(&'static str, &'static str)],
    ) -> Option<Self> {
        let rows = Vec::from_iter(rows.into_iter().map(Into::into));
        (!rows.is_empty()).then(|| Self {
            title,
            source,
            columns: columns.into(),
            rows,
            legend: legend.into(),
        })
    }
}

impl Notice {
    pub fn new(kind: impl Into<Option<&'static str>>, text: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            text: text.into(),
            details: Vec::new(),
            source: "",
        }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self::new(WARNING, text)
    }

    pub fn is_warning(&self) -> bool {
        self.kind == Some(WARNING)
    }

    /// A warning of `what` happened in those of `rows`, which are `units`, that are hit.
    pub(crate) fn if_any<R>(
        rows: &[R],
        units: &str,
        is_hit: impl Fn(&R) -> bool,
        what: &str,
    ) -> Option<Self> {
        let (hit, all) = (rows.iter().filter(|row| is_hit(row)).count(), rows.len());
        (hit > 0).then(|| Self::warning(format!("in {hit} of {all} {units} {what}")))
    }

    /// `None` if there are no `details`.
    pub fn listing(self, details: Vec<String>, source: &'static str) -> Option<Self> {
        (!details.is_empty()).then_some(Self {
            details,
            source,
            ..self
        })
    }
}

/// The part of a list that is worth showing, and a line on the rest, which is in `source`.
pub fn cut<'a, T>(list: &'a [T], source: &str) -> (&'a [T], Option<String>) {
    if list.len() <= LONGEST_LIST {
        return (list, None);
    }
    let rest = format!("... and {} more; see {source}", list.len() - CUT_LIST);
    (&list[..CUT_LIST], Some(rest))
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(table) => table.fmt(f),
            Self::Lines(_, lines) => lines.iter().try_for_each(|line| writeln!(f, "{line}")),
            Self::Notice(notice) => notice.fmt(f),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, rest) = cut(&self.rows, self.source);
        f.write_str(&aligned(&self.columns, rows.to_vec()))?;
        rest.iter().try_for_each(|rest| writeln!(f, "{rest}"))?;
        let Some(width) = self.legend.iter().map(|(term, _)| term.len() + 2).max() else {
            return Ok(());
        };
        writeln!(f)?;
        let next_line = format!("\n{:width$}", "");
        (self.legend.iter()).try_for_each(|(term, meaning)| {
            writeln!(f, "{term:width$}{}", meaning.replace('\n', &next_line))
        })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.kind.iter()).try_for_each(|kind| write!(f, "{kind}: "))?;
        writeln!(f, "{}", printable(&self.text))?;
        let (details, rest) = cut(&self.details, self.source);
        (details.iter().chain(&rest)).try_for_each(|detail| writeln!(f, "  {}", printable(detail)))
    }
}
