//! `fgpu run`: one manifest in, tables and figures out.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use fgpu_analysis::Tables;
use fgpu_core::{BackendKind, Confinement};

use super::figures::present;
use crate::cells::Agenda;
use crate::device::Detail;
use crate::error::{Error, Result};
use crate::manifest::{Manifest, Overrides};
use crate::microbenchmarks::{ColorMatrix, Prepared, prepare};
use crate::progress::{Progress, note};
use crate::runner::{Control, Runner};
use crate::scenarios::Bench;
use crate::store::{Build, Header, Record, ResultDir};
use crate::validated::unvalidated;
use crate::{Registry, interrupt};

#[derive(clap::Args)]
pub struct Args {
    /// A manifest's file, or a built-in one from `fgpu list`
    manifest: String,
    /// Where to run, in place of the manifest's choice
    #[arg(long, value_name = "sim|cuda")]
    backend: Option<BackendKind>,
    /// A device in place of the manifest's: a built-in profile, a profile's file or the card's name
    #[arg(long, value_name = "NAME|FILE")]
    device: Option<String>,
    /// The card for `--backend cuda`
    #[arg(long, value_name = "UUID|INDEX")]
    gpu: Option<String>,
    /// The folder for results; a rerun resumes there [default: results/NAME-BACKEND]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many cells to simulate at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Simulate all of the work, instead of a sample of repeated launches and steady phases
    #[arg(long)]
    exact: bool,
    /// Save a timeline of each simulated cell, which Perfetto opens; implies --exact
    #[arg(long)]
    timeline: bool,
}

pub fn run(args: &Args, registry: &Registry) -> Result<()> {
    let overrides = Overrides {
        backend: args.backend,
        device: args.device.as_deref(),
    };
    let manifest = Manifest::load(&args.manifest, overrides, registry)?;
    let agenda = Agenda::new(&manifest)?;
    let gpu = args.gpu.as_deref();
    let jobs = match (manifest.backend, args.jobs) {
        (BackendKind::Cuda, _) => 1,
        _ if gpu.is_some() => return Err(Error::input("--gpu needs `--backend cuda`")),
        (_, Some(jobs)) => jobs.into(),
        (_, None) => available_parallelism().map_or(1, NonZero::get),
    };
    let exact_by = (args.timeline.then_some("--timeline")).or(args.exact.then_some("--exact"));
    let detail = match exact_by {
        Some(option) if manifest.backend == BackendKind::Cuda => {
            return Err(Error::input(format!("{option} needs `--backend sim`")));
        }
        Some(_) => Detail::Exact,
        None => Detail::Sampled,
    };
    let dir = ResultDir::new(
        args.out
            .clone()
            .unwrap_or_else(|| default_out(&manifest, overrides)),
    )
    .with_timelines(args.timeline);
    dir.check_free_for(&Header::new(&manifest))?;

    let stop = interrupt::flag()?;
    let specs = || manifest.devices.iter();
    specs().try_for_each(|device| device.check_presence(gpu))?;
    let build = Build::current()?;
    let devices = specs()
        .map(|device| device.open(gpu, manifest.cuda, detail))
        .collect::<Result<Vec<_>>>()?;
    let record = Record {
        header: Header::new(&manifest),
        build: &build,
        manifest: &manifest,
        hardware: &devices,
        cell_files: Vec::new(),
    };
    let progress = Progress::new();
    let control = Control {
        jobs,
        stop: &stop,
        watcher: &progress,
    };
    let (header, tables) = execute(record, &agenda, &dir, control)?;
    // Clear the bar and free the card before drawing.
    drop((progress, devices));

    present(&dir, &header, &tables)?;
    note(format!("Results are in {}", dir.path().display()));
    match header.failed.len() {
        0 => Ok(()),
        failed => Err(Error::failed(format!(
            "{failed} of the cells failed; the same command tries them again"
        ))),
    }
}

/// Runs the cells that `dir` lacks, and saves the tables.
pub fn execute<'a>(
    mut record: Record<'a>,
    agenda: &Agenda<'a>,
    dir: &ResultDir,
    control: Control<'_>,
) -> Result<(Header, Tables)> {
    let mut cells = agenda.cells(record.hardware)?;
    let Prepared { matrices, probes } = prepare(record.manifest, record.hardware)?;
    cells.extend(matrices.iter().flat_map(ColorMatrix::cells).cloned());
    let bench = Bench::new(record.manifest, record.hardware)?;
    let store = dir.start(&record)?;
    let runner = Runner {
        rules: record.manifest.sampling,
        store: &store,
        control,
    };
    // Probes go first, while no tenant is resident.
    let probed = runner.run(&probes)?;
    record.note(&probed, &store);
    let co_run = runner.run(&cells)?;
    record.note(&co_run, &store);
    record.header.persistent_by_default = co_run.measured.iter().any(|(cell, result)| {
        result.granted.confinement == Some(Confinement::Persistent)
            && cell.plan.partitions()[0].confinement.is_none()
    });
    record.header.sampled = (co_run.measured.iter()).any(|(_, result)| result.granted.sampled);

    let measured = co_run.measured.into_iter();
    let measured = measured
        .map(|(cell, result)| (cell.id.clone(), result))
        .collect();
    let mut tables = Tables::derive(&agenda.listed(), &measured);
    record.header.unvalidated = unvalidated(&tables.cells, record.hardware);
    for matrix in &matrices {
        tables
            .microbenchmarks
            .color_matrix
            .extend(matrix.table(&measured));
    }
    for (cell, timings) in &probed.measured {
        cell.add_rows(timings, &mut tables.microbenchmarks);
    }
    tables.scenarios = bench.run(&runner, &mut record)?;
    dir.finish(&mut record, &tables)?;
    Ok((record.header, tables))
}

fn default_out(manifest: &Manifest, overrides: Overrides<'_>) -> PathBuf {
    let Manifest {
        name,
        backend,
        devices,
        ..
    } = manifest;
    Path::new("results").join(match overrides.device.and(devices.first()) {
        Some(device) => format!("{name}-{backend}-{}", device.name()),
        None => format!("{name}-{backend}"),
    })
}
