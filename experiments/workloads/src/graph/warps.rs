//! What the warps of a round's two kernels do, on the real graph.
//!
//! On a card the warps' slices join the frontier in any order. Here they are in that of the vertices.

use fgpu_core::{Rounds, Unit, Warp, WarpOps};

use super::job::{Job, SLICE_BYTES, THREADS};
use super::traversal::{Algorithm, Frontier, SLICE};
use crate::support::{LANES, first_thread};

impl Job {
    /// The first pass reads the vertices, and each further one writes a slice of each that has more.
    pub(super) fn select(&self, round: usize, warp: Warp, pass: u32, ops: &mut WarpOps) -> Rounds {
        let (own, word) = (&self.buffers, self.algorithm.word_bytes());
        let Frontier { vertices, starts } = &self.traversal.frontiers[round];
        let first = warp.block * u64::from(THREADS) + first_thread(warp);
        let lanes = u64::from(self.graph.vertices())
            .saturating_sub(first)
            .min(LANES);
        let place = |vertex| vertices.partition_point(|&active| u64::from(active) < vertex);
        let (from, to) = (place(first), place(first + LANES));
        let slices = starts[from..=to].windows(2).map(|pair| pair[0]..pair[1]);
        let longest = slices.clone().map(|own| own.len() as u32).fold(0, u32::max);

        if let Some(nth) = pass.checked_sub(1) {
            let places = slices.filter_map(|mut own| own.nth(nth as usize));
            ops.compute(Unit::Alu, 11);
            ops.scatter(
                own.frontier,
                SLICE_BYTES,
                places.map(|place| SLICE_BYTES * u64::from(place)),
            );
            return Rounds::after(pass, longest + 1);
        }
        ops.compute(Unit::Alu, 19);
        ops.load(own.offsets, 4 * first, 4 * lanes);
        ops.load(own.offsets, 4 * (first + 1), 4 * lanes);
        // Whether a vertex is active does not depend on its rank, so the compiler loads that later.
        let has_ranks = matches!(self.algorithm, Algorithm::PageRank { .. });
        if !has_ranks {
            ops.load(own.values, word * first, word * lanes);
        }
        ops.load(own.inboxes, word * first, word * lanes);
        ops.wait();
        let active = || {
            vertices[from..to]
                .iter()
                .map(|&vertex| word * u64::from(vertex))
        };
        let takes_ranks = has_ranks && from < to;
        if takes_ranks {
            ops.gather(own.values, word, active());
            ops.wait();
        }
        ops.scatter(own.values, word, active());
        if takes_ranks {
            ops.scatter(own.inboxes, word, active());
            ops.compute(Unit::Alu, 38);
        }
        ops.compute(Unit::Alu, 36);
        ops.compute(Unit::Shared, 6);
        if longest > 0 {
            // An atomic addition makes the same round trip to the L2.
            ops.load_past_l1(own.counts, 4 * round as u64, 4);
            ops.wait();
        }
        Rounds::after(pass, longest + 1)
    }

    pub(super) fn advance(&self, round: usize, warp: Warp, ops: &mut WarpOps) -> Rounds {
        let (own, word) = (&self.buffers, self.algorithm.word_bytes());
        let frontier = &self.traversal.frontiers[round];
        let slice = (warp.block * u64::from(THREADS) / LANES) as u32 + warp.index;
        ops.compute(Unit::Alu, 11);
        if slice >= frontier.slices() {
            return Rounds::Done;
        }
        let place = frontier.starts.partition_point(|&start| start <= slice) - 1;
        let edges = self.graph.edges(frontier.vertices[place]);
        let first = edges.start + (slice - frontier.starts[place]) * SLICE;
        let targets = &self.graph.targets[first as usize..edges.end.min(first + SLICE) as usize];
        let offset = |&target: &u32| word * u64::from(target);

        ops.load(own.frontier, SLICE_BYTES * u64::from(slice), SLICE_BYTES);
        ops.wait();
        ops.compute(Unit::Alu, 6);
        for buffer in [own.targets].into_iter().chain(own.weights) {
            ops.load(buffer, 4 * u64::from(first), 4 * targets.len() as u64);
        }
        ops.wait();
        ops.compute(Unit::Alu, 2);
        // The value of these two is the round in which a vertex is active, and it gets no message
        // from then on.
        let screens = matches!(
            self.algorithm,
            Algorithm::Bfs { .. } | Algorithm::KCore { .. }
        );
        if screens {
            ops.gather(own.values, word, targets.iter().map(offset));
            ops.wait();
            ops.compute(Unit::Alu, 5);
        }
        let listens =
            |&&target: &&u32| !screens || self.traversal.values[target as usize] > round as u64;
        ops.scatter(
            own.inboxes,
            word,
            targets.iter().filter(listens).map(offset),
        );
        Rounds::Done
    }
}
