//! Seeded graphs whose degrees follow a power law (R-MAT, with Graph500's probabilities).

use fgpu_core::Seed;
use rayon::prelude::*;

use super::csr::EdgeList;
use crate::support::shuffle::Shuffle;

/// The chances in percent that an edge lies in the first quadrant, the first two and the first three.
const QUADRANTS: [u64; 3] = [57, 76, 95];

pub fn generate(scale: u32, edge_factor: u32, seed: Seed) -> EdgeList {
    let vertices = 1 << scale;
    // Or the hubs would be the first vertices, and share their cache lines.
    let names = Shuffle::new(vertices, seed.derive("names").0);
    let edge = |index: u32| {
        let draws = (0..scale).map(|level| seed.at(u64::from(index) * 32 + u64::from(level)) % 100);
        let (from, to) = draws.fold((0, 0), |(from, to), draw| {
            let quadrant = QUADRANTS.iter().filter(|&&end| draw >= end).count() as u32;
            (2 * from + quadrant / 2, 2 * to + quadrant % 2)
        });
        (names.item(from), names.item(to))
    };
    let edges = (0..vertices * edge_factor)
        .into_par_iter()
        .map(edge)
        .collect();
    EdgeList {
        vertices,
        edges,
        is_symmetric: false,
    }
}
