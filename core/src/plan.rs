//! Partitions for all tenants, checked when they are put together.

use serde::{Deserialize, Serialize};

use crate::{
    Bandwidth, Bytes, ColorSet, Confinement, Layout, Mechanism, Nanos, Pages, SmSet, Urgency,
};

/// One tenant's share of a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// Its SMs. Under `mps-qos` and `mps-priority` only their number counts, and under `mps` and
    /// `time-slice` nothing.
    pub sms: SmSet,
    /// Its colors, which only `sm-color` enforces.
    pub colors: ColorSet,
    /// The most that its buffers may hold.
    pub memory_limit: Bytes,
    /// The most that its loads and stores may request, in whole sectors, under `sm` and `sm-color`.
    pub budget: Option<Bandwidth>,
    /// How `sm` and `sm-color` keep its kernels on its SMs, if not in the device's own way.
    #[doc(hidden)]
    pub confinement: Option<Confinement>,
    /// The pages behind its buffers under `sm-color`.
    #[doc(hidden)]
    pub pages: Pages,
    /// Whether a kernel may launch before the one ahead of it ends, if not as the mechanism has it.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub early_launch: Option<bool>,
    /// Whether launches that would fill the memory system's queues are paced, if not as the
    /// mechanism has it.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttle: Option<bool>,
    /// Whether its tenant starts no job for now. Others may then have its SMs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// Whether its blocks are placed before the others', under `mps-priority` and `yield`. In a plan
    /// that gives no tenant priority, those with deadlines get it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_priority: bool,
    /// Under `yield`, when the jobs of a tenant with priority become urgent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub urgency: Option<Urgency>,
    /// Under `yield`, the time between the checkpoints of its jobs. At each, a tenant with priority
    /// tells how far it has come, and any other stops while some job is urgent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<Nanos>,
}

impl Partition {
    /// A partition with these resources and no budget.
    pub fn new(sms: SmSet, colors: ColorSet, memory_limit: Bytes) -> Self {
        Self {
            sms,
            colors,
            memory_limit,
            budget: None,
            confinement: None,
            pages: Pages::Private,
            early_launch: None,
            throttle: None,
            paused: false,
            has_priority: false,
            urgency: None,
            checkpoints: None,
        }
    }

    /// Whether its kernels are to launch early. By default they do under `sm-color`, unless they
    /// run as persistent blocks. So do those with priority under `yield`, which thereby keep their
    /// SMs from one kernel to the next.
    #[doc(hidden)]
    pub fn launches_early(&self, mechanism: Mechanism) -> bool {
        let by_default = mechanism.launches_early(self.confinement)
            || mechanism == Mechanism::Yield && self.has_priority;
        self.early_launch.unwrap_or(by_default)
    }

    /// Whether its tenant stops for urgent jobs.
    #[doc(hidden)]
    pub fn yields(&self) -> bool {
        self.checkpoints.is_some() && !self.has_priority
    }

    /// Refuses what `mechanism` would not enforce.
    #[doc(hidden)]
    pub fn check_under(&self, mechanism: Mechanism) -> Result<(), String> {
        let (paces, yields) = (mechanism.can_pace(), mechanism == Mechanism::Yield);
        let is_persistent = self.confinement == Some(Confinement::Persistent);
        let lacks = [
            (
                self.budget.is_some() && !paces,
                "a budget needs sm or sm-color",
            ),
            (
                is_persistent && yields,
                "persistent blocks need sm or sm-color",
            ),
            (
                self.has_priority && !mechanism.has_priorities(),
                "a priority needs mps-priority or yield",
            ),
            (self.urgency.is_some() && !yields, "an urgency needs yield"),
            (
                self.checkpoints.is_some() && !yields,
                "checkpoints need yield",
            ),
        ];
        if let Some((_, need)) = lacks.iter().find(|it| it.0) {
            return Err(format!("{need}, not {mechanism}"));
        }
        if self.urgency.is_some() && !self.has_priority {
            return Err("only a tenant with priority can have an urgency".into());
        }
        Ok(())
    }

    /// Whether the throttle is on, as it is by default under `sm-color`. A budget takes its place,
    /// even where it was asked for.
    #[doc(hidden)]
    pub fn is_throttled(&self, mechanism: Mechanism) -> bool {
        self.budget.is_none() && self.throttle.unwrap_or(mechanism.throttles())
    }
}

