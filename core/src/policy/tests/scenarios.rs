//! The policies that predict, on a model whose best plans can be worked out by hand.

use serde_json::{Value, json};

use super::card;
use crate::*;

/// By tenant, the microseconds that a job takes on one SM and through one color. The slower counts.
pub(super) struct Roofline {
    pub tenants: Vec<(u64, u64)>,
    /// In percent, beside the worst neighbors.
    pub slowdown: u64,
    /// Of every tenant.
    pub footprint: Bytes,
}

impl Predictor for Roofline {
    fn runtime(&self, tenant: usize, placement: Placement<'_>) -> Result<Prediction, BackendError> {
        let whole = Partition::new((0..128).collect(), (0..8).collect(), Bytes(0));
        let (partition, percent) = match placement {
            Placement::Unpartitioned => (&whole, 100),
            Placement::Alone(partition) => (partition, 100),
            Placement::BesideWorst(partition) => (partition, 100 + self.slowdown),
            Placement::Among(plan) => (&plan.partitions()[tenant], 100),
        };
        if let Placement::Alone(partition) = placement
            && partition.memory_limit < self.footprint
        {
            return Err(BackendError::Unsupported("it does not fit".into()));
        }
        let (compute, memory) = self.tenants[tenant];
        let time = (compute * 1000 / partition.sms.len() as u64)
            .max(memory * 1000 / partition.colors.len() as u64);
        Ok(Prediction::of(&[Nanos(time * percent / 100)]).unwrap())
    }
}

const COMPUTES: (u64, u64) = (16_000, 0);
const STREAMS: (u64, u64) = (0, 1000);

fn model(tenants: &[(u64, u64)], slowdown: u64) -> Roofline {
    let tenants = tenants.to_vec();
    Roofline {
        tenants,
        slowdown,
        footprint: Bytes(0),
    }
}

fn policy(kind: &str, params: Value) -> Result<Box<dyn Policy>, ParamError> {
    let registry = PolicyRegistry::default();
    registry
        .find(kind)
        .unwrap()
        .build(params.as_object().unwrap())
}

/// Tenants a, b, and so on, with these deadlines in microseconds. With 0 one is best-effort.
fn tenants(deadlines: &[u64]) -> Vec<Demand> {
    let demand = |(name, &deadline): (char, &u64)| Demand {
        deadline: (deadline > 0).then(|| Nanos::micros(deadline)),
        ..Demand::new(name)
    };
    ('a'..).zip(deadlines).map(demand).collect()
}

fn chip() -> Layout {
    card([&[16; 4], &[16; 4]])
}

/// `number of SMs/colors`, with a budget after `@` and `z` for a pause, or the refusal.
fn show(plan: Result<Plan, Infeasible>) -> String {
    let one = |it: &Partition| {
        let budget = it.budget.map(|it| format!("@{}", it.as_gb_per_s()));
        let paused = if it.paused { "z" } else { "" };
        let (sms, budget) = (it.sms.len(), budget.unwrap_or_default());
        format!("{sms}/{}{budget}{paused}", it.colors)
    };
    plan.map_or_else(
        |reason| reason.0,
        |plan| Vec::from_iter(plan.partitions().iter().map(one)).join(" "),
    )
}

fn planned(kind: &str, params: Value, demands: &[Demand], model: &Roofline) -> String {
    let layout = chip();
    let view = View::new(&layout, Mechanism::SmColor, demands);
    show(policy(kind, params).unwrap().plan(&view, model))
}

#[test]
fn deadline_gives_each_the_least_of_both_resources() {
    let model = model(&[COMPUTES, STREAMS, COMPUTES, COMPUTES], 0);
    let sized = |deadlines, margin: u8| {
        planned(
            "deadline",
            json!({ "margin": margin }),
            &tenants(deadlines),
            &model,
        )
    };
    assert_eq!(sized(&[400, 500, 0, 0], 0), "48/0 16/4-5 48/6-7 16/1-3");
    assert_eq!(sized(&[400, 500, 0, 0], 15), "48/0 16/4-6 48/7 16/1-3");
}

