//! Access models against the recordings of their kernels.

use fgpu_analysis::blocks::Table;
use fgpu_analysis::{Column, Label, Row};
use fgpu_core::{Bytes, Workload};
use fgpu_replay::{Replay, Traffic};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const COLUMNS: [Column; 7] = [
    ("", "workload", false),
    ("recorded", "loads", true),
    ("model's", "error", true),
    ("recorded", "stores", true),
    ("model's", "error", true),
    ("recorded", "footprint", true),
    ("model's", "error", true),
];

/// A row of `models.csv`; `docs/internals/workloads.md` defines the columns.
#[derive(Serialize, Deserialize)]
pub struct ModelRow {
    device: String,
    ptx: String,
    workload: Label,
    recorded_loaded_bytes: u64,
    model_loaded_bytes: u64,
    loaded_error_pct: f64,
    recorded_stored_bytes: u64,
    model_stored_bytes: u64,
    stored_error_pct: f64,
    recorded_footprint_bytes: u64,
    model_footprint_bytes: u64,
    footprint_error_pct: f64,
}

impl Row for ModelRow {
    const FILE: &str = "models.csv";
    const HEADER: &str = "device,ptx,workload,\
                          recorded_loaded_bytes,model_loaded_bytes,loaded_error_pct,\
                          recorded_stored_bytes,model_stored_bytes,stored_error_pct,\
                          recorded_footprint_bytes,model_footprint_bytes,footprint_error_pct";
}

impl ModelRow {
    pub fn new(name: &Label, workload: &dyn Workload, replay: &Replay) -> Self {
        let (model, recorded) = rayon::join(|| Traffic::of(workload), || Traffic::of(replay));
        let note = |key| replay.provenance().get(key).cloned().unwrap_or_default();
        let rounded = |recorded: Bytes, model: Bytes| {
            (error_pct(recorded.0, model.0) * 1000.0).round() / 1000.0
        };
        Self {
            device: note("device"),
            ptx: note("ptx"),
            workload: name.clone(),
            recorded_loaded_bytes: recorded.loaded.0,
            model_loaded_bytes: model.loaded.0,
            loaded_error_pct: rounded(recorded.loaded, model.loaded),
            recorded_stored_bytes: recorded.stored.0,
            model_stored_bytes: model.stored.0,
            stored_error_pct: rounded(recorded.stored, model.stored),
            recorded_footprint_bytes: recorded.footprint.0,
            model_footprint_bytes: model.footprint.0,
            footprint_error_pct: rounded(recorded.footprint, model.footprint),
        }
    }

    /// Each measure's name, its recorded bytes, and the model's error before rounding.
    fn measures(&self) -> [(&'static str, Bytes, f64); 3] {
        [
            ("loads", self.recorded_loaded_bytes, self.model_loaded_bytes),
            (
                "stores",
                self.recorded_stored_bytes,
                self.model_stored_bytes,
            ),
            (
                "footprint",
                self.recorded_footprint_bytes,
                self.model_footprint_bytes,
            ),
        ]
        .map(|(name, recorded, model)| (name, Bytes(recorded), error_pct(recorded, model)))
    }
}

/// Infinite if only the model has any bytes.
fn error_pct(recorded: u64, model: u64) -> f64 {
    if model == recorded {
        return 0.0;
    }
    100.0 * (model as f64 - recorded as f64) / recorded as f64
}

pub fn table(rows: &[ModelRow]) -> Option<Table> {
    let fields = |row: &ModelRow| {
        let pair =
            |(_, recorded, error): (_, Bytes, f64)| [recorded.to_string(), format!("{error:+.2}%")];
        let measures = row.measures().into_iter().flat_map(pair);
        Vec::from_iter([row.workload.to_string()].into_iter().chain(measures))
    };
    Table::new("", ModelRow::FILE, &COLUMNS, rows.iter().map(fields), &[])
}

pub fn check_errors(rows: &[ModelRow], limit: f64) -> Result<()> {
    let mut over = String::new();
    for row in rows {
        for (measure, _, error) in row.measures() {
            if error.abs() > limit {
                over += &format!("\n  {}, {measure}: {error:+.2}%", row.workload);
            }
        }
    }
    if over.is_empty() {
        return Ok(());
    }
    Err(Error::failed(format!(
        "the access model is off by more than {limit}% in{over}"
    )))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use rayon::prelude::*;

    use super::*;
    use crate::Registry;
    use crate::manifest::{Manifest, Overrides};

    #[test]
    fn every_built_in_model_is_within_5_percent_of_its_kernel_on_an_h100() {
        let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/results/h100-access-models");
        let table = std::fs::read_to_string(kept.join(ModelRow::FILE)).unwrap();
        let mut rows = ModelRow::from_csv(&table).unwrap();
        let manifest =
            Manifest::load_built_in("access-models", Overrides::default(), &Registry::default());
        let workloads = manifest.unwrap().workloads;
        assert!(rows.iter().map(|row| &row.workload).eq(workloads.keys()));

        rows.par_iter_mut().for_each(|row| {
            let model = Traffic::of(workloads[&row.workload].workload.as_ref());
            row.model_loaded_bytes = model.loaded.0;
            row.model_stored_bytes = model.stored.0;
            row.model_footprint_bytes = model.footprint.0;
        });
        check_errors(&rows, 5.0).unwrap();
    }
}
