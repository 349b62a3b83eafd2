//! Reads a graph from a Matrix Market file or a SNAP edge list.

use std::fmt::Display;
use std::path::Path;

use super::csr::{EdgeList, MAX_EDGES, MAX_VERTICES};

/// What headers call the columns of an edge's vertices.
const ENDS: [&str; 8] = ["source", "target", "from", "to", "src", "dst", "node2", "v"];
const BANNER: &str = "matrixmarket";
const SPREADSHEET_ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"];

/// A line that is not blank.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

impl<'a> Line<'a> {
    fn is_comment(self) -> bool {
        let is_lost_value = SPREADSHEET_ERRORS
            .iter()
            .any(|error| self.text.starts_with(error));
        self.text.starts_with(['#', '%']) && !is_lost_value
    }

    /// One kind of separator a line, so that a comma in a number is never taken for one.
    fn fields(self) -> impl Iterator<Item = &'a str> {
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

    /// The first `N` fields, which are `what`.
    fn numbers<const N: usize>(self, what: &str) -> Result<[u64; N], String> {
        let (mut numbers, mut fields) = ([0; N], self.fields());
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

    fn error(self, cause: impl Display) -> String {
        format!("line {}: {cause}", self.number)
    }
}

pub fn read(path: &Path) -> Result<EdgeList, String> {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|cause| format!("cannot read {name}: {cause}"))?;
    // Only comments can hold what is not ASCII, so their encoding does not matter.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let is_mtx = path
        .extension()
        .is_some_and(|own| own.eq_ignore_ascii_case("mtx"));
    parse(&text, is_mtx).map_err(|cause| format!("{name}: {cause}"))
}

fn parse(text: &str, is_mtx: bool) -> Result<EdgeList, String> {
    if text.contains('\0') {
        return Err("this is not text; if it is compressed, unpack it".into());
    }
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    // A spreadsheet saves an empty row as its separators.
    let lines =
        lines.filter(|(_, text)| !text.chars().all(|c| c.is_whitespace() || ",;".contains(c)));
    let lines = lines.map(|(number, text)| Line {
        number,
        text: text.trim(),
    });
    let is_banner = |line: &Line| {
        line.text
            .trim_start_matches('%')
            .to_ascii_lowercase()
            .starts_with(BANNER)
    };
    let banner = lines
        .clone()
        .take_while(|line| line.is_comment())
        .find(is_banner);
    let data = lines.filter(|line| !line.is_comment());
    match banner {
        Some(banner) => matrix_market(banner, data),
        None if is_mtx => Err("it does not start with `%%MatrixMarket`; if it is an edge list, give it another ending".into()),
        None => edge_list(data),
    }
}

fn matrix_market<'a>(
    banner: Line,
    mut lines: impl Iterator<Item = Line<'a>>,
) -> Result<EdgeList, String> {
    let words = banner.text.to_ascii_lowercase();
    let is_symmetric = match words.split_whitespace().skip(1).collect::<Vec<_>>()[..] {
        ["matrix", "coordinate", _, "general"] => false,
        [
            "matrix",
            "coordinate",
            _,
            "symmetric" | "skew-symmetric" | "hermitian",
        ] => true,
        _ => return Err(banner.error(
            "expected a sparse matrix, as in `%%MatrixMarket matrix coordinate pattern general`",
        )),
    };
    let sizes = lines
        .next()
        .ok_or("it ends before the line with its sizes")?;
    let [rows, columns, entries] = sizes.numbers("rows, columns and entries")?;
    if rows != columns {
        return Err(sizes.error(format_args!(
            "a graph's matrix is square, not {rows} by {columns}"
        )));
    }
    let vertices = at_most(rows, MAX_VERTICES, "vertices")?;
    at_most(entries, MAX_EDGES, "edges")?;
    let edge = |line: Line| match line.numbers("a row and a column")? {
        [row @ 1..=u64::MAX, column @ 1..=u64::MAX] if row.max(column) <= rows => {
            Ok((row as u32 - 1, column as u32 - 1))
        }
        _ => Err(line.error(format_args!("rows and columns go from 1 to {rows}"))),
    };
    let edges: Vec<_> = lines.map(edge).collect::<Result<_, _>>()?;
    if edges.len() as u64 != entries {
        let found = edges.len();
        return Err(sizes.error(format_args!(
            "it announces {entries} entries, and {found} follow"
        )));
    }
    Ok(EdgeList {
        vertices,
        edges,
        is_symmetric,
    })
}