#[test]
fn deadline_sizes_for_the_worst_neighbors() {
    let demands = tenants(&[1000, 0, 0]);
    let sized = |slowdown| {
        let model = model(&[COMPUTES; 3], slowdown);
        planned("deadline", json!({ "margin": 0 }), &demands, &model)
    };
    assert_eq!(sized(0), "16/0 64/4-7 48/1-3");
    assert_eq!(sized(150), "48/0 64/4-7 16/1-3");
}

#[test]
fn deadline_names_the_demand_that_fails_and_one_that_fits() {
    let model = model(&[COMPUTES; 2], 0);
    let sized = |demands: &[Demand]| planned("deadline", json!({ "margin": 0 }), demands, &model);
    let mut demands = tenants(&[100, 0]);
    let refusal = sized(&demands);
    assert!(refusal.starts_with("`a` keeps its deadline only if a job takes at most 100µs"));
    assert!(
        refusal.contains("with a deadline of 142.857µs"),
        "{refusal}"
    );
    demands[0].deadline = Some(Nanos(142_857));
    assert_eq!(sized(&demands), "112/0 16/4-7");
}

#[test]
fn deadline_backtracks_when_its_first_choices_leave_no_side_whole() {
    let mut demands = tenants(&[500, 500, 2000]);
    demands[2].memory = Bytes(chip().memory.0 / 2);
    let plan = planned(
        "deadline",
        json!({ "margin": 0 }),
        &demands,
        &model(&[COMPUTES; 3], 0),
    );
    assert_eq!(plan, "32/0 32/1 64/4-7");
}

#[test]
fn slack_gives_best_effort_tenants_all_sms_and_the_others_half_with_priority() {
    let (layout, mut demands) = (chip(), tenants(&[2000, 0, 0]));
    demands[1].weight = 3;
    let (view, model) = (
        View::new(&layout, Mechanism::Yield, &demands),
        model(&[COMPUTES; 3], 900),
    );
    let mut slack = policy("slack", json!({ "margin": 20 })).unwrap();
    let plan = view.ask(&mut *slack, &model).unwrap();
    assert_eq!(show(Ok(plan.clone())), "64/0-7 96/0-7 32/0-7");
    let [service, heavy, light] = plan.partitions() else {
        panic!()
    };
    let [target, runtime, widened] = [1900, 300, 150].map(Nanos::micros);
    assert_eq!(
        service.urgency,
        Some(Urgency::new(target, runtime, widened))
    );
    assert!(service.has_priority && !heavy.has_priority);
    assert_eq!(light.checkpoints, Some(Nanos::micros(150)));
    assert_eq!(light.sms.intersection(&service.sms).len(), 16);
    assert!(light.sms.intersection(&heavy.sms).is_empty());

    let status = |has_left| Status {
        has_joined: true,
        has_left,
        ..Status::default()
    };
    let statuses = [false, true, false].map(status);
    let progress = Some(Progress::new(Nanos(1), &plan, &statuses));
    let later = View { progress, ..view }.ask(&mut *slack, &model).unwrap();
    assert_eq!(
        (&later.partitions()[0], later.partitions()[2].sms.len()),
        (service, 128)
    );
    assert!(planned("slack", json!({}), &demands, &model).contains("needs the mechanism yield"));
}

/// Tenant 1 has jobs of 10 ms, whose blocks stall a tenant that shares its SMs.
struct LongBlocks;

impl Predictor for LongBlocks {
    fn runtime(&self, tenant: usize, placement: Placement<'_>) -> Result<Prediction, BackendError> {
        let is_stalled = matches!(placement, Placement::Among(plan)
            if !plan.partitions()[0].sms.intersection(&plan.partitions()[1].sms).is_empty());
        let micros = if tenant == 1 || is_stalled {
            10_000
        } else {
            100
        };
        Ok(Prediction::of(&[Nanos::micros(micros)]).unwrap())
    }
}

