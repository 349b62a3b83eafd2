//! Replaces a folder's run, so that no kill or power cut loses it or mixes it with the next.
//!
//! The new run is written to a journal and the old one is copied to `earlier/`. The journal's
//! record commits the change, which whoever next holds the lock can then complete.

use std::borrow::Borrow;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use fgpu_analysis::comparison::ErrorRow;
use fgpu_analysis::{CellRow, JobRow, NameColumns, Row, Tables, VariationRow};
use serde_json::Value;

use super::lock::Lock;
use super::{FIGURES, RECORD, Record, ResultDir, TABLES, create_dir, remove_if_any};
use crate::digest::sha256_of_file;
use crate::error::{Error, Result};
use crate::note::note;

pub(super) const JOURNAL: &str = ".journal";
pub(super) const EARLIER: &str = "earlier";
/// A file or a folder has this name until it is whole.
const PARTIAL: &str = ".partial";

impl ResultDir {
    /// Makes `tables` the folder's run. Their figures are to be drawn before the lock is dropped.
    pub fn finish(
        &self,
        record: &mut Record<'_>,
        tables: &Tables,
        jobs: impl Iterator<Item = JobRow>,
        columns: &NameColumns,
    ) -> Result<Lock> {
        record.header.finished = true;
        let record = record.to_json()?;
        let lock = self.lock()?;
        let journal = self.path.join(JOURNAL);
        create_dir(&journal)?;
        write_tables(&journal, tables, jobs, columns)?;
        if self.would_lose(&record)? {
            let kept = self.keep_as_earlier()?;
            note(format!(
                "The results that this run replaces are now in {}",
                kept.display()
            ));
        }
        sync_dir(&self.path);
        write_durably(&journal.join(RECORD), &record)?;
        self.replay_journal()?;
        Ok(lock)
    }

    /// Keeps other processes out, and completes what a killed one had committed.
    pub(super) fn lock(&self) -> Result<Lock> {
        let lock = Lock::acquire(&self.path).map_err(|it| Error::unwritable(&self.path, it))?;
        self.replay_journal()?;
        Ok(lock)
    }

    /// As [`Self::lock`], but a folder that cannot be written is read without one.
    pub fn lock_to_read(&self) -> Result<Option<Lock>> {
        let lock = Lock::acquire(&self.path).ok();
        lock.map(|lock| self.replay_journal().map(|()| lock))
            .transpose()
    }

    /// The record goes first and comes last, so that it never vouches for a part of a run.
    fn replay_journal(&self) -> Result<()> {
        let journal = self.path.join(JOURNAL);
        if journal.join(RECORD).exists() {
            for name in [RECORD].into_iter().chain(TABLES) {
                remove_if_any(&self.path.join(name))?;
            }
            sync_dir(&self.path);
            for name in TABLES.into_iter().chain([RECORD]) {
                copy_if_any(&journal.join(name), &self.path.join(name))?;
            }
            remove_if_any(&journal.join(RECORD))?;
            sync_dir(&journal);
        }
        remove_dir_if_any(&journal)
    }

    /// Whether the folder holds anything that `record` and the journal's tables do not.
    fn would_lose(&self, record: &[u8]) -> Result<bool> {
        for name in TABLES {
            let (old, new) = (self.path.join(name), self.path.join(JOURNAL).join(name));
            if old.metadata().is_ok_and(|old| old.len() > 0) {
                let old = sha256_of_file(&old).map_err(|cause| unreadable(&old, &cause))?;
                if sha256_of_file(&new).ok() != Some(old) {
                    return Ok(true);
                }
            }
        }
        let path = self.path.join(RECORD);
        let old = if_any(&path, fs::read(&path))?.unwrap_or_default();
        let is_torn = record.starts_with(&old);
        let is_unfinished = self.header().is_ok_and(|old| !old.finished);
        Ok(!is_torn && !is_unfinished && identity(&old) != identity(record))
    }

