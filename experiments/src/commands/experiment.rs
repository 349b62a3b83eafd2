//! The arguments that say what to run, which several commands share.

use std::path::{Path, PathBuf};

use clap::ValueHint;
use fgpu_core::BackendKind;

use crate::Registry;
use crate::device::{Device, DeviceSpec};
use crate::error::{Error, Result};
use crate::manifest::{Assignment, Manifest, Overrides};
use crate::note::note;
use crate::store::{Build, CellStore, Header, Record, ResultDir, redact};
use fgpu_sim::Level;

/// A manifest, and the command line's changes to it.
#[derive(clap::Args)]
pub struct ManifestArgs {
    /// A manifest's file, or a built-in one from `fgpu list`
    #[arg(value_hint = ValueHint::FilePath)]
    pub manifest: String,
    /// Where to run, in place of the manifest's choice
    #[arg(long, value_name = "sim|cuda")]
    backend: Option<BackendKind>,
    /// A device in place of the manifest's: a built-in profile, a profile's file or the card's name
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath)]
    pub device: Option<String>,
    /// The card for `--backend cuda`
    #[arg(long, value_name = "UUID|INDEX")]
    gpu: Option<String>,
    /// Set a key of the manifest or the profile, as in workload.va.elements=4096
    #[arg(long = "set", value_name = "KEY=VALUE")]
    sets: Vec<Assignment>,
    /// Give a key of the manifest or the profile several values, as in profile.l2.ways=8,16
    #[arg(long = "axis", value_name = "KEY=V1,V2")]
    axes: Vec<Assignment>,
}

impl ManifestArgs {
    pub fn load(&self, registry: &Registry) -> Result<Manifest> {
        self.load_for(self.backend, registry)
    }

    /// For a command that only simulates, whichever backend the manifest names.
    pub fn load_for_simulator(&self, registry: &Registry) -> Result<Manifest> {
        if self.backend == Some(BackendKind::Cuda) || self.gpu.is_some() {
            return Err(Error::input(
                "this command only simulates; it writes a manifest for `fgpu run --backend cuda`",
            ));
        }
        self.load_for(Some(BackendKind::Sim), registry)
    }

    fn load_for(&self, backend: Option<BackendKind>, registry: &Registry) -> Result<Manifest> {
        let overrides = Overrides {
            backend,
            device: self.device.as_deref(),
            sets: &self.sets,
            axes: &self.axes,
        };
        let manifest = Manifest::load(&self.manifest, overrides, registry)?;
        if self.gpu.is_some() && manifest.backend != BackendKind::Cuda {
            return Err(Error::input("--gpu needs `--backend cuda`"));
        }
        Ok(manifest)
    }

    /// The manifest's devices. A card is probed.
    pub fn open(&self, manifest: &Manifest, level: Level) -> Result<Vec<Device>> {
        let (gpu, specs) = (self.gpu.as_deref(), manifest.devices.iter());
        specs.clone().try_for_each(|it| it.check_presence(gpu))?;
        let mut devices: Vec<Device> = Vec::new();
        for spec in specs {
            devices.push(match (spec, devices.first()) {
                // The variants of a card take turns on one backend.
                (DeviceSpec::Card(name, _), Some(card)) => card.variant(name),
                _ => spec.open(gpu, manifest.cuda, level)?,
            });
        }
        Ok(devices)
    }

    /// Where its results go without `--out`. Their `kind` is their backend, or their command.
    pub fn default_out(&self, manifest: &Manifest, kind: &str) -> PathBuf {
        let Manifest { name, devices, .. } = manifest;
        Path::new("results").join(match self.device.as_ref().and(devices.first()) {
            Some(device) => format!("{name}-{kind}-{}", device.name().base()),
            None => format!("{name}-{kind}"),
        })
    }
}

