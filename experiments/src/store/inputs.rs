//! What is read back of the manifest in `run.json`.

use std::collections::BTreeMap;

use fgpu_analysis::Label;
use fgpu_core::WorkloadSpec;
use serde::Deserialize;

use super::record::parse;
use crate::error::Result;
use crate::source::Source;

/// The part of a recorded manifest that says whether two runs measured the same.
#[derive(Deserialize)]
pub struct Inputs {
    #[serde(default, rename = "workload")]
    pub workloads: BTreeMap<Label, WorkloadSpec>,
    #[serde(default, rename = "microbenchmark")]
    microbenchmarks: Vec<RecordedMicrobenchmark>,
}

#[derive(Deserialize)]
struct RecordedMicrobenchmark {
    device: Label,
    #[serde(default)]
    contiguous: bool,
}

impl Inputs {
    pub(super) fn parse(source: &Source) -> Result<Self> {
        #[derive(Deserialize)]
        struct Recorded {
            manifest: Inputs,
        }

        parse(source).map(|Recorded { manifest }| manifest)
    }

    /// The devices whose row conflicts were timed in contiguous memory.
    pub fn contiguous(&self) -> Vec<Label> {
        let entries = self.microbenchmarks.iter().filter(|entry| entry.contiguous);
        entries.map(|entry| entry.device.clone()).collect()
    }
}
