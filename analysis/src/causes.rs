//! Why a simulated tenant was slow; `docs/reference/tables.md` defines the columns.

use std::collections::HashMap;

use fgpu_core::{BackendKind, Causes, Resource};
use serde::{Deserialize, Serialize};

use crate::blocks::Table;
use crate::rows::CELL_KEY;
use crate::tables::round;
use crate::text::Column;
use crate::{CellId, Label, Row, Summary, Tables};

/// The overview names a resource that has at least this part of the added waiting...
const NOTABLE_SHARE: f64 = 0.1;
/// ...and at least this many nanoseconds a request.
const NOTABLE_NS: f64 = 1.0;

/// What the measured tenant's requests met in one cell. A ratio to nothing is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct CauseRow {
    pub backend: BackendKind,
    pub device: Label,
    pub partitions: usize,
    pub mechanism: Label,
    pub workload: Label,
    pub interferer: Label,
    pub requests: u64,
    pub l2_hit_pct: Option<f64>,
    pub evicted_by_itself: Option<f64>,
    pub evicted_by_neighbors: Option<f64>,
    pub dram_accesses: Option<f64>,
    pub row_conflict_pct: Option<f64>,
    pub tlb_misses: Option<f64>,
    pub tlb_ns: Option<f64>,
    pub crossbar_ns: Option<f64>,
    pub l2_ns: Option<f64>,
    pub link_ns: Option<f64>,
    pub dram_ns: Option<f64>,
    pub reply_ns: Option<f64>,
}

impl Row for CauseRow {
    const FILE: &str = "causes.csv";
    const HEADER: &str = "backend,device,partitions,mechanism,workload,interferer,requests,\
                          l2_hit_pct,evicted_by_itself,evicted_by_neighbors,dram_accesses,\
                          row_conflict_pct,tlb_misses,tlb_ns,crossbar_ns,l2_ns,link_ns,dram_ns,\
                          reply_ns";
    const KEY: &str = CELL_KEY;
}

impl CauseRow {
    /// The row of the cell `id`, whose first tenant met `causes`.
    pub(crate) fn new(id: &CellId, causes: &Causes) -> Self {
        let ratio = |count: u64, all: u64| (all > 0).then(|| count as f64 / all as f64);
        let percent = |count, all| ratio(count, all).map(|part| round(part * 100.0, 2));
        let each = |count| ratio(count, causes.requests).map(|mean| round(mean, 5));
        let queued = |resource| {
            let time = causes.queued.get(&resource).map_or(0, |time| time.0);
            ratio(time, causes.requests).map(|mean| round(mean, 2))
        };
        Self {
            backend: id.setting.backend,
            device: id.setting.device.clone(),
            partitions: id.setting.partitions,
            mechanism: id.setting.mechanism.clone(),
            workload: id.workload.clone(),
            interferer: id.interferer.clone(),
            requests: causes.requests,
            l2_hit_pct: percent(causes.l2_hits, causes.loads),
            evicted_by_itself: each(causes.evicted_by.iter().take(1).sum()),
            evicted_by_neighbors: each(causes.evicted_by.iter().skip(1).sum()),
            dram_accesses: each(causes.dram_accesses),
            row_conflict_pct: percent(causes.row_conflicts, causes.dram_accesses),
            tlb_misses: each(causes.tlb_misses),
            tlb_ns: queued(Resource::Tlb),
            crossbar_ns: queued(Resource::Crossbar),
            l2_ns: queued(Resource::L2),
            link_ns: queued(Resource::Link),
            dram_ns: queued(Resource::Dram),
            reply_ns: queued(Resource::Reply),
        }
    }

    fn queued_ns(&self) -> [(&'static str, f64); Resource::ALL.len()] {
        [
            ("tlb", self.tlb_ns),
            ("crossbar", self.crossbar_ns),
            ("l2", self.l2_ns),
            ("link", self.link_ns),
            ("dram", self.dram_ns),
            ("reply", self.reply_ns),
        ]
        .map(|(name, time)| (name, time.unwrap_or(0.0)))
    }

    /// Where a request waited notably longer than in `idle`, the worst place first.
    fn added_waiting(&self, idle: &Self) -> String {
        let both = self.queued_ns().into_iter().zip(idle.queued_ns());
        let added = both.map(|((name, here), (_, alone))| (name, (here - alone).max(0.0)));
        let mut added: Vec<_> = added.collect();
        let total: f64 = added.iter().map(|(_, time)| time).sum();
        added.retain(|&(_, time)| time >= NOTABLE_NS.max(total * NOTABLE_SHARE));
        added.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        if added.is_empty() {
            return "none".into();
        }
        let words = |(name, time)| format!("{name} +{time:.0} ns");
        Vec::from_iter(added.into_iter().map(words)).join(", ")
    }
}

const COLUMNS: [Column; 5] = [
    ("", "setting", false),
    ("", "worst pair", false),
    ("L2 hits", "alone", true),
    ("L2 hits", "in pair", true),
    ("a request's added", "waiting, by place", false),
];

impl Tables {
    /// Each setting's worst cell against its idle cell, unless none has causes.
    pub(crate) fn explanation(&self, summaries: &[Summary<'_>]) -> Option<Table> {
        let by_cell =
            (self.causes.iter()).map(|row| ((row.setting(), &row.workload, &row.interferer), row));
        let (by_cell, idle): (HashMap<_, _>, _) = (by_cell.collect(), Label::idle());
        let line = |Summary { worst, .. }: &Summary<'_>| {
            let beside = |interferer| {
                let cell = (worst.setting(), &worst.workload, interferer);
                by_cell.get(&cell).copied()
            };
            let (idle, cell) = (beside(&idle)?, beside(&worst.worst_interferer)?);
            let hits = |row: &CauseRow| row.l2_hit_pct.map(|hits| format!("{hits:.0}%"));
            Some([
                worst.setting().to_string(),
                format!("{} beside {}", cell.workload, cell.interferer),
                hits(idle).unwrap_or_default(),
                hits(cell).unwrap_or_default(),
                cell.added_waiting(idle),
            ])
        };
        let (title, lines) = (
            "Why the worst pairs were slow",
            summaries.iter().filter_map(line),
        );
        Table::new(title, CauseRow::FILE, &COLUMNS, lines, &[])
    }
}
