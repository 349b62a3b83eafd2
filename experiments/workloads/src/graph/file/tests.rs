//! What each form of a file is read as.

use super::EdgeList;

fn parse(text: &str, ending: &str) -> Result<EdgeList, String> {
    super::parse(text, ending).map(|(list, _)| list)
}

#[test]
fn every_form_of_a_path_is_the_same_graph() {
    let forms = [
        "# Directed graph\n# FromNodeId\tToNodeId\n10\t20\n20\t4000000000000\n",
        "0 1\r\n\r\n 1   2 \r\n",
        "0 1\r1 2",
        "0\t1\n1 2\n",
        "\t0\t1\n\t1\t2\n",
        "Our graph\nu,v\n0,1\n1,2\n",
        "\"# FromNodeId\"\t\"ToNodeId\"\n\"0\"\t\"1\"\n\"1\"\t\"2\"\n",
        "1.000000000000000000e+00 2.000000000000000000e+00\n2.0 1e+05\n",
        "source,target,name\n1,2,\"Smith, J\"\n2,3,\"a;\tb\n7,8\"\n",
        "# An odd,\"quote\n1,2\n2,3\n",
        "Our graph,\n\nsource,target\n1,2\n2,3\nTotal,5\n",
        ",from,to\n0,7,8\n1,8,9\n",
        "timestamp,Target,Source\n100,8,7\n200,9,8\n",
        "source_name,source_id,target_name,target_id\nx,1,y,2\ny,2,z,3\n",
        "user,item,visits\n1,2,9\n2,3,9\n",
        "citing,cited,year\n1,2,1999\n2,3,2001\n",
        "% sym positive weights\n1 2 5\n2 3 5\n",
        "1 2 {'a': 3, 'b': 1}\n2 3 {'a': 1, 'b': 1}\n",
        "c Three towns\np sp 3 2\na 1 2 40\nc More\na 2 3 75\n",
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
            parse(text, "txt"),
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
        parse(text, "mtx"),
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
        (
            "timestamp,user,item\n100,1,2\n".into(),
            "line 1: the header does not say",
        ),
        (
            "round,author,paper\n100,1,2\n".into(),
            "line 1: the header does not say",
        ),
        ("1,2\n1.5,2\n".into(), "line 2: expected two vertices"),
        (
            "1,2\n1.23457E+11,2\n".into(),
            "line 2: expected two vertices",
        ),
        ("1,2\n1e17,2\n".into(), "line 2: expected two vertices"),
        (
            "1,2,\"x\n2,3,\"y\n3,4,z\n".into(),
            "line 1: a quote that opens",
        ),
        (
            "4 3\n1 2\n2 3\n3 4\n".into(),
            "line 1: this may count the vertices",
        ),
        (
            "p sp 3 2\na 1 2 40\n".into(),
            "line 1: this DIMACS file announces 2 edges",
        ),
        (
            "p sp 3 1\na 1 4 40\n".into(),
            "line 2: DIMACS's vertices go from 1 to 3",
        ),
        ("1,2\n#REF!,3\n".into(), "line 2: expected two vertices"),
        (
            "\"a\" \"b\"\n\"1\" 7 8\n".into(),
            "line 1: it names 2 columns, and the first edge has 3",
        ),
        (
            "edge_id,a,b\n0,7,8\n".into(),
            "line 1: the header does not say",
        ),
        (
            "# id,start,end\n0,7,8\n".into(),
            "line 1: the header does not say",
        ),
        (
            "source;target\n1.001;1.002\n1.002;1.003\n".into(),
            "line 2: expected two vertices",
        ),
        ("1\t\t5\n".into(), "line 1: expected two vertices"),
        ("-1 2\n".into(), "line 1: expected two vertices"),
        ("a b\nb c\n".into(), "line 2: expected two vertices"),
        ("\u{1f}\u{8}\0".into(), "line 1: this is not text"),
        (
            "1 2\n".to_owned() + &"3".repeat(2 << 20),
            "line 2: a line has at most 1.0 MiB",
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
        let error = parse(&text, "txt").unwrap_err();
        assert!(error.starts_with(message), "{text}: {error}");
    }
    assert!(
        parse("3 3 1\n1 2\n", "mtx")
            .unwrap_err()
            .contains("add the first line `%%MatrixMarket")
    );
}

#[test]
fn metis_and_dimacs_give_the_same_ring_under_any_name() {
    for text in [
        "4 4\n2 4\n1 3\n2 4\n3 1\n",
        "% Weights of edges\r\n4 4 001\r\n2 9 4 9\r\n1 9 3 9\r\n2 9 4 9\r\n3 9 1 9\r\n\r\n",
        "4 4 10 2\n7 7 2 4\n7 7 1 3\n7 7 2 4\n7 7 3 1",
        "p edge 4 4\ne 1 2\ne 1 4\ne 2 3\ne 3 4\n",
    ] {
        let ring = EdgeList {
            vertices: 4,
            edges: vec![(0, 1), (0, 3), (1, 2), (2, 3)],
            is_symmetric: true,
        };
        assert_eq!(parse(text, "txt"), Ok(ring), "{text}");
    }
}

#[test]
fn a_blank_line_of_metis_is_a_vertex_without_neighbors() {
    assert_eq!(parse("3 1\n3\n\n1\n", "graph").unwrap().edges, [(0, 2)]);
    let error = parse("3 1\n3\n1\n", "graph").unwrap_err();
    assert!(error.contains("no METIS file"), "{error}");
}

#[test]
fn a_first_row_that_is_likely_no_edge_is_refused() {
    for (text, ending, doubt) in [
        ("6 6\n2 6\n1 3\n2 4\n3 5\n", "graph", "may count"),
        ("6 7\n2 6\n1 3\n2 4\n3 5\n4 6\n5 1\n", "metis", "may count"),
        ("5 5 3\n1 2 .5\n2 3 .5\n3 4 .5\n", "txt", "may count"),
        ("0,1\n10,20\n20,30\n", "csv", "as pandas does"),
        ("0,1,1\n1,0,0\n1,0,0\n", "csv", "adjacency matrix"),
    ] {
        let error = parse(text, ending).unwrap_err();
        assert!(error.contains(doubt), "{text}: {error}");
    }
    for (text, ending) in [("1 2\n2 3\n", "graph"), ("0,1\n1,2\n", "csv")] {
        assert_eq!(parse(text, ending).unwrap().edges, [(0, 1), (1, 2)]);
    }
}
