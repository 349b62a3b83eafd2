//! A CSV file with the times at which a tenant's jobs arrive.

use std::path::Path;

use csv::StringRecord;
use fgpu_core::{Bytes, Nanos};
use fgpu_workloads::is_lost_value;

use super::arrivals::MAX_JOBS;
use crate::error::{Error, Result};
use crate::source::Source;

const MAX_FILE: Bytes = Bytes::mib(256);
/// A scenario may play only the beginning of a file.
const MAX_TIMES: usize = 8 * MAX_JOBS;
const SEPARATORS: [u8; 3] = *b",;\t";
/// The name of the column gives its unit, in nanoseconds.
const COLUMNS: [(&str, f64); 4] = [
    ("time_s", 1e9),
    ("time_ms", 1e6),
    ("time_us", 1e3),
    ("time_ns", 1.0),
];

/// Its times, sorted.
pub fn read(path: &Path) -> Result<Vec<Nanos>> {
    parse(&Source::read(path, MAX_FILE)?)
}

/// What the line of names says of those beneath it.
struct Header {
    /// Where that line ends.
    end: usize,
    separator: u8,
    width: usize,
    column: usize,
    unit: f64,
}

impl Header {
    /// The first line that is no comment, or else a comment before it, as NumPy writes the names.
    fn find(text: &str) -> Option<Self> {
        let (mut end, mut header) = (0, None);
        for line in text.split_inclusive(['\r', '\n']) {
            end += line.len();
            let comment = line.trim_start().strip_prefix('#');
            let names = comment.unwrap_or(line);
            let own = SEPARATORS.iter().find_map(|&it| Self::of(names, it, end));
            header = own.or(header);
            let is_blank = |byte: u8| byte.is_ascii_whitespace() || SEPARATORS.contains(&byte);
            if comment.is_none() && !line.bytes().all(is_blank) {
                break;
            }
        }
        header
    }

    fn of(line: &str, separator: u8, end: usize) -> Option<Self> {
        let names = records(line, separator).next()?.ok()?;
        let unit_of = |name: &str| COLUMNS.iter().find(|it| it.0.eq_ignore_ascii_case(name));
        let columns = names.iter().enumerate();
        let mut times = columns.filter_map(|(column, name)| Some((column, unit_of(name)?.1)));
        let (column, unit) = times.next().filter(|_| times.next().is_none())?;
        Some(Self {
            end,
            separator,
            width: names.len(),
            column,
            unit,
        })
    }

    fn time_in(&self, record: &StringRecord) -> std::result::Result<Nanos, String> {
        if record.iter().skip(self.width).any(|it| !it.is_empty()) {
            return Err(
                "this line has more fields than there are names; write decimals with a point"
                    .into(),
            );
        }
        let text = record.get(self.column).unwrap_or_default();
        match text.parse::<f64>() {
            Ok(time) if time.is_finite() && time >= 0.0 => {
                Ok(Nanos((time * self.unit).round() as u64))
            }
            _ => Err(format!(
                "{text:?} is no time: write a number such as 12.5, from 0 up"
            )),
        }
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .into_records()
}

fn parse(source: &Source) -> Result<Vec<Nanos>> {
    let header = Header::find(&source.text).ok_or_else(|| {
        source.error(
            None,
            "the first line must name the columns, between commas, semicolons or tabs, and exactly \
             one of them must be `time_s`, `time_ms`, `time_us` or `time_ns`",
        )
    })?;
    let mut times = Vec::new();
    for record in records(&source.text[header.end..], header.separator) {
        let record = record.map_err(|cause| source.error(None, cause))?;
        let start = header.end + record.position().map_or(0, |it| it.byte() as usize);
        let refuse = |cause: String| error_in_line(source, start, cause);
        // A quote that is never closed would hide the lines after it.
        if record.iter().any(|field| field.contains(['\r', '\n'])) {
            return Err(refuse(
                "a quote that opens here does not close on this line".into(),
            ));
        }
        let rest = source.text[start..].trim_start();
        let is_comment = rest.starts_with('#') && !is_lost_value(rest);
        if is_comment && header.time_in(&record).is_ok() {
            let cause = "this may be a comment or a job; remove the line, or quote its first field";
            return Err(refuse(cause.into()));
        }
        if is_comment || record.iter().all(str::is_empty) {
            continue;
        }
        if times.len() == MAX_TIMES {
            return Err(refuse(format!("a file has at most {MAX_TIMES} times")));
        }
        times.push(header.time_in(&record).map_err(refuse)?);
    }
    times.sort_unstable();
    Ok(times)
}

/// A record's position is before any blank lines that precede it.
fn error_in_line(source: &Source, position: usize, cause: String) -> Error {
    let rest = source.text[position..].trim_start();
    let start = source.text.len() - rest.len();
    let length = rest.find(['\r', '\n']).unwrap_or(rest.len());
    source.error(start..start + length, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> std::result::Result<Vec<u64>, String> {
        let source = Source {
            origin: "a.csv".into(),
            text: text.into(),
        };
        let times = parse(&source).map_err(|error| error.to_string())?;
        Ok(times.into_iter().map(|time| time.0).collect())
    }

    #[test]
    fn a_file_gives_the_same_times_however_it_was_saved() {
        for text in [
            "time_us\n0\n1.5\n",
            "id, Time_US ,size\r\n7,1.5,3\r\n\r\n8,\"0\",4\r\n,,\r\n",
            "\n \ntime_ms,\r1.5e-3,\r0,,",
            ";\nid;time_us\n1;0\n2;1.5\n",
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
    fn a_doubtful_file_is_refused_at_its_line() {
        for (text, cause) in [
            ("0\n1\n", "must name the columns"),
            ("0\ntime_ms\n1\n", "must name the columns"),
            ("time_s,time_ms\n1,2\n", "exactly one"),
            ("id;time_ms\n1;2,5\n", "such as 12.5"),
            ("time_ms\n1\n\n2,5\n", "a.csv:4"),
            ("time_ms\n-1\n", "is no time"),
            ("id,time_ms\n1\n", "is no time"),
            ("time_ms\n1\n#N/A\n", "is no time"),
            ("time_ms\nNaN\n", "is no time"),
            ("time_ms,note\n1,\"odd\n2,even\n", "does not close"),
            ("id,time_ms\n#1,0.5\n", "a comment or a job"),
        ] {
            assert!(parsed(text).unwrap_err().contains(cause), "{text:?}");
        }
    }
}
