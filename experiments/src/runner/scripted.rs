//! A backend whose times follow from a formula, so that tests know every right answer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use fgpu_core::{
    Arrivals, Backend, BackendError, BackendKind, Causes, ClockReading, Grant, Granted, Interval,
    Layout, Mechanism, Nanos, Observed, OutputCheck, Partition, Plan, Profile, Resource, Run, Seed,
    TenantActivity, TenantSpec,
};

/// What a test decides about the backend, and learns from it.
#[derive(Default)]
pub struct Script {
    pub card: &'static str,
    /// A kind of workload whose output is wrong.
    pub wrong: Option<&'static str>,
    /// A kind of workload that is never known to be busy.
    pub silent: Option<&'static str>,
    /// Sets `stop` in the middle of the run with this number.
    pub stop_in_run: Option<usize>,
    /// Whether runs tell what their requests met.
    pub explains: bool,
    pub stop: AtomicBool,
    /// Each run as `mechanism/partitions: tenants`.
    pub log: Mutex<Vec<String>>,
}

/// Alone on the whole GPU, `mm` takes 100 µs and all else 40 µs. In one of n partitions a job takes
/// n times that, and twice as long again beside an unpaced `va` with which it shares colors. Any
/// budget makes its own tenant's jobs a quarter longer.
pub struct Scripted {
    script: Arc<Script>,
    layout: Layout,
}

impl Scripted {
    pub fn new(script: Arc<Script>) -> Self {
        let layout = Profile::built_in("v100").unwrap().layout();
        Self { script, layout }
    }
}

impl Backend for Scripted {
    fn kind(&self) -> BackendKind {
        BackendKind::Sim
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn provenance(&self) -> BTreeMap<String, String> {
        [("card".into(), self.script.card.into())].into()
    }

    fn supports(
        &self,
        mechanism: Mechanism,
        _: &TenantSpec,
        _: &Partition,
    ) -> Result<(), BackendError> {
        match mechanism {
            Mechanism::Mps => Err(BackendError::Unsupported("the script has no MPS".into())),
            _ => Ok(()),
        }
    }

    fn open(&self, mechanism: Mechanism, _: Seed) -> Result<Box<dyn Run + '_>, BackendError> {
        Ok(Box::new(ScriptedRun {
            script: &self.script,
            mechanism,
            tenants: Vec::new(),
            now: 0,
            disturbed: Vec::new(),
            explained: 0,
        }))
    }
}

struct ScriptedRun<'a> {
    script: &'a Script,
    mechanism: Mechanism,
    /// With the nanoseconds of a job.
    tenants: Vec<(TenantSpec, u64)>,
    now: u64,
    /// For each tenant, whether a `va` slows it down.
    disturbed: Vec<bool>,
    /// Up to when causes were told.
    explained: u64,
}

