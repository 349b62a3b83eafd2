//! A CSV file with the times at which a tenant's jobs arrive.

use std::cmp::Reverse;

use fgpu_core::Nanos;
use fgpu_workloads::table::{self, HEAD, OPEN_QUOTE, Row};

use super::notation::{Unit, date_time, parse_time};
use super::summary::{Jobs, Reading};
use super::{Column, MAX_TIMES};
use crate::error::Result;
use crate::source::Source;

const SEPARATORS: [u8; 3] = *b",;\t";
const COMMENT_MARKS: &[char] = &['#'];
const JOB_OR_SUMMARY: &str = "this may be a job or a summary of those above; remove the line if it \
    is a summary, and if it is a job move it above another";

/// What the row of names says of those beneath it.
struct Header {
    /// Where that row starts.
    start: usize,
    separator: u8,
    width: usize,
    column: usize,
    unit: Option<Unit>,
    has_decimal_commas: bool,
}

impl Header {
    /// The last row of names before any number. It may be a comment, as NumPy writes the names.
    fn find(text: &str, wanted: Column<'_>) -> Option<Self> {
        let with = |separator| {
            let (mut header, mut titles) = (None, 0);
            for row in table::rows(text, separator, COMMENT_MARKS) {
                let is_comment = row.is_comment;
                let is_number =
                    |field: &str| field.parse::<f64>().is_ok() || date_time(field).is_some();
                let has_number = row.fields().any(is_number);
                header = Self::of(&row.uncommented(COMMENT_MARKS), separator, wanted).or(header);
                titles += usize::from(!is_comment);
                if !is_comment && (header.is_some() || has_number || titles == HEAD) {
                    break;
                }
            }
            header
        };
        let headers = SEPARATORS.into_iter().filter_map(with);
        let mut header = headers.min_by_key(|header| Reverse(header.start))?;
        header.has_decimal_commas = header.shows_decimal_commas(text);
        Some(header)
    }

    fn of(row: &Row, separator: u8, wanted: Column<'_>) -> Option<Self> {
        let is_wanted = |name: &str| match wanted.name {
            Some(wanted) => name.eq_ignore_ascii_case(wanted.trim()),
            None => unit_in(name).is_some(),
        };
        let columns = row.fields().enumerate().filter(|it| is_wanted(it.1));
        let mut times = columns.map(|(column, name)| (column, unit_in(name)));
        let (column, unit) = times.next().filter(|_| times.next().is_none())?;
        Some(Self {
            start: row.start,
            separator,
            width: row.fields().count(),
            column,
            unit: wanted.unit.or(unit),
            has_decimal_commas: false,
        })
    }

    fn rows_beneath<'a>(&self, text: &'a str) -> impl Iterator<Item = Row<'a>> {
        table::rows(text, self.separator, COMMENT_MARKS).skip_while(|row| row.start <= self.start)
    }

    fn field<'a>(&self, row: &'a Row) -> &'a str {
        row.fields().nth(self.column).unwrap_or_default()
    }

    /// Whether no time has a point, and one has a comma that cannot set off thousands.
    fn shows_decimal_commas(&self, text: &str) -> bool {
        let mut is_shown = false;
        for row in self.rows_beneath(text).filter(|row| !row.is_comment) {
            let time = self.field(&row);
            if time.contains('.') {
                return false;
            }
            let parts = time.split_once(',');
            is_shown |= parts.is_some_and(|(_, rest)| rest.len() != 3 && !rest.contains(','));
        }
        is_shown
    }

    fn time_in(&self, row: &Row) -> std::result::Result<Nanos, String> {
        if row.width() > self.width {
            return Err(
                "this line has more fields than there are names; write decimals with a point"
                    .into(),
            );
        }
        let text = self.field(row);
        match self.has_decimal_commas {
            true => parse_time(&text.replace(',', "."), self.unit),
            false => parse_time(text, self.unit),
        }
    }
}

