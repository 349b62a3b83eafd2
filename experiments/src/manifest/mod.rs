//! Manifests: what to run, checked in full before any work starts.

mod arrivals;
mod axes;
mod built_in;
mod checks;
mod conditions;
mod context;
mod edits;
mod entries;
mod figures;
mod files;
mod include;
mod keys;
mod microbenchmark;
mod points;
mod policies;
mod policy_command;
mod restate;
mod scenario;
mod schema;
mod sources;
mod sweep;
mod syntax;
mod task_sets;
mod variants;
mod workloads;

use std::collections::BTreeMap;
use std::path::Path;

use fgpu_analysis::{Label, distinct};
use fgpu_core::{BackendKind, Interval, TenantSpec, WorkloadRegistry, find_name};
use fgpu_cuda::CudaOptions;
use fgpu_figures::FigureOptions;
use serde::{Serialize, Serializer};
use toml::Spanned;

use crate::Registry;
use crate::device::{DeviceSpec, names_a_file};
use crate::error::{Error, Result};
use crate::source::{MAX_TOML, Source};
pub use arrivals::{MAX_JOBS, Pattern, uniform};
use axes::{Axis, Target};
pub use built_in::BUILT_IN;
pub use conditions::Conditions;
use context::Context;
pub use edits::Assignment;
use edits::Edit;
pub use entries::Entries;
pub use figures::{KnownNames, read_figure_options};
pub use files::without_folders;
use include::Files;
pub use microbenchmark::{Kind, Microbenchmark, Probed};
pub use points::{Coordinate, Coordinates, Role};
use policies::Policies;
pub use policies::PolicySpec;
pub use restate::Restatement;
pub use scenario::{Scenario, Tenant};
pub use schema::schema;
use sources::{Node, Sources};
pub use sweep::Sweep;
pub use task_sets::TaskSets;
use workloads::Workloads;

/// Of sweeps with their repeats, and again of scenarios and task sets.
pub const MAX_CELLS: usize = 100_000;

/// What the command line puts in place of a manifest's choices.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides<'a> {
    pub backend: Option<BackendKind>,
    pub device: Option<&'a str>,
    pub sets: &'a [Assignment],
    pub axes: &'a [Assignment],
}

/// A manifest with every name looked up and every default filled in.
#[derive(Serialize)]
pub struct Manifest {
    pub name: Label,
    pub description: Option<String>,
    pub backend: BackendKind,
    /// As they are written. Cells follow [`Self::conditions_on`].
    #[serde(flatten)]
    pub conditions: Conditions,
    /// For `run.json`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    axes: Vec<serde_json::Value>,
    #[serde(flatten)]
    pub entries: Entries,
    #[serde(rename = "policy", skip_serializing_if = "BTreeMap::is_empty")]
    pub policies: BTreeMap<Label, PolicySpec>,
    #[serde(rename = "workload", serialize_with = "specs")]
    pub workloads: BTreeMap<Label, TenantSpec>,
    pub cuda: CudaOptions,
    #[serde(skip_serializing_if = "FigureOptions::is_empty")]
    pub figures: FigureOptions,
    #[serde(skip)]
    pub coordinates: Coordinates,
    /// The keys of `[[sweep]]` that are axes. They give no name of their own.
    #[serde(skip)]
    pub sweep_axes: Vec<String>,
    #[serde(skip)]
    conditions_by_device: BTreeMap<Label, Conditions>,
    #[serde(skip)]
    pub devices: Vec<DeviceSpec>,
    #[serde(skip)]
    pub source: Sources,
    #[serde(skip)]
    files: Files,
    #[serde(skip)]
    edits: Vec<Edit>,
    /// It builds the workloads of repeats, which have other inputs.
    #[serde(skip)]
    pub registry: WorkloadRegistry,
}

fn specs<S: Serializer>(
    workloads: &BTreeMap<Label, TenantSpec>,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_map(workloads.iter().map(|(name, tenant)| (name, &tenant.spec)))
}

