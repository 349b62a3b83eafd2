//! A manifest's `[[scenario]]`: tenants that come and go, and the policies to try on them.

use std::fmt::Display;
use std::sync::Arc;

use fgpu_analysis::Label;
use fgpu_core::{BackendKind, Bytes, Interval, Nanos};
use serde::Serialize;
use toml::Spanned;

use super::arrivals::{Bursts, MAX_JOBS, Pattern, Rate, Trace};
use super::checks::within;
use super::context::{Context, new_name};
use super::sources::Sources;
use super::syntax;
use crate::error::Result;
use crate::sampling::Time;

/// MPS serves no more clients on some cards, and no card has more GPCs.
pub const MAX_TENANTS: usize = 16;
const DEFAULT_POLICY: &str = "slack";
const SHORTEST: Nanos = Nanos::micros(1);
const LONGEST: Nanos = Nanos::millis(3_600_000);

#[derive(Clone, Debug, Serialize)]
pub struct Scenario {
    pub name: Label,
    pub device: Label,
    #[serde(rename = "duration_ns")]
    pub duration: Nanos,
    pub policies: Vec<Label>,
    pub predictions: BackendKind,
    pub worst_neighbors: Vec<Label>,
    #[serde(rename = "tenant")]
    pub tenants: Vec<Arc<Tenant>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Tenant {
    pub name: Label,
    pub workload: Label,
    pub weight: u8,
    pub memory: Bytes,
    pub arrivals: Pattern,
    #[serde(rename = "deadline_ns")]
    pub deadline: Option<Nanos>,
    pub percentile: f64,
    #[serde(rename = "join_ns")]
    pub join: Nanos,
    /// Only if that is before the scenario's end.
    #[serde(rename = "leave_ns")]
    pub leave: Option<Nanos>,
}

impl Scenario {
    pub fn resolve(
        written: &syntax::Scenario,
        name: Label,
        device: Label,
        context: &mut Context<'_>,
    ) -> Result<Self> {
        let source = context.source;
        let duration = time(source, &written.duration, "duration")?;
        if !(1..=MAX_TENANTS).contains(&written.tenant.len()) {
            let cause =
                format!("a scenario needs from 1 to {MAX_TENANTS} [[scenario.tenant]] tables");
            return Err(source.error(written.name.span(), cause));
        }
        let mut names = Vec::new();
        let tenants = (written.tenant.iter())
            .map(|tenant| Tenant::resolve(tenant, duration, &mut names, context).map(Arc::new))
            .collect::<Result<_>>()?;
        let predictions = match &written.predictions {
            Some(given)
                if *given.get_ref() == BackendKind::Cuda && context.backend == BackendKind::Sim =>
            {
                let cause = "predictions from a card need `--backend cuda`; without this key they \
                             come from the backend that runs the scenario";
                return Err(source.error(given.span(), cause));
            }
            Some(given) => *given.get_ref(),
            None => context.backend,
        };
        Ok(Self {
            name,
            device,
            duration,
            policies: match &written.policies {
                Some(list) => context.policies(list)?,
                None => vec![
                    (context.policies)
                        .find(&Spanned::new(written.name.span(), DEFAULT_POLICY.into()))?,
                ],
            },
            predictions,
            worst_neighbors: context
                .worst_neighbors(written.worst_neighbors.as_ref(), &written.name)?,
            tenants,
        })
    }
}

impl Tenant {
    /// One that is there throughout, and has its workload's name and no needs.
    pub fn new(workload: &Label, arrivals: Pattern) -> Self {
        Self {
            name: workload.clone(),
            workload: workload.clone(),
            weight: 1,
            memory: Bytes(0),
            arrivals,
            deadline: None,
            percentile: 100.0,
            join: Nanos(0),
            leave: None,
        }
    }

