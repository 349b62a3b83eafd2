//! From a manifest's microbenchmarks to cells, and from their results to rows.

mod color_matrix;
mod probed;

pub use color_matrix::ColorMatrix;
pub use probed::ProbeCell;

use crate::cells::opened;
use crate::device::Device;
use crate::error::Result;
use crate::manifest::{Kind, Manifest};

/// A manifest's microbenchmarks, by the kind of cell that they take.
#[derive(Default)]
pub struct Prepared<'a> {
    pub matrices: Vec<ColorMatrix<'a>>,
    pub probes: Vec<ProbeCell<'a>>,
}

/// Every microbenchmark, or the first one that its device refuses.
pub fn prepare<'a>(manifest: &'a Manifest, devices: &'a [Device]) -> Result<Prepared<'a>> {
    let mut prepared = Prepared::default();
    for entry in &manifest.entries.microbenchmarks {
        let device = opened(devices, &entry.device);
        match &entry.kind {
            Kind::ColorMatrix {
                workload,
                interferer,
            } => {
                let matrix =
                    ColorMatrix::new(manifest, device, [workload, interferer], &entry.span);
                prepared.matrices.push(matrix?);
            }
            Kind::Probed(kind) if device.layout.side_count() > 1 => {
                let cause = format!(
                    "cannot run {} on {}: the way to its far side would pass for a conflict; \
                     `color-matrix` suits a chip with two sides",
                    kind.name(),
                    device.name
                );
                return Err(manifest.source.error(entry.span.clone(), cause));
            }
            Kind::Probed(kind) => prepared.probes.push(ProbeCell {
                device,
                kind: *kind,
                seed: manifest
                    .seed
                    .derive(device.name.base().as_str())
                    .derive(kind.name()),
            }),
        }
    }
    Ok(prepared)
}
