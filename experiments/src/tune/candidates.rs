//! The plans that `fgpu tune` tries under each mechanism.

use std::fmt;

use fgpu_core::{Mechanism, Params, PolicyRegistry};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use crate::manifest::{PolicySpec, Scenario, Tenant};

/// MPS's percentages for latency-critical tenants, and for best-effort ones.
const CRITICAL_PERCENTAGES: [u8; 4] = [100, 75, 50, 25];
const BEST_EFFORT_PERCENTAGES: [u8; 6] = [12, 25, 38, 50, 75, 100];
/// The percentages of the SMs that latency-critical tenants have under `slack`.
const SHARES: [u8; 5] = [50, 25, 38, 75, 100];
/// An H100 has as many GPCs, colors and MIG memory slices.
const EIGHTHS: usize = 8;

/// A policy's table, as a manifest has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    kind: &'static str,
    pub mechanism: Mechanism,
    params: Params,
}

impl Candidate {
    /// All for `scenario` under `mechanism`. Of two that are as good, the earlier is the plainer.
    pub fn all(scenario: &Scenario, mechanism: Mechanism) -> Vec<Self> {
        let with = |kind, params: Option<(&str, Value)>| Self {
            kind,
            mechanism,
            params: Params::from_iter(params.map(|(key, value)| (key.into(), value))),
        };
        let is_critical = |tenant: &Tenant| tenant.deadline.is_some();
        let by_tenant = |critical: usize, best_effort: usize| {
            let entry = |it: &Tenant| {
                (
                    it.name.to_string(),
                    json!(if is_critical(it) {
                        critical
                    } else {
                        best_effort
                    }),
                )
            };
            Value::Object(scenario.tenants.iter().map(|it| entry(it)).collect())
        };
        let critical = scenario.tenants.iter().filter(|it| is_critical(it)).count();
        let best_effort = scenario.tenants.len() - critical;
        let mut all = vec![with("equal", None)];
        if mechanism == Mechanism::Yield {
            all = Vec::from_iter(SHARES.map(|share| with("slack", Some(("share", json!(share))))));
        } else if mechanism.has_percentages() {
            let pairs = iproduct!(CRITICAL_PERCENTAGES, BEST_EFFORT_PERCENTAGES);
            let percent = |(a, b): (u8, u8)| Some(("percent", by_tenant(a.into(), b.into())));
            all.extend(pairs.map(|pair| with("manual", percent(pair))));
        } else if mechanism.keeps_sms_apart() && best_effort > 0 {
            let weights =
                |eighths| by_tenant(eighths * best_effort, (EIGHTHS - eighths) * critical);
            all.extend((1..EIGHTHS).map(|it| with("weighted", Some(("weights", weights(it))))));
        }
        all.extend(mechanism.can_pace().then(|| with("deadline", None)));
        all.dedup();
        all
    }

    /// It is built in, whatever a program has registered under its name.
    pub fn spec(&self) -> PolicySpec {
        let registry = PolicyRegistry::default();
        let kind = registry.find(self.kind).expect("it is built in");
        PolicySpec::new(kind, self.mechanism, self.params.clone())
    }

    pub fn table(&self) -> Params {
        let keys = [
            ("kind", json!(self.kind)),
            ("mechanism", json!(self.mechanism)),
        ];
        let keys = keys.map(|(key, value)| (key.to_owned(), value));
        keys.into_iter().chain(self.params.clone()).collect()
    }
}

/// As in `manual (percent: batch 25, service 100)`.
impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind)?;
        self.params
            .iter()
            .try_for_each(|(key, value)| match value.as_object() {
                Some(table) => {
                    let entries = table.iter().map(|(name, value)| format!("{name} {value}"));
                    write!(f, " ({key}: {})", entries.format(", "))
                }
                None => write!(f, " ({key} {value})"),
            })
    }
}
