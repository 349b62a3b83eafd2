//! Writes a manifest that starts from another, and runs its scenarios under other policies.

use std::path::{Path, PathBuf};

use fgpu_analysis::{Label, distinct};
use fgpu_core::Params;
use toml::de::DeValue;
use toml::{Table, Value};

use super::Manifest;
use super::checks::same;
use super::figures::FIGURES;
use super::include::{INCLUDE, SCENARIO};
use super::keys::{get, name_of};
use super::sources::Node;
use super::syntax::ENTRY_LISTS;
use crate::error::{Error, Result};

/// The new manifest and its policies are named with this.
const TUNED: &str = "tuned";
/// The keys of a scenario that may hold a path.
const PATH_KEYS: [&str; 3] = ["device", "arrivals", "file"];

/// A manifest, as the command line gave it, for a file in another folder.
pub struct Restatement<'a> {
    pub manifest: &'a Manifest,
    /// Its file or built-in name, and any device in place of its own.
    pub given: &'a str,
    pub device: Option<&'a str>,
    /// Where the new file goes. It exists.
    pub folder: &'a Path,
}

impl Restatement<'_> {
    /// The new file's text. It has all that options changed, and gives each scenario, by its name
    /// without axes, those of the `policies` that are for it.
    pub fn with_policies(&self, policies: &[(Label, Params)]) -> Result<String> {
        let written = self.manifest.written()?;
        let mut table = Table::new();
        for (key, node) in written.get_ref().as_table().into_iter().flatten() {
            if !ENTRY_LISTS.contains(&key.get_ref().as_ref()) {
                table.extend(self.changes(node)?.map(|it| (key.to_string(), it)));
            }
        }
        table.insert(
            "name".into(),
            format!("{}-{TUNED}", self.manifest.name).into(),
        );
        table.insert(
            INCLUDE.into(),
            self.rebased(self.given, Path::new("")).into(),
        );

        // The policies that were chosen for figures no longer run, and the new ones must show.
        if !self.manifest.figures.selection.policies.is_empty() {
            let figures = table.entry(FIGURES).or_insert_with(|| Table::new().into());
            (figures.as_table_mut())
                .map(|it| it.insert("policies".into(), Value::Array(Vec::new())));
        }

        let taken = |name: &String| {
            get(&written, "policy")
                .and_then(|it| get(it, name))
                .is_some()
        };
        let numbered = (2..).map(|number| format!("{TUNED}-{number}"));
        let names = [TUNED.to_owned()]
            .into_iter()
            .chain(numbered)
            .filter(|it| !taken(it));
        let named = Vec::from_iter(
            distinct(policies.iter().map(|it| &it.1))
                .into_iter()
                .zip(names),
        );
        for (policy, name) in &named {
            let all = table.entry("policy").or_insert_with(|| Table::new().into());
            let policy = Value::try_from(policy).map_err(Error::failed)?;
            all.as_table_mut()
                .map(|all| all.insert(name.clone(), policy));
        }

        let mut scenarios = Vec::new();
        let entries = get(&written, SCENARIO).and_then(|it| it.get_ref().as_array());
        for entry in entries.into_iter().flatten() {
            let is_meant = |name: &Label| name_of(entry).is_some_and(|it| same(it, name.as_str()));
            let is_used = |policy| policies.iter().any(|it| is_meant(&it.0) && it.1 == policy);
            let own = named
                .iter()
                .filter(|it| is_used(it.0.clone()))
                .map(|it| it.1.clone());
            let own = Vec::from_iter(own.chain(self.varied_policies(is_meant)));
            let mut scenario = self.value(entry, SCENARIO)?;
            if let Some(scenario) = scenario.as_table_mut() {
                let device = self.device.map(|it| self.rebased(it, Path::new("")));
                scenario.extend(device.map(|it| ("device".into(), it.into())));
                scenario.extend((!own.is_empty()).then(|| ("policies".into(), own.into())));
            }
            scenarios.push(scenario);
        }
        table.insert(SCENARIO.into(), scenarios.into());
        toml::to_string(&table).map_err(Error::failed)
    }

    /// Those of some scenarios that have an axis, which would be refused if nothing ran them.
    fn varied_policies(&self, is_meant: impl Fn(&Label) -> bool) -> Vec<String> {
        let scenarios = self.manifest.entries.scenarios.iter();
        let policies = scenarios
            .filter(|it| is_meant(&it.name.base()))
            .flat_map(|it| &it.policies);
        distinct(
            policies
                .filter(|it| it.base() != **it)
                .map(|it| it.base().to_string()),
        )
    }

    /// The parts of `node` that options have set.
    fn changes(&self, node: &Node<'_>) -> Result<Option<Value>> {
        let DeValue::Table(table) = node.get_ref() else {
            let is_set = self.manifest.source.is_in_option(&node.span());
            return is_set.then(|| self.value(node, PATH_KEYS[0])).transpose();
        };
        let mut changed = Table::new();
        for (key, node) in table {
            changed.extend(self.changes(node)?.map(|it| (key.to_string(), it)));
        }
        Ok((!changed.is_empty()).then(|| changed.into()))
    }

    /// `node`, which is the value of `key`, with its paths starting from the new folder.
    fn value(&self, node: &Node<'_>, key: &str) -> Result<Value> {
        let source = &self.manifest.source;
        Ok(match node.get_ref() {
            DeValue::Table(table) => {
                let entry = |(key, node): (&toml::Spanned<_>, _)| {
                    let key: String = key.to_string();
                    self.value(node, &key).map(|value| (key, value))
                };
                Value::Table(table.iter().map(entry).collect::<Result<_>>()?)
            }
            DeValue::Array(items) => Value::Array(
                items
                    .iter()
                    .map(|it| self.value(it, key))
                    .collect::<Result<_>>()?,
            ),
            DeValue::String(text) if PATH_KEYS.iter().any(|it| same(it, key)) => {
                self.rebased(text, source.folder_of(node.span())).into()
            }
            _ => source.deserialize(node.clone())?,
        })
    }

    /// The way from the new folder to the file that `text` names in `folder`, or else `text`.
    fn rebased(&self, text: &str, folder: &Path) -> String {
        let way = || -> Option<PathBuf> {
            // The file itself may be a link, whose own folder is where its paths start.
            let file = Some(Path::new(".").join(folder).join(text)).filter(|it| it.is_file())?;
            let (to, from) = (
                file.parent()?.canonicalize().ok()?,
                self.folder.canonicalize().ok()?,
            );
            Some(
                Path::new(".")
                    .join(pathdiff::diff_paths(to, from)?)
                    .join(file.file_name()?),
            )
        };
        way().map_or_else(|| text.into(), |it| it.display().to_string())
    }
}
