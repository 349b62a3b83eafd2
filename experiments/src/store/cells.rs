//! One file for each cell, named by all that its samples depend on.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::sha256;
use super::{Build, FORMAT, Record, write};
use crate::error::{Error, Result};
use crate::runner::{CellName, Measurable};
use crate::sampling::Rules;

pub struct CellStore {
    folder: PathBuf,
    build: Build,
    rules: Rules,
}

#[derive(Serialize, Deserialize)]
struct CellFile<M> {
    format: u32,
    key: String,
    cell: CellName,
    measurement: M,
}

impl CellStore {
    pub(super) fn new(folder: PathBuf, record: &Record<'_>) -> Self {
        Self {
            folder,
            build: record.build.clone(),
            rules: record.manifest.sampling,
        }
    }

    /// What an earlier run measured from the same inputs. A damaged file counts as none.
    pub fn load<C: Measurable>(&self, cell: &C) -> Option<C::Result> {
        let key = self.key(cell);
        let json = fs::read(self.folder.join(file_name(&cell.name(), &key))).ok()?;
        let file: CellFile<C::Result> = serde_json::from_slice(&json).ok()?;
        (file.key == key && cell.is_whole(&file.measurement, &self.rules))
            .then_some(file.measurement)
    }

    pub fn save<C: Measurable>(&self, cell: &C, measurement: &C::Result) -> Result<()> {
        let file = CellFile {
            format: FORMAT,
            key: self.key(cell),
            cell: cell.name(),
            measurement,
        };
        let json = serde_json::to_vec(&file).map_err(Error::failed)?;
        write(&self.folder.join(file_name(&file.cell, &file.key)), &json)
    }

    /// The name of a cell's file.
    pub fn file_name(&self, cell: &impl Measurable) -> String {
        file_name(&cell.name(), &self.key(cell))
    }

    fn key(&self, cell: &impl Measurable) -> String {
        let inputs = json!({
            "build": self.build,
            "provenance": cell.device().provenance,
            "profile": cell.device().profile,
            "cell": cell.name(),
            "inputs": cell.inputs(&self.rules),
        });
        sha256(inputs.to_string().as_bytes())
    }
}

fn file_name(name: &CellName, key: &str) -> String {
    format!("{}_{}.json", name.file_stem(), &key[..16])
}
