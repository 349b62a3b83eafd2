//! What figures call things: the manifest's names for them, or else names that a reader knows.

use std::collections::{BTreeMap, HashMap};

use fgpu_analysis::{Label, Selection, TenantRow, distinct, grouped, printable};
use fgpu_core::Mechanism;
use serde::{Deserialize, Serialize};

#[rustfmt::skip]
const DEVICES: [(&str, &str); 7] = [
    ("gtx1070", "GTX 1070"), ("gtx1080", "GTX 1080"), ("v100", "V100"), ("a100", "A100"),
    ("h100", "H100"), ("h200", "H200"), ("rtx4090", "RTX 4090"),
];

#[rustfmt::skip]
const WORKLOADS: [(&str, &str); 12] = [
    ("alexnet", "AlexNet"), ("bert", "BERT"), ("resnet50", "ResNet-50"), ("llm", "LLM"),
    ("mm", "MM"), ("sn", "SN"), ("va", "VA"), ("sp", "SP"), ("fwt", "FWT"), ("cfd", "CFD"),
    ("bfs", "BFS"), ("fma", "FMA"),
];

#[rustfmt::skip]
const POLICIES: [(&str, &str); 7] = [
    ("equal", "Equal shares"), ("weighted", "Weighted shares"), ("manual", "Manual plan"),
    ("utility", "Utility"), ("deadline", "Deadline"), ("feedback", "Feedback"), ("slack", "Slack"),
];

/// What a sweep adds to a mechanism's name. Of two that begin alike, the longer is first.
#[rustfmt::skip]
const SUFFIXES: [(&str, &str); 7] = [
    ("shared-pages", "shared pages"), ("shared", "shared colors"), ("no-early", "no early launch"),
    ("early", "early launch"), ("green", "green contexts"), ("persistent", "persistent blocks"),
    ("identity", "identity pages"),
];

/// A manifest's `[figures]`, as `run.json` keeps it. No cell depends on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FigureOptions {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<Label, String>,
    #[serde(flatten)]
    pub selection: Selection,
}

impl FigureOptions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A policy that only sets up one of NVIDIA's mechanisms, and that a reader knows by that.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub mechanism: Mechanism,
    /// Each tenant's active thread percentage, where the policy gives one.
    pub percent: BTreeMap<String, f64>,
    pub launches_early: bool,
}

impl Baseline {
    /// As in `100/38%`: the latency-critical tenants' percentages, and then the others'.
    fn setting(&self, tenants: &[&TenantRow]) -> String {
        let percents = [true, false].map(|is_critical| {
            let own = (tenants.iter()).filter(|it| it.deadline_us.is_some() == is_critical);
            let own = own.filter_map(|it| self.percent.get(it.tenant.as_str()));
            distinct(own.map(f64::to_string)).join("+")
        });
        let early = if self.launches_early {
            ", early launch"
        } else {
            ""
        };
        match percents {
            [critical, others] if critical.is_empty() || others.is_empty() => early.into(),
            [critical, others] => format!(" {critical}/{others}%{early}"),
        }
    }
}

/// What a name in a table stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Device,
    Mechanism,
    Policy,
    /// Or a tenant, which by default has its workload's name.
    Workload,
    /// Or a family of task sets.
    Scenario,
}

#[derive(Clone, Debug, Default)]
pub struct Names {
    given: HashMap<String, String>,
    baselines: HashMap<String, String>,
}

impl Names {
    /// A baseline gets its setting too, if others of its mechanism are shown beside it.
    pub fn new(
        options: &FigureOptions,
        baselines: &BTreeMap<Label, Baseline>,
        tenants: &[TenantRow],
    ) -> Self {
        let given = options.names.iter();
        let mut names = Self {
            given: (given.map(|(name, shown)| (name.to_string(), printable(shown)))).collect(),
            baselines: HashMap::new(),
        };
        let shown = (baselines.iter()).filter(|(name, _)| options.selection.has_policy(name));
        for (mechanism, alike) in grouped(shown, |(_, it)| it.mechanism) {
            let plain = names.mechanism(mechanism.name());
            let setting = |(name, baseline): &(&Label, &Baseline)| {
                let own = tenants.iter().filter(|row| row.policy.base() == **name);
                baseline.setting(&Vec::from_iter(own))
            };
            for (setting, same) in grouped(&alike, |it| setting(it)) {
                for (name, _) in &same {
                    let shown = match (alike.len(), same.len()) {
                        (1, _) => plain.clone(),
                        (_, 1) => format!("{plain}{setting}"),
                        _ => format!("{plain} ({name})"),
                    };
                    names.baselines.insert(name.to_string(), shown);
                }
            }
        }
        names
    }

