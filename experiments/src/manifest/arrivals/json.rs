//! A JSON file with the times at which a tenant's jobs arrive: a list, or a value on each line.

use fgpu_core::{Nanos, find_name};
use serde_json::{Deserializer, Value};

use super::notation::{Unit, parse_time};
use super::{Column, MAX_TIMES};
use crate::error::Result;
use crate::source::Source;

/// Where no column is named, records have their times here in milliseconds, as Mooncake's do.
const TIMESTAMP: &str = "timestamp";

/// Its times, in their order.
pub fn parse(source: &Source, column: Column<'_>) -> Result<Vec<Nanos>> {
    let (mut values, mut times) = (Deserializer::from_str(&source.text).into_iter(), Vec::new());
    while let Some(value) = values.next() {
        let value = value.map_err(|cause| source.error(None, format!("it is no JSON: {cause}")))?;
        add(&value, column, &mut times).map_err(|cause| {
            let (end, number) = (values.byte_offset(), times.len() + 1);
            // A list may be the whole file on one line.
            let span = value.is_object().then_some(end - 1..end);
            source.error(span, format!("at time number {number}: {cause}"))
        })?;
    }
    Ok(times)
}

fn add(value: &Value, column: Column<'_>, times: &mut Vec<Nanos>) -> Result<(), String> {
    match value {
        Value::Array(items) if items.iter().any(Value::is_array) => {
            return Err("a list holds times or records, and no further lists".into());
        }
        Value::Array(items) => return items.iter().try_for_each(|it| add(it, column, times)),
        Value::Object(record) => {
            let fields = record.iter().map(|(name, field)| (name.as_str(), field));
            let field = find_name("column", column.name.unwrap_or(TIMESTAMP), fields);
            let by_default = column.name.is_none().then_some(Unit::MILLISECONDS);
            let unit = column.unit.or(by_default);
            return add(
                field.map_err(|it| it.to_string())?,
                Column { unit, ..column },
                times,
            );
        }
        _ if times.len() == MAX_TIMES => {
            return Err(format!("a file has at most {MAX_TIMES} times"));
        }
        Value::String(text) => times.push(parse_time(text.trim(), column.unit)?),
        other => times.push(parse_time(&other.to_string(), column.unit)?),
    }
    Ok(())
}