/// The unit of a column named `time_ms`, `Time (ms)` or the like.
fn unit_in(name: &str) -> Option<Unit> {
    let words = name.split([' ', '_', '(', ')', '[', ']']);
    let [time, unit] = Vec::from_iter(words.filter(|word| !word.is_empty()))[..] else {
        return None;
    };
    let is_named =
        |name: &str| time.eq_ignore_ascii_case("time") && unit.eq_ignore_ascii_case(name);
    Unit::ALL.iter().find(|it| is_named(it.0)).map(|it| it.1)
}

/// Its times in their order, and how many rows of summary were left out.
pub fn parse(source: &Source, wanted: Column<'_>) -> Result<(Vec<Nanos>, usize)> {
    let header = Header::find(&source.text, wanted).ok_or_else(|| {
        let names = wanted.name.map_or_else(
            || {
                "`time_s`, `time_ms`, `time_us` or `time_ns`, unless `arrivals` names a `column`"
                    .into()
            },
            |name| format!("`{name}`"),
        );
        let cause = format!(
            "the first line must name the columns, between commas, semicolons or tabs, and exactly \
             one of them must be {names}"
        );
        source.error(None, cause)
    })?;
    let rows = header.rows_beneath(&source.text);
    let plain = rows.filter(|row| !row.is_comment && !row.is_total() && row.statistic().is_none());
    let last_job = plain.last().map(|row| row.start);
    let (mut jobs, mut summaries, mut has_footer) = (Jobs::default(), 0, false);
    for row in header.rows_beneath(&source.text) {
        let refuse = |cause: &str| {
            let length = row.text.find(['\r', '\n']).unwrap_or(row.text.len());
            source.error(row.start..row.start + length, cause)
        };
        let time = header.time_in(&row);
        if row.is_comment && time.is_ok() {
            let cause = "this may be a comment or a job; remove the line, or quote its first field";
            return Err(refuse(cause));
        } else if row.is_comment {
            continue;
        }
        let is_after_jobs = last_job.is_some_and(|last| row.start > last);
        let reading = if has_footer || row.is_total() {
            Reading::Summary
        } else if is_after_jobs {
            jobs.read_footer(&row, time.ok(), header.unit.map_or(1.0, |it| it.0))
        } else if row.has_open_quote() {
            return Err(refuse(OPEN_QUOTE));
        } else if jobs.times.len() == MAX_TIMES {
            return Err(refuse(&format!("a file has at most {MAX_TIMES} times")));
        } else {
            let time = time.map_err(|cause| refuse(&cause))?;
            jobs.read(&row, time, last_job == Some(row.start))
        };
        match reading {
            Reading::Job(time) => jobs.push(&row, time),
            Reading::Summary => (summaries, has_footer) = (summaries + 1, is_after_jobs),
            Reading::Either => return Err(refuse(JOB_OR_SUMMARY)),
        }
    }
    Ok((jobs.times, summaries))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> std::result::Result<Vec<u64>, String> {
        let source = Source {
            origin: "a.csv".into(),
            text: text.into(),
        };
        let (mut times, _) =
            parse(&source, Column::default()).map_err(|error| error.to_string())?;
        times.sort_unstable();
        Ok(times.into_iter().map(|time| time.0).collect())
    }

    #[test]
    fn a_file_gives_the_same_times_however_it_was_saved() {
        for text in [
            "time_us\n0\n1.5\n",
            "id, Time_US ,size\r\n7,1.5,3\r\n\r\n8,\"0\",4\r\n,,\r\n",
            "\n \ntime_ms,\r1.5e-3,\r0,,",
            ";\nid;time_us\n1;0\n2;1.5\n",
            "time_us,note\n0,\"first\r\n\r\n7,\"\"second\"\"\"\n1.5,x\n",
            "\"a\nb\",time_us\n1,0\n2,1.5\n",
            "time_us\n0\n# A stray,\"quote\n1.5\n",
            "Camera log,\n\nid,time_us\n1,0\n2,1.5\n",
            "id;time_us\n1;0\n2;1,5\n",
            "id,Time (us)\n1,0\n2,1.5\nAverage,0.75\n",
            "id,time_us\n1,0\n2,1.5\nTotal,1.5\n",
            "id,time_us\n1,0\n2,1.5\nTotal (2 jobs),1.5\nMean,0.75\nMax:,1.5\nCount,2\n",
            "id,time_us\n1,0\n2,1.5\nMax,7\n",
            "id,time_us\nAda,0\nBo,1.5\nTotal,1.5\nMax,7\n",
            "id,time_us\nAda,0\nBo,1.5\nGrand total,1.5\nMax,7\n",
            "id,time_us\nAda,0\nBo,1.5\nMax,\n",
            "id,time_us\nAda,0\nBo,1.5\nMax,1.5\n",
            "id,time_us\nAda,0\nBo,1.5\nMin,0\n",
            "id,time_us\nAda,0\nBo,1.5\nMean,0.75\n",
            "id,time_us\nAda,0\nBo,1.5\nMedian,0.75\n",
            "id,time_us\nAda,0\nBo,1.5\nCount,2\n",
            "id,time_us\nAda,0\nBo,1.5\nSum,1.5\n",
            "id,time_us\nMax,0\nAda,1.5\n",
            "time_us,size\n0,3\n1.5,4\nTOTAL:,7\n",
            "time_us,note\n0,sum\n1.5,total\n1.5,Total\n",
            "id\ttime_us\n1\t0\n2\t1.5\n",
            "# From the camera\ntime_us\n0\n# A burst, at last\n1.5\n",
            "# id, time_us\nid,time_us\n1,0\n2,1.5",
            "# time_us\n0.000e+00\n1.500e+00\n",
            "id,time_us\n\"#1\",0\n\"#2\",1.5\n",
        ] {
            assert_eq!(parsed(text), Ok(vec![0, 1500]), "{text:?}");
        }
    }

    #[test]
    fn a_last_job_that_nothing_sets_apart_is_kept() {
        for text in [
            "time_ns\n10\n20\n30\n",
            "id,time_ns\n,10\n,20\n,30\n",
            "id,time_ns\nAda,10\nMax,30\nBo,20\n",
            "id,time_ns\n1,10\n,30\n2,20\n",
        ] {
            assert_eq!(parsed(text), Ok(vec![10, 20, 30]), "{text:?}");
        }
    }

    #[test]
    fn a_doubtful_file_is_refused_at_its_line() {
        for (text, cause) in [
            ("0\n1\n", "must name the columns"),
            ("0\ntime_ms\n1\n", "must name the columns"),
            ("time_s,time_ms\n1,2\n", "exactly one"),
            ("id;time_ms\n1;2,500\n", "such as 12.5"),
            ("id;time_ms\n1;2,5\n2;3.5\n", "such as 12.5"),
            ("time_ms,note\n1,\"odd\n2,\"even\n", "does not close"),
            ("time_ms\n1\n\n2,5\n", "a.csv:4"),
            ("time_ms\n-1\n", "is no time"),
            ("id,time_ms\n1\n", "is no time"),
            ("time_ms\n1\n#N/A\n", "is no time"),
            ("time_ms\nNaN\n", "is no time"),
            ("time_ms,note\n1,\"odd\n2,even\n", "does not close"),
            ("id,time_ms\n#1,0.5\n", "a comment or a job"),
            ("id,time_ms\n1,1\n2,2\n,3\n", "a job or a summary"),
            ("id,time_ms\nAda,1\nMax,2\n", "a job or a summary"),
            ("id,time_ms\nAda,1\nAll hands,2\nTotal,3\n", "a.csv:3"),
        ] {
            assert!(parsed(text).unwrap_err().contains(cause), "{text:?}");
        }
    }
}
