//! Progress on standard error: a bar on a terminal, and a line for each cell in a log.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use crate::cell::CellName;
use crate::error::Error;
use crate::measure::Measured;
use crate::note::note;
use crate::runner::{Watcher, interrupted};

/// A cell that has run for this long is reported on, and again each time that as much has passed.
const PATIENCE: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_secs(1);

pub struct Progress(Arc<Mutex<State>>);

struct State {
    bar: ProgressBar,
    running: Vec<Running>,
    /// How many cells are saved, and how many there are.
    saved: (usize, usize),
}

struct Running {
    name: CellName,
    since: Instant,
    /// How often it has been reported on.
    reports: u32,
    /// The part of it that is done, if it can tell.
    part: Option<f64>,
}

impl Progress {
    pub fn new() -> Self {
        let template = "{elapsed:>4} [{bar:24}] {pos}/{len} {prefix}{wide_msg}";
        let style = ProgressStyle::with_template(template)
            .expect("the template is valid")
            .progress_chars("=> ");
        let bar = ProgressBar::new(0).with_style(style);
        let state = Arc::new(Mutex::new(State {
            bar: bar.with_finish(ProgressFinish::AndClear),
            running: Vec::new(),
            saved: (0, 0),
        }));
        let watched = Arc::downgrade(&state);
        thread::spawn(move || {
            while let Some(state) = watched.upgrade() {
                Self(state).state().report_long_cells();
                thread::sleep(TICK);
            }
        });
        Self(state)
    }

    /// Tells how far the run has come whenever it is called. It does not keep the bar alive.
    pub fn interruption(&self) -> impl Fn() -> Error + Send + use<> {
        let watched = Arc::downgrade(&self.0);
        move || match watched.upgrade().map(|state| Self(state).state().saved) {
            Some((saved, all)) if all > 0 => interrupted(saved, all),
            _ => Error::failed("interrupted; the same command resumes"),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn report_long_cells(&mut self) {
        let rest = self.rest().map(|it| format!("; the run has {it}"));
        let rest = rest.unwrap_or_default();
        let is_due = |cell: &&mut Running| cell.since.elapsed() >= PATIENCE * (cell.reports + 1);
        for cell in self.running.iter_mut().filter(is_due) {
            cell.reports += 1;
            let standing = standing(cell.since.elapsed(), cell.part);
            let line = format!("{}: {standing}{rest}", cell.name);
            match self.bar.is_hidden() {
                true => note(line),
                false => self.bar.set_message(line),
            }
        }
    }

    /// The time that the known cells still take, if they are like those that have ended.
    fn rest(&self) -> Option<String> {
        let part = self.bar.position() as f64 / self.bar.length()? as f64;
        time_left(self.bar.elapsed(), part)
    }
}

fn standing(elapsed: Duration, part: Option<f64>) -> String {
    let estimate = part.and_then(|part| {
        let left = time_left(elapsed, part)?;
        Some(format!(", {:.0}% done, {left}", 100.0 * part))
    });
    let elapsed = elapsed.as_secs();
    format!("running for {elapsed} s{}", estimate.unwrap_or_default())
}

fn time_left(elapsed: Duration, part: f64) -> Option<String> {
    let left = Duration::try_from_secs_f64(elapsed.as_secs_f64() * (1.0 - part) / part).ok()?;
    (!left.is_zero()).then(|| format!("about {} left", HumanDuration(left)))
}

impl Watcher for Progress {
    fn starting(&self, reused: usize, to_run: usize) {
        let all = reused + to_run;
        let plural = if all == 1 { "" } else { "s" };
        note(format!(
            "{all} cell{plural}: {reused} reused, {to_run} to run"
        ));
        let mut state = self.state();
        state.saved = (reused, all);
        state.bar.inc_length(to_run as u64);
        state.bar.enable_steady_tick(Duration::from_millis(250));
    }

    fn cell_started(&self, name: &CellName) {
        self.state().running.push(Running {
            name: name.clone(),
            since: Instant::now(),
            reports: 0,
            part: None,
        });
    }

    fn cell_advanced(&self, name: &CellName, part: f64) {
        if let Some(cell) = self.state().running.iter_mut().find(|it| it.name == *name) {
            cell.part = Some(part);
        }
    }

    fn cell_ended(&self, name: &CellName, ended: &Measured) {
        let mut state = self.state();
        state.running.retain(|it| it.name != *name);
        state.saved.0 += usize::from(ended.is_ok());
        let bar = &state.bar;
        let line = match ended {
            Ok(result) => format!("{name}: {result}"),
            Err(cause) => format!("{name} failed: {cause}"),
        };
        bar.inc(1);
        if bar.is_hidden() || ended.is_err() {
            let (done, cells) = (bar.position(), bar.length().unwrap_or(0));
            let seconds = bar.elapsed().as_secs_f64();
            bar.suspend(|| note(format!("[{done}/{cells} at {seconds:.1} s] {line}")));
        }
        bar.set_prefix(
            state
                .rest()
                .map(|it| format!("({it}) "))
                .unwrap_or_default(),
        );
        bar.set_message(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_cell_gets_an_estimate_once_a_part_of_it_is_done() {
        let after = |part| standing(Duration::from_secs(60), part);
        assert_eq!(
            after(Some(0.25)),
            "running for 60 s, 25% done, about 3 minutes left"
        );
        assert_eq!(
            [None, Some(0.0), Some(1.0)].map(after),
            ["running for 60 s"; 3]
        );
    }
}