/// The vertices are the numbers that occur, in their order.
fn edge_list<'a>(lines: impl Iterator<Item = Line<'a>>) -> Result<EdgeList, String> {
    let mut lines = lines.peekable();
    let is_name =
        |field: &str| field.starts_with(char::is_alphabetic) && field.parse::<f64>().is_err();
    let header = lines.next_if(|header| header.fields().take(2).all(is_name));
    let columns = lines.peek().map_or(0, |first| first.fields().count());
    let names_an_end = |name: &str| ENDS.iter().any(|end| end.eq_ignore_ascii_case(name));
    if let Some(header) = header.filter(|_| columns > 0)
        && (header.fields().count() < columns || header.fields().skip(2).any(names_an_end))
    {
        return Err(header.error(
            "the first two columns must be an edge's vertices; remove any index before them",
        ));
    }
    let pair = |line: Line| match (line.numbers("two vertices")?, line.fields().count()) {
        (pair, own) if own == columns => Ok(pair),
        (_, own) => Err(line.error(format_args!(
            "it has {own} columns, and the first edge has {columns}"
        ))),
    };
    let pairs = lines.take(MAX_EDGES as usize + 1).map(pair);
    let pairs: Vec<[u64; 2]> = pairs.collect::<Result<_, _>>()?;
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

fn at_most(count: u64, most: u32, what: &str) -> Result<u32, String> {
    let count = u32::try_from(count).ok().filter(|&count| count <= most);
    count.ok_or_else(|| format!("it has more {what} than the limit of {most}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_path_is_the_same_graph() {
        let forms = [
            "# Directed graph\n# FromNodeId\tToNodeId\n10\t20\n20\t4000000000000\n",
            "0 1\r\n\r\n 1   2 \r\n",
            "0 1\r1 2",
            "\"source\",\"target\"\n\"5\",\"6\"\n,\n6, 7\n",
            "from;to;weight\n1;2;0,5\n2;3;1,5\n",
            "1\t2\t0,5\n2\t3\t1,5\n",
            "%%MatrixMarket matrix coordinate real general\n% comment\n3 3 2\n1 2 -0.5\n2 3 1e9\n",
            "\n%matrixmarket MATRIX Coordinate pattern General\n3 3 2\n1 2\n2 3\n",
        ];
        for text in forms {
            let (vertices, edges, is_symmetric) = (3, vec![(0, 1), (1, 2)], false);
            assert_eq!(
                parse(text, false),
                Ok(EdgeList {
                    vertices,
                    edges,
                    is_symmetric
                }),
                "{text}"
            );
        }
    }

    #[test]
    fn a_matrix_keeps_its_symmetry_and_its_empty_rows() {
        let text = "%%MatrixMarket matrix coordinate pattern symmetric\n9 9 1\n2 1\n";
        let (vertices, edges, is_symmetric) = (9, vec![(1, 0)], true);
        assert_eq!(
            parse(text, true),
            Ok(EdgeList {
                vertices,
                edges,
                is_symmetric
            })
        );
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_line() {
        let matrix = |rest| format!("%%MatrixMarket matrix coordinate pattern general\n{rest}");
        let cases = [
            (
                "1 2\n3\n".into(),
                "line 2: expected two vertices as whole numbers, found \"3\"",
            ),
            ("1,234 5\n".into(), "line 1: expected two vertices"),
            ("1,234\t5\n".into(), "line 1: expected two vertices"),
            ("1,,5\n".into(), "line 1: expected two vertices"),
            ("\"1,234\",5\n".into(), "line 1: expected two vertices"),
            ("1,2\n1,234,5\n".into(), "line 2: it has 3 columns"),
            (",from,to\n0,7,8\n".into(), "line 1: expected two vertices"),
            ("1,2\n#REF!,3\n".into(), "line 2: expected two vertices"),
            (
                "id,source,target\n0,7,8\n".into(),
                "line 1: the first two columns",
            ),
            (
                "\"a\" \"b\"\n\"1\" 7 8\n".into(),
                "line 1: the first two columns",
            ),
            ("1\t\t5\n".into(), "line 1: expected two vertices"),
            (
                "1 2 {'a': 3, 'b': 1}\n".into(),
                "line 1: expected two vertices",
            ),
            ("-1 2\n".into(), "line 1: expected two vertices"),
            ("a b\nb c\n".into(), "line 2: expected two vertices"),
            ("\u{1f}\u{8}\0".into(), "this is not text"),
            (
                "%%MatrixMarket matrix array real general\n".into(),
                "line 1: expected a sparse matrix",
            ),
            (matrix(""), "it ends before"),
            (
                matrix("2 3 0"),
                "line 2: a graph's matrix is square, not 2 by 3",
            ),
            (
                matrix("2 2 1\n0 1"),
                "line 3: rows and columns go from 1 to 2",
            ),
            (
                matrix("2 2 1\n1 3"),
                "line 3: rows and columns go from 1 to 2",
            ),
            (
                matrix("2 2 2\n1 2"),
                "line 2: it announces 2 entries, and 1 follow",
            ),
            (
                matrix("99999999999 99999999999 1"),
                "it has more vertices than the limit",
            ),
        ];
        for (text, message) in cases {
            let error = parse(&text, false).unwrap_err();
            assert!(error.starts_with(message), "{text}: {error}");
        }
        assert!(
            parse("3 3 1\n1 2\n", true)
                .unwrap_err()
                .contains("%%MatrixMarket")
        );
    }
}
