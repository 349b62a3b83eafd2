//! An edge a row, as SNAP, NumPy and spreadsheets write them.

use std::borrow::Cow;
use std::fmt::Display;

use super::at_most;
use super::columns::Columns;
use super::lines::{self, COMMENT_MARKS};
use crate::graph::csr::{EdgeList, MAX_EDGES, MAX_VERTICES};
use crate::table::{self, HEAD, OPEN_QUOTE, Row};

const SEPARATORS: [u8; 4] = *b";\t, ";

/// The vertices are the numbers that occur, in their order. If the file `is_named_metis`, it takes
/// less for its first row to be in doubt.
pub fn parse(text: &str, is_named_metis: bool) -> Result<EdgeList, String> {
    let text = with_one_kind_of_space(text);
    let pairs = Table::new(&text).pairs(is_named_metis)?;
    at_most(pairs.len() as u64, MAX_EDGES, "edges")?;
    let mut names = pairs.as_flattened().to_vec();
    names.sort_unstable();
    names.dedup();
    let vertex = |name| names.partition_point(|&other| other < name) as u32;
    Ok(EdgeList {
        vertices: at_most(names.len() as u64, MAX_VERTICES, "vertices")?,
        edges: pairs
            .iter()
            .map(|&[from, to]| (vertex(from), vertex(to)))
            .collect(),
        is_symmetric: false,
    })
}

/// A file that was edited by hand has tabs on some lines and spaces on others.
fn with_one_kind_of_space(text: &str) -> Cow<'_, str> {
    let is_spaced = |line: lines::Line| {
        !line.text.contains(['\t', ',', ';']) && line.numbers::<2>(0, "").is_ok()
    };
    if text.contains('\t') && lines::of(text).any(|it| !it.is_comment() && is_spaced(it)) {
        text.replace('\t', " ").into()
    } else {
        text.into()
    }
}

struct Table<'a> {
    text: &'a str,
    separator: u8,
}

impl<'a> Table<'a> {
    /// It has one separator, so that a comma in a number is never taken for one.
    fn new(text: &'a str) -> Self {
        let rank = |table: &Self| {
            let head = || table.rows().filter(|row| !row.is_comment).take(HEAD);
            let first_edge = head().find(is_edge).map_or(usize::MAX, |row| row.start);
            (first_edge, head().all(|row| row.width() < 2))
        };
        let [first, others @ ..] = SEPARATORS.map(|separator| Self { text, separator });
        let better = |best, next| std::cmp::min_by_key(best, next, rank);
        others.into_iter().fold(first, better)
    }

    fn rows(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        table::rows(self.text, self.separator, COMMENT_MARKS)
    }

    fn error(&self, row: &Row, cause: impl Display) -> String {
        lines::at(self.text, row.start).error(cause)
    }

    fn pairs(&self, is_named_metis: bool) -> Result<Vec<[u64; 2]>, String> {
        let header = self.header();
        let header_start = header.as_ref().map(|it| it.start);
        let body = |row: &Row| header_start < Some(row.start);
        let rows = (self.rows()).filter(|row| !row.is_comment && body(row) && !row.is_total());
        let mut rows = rows.peekable();
        let Some(first) = rows.peek().cloned() else {
            return Ok(Vec::new());
        };
        let header = header.or_else(|| self.commented_header(&first));
        let ends = header.as_ref().map(|header| self.ends(header, &first));
        let ends = ends.transpose()?;
        let (columns, width) = (first.fields().count(), first.width());
        let pair = |row: Row| {
            let is_indent = |field: &&str| self.separator == b'\t' && field.is_empty();
            let ends = ends.unwrap_or_else(|| {
                let indent = row.fields().take_while(is_indent).count();
                [indent, indent + 1]
            });
            let [Some(from), Some(to)] = ends.map(|end| row.fields().nth(end).and_then(whole))
            else {
                return Err(lines::at(self.text, row.start).lacks("two vertices"));
            };
            match row.fields().count() {
                _ if row.has_open_quote() => Err(self.error(&row, OPEN_QUOTE)),
                own if own == columns || row.width() == width => Ok([from, to]),
                own => Err(self.error(
                    &row,
                    format_args!("it has {own} columns, and the first edge has {columns}"),
                )),
            }
        };
        let pairs: Vec<_> = rows.map(pair).collect::<Result<_, _>>()?;
        if header.is_none()
            && let Some(doubt) = self.doubt_about_first(&first, &pairs, is_named_metis)
        {
            let remedy = "remove it, or if it is an edge, add the line `source target` above it";
            return Err(self.error(&first, format_args!("this may {doubt}; {remedy}")));
        }
        Ok(pairs)
    }