    pub(crate) fn of(&self, role: Role, label: &Label) -> String {
        let base = label.base();
        let (name, axes) = label.as_str().split_at(base.as_str().len());
        let known = |all: &[(&str, &str)]| Some(all.iter().find(|it| it.0 == name)?.1.to_owned());
        let default = || match role {
            Role::Device => known(&DEVICES),
            Role::Workload => known(&WORKLOADS),
            Role::Mechanism => Some(self.mechanism(name)),
            Role::Policy => (self.baselines.get(name).cloned())
                .or_else(|| known(&POLICIES))
                .or_else(|| name.parse::<Mechanism>().ok().map(|_| self.mechanism(name))),
            Role::Scenario => None,
        };
        let shown = self.given.get(name).cloned().or_else(default);
        shown.unwrap_or_else(|| name.into()) + axes
    }

    /// Whether the name of `policy` gives its percentages.
    pub(crate) fn has_percentages(&self, policy: &Label) -> bool {
        let base = policy.base();
        let default = self.baselines.get(base.as_str());
        !self.given.contains_key(base.as_str()) && default.is_some_and(|it| it.contains('%'))
    }

    /// A scenario or a family of task sets, and its device.
    pub(crate) fn scenario_on(&self, scenario: &Label, device: &Label) -> String {
        let (scenario, device) = (
            self.of(Role::Scenario, scenario),
            self.of(Role::Device, device),
        );
        format!("“{scenario}” on the {device}")
    }

    /// A device and its number of partitions.
    pub(crate) fn split(&self, device: &Label, partitions: usize) -> String {
        let plural = if partitions == 1 { "" } else { "s" };
        format!(
            "the {} in {partitions} partition{plural}",
            self.of(Role::Device, device)
        )
    }

    fn mechanism(&self, name: &str) -> String {
        let splits = Mechanism::ALL.iter().filter_map(|&mechanism| {
            let rest = name.strip_prefix(mechanism.name())?;
            (rest.is_empty() || rest.starts_with('-')).then_some((mechanism, rest))
        });
        let Some((mechanism, mut rest)) = splits.min_by_key(|(_, rest)| rest.len()) else {
            return name.into();
        };
        let given = self.given.get(mechanism.name());
        let mut shown = given.map_or(title(mechanism), String::as_str).to_owned();
        while let Some(suffixes) = rest.strip_prefix('-') {
            let word = suffixes.split('-').next().unwrap_or_default();
            let known = SUFFIXES.into_iter().find(|it| suffixes.starts_with(it.0));
            let (suffix, words) = known.unwrap_or((word, word));
            shown += &format!(", {}", words.replace("GBps", " GB/s"));
            rest = &suffixes[suffix.len()..];
        }
        shown + rest
    }
}

fn title(mechanism: Mechanism) -> &'static str {
    match mechanism {
        Mechanism::TimeSlice => "Time slicing",
        Mechanism::Mps => "MPS",
        Mechanism::MpsQos => "MPS QoS",
        Mechanism::MpsPriority => "MPS priority",
        Mechanism::Mig => "MIG (modeled)",
        Mechanism::Yield => "Yielding",
        Mechanism::Sm => "SMs only",
        Mechanism::SmColor => "SMs + colors",
        _ => mechanism.name(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_keep_their_suffixes_and_axes_under_any_name() {
        let label = |text: &str| Label::try_from(text.to_owned()).unwrap();
        let options = FigureOptions {
            names: [(label("sm-color"), "Ours".into())].into(),
            ..FigureOptions::default()
        };
        let names = Names::new(&options, &BTreeMap::new(), &[]);
        for (role, name, expected) in [
            (Role::Mechanism, "mps-qos-early", "MPS QoS, early launch"),
            (Role::Mechanism, "sm-3+1-750GBps", "SMs only, 3+1, 750 GB/s"),
            (
                Role::Mechanism,
                "sm-color-no-early",
                "Ours, no early launch",
            ),
            (Role::Mechanism, "smart", "smart"),
            (Role::Policy, "slack margin=5", "Slack margin=5"),
            (Role::Workload, "equal", "equal"),
            (Role::Device, "gtx1070", "GTX 1070"),
        ] {
            assert_eq!(names.of(role, &label(name)), expected);
        }
    }
}
