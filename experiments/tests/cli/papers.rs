//! Figures for a paper: `--bare`, and a manifest's `[figures]`.

use std::process::Command;

use fgpu_analysis::{HoldingRow, Row};

use crate::{Folder, TINY};

/// A service beside a tenant that comes and goes.
const DAY: &str = r#"name = "day"

[[scenario]]
name = "day"
device = "rtx4090"
duration = "4 ms"
policies = ["equal", "qos-100-25", "qos-100-50"]

[[scenario.tenant]]
name = "camera"
workload = "va"
rate = "20000/s"
deadline = "200 us"
percentile = 95

[[scenario.tenant]]
name = "batch"
workload = "va"
join = "1 ms"
leave = "3 ms"

[policy.qos-100-25]
kind = "manual"
mechanism = "mps-qos"
percent = { camera = 100, batch = 25 }

[policy.qos-100-50]
kind = "manual"
mechanism = "mps-qos"
percent = { camera = 100, batch = 50 }

[workload.va]
elements = 4096
"#;

const AWKWARD: &str = r#"
[figures.names]
camera = 'größe 5% & $x_1$ \bad{ <b> #~^ 行'
"#;

#[test]
fn a_bare_figure_leaves_its_title_and_notes_to_a_caption_that_the_user_can_take_over() {
    let folder = Folder::with(TINY);
    folder.succeeds("run m.toml --out out");
    let report = folder.read("out/report.html");
    folder.succeeds("figures out --bare");
    let [svg, tex] = ["svg", "tex"].map(|it| format!("out/figures/runtime-gtx1080-2.{it}"));
    for said in ["simulated", "One seed gives no intervals", "idle runtime"] {
        assert!(folder.read(&tex).contains(said), "{said}");
        assert!(!folder.read(&svg).contains(said), "{said}");
    }
    assert!(folder.read(&tex).contains(r"\begin{figure}"));
    assert_eq!(folder.read("out/report.html"), report);
    folder.succeeds("figures out --bare --columns 2");
    assert!(folder.read(&tex).contains(r"\begin{figure*}"));

    folder.write(&tex, "mine");
    let said = folder.succeeds("figures out --bare").stderr;
    assert!(said.contains("Kept your own"), "{said}");
    folder.succeeds("figures out");
    let mut captions = folder.list("out/figures");
    captions.retain(|name| name.ends_with(".tex"));
    assert_eq!((captions.len(), folder.read(&tex)), (1, "mine".into()));
}

#[test]
fn names_and_order_change_no_cell_and_stay_with_the_folder() {
    let folder = Folder::with(TINY);
    folder.succeeds("run m.toml --out out");
    let results = || (folder.list("out/cells"), folder.read("out/cells.csv"));
    let before = results();
    let figures = "[figures]\nmechanisms = ['SM_color', 'sm']\nnames = { sm-color = '<Ours>' }";
    folder.write("m.toml", format!("{TINY}{figures}"));
    folder.succeeds("run m.toml --out out");
    assert_eq!(results(), before);
    assert!(!folder.path("out/earlier").exists());

    let svg = || folder.read("out/figures/runtime-gtx1080-2.svg");
    folder.write("m.toml", "[figures]\nmechanisms = ['sm']");
    folder.succeeds("figures out --bare");
    assert!(svg().find("&lt;Ours&gt;").unwrap() < svg().find("SMs only").unwrap());
    folder.succeeds("figures out --manifest m.toml");
    assert!(svg().contains("SMs only") && !svg().contains("Ours"));
    // One mechanism is compared with no other.
    assert!(!folder.path("out/figures/isolation-gtx1080-2.pdf").exists());
}

#[test]
fn bad_keys_and_unknown_names_are_refused_with_their_line() {
    let folder = Folder::with(TINY);
    folder.succeeds("run m.toml --out out");
    for (line, cause) in [
        ("mechanism = ['sm']", "`mechanisms`"),
        ("mechanisms = ['sm-colr']", "the nearest is `sm-color`"),
        ("mechanisms = ['mps']", "unknown mechanism to show `mps`"),
        ("workloads = ['va', 'VA']", "`va` is listed twice"),
        ("policies = ['equal']", "there are none"),
        ("names.vaa = 'Add'", "the nearest is `va`"),
        ("names = { va = 'A', VA = 'B' }", "`va` is named twice"),
        ("names.va = ' '", "one line of 1 to 60"),
        ("names.va = \"a\\nb\"", "one line of 1 to 60"),
    ] {
        folder.write("m.toml", format!("{TINY}[figures]\n{line}"));
        for command in ["run m.toml --dry-run", "figures out --manifest m.toml"] {
            let said = folder.refuses(command);
            assert!(said.contains(cause) && said.contains(line), "{said}");
        }
    }
    folder.write("m.toml", TINY);
    let said = folder.refuses("figures out --manifest m.toml");
    assert!(said.contains("no [figures]"), "{said}");
}

