//! A result folder: `run.json`, the tables, the raw cells and the figures.

mod cells;
mod commit;
mod comparison;
mod descriptions;
mod export;
mod figures;
mod inputs;
mod lock;
mod profile;
mod record;
pub mod redact;
mod tuning;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use fgpu_analysis::{
    AcceptanceRow, CauseRow, CellRow, ColorPairRow, HoldingRow, JobRow, Microbenchmarks,
    PartitionRow, PolicyRow, ResponseRow, Row, RowConflictRow, RuntimeRow, Scenarios,
    SharedResourceRow, Tables, TenantRow, VariationRow,
};
use fgpu_core::Bytes;

use crate::error::{Error, Result};
use crate::source::Source;
pub use cells::CellStore;
use commit::{EARLIER, JOURNAL, write_durably};
pub use comparison::ComparisonDir;
pub use descriptions::descriptions_folder;
pub use inputs::Inputs;
pub use lock::Lock;
pub use profile::check_profile_path;
pub use record::{Build, Failure, Header, Record};
pub use tuning::{TuningDir, TuningRecord};

/// The version of `run.json` and of a cell's file.
const FORMAT: u32 = 1;
const MAX_FILE: Bytes = Bytes::mib(256);

const RECORD: &str = "run.json";
const CELLS: &str = "cells";
const FIGURES: &str = "figures";
const REPORT: &str = "report.html";
const TIMELINES: &str = "timelines";
const TABLES: [&str; 14] = [
    RuntimeRow::FILE,
    PartitionRow::FILE,
    ResponseRow::FILE,
    CauseRow::FILE,
    CellRow::FILE,
    VariationRow::FILE,
    RowConflictRow::FILE,
    SharedResourceRow::FILE,
    ColorPairRow::FILE,
    PolicyRow::FILE,
    TenantRow::FILE,
    AcceptanceRow::FILE,
    JobRow::FILE,
    HoldingRow::FILE,
];

pub struct ResultDir {
    path: PathBuf,
    timelines: bool,
}