/// The overlap between partitions that a policy asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// No SM and no color belongs to two partitions.
    Nothing,
    /// Colors may overlap; SMs may not.
    Colors,
    /// SMs too. Only a mechanism that does not keep SMs apart can follow such a plan. Under
    /// `mps-qos` the number of a partition's SMs is a ceiling.
    SmsAndColors,
}

impl Sharing {
    /// The most that `mechanism` can follow.
    #[doc(hidden)]
    pub fn most_under(mechanism: Mechanism) -> Self {
        if mechanism.keeps_sms_apart() {
            Self::Colors
        } else {
            Self::SmsAndColors
        }
    }
}

/// A partition for each tenant, with no overlap that nobody asked for.
///
/// ```
/// # mod fgpu { pub use fgpu_core as core; }
/// # let layout = &fgpu_core::Profile::built_in("v100").unwrap().layout();
/// use fgpu::core::{Bytes, Partition, Plan, Sharing};
///
/// let halves = vec![
///     Partition::new((0..40).collect(), (0..4).collect(), Bytes::gib(4)),
///     Partition::new((40..80).collect(), (3..8).collect(), Bytes::gib(4)),
/// ];
/// let refusal = Plan::new(layout, halves.clone(), Sharing::Nothing).unwrap_err();
/// assert_eq!(refusal.to_string(), "partitions 0 and 1 share colors 3");
/// assert!(Plan::new(layout, halves, Sharing::Colors).is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    partitions: Vec<Partition>,
}

/// Why some partitions make no plan. In a policy, `?` makes it an [`Infeasible`](crate::Infeasible).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct PlanError(PlanErrorKind);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum PlanErrorKind {
    #[error("a plan needs at least one partition")]
    NoPartitions,
    #[error("partition {partition} has no {what}")]
    Empty {
        partition: usize,
        what: &'static str,
    },
    #[error("partition {partition} names {what} {index}, which the device does not have")]
    Missing {
        partition: usize,
        what: &'static str,
        index: usize,
    },
    #[error("partition {partition} has SM {sm} without the rest of its run of {grain}")]
    SplitGrain {
        partition: usize,
        sm: usize,
        grain: usize,
    },
    #[error("partitions {first} and {second} share SMs {sms}")]
    SharedSms {
        first: usize,
        second: usize,
        sms: SmSet,
    },
    #[error("partitions {first} and {second} share colors {colors}")]
    SharedColors {
        first: usize,
        second: usize,
        colors: ColorSet,
    },
    #[error("partitions 0 and {0} differ in their confinement")]
    MixedConfinement(usize),
    #[error("the memory limits add up to {wanted}, but the device has {available}")]
    Memory { wanted: Bytes, available: Bytes },
}

impl Plan {
    /// Checks `partitions` against the device and against each other.
    pub fn new(
        layout: &Layout,
        partitions: Vec<Partition>,
        sharing: Sharing,
    ) -> Result<Self, PlanError> {
        check(layout, &partitions, sharing).map_err(PlanError)?;
        Ok(Self { partitions })
    }

    /// The partitions, in the order of their tenants.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// Where `mechanism` has priorities and the plan gives none, the tenants that are
    /// `latency_critical` get them.
    pub(crate) fn with_default_priorities(
        mut self,
        mechanism: Mechanism,
        latency_critical: impl Iterator<Item = bool>,
    ) -> Self {
        if mechanism.has_priorities() && !self.partitions.iter().any(|it| it.has_priority) {
            for (partition, is_critical) in self.partitions.iter_mut().zip(latency_critical) {
                partition.has_priority = is_critical;
            }
        }
        self
    }
}

fn check(layout: &Layout, partitions: &[Partition], sharing: Sharing) -> Result<(), PlanErrorKind> {
    if partitions.is_empty() {
        return Err(PlanErrorKind::NoPartitions);
    }
    for (second, partition) in partitions.iter().enumerate() {
        check_fit(layout, second, partition)?;
        if partition.confinement != partitions[0].confinement {
            return Err(PlanErrorKind::MixedConfinement(second));
        }
        for (first, earlier) in partitions[..second].iter().enumerate() {
            let sms = earlier.sms.intersection(&partition.sms);
            let may_overlap =
                sharing == Sharing::SmsAndColors || earlier.paused || partition.paused;
            if !sms.is_empty() && !may_overlap {
                return Err(PlanErrorKind::SharedSms { first, second, sms });
            }
            let colors = earlier.colors.intersection(&partition.colors);
            if sharing == Sharing::Nothing && !colors.is_empty() {
                return Err(PlanErrorKind::SharedColors {
                    first,
                    second,
                    colors,
                });
            }
        }
    }
    let wanted: Bytes = partitions
        .iter()
        .map(|partition| partition.memory_limit)
        .sum();
    if wanted > layout.memory {
        return Err(PlanErrorKind::Memory {
            wanted,
            available: layout.memory,
        });
    }
    Ok(())
}