#[test]
fn slack_keeps_a_neighbor_off_the_sms_if_it_could_not_leave_them_in_time() {
    let sms = |deadline| {
        let (layout, demands) = (chip(), tenants(&[deadline, 0]));
        let view = View::new(&layout, Mechanism::Yield, &demands);
        show(view.ask(&mut *policy("slack", json!({})).unwrap(), &LongBlocks))
    };
    assert_eq!(
        [1000, 100_000].map(sms),
        ["64/0-7 64/0-7", "64/0-7 128/0-7"]
    );
}

#[test]
fn slack_leaves_no_sms_idle_for_a_tenant_that_joins_later() {
    let (layout, mut demands) = (chip(), tenants(&[100_000, 0, 0]));
    let (start, end) = (Nanos::millis(29), Nanos(u64::MAX));
    demands[2].arrivals = Arrivals::During(Interval { start, end });
    let view = View::new(&layout, Mechanism::Yield, &demands);
    let plan = view.ask(
        &mut *policy("slack", json!({})).unwrap(),
        &model(&[COMPUTES; 3], 0),
    );
    assert_eq!(show(plan), "64/0-7 128/0-7 128/0-7");
}

#[test]
fn memory_takes_colors_that_speed_would_not() {
    let mut demands = tenants(&[2000, 0, 0]);
    demands[0].memory = Bytes(chip().memory.0 / 4 + 1);
    let plan = planned("deadline", json!({}), &demands, &model(&[COMPUTES; 3], 0));
    assert_eq!(plan, "16/0-2 64/4-7 48/3");
}

#[test]
fn nothing_is_predicted_where_a_tenant_does_not_fit() {
    let footprint = Bytes(chip().memory.0 / 8 + 1);
    let mut demands = tenants(&[2000, 0]);
    demands.iter_mut().for_each(|it| it.memory = footprint);
    let model = Roofline {
        footprint,
        ..model(&[COMPUTES; 2], 0)
    };
    for kind in ["utility", "deadline", "feedback"] {
        let plan = planned(kind, json!({}), &demands, &model);
        assert!(plan.starts_with("64/"), "{kind}: {plan}");
    }
}

#[test]
fn utility_pairs_a_tenant_that_computes_with_one_that_streams() {
    let model = model(&[COMPUTES, COMPUTES, STREAMS, STREAMS], 0);
    let plan = planned("utility", json!({}), &tenants(&[0; 4]), &model);
    let sms: Vec<_> = plan.split(' ').map(|it| &it[..2]).collect();
    assert_eq!(sms, ["48", "48", "16", "16"], "{plan}");
    assert_eq!(plan.matches('-').count(), 2, "{plan}");
}

#[test]
fn manual_follows_its_tables_and_names_what_they_lack() {
    let manual = |params| planned("manual", params, &tenants(&[0, 0]), &model(&[], 0));
    let sms = json!({ "a": "0-15", "b": "64-127" });
    let colors = json!({ "a": "0", "b": "4-7" });
    let whole = json!({ "sms": sms, "colors": colors, "budgets": { "b": "90 GB/s" } });
    assert_eq!(manual(whole), "16/0 64/4-7@90");
    assert!(manual(json!({ "sms": sms })).contains("`a` needs an entry in `colors`"));
    assert!(manual(json!({ "sms": { "c": "0-1" } })).contains("tenant"));
    let misspelt = json!({ "sms": sms, "colors": colors, "budgets": { "B": "90 GB/s" } });
    assert_eq!(manual(misspelt), "write the tenant `B` as `b`");
    assert!(policy("manual", json!({ "percent": { "a": 101 } })).is_err());
    assert!(policy("deadline", json!({ "margn": 1 })).is_err());
}

