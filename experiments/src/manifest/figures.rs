//! `[figures]`: what figures call things, and which they show. No cell depends on it.

use std::collections::BTreeMap;
use std::path::Path;

use fgpu_analysis::{Label, Selection, Tables, distinct};
use fgpu_core::{Mechanism, PolicyRegistry, find_name};
use fgpu_figures::FigureOptions;
use toml::Spanned;

use super::Entries;
use super::include::Files;
use super::keys::get;
use super::sources::{Node, Sources};
use super::syntax::{self, ENTRY_LISTS};
use crate::error::Result;
use crate::source::{MAX_TOML, Source};
use crate::sweeps::mechanism_names;

pub const FIGURES: &str = "figures";
/// A longer name would crowd a column's legend.
const MAX_NAME_CHARS: usize = 60;

/// The names that `[figures]` may use.
#[derive(Default)]
pub struct KnownNames {
    /// Those that it may choose among.
    choices: Selection,
    /// Devices, scenarios and the like, which it can only rename.
    others: Vec<Label>,
}

fn bases<'a>(names: impl IntoIterator<Item = &'a Label>) -> Vec<Label> {
    distinct(names.into_iter().map(Label::base))
}

impl KnownNames {
    pub(super) fn of_entries(entries: &Entries, devices: &[Label]) -> Self {
        let (sweeps, scenarios) = (&entries.sweeps, &entries.scenarios);
        // `fgpu tune` tries every mechanism on a scenario.
        let tuned = Mechanism::ALL.iter().filter(|_| !scenarios.is_empty());
        let mechanisms = mechanism_names(sweeps).chain(tuned.map(|&it| it.into()));
        let named = scenarios.iter().map(|it| &it.name);
        let named = named.chain(entries.task_sets.iter().map(|it| &it.name));
        Self {
            choices: Selection {
                mechanisms: distinct(mechanisms),
                workloads: bases(sweeps.iter().flat_map(|it| &it.workloads)),
                interferers: bases(sweeps.iter().flat_map(|it| &it.interferers)),
                policies: bases(entries.policies()),
                tenants: bases(
                    scenarios
                        .iter()
                        .flat_map(|it| &it.tenants)
                        .map(|it| &it.name),
                ),
            },
            others: bases(named.chain(devices).chain(entries.workloads())),
        }
    }

    pub fn of_tables(tables: &Tables, devices: &[Label]) -> Self {
        let (cells, scenarios) = (&tables.cells, &tables.scenarios);
        let (runs, sets) = (scenarios.policies.iter(), scenarios.acceptance.iter());
        let policies = (runs.clone().map(|it| &it.policy)).chain(sets.clone().map(|it| &it.policy));
        let named = runs
            .map(|it| &it.scenario)
            .chain(sets.map(|it| &it.task_sets));
        let pairs = tables.microbenchmarks.color_matrix.iter();
        let workloads = (pairs.flat_map(|it| [&it.workload, &it.interferer]))
            .chain(scenarios.tenants.iter().map(|it| &it.workload));
        let tuned = Mechanism::ALL
            .iter()
            .filter(|_| !scenarios.policies.is_empty());
        let mechanisms = cells.iter().map(|it| it.mechanism.clone());
        Self {
            choices: Selection {
                mechanisms: distinct(mechanisms.chain(tuned.map(|&it| it.into()))),
                workloads: bases(cells.iter().map(|it| &it.workload)),
                interferers: bases(
                    cells
                        .iter()
                        .map(|it| &it.interferer)
                        .filter(|it| !it.is_idle()),
                ),
                policies: bases(policies),
                tenants: bases(scenarios.tenants.iter().map(|it| &it.tenant)),
            },
            others: bases(named.chain(devices).chain(workloads)),
        }
    }

    fn all(&self) -> impl Iterator<Item = &Label> {
        let Selection {
            mechanisms,
            workloads,
            interferers,
            policies,
            tenants,
        } = &self.choices;
        [
            mechanisms,
            workloads,
            interferers,
            policies,
            tenants,
            &self.others,
        ]
        .into_iter()
        .flatten()
    }
}

