//! The policies that a manifest's names stand for.

use std::collections::BTreeMap;
use std::fmt::Display;

use fgpu_analysis::{Label, distinct};
use fgpu_core::{Mechanism, ParamError, Params, Policy, PolicyKind, PolicyRegistry, find_name};
use serde::{Serialize, Serializer};
use toml::Spanned;

use super::checks::same;
use super::keys;
use super::points::Point;
use super::policy_command::{self, COMMAND};
use super::sources::{Node, Sources};
use super::syntax::Table;
use crate::error::Result;
use crate::external::{ExternalPolicy, PolicyCommand};

/// A policy with a value for every parameter, and what enforces its plans.
#[derive(Clone, Serialize)]
pub struct PolicySpec {
    #[serde(flatten)]
    implementation: Implementation,
    pub mechanism: Mechanism,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
enum Implementation {
    Registered {
        #[serde(serialize_with = "by_name")]
        kind: PolicyKind,
        params: Params,
    },
    External(PolicyCommand),
}

fn by_name<S: Serializer>(kind: &PolicyKind, to: S) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_str(kind.name())
}

impl PolicySpec {
    /// `kind` with its defaults for the parameters that are not `given`.
    pub fn new(kind: &PolicyKind, mechanism: Mechanism, given: Params) -> Self {
        let (kind, mut params) = (kind.clone(), kind.defaults().clone());
        params.extend(given);
        Self {
            implementation: Implementation::Registered { kind, params },
            mechanism,
        }
    }

    /// Whether asking it runs a program.
    pub fn is_external(&self) -> bool {
        matches!(self.implementation, Implementation::External(_))
    }

    /// A policy that has seen no run yet.
    pub fn build(&self) -> std::result::Result<Box<dyn Policy>, ParamError> {
        match &self.implementation {
            Implementation::Registered { kind, params } => kind.build(params),
            Implementation::External(command) => Ok(Box::new(ExternalPolicy::new(command.clone()))),
        }
    }
}

pub struct Policies<'a> {
    source: &'a Sources,
    registry: &'a PolicyRegistry,
    manifest: &'a Node<'a>,
    specs: BTreeMap<Label, PolicySpec>,
}

impl<'a> Policies<'a> {
    /// Takes in the tables `[policy.NAME]`.
    pub fn new(
        source: &'a Sources,
        registry: &'a PolicyRegistry,
        manifest: &'a Node<'a>,
        tables: &Table<Table<Spanned<toml::Value>>>,
    ) -> Result<Self> {
        let mut policies = Self {
            source,
            registry,
            manifest,
            specs: BTreeMap::new(),
        };
        for (name, table) in tables {
            let refuse = |cause: &dyn Display| source.error(name.span(), cause);
            let built_in = registry.find(name.get_ref());
            let text = built_in.map_or(name.get_ref().as_str(), |kind| kind.name());
            if policies
                .specs
                .keys()
                .any(|known| same(known.as_str(), text))
            {
                return Err(refuse(&format!("the policy `{text}` is defined twice")));
            }
            let spec = policies.define(name, table)?;
            policies
                .specs
                .insert(text.parse().map_err(|bad| refuse(&bad))?, spec);
        }
        Ok(policies)
    }

    fn define(
        &self,
        name: &Spanned<String>,
        table: &Table<Spanned<toml::Value>>,
    ) -> Result<PolicySpec> {
        let source = self.source;
        let text = |key: &str| {
            let entry = table.iter().find(|(given, _)| *given.get_ref() == key);
            entry.map(|(_, value)| match value.get_ref().as_str() {
                Some(text) => Ok((text, value.span())),
                None => Err(source.error(value.span(), format!("`{key}` is a name in quotes"))),
            })
        };
        let parse = |(name, span): (&str, _)| name.parse().map_err(|it| source.error(span, it));
        let mechanism = text("mechanism").transpose()?.map(parse).transpose()?;
        if let Some(command) = table.get(COMMAND) {
            let command = policy_command::resolve(source, table, command)?;
            return Ok(PolicySpec {
                implementation: Implementation::External(command),
                mechanism: mechanism.unwrap_or(Mechanism::SmColor),
            });
        }
        let kind = match text("kind").transpose()? {
            Some((kind, span)) => self
                .registry
                .find(kind)
                .map_err(|it| source.error(span, it))?,
            None => self.registry.find(name.get_ref()).map_err(|unknown| {
                let cause =
                    format!("{unknown}; a new name needs a key such as `kind = \"deadline\"`, or a `command`");
                source.error(name.span(), cause)
            })?,
        };
        let mut params = Params::new();
        for (key, value) in table {
            let known = kind.defaults().keys().map(|it| (it.as_str(), true));
            let keys = known.chain([("kind", false), ("mechanism", false)]);
            let found = find_name("key", key.get_ref(), keys.map(|it| (it.0, it)));
            let (name, is_param) = found.map_err(|it| source.error(key.span(), it))?;
            if name != key.get_ref() {
                return Err(source.error(key.span(), format!("write this key as `{name}`")));
            }
            if is_param {
                let json = serde_json::to_value(value.get_ref());
                let json = json.map_err(|cause| source.error(value.span(), cause))?;
                params.insert(name.to_owned(), json);
            }
        }
        let spec = PolicySpec::new(kind, mechanism.unwrap_or(kind.mechanism()), params);
        spec.build().map(drop).map_err(|bad| {
            let entry = table.iter().find(|(key, _)| *key.get_ref() == bad.param);
            let span = entry.map_or(name.span(), |(_, value)| value.span());
            source.error(span, bad)
        })?;
        Ok(spec)
    }

    /// The policy that a scenario means by `name`.
    pub fn find(&mut self, name: &Spanned<String>) -> Result<Label> {
        let refuse = |cause: &dyn Display| self.source.error(name.span(), cause);
        let built_in = self.registry.kinds().iter().map(|kind| kind.name());
        let names = distinct(built_in.chain(self.specs.keys().map(Label::as_str)));
        let found = find_name("policy", name.get_ref(), names.iter().map(|&it| (it, it)));
        let label: Label = (found.map_err(|it| refuse(&it))?.parse()).map_err(|it| refuse(&it))?;
        if !self.specs.contains_key(&label) {
            self.specs
                .insert(label.clone(), self.define(name, &Table::new())?);
        }
        Ok(label)
    }

    /// Puts a variant for each of `points` in place of `base`, which `name` stands for.
    pub fn vary(
        &mut self,
        base: &Label,
        name: &Spanned<String>,
        points: &[Point<'a>],
    ) -> Result<Vec<Label>> {
        self.specs.remove(base);
        let written =
            keys::get(self.manifest, "policy").and_then(|it| keys::get(it, base.as_str()));
        let table = (written.cloned()).unwrap_or_else(|| keys::empty_table(name.span()));
        let variant = |point: &Point<'a>| {
            let label = point.name(self.source, base)?;
            let table = point.applied_to(self.source, table.clone())?;
            let spec = self.define(name, &self.source.deserialize(table)?)?;
            self.specs.insert(label.clone(), spec);
            Ok(label)
        };
        points.iter().map(variant).collect()
    }

    pub fn into_specs(self) -> BTreeMap<Label, PolicySpec> {
        self.specs
    }
}
