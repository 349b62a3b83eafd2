//! A `[policy.NAME]` table with a `command`.

use std::collections::BTreeMap;
use std::path::Path;

use fgpu_core::{External, Nanos, Params, deserialize_input};
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use super::checks::within;
use super::sources::Sources;
use super::syntax::Table;
use crate::digest::sha256_of_file;
use crate::error::Result;
use crate::external::PolicyCommand;
use crate::sampling::Time;

pub const COMMAND: &str = "command";
/// All other keys are the program's own parameters.
const KEYS: [&str; 5] = [COMMAND, "files", "mechanism", "period", "timeout"];
const TIMEOUT: Nanos = Nanos::millis(10_000);
const SHORTEST: Nanos = Nanos::micros(10);
const LONGEST: Nanos = Nanos::millis(3_600_000);

pub fn resolve(
    source: &Sources,
    table: &Table<Spanned<Value>>,
    command: &Spanned<Value>,
) -> Result<PolicyCommand> {
    let words = typed::<Vec<String>>(source, command).ok().filter(|words| {
        let has_nul = words.iter().any(|word| word.contains('\0'));
        words.first().is_some_and(|it| !it.is_empty()) && !has_nul
    });
    let words = words.ok_or_else(|| {
        let cause = "`command` is a list of the executable and its arguments, each in quotes, such \
                     as [\"python3\", \"policy.py\"], since no shell runs";
        source.error(command.span(), cause)
    })?;
    let folder = Path::new(".").join(source.folder_of(command.span()));
    let folder = std::path::absolute(folder).map_err(|it| source.error(command.span(), it))?;
    let mut named = Vec::from_iter(External::files_in(&words, &folder).map(|it| (it, command)));
    let listed = table.get("files");
    let further = listed
        .map(|it| typed::<Vec<String>>(source, it))
        .transpose()?;
    named.extend(
        further
            .iter()
            .flatten()
            .map(String::as_str)
            .zip(listed.into_iter().cycle()),
    );
    let mut files = BTreeMap::new();
    for (name, place) in named {
        let hash = sha256_of_file(&source.folder_of(place.span()).join(name));
        let refuse = |cause| source.error(place.span(), format!("cannot read {name}: {cause}"));
        files.insert(name.to_owned(), hash.map_err(refuse)?);
    }
    let time = |key: &str| {
        let checked = |given: &Spanned<Value>| {
            let time = Spanned::new(given.span(), typed::<Time>(source, given)?.0);
            within(source, &time, key, SHORTEST..=LONGEST)
        };
        table.get(key).map(checked).transpose()
    };
    let mut params = Params::new();
    for (key, value) in table
        .iter()
        .filter(|it| !KEYS.contains(&it.0.get_ref().as_str()))
    {
        if key.get_ref() == "kind" {
            return Err(source.error(key.span(), "a policy has a `kind` or a `command`, not both"));
        }
        let json = serde_json::to_value(value.get_ref());
        params.insert(
            key.to_string(),
            json.map_err(|it| source.error(value.span(), it))?,
        );
    }
    Ok(PolicyCommand {
        period: time("period")?,
        timeout: time("timeout")?.unwrap_or(TIMEOUT),
        command: words,
        files,
        params,
        folder,
    })
}

fn typed<T: DeserializeOwned>(source: &Sources, value: &Spanned<Value>) -> Result<T> {
    deserialize_input(value.get_ref().clone())
        .map_err(|it| source.error(value.span(), it.message()))
}
