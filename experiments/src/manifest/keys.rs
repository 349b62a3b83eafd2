//! Sets a dotted key in a manifest as it is written, for `--set` and for each value of an axis.

use std::borrow::Cow;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::checks::same;
use super::sources::{Node, Sources};
use crate::error::{Error, Result};

/// One part of a dotted key.
pub type Key = Spanned<String>;

/// A place at which a key was set, with the span of the value that stood there.
pub type Replaced = Option<Range<usize>>;

pub fn empty_table<'a>(span: Range<usize>) -> Node<'a> {
    Spanned::new(span, DeValue::Table(DeTable::new()))
}

/// The value in `table` of the key that `given` means.
pub fn get<'n, 'a>(table: &'n Node<'a>, given: &str) -> Option<&'n Node<'a>> {
    let table = table.get_ref().as_table()?;
    table.get(spelling(table, given).as_str())
}

/// The key of `table` that `given` means, or else `given`.
pub fn spelling(table: &DeTable<'_>, given: &str) -> String {
    // A kernel may have both a buffer `a` and a buffer `A`.
    let mut keys = table.keys().map(|key| key.get_ref().as_ref());
    let known = keys.find(|key| !table.contains_key(given) && same(key, given));
    known.unwrap_or(given).to_owned()
}

/// Sets what `path` leads to in `whole`, which is the value of the key `owner`. In a list of tables
/// it sets the key of each, unless the path goes on with one's name. It sets none if there is no such
/// name.
pub fn set<'a>(
    sources: &Sources,
    (owner, whole): (&str, &mut Node<'a>),
    path: &[Key],
    value: &Node<'a>,
) -> Result<Vec<Replaced>> {
    let [first, rest @ ..] = path else {
        return Ok(vec![Some(std::mem::replace(whole, value.clone()).span())]);
    };
    match whole.get_mut() {
        DeValue::Table(table) => {
            let key = spelling(table, first.get_ref());
            let is_new = !table.contains_key(key.as_str());
            let inner = (table.entry(Spanned::new(first.span(), Cow::Owned(key.clone()))))
                .or_insert_with(|| empty_table(first.span()));
            let replaced = set(sources, (&key, inner), rest, value)?;
            Ok(Vec::from_iter(
                replaced.into_iter().map(|old| old.filter(|_| !is_new)),
            ))
        }
        DeValue::Array(entries) => {
            let is_name = !rest.is_empty()
                && entries.iter().all(|entry| name_of(entry).is_some())
                && entries
                    .iter()
                    .all(|entry| get(entry, first.get_ref()).is_none());
            let mut replaced = Vec::new();
            for entry in entries.iter_mut() {
                let path = match is_name {
                    false => path,
                    true if name_of(entry).is_some_and(|it| same(it, first.get_ref())) => rest,
                    true => continue,
                };
                replaced.extend(set(sources, (owner, entry), path, value)?);
            }
            Ok(replaced)
        }
        _ => Err(sources.error(
            first.span(),
            format!("`{owner}` is no table, so it has no `{first}`"),
        )),
    }
}

/// A tenant with no name has that of its workload.
pub fn name_of<'n>(entry: &'n Node<'_>) -> Option<&'n str> {
    let name = get(entry, "name").or_else(|| get(entry, "workload"))?;
    name.get_ref().as_str()
}

/// Why `path` set nothing.
pub fn no_such_name(sources: &Sources, path: &[Key]) -> Error {
    let cause = format!(
        "`{}` reaches nothing: this manifest has no such entry, or none of that name",
        dotted(path)
    );
    sources.error(path.last().map(Spanned::span), cause)
}

pub fn dotted(path: &[Key]) -> String {
    Vec::from_iter(path.iter().map(|key| key.get_ref().as_str())).join(".")
}