impl Manifest {
    /// Reads the file or the built-in manifest that `given` names.
    pub fn load(given: &str, overrides: Overrides<'_>, registry: &Registry) -> Result<Self> {
        let here = Path::new("");
        if names_a_file(given, here) {
            let path = Path::new(given);
            let source = Source::read(path, MAX_TOML)?;
            return Self::parse(source, path.parent().unwrap_or(here), overrides, registry);
        }
        Self::load_built_in(given, overrides, registry)
    }

    /// Reads a built-in manifest, even if a file has its name.
    pub fn load_built_in(
        given: &str,
        overrides: Overrides<'_>,
        registry: &Registry,
    ) -> Result<Self> {
        let text = find_name("manifest", given, BUILT_IN.iter().copied()).map_err(Error::input)?;
        let source = Source::built_in(given, text);
        Self::parse(source, Path::new(""), overrides, registry)
    }

    /// The description in a manifest's text, which takes no workload to be looked up.
    pub fn description_in(text: &str) -> Option<String> {
        fgpu_core::parse_toml::<syntax::Manifest>(text)
            .ok()?
            .description
    }

    /// Those of the cells on one of its devices, whose variants an axis may give other ones.
    pub fn conditions_on(&self, device: &Label) -> Conditions {
        self.conditions_by_device[device]
    }

    /// A line for each graph and each file of arrivals in use, by which a misread one would show.
    pub fn input_summaries(&self) -> Vec<String> {
        let line = |name: &Label, summary| format!("`{}` read {summary}", name.base());
        let graphs = self.entries.workloads().filter_map(|name| {
            let summary = self.workloads.get(name)?.workload.input_summary()?;
            Some(line(name, summary))
        });
        let arrivals = self.entries.scenarios.iter().flat_map(|scenario| {
            scenario.tenants.iter().filter_map(|tenant| {
                let Interval { start, end } = tenant.present(scenario.duration);
                Some(line(
                    &tenant.name,
                    tenant.arrivals.trace()?.summary(end - start)?,
                ))
            })
        });
        distinct(graphs.chain(arrivals))
    }

    fn written(&self) -> Result<Node<'_>> {
        as_written(&self.source, &self.files, &self.edits)
    }

    /// Resolves `source`, whose paths start from `folder`.
    pub fn parse(
        source: Source,
        folder: &Path,
        overrides: Overrides<'_>,
        registry: &Registry,
    ) -> Result<Self> {
        let mut source = Sources::new(source, folder);
        let files = Files::read(&mut source)?;
        let edits = Edit::all_of(&mut source, overrides.sets, overrides.axes)?;
        let manifest = as_written(&source, &files, &edits)?;
        let written: syntax::Manifest = source.deserialize(manifest.clone())?;
        let name = written.name.get_ref().parse();
        let name = name.map_err(|bad| source.error(written.name.span(), bad))?;
        let backend = overrides
            .backend
            .or(written.backend)
            .unwrap_or(BackendKind::Sim);
        let conditions = Conditions::resolve(&source, &written, backend)?;
        let axes = Axis::all_in(&source, &manifest)?;
        let mut context = Context {
            workloads: Workloads::new(&source, &manifest, &registry.workloads, conditions)?,
            policies: Policies::new(&source, &registry.policies, &manifest, &written.policy)?,
            source: &source,
            manifest: &manifest,
            axes: &axes,
            backend,
            names: Vec::new(),
            coordinates: Coordinates::default(),
        };
        let mut devices = Vec::new();
        let mut entries = resolve_entries(&written, overrides.device, &mut devices, &mut context)?;
        edits::check_effect(overrides.sets, &entries)?;
        let conditions_by_device = entries.vary(&mut devices, &mut context)?;
        let device_names = Vec::from_iter(devices.iter().map(|it| it.name().clone()));
        let known = KnownNames::of_entries(&entries, &device_names);
        let figures = figures::resolve(
            &source,
            &written.figures,
            &manifest,
            &known,
            &registry.policies,
        )?;
        let of_sweeps = axes
            .iter()
            .filter(|it| it.target == Target::Entries("sweep"));
        Ok(Self {
            name,
            description: written.description,
            backend,
            conditions,
            sweep_axes: of_sweeps
                .map(|it| it.key.get_ref().to_lowercase())
                .collect(),
            axes: axes.iter().map(|axis| serde_json::json!(axis)).collect(),
            entries,
            policies: context.policies.into_specs(),
            workloads: context.workloads.into_tenants(),
            coordinates: context.coordinates,
            cuda: written.cuda,
            figures,
            conditions_by_device,
            devices,
            source,
            files,
            edits,
            registry: registry.workloads.clone(),
        })
    }
}

