//! An edge a line, as SNAP and spreadsheets write them.

use super::at_most;
use super::lines::Line;
use crate::graph::csr::{EdgeList, MAX_EDGES, MAX_VERTICES};

/// What headers call the columns of an edge's vertices.
const SOURCES: [&str; 5] = ["source", "from", "src", "node1", "fromnodeid"];
const TARGETS: [&str; 6] = ["target", "to", "dst", "node2", "v", "tonodeid"];
const INDICES: [&str; 3] = ["id", "index", "edge"];

/// The vertices are the numbers that occur, in their order. NumPy writes the header as a `comment`.
pub fn parse<'a>(
    comment: Option<Line<'a>>,
    lines: impl Iterator<Item = Line<'a>>,
) -> Result<EdgeList, String> {
    let mut lines = lines.peekable();
    let is_name =
        |field: &str| field.starts_with(char::is_alphabetic) && field.parse::<f64>().is_err();
    let header = lines.next_if(|header| header.fields().take(2).all(is_name));
    let columns = lines.peek().map_or(0, |first| first.fields().count());
    let commented = comment.map(Line::uncommented);
    let header = header.or(commented.filter(|it| it.fields().count() == columns));
    if let Some(header) = header.filter(|_| columns > 0) {
        check_header(header, columns)?;
    }
    let pair = |line: Line<'a>| match (
        line.numbers(line.fields(), "two vertices")?,
        line.fields().count(),
    ) {
        (pair, own) if own == columns => Ok(pair),
        (_, own) => Err(line.error(format_args!(
            "it has {own} columns, and the first edge has {columns}"
        ))),
    };
    let pairs: Vec<[u64; 2]> = lines.map(pair).collect::<Result<_, _>>()?;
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

fn check_header(header: Line, columns: usize) -> Result<(), String> {
    let named = header.fields().count();
    if named < columns {
        return Err(header.error(format_args!(
            "it names {named} columns, and the first edge has {columns}; remove any index, and \
             any separator of thousands"
        )));
    }
    if misplaces_an_end(header) {
        return Err(header.error(
            "the first two columns must be an edge's source and target; put any others behind them",
        ));
    }
    Ok(())
}

/// Whether the header has an edge's source and target elsewhere than in the first two columns.
fn misplaces_an_end(header: Line) -> bool {
    // The first word of a name such as `source_id`.
    let is_among = |name: &str, names: &[&str]| {
        let stem = name.split(['_', ' ', '.']).next().unwrap_or(name);
        names.iter().any(|it| it.eq_ignore_ascii_case(stem))
    };
    let is_an_end = |name: &&str| is_among(name, &SOURCES) || is_among(name, &TARGETS);
    match Vec::from_iter(header.fields())[..] {
        [first, second, ..] if is_among(first, &SOURCES) && is_among(second, &TARGETS) => false,
        [first, second, ..] if is_among(first, &TARGETS) && is_among(second, &SOURCES) => true,
        [first, _, _, ..] if is_among(first, &INDICES) => true,
        [_, _, ref rest @ ..] => rest.iter().any(is_an_end),
        _ => false,
    }
}
