//! Screens random task sets with predictions, and runs single ones in full.

use std::sync::Arc;

use fgpu_analysis::Played;
use fgpu_core::{Infeasible, Placement, Plan, Predictor, View};

use super::policy::{ask, new_policy};
use super::predictor::CellPredictor;
use super::screen::Screen;
use super::{Executor, Measured, check_running};
use crate::cell::{
    Cell, CoRun, Family, Outcome, Planner, TaskSet, TaskSetPart, TaskSetWork, baseline, demands,
};

pub fn measure(executor: &Executor<'_>, cell: &Cell<'_>, work: &TaskSetWork<'_>) -> Measured {
    let family = Family::new(cell.manifest, work.family);
    let draw = |set| {
        family.draw(set, |workload| {
            let alone = baseline(cell.manifest, work.predictions.device, workload)?;
            Ok(executor.predict(&alone)?.mean)
        })
    };
    match work.part {
        TaskSetPart::Screen { tenants } => {
            let verdict = |set| {
                check_running(executor.stop)?;
                let screened = screen(executor, cell, work, &draw(set)?)?;
                Ok(screened.is_ok_and(|(_, is_accepted)| is_accepted))
            };
            let verdicts: Measured<_> = family.sets_of(tenants).map(verdict).collect();
            verdicts.map(Outcome::Verdicts)
        }
        TaskSetPart::Simulate { set } => {
            let set = draw(set)?;
            let plan = match screen(executor, cell, work, &set)? {
                Ok((plan, _)) => plan,
                Err(Infeasible(reason)) => return Ok(Outcome::Jobs(Played::Refused(reason))),
            };
            let co_run = CoRun {
                mechanism: work.policy.mechanism,
                tenants: set.tenants,
                planner: Planner::Fixed(Arc::new(plan)),
                stopping_rule: set.stopping_rule,
            };
            executor.co_run(cell, &co_run, None)
        }
    }
}

/// The policy's plan for `set`, and whether each tenant keeps its deadline in it beside the worst
/// neighbors.
fn screen(
    executor: &Executor<'_>,
    cell: &Cell<'_>,
    work: &TaskSetWork<'_>,
    set: &TaskSet,
) -> Measured<Result<(Plan, bool), Infeasible>> {
    let mechanism = work.policy.mechanism;
    let predictor = CellPredictor::new(executor, cell, mechanism, &set.tenants, work.predictions);
    let screen = Screen(&predictor);
    let demands = demands(cell.manifest, &set.tenants, set.stopping_rule);
    let view = View::new(&cell.device.layout, mechanism, &demands);
    let answer = ask(&view, &mut *new_policy(work.policy)?, &screen);
    let answer = predictor.check().and(answer)?;
    let partitions = answer.iter().flat_map(Plan::partitions);
    for (tenant, (demand, partition)) in demands.iter().zip(partitions).enumerate() {
        let worst = screen.runtime(tenant, Placement::BesideWorst(partition))?;
        if demand.missed(worst.p99) > 0.0 {
            return Ok(answer.clone().map(|plan| (plan, false)));
        }
    }
    Ok(answer.map(|plan| (plan, true)))
}