fn check_fit(layout: &Layout, partition: usize, share: &Partition) -> Result<(), PlanErrorKind> {
    for (what, last, count) in [
        ("SM", share.sms.iter().last(), layout.sm_count()),
        ("color", share.colors.iter().last(), layout.color_count()),
    ] {
        let index = last.ok_or(PlanErrorKind::Empty { partition, what })?;
        if index >= count {
            return Err(PlanErrorKind::Missing {
                partition,
                what,
                index,
            });
        }
    }
    let grain = layout.sm_grain;
    let has_its_run = |sm: &usize| (0..grain).all(|i| share.sms.contains(sm - sm % grain + i));
    match share.sms.iter().find(|sm| !has_its_run(sm)) {
        Some(sm) => Err(PlanErrorKind::SplitGrain {
            partition,
            sm,
            grain,
        }),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::tests::two_sided;

    fn outcome(shares: &[(&str, &str, u64)], sharing: Sharing) -> String {
        let partitions = shares.iter().map(|(sms, colors, gib)| {
            Partition::new(
                sms.parse().unwrap(),
                colors.parse().unwrap(),
                Bytes::gib(*gib),
            )
        });
        Plan::new(&two_sided(), partitions.collect(), sharing)
            .map_or_else(|error| error.to_string(), |_| "valid".into())
    }

    fn plain() -> Partition {
        Partition::new((0..2).collect(), (0..1).collect(), Bytes::gib(1))
    }

    #[test]
    fn only_sm_color_has_the_passes_by_default() {
        for &mechanism in Mechanism::ALL {
            let is_colored = mechanism == Mechanism::SmColor;
            assert_eq!(plain().launches_early(mechanism), is_colored);
            assert_eq!(plain().is_throttled(mechanism), is_colored);
            let opposite = Partition {
                early_launch: Some(!is_colored),
                throttle: Some(!is_colored),
                ..plain()
            };
            assert_eq!(opposite.launches_early(mechanism), !is_colored);
            assert_eq!(opposite.is_throttled(mechanism), !is_colored);
        }
    }

    #[test]
    fn persistent_blocks_end_early_launch_and_a_budget_ends_the_throttle() {
        let passes = |it: Partition| {
            let mechanism = Mechanism::SmColor;
            (it.launches_early(mechanism), it.is_throttled(mechanism))
        };
        let persistent = Partition {
            confinement: Some(Confinement::Persistent),
            ..plain()
        };
        assert_eq!(passes(persistent), (false, true));
        for throttle in [None, Some(true)] {
            let budgeted = Partition {
                budget: "100 GB/s".parse().ok(),
                throttle,
                ..plain()
            };
            assert_eq!(passes(budgeted), (true, false));
        }
    }

    #[test]
    fn colors_overlap_only_on_request() {
        let shares = [("0-1", "0", 1), ("2-3", "0-1", 1)];
        assert_eq!(
            outcome(&shares, Sharing::Nothing),
            "partitions 0 and 1 share colors 0"
        );
        assert_eq!(outcome(&shares, Sharing::Colors), "valid");
    }

    #[test]
    fn each_fault_is_named() {
        let fault = |shares| outcome(shares, Sharing::Colors);
        assert_eq!(fault(&[]), "a plan needs at least one partition");
        assert_eq!(fault(&[("", "0", 1)]), "partition 0 has no SM");
        assert_eq!(
            fault(&[("0-1", "4", 1)]),
            "partition 0 names color 4, which the device does not have"
        );
        assert_eq!(
            fault(&[("0-2", "0", 1)]),
            "partition 0 has SM 2 without the rest of its run of 2"
        );
        assert_eq!(
            fault(&[("0-3", "0", 1), ("2-5", "1", 1)]),
            "partitions 0 and 1 share SMs 2-3"
        );
        assert_eq!(
            fault(&[("0-1", "0", 5)]),
            "the memory limits add up to 5.0 GiB, but the device has 4.0 GiB"
        );
    }
}
