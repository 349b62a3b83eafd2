//! The workloads that a manifest's names stand for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use fgpu_analysis::Label;
use fgpu_core::{Arrivals, Params, Seed, TenantSpec, WorkloadError, WorkloadRegistry, find_name};
use toml::Spanned;

use super::axes::Point;
use super::files;
use super::syntax::Table;
use crate::error::Result;
use crate::source::Source;

const KIND: &str = "kind";

/// Builds each workload once, so that all its cells share it.
pub struct Workloads<'a> {
    source: &'a Source,
    folder: &'a Path,
    registry: &'a WorkloadRegistry,
    seed: Seed,
    built: BTreeMap<Label, TenantSpec>,
    /// Of those that the manifest defines.
    tables: BTreeMap<Label, Table<Spanned<toml::Value>>>,
}

impl<'a> Workloads<'a> {
    pub fn new(
        source: &'a Source,
        folder: &'a Path,
        registry: &'a WorkloadRegistry,
        seed: Seed,
    ) -> Self {
        Self {
            source,
            folder,
            registry,
            seed,
            built: BTreeMap::new(),
            tables: BTreeMap::new(),
        }
    }

    /// Takes in the table `[workload.NAME]`.
    pub fn define(
        &mut self,
        name: &Spanned<String>,
        table: &Table<Spanned<toml::Value>>,
    ) -> Result<()> {
        let refuse = |cause: &dyn Display| self.source.error(name.span(), cause);
        let text = self.kind(name.get_ref()).unwrap_or(name.get_ref());
        let label: Label = text.parse().map_err(|bad| refuse(&bad))?;
        if is_idle(text) {
            return Err(refuse(
                &"`idle` stands for no interferer; choose another name",
            ));
        }
        if self.built.keys().any(|known| same(known.as_str(), text)) {
            return Err(refuse(&format!("the workload `{text}` is defined twice")));
        }
        let tenant = self.build(name, &label, table)?;
        self.tables.insert(label.clone(), table.clone());
        self.built.insert(label, tenant);
        Ok(())
    }

    /// The workload that a sweep means by `name`.
    pub fn find(&mut self, name: &Spanned<String>) -> Result<Label> {
        let built_in = self.registry.kinds().iter().map(|kind| kind.name());
        let names = built_in.chain(self.built.keys().map(Label::as_str));
        let names = fgpu_analysis::distinct(names);
        let found = find_name(
            "workload",
            name.get_ref(),
            names.iter().map(|&name| (name, name)),
        )
        .map_err(|unknown| self.source.error(name.span(), unknown))?;
        let label: Label = found
            .parse()
            .map_err(|bad| self.source.error(name.span(), bad))?;
        if !self.built.contains_key(&label) {
            let tenant = self.build(name, &label, &Table::new())?;
            self.built.insert(label.clone(), tenant);
        }
        Ok(label)
    }

    /// Puts a variant for each of `points` in place of `base`, which `name` stands for.
    pub fn vary(
        &mut self,
        base: &Label,
        name: &Spanned<String>,
        points: &[Point<'_>],
    ) -> Result<Vec<Label>> {
        self.built.remove(base);
        let table = self.tables.remove(base).unwrap_or_default();
        let variant = |point: &Point<'_>| {
            let label = point.name(self.source, base)?;
            let tenant = self.build(name, &label, &point.applied_to(&table))?;
            self.built.insert(label.clone(), tenant);
            Ok(label)
        };
        points.iter().map(variant).collect()
    }

    pub fn into_tenants(self) -> BTreeMap<Label, TenantSpec> {
        self.built
    }

    fn kind(&self, name: &str) -> std::result::Result<&'a str, fgpu_core::UnknownName> {
        let kinds = self.registry.kinds().iter();
        find_name(
            "workload",
            name,
            kinds.map(|kind| (kind.name(), kind.name())),
        )
    }

    fn build(
        &self,
        name: &Spanned<String>,
        label: &Label,
        table: &Table<Spanned<toml::Value>>,
    ) -> Result<TenantSpec> {
        let kind = match table.iter().find(|(key, _)| same(key.get_ref(), KIND)) {
            Some((_, value)) => {
                let refuse = |cause: &dyn Display| self.source.error(value.span(), cause);
                let kind = value.get_ref().as_str();
                let kind = kind.ok_or_else(|| refuse(&"`kind` is a name in quotes"))?;
                self.kind(kind).map_err(|unknown| refuse(&unknown))?
            }
            None => self.kind(name.get_ref()).map_err(|unknown| {
                self.source.error(
                    name.span(),
                    format!("{unknown}; a new name needs a key such as `kind = \"va\"`"),
                )
            })?,
        };
        let entry = |wanted: &str| table.iter().find(|(key, _)| same(key.get_ref(), wanted));
        let mut params = Params::new();
        for (key, value) in table {
            if !same(key.get_ref(), KIND) {
                let json = serde_json::to_value(value.get_ref());
                let json = json.map_err(|cause| self.source.error(value.span(), cause))?;
                params.insert(key.get_ref().clone(), json);
            }
        }
        let locate = |error: WorkloadError| {
            let span = match &error {
                WorkloadError::UnknownParam(unknown) => {
                    entry(&unknown.given).map(|(key, _)| key.span())
                }
                WorkloadError::BadValue(bad) => entry(&bad.param).map(|(_, value)| value.span()),
                WorkloadError::UnknownKind(_) => None,
            };
            self.source
                .toml_error(span.or(Some(name.span())), &error.to_string())
        };
        let seed = self.seed.derive("workload").derive(label.base().as_str());
        let mut spec = self.registry.spec(kind, &params, seed).map_err(locate)?;
        files::resolve(&mut spec, self.folder, self.registry).map_err(locate)?;
        let is_repeated =
            |key: &&Spanned<String>| entry(key.get_ref()).is_some_and(|(first, _)| first != *key);
        if let Some(key) = table.keys().find(is_repeated) {
            let cause = format!("`{}` is given twice", key.get_ref());
            return Err(self.source.error(key.span(), cause));
        }
        Ok(TenantSpec {
            workload: self.registry.build(&spec).map_err(locate)?,
            spec,
            arrivals: Arrivals::BackToBack,
        })
    }
}

/// Whether a sweep means no interferer by `name`.
pub fn is_idle(name: &str) -> bool {
    same(name, Label::idle().as_str())
}

pub fn same(a: &str, b: &str) -> bool {
    find_name("name", a, [(b, ())]).is_ok()
}