impl Run for ScriptedRun<'_> {
    fn apply(&mut self, tenants: &[TenantSpec], plan: &Plan) -> Result<Granted, BackendError> {
        let shares = plan.partitions();
        let kinds: Vec<&str> = tenants.iter().map(|t| t.spec.kind.as_str()).collect();
        let entry = format!("{}/{}: {}", self.mechanism, shares.len(), kinds.join(" "));
        self.script.log.lock().unwrap().push(entry);
        for (own, tenant) in tenants.iter().enumerate() {
            let disturbs = |other: usize| {
                let shared = shares[own].colors.intersection(&shares[other].colors);
                let is_greedy = kinds[other] == "va" && shares[other].budget.is_none();
                other != own && is_greedy && !shared.is_empty()
            };
            let alone = if kinds[own] == "mm" { 100_000 } else { 40_000 };
            self.disturbed.push((0..tenants.len()).any(disturbs));
            let factor = if self.disturbed[own] { 2 } else { 1 };
            let job = alone * shares.len() as u64 * factor;
            let pause = shares[own].budget.map_or(0, |_| job / 4);
            self.tenants.push((tenant.clone(), job + pause));
        }
        let grant = |share: &Partition| Grant {
            has_priority: share.has_priority,
            sm_count: share.sms.len(),
            sms: None,
            colors: self.mechanism.colors_memory().then(|| share.colors.clone()),
            budget: share.budget,
            early_launch: share.launches_early(self.mechanism),
            throttled_launches: share.is_throttled(self.mechanism).then_some(1),
            uncolored: None,
            measured_times: false,
        };
        Ok(Granted {
            confinement: None,
            coloring: None,
            submission: fgpu_core::Submission::Stream,
            sampled: false,
            partitions: shares.iter().map(grant).collect(),
        })
    }

    fn advance(&mut self, until: Nanos) -> Result<Observed, BackendError> {
        if self.script.stop_in_run == Some(self.script.log.lock().unwrap().len()) {
            self.script.stop.store(true, Ordering::Relaxed);
        }
        let from = std::mem::replace(&mut self.now, until.0);
        let activity = |(tenant, job): &(TenantSpec, u64)| {
            let is_busy = tenant.arrivals == Arrivals::Saturating
                && self.script.silent != Some(&tenant.spec.kind);
            TenantActivity {
                jobs: completed(*job, from, until.0).collect(),
                busy: is_busy
                    .then(|| interval(from, until.0))
                    .into_iter()
                    .collect(),
                retries: 0,
            }
        };
        Ok(Observed {
            foreign_process: None,
            now: until,
            tenants: self.tenants.iter().map(activity).collect(),
            clock: Some(ClockReading {
                sm_mhz: 1500,
                throttled: false,
            }),
        })
    }

    /// A tenant asks for a line every 10 ns, four times in five to load it. Its first job never hits.
    fn explain(&mut self) -> Option<Vec<Causes>> {
        let from = std::mem::replace(&mut self.explained, self.now);
        let requests = (self.now - from) / 10;
        let causes = |((tenant, job), &is_disturbed): (&(TenantSpec, u64), _)| {
            let (hits, foreign, l2, dram) = match is_disturbed {
                true => (requests / 5, requests / 4, 20, 300),
                false => (requests * 3 / 5, 0, 10, 100),
            };
            let queued = [(Resource::L2, l2), (Resource::Dram, dram)];
            let kernels = completed(*job, from, self.now);
            Causes {
                requests,
                sectors: 4 * requests,
                loads: requests * 4 / 5,
                l2_hits: if from < *job { 0 } else { hits },
                evicted_by: vec![requests / 10, foreign],
                dram_accesses: requests / 2,
                row_conflicts: foreign,
                tlb_misses: requests / 100,
                queued: queued.map(|(at, ns)| (at, Nanos(ns * requests))).into(),
                kernels: kernels.map(|it| (tenant.spec.kind.clone(), it)).collect(),
            }
        };
        let tenants = self.tenants.iter().zip(&self.disturbed);
        self.script.explains.then(|| tenants.map(causes).collect())
    }

    fn finish(self: Box<Self>) -> Result<OutputCheck, BackendError> {
        let mut kinds = self
            .tenants
            .iter()
            .map(|(tenant, _)| tenant.spec.kind.as_str());
        match kinds.find(|&kind| self.script.wrong == Some(kind)) {
            Some(kind) => Err(BackendError::Failed(format!(
                "the output of {kind} is wrong"
            ))),
            None => Ok(OutputCheck::Correct),
        }
    }
}

fn interval(start: u64, end: u64) -> Interval {
    Interval {
        start: Nanos(start),
        end: Nanos(end),
    }
}

/// The jobs of one length, back to back from zero on, that end after `from` and by `until`.
fn completed(job: u64, from: u64, until: u64) -> impl Iterator<Item = Interval> {
    (from / job..until / job).map(move |n| interval(n * job, (n + 1) * job))
}
