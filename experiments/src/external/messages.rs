//! What fgpu and an external policy write to each other.

use fgpu_core::{
    Arrivals, Bandwidth, Bytes, Demand, Infeasible, Nanos, Params, Partition, Placement, Plan,
    Prediction, Predictor, Progress, Status, Urgency, View,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// So much of a line that is no reply is shown.
const SHOWN_CHARS: usize = 80;

/// A line from the policy.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Ask(Box<Question>),
    Plan(Vec<Share>),
    Refusal(String),
}

/// With none of its placements, it asks about the whole device.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    tenant: usize,
    alone: Option<Share>,
    beside_worst: Option<Share>,
    among: Option<Vec<Share>>,
}

/// A [`Partition`], of which only the SMs must be given.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Share {
    sms: Vec<usize>,
    colors: Option<Vec<usize>>,
    budget_bytes_per_s: Option<u64>,
    #[serde(default)]
    paused: bool,
    #[serde(default)]
    priority: bool,
    urgency: Option<Urgency>,
    checkpoints_ns: Option<Nanos>,
}

impl Reply {
    pub fn parse(line: &str) -> Result<Self, String> {
        serde_json::from_str(line).map_err(|cause| {
            let start = String::from_iter(line.trim().chars().take(SHOWN_CHARS));
            format!("wrote {start:?}, which is no `ask`, `plan` or `refusal`: {cause}")
        })
    }
}

impl Question {
    /// The line with its prediction, or with why there is none.
    pub fn answer(self, view: &View<'_>, model: &dyn Predictor) -> Value {
        match self.predict(view, model) {
            Ok(it) => json!({ "mean_ns": it.mean, "p99_ns": it.p99 }),
            Err(Infeasible(cause)) => json!({ "error": cause }),
        }
    }

    fn predict(self, view: &View<'_>, model: &dyn Predictor) -> Result<Prediction, Infeasible> {
        let ask = |placement: Placement<'_>| Ok(model.runtime(self.tenant, placement)?);
        match (self.alone, self.beside_worst, self.among) {
            (None, None, None) => ask(Placement::Unpartitioned),
            (Some(own), None, None) => ask(Placement::Alone(&own.partition(view)?)),
            (None, Some(own), None) => ask(Placement::BesideWorst(&own.partition(view)?)),
            (None, None, Some(all)) => {
                ask(Placement::Among(&view.plan_of(partitions(view, all)?)?))
            }
            _ => Err(Infeasible(
                "a question has only one of `alone`, `beside_worst` and `among`".into(),
            )),
        }
    }
}

impl Share {
    fn of(partition: &Partition) -> Self {
        Self {
            sms: partition.sms.iter().collect(),
            colors: Some(partition.colors.iter().collect()),
            budget_bytes_per_s: partition.budget.map(|it| it.0),
            paused: partition.paused,
            priority: partition.has_priority,
            urgency: partition.urgency,
            checkpoints_ns: partition.checkpoints,
        }
    }

    /// It has no memory yet.
    fn partition(self, view: &View<'_>) -> Result<Partition, Infeasible> {
        let (layout, mechanism) = (view.layout, view.mechanism);
        let colors = match self.colors {
            Some(colors) => colors,
            None if !mechanism.colors_memory() => layout.all_colors().iter().collect(),
            None => {
                return Err(Infeasible(format!(
                    "under {mechanism} a partition needs `colors`"
                )));
            }
        };
        // A set is as large as its greatest member, so these are checked before one is made.
        for (what, members, count) in [
            ("SM", &self.sms, layout.sm_count()),
            ("color", &colors, layout.color_count()),
        ] {
            if let Some(member) = members.iter().find(|&&it| it >= count) {
                return Err(Infeasible(format!(
                    "{} has no {what} {member}",
                    layout.name
                )));
            }
        }
        let (sms, colors) = (self.sms.into_iter().collect(), colors.into_iter().collect());
        let mut partition = Partition::new(sms, colors, Bytes(0));
        partition.budget = self.budget_bytes_per_s.map(Bandwidth);
        (partition.paused, partition.has_priority) = (self.paused, self.priority);
        (partition.urgency, partition.checkpoints) = (self.urgency, self.checkpoints_ns);
        partition.check_under(mechanism).map_err(Infeasible)?;
        Ok(partition)
    }
}

fn partitions(view: &View<'_>, shares: Vec<Share>) -> Result<Vec<Partition>, Infeasible> {
    shares.into_iter().map(|it| it.partition(view)).collect()
}

/// The plan that a policy means by `shares`, if that serves the tenants.
pub fn plan(view: &View<'_>, shares: Vec<Share>) -> Result<Plan, Infeasible> {
    let plan = view.plan_of(partitions(view, shares)?)?;
    view.check(&plan).map(|()| plan)
}

/// The line that asks for a plan.
pub fn view_message(view: &View<'_>, params: &Params) -> Value {
    let layout = view.layout;
    let tenant = |it: &Demand| {
        let releases = match &it.arrivals {
            // They may be millions, and never change.
            Arrivals::At(releases) if view.progress.is_none() => Some(releases),
            _ => None,
        };
        json!({
            "name": it.name,
            "weight": it.weight,
            "memory_bytes": it.memory,
            "deadline_ns": it.deadline,
            "percentile": it.deadline.map(|_| it.percentile),
            "releases_ns": releases,
        })
    };
    json!({
        "params": params,
        "mechanism": view.mechanism,
        "device": {
            "name": layout.name,
            "sm_sides": layout.sm_sides,
            "sm_gpcs": layout.sm_gpcs,
            "sm_grain": layout.sm_grain,
            "color_sides": layout.color_sides,
            "memory_bytes": layout.memory,
        },
        "tenants": Vec::from_iter(view.tenants.iter().map(tenant)),
        "progress": view.progress.map(progress),
    })
}

fn progress(progress: Progress<'_>) -> Value {
    let status = |it: &Status| {
        json!({
            "has_joined": it.has_joined,
            "has_left": it.has_left,
            "pending": it.pending,
            "idle_for_ns": it.idle_for,
            "finished_ns": Vec::from_iter(it.finished.iter().map(|job| [job.start, job.end])),
        })
    };
    json!({
        "now_ns": progress.now,
        "plan": Vec::from_iter(progress.plan.partitions().iter().map(Share::of)),
        "tenants": Vec::from_iter(progress.tenants.iter().map(status)),
    })
}