/// All that decides a run's results and where they go.
#[derive(clap::Args)]
pub struct ExperimentArgs {
    #[command(flatten)]
    source: ManifestArgs,
    /// The folder for results; a rerun resumes there [default: results/NAME-BACKEND]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Follow every memory request, instead of solving the flow model
    #[arg(long)]
    exact: bool,
    /// Save a timeline of each simulated cell, which Perfetto opens; implies --exact
    #[arg(long)]
    timeline: bool,
}

impl ExperimentArgs {
    /// The arguments of `fgpu run` that give the same results, in any folder and on any card.
    fn words(&self) -> Vec<String> {
        let ManifestArgs {
            manifest,
            backend,
            device,
            sets,
            axes,
            ..
        } = &self.source;
        let mut words = vec![as_operand(manifest)];
        let mut add = |option: &str, value: String| words.extend([option.into(), value]);
        backend
            .iter()
            .for_each(|it| add("--backend", it.to_string()));
        device.iter().for_each(|it| add("--device", as_operand(it)));
        sets.iter().for_each(|it| add("--set", it.text.clone()));
        axes.iter().for_each(|it| add("--axis", it.text.clone()));
        words.extend(self.exact.then(|| "--exact".into()));
        words.extend(self.timeline.then(|| "--timeline".into()));
        words
    }
}

/// A manifest that has been checked, and a folder that is free for it.
pub struct Experiment<'a> {
    args: &'a ExperimentArgs,
    pub manifest: Manifest,
    pub dir: ResultDir,
    header: Header,
    level: Level,
    build: Build,
}

impl<'a> Experiment<'a> {
    pub fn new(args: &'a ExperimentArgs, registry: &Registry) -> Result<Self> {
        let manifest = args.source.load(registry)?;
        let exact_by = (args.timeline.then_some("--timeline")).or(args.exact.then_some("--exact"));
        let level = match exact_by {
            Some(option) if manifest.backend == BackendKind::Cuda => {
                return Err(Error::input(format!("{option} needs `--backend sim`")));
            }
            Some(_) => Level::Engine,
            None => Level::Flow,
        };
        let out = args
            .out
            .clone()
            .unwrap_or_else(|| args.source.default_out(&manifest, manifest.backend.name()));
        let dir = ResultDir::new(out).with_timelines(args.timeline);
        let mut header = Header::new(&manifest);
        let words = Vec::from_iter(args.words().iter().map(|word| redact::argument(word)));
        header.command = Some(format!("fgpu run {}", for_shell(&words)?));
        dir.check_free_for(&header)?;
        manifest.input_summaries().into_iter().for_each(note);
        Ok(Self {
            args,
            manifest,
            dir,
            header,
            level,
            build: Build::current()?,
        })
    }

    pub fn open(&self) -> Result<Vec<Device>> {
        self.args.source.open(&self.manifest, self.level)
    }

    /// The cells that are saved in its folder.
    pub fn store(&self) -> CellStore {
        self.dir.cells(&self.build)
    }

    /// A record with no cells yet.
    pub fn record<'b>(&'b self, devices: &'b [Device]) -> Record<'b> {
        Record::new(self.header.clone(), &self.build, &self.manifest, devices)
    }

    /// The command that runs it with this executable, as a shell takes it.
    pub fn command(&self) -> Result<String> {
        let text = |path: &Path| {
            let not_text = || Error::input(format!("the path {} is not UTF-8", path.display()));
            path.to_str().map(str::to_owned).ok_or_else(not_text)
        };
        let executable = std::env::current_exe().map_err(Error::failed)?;
        let mut words = vec![text(&executable)?, "run".into()];
        words.extend(self.args.words());
        words.extend(self.args.source.gpu.iter().map(|it| format!("--gpu={it}")));
        words.push(format!("--out={}", text(self.dir.path())?));
        for_shell(&words)
    }
}

/// A file's name that cannot pass for an option.
fn as_operand(name: &str) -> String {
    let prefix = if name.starts_with('-') { "./" } else { "" };
    format!("{prefix}{name}")
}

pub fn for_shell(words: &[String]) -> Result<String> {
    shlex::try_join(words.iter().map(String::as_str)).map_err(Error::input)
}
