//! `fgpu tune`: which plan keeps a scenario's SLOs, and up to which load.

use std::path::{Path, PathBuf};

use fgpu_analysis::blocks::Block;
use fgpu_analysis::{CapacityRow, Label, distinct};
use fgpu_core::{BackendKind, Mechanism, Nanos, Profile};
use fgpu_sim::Level;

use super::experiment::{ManifestArgs, for_shell};
use super::print;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::manifest::Restatement;
use crate::measure::Executor;
use crate::note::note;
use crate::store::{TuningDir, TuningRecord};
use crate::tune::{Tuner, has_slo};
use crate::validated::hypothetical_colors;
use crate::{Registry, interrupt, scenarios};

const LEGEND: &str = "\
SLO        at the scenario's load; `unsure` if it is met, but not with runtimes longer by the simulator's error
tail       the response time at the SLO's percentile
most load  the most latency-critical jobs a second at which that plan keeps the SLO, with runtimes that much longer
";
/// The one card against which the simulator's error beside a neighbor was measured.
const MEASURED_CARD: &str = "h100";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: ManifestArgs,
    /// The folder for its tables, figures and manifest [default: results/NAME-tune]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn tune(args: &Args, registry: &Registry) -> Result<()> {
    let manifest = args.source.load_for_simulator(registry)?;
    let (tuned, others): (Vec<_>, Vec<_>) = manifest
        .entries
        .scenarios
        .iter()
        .partition(|it| has_slo(it));
    if tuned.is_empty() {
        let cause = "there is no SLO to tune for; that takes a [[scenario.tenant]] with a `deadline`, \
                     and with a `rate`, a `period`, a `mean_gap`, or `arrivals` at two different times";
        return Err(manifest.source.error(None, cause));
    }
    scenarios::check_workloads(&manifest)?;
    let out = (args.out.clone()).unwrap_or_else(|| args.source.default_out(&manifest, "tune"));
    let dir = TuningDir::claim(out, Path::new(&args.source.manifest))?;
    manifest.input_summaries().into_iter().for_each(note);
    for scenario in others {
        note(format!(
            "`{}` has no SLO with a load, and is left out",
            scenario.name
        ));
    }

    let stop = interrupt::flag_for(BackendKind::Sim, || Error::failed("interrupted"))?;
    let devices = args.source.open(&manifest, Level::Flow)?;
    let tuner = Tuner {
        manifest: &manifest,
        devices: &devices,
        executor: &Executor::new(None, &stop),
    };
    let (mut capacities, mut loads, mut winners) = (Vec::new(), Vec::new(), Vec::new());
    for scenario in &tuned {
        if (scenario.tenants.iter()).any(|it| it.join > Nanos(0) || it.leave.is_some()) {
            note(format!(
                "`{}` is tuned as if all its tenants were there at once",
                scenario.name
            ));
        }
        let tuning = tuner.tune(scenario)?;
        let (name, device, rows) = (&scenario.name, &scenario.device, &tuning.capacities);
        let (table, advice) = (CapacityRow::table(rows), CapacityRow::advice(rows));
        print(format_args!(
            "{name} (simulated, {device})\n\n{table}\n{advice}\n\n"
        ))?;
        winners.extend(tuning.winner.map(|it| (name.base(), it.table())));
        capacities.extend(tuning.capacities);
        loads.extend(tuning.loads);
    }
    print(LEGEND)?;
    let invented = devices
        .iter()
        .filter(|it| it.invents_colors_for(Mechanism::SmColor));
    let record = TuningRecord {
        figures: manifest.figures.clone(),
        hypothetical_colors: distinct(invented.map(|it| it.name.base())),
    };
    warn_of(&devices, &record.hypothetical_colors)?;

    dir.save(&capacities, &loads, &record)?;
    let restatement = Restatement {
        manifest: &manifest,
        given: &args.source.manifest,
        device: args.source.device.as_deref(),
        folder: dir.path(),
    };
    let text = (!winners.is_empty())
        .then(|| restatement.with_policies(&winners))
        .transpose()?;
    dir.save_manifest(text.as_deref())?;
    note(format!(
        "The tables and figures are in {}",
        dir.path().display()
    ));
    if text.is_some() {
        let path = for_shell(&[dir.manifest().display().to_string()])?;
        note(format!(
            "Check the plan on a card with: fgpu run {path} --backend cuda"
        ));
    }
    match tuned.len() - winners.len() {
        0 => Ok(()),
        lacking => Err(Error::failed(format!(
            "{lacking} of {} scenarios had no plan",
            tuned.len()
        ))),
    }
}

/// Says where the known error may not hold.
fn warn_of(devices: &[Device], invented: &[Label]) -> Result<()> {
    let measured = Profile::built_in(MEASURED_CARD).ok();
    if devices.iter().any(|it| it.profile != measured) {
        print(format_args!(
            "\nwarning: the simulator's error is that against the {MEASURED_CARD}, and may be larger on this device\n"
        ))?;
    }
    let notice = hypothetical_colors(invented);
    notice.map_or(Ok(()), |it| print(format_args!("\n{}", Block::Notice(it))))
}
