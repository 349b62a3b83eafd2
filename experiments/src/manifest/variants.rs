//! Puts the variants that axes make in place of the workloads, policies and devices that they vary.

use std::collections::BTreeMap;
use std::iter::once;

use fgpu_analysis::Label;
use fgpu_core::Profile;
use toml::{Spanned, Value};

use super::Entries;
use super::axes::{Axis, Point, Target};
use super::context::Context;
use super::workloads::same;
use crate::device::DeviceSpec;
use crate::error::Result;
use crate::source::Source;

/// `run.json` has the whole profile of each.
const MAX_DEVICES: usize = 1000;
const MAX_SCENARIOS: usize = 10_000;

/// The variants of each name that has any.
#[derive(Default)]
struct Variants(BTreeMap<Label, Vec<Label>>);

impl Variants {
    fn of<'a>(&'a self, name: &'a Label) -> &'a [Label] {
        self.0
            .get(name)
            .map_or(std::slice::from_ref(name), Vec::as_slice)
    }

    fn expand(&self, names: &mut Vec<Label>) {
        *names = names
            .iter()
            .flat_map(|name| self.of(name))
            .cloned()
            .collect();
    }

    /// A copy of each entry for each variant of its device.
    fn spread<T: Clone>(&self, entries: &mut Vec<T>, device: fn(&mut T) -> &mut Label) {
        for mut entry in std::mem::take(entries) {
            for variant in self.of(&device(&mut entry).clone()) {
                device(&mut entry).clone_from(variant);
                entries.push(entry.clone());
            }
        }
    }
}

impl Entries {
    pub(super) fn vary(
        &mut self,
        axes: &[Axis],
        devices: &mut Vec<DeviceSpec>,
        context: &mut Context<'_>,
    ) -> Result<()> {
        let source = context.source;
        let (mut workloads, mut policies) = (Variants::default(), Variants::default());
        let points = |name: &Label, kind| {
            Point::all_of(
                source,
                axes.iter().filter(|it| varies(&it.target, kind, name)),
            )
        };
        let unused = |name: &Spanned<String>| {
            let cause =
                format!("nothing in this manifest runs `{name}`, so its axis would do nothing");
            Err(source.error(name.span(), cause))
        };
        for axis in axes {
            match &axis.target {
                Target::Workload(name)
                    if !workloads
                        .0
                        .keys()
                        .any(|it| same(it.as_str(), name.get_ref())) =>
                {
                    let label = context.workloads.find(name)?;
                    if self.in_color_matrices().any(|it| *it == label) {
                        let cause = format!(
                            "`color-matrix` has one table for a device, so `{label}` cannot vary"
                        );
                        return Err(source.error(name.span(), cause));
                    }
                    if self.workloads().all(|it| *it != label) {
                        return unused(name);
                    }
                    let variants =
                        context
                            .workloads
                            .vary(&label, name, &points(&label, Target::Workload)?)?;
                    workloads.0.insert(label, variants);
                }
                Target::Policy(name)
                    if !policies
                        .0
                        .keys()
                        .any(|it| same(it.as_str(), name.get_ref())) =>
                {
                    let label = context.policies.find(name)?;
                    if self.policies().all(|it| *it != label) {
                        return unused(name);
                    }
                    let variants =
                        context
                            .policies
                            .vary(&label, name, &points(&label, Target::Policy)?)?;
                    policies.0.insert(label, variants);
                }
                _ => {}
            }
        }
        for sweep in &mut self.sweeps {
            workloads.expand(&mut sweep.workloads);
            workloads.expand(&mut sweep.interferers);
        }
        (self.scenarios.iter_mut()).for_each(|it| policies.expand(&mut it.policies));
        (self.task_sets.iter_mut()).for_each(|it| policies.expand(&mut it.policies));
        vary_users(source, axes, &mut self.scenarios, |it| {
            let own = it.tenants.iter_mut().map(|tenant| &mut tenant.workload);
            once(&mut it.name)
                .chain(own)
                .chain(&mut it.worst_neighbors)
                .collect()
        })?;
        vary_users(source, axes, &mut self.task_sets, |it| {
            once(&mut it.name)
                .chain(&mut it.workloads)
                .chain(&mut it.worst_neighbors)
                .collect()
        })?;

        let devices = vary_devices(source, axes, devices)?;
        let per_device = self.scenarios.len() + self.task_sets.len() + self.sweeps.len();
        if devices
            .0
            .values()
            .any(|variants| variants.len() * per_device > MAX_SCENARIOS)
        {
            let cause = format!(
                "the axes make over {MAX_SCENARIOS} sweeps and scenarios; split the manifest"
            );
            return Err(source.error(None, cause));
        }
        devices.spread(&mut self.sweeps, |it| &mut it.device);
        devices.spread(&mut self.microbenchmarks, |it| &mut it.device);
        devices.spread(&mut self.scenarios, |it| &mut it.device);
        devices.spread(&mut self.task_sets, |it| &mut it.device);
        Ok(())
    }
}