#[test]
fn ceilings_may_overlap_under_mps_qos_alone() {
    let (layout, demands) = (chip(), tenants(&[0, 0]));
    let under = |mechanism, params| {
        let view = View::new(&layout, mechanism, &demands);
        show(
            policy("manual", params)
                .unwrap()
                .plan(&view, &model(&[], 0)),
        )
    };
    let percent = json!({ "percent": { "a": 100, "b": 25 } });
    assert_eq!(under(Mechanism::MpsQos, percent), "128/0-7 32/0-7");
    let refusal = under(
        Mechanism::Sm,
        json!({ "sms": { "a": "0-15", "b": "0-31" } }),
    );
    assert!(refusal.contains("0-15"), "{refusal}");
}

/// Steps `feedback` through a run of a critical tenant and two best-effort ones.
struct Followed {
    policy: Box<dyn Policy>,
    demands: Vec<Demand>,
    plan: Plan,
}

impl Followed {
    fn new(deadline: u64) -> Self {
        Self::with(deadline, &[COMPUTES, STREAMS, COMPUTES], 2)
    }

    /// `weight` is the second tenant's.
    fn with(deadline: u64, costs: &[(u64, u64)], weight: u8) -> Self {
        Self::set(json!({}), deadline, costs, weight)
    }

    fn set(params: Value, deadline: u64, costs: &[(u64, u64)], weight: u8) -> Self {
        let mut policy = policy("feedback", params).unwrap();
        let (layout, mut demands) = (chip(), tenants(&[deadline, 0, 0]));
        demands[0].arrivals = Arrivals::At(vec![Nanos(0), Nanos::millis(100)]);
        demands[1].weight = weight;
        let view = View::new(&layout, Mechanism::SmColor, &demands);
        let plan = policy.plan(&view, &model(costs, 0)).unwrap();
        Self {
            policy,
            demands,
            plan,
        }
    }

    fn at(&mut self, millis: u64, critical: Status) -> String {
        let busy = Status {
            has_joined: true,
            pending: 1,
            ..Status::default()
        };
        let (layout, statuses) = (chip(), [critical, busy.clone(), busy]);
        let mut view = View::new(&layout, Mechanism::SmColor, &self.demands);
        view.progress = Some(Progress::new(Nanos::millis(millis), &self.plan, &statuses));
        self.plan = self.policy.plan(&view, &model(&[], 0)).unwrap();
        show(Ok(self.plan.clone()))
    }
}

fn idle(millis: u64) -> Status {
    Status {
        has_joined: true,
        idle_for: Nanos::millis(millis),
        ..Status::default()
    }
}

#[test]
fn feedback_lends_sms_only_if_they_come_back_in_time() {
    let mut relaxed = Followed::new(10_000);
    assert_eq!(relaxed.at(4, idle(4)), "16/0 64/4-7 48/1-3");
    assert_eq!(relaxed.at(5, idle(5)), "16/0z 64/4-7 64/1-3");
    assert_eq!(
        relaxed.at(
            6,
            Status {
                pending: 1,
                ..idle(0)
            }
        ),
        "16/0 64/4-7 48/1-3"
    );
    let mut tight = Followed::new(2000);
    assert_eq!(tight.at(50, idle(50)), "16/0 64/4-7 48/1-3");
    assert_eq!(
        tight.at(
            51,
            Status {
                has_left: true,
                ..idle(0)
            }
        ),
        "16/0z 64/4-7 64/1-3"
    );
}

#[test]
fn feedback_places_and_lends_for_the_most_throughput() {
    // With three colors, the last tenant could hardly use the loan. With four, it can.
    let mut traded = Followed::with(10_000, &[COMPUTES, STREAMS, (16_000, 900)], 1);
    assert_eq!(traded.at(5, idle(5)), "16/0z 48/1-3 80/4-7");
    // Here the colors on the far side can feed more SMs, and those on the near side cannot.
    let mut far = Followed::with(10_000, &[COMPUTES, (16_000, 800), (4800, 300)], 1);
    assert_eq!(far.at(5, idle(5)), "16/0z 80/4-7 48/1-3");
}

