//! The graph algorithms as textbooks give them, from nothing but a job's buffers.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use fgpu_core::{Arg, Op, Seed, Workload};
use serde_json::json;

use crate::accesses::job;
use crate::solutions::{Memory, launches};
use crate::{build, try_build};

const UNSET: u32 = u32::MAX;

/// By vertex, the places and targets of its edges.
fn adjacency(memory: &Memory) -> Vec<Vec<(usize, usize)>> {
    let targets = memory.get::<u32>("targets");
    let edges = |pair: &[u32]| {
        (pair[0] as usize..pair[1] as usize)
            .map(|edge| (edge, targets[edge] as usize))
            .collect()
    };
    memory.get("offsets").windows(2).map(edges).collect()
}

fn dijkstra(memory: &Memory, source: u32, weight: impl Fn(usize) -> u32) -> Vec<u32> {
    let graph = adjacency(memory);
    let mut distances = vec![UNSET; graph.len()];
    let mut queue = BinaryHeap::from([Reverse((0, source as usize))]);
    while let Some(Reverse((distance, vertex))) = queue.pop() {
        if distances[vertex] == UNSET {
            distances[vertex] = distance;
            queue.extend(
                graph[vertex]
                    .iter()
                    .map(|&(edge, to)| Reverse((distance + weight(edge), to))),
            );
        }
    }
    distances
}

/// The round in which each vertex has fewer than `k` neighbors left.
fn peel(memory: &Memory, k: u32) -> Vec<u32> {
    let graph = adjacency(memory);
    let mut removed = vec![UNSET; graph.len()];
    for round in 0..memory.get::<u32>("counts").len() as u32 {
        for (vertex, edges) in graph.iter().enumerate() {
            let left = edges
                .iter()
                .filter(|&&(_, to)| removed[to] >= round)
                .count();
            if removed[vertex] == UNSET && left < k as usize {
                removed[vertex] = round;
            }
        }
    }
    removed
}

fn push_ranks(memory: &Memory, threshold: u32) -> Vec<u64> {
    let graph = adjacency(memory);
    let (mut ranks, mut residuals) = (vec![0; graph.len()], vec![1_u64 << 32; graph.len()]);
    while residuals
        .iter()
        .any(|&residual| residual > threshold.into())
    {
        for (vertex, residual) in residuals.clone().into_iter().enumerate() {
            if residual > threshold.into() {
                ranks[vertex] += residual;
                residuals[vertex] -= residual;
                for &(_, to) in &graph[vertex] {
                    residuals[to] += residual / 20 * 17 / graph[vertex].len() as u64;
                }
            }
        }
    }
    ranks
}

pub fn solve(kind: &str, workload: &dyn Workload, memory: &mut Memory) {
    let selects: Vec<_> = launches(workload)
        .step_by(2)
        .map(|(_, launch)| launch)
        .collect();
    let number = |arg| match arg {
        Arg::U32(value) => value,
        other => panic!("{other:?} is not a number"),
    };
    let setting = number(selects[0].args[8]);
    memory.set("counts", |_, round| number(selects[round].args[7]));
    let values = match kind {
        "bfs" => dijkstra(memory, setting, |_| 1),
        "sssp" => dijkstra(memory, setting, |edge| memory.get("weights")[edge]),
        "kcore" => peel(memory, setting),
        _ => bytemuck::cast_slice(&push_ranks(memory, setting)).to_vec(),
    };
    memory.get_mut("values").copy_from_slice(&values);
}

#[test]
fn ranks_are_within_their_tolerance_of_the_power_method() {
    for directed in [false, true] {
        let workload = build(
            "pagerank",
            json!({"scale": 8, "tolerance": 0.01, "directed": directed}),
        );
        let memory = crate::solutions::solve("pagerank", &*workload);
        assert_eq!(memory.check(), Ok(()));
        let graph = adjacency(&memory);
        let mut ranks = vec![1.0; graph.len()];
        for _ in 0..200 {
            let old = std::mem::replace(&mut ranks, vec![1.0; graph.len()]);
            for (rank, edges) in old.iter().zip(&graph) {
                edges
                    .iter()
                    .for_each(|&(_, to)| ranks[to] += 0.85 * rank / edges.len() as f64);
            }
        }
        for (&found, exact) in memory.get::<u64>("values").iter().zip(ranks) {
            let ratio = found as f64 / 2_f64.powi(32) / exact;
            assert!((0.99..1.000_001).contains(&ratio), "{ratio}");
        }
    }
}

#[test]
fn a_generated_graph_has_hubs_and_goes_both_ways() {
    let workload = build("bfs", json!({"scale": 12}));
    let graph = adjacency(&Memory::new(&*workload));
    let from_each = graph.iter().enumerate();
    let edges: BTreeSet<_> = from_each
        .flat_map(|(from, own)| own.iter().map(move |&(_, to)| (from, to)))
        .collect();
    assert!(
        edges
            .iter()
            .all(|&(from, to)| from != to && edges.contains(&(to, from)))
    );
    assert_eq!(edges.len(), graph.iter().map(Vec::len).sum::<usize>());
    let mean = edges.len() / graph.len();
    assert!((20..32).contains(&mean) && graph.iter().any(|own| own.len() > 30 * mean));
}

#[test]
fn the_accesses_follow_a_file() {
    // A path through vertices that each have a line of `inboxes` to themselves.
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "\u{feff}%%MatrixMarket matrix coordinate pattern general\n640 640 3\n1 321\n321 97\n97 609\n";
    std::fs::write(&file, text).unwrap();
    let workload = build("bfs", json!({"file": file.path(), "directed": true}));
    let buffers = &workload.program().buffers;
    let messages = job(&*workload).filter_map(|op| match op {
        Op::Store(at) if buffers[at.buffer.index()].name == "inboxes" => Some(at.line),
        _ => None,
    });
    assert_eq!(messages.collect::<Vec<_>>(), [10, 3, 19]);
}

#[test]
fn a_graph_without_a_job_is_refused() {
    let path: String = (0..9000)
        .map(|vertex| format!("{vertex} {}\n", vertex + 1))
        .collect();
    let cases = [
        ("", json!({}), "no edge"),
        ("7 7\n", json!({}), "no edge"),
        (&path, json!({}), "more than 8192 rounds"),
        ("1 2\n", json!({"scale": 10}), "excludes `scale`"),
    ];
    for (text, mut params, message) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        params["file"] = json!(file.path());
        let error = try_build("bfs", params, Seed(1)).err().unwrap().to_string();
        assert!(
            error.starts_with("`file`") && error.contains(message),
            "{error}"
        );
    }
}

#[test]
fn a_large_name_takes_no_room() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "1 4000000000\n").unwrap();
    let workload = build("bfs", json!({"file": file.path()}));
    assert_eq!(Memory::new(&*workload).get::<u32>("offsets"), [0, 1, 2]);
}

#[cfg(unix)]
#[test]
fn only_a_regular_file_of_a_sound_size_is_read() {
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len((2 << 30) + 1).unwrap();
    for (path, cause) in [
        (huge.path(), "a graph's file has at most 2.0 GiB"),
        (huge.path().parent().unwrap(), "it is not a regular file"),
        ("/dev/zero".as_ref(), "it is not a regular file"),
    ] {
        let error = try_build("bfs", json!({"file": path}), Seed(1))
            .err()
            .unwrap();
        assert_eq!(
            error.to_string(),
            format!("`file`: cannot read {}: {cause}", path.display())
        );
    }
}