    /// What else the first row of a table without names may be, if it is likely to be no edge.
    fn doubt_about_first(
        &self,
        first: &Row,
        pairs: &[[u64; 2]],
        is_named_metis: bool,
    ) -> Option<&'static str> {
        let (&[a, b], rest) = pairs.split_first()?;
        let (later, count) = (rest.as_flattened(), rest.len() as u64);
        let last = later.iter().copied().max()?;
        // In a graph of a few edges, most of these are as likely to be chance.
        let counts_edges = b == count && count > 2 && matches!(a.checked_sub(last), Some(0 | 1));
        let bounds_vertices = is_named_metis && last <= a && !later.contains(&0);
        let sizes_matrix =
            a == b && last <= a && first.fields().nth(2).and_then(whole) == Some(count);
        let is_square = first.width() > 2 && first.width() == pairs.len();
        if counts_edges || bounds_vertices || sizes_matrix {
            Some("count the vertices and the edges")
        } else if self.separator == b',' && [a, b] == [0, 1] && later.iter().all(|&it| it > 1) {
            Some("number the columns, as pandas does")
        } else if is_square && a.max(b).max(last) <= 1 {
            Some("be a row of an adjacency matrix, which must be given as a list of its edges")
        } else {
            None
        }
    }

    /// The row before the edges that names their ends, or else the first one after any title.
    fn header(&self) -> Option<Row<'a>> {
        let rows = self.rows().filter(|row| !row.is_comment).take(HEAD);
        let head = Vec::from_iter(rows.take_while(|row| !is_edge(row)));
        let names_the_ends = |row: &&Row| Columns::new(row.fields()).named_ends(|_| true).is_some();
        let is_name = |field: &str| field.is_empty() || field.starts_with(char::is_alphabetic);
        let first = || {
            let row = head.iter().find(|row| row.width() > 1)?;
            row.fields().take(2).all(is_name).then_some(row)
        };
        head.iter().rfind(names_the_ends).or_else(first).cloned()
    }

    /// NumPy and SNAP write the names in the last comment.
    fn commented_header(&self, first: &Row) -> Option<Row<'a>> {
        let comment = self.rows().take_while(|row| row.is_comment).last()?;
        let header = comment.uncommented(COMMENT_MARKS);
        let has_names = !header.fields().any(|field| whole(field).is_some());
        (has_names && header.width() == first.width()).then_some(header)
    }

    /// The columns of the source and the target.
    fn ends(&self, header: &Row, first: &Row) -> Result<[usize; 2], String> {
        let (named, width) = (header.fields().count(), first.width());
        if named < width {
            return Err(self.error(
                header,
                format_args!(
                    "it names {named} columns, and the first edge has {width}; remove any index, \
                     and any separator of thousands"
                ),
            ));
        }
        let columns = Columns::new(header.fields().take(header.width()));
        let is_whole = |column| first.fields().nth(column).and_then(whole).is_some();
        if let Some(ends) = columns.named_ends(is_whole) {
            return Ok(ends);
        }
        // A comment may be prose, whose words cast no doubt.
        if columns.rules_out_first_two() || (!header.is_comment && columns.leaves_doubt(is_whole)) {
            return Err(self.error(
                header,
                "the header does not say which columns are an edge's ends; name them `source` and \
                 `target`",
            ));
        }
        Ok([0, 1])
    }
}

fn is_edge(row: &Row) -> bool {
    row.fields().filter_map(whole).nth(1).is_some()
}

/// A whole number, which NumPy, pandas or R may have written as a float.
fn whole(field: &str) -> Option<u64> {
    const EXACT: std::ops::Range<f64> = 0.0..(1_u64 << f64::MANTISSA_DIGITS) as f64;
    field.parse().ok().or_else(|| {
        let value: f64 = field.parse().ok()?;
        let (mantissa, exponent) = field.split_once(['e', 'E']).unwrap_or((field, "0"));
        let decimals = mantissa.split_once('.').map_or(0, |it| it.1.len());
        // A spreadsheet's 1.23457E+11 stands for many vertices, and R's 1e+05 for one.
        let is_rounded = decimals > 1 && decimals < exponent.parse().unwrap_or(0);
        (value.fract() == 0.0 && EXACT.contains(&value) && !is_rounded).then_some(value as u64)
    })
}
