//! The paper's figures and tables, and which runs may stand beside its numbers.

use fgpu_analysis::Tables;
use fgpu_core::Confinement;
use fgpu_figures::{Facts, Gallery};
use insta::assert_snapshot;

use crate::made_up::{Sweep, label, list, microbenchmarks};
use crate::{names, words};

fn papers_sweep(device: &str, partitions: usize) -> Sweep {
    Sweep {
        devices: list(device),
        partitions,
        mechanisms: list("mps-qos,sm,sm-color"),
        workloads: list("mm,sn,va,sp,fwt,cfd,alexnet"),
        interferers: list("mm,fwt,va,alexnet"),
        rise: 0.3,
        ..Sweep::default()
    }
}

fn of_the_paper(tables: &Tables, facts: &Facts) -> String {
    let figures = names(tables, facts)
        .into_iter()
        .filter(|it| it.starts_with("paper"));
    let tables = Gallery::new(tables, facts).paper_tables;
    Vec::from_iter(figures.chain(tables.iter().map(|it| it.name.into()))).join(" ")
}

#[test]
fn each_of_the_papers_devices_and_splits_gets_its_figures() {
    for (device, partitions, expected) in [
        ("gtx1080", 2, "paper-fig-9a paper-fig-10 paper-table-3"),
        ("v100", 2, "paper-fig-9b paper-table-3"),
        ("v100", 4, "paper-fig-11 paper-table-4"),
        ("v100", 8, ""),
        ("h100", 2, ""),
    ] {
        let sweep = papers_sweep(device, partitions);
        assert_eq!(of_the_paper(&sweep.tables(), &sweep.facts()), expected);
    }
    let (tables, facts) = (
        microbenchmarks("sim,gtx1080", 2, 1),
        papers_sweep("gtx1080", 2).facts(),
    );
    assert_eq!(
        of_the_paper(&tables, &facts),
        "paper-fig-3 paper-fig-4 paper-fig-8"
    );
    assert!(words(&tables, &facts, "paper-fig-4").contains("scaled to this run's pairs"));
    assert_eq!(of_the_paper(&tables, &Facts::default()), "");
}

#[test]
fn tables_leave_out_other_workloads_and_interferers() {
    for (partitions, is_disturbed) in [(2, false), (4, true)] {
        let sweep = papers_sweep("v100", partitions);
        let (mut tables, facts) = (sweep.tables(), sweep.facts());
        tables.cells[0].throttled = Some(is_disturbed);
        let table = Gallery::new(&tables, &facts).paper_tables.remove(0);
        // Beside `va` the runtime is 0.5 + 3 × 0.3, and beside `alexnet` it would be more.
        assert_eq!(table.table.rows[0][2..4], ["180.0", "180.0"]);
        for (extension, text) in table.files() {
            assert_snapshot!(format!("{}-{extension}", table.name), text);
        }
    }
}

#[test]
fn other_sizes_profiles_and_confinements_get_no_published_values() {
    let sweep = papers_sweep("v100", 2);
    let (mut tables, mut facts) = (sweep.tables(), sweep.facts());
    assert!(words(&tables, &facts, "paper-fig-9b").contains("published mean 48%, max 128%"));

    facts.stock_workloads.remove(&label("cfd"));
    assert_eq!(of_the_paper(&tables, &facts), "paper-fig-9b");
    let figure = words(&tables, &facts, "paper-fig-9b");
    assert!(!figure.contains("CFD") && !figure.contains("published mean"));

    for row in &mut tables.cells {
        row.confinement = row.confinement.and(Some(Confinement::Green));
    }
    let figure = words(&tables, &facts, "paper-fig-9b");
    assert_eq!(figure.matches("variation mean").count(), 1, "{figure}");

    facts.stock_devices.clear();
    assert_eq!(of_the_paper(&tables, &facts), "");
}

#[test]
fn figures_say_what_they_cannot_compare() {
    let says = |sweep: Sweep, name| words(&sweep.tables(), &sweep.facts(), name);
    assert!(says(papers_sweep("gtx1080", 2), "paper-fig-10").contains("another implementation"));
    let quarters = says(papers_sweep("v100", 4), "paper-fig-11");
    assert!(quarters.contains("The published bars are not at hand"));
    assert!(quarters.contains("published mean 79%, max 107%"));
}
