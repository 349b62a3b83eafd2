//! How much of each tenant's work a sampled run simulates, and how fast its clock then goes.

use fgpu_core::{Arrivals, Grant, LINE_BYTES, Profile, TenantSpec};

use crate::script::{Allowance, Script, Survey};

/// The operations in one job of each tenant, all together.
const OPS: f64 = 2.4e6;
/// Colored tenants hardly notice each other's phases, so less will do.
const COLORED_OPS: f64 = OPS / 2.0;
/// A first job only warms the caches, and gets this part of the others' operations.
const FIRST_JOB: f64 = 0.15;
/// Requests for this many times the lines that the L2 holds of a tenant warm it.
const L2_TURNOVERS: f64 = 1.5;
/// Two waves settle, and two more give the pace of those that are left out.
const WAVES_TO_TIME: u64 = 4;
/// With fewer, the start and end of a loop would be a large part of it.
const ROUNDS_TO_TIME: u32 = 16;
const ROUNDS_TO_LOAD: u32 = 4;
/// Jobs that need no sample are themselves sampled, one in this many.
const LEAST_SPEEDUP: f64 = 4.0;

/// What one tenant runs.
#[derive(Clone)]
pub(crate) struct Scripts {
    pub first: Script,
    pub later: Script,
}

/// What all tenants run.
pub(crate) struct Cast {
    pub scripts: Vec<Scripts>,
    /// How many times faster the run's clock goes than the simulation's. `None` if all is simulated.
    pub speedup: Option<f64>,
}

impl Cast {
    pub fn exact(tenants: &[TenantSpec]) -> Self {
        let scripts = |tenant: &TenantSpec| Scripts {
            first: Script::whole(&*tenant.workload),
            later: Script::whole(&*tenant.workload),
        };
        Self {
            scripts: tenants.iter().map(scripts).collect(),
            speedup: None,
        }
    }

    pub fn sampled(profile: &Profile, tenants: &[TenantSpec], grants: &[Grant]) -> Self {
        let colors = profile.color_sides.len();
        let are_colored = grants.iter().all(|grant| grant.colors.is_some());
        let all_ops = if are_colored { COLORED_OPS } else { OPS };
        let ops = all_ops / tenants.len().max(2) as f64;
        // A light job costs what its neighbors can do meanwhile.
        let lines_per_cycle =
            profile.dram.gb_per_s * 1e3 / f64::from(profile.clock_mhz) / LINE_BYTES as f64;
        let cycles = if tenants.len() > 1 {
            all_ops / lines_per_cycle
        } else {
            f64::INFINITY
        };
        let scripts = |(index, (tenant, grant)): (usize, (&TenantSpec, &Grant))| {
            let survey = Survey::of(&*tenant.workload);
            let own_colors = grant.colors.as_ref().map_or(colors, |own| own.len());
            let l2 = (profile.l2_size().0 / LINE_BYTES) as f64 * own_colors as f64 / colors as f64;
            let allocated = tenant.workload.program().footprint().0 / LINE_BYTES;
            let footprint = survey.lines().min(allocated as f64);
            let to_warm = L2_TURNOVERS * l2.min(footprint);
            // A neighbor's runtime matters less than its mix of traffic, which long scenes upset.
            let is_timed = index == 0 || tenant.arrivals != Arrivals::Saturating;
            let later = Allowance {
                reduction: (survey.ops() / ops)
                    .max(survey.cycles(profile, grant.sm_count) / cycles),
                least_requests: if footprint <= l2 { to_warm } else { 0.0 },
                l2_lines: (footprint > l2).then_some(l2),
                keeps_mix: !is_timed,
                least_waves: if is_timed { WAVES_TO_TIME } else { 1 },
                least_rounds: if is_timed {
                    ROUNDS_TO_TIME
                } else {
                    ROUNDS_TO_LOAD
                },
            };
            // What mostly reads far more than the L2 holds cannot tell a cold one from a warm one.
            let minds_cold = footprint < 4.0 * l2 || survey.stores() > survey.requests() / 10.0;
            let first = Allowance {
                reduction: later.reduction / FIRST_JOB,
                least_requests: if minds_cold { to_warm } else { 0.0 },
                least_waves: 1,
                least_rounds: ROUNDS_TO_LOAD,
                ..later
            };
            let sample =
                |allowance| Script::sample(&survey, allowance, &profile.sm, grant.sm_count);
            Scripts {
                first: sample(if is_timed { first } else { later }),
                later: sample(later),
            }
        };
        let scripts: Vec<_> = tenants
            .iter()
            .zip(grants)
            .enumerate()
            .map(scripts)
            .collect();
        let reductions = scripts.iter().map(|scripts| scripts.later.reduction);
        Self {
            speedup: Some(reductions.fold(LEAST_SPEEDUP, f64::max)),
            scripts,
        }
    }
}
