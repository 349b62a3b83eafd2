//! From a manifest's sweeps to cells, each with a plan that its backend supports.

mod pair;
mod settings;
mod tenancies;
mod variant;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use fgpu_analysis::{CellId, Label, Listed, Setting, distinct};
use fgpu_core::{BackendKind, Plan};

use crate::cell::Cell;
use crate::device::{Device, opened};
use crate::error::Result;
use crate::manifest::{MAX_CELLS, Manifest, Pattern, Sweep};
pub use pair::{Pair, shuffle};
pub use tenancies::Tenancy;
use variant::Variant;

/// A cell as a sweep asks for it.
#[derive(Clone)]
struct Request {
    id: CellId,
    variant: Variant,
    /// Of the measured tenant.
    arrivals: Pattern,
    /// Where the manifest names the mechanism.
    span: Range<usize>,
}

impl Request {
    /// Nobody should install a driver, or wait in a queue, for a workload that no card runs.
    fn check_for_a_card(&self, manifest: &Manifest) -> Result<()> {
        for name in [&self.id.workload, &self.id.interferer] {
            let tenant = manifest.workloads.get(name);
            if let Some(cause) = tenant.and_then(|it| it.workload.refusal(BackendKind::Cuda)) {
                let cause = format!("cannot run `{name}`: {cause}");
                return Err(manifest.source.error(self.span.clone(), cause));
            }
        }
        Ok(())
    }
}

/// All that a manifest's sweeps ask for.
pub struct Sweeps<'a> {
    pub manifest: &'a Manifest,
    /// In the order of tables. A cell comes once for each set of memory limits that it must fit.
    requests: Vec<Request>,
    /// Whether the sweeps differ in their confinement, which mechanisms' names then tell.
    names_confinement: bool,
}

fn differ_in_confinement(sweeps: &[Sweep]) -> bool {
    let confining = sweeps.iter().filter(|sweep| sweep.confines_sms());
    distinct(confining.map(|sweep| sweep.confinement)).len() > 1
}

/// Each mention of a mechanism in the tables of `sweeps`, with its suffixes.
pub fn mechanism_names(sweeps: &[Sweep]) -> impl Iterator<Item = Label> {
    let names_confinement = differ_in_confinement(sweeps);
    let variants = sweeps.iter().flat_map(Variant::all_of);
    variants.filter_map(move |it| it.get_ref().label(names_confinement))
}

impl<'a> Sweeps<'a> {
    pub fn new(manifest: &'a Manifest) -> Result<Self> {
        let sweeps = manifest.entries.sweeps.iter();
        let names_confinement = differ_in_confinement(&manifest.entries.sweeps);
        let requests = sweeps.flat_map(|sweep| requests(manifest, sweep, names_confinement));
        let repeats = (manifest.devices.iter()).map(|it| manifest.conditions_on(it.name()).repeats);
        let most = MAX_CELLS / repeats.fold(1, usize::max);
        let mut requests: Vec<Request> = requests.take(most + 1).collect::<Result<_>>()?;
        if requests.len() > most {
            let cause = format!("the sweeps have over {MAX_CELLS} cells; split the manifest");
            return Err(manifest.source.error(None, cause));
        }
        if manifest.backend == BackendKind::Cuda {
            (requests.iter()).try_for_each(|request| request.check_for_a_card(manifest))?;
        }
        let ids = || requests.iter().map(|request| &request.id);
        let devices = ranks(ids().map(|id| &id.setting.device));
        let workloads = ranks(ids().map(|id| &id.workload));
        let interferers = ranks(ids().map(|id| &id.interferer));
        requests.sort_by_cached_key(|Request { id, variant, .. }| {
            let pair = (workloads[&id.workload], interferers[&id.interferer]);
            (devices[&id.setting.device], variant.without_limits(), pair)
        });
        requests.dedup_by(|a, b| a.id == b.id && a.variant == b.variant);
        Ok(Self {
            manifest,
            requests,
            names_confinement,
        })
    }

    /// Only the cells `wanted`, which still get their baselines.
    pub fn only(mut self, wanted: &[CellId]) -> Self {
        self.requests.retain(|request| wanted.contains(&request.id));
        self
    }

    /// The cells that have a row in the tables.
    pub fn listed(&self) -> Vec<Listed> {
        let cells = self.requests.chunk_by(|a, b| a.id == b.id);
        let list = |same: &[Request]| Listed {
            id: same[0].id.clone(),
            share: same[0].variant.measured_share(),
        };
        cells.map(list).collect()
    }

