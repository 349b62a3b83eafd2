//! `--set` and `--axis`, which change a manifest before it is resolved.

use std::str::FromStr;

use fgpu_analysis::distinct;
use fgpu_core::Params;
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Value};

use super::Entries;
use super::checks::same;
use super::include::INCLUDE;
use super::keys::{self, Key};
use super::sources::{Node, SourceId, Sources};
use crate::error::{Error, Result};
use crate::source::Source;

pub const AXES: &str = "axes";

/// `KEY=VALUE`, with a dotted key.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// As it was typed.
    pub text: String,
    key: String,
    path: Vec<String>,
    value: String,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        const FORM: &str = "expected a dotted key and a value, as in workload.va.elements=4096";
        let (key, value) = text.split_once('=').ok_or(FORM)?;
        let line = format!("{} = 0", key.trim());
        let table = DeTable::parse(&line).ok().filter(|_| !key.contains('\n'));
        let root = Spanned::new(0..0, DeValue::Table(table.ok_or(FORM)?.into_inner()));
        let path = Vec::from_iter(levels(&root).map(|(key, _)| key.into_inner()));
        if path.is_empty() {
            return Err(FORM);
        }
        Ok(Self {
            text: text.into(),
            key: key.trim().into(),
            path,
            value: value.trim().into(),
        })
    }
}

impl Assignment {
    /// The parameters of a policy that has these assignments for its table.
    pub fn params(all: &[Self]) -> Result<Params> {
        let mut text = String::new();
        for (index, it) in all.iter().enumerate() {
            it.check_apart_from(&all[..index])?;
            text += &format!("{} = {}\n", it.key, value_of(&it.value));
        }
        toml::from_str(&text).map_err(|cause| Error::input(cause.message()))
    }

    /// Refuses a key that is an earlier one's, or lies above or beneath it.
    fn check_apart_from<'a>(&self, earlier: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let overlaps = |other: &&Self| self.path.iter().zip(&other.path).all(|(a, b)| same(a, b));
        match earlier.into_iter().find(overlaps) {
            None => Ok(()),
            Some(earlier) => Err(Error::input(format!(
                "`{}` and `{}` change the same key; give one of them",
                earlier.text, self.text
            ))),
        }
    }
}

/// Each part of the one dotted key in `root`, with what it leads to.
fn levels<'n, 'a>(root: &'n Node<'a>) -> impl Iterator<Item = (Key, &'n Node<'a>)> {
    let inner = |node: &'n Node<'a>| {
        let (key, value) = node.get_ref().as_table()?.iter().next()?;
        Some((Spanned::new(key.span(), key.to_string()), value))
    };
    std::iter::successors(inner(root), move |(_, node)| inner(node))
}

/// A shell takes quotes away, so what is no TOML value is text.
fn value_of(text: &str) -> Value {
    let items = || text.strip_prefix('[')?.strip_suffix(']');
    text.parse().unwrap_or_else(|_| match items() {
        Some(items) => Value::Array(items.split(',').map(|it| value_of(it.trim())).collect()),
        None => text.into(),
    })
}

/// The values of an axis are a list, with or without its brackets.
fn list_of(text: &str) -> Value {
    let bracketed = format!("[{text}]");
    match (text.parse(), bracketed.parse(), value_of(text)) {
        (Ok(list @ Value::Array(_)), ..) | (_, Ok(list), _) | (.., list @ Value::Array(_)) => list,
        _ => value_of(&bracketed),
    }
}

/// One option, as a line of TOML among a manifest's sources.
pub struct Edit {
    line: SourceId,
    /// How many parts its key has.
    depth: usize,
    is_axis: bool,
}

impl Edit {
    pub fn all_of(
        sources: &mut Sources,
        sets: &[Assignment],
        axes: &[Assignment],
    ) -> Result<Vec<Self>> {
        let given = Vec::from_iter(sets.iter().chain(axes));
        let mut edits = Vec::new();
        for (index, &later) in given.iter().enumerate() {
            later.check_apart_from(given[..index].iter().copied())?;
            let (option, value, is_axis) = if index >= sets.len() {
                ("--axis", list_of(&later.value), true)
            } else if later.path[0] == "profile" {
                // As an axis, it gives the changed device a name of its own.
                ("--set", vec![value_of(&later.value)].into(), true)
            } else {
                ("--set", value_of(&later.value), false)
            };
            if same(&later.path[0], INCLUDE) {
                let cause = format!("{option} {}: only a file can include others", later.text);
                return Err(Error::input(cause));
            }
            let line = Source {
                origin: option.into(),
                text: format!("{} = {value}", later.key),
            };
            edits.push(Self {
                line: sources.add_option(line),
                depth: later.path.len(),
                is_axis,
            });
        }
        Ok(edits)
    }

    pub fn apply<'a>(&self, sources: &'a Sources, manifest: &mut Node<'a>) -> Result<()> {
        let line = sources.parse(self.line)?;
        let (path, values): (Vec<Key>, Vec<_>) = levels(&line).take(self.depth).unzip();
        let axis = [&[Spanned::new(path[0].span(), AXES.into())], &path[..]].concat();
        if !self.is_axis {
            remove_axes(sources, manifest, &axis)?;
        }
        let path = if self.is_axis { &axis } else { &path };
        let replaced = keys::set(sources, ("", manifest), path, values[self.depth - 1])?;
        if replaced.is_empty() {
            return Err(keys::no_such_name(sources, path));
        }
        // Two keys that are spelled differently can reach one entry, if a name picks it.
        match replaced
            .into_iter()
            .flatten()
            .find(|it| sources.is_in_option(it))
        {
            Some(earlier) => {
                let cause = format!(
                    "`{}` would replace this; give one of them",
                    keys::dotted(path)
                );
                Err(sources.error(earlier, cause))
            }
            None => Ok(()),
        }
    }
}

/// Removes the axes at or beneath `path`.
fn remove_axes(sources: &Sources, mut node: &mut Node<'_>, path: &[Key]) -> Result<()> {
    let mut above = String::new();
    for (depth, part) in (1..).zip(path) {
        let DeValue::Table(table) = node.get_mut() else {
            let cause = format!("the axis on `{above}` would replace it; set all of `{above}`");
            return Err(sources.error(part.span(), cause));
        };
        above = keys::spelling(table, part.get_ref());
        if depth == path.len() {
            table.remove(above.as_str());
        }
        match table.get_mut(above.as_str()) {
            Some(inner) => node = inner,
            None => break,
        }
    }
    Ok(())
}

/// Refuses a change to a workload or a policy that is not run, which would pass for one without
/// effect.
pub fn check_effect(sets: &[Assignment], entries: &Entries) -> Result<()> {
    for Assignment { text, path, .. } in sets {
        let (name, used) = match &path[..] {
            [table, name, ..] if same(table, "workload") => (name, distinct(entries.workloads())),
            [table, name, ..] if same(table, "policy") => (name, distinct(entries.policies())),
            _ => continue,
        };
        if !used.iter().any(|it| same(it.as_str(), name)) {
            return Err(Error::input(format!(
                "--set {text}: nothing in this manifest runs `{name}`"
            )));
        }
    }
    Ok(())
}
