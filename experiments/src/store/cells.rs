//! One file for each cell, named by all that its samples depend on.

use std::fs;
use std::path::PathBuf;

use fgpu_analysis::{CellId, Measurement};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::sha256;
use super::{Build, FORMAT, Record, write};
use crate::cells::Cell;
use crate::error::{Error, Result};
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
    cell: CellId,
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
    pub fn load(&self, cell: &Cell<'_>) -> Option<Measurement> {
        let key = self.key(cell);
        let json = fs::read(self.folder.join(file_name(&cell.id, &key))).ok()?;
        let file: CellFile<Measurement> = serde_json::from_slice(&json).ok()?;
        (file.key == key && file.measurement.samples.len() >= self.rules.samples)
            .then_some(file.measurement)
    }

    pub fn save(&self, cell: &Cell<'_>, measurement: &Measurement) -> Result<()> {
        let file = CellFile {
            format: FORMAT,
            key: self.key(cell),
            cell: cell.id.clone(),
            measurement,
        };
        let json = serde_json::to_vec(&file).map_err(Error::failed)?;
        write(&self.folder.join(file_name(&cell.id, &file.key)), &json)
    }

    /// The name of a cell's file.
    pub fn file_name(&self, cell: &Cell<'_>) -> String {
        file_name(&cell.id, &self.key(cell))
    }

    fn key(&self, cell: &Cell<'_>) -> String {
        let partitions = cell.plan.partitions().iter();
        // A card's free memory varies, and a limit that a tenant fits in changes no sample.
        let shares: Vec<_> = partitions
            .map(|p| (&p.sms, &p.colors, p.budget, p.confinement, p.pages))
            .collect();
        let inputs = json!({
            "build": self.build,
            "provenance": cell.device.provenance,
            "profile": cell.device.profile,
            "cell": cell.id,
            "shares": shares,
            "workload": cell.measured.spec,
            "interferer": cell.interferer.map(|tenant| &tenant.spec),
            "rules": self.rules,
            "seed": cell.seed,
        });
        sha256(inputs.to_string().as_bytes())
    }
}

fn file_name(id: &CellId, key: &str) -> String {
    let CellId {
        setting,
        workload,
        interferer,
    } = id;
    let (device, partitions, mechanism) = (&setting.device, setting.partitions, &setting.mechanism);
    let key = &key[..16];
    format!("{device}_{partitions}_{mechanism}_{workload}_{interferer}_{key}.json")
}
