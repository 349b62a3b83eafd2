//! Reads a graph from a Matrix Market file or a SNAP edge list.

mod edge_list;
mod lines;
mod matrix_market;

use std::path::Path;

use fgpu_core::Bytes;

use super::csr::{EdgeList, MAX_EDGES};
use crate::support::file;

const MAX_SIZE: Bytes = Bytes::gib(2);
const MAX_LINE: Bytes = Bytes::mib(1);

pub fn read(path: &Path) -> Result<EdgeList, String> {
    let bytes = file::read(
        path,
        MAX_SIZE,
        format_args!("a graph's file has at most {MAX_SIZE}"),
    )?;
    // Only comments can hold what is not ASCII, so their encoding does not matter.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let is_mtx = path
        .extension()
        .is_some_and(|own| own.eq_ignore_ascii_case("mtx"));
    parse(&text, is_mtx).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn parse(text: &str, is_mtx: bool) -> Result<EdgeList, String> {
    check_extent(text)?;
    let comments = || lines::of(text).take_while(|line| line.is_comment());
    let data = lines::of(text).filter(|line| !line.is_comment());
    match comments().find(matrix_market::is_banner) {
        Some(banner) => matrix_market::parse(banner, data),
        None if is_mtx => Err(
            "it does not start with `%%MatrixMarket`; if it is an edge list, \
                               give it another ending"
                .into(),
        ),
        None => edge_list::parse(comments().last(), data),
    }
}

/// Refuses what is too large before any memory is taken for its edges.
fn check_extent(text: &str) -> Result<(), String> {
    let mut data = 0_u64;
    for line in lines::of(text) {
        if line.text.contains('\0') {
            return Err(line.error("this is not text; if it is compressed, unpack it"));
        }
        if line.text.len() as u64 > MAX_LINE.0 {
            return Err(line.error(format_args!("a line has at most {MAX_LINE}")));
        }
        data += u64::from(!line.is_comment());
        // One line may be a header, or a matrix's sizes.
        at_most(data.saturating_sub(1), MAX_EDGES, "edges")?;
    }
    Ok(())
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
            "%%MatrixMarket matrix coordinate real general\n3\t\t3 2\n1 2\t0,5\n2\t3  1\n",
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
                "line 1: it names 2 columns, and the first edge has 3",
            ),
            (
                "edge_id,a,b\n0,7,8\n".into(),
                "line 1: the first two columns",
            ),
            (
                "n,source_id,target_id\n0,7,8\n".into(),
                "line 1: the first two columns",
            ),
            (
                "# id,start,end\n0,7,8\n".into(),
                "line 1: the first two columns",
            ),
            ("1\t\t5\n".into(), "line 1: expected two vertices"),
            (
                "1 2 {'a': 3, 'b': 1}\n".into(),
                "line 1: expected two vertices",
            ),
            ("-1 2\n".into(), "line 1: expected two vertices"),
            ("a b\nb c\n".into(), "line 2: expected two vertices"),
            ("\u{1f}\u{8}\0".into(), "line 1: this is not text"),
            (
                "1 2\n".to_owned() + &"3".repeat(2 << 20),
                "line 2: a line has at most 1.0 MiB",
            ),
            (
                "Target,Source\n7,8\n".into(),
                "line 1: the first two columns",
            ),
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
                matrix("2 2 1\n1 2\n2 1\n1 1"),
                "line 2: it announces 1 entries, and 3 follow",
            ),
            (
                matrix("2 2 2\n1 2"),
                "line 2: it announces 2 entries, and 1 follow",
            ),
            (
                matrix("99999999999 99999999999 1"),
                "line 2: it has more vertices than the limit",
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
