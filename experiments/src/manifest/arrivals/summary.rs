//! Tells the rows that sum up a file of arrivals from jobs that only look like them.

use fgpu_core::Nanos;
use fgpu_workloads::table::{Row, Statistic, names_a_total};

/// A spreadsheet shows a mean or a median with few digits.
const ROUNDING: f64 = 0.01;

pub enum Reading {
    Job(Nanos),
    Summary,
    Either,
}

/// The jobs above the row at hand.
#[derive(Default)]
pub struct Jobs {
    pub times: Vec<Nanos>,
    sum: u64,
    /// Whether one starts with something other than a number, so that a word may be a job's name.
    has_names: bool,
    has_nameless: bool,
}

impl Jobs {
    pub fn push(&mut self, row: &Row, time: Nanos) {
        self.times.push(time);
        self.sum = self.sum.saturating_add(time.0);
        self.has_names |= first_field(row).parse::<f64>().is_err();
        self.has_nameless |= first_field(row).is_empty();
    }

    /// What `row` is, which follows the last plain job and starts with a word such as `Max`. Its
    /// times are in `unit` nanoseconds.
    pub fn read_footer(&self, row: &Row, time: Option<Nanos>, unit: f64) -> Reading {
        let is_borne_out = |time| (row.statistic()).is_some_and(|it| self.have(it, time, unit));
        match !self.has_names || time.is_none_or(is_borne_out) {
            true => Reading::Summary,
            false => Reading::Either,
        }
    }

    /// What any other `row` is.
    pub fn read(&self, row: &Row, time: Nanos, is_last: bool) -> Reading {
        let is_label = |field: &str| names_a_total(field) || field.eq_ignore_ascii_case("sum");
        // A job may have such a word in its name or its note, so the number must bear it out.
        if self.times.len() < 2 || !self.add_up_to(time) {
            Reading::Job(time)
        } else if row.fields().any(is_label) {
            Reading::Summary
        } else if is_last && first_field(row).is_empty() && !self.has_nameless {
            Reading::Either
        } else {
            Reading::Job(time)
        }
    }

    /// There is at least one job, since one has a name.
    fn have(&self, statistic: Statistic, time: Nanos, unit: f64) -> bool {
        let (times, count) = (self.times.iter(), self.times.len() as f64);
        let is_near = |value: f64| (time.0 as f64 - value).abs() <= ROUNDING * value;
        match statistic {
            Statistic::Sum => self.add_up_to(time),
            Statistic::Mean => is_near(self.sum as f64 / count),
            Statistic::Median => {
                let mut sorted = self.times.clone();
                sorted.sort_unstable();
                let middle = &sorted[(sorted.len() - 1) / 2..=sorted.len() / 2];
                is_near(middle.iter().map(|it| it.0 as f64).sum::<f64>() / middle.len() as f64)
            }
            Statistic::Min => times.min() == Some(&time),
            Statistic::Max => times.max() == Some(&time),
            Statistic::Count => (count * unit) as u64 == time.0,
        }
    }

    /// Each time was rounded to a nanosecond.
    fn add_up_to(&self, time: Nanos) -> bool {
        self.sum.abs_diff(time.0) <= self.times.len() as u64
    }
}

fn first_field<'a>(row: &'a Row) -> &'a str {
    row.fields().next().unwrap_or_default()
}
