//! Progress on standard error: a bar on a terminal, and a line for each cell in a log.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::runner::{CellName, Ended, Watcher};

/// Writes a line of progress. A run goes on when nobody reads them.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed:>4} [{bar:24}] {pos}/{len} {wide_msg}")
            .expect("the template is valid")
            .progress_chars("=> ");
        let bar = ProgressBar::new(0).with_style(style);
        Self(bar.with_finish(ProgressFinish::AndClear))
    }
}

impl Watcher for Progress {
    fn starting(&self, reused: usize, to_run: usize) {
        let all = reused + to_run;
        let plural = if all == 1 { "" } else { "s" };
        note(format!(
            "{all} cell{plural}: {reused} reused, {to_run} to run"
        ));
        self.0.inc_length(to_run as u64);
        self.0.enable_steady_tick(Duration::from_millis(250));
    }

    fn cell_ended(&self, name: &CellName, ended: Ended<String>) {
        let Self(bar) = self;
        let line = match &ended {
            Ok(result) => format!("{name}: {result}"),
            Err(cause) => format!("{name} failed: {cause}"),
        };
        bar.inc(1);
        if bar.is_hidden() || ended.is_err() {
            let (done, cells) = (bar.position(), bar.length().unwrap_or(0));
            let seconds = bar.elapsed().as_secs_f64();
            bar.suspend(|| note(format!("[{done}/{cells} at {seconds:.1} s] {line}")));
        }
        bar.set_message(line);
    }
}
