//! `[axes]`: keys that take several values, each of which gives a variant of what has the key.

use fgpu_analysis::distinct;
use fgpu_core::find_name;
use serde::Serialize;
use toml::de::DeValue;
use toml::{Spanned, Value};

use super::checks::same;
use super::edits::AXES;
use super::keys::{self, Key, Replaced};
use super::sources::{Node, Sources};
use crate::error::Result;

/// A longer value is shown by its end, which for a path is the file's name.
const MAX_SHOWN_CHARS: usize = 24;

/// The keys at the top of a manifest, each with the reason if no axis can begin with it.
const TOP_KEYS: [(&str, Option<&str>); 16] = [
    ("workload", None),
    ("policy", None),
    ("profile", None),
    ("seed", None),
    ("repeats", None),
    ("sampling", None),
    ("sweep", None),
    ("scenario", None),
    ("task_sets", None),
    ("microbenchmark", Some("it has one table for a device")),
    ("backend", Some("a run is either measured or simulated")),
    ("cuda", Some("a run opens its card once")),
    ("name", Some("it changes no result")),
    ("description", Some("it changes no result")),
    ("figures", Some("it changes no result")),
    ("include", Some("files are read before the axes")),
];

/// The keys of entries that take only lists. On an axis, a single value stands for a list of one.
const LISTS: [&str; 9] = [
    "partitions",
    "mechanisms",
    "workloads",
    "interferers",
    "budgets",
    "policies",
    "worst_neighbors",
    "tenants",
    "utilizations",
];

/// What an axis varies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    Workload(Key),
    Policy(Key),
    Profile,
    /// The seed, the repeats or the sampling rules.
    Conditions,
    /// The entries in this list, such as `scenario`.
    Entries(&'static str),
}

#[derive(Serialize)]
pub struct Axis<'a> {
    pub target: Target,
    /// As the names of its variants have it.
    pub key: Key,
    pub values: Vec<AxisValue<'a>>,
    /// From the top of the manifest.
    #[serde(skip)]
    pub path: Vec<Key>,
}

#[derive(Serialize)]
pub struct AxisValue<'a> {
    pub value: Spanned<Value>,
    /// As names have it.
    pub shown: String,
    #[serde(skip)]
    written: Node<'a>,
}

impl<'a> Axis<'a> {
    /// In the order in which they are written.
    pub fn all_in(source: &Sources, manifest: &Node<'a>) -> Result<Vec<Self>> {
        let mut axes = Vec::new();
        if let Some(table) = manifest.get_ref().get(AXES) {
            collect(source, &mut Vec::new(), table, &mut axes)?;
        }
        axes.sort_by_key(|axis| axis.key.span().start);
        Ok(axes)
    }

    fn new(source: &Sources, path: &[Key], list: &Node<'a>) -> Result<Self> {
        let span = path.last().map_or(list.span(), Spanned::span);
        let refuse = |cause: &str| source.error(span.clone(), cause);
        let malformed = || {
            refuse(
                "an axis is a key such as seed, workload.NAME.PARAMETER or \
                 scenario.tenant.NAME.period, with no quotes around the dots",
            )
        };
        let fixed = |why| {
            refuse(&format!(
                "`{}` cannot be an axis: {why}",
                keys::dotted(path)
            ))
        };
        let first = path.first().filter(|key| !key.get_ref().contains('.'));
        let (first, last) = first.zip(path.last()).ok_or_else(malformed)?;
        let top = find_name("key", first.get_ref(), TOP_KEYS.map(|it| (it.0, it)));
        let (top, reason) = top.map_err(|unknown| source.error(first.span(), unknown))?;
        let is_last = |key| same(last.get_ref(), key);
        let (target, key) = match (top, &path[1..]) {
            _ if let Some(reason) = reason => return Err(fixed(reason)),
            ("workload", [name, _, ..]) => (Target::Workload(name.clone()), &path[2..]),
            ("policy", [name, _, ..]) => (Target::Policy(name.clone()), &path[2..]),
            ("profile", [_, ..]) => (Target::Profile, &path[1..]),
            ("seed" | "repeats", []) | ("sampling", [_, _]) => (Target::Conditions, path),
            ("sweep", [_]) if is_last("memory_limit") => return Err(fixed("it changes no sample")),
            ("scenario" | "task_sets", [_, ..]) if is_last("name") => {
                return Err(fixed("it changes no result"));
            }
            // A tenant's key goes with the tenant's name, or with `tenant` if it is that of all.
            ("scenario", [within @ .., _])
                if within.iter().any(|it| same(it.get_ref(), "tenant")) =>
            {
                (Target::Entries(top), &path[path.len() - 2..])
            }
            ("sweep", [_]) | ("scenario" | "task_sets", [_] | [_, _]) => {
                (Target::Entries(top), &path[path.len() - 1..])
            }
            _ => return Err(malformed()),
        };
        let mut path = path.to_vec();
        *path[0].get_mut() = top.into();
        Ok(Self {
            target,
            key: Spanned::new(span.clone(), keys::dotted(key).replace(' ', "-")),
            values: values(source, list)?,
            path,
        })
    }