/// One table of all files, with the command line's changes.
fn as_written<'a>(source: &'a Sources, files: &Files, edits: &[Edit]) -> Result<Node<'a>> {
    let mut manifest = files.merged(source)?;
    (edits.iter()).try_for_each(|edit| edit.apply(source, &mut manifest))?;
    Ok(manifest)
}

/// Adds the entries' devices to `devices`, or else the one that `--device` puts in their place.
fn resolve_entries(
    written: &syntax::Manifest,
    other_device: Option<&str>,
    devices: &mut Vec<DeviceSpec>,
    context: &mut Context<'_>,
) -> Result<Entries> {
    let (source, backend) = (context.source, context.backend);
    let of_device =
        |it: &&Axis<'_>| matches!(it.target, Target::Entries(_)) && it.ends_with("device");
    if let Some(axis) = other_device.and(context.axes.iter().find(of_device)) {
        let cause = "--device would replace every value of this axis; leave one of them out";
        return Err(source.error(axis.key.span(), cause));
    }
    let mut device = |named: &Spanned<String>| {
        let refuse = |cause: String| source.error(named.span(), cause);
        let device = match other_device {
            Some(given) => DeviceSpec::resolve(given, Path::new(""), backend, |cause| {
                Error::input(format!("--device: {cause}"))
            })?,
            None => {
                let folder = source.folder_of(named.span());
                DeviceSpec::resolve(named.get_ref(), folder, backend, refuse)?
            }
        };
        add_device(devices, device).map_err(refuse)
    };
    let mut entries = Entries::default();
    for (_, sweep) in context.variants::<syntax::Sweep>("sweep")?.iter().flatten() {
        let sweep = Sweep::resolve(
            source,
            sweep,
            device(&sweep.device)?,
            &mut context.workloads,
        )?;
        entries.sweeps.push(sweep);
    }
    for entry in &written.microbenchmark {
        let device = device(&entry.device)?;
        let entry =
            Microbenchmark::resolve(source, entry, device, backend, &mut context.workloads)?;
        entry.add_to(&mut entries.microbenchmarks, source)?;
    }
    for (name, entry) in context.named_variants("scenario", |it: &syntax::Scenario| &it.name)? {
        let scenario = Scenario::resolve(&entry, name, device(&entry.device)?, context)?;
        entries.scenarios.push(scenario);
    }
    for (name, entry) in context.named_variants("task_sets", |it: &syntax::TaskSets| &it.name)? {
        let family = TaskSets::resolve(&entry, name, device(&entry.device)?, context)?;
        entries.task_sets.push(family);
    }
    if devices.is_empty() {
        let cause = "it has no [[sweep]], [[scenario]], [[task_sets]] or [[microbenchmark]], so \
                     nothing would run";
        return Err(source.error(None, cause));
    }
    Ok(entries)
}

fn add_device(
    devices: &mut Vec<DeviceSpec>,
    device: DeviceSpec,
) -> std::result::Result<Label, String> {
    let name = device.name().clone();
    match devices.iter().find(|known| *known.name() == name) {
        Some(known) if *known == device => {}
        Some(_) => {
            return Err(format!(
                "two different profiles have the name `{name}`, so tables could not tell them apart"
            ));
        }
        None => devices.push(device),
    }
    Ok(name)
}

#[cfg(test)]
mod tests;
