//! One way to share a device that a sweep asks for: its plan, and its name in tables.

use std::iter::once;

use fgpu_analysis::Label;
use fgpu_core::{
    Bandwidth, Bytes, Confinement, Equal, Infeasible, Layout, Mechanism, Pages, Plan, SharedColors,
    Sharing, Weighted, plan_for,
};
use toml::Spanned;

use super::settings::KeyValue;
use crate::manifest::Sweep;

/// The order of the fields is that of the tables.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variant {
    pub partitions: usize,
    /// The tenants' weights, unless they are equal.
    shares: Option<Vec<u8>>,
    pub mechanism: Mechanism,
    shared_colors: bool,
    confinement: Option<Confinement>,
    pages: Pages,
    /// Only a departure from the mechanism's default, so that naming the default is the same cell.
    early_launch: Option<bool>,
    /// Likewise only a departure.
    throttle: Option<bool>,
    /// Of each interferer.
    budget: Option<Bandwidth>,
    /// None, one for all tenants, or one for each.
    memory_limits: Vec<Bytes>,
}

impl Variant {
    /// That of the baselines.
    pub fn whole_gpu() -> Self {
        Self {
            partitions: 1,
            shares: None,
            mechanism: Mechanism::TimeSlice,
            shared_colors: false,
            confinement: None,
            pages: Pages::Private,
            early_launch: None,
            throttle: None,
            budget: None,
            memory_limits: Vec::new(),
        }
    }

    /// A sweep's variants, each with the place of its mechanism.
    pub fn all_of(sweep: &Sweep) -> impl Iterator<Item = Spanned<Self>> {
        let mechanisms = |&count| sweep.mechanisms.iter().map(move |each| (count, each));
        let pairs = sweep.partitions.iter().flat_map(mechanisms);
        pairs.flat_map(move |(partitions, written)| {
            let mechanism = *written.get_ref();
            let confinement = sweep.confinement.filter(|_| mechanism.can_pace());
            let early_launch =
                (sweep.early_launch).filter(|&on| on != mechanism.launches_early(confinement));
            let throttle = sweep.throttle.filter(|&on| on != mechanism.throttles());
            let budgets = sweep.budgets.iter().filter(move |_| partitions > 1);
            once(None)
                .chain(budgets.copied().map(Some))
                .map(move |budget| {
                    let variant = Self {
                        partitions,
                        shares: sweep.shares.clone(),
                        mechanism,
                        shared_colors: sweep.shared_colors,
                        confinement,
                        pages: sweep.pages.unwrap_or(Pages::Private),
                        early_launch,
                        throttle,
                        budget,
                        memory_limits: sweep.memory_limits.clone(),
                    };
                    Spanned::new(written.span(), variant)
                })
        })
    }

    /// All that can change a sample. A memory limit only decides whether a tenant may run.
    pub fn without_limits(&self) -> Self {
        Self {
            memory_limits: Vec::new(),
            ..self.clone()
        }
    }

    /// The same SMs, with no claim to any colors.
    pub fn without_colors(&self) -> Self {
        Self {
            mechanism: Mechanism::Sm,
            shared_colors: false,
            ..self.clone()
        }
    }

    /// Its value of each key of `[[sweep]]` that [`Self::label`] may tell.
    pub fn settings(&self, names_confinement: bool) -> [KeyValue; 8] {
        let mechanism = self.mechanism;
        let shares = (self.shares.clone()).unwrap_or_else(|| vec![1; self.partitions]);
        let early_launch =
            (self.early_launch).unwrap_or(mechanism.launches_early(self.confinement));
        let throttle = self.throttle.unwrap_or(mechanism.throttles());
        let pages = Some(self.pages).filter(|_| mechanism.colors_memory());
        let has_suffix = self.label(names_confinement) != Some(mechanism.into());
        [
            ("mechanisms", mechanism.to_string(), has_suffix),
            (
                "shared_colors",
                self.shared_colors.to_string(),
                self.shared_colors,
            ),
            ("shares", format!("{shares:?}"), self.shares.is_some()),
            ("confinement", or_empty(self.confinement), names_confinement),
            ("pages", or_empty(pages), self.pages != Pages::Private),
            (
                "early_launch",
                early_launch.to_string(),
                self.early_launch.is_some(),
            ),
            ("throttle", throttle.to_string(), self.throttle.is_some()),
            ("budgets", or_empty(self.budget), self.budget.is_some()),
        ]
        .map(|(key, value, is_in_name)| KeyValue {
            key,
            value,
            is_in_name,
        })
    }

    /// The part of the device that is due to the first tenant.
    pub fn measured_share(&self) -> f64 {
        match &self.shares {
            Some(shares) => {
                f64::from(shares[0]) / shares.iter().map(|&s| f64::from(s)).sum::<f64>()
            }
            None => 1.0 / self.partitions as f64,
        }
    }

    /// The mechanism with a suffix for each departure from the defaults, unless that is too long.
    pub fn label(&self, names_confinement: bool) -> Option<Label> {
        let join = |shares: &Vec<u8>| Vec::from_iter(shares.iter().map(u8::to_string)).join("+");
        let shares = self.shares.as_ref().map(join);
        let confinement = self.confinement.filter(|_| names_confinement);
        let suffixes = [
            self.shared_colors.then_some("shared"),
            shares.as_deref(),
            confinement.map(Confinement::name),
            match self.pages {
                Pages::Private => None,
                Pages::Shared => Some("shared-pages"),
                Pages::Identity => Some("identity"),
            },
            self.early_launch
                .map(|on| if on { "early" } else { "no-early" }),
            self.throttle
                .map(|on| if on { "throttled" } else { "unthrottled" }),
        ];
        let mut label = Label::from(self.mechanism);
        for suffix in suffixes.into_iter().flatten() {
            label = label.with_suffix(suffix)?;
        }
        match self.budget {
            Some(budget) => label.with_budget(budget),
            None => Some(label),
        }
    }

    pub fn plan(&self, layout: &Layout) -> Result<Plan, Infeasible> {
        let plan = match &self.shares {
            Some(shares) => plan_for(
                &mut Weighted::new(shares.iter().copied()),
                layout,
                self.mechanism,
                self.partitions,
            ),
            None if self.shared_colors => {
                plan_for(&mut SharedColors, layout, self.mechanism, self.partitions)
            }
            None => plan_for(&mut Equal, layout, self.mechanism, self.partitions),
        }?;
        let mut partitions = plan.partitions().to_vec();
        let mut limits = self.memory_limits.iter().copied().cycle();
        for (tenant, partition) in partitions.iter_mut().enumerate() {
            partition.memory_limit = limits.next().unwrap_or(partition.memory_limit);
            partition.budget = self.budget.filter(|_| tenant > 0);
            partition.confinement = self.confinement;
            partition.pages = self.pages;
            partition.early_launch = self.early_launch;
            partition.throttle = self.throttle;
        }
        // The colors are the policy's, which has already said whether they may overlap.
        Ok(Plan::new(
            layout,
            partitions,
            Sharing::most_under(self.mechanism),
        )?)
    }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}