    /// Copies the run to the next number in `earlier/`, and takes away what was drawn from it.
    fn keep_as_earlier(&self) -> Result<PathBuf> {
        let earlier = self.path.join(EARLIER);
        // The copy grows outside `earlier/`, which thus holds only whole runs.
        let partial = self.path.join(JOURNAL).join(EARLIER);
        let drawn = self.drawn_files();
        create_dir(&partial.join(FIGURES))?;
        let names = TABLES.into_iter().chain([RECORD]).map(Path::new);
        for name in names.chain(drawn.iter().map(PathBuf::as_path)) {
            copy_if_any(&self.path.join(name), &partial.join(name))?;
        }
        create_dir(&earlier)?;
        let numbers = names_in(&earlier).filter_map(|name| name.parse::<u32>().ok());
        let kept = earlier.join((numbers.max().map_or(0, u64::from) + 1).to_string());
        rename(&partial, &kept)?;
        sync_dir(&earlier);

        for name in names_in(&self.path).filter(|name| name.starts_with("comparison-")) {
            if self.path.join(&name).join(ErrorRow::FILE).is_file() {
                rename(&self.path.join(&name), &kept.join(&name))?;
            }
        }
        (drawn.iter()).try_for_each(|name| remove_if_any(&self.path.join(name)))?;
        sync_dir(&self.path.join(FIGURES));
        Ok(kept)
    }
}

/// Every run has the first two tables, and the others only if they have rows.
fn write_tables(
    folder: &Path,
    tables: &Tables,
    jobs: impl Iterator<Item = JobRow>,
    columns: &NameColumns,
) -> Result<()> {
    let to = TableWriter { folder, columns };
    to.write::<CellRow>(&tables.cells)?;
    to.write::<VariationRow>(&tables.variation)?;
    to.write_if_any(&tables.causes)?;
    to.write_if_any(&tables.runtimes)?;
    to.write_if_any(&tables.partitions)?;
    to.write_if_any(&tables.microbenchmarks.row_conflicts)?;
    to.write_if_any(&tables.microbenchmarks.shared_resources)?;
    to.write_if_any(&tables.microbenchmarks.color_matrix)?;
    to.write_if_any(&tables.scenarios.policies)?;
    to.write_if_any(&tables.scenarios.tenants)?;
    to.write_if_any(&tables.scenarios.responses)?;
    to.write_if_any(&tables.scenarios.holdings)?;
    to.write_if_any(&tables.scenarios.acceptance)?;
    let mut jobs = jobs.peekable();
    match jobs.peek() {
        Some(_) => to.write::<JobRow>(jobs),
        None => Ok(()),
    }
}

struct TableWriter<'a> {
    folder: &'a Path,
    columns: &'a NameColumns,
}

impl TableWriter<'_> {
    fn write<R: Row>(&self, rows: impl IntoIterator<Item = impl Borrow<R>>) -> Result<()> {
        fill_durably(&self.folder.join(R::FILE), |file| {
            self.columns.write(rows, file)
        })
    }

    fn write_if_any<R: Row>(&self, rows: &[R]) -> Result<()> {
        match rows {
            [] => Ok(()),
            _ => self.write::<R>(rows),
        }
    }
}

/// A record without what leaves a run the same: how it was asked for, and how it is drawn.
fn identity(record: &[u8]) -> Option<Value> {
    let mut record: Value = serde_json::from_slice(record).ok()?;
    record.as_object_mut()?.remove("command");
    record
        .get_mut("manifest")?
        .as_object_mut()?
        .remove("figures");
    Some(record)
}

/// The names of what is in `folder`, if that can be read.
pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::failed(format!("cannot read {}: {cause}", path.display()))
}

fn if_any<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>> {
    match read {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|cause| unreadable(path, &cause)),
    }
}

fn copy_if_any(from: &Path, to: &Path) -> Result<()> {
    match if_any(from, File::open(from))? {
        Some(mut from) => fill_durably(to, |file| io::copy(&mut from, file).map(drop)),
        None => Ok(()),
    }
}

pub(super) fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    fill_durably(path, |file| file.write_all(bytes))
}

/// Returns once `path` is whole on the disk. Only the lock's holder may call it.
fn fill_durably(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let partial = path.with_file_name(PARTIAL);
    File::create(&partial)
        .and_then(|mut file| fill(&mut file).and_then(|()| file.sync_all()))
        .inspect_err(|_| drop(fs::remove_file(&partial)))
        .map_err(|cause| Error::unwritable(path, cause))?;
    rename(&partial, path)?;
    sync_dir(&path.with_file_name("."));
    Ok(())
}

/// Some file systems cannot sync a folder, and a run must work on those too.
fn sync_dir(path: &Path) {
    let _ = File::open(path).and_then(|folder| folder.sync_all());
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|cause| Error::unwritable(to, cause))
}

fn remove_dir_if_any(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::unwritable(path, cause)),
        _ => Ok(()),
    }
}
