//! Schedulability: random sets of periodic tenants, screened with cached runtimes. A sample of them
//! is also simulated in full, which shows how often the screen is wrong.

mod cells;
mod draw;
mod screen;

use std::collections::HashMap;

use fgpu_analysis::AcceptanceRow;

use super::gauge::Gauge;
use crate::error::Result;
use crate::manifest::{Manifest, TaskSets};
use crate::runner::Runner;
use crate::store::Record;
use cells::{FullRun, Screening};

pub struct Family<'a> {
    manifest: &'a Manifest,
    spec: &'a TaskSets,
    gauge: &'a Gauge<'a>,
}

impl<'a> Family<'a> {
    pub fn new(manifest: &'a Manifest, spec: &'a TaskSets, gauge: &'a Gauge<'a>) -> Self {
        Self {
            manifest,
            spec,
            gauge,
        }
    }

    pub fn run(&self, runner: &Runner<'_>, record: &mut Record<'_>) -> Result<Vec<AcceptanceRow>> {
        let (family, spec) = (self, self.spec);
        let screenings = (spec.policies.iter()).flat_map(|policy| {
            spec.tenants.iter().map(move |&tenants| Screening {
                family,
                policy,
                tenants,
            })
        });
        let screenings = Vec::from_iter(screenings);
        let screened = runner.run(&screenings)?;
        record.note(&screened, runner.store);
        let full_runs = (self.sample().into_iter()).flat_map(|set| {
            spec.policies.iter().map(move |policy| FullRun {
                family,
                policy,
                set,
            })
        });
        let full_runs = Vec::from_iter(full_runs);
        let simulated = runner.run(&full_runs)?;
        record.note(&simulated, runner.store);
        let met: HashMap<_, _> = (simulated.measured.into_iter())
            .filter_map(|(cell, missed)| Some(((cell.policy, cell.set), missed? == 0)))
            .collect();

        let mut rows = Vec::new();
        for (
            &Screening {
                policy, tenants, ..
            },
            verdicts,
        ) in screened.measured
        {
            for &utilization in &spec.utilizations {
                let (device, name) = (spec.device.clone(), spec.name.clone());
                let row = rows.push_mut(AcceptanceRow::new(
                    device,
                    name,
                    policy.clone(),
                    tenants,
                    utilization,
                ));
                for (set, &accepted) in self.sets_of(tenants).zip(&verdicts) {
                    if self.point(set).1 == utilization {
                        row.count(accepted, met.get(&(policy, set)).copied());
                    }
                }
            }
        }
        Ok(rows)
    }
}
