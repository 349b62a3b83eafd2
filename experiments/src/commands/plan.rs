//! `fgpu plan`: what policies choose for a scenario, without running it.

use std::path::PathBuf;

use fgpu_analysis::blocks::Block;
use fgpu_analysis::{Column, Label, aligned, distinct};
use fgpu_core::{Layout, Mechanism, Nanos, Partition, Placement, Plan, Predictor, find_name};

use super::experiment::ManifestArgs;
use super::print;
use crate::cell::{Cell, Planner};
use crate::error::{Error, Result};
use crate::manifest::{Manifest, Scenario};
use crate::measure::{Executor, PolicyHost};
use crate::note::note;
use crate::store::{Build, Header, ResultDir};
use crate::validated::hypothetical_colors;
use crate::{Registry, interrupt, scenarios, tune};
use fgpu_sim::Level;

const COLUMNS: [Column; 9] = [
    ("", "", false),
    ("", "tenant", false),
    ("", "SMs", true),
    ("", "colors", true),
    ("", "memory", true),
    ("alone", "us", true),
    ("beside worst", "us", true),
    ("deadline", "us", true),
    ("would", "miss", true),
];

const LEGEND: &str = "\
beside worst  a job's 99th percentile while the rest of the GPU runs the worst neighbors, or
              beside the tenants that share its SMs or colors if that is longer; no bound
would miss    the share of the tenant's jobs that would be late in the long run if each took that
              long, with queueing and with any neighbors stopping for urgent jobs
";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: ManifestArgs,
    /// Only this of the manifest's scenarios
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    /// Only this of each scenario's policies
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// The folder for results, in which predictions are saved and reused [default: as for `run`]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn plan(args: &Args, registry: &Registry) -> Result<()> {
    let manifest = args.source.load(registry)?;
    let chosen = choose(args, &manifest)?;
    let stop = interrupt::flag_for(manifest.backend, || Error::failed("interrupted"))?;
    let devices = args.source.open(&manifest, Level::Flow)?;
    scenarios::check_workloads(&manifest)?;
    let out = (args.out.clone())
        .unwrap_or_else(|| args.source.default_out(&manifest, manifest.backend.name()));
    let store = match ResultDir::new(out).lend_cells(&Header::new(&manifest), &Build::current()?) {
        Ok(store) => Some(store),
        // A plan needs no folder, unless it was given one.
        Err(cause) if args.out.is_none() => {
            note(format!("warning: predictions will not be saved: {cause}"));
            None
        }
        Err(cause) => return Err(cause),
    };
    let executor = Executor::new(store.as_ref(), &stop);
    let (mut refusals, mut invented) = (0, Vec::new());
    for &(scenario, policy) in &chosen {
        let cell = scenarios::cell(&manifest, &devices, scenario, policy)?;
        refusals += usize::from(!show(&executor, &cell, scenario, policy)?);
        invented.extend(
            cell.has_hypothetical_colors()
                .then(|| cell.device.name.base()),
        );
    }
    if refusals < chosen.len() {
        print(LEGEND)?;
    }
    if let Some(notice) = hypothetical_colors(&distinct(invented)) {
        print(format_args!("\n{}", Block::Notice(notice)))?;
    }
    match refusals {
        0 => Ok(()),
        _ => Err(Error::failed(format!(
            "{refusals} of {} policies had no plan",
            chosen.len()
        ))),
    }
}

fn choose<'a>(args: &Args, manifest: &'a Manifest) -> Result<Vec<(&'a Scenario, &'a Label)>> {
    let mut chosen = Vec::from_iter(scenarios::trials(manifest));
    if chosen.is_empty() {
        return Err(manifest
            .source
            .error(None, "it has no [[scenario]], so there is nothing to plan"));
    }
    // The name in the manifest stands for all its variants.
    let find = |what, given: &str, names: Vec<&Label>| {
        let names = distinct(names.iter().flat_map(|&name| [name.base(), name.clone()]));
        let found = find_name(what, given, names.iter().map(|name| (name.as_str(), name)));
        found.cloned().map_err(Error::input)
    };
    let is_meant = |name: &Label, found: &Label| name == found || name.base() == *found;
    if let Some(given) = &args.scenario {
        let found = find(
            "scenario",
            given,
            chosen.iter().map(|it| &it.0.name).collect(),
        )?;
        chosen.retain(|(scenario, _)| is_meant(&scenario.name, &found));
    }
    if let Some(given) = &args.policy {
        let found = find("policy", given, chosen.iter().map(|it| it.1).collect())?;
        chosen.retain(|(_, policy)| is_meant(policy, &found));
    }
    Ok(chosen)
}