/// The `[figures]` of the file at `path` and of those that it includes, for a finished run. The
/// file need have nothing else.
pub fn read_figure_options(
    path: &Path,
    known: &KnownNames,
    policies: &PolicyRegistry,
) -> Result<FigureOptions> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut source = Sources::new(Source::read(path, MAX_TOML)?, folder);
    let files = Files::read(&mut source)?;
    let manifest = files.merged(&source)?;
    let table = get(&manifest, FIGURES).ok_or_else(|| source.error(None, "it has no [figures]"))?;
    resolve(
        &source,
        &source.deserialize(table.clone())?,
        &manifest,
        known,
        policies,
    )
}

pub(super) fn resolve(
    source: &Sources,
    written: &syntax::Figures,
    manifest: &Node<'_>,
    known: &KnownNames,
    policies: &PolicyRegistry,
) -> Result<FigureOptions> {
    let find = |what, given: &Spanned<String>, valid: &[Label]| {
        let exact = valid.iter().find(|it| it.as_str() == given.get_ref());
        let all = valid.iter().map(|it| (it.as_str(), it));
        let found = exact.map_or_else(|| find_name(what, given.get_ref(), all), Ok);
        found.cloned().map_err(|it| source.error(given.span(), it))
    };
    let list = |what, given: &[Spanned<String>], valid: &[Label]| {
        let mut chosen = Vec::new();
        for name in given {
            let found = find(what, name, valid)?;
            if chosen.contains(&found) {
                return Err(source.error(name.span(), format!("`{found}` is listed twice")));
            }
            chosen.push(found);
        }
        Ok(chosen)
    };
    let choices = &known.choices;
    let selection = Selection {
        mechanisms: list(
            "mechanism to show",
            &written.mechanisms,
            &choices.mechanisms,
        )?,
        workloads: list("workload to show", &written.workloads, &choices.workloads)?,
        interferers: list(
            "interferer to show",
            &written.interferers,
            &choices.interferers,
        )?,
        policies: list("policy to show", &written.policies, &choices.policies)?,
        tenants: list("tenant to show", &written.tenants, &choices.tenants)?,
    };
    let valid = distinct(known.all().cloned().chain(unused_names(manifest, policies)));
    let mut names = BTreeMap::new();
    for (name, shown) in &written.names {
        let text = shown.get_ref().trim();
        if text.is_empty() || text.chars().count() > MAX_NAME_CHARS || text.contains(is_unprintable)
        {
            let cause =
                format!("a name in a figure is one line of 1 to {MAX_NAME_CHARS} characters");
            return Err(source.error(shown.span(), cause));
        }
        let found = find("name", name, &valid)?;
        if names.insert(found.clone(), text.to_owned()).is_some() {
            return Err(source.error(name.span(), format!("`{found}` is named twice")));
        }
    }
    Ok(FigureOptions { names, selection })
}

/// An SVG can hold neither control characters nor these two non-characters.
fn is_unprintable(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}')
}

/// Names that are no typos even if nothing runs them, as after `--device` or `--set`.
fn unused_names(manifest: &Node<'_>, policies: &PolicyRegistry) -> Vec<Label> {
    let tables = ["policy", "workload"].map(|key| get(manifest, key)?.get_ref().as_table());
    let defined = tables.into_iter().flatten().flat_map(|it| it.keys());
    let entries = ENTRY_LISTS.map(|key| get(manifest, key)?.get_ref().as_array());
    let entries = entries.into_iter().flatten().flatten();
    let names = (entries.filter_map(|it| get(it, "device")?.get_ref().as_str()))
        .chain(defined.map(|key| key.get_ref().as_ref()))
        .chain(Mechanism::ALL.iter().map(|it| it.name() as &str))
        .chain(policies.kinds().iter().map(|it| it.name() as &str));
    let names = names.filter_map(|it| it.parse().ok());
    names.chain([Label::idle()]).collect()
}