/// Whether `target` is the workload or the policy `name`, as `kind` says.
fn varies(target: &Target, kind: fn(Spanned<String>) -> Target, name: &Label) -> bool {
    match target {
        Target::Workload(given) | Target::Policy(given) => {
            *target == kind(given.clone()) && same(given.get_ref(), name.as_str())
        }
        Target::Profile => false,
    }
}

/// A scenario runs its workloads together, so it gets a copy for each combination of their
/// variants. `names` gives its own name, and then each mention of a workload.
fn vary_users<T: Clone>(
    source: &Source,
    axes: &[Axis],
    users: &mut Vec<T>,
    names: fn(&mut T) -> Vec<&mut Label>,
) -> Result<()> {
    for mut user in std::mem::take(users) {
        let used = names(&mut user).split_off(1);
        let is_used = |axis: &&Axis| {
            used.iter()
                .any(|it| varies(&axis.target, Target::Workload, it))
        };
        for point in Point::all_of(source, axes.iter().filter(is_used))? {
            let mut names = names(users.push_mut(user.clone()));
            *names[0] = point.name_of_user(source, names[0])?;
            for workload in &mut names[1..] {
                let own = point.part(|target| varies(target, Target::Workload, workload));
                **workload = own.name(source, workload)?;
            }
        }
    }
    Ok(())
}

fn vary_devices(source: &Source, axes: &[Axis], devices: &mut Vec<DeviceSpec>) -> Result<Variants> {
    let axes = axes.iter().filter(|axis| axis.target == Target::Profile);
    let mut variants = Variants::default();
    let Some(first) = axes.clone().next() else {
        return Ok(variants);
    };
    let points = Point::all_of(source, axes)?;
    if points.len() * devices.len() > MAX_DEVICES {
        let cause = format!("the axes make over {MAX_DEVICES} devices; split the manifest");
        return Err(source.error(first.key.span(), cause));
    }
    for device in std::mem::take(devices) {
        let DeviceSpec::Simulated(base, profile) = device else {
            let cause = "a card has no profile to change; this needs `--backend sim`";
            return Err(source.error(first.key.span(), cause));
        };
        for point in &points {
            let (profile, name) = (
                changed(source, &profile, point)?,
                point.name(source, &base)?,
            );
            devices.push(DeviceSpec::Simulated(name.clone(), Box::new(profile)));
            variants.0.entry(base.clone()).or_default().push(name);
        }
    }
    Ok(variants)
}

/// `profile` with the values of `point`, checked as a file would be.
fn changed(source: &Source, profile: &Profile, point: &Point<'_>) -> Result<Profile> {
    let refuse = |cause: &str| {
        let cause = format!(
            "{} with {point}: {}",
            profile.name,
            crate::source::in_users_words(cause)
        );
        source.error(point.span(), cause)
    };
    let mut root = Value::try_from(profile).map_err(|it| refuse(&it.to_string()))?;
    for (axis, setting) in &point.0 {
        let place = axis
            .key
            .get_ref()
            .split('.')
            .try_fold(&mut root, |table, key| {
                let entry = table.as_table_mut()?.entry(key);
                Some(entry.or_insert_with(|| toml::Table::new().into()))
            });
        let no_table = || source.error(axis.key.span(), format!("a profile has no `{}`", axis.key));
        *place.ok_or_else(no_table)? = setting.value.get_ref().clone();
    }
    let text = toml::to_string(&root).map_err(|it| refuse(&it.to_string()))?;
    Profile::parse(&text).map_err(|error| refuse(&error.message))
}
