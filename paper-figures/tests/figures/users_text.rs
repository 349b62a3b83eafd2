//! A user's text stays text in figures, in the report and on the terminal.

use fgpu_analysis::Overview;
use fgpu_analysis::blocks::{Block, Notice};
use fgpu_core::BackendKind;
use fgpu_figures::{Columns, Format, Report};

use crate::made_up::{Sweep, list, scenario};
use crate::{figure, text_of};

const AWKWARD: &str = "<b>&\"`_%$#{}\\~^|=1+1 ../x\u{0}\u{1b}[2J 行列";

#[test]
fn free_text_is_shown_as_it_is_but_for_control_characters() {
    let mut tables = scenario("day", &list("equal"), &list("va"));
    tables.scenarios.policies[0].refusal = Some(AWKWARD.into());
    let failed = Notice::warning("failed").listing(vec![AWKWARD.into()], "run.json");
    let mut blocks = Overview(&tables).blocks();
    blocks.extend(failed.map(Block::Notice));
    let terminal = String::from_iter(blocks.iter().map(Block::to_string));
    let shown = r#"<b>&"`_%$#{}\~^|=1+1 ../x\u{0}\u{1b}[2J 行列"#;
    assert_eq!(terminal.matches(shown).count(), 2);

    let report = Report {
        title: AWKWARD.into(),
        description: Some(AWKWARD),
        backend: BackendKind::Sim,
        finding: vec![AWKWARD.into()],
        exhibits: Vec::new(),
        paper_tables: &[],
        folder: "figures",
        blocks,
        command: Some(AWKWARD),
        provenance: vec![(AWKWARD.into(), AWKWARD.into())],
    };
    let escaped = shown.replace("<b>&\"", "&lt;b&gt;&amp;&quot;");
    assert_eq!(report.html().matches(&escaped).count(), 9);
}

#[test]
fn names_in_any_script_are_drawn_in_each_format() {
    let sweep = Sweep {
        workloads: list("größe,ядро,行列,مصفوفة,𝐀"),
        ..Sweep::default()
    };
    let figure = figure(
        &sweep.tables(),
        &sweep.facts(),
        "runtime-v100-2",
        Columns::One,
    );
    let text = text_of(&figure);
    assert!(sweep.workloads.iter().all(|name| text.contains(name)));
    for (format, start) in Format::ALL
        .into_iter()
        .zip([&b"<svg"[..], b"\x89PNG", b"%PDF"])
    {
        assert!(figure.file(format).unwrap().starts_with(start));
    }
}
