//! Text that a user wrote, and errors that point into it.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use fgpu_core::{Bytes, find_name};

use crate::error::{Error, Result};

/// The most that a manifest or a profile may hold.
pub const MAX_TOML: Bytes = Bytes::mib(1);

#[derive(Clone, Debug)]
pub struct Source {
    /// The file's path, or a built-in's name.
    pub origin: String,
    pub text: String,
}

impl Source {
    /// Reads a text file of at most `limit`, in UTF-8 or whatever its byte-order mark says.
    pub fn read(path: &Path, limit: Bytes) -> Result<Self> {
        let origin = path.display().to_string();
        let unreadable = |cause| Error::input(format!("cannot read {origin}: {cause}"));
        let bytes = read_bytes(path, limit).map_err(unreadable)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self {
            origin,
            text: text.into_owned(),
        };
        if is_malformed {
            let at = source.text.find(char::REPLACEMENT_CHARACTER);
            return Err(source.error(at.map(|at| at..at), "this is not UTF-8; save it as such"));
        }
        Ok(source)
    }

    /// Bad input, shown with its file and the line that holds `span`.
    pub fn error(&self, span: impl Into<Option<Range<usize>>>, cause: impl Display) -> Error {
        let Some(span) = span.into() else {
            return Error::input(format!("{}: {cause}", self.origin));
        };
        let start = self.text.floor_char_boundary(span.start);
        let end = self.text.ceil_char_boundary(span.end);
        let snippet = Snippet::source(&self.text)
            .path(&self.origin)
            .annotation(AnnotationKind::Primary.span(start..end));
        let title = Level::ERROR.no_name().primary_title(cause.to_string());
        Error::Input(Renderer::plain().render(&[title.element(snippet)]))
    }

    /// As [`Self::error`], for what serde said of TOML: a misspelt key gets the nearest valid one.
    pub fn toml_error(&self, span: Option<Range<usize>>, message: &str) -> Error {
        self.error(span, in_users_words(message))
    }
}

/// What serde said of TOML, for someone who knows no serde.
pub fn in_users_words(message: &str) -> String {
    misspelt_key(message).unwrap_or_else(|| in_plain_words(message))
}

/// The contents of a file of at most `limit`, or why they cannot be had.
pub fn read_bytes(path: &Path, limit: Bytes) -> std::result::Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.0 + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    if bytes.len() as u64 > limit.0 {
        return Err(format!("it is over the limit of {limit}"));
    }
    Ok(bytes)
}

fn in_plain_words(message: &str) -> String {
    const WORDS: [(&str, &str); 7] = [
        (
            "map, expected a sequence",
            "table, expected a list of them, with [[double brackets]]",
        ),
        ("expected a sequence", "expected a list in [brackets]"),
        ("expected usize", "expected a count"),
        ("expected u64", "expected a whole number, 0 or more"),
        (
            "expected u32",
            "expected a whole number from 0 to 4294967295",
        ),
        ("missing field", "missing key"),
        // A workload's parameters pass through JSON, which has null for both.
        ("invalid type: null", "invalid value: nan or inf"),
    ];
    let reword = |text: String, (serde, plain)| text.replace(serde, plain);
    WORDS.into_iter().fold(message.to_owned(), reword)
}

/// Serde gives the valid keys only as text: "unknown field `a`, expected one of `b`, `c`".
fn misspelt_key(message: &str) -> Option<String> {
    let rest = message.strip_prefix("unknown field `")?;
    let (given, valid) = rest.rsplit_once("`, expected ")?;
    let valid = valid.split('`').skip(1).step_by(2);
    Some(match find_name("key", given, valid.map(|key| (key, key))) {
        Ok(key) => format!(
            "unknown key `{}`; write it as `{key}`",
            given.escape_debug()
        ),
        Err(unknown) => unknown.to_string(),
    })
}
