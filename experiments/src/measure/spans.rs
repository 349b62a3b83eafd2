//! The time over which a tenant's rates count. It begins when the tenant joins, and ends early if its
//! arrivals do.

use fgpu_analysis::TenantTrace;
use fgpu_core::Nanos;

use crate::manifest::{Pattern, Tenant};

/// Leaves out of each trace's span, which is the scenario's duration, the time in which there was no
/// load to measure its tenant under.
pub fn shorten(tenants: &[&Tenant], traces: &mut [TenantTrace]) {
    let mut end_of_load = None;
    for (tenant, trace) in tenants.iter().zip(&mut *traces) {
        let duration = trace.span.end;
        let stay = tenant.present(duration);
        if matches!(tenant.arrivals, Pattern::BackToBack) {
            trace.span = stay;
            continue;
        }
        let has_run_out =
            (tenant.arrivals.trace()).is_some_and(|it| it.ends_within(trace.releases.len()));
        let end_of_work = end_of_work(trace).map_or(duration, |end| end.min(duration));
        trace.span.start = stay.start;
        if has_run_out {
            trace.span.end = end_of_work;
        } else if stay.end < duration {
            trace.span.end = end_of_work.max(stay.end);
        }
        // What the others do once a tenant has left is part of what the scenario asks.
        end_of_load = end_of_load.max(Some(if has_run_out { end_of_work } else { duration }));
    }
    // After that these have the GPU to themselves, which would flatter every policy.
    for (tenant, trace) in tenants.iter().zip(traces) {
        let end = end_of_load.filter(|&end| end > trace.span.start);
        if let (Pattern::BackToBack, Some(end)) = (&tenant.arrivals, end) {
            trace.span.end = end.min(trace.span.end);
        }
    }
}

/// When the last job ended, or the next would have come if that is later.
fn end_of_work(tenant: &TenantTrace) -> Option<Nanos> {
    let (first, last) = (*tenant.releases.first()?, *tenant.releases.last()?);
    let gaps = tenant.releases.len() - 1;
    let mean_gap = Nanos((last - first).0 / gaps.max(1) as u64);
    Some(tenant.jobs.get(gaps)?.end.max(last + mean_gap))
}
