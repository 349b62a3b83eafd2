//! The command line.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::Registry;
use crate::commands::{
    compare, doctor, figures, fit, list, plan, print, probe, ptx, record, run, serve, status,
    submit, tune,
};
use crate::error::{Error, Result};
use crate::manifest::schema;
use crate::store::ResultDir;

/// Splits one NVIDIA GPU into partitions that do not slow each other down.
#[derive(Parser)]
#[command(
    name = "fgpu",
    version,
    after_help = "Start with `fgpu run quickstart`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an experiment on the simulator or on a GPU
    Run(run::Args),
    /// Run an experiment as a Slurm job array, and a job that merges its cells
    Submit(submit::Args),
    /// Show the partitions and predicted times that policies choose for a scenario
    Plan(plan::Args),
    /// Find the plan that keeps a scenario's SLOs, and the most load at which it does; needs no GPU
    Tune(tune::Args),
    /// Print a finished run's tables, and redraw its figures and its report, or a tuning's figures
    Figures(figures::Args),
    /// Say whether one run is better than another, and give its error against that or the paper
    Compare(compare::Args),
    /// Fit a profile to a run of `calibration`, or to the paper
    Fit(fit::Args),
    /// Find a GPU's sides, GPCs and colors by timing, and write its profile
    Probe(probe::Args),
    /// Record the accesses of kernels on a GPU, for the simulator to replay
    Record(record::Args),
    /// Print a workload's PTX as a mechanism rewrites it; this needs no GPU
    Ptx(ptx::Args),
    /// Lease a GPU's partitions to other programs
    Serve(serve::Args),
    /// Show who holds which of a server's partitions
    Status(status::Args),
    /// List the built-in manifests, devices, mechanisms, policies and workloads, or show one device
    List(list::Args),
    /// For `fgpu.load` in Python
    #[command(hide = true)]
    ExportTables { dir: PathBuf },
    /// Print the JSON Schema of manifests, for an editor
    Schema,
    /// Print the script that completes fgpu's commands and options in a shell
    Completions { shell: Shell },
    /// Check that this machine can run `--backend cuda`
    Doctor {
        /// The card to check
        #[arg(long, value_name = "UUID|INDEX")]
        gpu: Option<String>,
        /// Also run tenants on the card, and check their confinement, colors and outputs
        #[arg(long)]
        self_test: bool,
    },
}

/// Runs the `fgpu` command with `registry`. Call it first: tenants are this executable, restarted.
///
/// The exit status is 0 when done, 2 for bad input and 1 for anything else.
pub fn main(registry: &Registry) -> ExitCode {
    let workloads = &registry.workloads;
    if let Some(status) = fgpu_cuda::serve_if_child(workloads) {
        return status;
    }
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(&args, registry),
        Command::Submit(args) => submit::submit(&args, registry),
        Command::Plan(args) => plan::plan(&args, registry),
        Command::Tune(args) => tune::tune(&args, registry),
        Command::Figures(args) => figures::figures(&args, registry),
        Command::Fit(args) => fit::fit(&args, registry),
        Command::Compare(args) => compare::compare(&args, workloads),
        Command::Probe(args) => probe::probe(&args, workloads),
        Command::Record(args) => record::record(&args, registry),
        Command::Ptx(args) => ptx::ptx(&args, registry),
        Command::Serve(args) => serve::serve(&args, registry),
        Command::Status(args) => status::status(&args),
        Command::List(args) => list::list(&args, registry),
        Command::ExportTables { dir } => export_tables(dir),
        Command::Schema => print(format_args!("{:#}\n", schema(registry))),
        Command::Completions { shell } => print(completions(shell)),
        Command::Doctor { gpu, self_test } => {
            doctor::doctor(gpu.as_deref(), self_test.then_some(workloads))
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error gone, only the status can tell.
            let _ = writeln!(io::stderr(), "error: {error}");
            error.status()
        }
    }
}

fn export_tables(dir: PathBuf) -> Result<()> {
    print(serde_json::to_string(&ResultDir::new(dir).export()?).map_err(Error::failed)?)
}

fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fgpu", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
