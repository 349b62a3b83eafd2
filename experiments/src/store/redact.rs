//! Results get published, so `run.json` holds no value of `environment` and no absolute path.

use std::path::Path;

use fgpu_core::Params;
use serde::{Serialize, Serializer, ser};
use serde_json::Value;

use crate::digest::sha256;
use crate::manifest::Manifest;

const ENVIRONMENT: &str = "environment";
const HASHED: &str = "SHA-256 ";
const HIDDEN: &str = "HIDDEN";
/// A shorter value, such as `1`, would match all over a message, and is no token.
const SHORTEST_SECRET: usize = 6;

pub(super) fn manifest<S: Serializer>(manifest: &Manifest, to: S) -> Result<S::Ok, S::Error> {
    let mut manifest = serde_json::to_value(manifest).map_err(ser::Error::custom)?;
    let workloads = manifest["workload"].as_object_mut().into_iter();
    for spec in workloads.flat_map(|it| it.values_mut().filter_map(Value::as_object_mut)) {
        spec.remove("folder");
        (spec["params"].get_mut(ENVIRONMENT).into_iter()).for_each(hash_values);
    }
    shorten_paths(&mut manifest);
    manifest.serialize(to)
}

/// Gives a workload's `params` the form that they have in a record of this release.
pub fn params(params: &mut Params) {
    (params.get_mut(ENVIRONMENT).into_iter()).for_each(hash_values);
    params.values_mut().for_each(shorten_paths);
}

/// A failure's cause may quote paths, and whatever a program printed.
pub(super) fn cause(cause: &str, manifest: &Manifest) -> String {
    let workloads = manifest.workloads.values();
    let tables = workloads.filter_map(|it| it.spec.params.get(ENVIRONMENT)?.as_object());
    let values = tables.flat_map(|it| it.values()).map(text_of);
    let secrets = values.filter(|value| value.len() >= SHORTEST_SECRET);
    without_folders(&secrets.fold(cause.to_owned(), |text, it| text.replace(&it, HIDDEN)))
}

/// An argument of the command. A path within the working folder stays usable from there.
pub fn argument(word: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let shortened = |text: &str| match Path::new(text).strip_prefix(&here) {
        Ok(relative) if Path::new(text).is_absolute() => format!("./{}", relative.display()),
        _ => file_name(text),
    };
    match word.split_once('=').filter(|_| !word.starts_with('/')) {
        Some((key, _)) if word.to_lowercase().contains(ENVIRONMENT) => format!("{key}={HIDDEN}"),
        Some((key, values)) => {
            format!(
                "{key}={}",
                Vec::from_iter(values.split(',').map(shortened)).join(",")
            )
        }
        None => shortened(word),
    }
}

/// A hash still tells a comparison whether two runs had the same value.
fn hash_values(environment: &mut Value) {
    for (name, value) in environment.as_object_mut().into_iter().flatten() {
        let text = text_of(value);
        if !text.starts_with(HASHED) {
            *value = format!("{HASHED}{}", sha256(format!("{name}={text}").as_bytes())).into();
        }
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn shorten_paths(value: &mut Value) {
    match value {
        Value::String(text) => *text = file_name(text),
        Value::Array(items) => items.iter_mut().for_each(shorten_paths),
        Value::Object(table) => table.values_mut().for_each(shorten_paths),
        _ => {}
    }
}

/// As [`without_folders`], where all of `text` may be one path with spaces in it.
pub fn file_name(text: &str) -> String {
    let path = Path::new(text);
    match path.file_name() {
        Some(name) if path.is_absolute() && !text.contains(['\n', ',']) => {
            name.display().to_string()
        }
        _ => without_folders(text),
    }
}

/// `text` with only the last part of each absolute path in it.
fn without_folders(text: &str) -> String {
    let words = text.split_inclusive(|it: char| it.is_whitespace() || "=,\"'`([".contains(it));
    let shortened = words.map(|word| {
        // A path may follow an option such as `-I`, or a scheme.
        let is_option = word.starts_with('-') && word.is_char_boundary(2);
        let option = if is_option { &word[..2] } else { "" };
        let path = word
            .strip_prefix("file://")
            .unwrap_or(&word[option.len()..]);
        match path.rsplit_once('/') {
            Some((folder, name)) if folder.starts_with('/') && folder.len() > 1 => {
                option.to_owned() + name
            }
            _ => word.to_owned(),
        }
    });
    shortened.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_that_sets_the_environment_loses_its_value() {
        let hidden = argument("workload.x.environment.TOKEN=a=b");
        assert_eq!(hidden, "workload.x.environment.TOKEN=HIDDEN");
        assert_eq!(
            argument("workload.x={environment={A=1}}"),
            "workload.x=HIDDEN"
        );
        assert_eq!(
            argument("workload.x.file=/data/g.txt"),
            "workload.x.file=g.txt"
        );
    }

    #[test]
    fn only_absolute_paths_are_shortened() {
        for (text, short) in [
            ("/home/a user/g.txt", "g.txt"),
            ("--config=/home/me/c.json", "--config=c.json"),
            ("/home/me/a.txt,/home/me/b.txt", "a.txt,b.txt"),
            ("-I/home/me/include", "-Iinclude"),
            ("file:///home/me/a.txt", "a.txt"),
            ("cannot read `/home/me/a`: no", "cannot read `a`: no"),
        ] {
            assert_eq!(file_name(text), short);
        }
        for text in ["data/g.txt", "500/s", "a / b // c", "https://a.org/b/c"] {
            assert_eq!(file_name(text), text);
        }
    }
}