    /// The baselines, then the listed cells; or the first one that its device refuses.
    pub fn cells(&self, devices: &'a [Device]) -> Result<Vec<Cell<'a>>> {
        let mut checked = HashSet::new();
        let mut plans = HashMap::new();
        let mut cells: Vec<Cell<'a>> = (self.to_measure())
            .filter(|request| checked.insert((request.id.clone(), request.variant.clone())))
            .map(|request| self.prepare(request, devices, &mut plans))
            .collect::<Result<_>>()?;
        let mut seen = HashSet::new();
        cells.retain(|cell| seen.insert(cell.name.clone()));
        Ok(cells)
    }

    /// Those of [`Self::cells`], which take no device.
    pub fn ids(&self) -> Vec<CellId> {
        distinct(self.to_measure().map(|request| request.id))
    }

    fn to_measure(&self) -> impl Iterator<Item = Request> {
        let baselines = self.requests.iter().map(|request| {
            let CellId {
                workload,
                interferer,
                ..
            } = &request.id;
            let (id, arrivals) = if interferer.is_idle() {
                (request.id.baseline(workload), Pattern::BackToBack)
            } else {
                (request.id.queued_baseline(interferer), Pattern::Queued)
            };
            Request {
                id,
                arrivals,
                variant: Variant::whole_gpu(),
                span: request.span.clone(),
            }
        });
        let listed = self.requests.iter().filter(|r| r.id.measured_as() == r.id);
        baselines.chain(listed.cloned())
    }

    fn prepare(
        &self,
        request: Request,
        devices: &'a [Device],
        plans: &mut HashMap<(Label, Variant), Arc<Plan>>,
    ) -> Result<Cell<'a>> {
        let source = &self.manifest.source;
        let Request { id, variant, .. } = &request;
        let refuse = |cause| {
            let cause = format!("cannot run {}: {cause}", id.setting);
            source.error(request.span.clone(), cause)
        };
        let device = opened(devices, &id.setting.device);
        let plan = match plans.entry((device.name.clone(), variant.clone())) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let plan = match variant.plan(&device.layout) {
                    // The backend fails these cells with the cause, and the others still run.
                    Err(_) if device.lacks_colors_for(variant.mechanism) => {
                        variant.without_colors().plan(&device.layout)
                    }
                    plan => plan,
                };
                let plan = plan.map_err(refuse)?;
                Arc::clone(new.insert(Arc::new(plan)))
            }
        };
        let pair = Pair {
            mechanism: variant.mechanism,
            plan,
            id: request.id,
            arrivals: request.arrivals,
            span: request.span,
        };
        pair.cell(self.manifest, device)
    }
}

/// Each workload's idle cell comes first.
fn requests<'a>(
    manifest: &'a Manifest,
    sweep: &'a Sweep,
    names_confinement: bool,
) -> impl Iterator<Item = Result<Request>> + 'a {
    Variant::all_of(sweep).flat_map(move |variant| {
        let (span, variant) = (variant.span(), variant.into_inner());
        let setting = variant.label(names_confinement).map(|mechanism| Setting {
            backend: manifest.backend,
            device: sweep.device.clone(),
            partitions: variant.partitions,
            mechanism,
        });
        let interferers = if variant.partitions > 1 {
            &sweep.interferers[..]
        } else {
            &[]
        };
        let pairs = sweep.workloads.iter().flat_map(move |workload| {
            let interferers = once(Label::idle()).chain(interferers.iter().cloned());
            interferers.map(move |interferer| (workload.clone(), interferer))
        });
        pairs.map(move |(workload, interferer)| {
            let too_long = || {
                let cause = "with so many `shares`, this mechanism's name is too long for tables";
                manifest.source.error(span.clone(), cause)
            };
            Ok(Request {
                id: CellId {
                    setting: setting.clone().ok_or_else(too_long)?,
                    workload,
                    interferer,
                },
                variant: variant.clone(),
                arrivals: Pattern::BackToBack,
                span: span.clone(),
            })
        })
    })
}

/// Each label's place in the order of first appearance.
fn ranks<'a>(labels: impl Iterator<Item = &'a Label>) -> HashMap<Label, usize> {
    distinct(labels).into_iter().cloned().zip(0..).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{BUILT_IN, Overrides};
    use crate::microbenchmarks::Microbenchmarks;
    use fgpu_sim::Level;

    #[test]
    fn a_built_in_manifest_asks_for_a_card_only_if_the_simulator_refuses_it() {
        let simulated = Overrides {
            backend: Some(BackendKind::Sim),
            ..Overrides::default()
        };
        for &(name, text) in BUILT_IN {
            let manifest = Manifest::load(name, simulated, &crate::Registry::default()).unwrap();
            assert_eq!(manifest.name.as_str(), name);
            let devices = manifest
                .devices
                .iter()
                .map(|spec| spec.open(None, manifest.cuda, Level::Engine).unwrap());
            let devices: Vec<Device> = devices.collect();
            let cells = Sweeps::new(&manifest).unwrap().cells(&devices);
            let needs_a_card = text.contains("backend = \"cuda\"");
            let refusal = cells
                .err()
                .or(Microbenchmarks::new(&manifest, &devices).err());
            assert_eq!(refusal.is_some(), needs_a_card, "{name}: {refusal:?}");
        }
    }
}