#[test]
fn a_scenario_has_a_timeline_known_names_and_its_warnings() {
    let folder = Folder::with(DAY);
    folder.succeeds("run m.toml --out out");
    let rows = HoldingRow::from_csv(&folder.read("out/holdings.csv")).unwrap();
    let batch = rows
        .iter()
        .find(|it| it.tenant.as_str() == "batch")
        .unwrap();
    assert_eq!((batch.start_us, batch.end_us), (1000.0, 3000.0));
    folder.succeeds("figures out --bare");
    let read = |kind, format| folder.read(&format!("out/figures/{kind}-rtx4090-day.{format}"));
    assert!(read("timeline", "svg").contains(&format!("\n{} SMs, ", batch.sm_count)));
    for kind in ["policies", "responses", "timeline"] {
        assert!(read(kind, "svg").contains("MPS QoS 100/25%"), "{kind}");
        assert!(
            read(kind, "tex").contains("colors are hypothetical"),
            "{kind}"
        );
    }
    folder.succeeds("run m.toml --out out --set figures.policies=[qos-100-50,equal]");
    let svg = read("policies", "svg");
    assert!(svg.find("\nMPS QoS\n").unwrap() < svg.find("Equal shares").unwrap());
}

#[test]
fn a_tuning_is_redrawn_bare_and_its_manifest_shows_the_tuned_policy() {
    let figures = "[figures]\npolicies = ['equal']\nnames = { equal = 'Even', mig = 'Slices' }";
    let folder = Folder::with(format!("{DAY}{figures}"));
    folder.succeeds("tune m.toml --out out");
    folder.succeeds("figures out --bare");
    let read = |format| folder.read(&format!("out/figures/tail-rtx4090-day.{format}"));
    assert!(read("tex").contains("colors are hypothetical"));
    assert!(read("tex").contains("a card may miss far more deadlines"));
    assert!(read("svg").contains("SMs + colors") && !read("svg").contains("simulated"));
    folder.succeeds("run out/tuned.toml --out run");
    let svg = folder.read("run/figures/responses-rtx4090-day.svg");
    assert!(svg.contains("\ntuned\n") || svg.contains("\nMPS"), "{svg}");
}

const KINDS: &str = "acceptance axis budgets color-matrix interference isolation latency \
    paper-fig paper-table partitions policies responses row-conflicts runtime shared-resources \
    tail throughput timeline";

#[test]
#[ignore = "needs pdflatex with IEEEtran"]
fn latex_sets_every_kind_of_bare_figure_as_it_is_written() {
    let folder = Folder::with(format!("{DAY}{AWKWARD}"));
    folder.write("tiny.toml", TINY);
    folder.succeeds("run m.toml --out day --set scenario.name=größe_1");
    folder.succeeds("tune m.toml --out tune");
    folder.succeeds("run tiny.toml --out axis --axis workload.va.elements=4096,8192");
    folder.succeeds("run tiny.toml --out budgets --set sweep.budgets=[50GB/s]");
    folder.copy_run("docs/results/paper-sim", "paper");
    folder.copy_run("experiments/tests/cli/format-1/whole", "whole");
    let mut body = String::new();
    for run in ["day", "tune", "axis", "budgets", "paper", "whole"] {
        folder.succeeds(&format!("figures {run} --bare"));
        let names = folder.list(&format!("{run}/figures")).into_iter();
        for name in names.filter(|name| name.ends_with(".tex")) {
            body += &format!("Text.\n\\input{{{run}/figures/{name}}}\n");
        }
        // LaTeX holds only so many floats back.
        body += "\\clearpage\n";
    }
    for kind in KINDS.split_whitespace() {
        assert!(body.contains(&format!("/{kind}-")), "{kind}");
    }
    let preamble = r"\documentclass[conference]{IEEEtran}\usepackage{graphicx}";
    folder.write(
        "p.tex",
        format!("{preamble}\\begin{{document}}\n{body}\\end{{document}}\n"),
    );
    let mut latex = Command::new("pdflatex");
    latex.args(["-interaction=nonstopmode", "-halt-on-error", "p.tex"]);
    // Its log would break lines within the words that are looked for.
    latex
        .current_dir(folder.path(""))
        .env("max_print_line", "10000");
    let output = latex.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{stdout}");
    // A font that ends in `pk` is a bitmap, which publishers refuse.
    for flaw in ["Overfull", "too large", "pdfTeX warning", "pk>"] {
        assert!(!stdout.contains(flaw), "{flaw} in {stdout}");
    }
}
