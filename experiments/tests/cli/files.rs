//! Workloads that read a file of the user's.

use crate::Folder;

const PATH_OF_THREE: &str = "1 2\n2 3\n";

/// The manifest is in `sub`, and its graph beside it.
fn with_graph() -> Folder {
    let folder = Folder::with("");
    let manifest = crate::TINY
        .replace(
            "[workload.va]\nelements = 4096",
            "[workload.bfs]\nfile = \"g.txt\"",
        )
        .replace(
            "workloads = [\"va\"]\ninterferers = [\"va\"]",
            "workloads = [\"bfs\"]\ninterferers = []",
        );
    folder.write("sub/m.toml", manifest);
    folder.write("sub/g.txt", PATH_OF_THREE);
    folder
}

#[test]
fn cells_are_reused_only_while_the_file_keeps_its_contents() {
    let folder = with_graph();
    let run = || {
        let progress = folder.succeeds("run sub/m.toml --out out").stderr;
        (progress.contains("3 reused"), folder.read("out/cells.csv"))
    };
    let (_, first) = run();
    assert_eq!(run(), (true, first.clone()));
    let by_another_path = folder.succeeds("run sub/../sub/m.toml --out out --dry-run");
    assert!(by_another_path.stdout.ends_with("3 saved, 0 to run\n"));
    folder.write("sub/g.txt", "1 2\n2 3\n3 4\n");
    let (reuses, longer) = run();
    assert!(!reuses && longer != first);
}

#[test]
fn runs_are_compared_by_the_contents_of_their_files() {
    let folder = with_graph();
    folder.succeeds("run sub/m.toml --out first");
    folder.write("sub/moved.txt", PATH_OF_THREE);
    folder.edit("sub/m.toml", "g.txt", "moved.txt");
    folder.succeeds("run sub/m.toml --out second");
    folder.succeeds("compare first second --max-error 0");
    folder.write("sub/moved.txt", "1 2\n");
    folder.succeeds("run sub/m.toml --out second");
    assert!(folder.refuses("compare first second").contains("SHA-256"));
}

#[test]
fn a_missing_or_bad_file_is_named_with_its_key() {
    let folder = with_graph();
    folder.write("sub/g.txt", "1 2\n2 x\n");
    let message = folder.refuses("run sub/m.toml");
    assert!(
        message.contains("g.txt: line 2: expected two vertices"),
        "{message}"
    );
    folder.edit("sub/m.toml", "g.txt", "absent.txt");
    let message = folder.refuses("run sub/m.toml");
    assert!(
        message.contains("cannot read sub/absent.txt") && message.contains("m.toml:11"),
        "{message}"
    );
}

#[test]
fn a_run_says_what_it_read() {
    let folder = with_graph();
    let scenario = r#"
[[scenario]]
name = "log"
device = "gtx1080"
duration = "1 ms"
policies = ["equal"]
tenant = [{ name = "camera", workload = "bfs", arrivals = "a.csv" }]
"#;
    folder.write("sub/m.toml", folder.read("sub/m.toml") + scenario);
    folder.write("sub/a.csv", "id,time_ms\n1,0.25\n2,0.5\n3,2\nTotal,2.75\n");
    let said = folder.succeeds("run sub/m.toml --dry-run").stderr;
    let expected = "`bfs` read 3 vertices and 2 edges from g.txt, an edge list\n\
                    `camera` read 3 arrivals over 2ms, and left out the 1 after its 1ms; 1 row of summary is no job\n";
    assert_eq!(said, expected);
}
