//! What a buffer's `count` and `fill` say that it holds.

use std::path::Path;

use fgpu_core::{Bytes, ParamError};
use serde::Deserialize;
use serde_json::Value;

use super::element::Type;
use super::files::Files;
use super::fill::Fill;
use super::syntax::{self, FillTable, FillWord};
use crate::own::parse;

const MAX_SIZE: Bytes = Bytes::gib(1024);

/// The number of elements, the fill, and the places that it points to.
pub fn contents(
    key: &str,
    written: &syntax::Buffer,
    files: &mut Files<'_>,
) -> Result<(u64, Option<Fill>, Vec<String>), ParamError> {
    let (element, size) = (written.element, written.element.size());
    let (fill_key, count_key) = (format!("{key}.fill"), format!("{key}.count"));
    let refuse = |reason: String| ParamError::new(&fill_key, reason);
    let most = MAX_SIZE.0 / size as u64;
    let count = || match written.count {
        None => Err(ParamError::new(key, "needs a `count`")),
        Some(count) if (1..=most).contains(&count) => Ok(count),
        Some(count) => Err(ParamError::new(
            &count_key,
            format!("must be from 1 to {most}, not {count}"),
        )),
    };
    let counted = |found: usize| match (found as u64, written.count) {
        (0, _) => Err(refuse("has no elements".into())),
        (found, Some(count)) if found != count => Err(ParamError::new(
            &count_key,
            format!("is {count}, but the fill has {found} elements"),
        )),
        (found, _) => Ok(found),
    };
    let fill = match &written.fill {
        None => return Ok((count()?, None, Vec::new())),
        Some(Value::Number(value)) => Fill::constant(element, value),
        Some(word @ Value::String(_)) => {
            match FillWord::deserialize(word).map_err(|cause| refuse(cause.to_string()))? {
                FillWord::Random => Ok(Fill::any_random(element)),
                FillWord::Ramp => Fill::ramp(element, count()?, &0.into(), &1.into()),
                FillWord::Permutation => Fill::permutation(element, count()?),
                FillWord::Inf => Fill::infinity(element, f64::INFINITY),
                FillWord::MinusInf => Fill::infinity(element, f64::NEG_INFINITY),
            }
        }
        Some(table @ Value::Object(keys)) if keys.len() == 1 => match parse(&fill_key, table)? {
            FillTable::Random { min, max } => Fill::random(element, &min, &max),
            FillTable::Ramp { start, step } => Fill::ramp(element, count()?, &start, &step),
            FillTable::File(path) => {
                let bytes = raw_elements(&path, element, files).map_err(refuse)?;
                return Ok((
                    counted(bytes.len() / size)?,
                    Some(Fill::Bytes(bytes)),
                    Vec::new(),
                ));
            }
            FillTable::Pointers(_) if element != Type::U64 => {
                Err("pointers need the type `u64`".into())
            }
            FillTable::Pointers(_) if written.role == syntax::Role::Output => {
                Err("an output cannot hold pointers, which differ in the native run".into())
            }
            FillTable::Pointers(places) => {
                return Ok((counted(places.len())?, Some(Fill::Pointers), places));
            }
        },
        Some(_) => Err(
            "must be a finite number, a word such as \"random\" or \"-inf\", or a table \
             with one of `random`, `ramp`, `file` and `pointers`"
                .into(),
        ),
    };
    Ok((count()?, Some(fill.map_err(refuse)?), Vec::new()))
}

/// A header, or numbers as text, would pass for elements. Text is fine as bytes.
fn raw_elements(path: &str, element: Type, files: &mut Files<'_>) -> Result<Vec<u8>, String> {
    let (bytes, size) = (files.data(path)?, element.size());
    let extension = Path::new(path).extension().unwrap_or_default();
    let is_any = |all: &[&str]| all.iter().any(|it| extension.eq_ignore_ascii_case(it));
    let has_header =
        is_any(&["npy", "npz", "pt", "safetensors"]) || bytes.starts_with(b"\x93NUMPY");
    if has_header
        || size > 1
            && (is_any(&["csv", "tsv", "txt", "gz", "xz", "zip", "zst"])
                || is_lines_of_numbers(&bytes))
    {
        return Err(format!(
            "{path} must hold nothing but raw elements, as NumPy's `tofile` writes them, and \
             have a name such as x.bin"
        ));
    }
    match bytes.len() {
        length if length.is_multiple_of(size) => Ok(bytes),
        length => Err(format!(
            "{path} has {length} bytes, which is no multiple of {size}"
        )),
    }
}

fn is_lines_of_numbers(bytes: &[u8]) -> bool {
    let is_of_numbers = |byte: &u8| byte.is_ascii_digit() || b"+-.eE,; \t\r\n".contains(byte);
    bytes.ends_with(b"\n")
        && bytes.iter().all(is_of_numbers)
        && bytes.iter().any(u8::is_ascii_digit)
}
