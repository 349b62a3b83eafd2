//! The algorithms on the CPU, round by round: the reference, and the frontiers that size the grids.

use fgpu_core::Seed;

use super::csr::Csr;

/// The edges that one warp takes.
pub const SLICE: u32 = 32;
/// A distance of a vertex that is not reached, or the round of one that is never removed.
pub const UNSET: u64 = u32::MAX as u64;
/// The rank that each vertex gets by teleporting.
pub const TELEPORT: u64 = 1 << 32;
const MAX_WEIGHT: u64 = 64;
const MAX_ROUNDS: usize = 1 << 13;
const MAX_ACTIVATIONS: usize = 1 << 28;

#[derive(Clone, Copy)]
pub enum Algorithm {
    Bfs { source: u32 },
    Sssp { source: u32, weights: Seed },
    PageRank { threshold: u32 },
    KCore { k: u32 },
}

/// The vertices that are active in one round, in order.
pub struct Frontier {
    pub vertices: Vec<u32>,
    /// The slices before each of them, and then all.
    pub starts: Vec<u32>,
}

impl Frontier {
    pub fn slices(&self) -> u32 {
        self.starts[self.vertices.len()]
    }
}

pub struct Traversal {
    /// The last one has no edges.
    pub frontiers: Vec<Frontier>,
    /// By vertex.
    pub values: Vec<u64>,
}

/// The same in both directions.
pub fn weight(seed: Seed, from: u32, to: u32) -> u64 {
    1 + seed.at(u64::from(from.min(to)) << 32 | u64::from(from.max(to))) % MAX_WEIGHT
}

impl Algorithm {
    /// Every vertex's value and inbox before the first round.
    pub fn start(self) -> (u64, u64) {
        match self {
            Self::Bfs { .. } | Self::Sssp { .. } => (UNSET, UNSET),
            Self::PageRank { .. } => (0, 0),
            Self::KCore { .. } => (UNSET, 0),
        }
    }

    /// Lets a vertex read its inbox. If that makes it active, gives its message.
    fn select(
        self,
        round: u64,
        vertex: u32,
        degree: u64,
        value: &mut u64,
        inbox: &mut u64,
    ) -> Option<u64> {
        match self {
            Self::Bfs { source } | Self::Sssp { source, .. } => {
                let offer = if vertex == source { 0 } else { *inbox };
                (offer < *value)
                    .then_some(offer)
                    .inspect(|&offer| *value = offer)
            }
            Self::PageRank { threshold } => {
                let residual = if round == 0 { TELEPORT } else { *inbox };
                (residual > threshold.into()).then(|| {
                    (*value, *inbox) = (*value + residual, 0);
                    // A damping factor of 0.85.
                    residual / 20 * 17 / degree.max(1)
                })
            }
            Self::KCore { k } => (*value == UNSET && degree - *inbox < k.into()).then(|| {
                *value = round;
                1
            }),
        }
    }

    /// The inbox of `to` after a message.
    fn deliver(self, from: u32, to: u32, message: u64, inbox: u64) -> u64 {
        match self {
            Self::Bfs { .. } => inbox.min(message + 1),
            Self::Sssp { weights, .. } => inbox.min(message + weight(weights, from, to)),
            Self::PageRank { .. } | Self::KCore { .. } => inbox + message,
        }
    }

    /// Refuses a graph on which a job would not fit in memory.
    pub fn traverse(self, graph: &Csr) -> Result<Traversal, String> {
        let ((value, inbox), count) = (self.start(), graph.vertices() as usize);
        let (mut values, mut inboxes) = (vec![value; count], vec![inbox; count]);
        let (mut frontiers, mut activations) = (Vec::new(), 0);
        // After the first round only a message makes a vertex active, so a round needs no scan.
        let (mut receivers, mut has_received) =
            (Vec::from_iter(0..graph.vertices()), vec![true; count]);
        while frontiers
            .last()
            .is_none_or(|last: &Frontier| last.slices() > 0)
        {
            if frontiers.len() == MAX_ROUNDS || activations > MAX_ACTIVATIONS {
                return Err(format!(
                    "a job on this graph takes more than {MAX_ROUNDS} rounds or {MAX_ACTIVATIONS} visits of vertices"
                ));
            }
            let round = frontiers.len() as u64;
            let select = |vertex: u32| {
                let (index, degree) = (vertex as usize, graph.edges(vertex).len() as u64);
                let (value, inbox) = (&mut values[index], &mut inboxes[index]);
                has_received[index] = false;
                Some((vertex, self.select(round, vertex, degree, value, inbox)?))
            };
            receivers.sort_unstable();
            let (vertices, messages): (Vec<u32>, Vec<u64>) =
                receivers.drain(..).filter_map(select).unzip();
            let mut starts = vec![0];
            for (&from, message) in vertices.iter().zip(messages) {
                let edges = graph.edges(from);
                starts.push(starts[starts.len() - 1] + (edges.len() as u32).div_ceil(SLICE));
                for to in edges.map(|edge| graph.targets[edge as usize]) {
                    inboxes[to as usize] = self.deliver(from, to, message, inboxes[to as usize]);
                    if !std::mem::replace(&mut has_received[to as usize], true) {
                        receivers.push(to);
                    }
                }
            }
            activations += vertices.len();
            frontiers.push(Frontier { vertices, starts });
        }
        Ok(Traversal { frontiers, values })
    }
}