impl ResultDir {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            timelines: false,
        }
    }

    /// Says whether a run into this folder saves a timeline with each cell.
    pub fn with_timelines(self, timelines: bool) -> Self {
        Self { timelines, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Refuses the folder if a run of `new` would replace anything but its own earlier results.
    pub fn check_free_for(&self, new: &Header) -> Result<()> {
        let refuse = |reason: String| {
            let path = self.path.display();
            Err(Error::input(format!(
                "{path} {reason}; choose another folder with --out"
            )))
        };
        let has = |name: &&str| {
            let path = self.path.join(name);
            // `fgpu plan` leaves one if it is stopped before its first prediction.
            let is_empty_store =
                *name == CELLS && path.read_dir().is_ok_and(|mut it| it.next().is_none());
            path.symlink_metadata().is_ok() && !is_empty_store
        };
        if self.path.exists() && !self.path.is_dir() {
            return refuse("is not a folder".into());
        }
        if has(&EARLIER) && !self.path.join(EARLIER).is_dir() {
            return refuse(format!(
                "has a file `{EARLIER}`, where replaced runs would go"
            ));
        }
        // A run writes its record first, so in this order one that starts meanwhile is no stranger.
        let taken = [REPORT, CELLS, FIGURES, TIMELINES]
            .into_iter()
            .chain(TABLES)
            .find(has);
        let record = self.path.join(RECORD);
        let has_record = record.symlink_metadata().is_ok_and(|it| it.len() > 0);
        let doubt = match (has_record.then(|| self.header()), taken) {
            (Some(Ok(old)), _) if !new.continues(&old) => {
                return refuse(format!("holds another experiment, {old}"));
            }
            (Some(Ok(_)), _) => self.tables_if_any().err().map(|error| {
                format!(
                    "has a file that a run would replace, and that is no table of one ({error})"
                )
            }),
            (Some(Err(error)), _) => {
                let reason = format!("holds no run to resume ({error})");
                if Source::read(&record, MAX_FILE).is_ok_and(|it| Header::has_other_format(&it)) {
                    return refuse(reason);
                }
                Some(reason)
            }
            (None, name) => {
                name.map(|name| format!("already has `{name}`, which no run of fgpu put there"))
            }
        };
        match doubt {
            Some(reason) if !self.is_resumable() => refuse(reason),
            _ => Ok(()),
        }
    }

    /// Whether a run left its work here, so that a file that cannot be read is a damaged one of its.
    fn is_resumable(&self) -> bool {
        let mut names = TABLES.into_iter().chain([RECORD]);
        !names.any(|name| self.path.join(name).is_dir())
            && (self.path.join(JOURNAL).is_dir() || cells::has_any(&self.path.join(CELLS)))
    }

    /// Marks an unused folder as this run's. An earlier run stays whole until [`Self::finish`].
    pub fn start(&self, record: &Record<'_>) -> Result<()> {
        create_dir(&self.path)?;
        let _lock = self.lock()?;
        self.check_free_for(&record.header)?;
        let is_used = |name| self.path.join(name).metadata().is_ok_and(|it| it.len() > 0);
        if !TABLES.into_iter().chain([RECORD]).any(is_used) {
            write_durably(&self.path.join(RECORD), &record.to_json()?)?;
        }
        create_dir(&self.path.join(CELLS))?;
        self.timeline_folder().as_deref().map_or(Ok(()), create_dir)
    }

    /// The cells that `build` measures.
    pub fn cells(&self, build: &Build) -> CellStore {
        CellStore::new(self.path.join(CELLS), self.timeline_folder(), build)
    }

    /// The cells, for a command that saves some and makes no run. It leaves the folder free for any.
    pub fn lend_cells(&self, header: &Header, build: &Build) -> Result<CellStore> {
        self.check_free_for(header)?;
        let folder = self.path.join(CELLS);
        create_dir(&folder)?;
        tempfile::tempfile_in(&folder).map_err(|cause| Error::unwritable(&folder, cause))?;
        Ok(self.cells(build))
    }

    fn timeline_folder(&self) -> Option<PathBuf> {
        self.timelines.then(|| self.path.join(TIMELINES))
    }

    pub fn header(&self) -> Result<Header> {
        Header::parse(&Source::read(&self.path.join(RECORD), MAX_FILE)?)
    }

    /// Refuses a run whose tables are not yet its own.
    pub fn finished_header(&self) -> Result<Header> {
        let header = self.header()?;
        if !header.finished {
            return Err(Error::input(format!(
                "the run in {} has not finished; `fgpu run` resumes it",
                self.path.display()
            )));
        }
        Ok(header)
    }

    pub fn inputs(&self) -> Result<Inputs> {
        Inputs::parse(&Source::read(&self.path.join(RECORD), MAX_FILE)?)
    }

    pub fn tables(&self) -> Result<Tables> {
        // Every finished run has these two.
        for file in [CellRow::FILE, VariationRow::FILE].map(|name| self.path.join(name)) {
            let unreadable = |cause| format!("cannot read {}: {cause}", file.display());
            file.metadata()
                .map_err(|cause| Error::Input(unreadable(cause)))?;
        }
        self.tables_if_any()
    }

    fn tables_if_any(&self) -> Result<Tables> {
        Ok(Tables {
            cells: self.table_if_any()?,
            variation: self.table_if_any()?,
            causes: self.table_if_any()?,
            runtimes: self.table_if_any()?,
            partitions: self.table_if_any()?,
            microbenchmarks: Microbenchmarks {
                row_conflicts: self.table_if_any()?,
                shared_resources: self.table_if_any()?,
                color_matrix: self.table_if_any()?,
            },
            scenarios: Scenarios {
                policies: self.table_if_any()?,
                tenants: self.table_if_any()?,
                responses: self.table_if_any()?,
                holdings: self.table_if_any()?,
                acceptance: self.table_if_any()?,
            },
        })
    }

    fn table_if_any<R: Row>(&self) -> Result<Vec<R>> {
        if self.path.join(R::FILE).exists() {
            read_table(&self.path)
        } else {
            Ok(Vec::new())
        }
    }
}

fn read_table<R: Row>(folder: &Path) -> Result<Vec<R>> {
    parse_table(&Source::read(&folder.join(R::FILE), MAX_FILE)?)
}

fn parse_table<R: Row>(source: &Source) -> Result<Vec<R>> {
    R::from_csv(&source.text).map_err(|cause| source.error(None, cause))
}

/// Refuses `folder` if it has something else under the name of the table of `R`.
pub fn check_table_path<R: Row>(folder: &Path) -> Result<()> {
    let path = folder.join(R::FILE);
    let is_ours = || Source::read(&path, MAX_FILE).is_ok_and(|it| it.text.starts_with(R::HEADER));
    if path.symlink_metadata().is_ok() && !is_ours() {
        return Err(Error::input(format!(
            "{} already has `{}`, which is no table of fgpu; choose another folder with --out",
            folder.display(),
            R::FILE
        )));
    }
    Ok(())
}

fn remove_if_any(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::unwritable(path, cause)),
        _ => Ok(()),
    }
}

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|cause| Error::unwritable(path, cause))
}

/// Writes by renaming, so that `path` never holds part of a file.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Unlike a temporary file's default, this leaves the permissions to the user's umask.
    tempfile::Builder::new()
        .make_in(folder, |path| File::create_new(path))
        .and_then(|mut file| file.as_file_mut().write_all(bytes).map(|()| file))
        .and_then(|file| Ok(file.persist(path).map(drop)?))
        .map_err(|cause| Error::unwritable(path, cause))
}