    /// The key in a name that is not its target's own.
    pub fn qualified_key(&self) -> String {
        match &self.target {
            Target::Workload(name) | Target::Policy(name) => {
                format!("{name}.{}", self.key).replace(' ', "-")
            }
            _ => self.key.to_string(),
        }
    }

    pub fn ends_with(&self, key: &str) -> bool {
        (self.path.last()).is_some_and(|last| same(last.get_ref(), key))
    }

    /// Puts one of its values in `target`: a workload's or a policy's table, a list of entries, or
    /// the whole manifest.
    pub fn set(
        &self,
        source: &Sources,
        target: &mut Node<'a>,
        value: &AxisValue<'a>,
    ) -> Result<Vec<Replaced>> {
        let mut value = value.written.clone();
        let path = match self.target {
            Target::Workload(_) | Target::Policy(_) => &self.path[2..],
            Target::Profile | Target::Entries(_) => &self.path[1..],
            Target::Conditions => &self.path[..],
        };
        if matches!(self.target, Target::Entries(_))
            && LISTS.iter().any(|key| self.ends_with(key))
            && !value.get_ref().is_array()
        {
            value = Spanned::new(value.span(), DeValue::Array([value].into_iter().collect()));
        }
        keys::set(source, (self.path[0].get_ref(), target), path, &value)
    }
}

fn collect<'a>(
    source: &Sources,
    path: &mut Vec<Key>,
    value: &Node<'a>,
    axes: &mut Vec<Axis<'a>>,
) -> Result<()> {
    let Some(table) = value.get_ref().as_table() else {
        let axis = Axis::new(source, path, value)?;
        let is_same = |known: &Axis<'_>| same(&keys::dotted(&known.path), &keys::dotted(path));
        if axes.iter().any(is_same) {
            return Err(source.error(axis.key.span(), "this axis is given twice"));
        }
        axes.push(axis);
        return Ok(());
    };
    for (key, value) in table {
        path.push(Spanned::new(key.span(), key.get_ref().to_string()));
        collect(source, path, value, axes)?;
        path.pop();
    }
    Ok(())
}

fn values<'a>(source: &Sources, list: &Node<'a>) -> Result<Vec<AxisValue<'a>>> {
    let items = list.get_ref().as_array().filter(|items| !items.is_empty());
    let no_list = || {
        source.error(
            list.span(),
            "an axis is a list of values, such as [1, 2, 4]",
        )
    };
    let value = |item: &Node<'a>| {
        let value: Value = source.deserialize(item.clone())?;
        Ok(AxisValue {
            shown: shown(&value),
            value: Spanned::new(item.span(), value),
            written: item.clone(),
        })
    };
    let items = items.ok_or_else(no_list)?.iter();
    let mut values: Vec<AxisValue<'a>> = items.map(value).collect::<Result<_>>()?;
    let mut seen = std::collections::HashSet::new();
    values.retain(|it| seen.insert(it.value.get_ref().to_string()));
    // Names that differ only in case would be one file on a Mac.
    if distinct(values.iter().map(|it| it.shown.to_lowercase())).len() < values.len() {
        for (number, value) in (1..).zip(&mut values) {
            value.shown = format!("v{number}");
        }
    }
    Ok(values)
}

fn shown(value: &Value) -> String {
    let text = match value {
        Value::String(text) if text.trim().is_empty() => "none".into(),
        Value::String(text) => text.replace(' ', ""),
        Value::Array(items) => Vec::from_iter(items.iter().map(shown)).join("+"),
        Value::Table(table) => {
            let entry = |(key, value)| format!("{key}_{}", shown(value));
            Vec::from_iter(table.iter().map(entry)).join("+")
        }
        other => other.to_string(),
    };
    let skipped = text.chars().count().saturating_sub(MAX_SHOWN_CHARS);
    let is_kept = |c: char| c.is_alphanumeric() || "-_.+".contains(c);
    let chars = text.chars().skip(skipped);
    chars.map(|c| if is_kept(c) { c } else { '-' }).collect()
}
