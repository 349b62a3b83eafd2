//! The enums that say how a cell is run.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::names::{UnknownName, find_name};

/// How a tenant's share is enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Mechanism {
    /// No MPS: the whole GPU, in turns.
    TimeSlice,
    /// MPS with no limits.
    Mps,
    /// MPS with client priorities, and with a ceiling on SMs where a plan has one.
    MpsPriority,
    /// MPS with an active thread percentage: a ceiling on SMs, not a reservation.
    MpsQos,
    /// A model of MIG's instances; simulator only.
    Mig,
    /// Disjoint SMs.
    Sm,
    /// Disjoint SMs and disjoint colors.
    SmColor,
    /// SMs that may overlap, priorities, and best-effort tenants that stop for urgent jobs.
    Yield,
}

/// How kernels are kept on their SMs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Confinement {
    /// Green contexts.
    Green,
    /// The paper's persistent blocks.
    Persistent,
}

/// How memory gets its colors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Coloring {
    /// The paper's 4 KiB pages; simulator only.
    Pages,
    /// Address translation in the kernel.
    Rewrite,
}

/// The pages behind a colored tenant's buffers, where a kernel's addresses are rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Pages {
    /// Its own, of which the chunks of other colors go unused.
    Private,
    /// Shared with tenants of other colors, who can reach its data.
    Shared,
    /// A control: uncolored, behind a translation that costs as much and moves nothing.
    Identity,
}

/// How a job's steps reach the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Submission {
    /// All at once, as a CUDA graph.
    Graph,
    /// One launch at a time, as in the paper.
    Stream,
}

/// What produced a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
#[derive(Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum BackendKind {
    /// The simulator.
    Sim,
    /// A real GPU.
    Cuda,
}

/// Parses each enum with [`find_name`], which unlike strum's `EnumString` takes `_` for `-` and
/// suggests the nearest name. The literal is what its errors call the enum.
macro_rules! by_name {
    ($($enum:ident: $what:literal,)*) => {$(
        impl $enum {
            /// Every value, in the order of tables and figures.
            #[doc(hidden)]
            pub const ALL: &[Self] = Self::VARIANTS;

            /// Its name in files and messages.
            pub fn name(self) -> &'static str {
                self.into()
            }
        }

        impl FromStr for $enum {
            type Err = UnknownName;

            fn from_str(text: &str) -> Result<Self, UnknownName> {
                find_name($what, text, Self::ALL.iter().map(|&value| (value.name(), value)))
            }
        }

        impl TryFrom<String> for $enum {
            type Error = UnknownName;

            fn try_from(text: String) -> Result<Self, UnknownName> {
                text.parse()
            }
        }
    )*};
}

by_name! {
    Mechanism: "mechanism",
    Confinement: "confinement",
    Coloring: "coloring",
    Pages: "kind of pages",
    Submission: "submission",
    BackendKind: "backend",
}

impl Mechanism {
    /// Whether tenants' kernels can be resident together.
    pub fn uses_mps(self) -> bool {
        self != Self::TimeSlice
    }

    /// Its name for a reader, which says so if no card has run it.
    #[doc(hidden)]
    pub fn with_caveat(self) -> String {
        let caveat = if self == Self::Mig { " (modeled)" } else { "" };
        format!("{self}{caveat}")
    }

    /// One line about it.
    #[doc(hidden)]
    pub fn about(self) -> &'static str {
        match self {
            Self::TimeSlice => "No MPS: the whole GPU, in turns",
            Self::Mps => "MPS with no limits",
            Self::MpsPriority => "MPS with client priorities",
            Self::Mig => "A model of MIG's instances, on the simulator only",
            Self::Yield => "Shared SMs, on which best-effort tenants stop for urgent jobs",
            Self::MpsQos => "MPS with an active thread percentage",
            Self::Sm => "Disjoint SMs",
            Self::SmColor => "Disjoint SMs and disjoint memory colors",
        }
    }

    /// Whether a tenant has at most as many SMs as its partition.
    pub fn limits_sms(self) -> bool {
        !matches!(self, Self::TimeSlice | Self::Mps)
    }

    /// Whether a tenant is kept on its partition's SMs.
    pub fn confines_sms(self) -> bool {
        self.keeps_sms_apart() || self == Self::Yield
    }

    /// Whether no SM serves two tenants.
    pub fn keeps_sms_apart(self) -> bool {
        matches!(self, Self::Mig | Self::Sm | Self::SmColor)
    }

    /// Whether the blocks of some tenants can be given priority.
    pub fn has_priorities(self) -> bool {
        matches!(self, Self::MpsPriority | Self::Yield)
    }

    /// Whether the number of a partition's SMs becomes MPS's active thread percentage.
    #[doc(hidden)]
    pub fn has_percentages(self) -> bool {
        matches!(self, Self::MpsPriority | Self::MpsQos)
    }

    /// Whether a tenant can have a budget, the throttle or persistent blocks.
    #[doc(hidden)]
    pub fn can_pace(self) -> bool {
        matches!(self, Self::Sm | Self::SmColor)
    }

    /// Whether a tenant's memory is kept in its partition's colors.
    pub fn colors_memory(self) -> bool {
        matches!(self, Self::Mig | Self::SmColor)
    }

    /// Whether early launch is on by default, given the `confinement` that was asked for.
    #[doc(hidden)]
    pub fn launches_early(self, confinement: Option<Confinement>) -> bool {
        self == Self::SmColor && confinement != Some(Confinement::Persistent)
    }

    /// Whether the throttle is on by default.
    #[doc(hidden)]
    pub fn throttles(self) -> bool {
        self == Self::SmColor
    }
}
