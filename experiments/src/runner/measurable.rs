//! What the runner and the store need of any kind of cell.

use std::fmt;
use std::sync::atomic::AtomicBool;

use fgpu_analysis::{CellId, Label};
use fgpu_core::BackendError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::device::Device;
use crate::sampling::Rules;
use crate::timeline::Timeline;

/// A unit of running, saving and resuming.
pub trait Measurable: Sync {
    /// What its file keeps.
    type Result: Serialize + DeserializeOwned + Send;

    /// Whether [`Self::measure`] has tenants to put on a timeline.
    const HAS_TIMELINE: bool = false;

    fn name(&self) -> CellName;

    fn device(&self) -> &Device;

    /// All that its result depends on, besides its name, its device and the build.
    fn inputs(&self, rules: &Rules) -> serde_json::Value;

    /// `None` if `stop` was set first.
    fn measure(
        &self,
        rules: &Rules,
        stop: &AtomicBool,
        timeline: Option<&mut Timeline>,
    ) -> Result<Option<Self::Result>, BackendError>;

    /// Whether a result from a file has all that [`Self::measure`] would give.
    fn is_whole(&self, result: &Self::Result, rules: &Rules) -> bool;

    /// A few words for a line of progress.
    fn describe(result: &Self::Result) -> String;
}

/// The identity of a cell of any kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CellName {
    /// From the second run of a cell on.
    Repeated {
        #[serde(flatten)]
        id: CellId,
        repeat: usize,
    },
    CoRun(CellId),
    Probed {
        device: Label,
        microbenchmark: Label,
    },
    /// A scenario, or a part of a family of task sets, under a policy.
    Planned {
        device: Label,
        scenario: Label,
        policy: Label,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        part: Option<String>,
    },
    /// A scenario's workload alone on the whole GPU.
    Baseline {
        device: Label,
        workload: Label,
    },
}

impl CellName {
    /// The run of `id` that has `earlier` ones before it.
    pub fn of_repeat(id: CellId, earlier: usize) -> Self {
        match earlier {
            0 => Self::CoRun(id),
            _ => Self::Repeated {
                id,
                repeat: earlier + 1,
            },
        }
    }

    /// How the name of its file begins.
    pub fn file_stem(&self) -> String {
        match self {
            Self::CoRun(CellId {
                setting,
                workload,
                interferer,
            }) => format!(
                "{}_{}_{}_{workload}_{interferer}",
                setting.device, setting.partitions, setting.mechanism
            ),
            Self::Repeated { id, repeat } => {
                format!("{}_{repeat}", Self::CoRun(id.clone()).file_stem())
            }
            Self::Probed {
                device,
                microbenchmark,
            } => format!("{device}_{microbenchmark}"),
            Self::Planned { .. } | Self::Baseline { .. } => self.to_string().replace(' ', "_"),
        }
    }
}

impl fmt::Display for CellName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CoRun(id) => id.fmt(f),
            Self::Repeated { id, repeat } => write!(f, "{id}, repeat {repeat}"),
            Self::Probed {
                device,
                microbenchmark,
            } => write!(f, "{device} {microbenchmark}"),
            Self::Planned {
                device,
                scenario,
                policy,
                part,
            } => {
                write!(f, "{device} {scenario} {policy}")?;
                part.iter().try_for_each(|part| write!(f, " {part}"))
            }
            Self::Baseline { device, workload } => write!(f, "{device} {workload} alone"),
        }
    }
}
