//! Notes that say how far a figure's numbers can be trusted.

use fgpu_analysis::{CellRow, Label, PolicyRow, distinct};
use fgpu_core::{BackendKind, Mechanism};

use crate::Facts;
use crate::draw::Page;

pub const DISTURBED: &str = "†: throttling or another process on the card may be part of this.";
const SAMPLED: &str = "The simulator estimated these runtimes, and did not follow every request.";
const HYPOTHETICAL: &str = "This device's colors are hypothetical.";
const UNVALIDATED: &str = "The simulator was never validated";

impl Page {
    pub fn note_if(&mut self, applies: bool, text: &str) {
        if applies {
            self.note(text);
        }
    }

    /// Says where the intervals of `cells` come from, which the figure shows as `what`.
    pub fn note_intervals(&mut self, cells: &[&CellRow], what: &str) {
        let with_interval = cells.iter().filter(|row| row.mean().interval.is_some());
        let source = |row: &&CellRow| match (row.backend, row.repeats) {
            (_, ..=1) => "the samples of one run".to_owned(),
            (BackendKind::Sim, seeds) => format!("{seeds} seeds"),
            (BackendKind::Cuda, runs) => format!("{runs} repeated runs"),
        };
        let sources = distinct(with_interval.map(source)).join(" or ");
        let is_one_seed = |row: &&CellRow| row.backend == BackendKind::Sim && row.repeats == 1;
        self.note(match sources.is_empty() {
            false => format!("{what} are 95% intervals, from {sources}."),
            true if cells.iter().all(is_one_seed) => "One seed gives no intervals.".into(),
            true => "The run recorded no intervals.".into(),
        });
    }

    /// Gives the reason to doubt the deadlines that `backend` has met, if there is one.
    pub fn note_deadlines(&mut self, backend: BackendKind) {
        self.note_if(
            backend == BackendKind::Sim,
            "The simulator is not validated for scenarios, and a card may miss far more deadlines.",
        );
    }

    /// Gives the reasons to doubt `runs` of scenarios.
    pub fn note_runs(&mut self, runs: &[&PolicyRow], facts: &Facts) {
        self.note_if(
            runs.iter()
                .any(|row| facts.names.has_percentages(&row.policy)),
            "The percentages in a name are MPS's limits for the latency-critical and for the \
             best-effort tenants.",
        );
        let counts = distinct(runs.iter().map(|row| row.repeats.to_string()));
        self.note(match counts.join(" or ").as_str() {
            "1" => "Each policy ran once, so there are no intervals.".into(),
            count => format!("Each policy ran {count} times, and any whiskers are 95% intervals."),
        });
        self.note_if(runs.iter().any(|row| row.is_disturbed()), DISTURBED);
        self.note_if(runs.iter().any(|row| row.sampled == Some(true)), SAMPLED);
        runs.iter().for_each(|row| self.note_deadlines(row.backend));
        let colored = runs
            .iter()
            .filter(|row| row.mechanism == Mechanism::SmColor.into());
        colored.for_each(|row| self.note_colors(&row.device, facts));
    }

    /// For a figure that rests on the colors of `device`.
    pub fn note_colors(&mut self, device: &Label, facts: &Facts) {
        self.note_if(
            facts.hypothetical_colors.contains(&device.base()),
            HYPOTHETICAL,
        );
    }

    /// Gives the reasons to doubt `cells`.
    pub fn note_doubts(&mut self, cells: &[&CellRow], facts: &Facts) {
        doubts(cells, facts)
            .into_iter()
            .for_each(|doubt| self.note(doubt));
    }
}

/// The reasons to doubt `cells`, as sentences.
pub fn doubts(cells: &[&CellRow], facts: &Facts) -> Vec<String> {
    let settings = distinct(cells.iter().map(|row| row.setting()));
    let unvalidated = match settings
        .iter()
        .filter(|it| facts.unvalidated.contains(it))
        .count()
    {
        0 => None,
        all if all == settings.len() => Some(format!("{UNVALIDATED} in these settings.")),
        some => Some(format!("{UNVALIDATED} in {some} of these settings.")),
    };
    let has_made_up_colors = |row: &&CellRow| {
        row.coloring.is_some() && facts.hypothetical_colors.contains(&row.device.base())
    };
    let doubts = [
        cells
            .iter()
            .any(|row| row.is_disturbed())
            .then(|| DISTURBED.into()),
        cells.iter().any(|row| row.sampled).then(|| SAMPLED.into()),
        unvalidated,
        (cells.iter().any(has_made_up_colors)).then(|| HYPOTHETICAL.into()),
    ];
    doubts.into_iter().flatten().collect()
}
