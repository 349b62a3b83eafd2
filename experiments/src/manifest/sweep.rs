//! A `[[sweep]]`, with each key checked by itself and against the others.

use std::ops::RangeInclusive;

use fgpu_analysis::{Label, distinct};
use fgpu_core::{Bandwidth, Bytes, Confinement, MAX_SMS, Mechanism, Pages};
use serde::{Deserialize, Serialize};
use toml::{Spanned, Value};

use super::checks::{some, within};
use super::sources::Sources;
use super::syntax;
use super::workloads::{Workloads, is_idle};
use crate::error::Result;

const PARTITIONS: RangeInclusive<usize> = 1..=MAX_SMS;

/// Every workload beside every interferer, under each mechanism, number of partitions and budget.
#[derive(Clone, Serialize)]
pub struct Sweep {
    pub device: Label,
    pub partitions: Vec<usize>,
    /// The tenants' weights, unless they are equal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shares: Option<Vec<u8>>,
    pub mechanisms: Vec<Spanned<Mechanism>>,
    pub workloads: Vec<Label>,
    pub interferers: Vec<Label>,
    pub shared_colors: bool,
    /// None, one for all tenants, or one for each.
    #[serde(rename = "memory_limit", skip_serializing_if = "Vec::is_empty")]
    pub memory_limits: Vec<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Confinement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<Pages>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub early_launch: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttle: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Bandwidth>,
}

impl Sweep {
    pub(super) fn resolve(
        source: &Sources,
        written: &syntax::Sweep,
        device: Label,
        workloads: &mut Workloads<'_>,
    ) -> Result<Self> {
        let (partitions, shares) = division(source, written)?;
        let mechanism = |name: &Spanned<String>| match name.get_ref().parse::<Mechanism>() {
            Ok(mechanism) => Ok(Spanned::new(name.span(), mechanism)),
            Err(unknown) => Err(source.error(name.span(), unknown)),
        };
        let mechanisms = some(source, &written.mechanisms, "mechanisms")?;
        let mechanisms: Result<Vec<_>> = mechanisms.iter().map(mechanism).collect();
        let mechanisms = distinct(mechanisms?);
        let measured = some(source, &written.workloads, "workloads")?;
        let measured: Result<Vec<_>> = measured.iter().map(|name| workloads.find(name)).collect();
        let interferers = written.interferers.iter();
        let interferers = interferers.filter(|name| !is_idle(name.get_ref()));
        let interferers: Result<Vec<_>> = interferers.map(|name| workloads.find(name)).collect();
        let sweep = Self {
            device,
            memory_limits: memory_limits(source, written, &partitions)?,
            partitions,
            shares,
            mechanisms,
            workloads: distinct(measured?),
            interferers: distinct(interferers?),
            shared_colors: written.shared_colors,
            confinement: written.confinement.clone().map(Spanned::into_inner),
            pages: written.pages.clone().map(Spanned::into_inner),
            early_launch: written.early_launch.clone().map(Spanned::into_inner),
            throttle: written.throttle.clone().map(Spanned::into_inner),
            budgets: budgets(source, written)?,
        };
        sweep.check_mechanisms(source)?;
        sweep.check_combinations(source, written)?;
        Ok(sweep)
    }

    /// Whether any of its mechanisms has a choice of confinement.
    pub fn confines_sms(&self) -> bool {
        self.mechanisms.iter().any(|m| m.get_ref().can_pace())
    }

    /// Refuses a mechanism that would ignore one of the sweep's keys.
    fn check_mechanisms(&self, source: &Sources) -> Result<()> {
        for written in &self.mechanisms {
            let mechanism = *written.get_ref();
            if mechanism == Mechanism::Yield {
                let cause = "`yield` works by deadlines, which a sweep has none of; use a \
                             [[scenario]] with the policy `slack`";
                return Err(source.error(written.span(), cause));
            }
            let is_colored = mechanism == Mechanism::SmColor;
            let has_shares = mechanism.limits_sms() && mechanism != Mechanism::MpsPriority;
            let (lacks, key, fitting) = if self.shared_colors && !is_colored {
                ("colors to share", "shared_colors", "`sm-color`")
            } else if self.pages.is_some() && !is_colored {
                ("colored pages", "pages", "`sm-color`")
            } else if !self.budgets.is_empty() && !mechanism.can_pace() {
                ("SMs of its own to pace", "budgets", "`sm` or `sm-color`")
            } else if self.throttle == Some(true) && !mechanism.can_pace() {
                ("SMs of its own to pace", "throttle", "`sm` or `sm-color`")
            } else if self.shares.is_some() && !has_shares {
                (
                    "way to weigh tenants",
                    "shares",
                    "`mps-qos`, `mig`, `sm` or `sm-color`",
                )
            } else {
                continue;
            };
            let cause = format!(
                "`{mechanism}` has no {lacks}; give `{key}` a sweep of its own, with {fitting} alone"
            );
            return Err(source.error(written.span(), cause));
        }
        Ok(())
    }

