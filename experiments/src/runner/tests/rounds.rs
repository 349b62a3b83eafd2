//! Repeats, and the order of cells on a card.

use super::*;

fn order(seed: u64) -> Vec<String> {
    let manifest = format!("backend = \"cuda\"\nseed = {seed}\nrepeats = 2\n{MANIFEST}");
    let (result, log) = Experiment::of(manifest).run(&tempdir().unwrap());
    assert!(result.unwrap().1.cells.iter().all(|row| row.repeats == 2));
    log
}

#[test]
fn a_card_runs_each_round_in_an_order_of_its_own_that_follows_from_the_seed() {
    let log = order(1);
    assert_eq!(log, order(1));
    assert_ne!(log, order(2));
    let mut rounds = [log[..CELLS].to_vec(), log[CELLS..].to_vec()];
    assert_ne!(rounds[0], rounds[1]);
    rounds.iter_mut().for_each(|round| round.sort());
    assert_eq!(rounds[0], rounds[1]);
}

#[test]
fn a_cell_with_a_failed_repeat_has_no_row() {
    let (dir, manifest) = (tempdir().unwrap(), format!("repeats = 2\n{MANIFEST}"));
    Experiment::default().run(&dir).0.unwrap();
    let mut experiment = Experiment::of(manifest);
    experiment.script.wrong = Some("mm");
    let (result, log) = experiment.run(&dir);
    let (header, tables) = result.unwrap();
    assert_eq!(log.len(), CELLS, "the first round is reused");
    assert!(
        header
            .failed
            .iter()
            .all(|it| it.cell.to_string().ends_with(", repeat 2"))
    );
    assert_eq!(tables.cells.len(), 4);
    assert!(tables.cells.iter().all(|row| row.repeats == 2));
    let read_back = ResultDir::new(dir.path()).header().unwrap();
    assert_eq!(read_back.failed[0].cell, header.failed[0].cell);
}
