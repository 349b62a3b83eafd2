//! `fgpu figures`: the table and the figures of a run, from its record and CSV tables alone.

use std::path::PathBuf;

use fgpu_analysis::{Overview, Setting, Tables};

use super::print;
use crate::error::{Error, Result};
use crate::progress::note;
use crate::store::{Failure, Header, ResultDir};

#[derive(clap::Args)]
pub struct Args {
    /// A folder with run.json, cells.csv and variation.csv
    dir: PathBuf,
}

pub fn figures(args: &Args) -> Result<()> {
    let dir = ResultDir::new(&args.dir);
    present(&dir, &dir.finished_header()?, &dir.tables()?)
}

/// Prints the overview and draws the figures.
pub fn present(dir: &ResultDir, header: &Header, tables: &Tables) -> Result<()> {
    print(format_args!("{header}\n"))?;
    if header.sampled {
        print("sampled: runtimes are estimated from part of the work; `--exact` simulates all\n")?;
    }
    print(format_args!("\n{}", Overview(tables)))?;
    if header.persistent_by_default {
        print(
            "\nnote: persistent blocks kept kernels on their SMs, as is the default for this device \
             and driver\n",
        )?;
    }
    warn_of_unvalidated(&header.unvalidated)?;
    if !header.failed.is_empty() {
        print("\nwarning: the table lacks each workload that depends on these failed cells\n")?;
    }
    for Failure { cell, cause } in &header.failed {
        print(format_args!("  {cell}: {cause}\n"))?;
    }
    for chart in fgpu_figures::charts(tables) {
        let figure = chart.draw(header.failed.len()).map_err(Error::failed)?;
        let [svg, png] = dir.write_figure(&chart.name(), &figure)?;
        note(format!("Drew {} and {}", svg.display(), png.display()));
    }
    Ok(())
}

fn warn_of_unvalidated(settings: &[Setting]) -> Result<()> {
    if !settings.is_empty() {
        print(
            "\nwarning: the simulator was never validated in these settings, so its error is \
             unknown; see docs/accuracy.md\n",
        )?;
    }
    for alike in settings.chunk_by(|a, b| (&a.device, a.partitions) == (&b.device, b.partitions)) {
        let mechanisms = Vec::from_iter(alike.iter().map(|it| it.mechanism.as_str())).join(", ");
        let (device, partitions) = (&alike[0].device, alike[0].partitions);
        print(format_args!("  {device}/{partitions}: {mechanisms}\n"))?;
    }
    Ok(())
}
