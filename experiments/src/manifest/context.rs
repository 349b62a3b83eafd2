//! What scenarios and families of task sets are resolved against, and the keys that both have.

use std::path::Path;

use fgpu_analysis::{Label, distinct};
use fgpu_core::BackendKind;
use toml::Spanned;

use super::checks::{same, some};
use super::policies::Policies;
use super::syntax::List;
use super::workloads::Workloads;
use crate::error::Result;
use crate::source::Source;

/// It saturates DRAM with both reads and writes.
const WORST_NEIGHBOR: &str = "copy";

pub struct Context<'a> {
    pub source: &'a Source,
    pub folder: &'a Path,
    pub backend: BackendKind,
    pub workloads: Workloads<'a>,
    pub policies: Policies<'a>,
    /// Of the scenarios and families so far.
    pub names: Vec<Label>,
}

impl Context<'_> {
    /// The name of a scenario or a family.
    pub fn name(&mut self, name: &Spanned<String>) -> Result<Label> {
        new_name(self.source, name, &mut self.names)
    }

    pub fn policies(&mut self, list: &List<String>) -> Result<Vec<Label>> {
        let names = some(self.source, list, "policies")?.iter();
        let labels = names.map(|name| self.policies.find(name));
        labels.collect::<Result<Vec<_>>>().map(distinct)
    }

    pub fn workloads(&mut self, list: &List<String>, key: &str) -> Result<Vec<Label>> {
        let names = some(self.source, list, key)?.iter();
        let labels = names.map(|name| self.workloads.find(name));
        labels.collect::<Result<Vec<_>>>().map(distinct)
    }

    /// `owner` is the name of the table that has the list, or lacks it.
    pub fn worst_neighbors(
        &mut self,
        list: Option<&List<String>>,
        owner: &Spanned<String>,
    ) -> Result<Vec<Label>> {
        match list {
            Some(list) => self.workloads(list, "worst_neighbors"),
            None => {
                Ok(vec![self.workloads.find(&Spanned::new(
                    owner.span(),
                    WORST_NEIGHBOR.into(),
                ))?])
            }
        }
    }
}

/// A name for tables that is none of those `taken`, to which it is added.
pub fn new_name(source: &Source, name: &Spanned<String>, taken: &mut Vec<Label>) -> Result<Label> {
    let label: Label = name
        .get_ref()
        .parse()
        .map_err(|bad| source.error(name.span(), bad))?;
    if taken
        .iter()
        .any(|known| same(known.as_str(), label.as_str()))
    {
        let cause =
            format!("`{label}` is the name of an earlier one; give this one another `name`");
        return Err(source.error(name.span(), cause));
    }
    taken.push(label.clone());
    Ok(label)
}