#[test]
fn feedback_helps_a_late_tenant_step_by_step_and_withdraws_in_calm() {
    let mut run = Followed::new(2000);
    let mut late_at = |millis: u64, released: u64| {
        run.at(millis - 4, idle(0));
        let (start, end) = (Nanos::millis(released), Nanos::millis(millis));
        run.at(
            millis,
            Status {
                finished: vec![Interval { start, end }; 3],
                ..idle(0)
            },
        )
    };
    assert_eq!(late_at(10, 0), "32/0 64/4-7 32/1-3");
    assert_eq!(late_at(15, 10), "32/0 64/4-7 32/1-3");
    assert_eq!(late_at(20, 12), "48/0 64/4-7 16/1-3");
    assert_eq!(late_at(30, 26), "48/0 64/4-7@400 16/1-3@400");
    assert_eq!(late_at(40, 36), "48/0 64/4-7@200 16/1-3@200");
    assert_eq!(run.at(239, idle(0)), "48/0 64/4-7@200 16/1-3@200");
    assert_eq!(run.at(240, idle(0)), "48/0 64/4-7@400 16/1-3@400");
    assert_eq!(run.at(440, idle(0)), "48/0 64/4-7 16/1-3");
    assert_eq!(run.at(640, idle(0)), "32/0 64/4-7 32/1-3");
}

#[test]
fn feedback_halves_no_budget_below_what_a_backend_takes() {
    let params = json!({ "budget": "3 GB/s" });
    let mut run = Followed::set(params, 2000, &[COMPUTES, STREAMS, COMPUTES], 2);
    let late_at = |millis: u64| {
        run.at(millis - 4, idle(0));
        let (start, end) = (Nanos::millis(millis - 4), Nanos::millis(millis));
        let finished = vec![Interval { start, end }; 3];
        run.at(
            millis,
            Status {
                finished,
                ..idle(0)
            },
        )
    };
    let [.., halved, least] = [10, 20, 30, 40, 50].map(late_at);
    assert_eq!(halved, "48/0 64/4-7@1.5 16/1-3@1.5");
    assert_eq!(least, "48/0 64/4-7@1 16/1-3@1");
}

#[test]
fn a_parameter_in_another_letter_case_is_not_ignored() {
    let model = model(&[COMPUTES, STREAMS, COMPUTES, COMPUTES], 0);
    let sized = |params| planned("deadline", params, &tenants(&[400, 500, 0, 0]), &model);
    assert_eq!(sized(json!({ "Margin": 0 })), sized(json!({ "margin": 0 })));
    assert_ne!(sized(json!({ "Margin": 0 })), sized(json!({})));
}

#[test]
fn an_extreme_parameter_is_refused_by_name_or_gives_a_plan_or_a_reason() {
    let numbers = json!([0, -1, 1e-300, 99.999, 1000, 1e300, u64::MAX, null]);
    let texts = json!([
        "",
        "0 s",
        "1000 years",
        "nan GB/s",
        "0 GB/s",
        "1 GB/s",
        "0-65535"
    ]);
    let values = [&numbers, &texts].map(|list| list.as_array().unwrap());
    let (layout, demands) = (chip(), tenants(&[2000, 0]));
    let mut plans = 0;
    for kind in PolicyRegistry::default().kinds() {
        let view = View::new(&layout, kind.mechanism(), &demands);
        for (name, default) in kind.defaults() {
            for value in values.into_iter().flatten() {
                let given = match default {
                    Value::Object(_) => json!({ name: { "a": value, "b": value } }),
                    _ => json!({ name: value }),
                };
                match policy(kind.name(), given) {
                    Err(error) => assert_eq!(&error.param, name),
                    Ok(mut policy) => match policy.plan(&view, &model(&[COMPUTES; 2], 10)) {
                        Ok(plan) => plans += view.check(&plan).map(|()| 1).unwrap(),
                        Err(Infeasible(reason)) => assert!(reason.contains("`a`"), "{reason}"),
                    },
                }
            }
        }
    }
    assert!(plans > 10, "{plans}");
}
