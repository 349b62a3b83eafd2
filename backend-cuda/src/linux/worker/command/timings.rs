//! Reads the times of a command's jobs from what it prints.

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{Interval, Nanos};

pub const KEYWORD: &str = "fgpu-job";
/// Far more than a line of times takes.
const LONGEST_LINE: usize = 4096;
/// A gap between two jobs counts as busy up to this, or to one part in [`GAP_PARTS`] of the job.
const LEAST_GAP: Nanos = Nanos::micros(100);
const GAP_PARTS: u64 = 10;

pub struct Timings {
    unfinished: Vec<u8>,
    /// When the command was started.
    started_at: Nanos,
    last: Option<Interval>,
    pub longest: Nanos,
}

/// A job on the clock that all processes share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timed {
    pub job: Interval,
    /// Since when the command was busy, which is before the job if it followed another closely.
    pub busy_since: Nanos,
}

impl Timings {
    pub fn new(started_at: Nanos) -> Self {
        Self {
            unfinished: Vec::new(),
            started_at,
            last: None,
            longest: Nanos(0),
        }
    }

    /// The jobs of the lines that `output` completes, which was read by `now`.
    pub fn read(&mut self, output: &[u8], now: Nanos) -> Result<Vec<Timed>> {
        let mut jobs = Vec::new();
        for &byte in output {
            if !b"\r\n".contains(&byte) {
                if self.unfinished.len() < LONGEST_LINE {
                    self.unfinished.push(byte);
                }
                continue;
            }
            let line = std::mem::take(&mut self.unfinished);
            let line = String::from_utf8_lossy(&line);
            if let Some(times) = line.trim().strip_prefix(KEYWORD) {
                let printed = || format!("it printed `{}`", line.trim().escape_debug());
                jobs.push(self.job(times, now).with_context(printed)?);
            }
        }
        Ok(jobs)
    }

    fn job(&mut self, times: &str, now: Nanos) -> Result<Timed> {
        let numbers = Vec::from_iter(times.split_whitespace().map(|it| it.parse().map(Nanos)));
        let [Ok(start), Ok(end)] = numbers[..] else {
            anyhow::bail!("that is not `{KEYWORD} START END` in whole nanoseconds");
        };
        ensure!(start < end, "the job does not end after its start");
        ensure!(
            self.started_at <= start && end <= now,
            "those are not nanoseconds of CLOCK_MONOTONIC, which stands at {}",
            now.0
        );
        let job = Interval { start, end };
        let mut busy_since = start;
        if let Some(last) = self.last.replace(job) {
            ensure!(
                last.end <= start,
                "the job starts before the last one ended"
            );
            if start - last.end <= LEAST_GAP.max(Nanos(job.duration().0 / GAP_PARTS)) {
                busy_since = last.end;
            }
        }
        self.longest = self.longest.max(job.duration());
        Ok(Timed { job, busy_since })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pieces: &[&str]) -> Result<Vec<[u64; 3]>, String> {
        let (mut timings, mut all) = (Timings::new(Nanos(10)), Vec::new());
        for piece in pieces {
            let jobs = timings.read(piece.as_bytes(), Nanos(90_000_000));
            let numbers = |Timed { job, busy_since }| [busy_since.0, job.start.0, job.end.0];
            all.extend(
                jobs.map_err(|it| format!("{it:#}"))?
                    .into_iter()
                    .map(numbers),
            );
        }
        Ok(all)
    }

    #[test]
    fn lines_are_found_among_other_output_however_they_are_cut() {
        let long = "x".repeat(3 * LONGEST_LINE);
        let pieces = [
            &long,
            "\nloss 0.1\n 50%\rfgpu-",
            "job 20\t30 \r\n",
            "fgpu-job 40 5",
        ];
        assert_eq!(read(&pieces), Ok(vec![[20, 20, 30]]));
    }

    #[test]
    fn only_short_gaps_count_as_busy() {
        let output = "fgpu-job 20 30\nfgpu-job 100030 100040\nfgpu-job 200041 200050\n\
                      fgpu-job 1200050 11200050\nfgpu-job 12200051 22200051\n";
        let since = read(&[output]).unwrap().into_iter().map(|it| it[0]);
        assert_eq!(
            Vec::from_iter(since),
            [20, 30, 200_041, 200_050, 12_200_051]
        );
    }

    #[test]
    fn times_that_cannot_be_right_are_refused_with_their_line() {
        for (output, cause) in [
            (
                "fgpu-job 0.5 0.6\n",
                "`fgpu-job 0.5 0.6`: that is not `fgpu-job START END`",
            ),
            ("fgpu-job 20\n", "that is not"),
            ("fgpu-job 30 30\n", "does not end after its start"),
            ("fgpu-job 1 30\n", "not nanoseconds of CLOCK_MONOTONIC"),
            ("fgpu-job 20 1700000000000000000\n", "CLOCK_MONOTONIC"),
            (
                "fgpu-job 20 40\nfgpu-job 30 50\n",
                "starts before the last one ended",
            ),
        ] {
            let message = read(&[output]).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
