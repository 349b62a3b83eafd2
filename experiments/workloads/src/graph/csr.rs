//! A graph in compressed sparse rows.

use std::ops::Range;

use rayon::prelude::*;

/// From one vertex to another.
pub type Edge = (u32, u32);

pub const MAX_VERTICES: u32 = 1 << 26;
/// As listed, before each is added the other way round.
pub const MAX_EDGES: u32 = 1 << 27;

/// Edges as a file or a generator gives them.
#[derive(Debug, PartialEq, Eq)]
pub struct EdgeList {
    pub vertices: u32,
    pub edges: Vec<Edge>,
    /// Each edge stands for both directions.
    pub is_symmetric: bool,
}

/// It has no loops and no edge twice, and each vertex's targets are sorted.
pub struct Csr {
    pub offsets: Vec<u32>,
    pub targets: Vec<u32>,
}

impl Csr {
    pub fn new(list: EdgeList) -> Self {
        let mut edges = list.edges;
        edges.retain(|(from, to)| from != to);
        if list.is_symmetric {
            let count = edges.len();
            edges.extend_from_within(..);
            edges[count..]
                .iter_mut()
                .for_each(|(from, to)| std::mem::swap(from, to));
        }
        edges.par_sort_unstable();
        edges.dedup();
        let start = |vertex| edges.partition_point(|&(from, _)| from < vertex) as u32;
        Self {
            offsets: (0..=list.vertices).into_par_iter().map(start).collect(),
            targets: edges.into_iter().map(|(_, to)| to).collect(),
        }
    }

    pub fn vertices(&self) -> u32 {
        self.offsets.len() as u32 - 1
    }

    /// The places of a vertex's edges in `targets`.
    #[inline]
    pub fn edges(&self, vertex: u32) -> Range<u32> {
        self.offsets[vertex as usize]..self.offsets[vertex as usize + 1]
    }

    /// The first vertex with the most edges.
    pub fn hub(&self) -> u32 {
        (0..self.vertices())
            .rev()
            .max_by_key(|&vertex| self.edges(vertex).len())
            .unwrap_or(0)
    }
}