    fn check_combinations(&self, source: &Sources, written: &syntax::Sweep) -> Result<()> {
        let has_neighbors = !self.interferers.is_empty() && self.partitions != [1];
        let conflicts = [
            (
                written.confinement.as_ref().map(Spanned::span),
                !self.confines_sms(),
                "`confinement` is for `sm` and `sm-color`, and this sweep has neither",
            ),
            (
                written.early_launch.as_ref().map(Spanned::span),
                self.early_launch == Some(true)
                    && self.confinement == Some(Confinement::Persistent),
                "persistent blocks cannot launch early; leave out `early_launch`, or use \
                 `confinement = \"green\"`",
            ),
            (
                written.budgets.as_ref().map(Spanned::span),
                !has_neighbors,
                "`budgets` are for interferers, and this sweep runs none",
            ),
            (
                written.shares.as_ref().map(Spanned::span),
                self.shared_colors && self.shares.is_some(),
                "the control `shared_colors` needs equal `partitions`",
            ),
            (
                written.pages.as_ref().map(Spanned::span),
                self.shared_colors && self.pages != Some(Pages::Private),
                "the control `shared_colors` needs private pages",
            ),
        ];
        for (span, conflicts, cause) in conflicts {
            if span.is_some() && conflicts {
                return Err(source.error(span, cause));
            }
        }
        Ok(())
    }
}

/// The numbers of partitions, and their weights if those differ.
fn division(source: &Sources, written: &syntax::Sweep) -> Result<(Vec<usize>, Option<Vec<u8>>)> {
    match (&written.partitions, &written.shares) {
        (Some(partitions), None) => {
            let counts = some(source, partitions, "partitions")?.iter();
            let counts = counts.map(|count| within(source, count, "partitions", PARTITIONS));
            Ok((distinct(counts.collect::<Result<Vec<_>>>()?), None))
        }
        (None, Some(shares)) => {
            let weight = |share: &Spanned<usize>| match u8::try_from(*share.get_ref()) {
                Ok(weight @ 1..) => Ok(weight),
                _ => Err(source.error(share.span(), format!("a share is from 1 to {}", u8::MAX))),
            };
            let weights = some(source, shares, "shares")?.iter().map(weight);
            let weights = weights.collect::<Result<Vec<_>>>()?;
            let differ = weights.iter().any(|&weight| weight != weights[0]);
            Ok((vec![weights.len()], differ.then_some(weights)))
        }
        (Some(_), Some(shares)) => Err(source.error(
            shares.span(),
            "`shares` stands in place of `partitions`; give one of them",
        )),
        (None, None) => Err(source.error(
            written.device.span(),
            "this sweep needs `partitions`, such as [2], or `shares`, such as [2, 1, 1]",
        )),
    }
}

fn memory_limits(
    source: &Sources,
    written: &syntax::Sweep,
    partitions: &[usize],
) -> Result<Vec<Bytes>> {
    let Some(limit) = &written.memory_limit else {
        return Ok(Vec::new());
    };
    let sizes = match limit.get_ref() {
        Value::Array(sizes) => {
            if let Some(count) = partitions.iter().find(|&&count| count != sizes.len()) {
                let cause = format!(
                    "`memory_limit` is one size, or a list with one for each of {count} tenants, \
                     and this list has {}",
                    sizes.len()
                );
                return Err(source.error(limit.span(), cause));
            }
            sizes.as_slice()
        }
        size => std::slice::from_ref(size),
    };
    let size = |size: &Value| {
        Bytes::deserialize(size.clone())
            .map_err(|error| source.error(limit.span(), error.message()))
    };
    sizes.iter().map(size).collect()
}

fn budgets(source: &Sources, written: &syntax::Sweep) -> Result<Vec<Bandwidth>> {
    let budget = |rate: &Spanned<Value>| {
        let no_text = || "a budget is a rate with its unit, such as \"600 GB/s\"".to_owned();
        let budget = rate.get_ref().as_str().ok_or_else(no_text);
        (budget.and_then(str::parse)).map_err(|cause| source.error(rate.span(), cause))
    };
    let rates = written.budgets.iter().flat_map(Spanned::get_ref);
    Ok(distinct(rates.map(budget).collect::<Result<Vec<_>>>()?))
}