    fn resolve(
        written: &syntax::Tenant,
        duration: Nanos,
        names: &mut Vec<Label>,
        context: &mut Context<'_>,
    ) -> Result<Self> {
        let source = context.source;
        let workload = context.workloads.find(&written.workload)?;
        let unnamed = Spanned::new(written.workload.span(), workload.to_string());
        let weight = written.weight.as_ref();
        let weight = weight.map(|it| within(source, it, "weight", 1..=u8::MAX.into()));
        let join = written
            .join
            .as_ref()
            .map_or(Nanos(0), |join| join.get_ref().0);
        let leave = written.leave.as_ref().map(|leave| leave.get_ref().0);
        let deadline = written
            .deadline
            .as_ref()
            .map(|it| time(source, it, "deadline"));
        let tenant = Self {
            name: new_name(source, written.name.as_ref().unwrap_or(&unnamed), names)?,
            workload,
            weight: weight.transpose()?.map_or(1, |it| it as u8),
            memory: written.memory.unwrap_or(Bytes(0)),
            arrivals: at_its_rate(pattern(written, source)?, written, source)?,
            deadline: deadline.transpose()?,
            percentile: percentile(written, source)?,
            join,
            leave: leave.filter(|&leave| leave < duration),
        };
        let refuse = |cause: &dyn Display| {
            Err(source.error(
                written.workload.span(),
                format!("`{}` {cause}", tenant.name),
            ))
        };
        let Interval { start, end } = tenant.present(duration);
        match tenant.arrivals.count_in(end - start) {
            _ if start >= end => refuse(&format!(
                "joins at {start}, which is not before it ends at {end}"
            )),
            Some(0) => refuse(&format!(
                "has no job in its {}; the times in `arrivals` count from when it joins",
                end - start
            )),
            Some(jobs) if jobs > MAX_JOBS => {
                refuse(&format!("has {jobs} jobs, and the most is {MAX_JOBS}"))
            }
            _ => Ok(tenant.clone()),
        }
    }

    /// When it releases jobs.
    pub fn present(&self, duration: Nanos) -> Interval {
        Interval {
            start: self.join,
            end: self.leave.unwrap_or(duration),
        }
    }
}

fn percentile(written: &syntax::Tenant, source: &Sources) -> Result<f64> {
    match &written.percentile {
        Some(given) if written.deadline.is_none() => {
            let cause = "`percentile` says how many jobs must keep a `deadline`, so it needs one";
            Err(source.error(given.span(), cause))
        }
        Some(given) => within(source, given, "percentile", 50.0..=100.0),
        None => Ok(100.0),
    }
}

/// `pattern`, scaled to the rate that the tenant or its `arrivals` give.
fn at_its_rate(pattern: Pattern, written: &syntax::Tenant, source: &Sources) -> Result<Pattern> {
    let own = written.rate.as_ref().map(|it| (it.span(), *it.get_ref()));
    let of_trace =
        (written.arrivals.as_ref()).and_then(|it| Some((it.span(), it.get_ref().rate()?)));
    match (own.as_ref().or(of_trace.as_ref()).cloned(), pattern.rate()) {
        (None, _) => Ok(pattern),
        (Some((span, _)), _) if own.is_some() && of_trace.is_some() => {
            Err(source.error(span, "`arrivals` has a `rate` too; give one of them"))
        }
        (Some((_, Rate(wanted))), Some(Rate(rate))) => Ok(pattern.faster(wanted / rate)),
        (Some((span, _)), None) => {
            Err(source.error(span, "a trace needs two different times to have a `rate`"))
        }
    }
}

fn pattern(written: &syntax::Tenant, source: &Sources) -> Result<Pattern> {
    let is_generated = written.period.is_some() || written.mean_gap.is_some();
    let bursts = match (&written.burst, &written.pause) {
        (None, None) => None,
        (Some(burst), Some(pause)) if is_generated => Some(Bursts {
            burst_ns: time(source, burst, "burst")?,
            pause_ns: time(source, pause, "pause")?,
        }),
        (Some(given), _) | (_, Some(given)) => {
            let cause = "`burst` and `pause` go together, with `period` or `mean_gap`";
            return Err(source.error(given.span(), cause));
        }
    };
    Ok(
        match (&written.period, &written.mean_gap, &written.arrivals) {
            (None, None, None) if written.rate.is_none() => Pattern::BackToBack,
            // Any gap will do, since it is then scaled to the rate.
            (None, None, None) => Pattern::Poisson {
                mean_gap_ns: Nanos::millis(1000),
                bursts,
            },
            (Some(period), None, None) => Pattern::Periodic {
                period_ns: time(source, period, "period")?,
                bursts,
            },
            (None, Some(gap), None) => Pattern::Poisson {
                mean_gap_ns: time(source, gap, "mean_gap")?,
                bursts,
            },
            (None, None, Some(file)) => {
                Pattern::Recorded(Trace::read(file.get_ref(), source.folder_of(file.span()))?)
            }
            (Some(given), ..) | (_, Some(given), _) => {
                let cause = "a tenant has only one of `period`, `mean_gap` and `arrivals`";
                return Err(source.error(given.span(), cause));
            }
        },
    )
}

fn time(source: &Sources, given: &Spanned<Time>, key: &str) -> Result<Nanos> {
    let time = Spanned::new(given.span(), given.get_ref().0);
    within(source, &time, key, SHORTEST..=LONGEST)
}
