//! Cells that time single accesses through a backend's probe.

use std::sync::atomic::{AtomicBool, Ordering};

use fgpu_analysis::{Label, Microbenchmarks, RowConflictRow, SharedResourceRow};
use fgpu_core::{
    BackendError, Cycles, LINE_BYTES, Probe, Reader, Seed, Trial, row_conflicts, shared_resources,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::device::Device;
use crate::manifest::Probed;
use crate::runner::{CellName, Measurable};
use crate::sampling::Rules;
use crate::timeline::Timeline;

/// Where contiguous lines begin: at the physical address 0x200000, as in the paper.
const FIRST_PAGE: u32 = 1;

pub struct ProbeCell<'a> {
    pub device: &'a Device,
    pub kind: Probed,
    pub seed: Seed,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timings {
    /// For each line.
    RowConflicts(Vec<Cycles>),
    /// For each case, the cycles a read with one thread, two, and so on.
    SharedResources(Vec<(Label, Vec<f64>)>),
}

impl ProbeCell<'_> {
    /// Adds `timings` to the table of their kind.
    pub fn add_rows(&self, timings: &Timings, tables: &mut Microbenchmarks) {
        let (backend, device) = (self.device.backend.kind(), &self.device.name);
        match timings {
            Timings::RowConflicts(times) => {
                let row = |(line, time): (u64, &Cycles)| RowConflictRow {
                    backend,
                    device: device.clone(),
                    offset_bytes: line * LINE_BYTES,
                    cycles: time.0,
                };
                tables.row_conflicts.extend((0..).zip(times).map(row));
            }
            Timings::SharedResources(cases) => {
                for (case, times) in cases {
                    let row = |(threads, &cycles)| SharedResourceRow {
                        backend,
                        device: device.clone(),
                        case: case.clone(),
                        threads,
                        cycles,
                    };
                    tables.shared_resources.extend((1..).zip(times).map(row));
                }
            }
        }
    }
}

impl Measurable for ProbeCell<'_> {
    type Result = Timings;

    fn name(&self) -> CellName {
        CellName::Probed {
            device: self.device.name.clone(),
            microbenchmark: label(self.kind.name()),
        }
    }

    fn device(&self) -> &Device {
        self.device
    }

    fn inputs(&self, _: &Rules) -> Value {
        json!({ "microbenchmark": self.kind, "seed": self.seed })
    }

    fn measure(
        &self,
        _: &Rules,
        stop: &AtomicBool,
        _: Option<&mut Timeline>,
    ) -> Result<Option<Timings>, BackendError> {
        let backend = &self.device.backend;
        let probe = match self.kind {
            Probed::RowConflicts {
                contiguous: true, ..
            } => backend.contiguous_probe(self.seed, FIRST_PAGE),
            _ => backend.probe(self.seed),
        }?;
        let probe = &mut Stoppable { probe, stop };
        Ok(Some(match self.kind {
            Probed::RowConflicts { lines, .. } => {
                Timings::RowConflicts(row_conflicts(probe, lines)?)
            }
            Probed::SharedResources { threads } => {
                // A tenth of a cycle reads back from a file exactly as it was written.
                let tenths = |cycles: &f64| (cycles * 10.0).round() / 10.0;
                let cases = shared_resources(probe, threads)?.into_iter();
                let cases = cases
                    .map(|(case, times)| (label(case.name()), times.iter().map(tenths).collect()));
                Timings::SharedResources(cases.collect())
            }
        }))
    }

    fn is_whole(&self, timings: &Timings, _: &Rules) -> bool {
        match (self.kind, timings) {
            (Probed::RowConflicts { lines, .. }, Timings::RowConflicts(times)) => {
                times.len() == lines
            }
            (Probed::SharedResources { threads }, Timings::SharedResources(cases)) => {
                !cases.is_empty() && cases.iter().all(|(_, times)| times.len() == threads)
            }
            _ => false,
        }
    }

    fn describe(timings: &Timings) -> String {
        match timings {
            Timings::RowConflicts(times) => format!("{} pairs", times.len()),
            Timings::SharedResources(cases) => format!("{} cases", cases.len()),
        }
    }
}

fn label(name: &str) -> Label {
    name.parse().expect("this is a label")
}

/// A probe that fails once the run is stopped, which ends a search between two batches.
struct Stoppable<'a> {
    probe: Box<dyn Probe + 'a>,
    stop: &'a AtomicBool,
}

impl Stoppable<'_> {
    fn unless_stopped(&mut self) -> Result<&mut dyn Probe, BackendError> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(BackendError::Failed("interrupted".into()));
        }
        Ok(&mut *self.probe)
    }
}

impl Probe for Stoppable<'_> {
    fn sm_count(&self) -> usize {
        self.probe.sm_count()
    }

    fn allocate(&mut self, count: usize) -> Result<Vec<u64>, BackendError> {
        self.unless_stopped()?.allocate(count)
    }

    fn counters(&mut self) -> Result<Vec<Cycles>, BackendError> {
        self.unless_stopped()?.counters()
    }

    fn time(&mut self, batch: &[Trial]) -> Result<Vec<Cycles>, BackendError> {
        self.unless_stopped()?.time(batch)
    }

    fn contend(&mut self, readers: &[Reader], laps: u32) -> Result<f64, BackendError> {
        self.unless_stopped()?.contend(readers, laps)
    }
}