/// Prints one policy's plan or its reason, and says whether it had a plan.
fn show(
    executor: &Executor<'_>,
    cell: &Cell<'_>,
    scenario: &Scenario,
    policy: &Label,
) -> Result<bool> {
    let co_run = cell.co_run().expect("a scenario is a co-run");
    let Planner::Policy(spec, predictions) = co_run.planner else {
        unreachable!("a scenario has a policy");
    };
    let mut host = PolicyHost::new(executor, cell, co_run, spec, predictions)?;
    let (name, device, mechanism) = (&scenario.name, &scenario.device, co_run.mechanism);
    let origin = fgpu_figures::origin(scenario.predictions);
    print(format_args!(
        "{policy} for {name} on {device}, under {} (times are {origin})\n\n",
        mechanism.with_caveat()
    ))?;
    let plan = match host.first_plan(&co_run.jobs(cell)?)? {
        Ok(plan) => plan,
        Err(reason) => return print(format_args!("No plan: {reason}\n\n")).map(|()| false),
    };
    if mechanism.confines_sms() {
        print(format_args!(
            "{}\n",
            chip_map(&cell.device.layout, &plan, mechanism)
        ))?;
    }
    // The arrivals that the policy was told may be too few to show a tail.
    let loads = tune::loads(scenario, cell.seed);
    let lines =
        (loads.iter().enumerate()).map(|(tenant, load)| line(&host, &plan, tenant, load.as_ref()));
    print(format_args!(
        "{}\n",
        aligned(&COLUMNS, lines.collect::<Result<_>>()?)
    ))?;
    Ok(true)
}

fn line(
    host: &PolicyHost<'_>,
    plan: &Plan,
    tenant: usize,
    load: Option<&tune::Load>,
) -> Result<[String; COLUMNS.len()]> {
    let (demand, predictor) = (&host.demands[tenant], &host.predictor);
    let (layout, mechanism) = (predictor.layout(), predictor.mechanism());
    let partition = &plan.partitions()[tenant];
    let alone = predictor.runtime(tenant, Placement::Alone(partition))?.mean;
    let mut worst = None;
    if demand.deadline.is_some() {
        let shared = shares(plan, tenant, mechanism).then_some(Placement::Among(plan));
        for placement in shared
            .into_iter()
            .chain([Placement::BesideWorst(partition)])
        {
            worst = worst.max(Some(predictor.runtime(tenant, placement)?.p99));
        }
    }
    let missed = worst
        .map(|it| tune::missed(host, plan, tenant, load, it))
        .transpose()?;
    let micros =
        |time: Option<Nanos>| time.map_or("-".into(), |it| format!("{:.0}", it.as_micros()));
    let sms = match mechanism.limits_sms() {
        true => partition.sms.len(),
        false => layout.sm_count(),
    };
    Ok([
        letter(tenant).to_string(),
        demand.name.clone(),
        sms.to_string(),
        partition.colors.len().to_string(),
        partition.memory_limit.to_string(),
        micros(Some(alone)),
        micros(worst),
        micros(demand.deadline),
        missed.map_or("-".into(), |it| format!("{:.1}%", 100.0 * it)),
    ])
}

/// Whether another tenant is given some of its SMs or colors, where the worst neighbors are not.
fn shares(plan: &Plan, tenant: usize, mechanism: Mechanism) -> bool {
    let own = &plan.partitions()[tenant];
    let overlaps = |other: &&Partition| {
        !own.sms.intersection(&other.sms).is_empty()
            || (mechanism.colors_memory() && !own.colors.intersection(&other.colors).is_empty())
    };
    plan.partitions().iter().filter(overlaps).count() > 1
}

fn letter(tenant: usize) -> char {
    ('A'..).nth(tenant).unwrap_or('?')
}

/// Each GPC with a letter for each SM's owner, and each side's colors with their owners.
fn chip_map(layout: &Layout, plan: &Plan, mechanism: Mechanism) -> String {
    let owners = |owns: &dyn Fn(&Partition) -> bool| {
        let partitions = plan.partitions().iter().enumerate();
        let letters = String::from_iter(partitions.filter(|it| owns(it.1)).map(|it| letter(it.0)));
        if letters.is_empty() {
            ".".to_owned()
        } else {
            letters
        }
    };
    let (mut map, gpcs) = (String::new(), layout.gpcs());
    for side in 0..layout.side_count() {
        map += &format!("side {side}\n");
        for gpc in gpcs.iter().filter(|gpc| layout.sm_sides[gpc[0]] == side) {
            let letters = gpc.iter().map(|&sm| owners(&|it| it.sms.contains(sm)));
            let letters =
                Vec::from_iter(letters).join(if mechanism.keeps_sms_apart() { "" } else { " " });
            let sms = format!("{}-{}", gpc[0], gpc[gpc.len() - 1]);
            map += &format!("  SMs {sms:>7}  {letters}\n");
        }
        if mechanism.colors_memory() {
            let color = |color| format!("{color}:{}", owners(&|it| it.colors.contains(color)));
            let colors = Vec::from_iter(layout.colors_of(side).iter().map(color));
            map += &format!("  colors       {}\n", colors.join(" "));
        }
    }
    map
}
