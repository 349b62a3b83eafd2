//! A cell's identity.

use std::fmt;

use fgpu_core::{BackendKind, Mechanism};
use serde::{Deserialize, Serialize};

use crate::Label;

/// One way to share one device.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setting {
    /// What produced the samples.
    pub backend: BackendKind,
    /// The device.
    pub device: Label,
    /// The number of partitions.
    pub partitions: usize,
    /// The mechanism, with a suffix for each way in which it varies.
    pub mechanism: Label,
}

impl Setting {
    /// The same setting without its interferers' budget, if they have one.
    pub fn unbudgeted(&self) -> Option<Self> {
        Some(Self {
            mechanism: self.mechanism.without_budget()?,
            ..self.clone()
        })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} {}", self.device, self.partitions, self.mechanism)
    }
}

/// A workload in the first partition, beside an interferer on all others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CellId {
    /// How the device is shared.
    #[serde(flatten)]
    pub setting: Setting,
    /// The measured workload.
    pub workload: Label,
    /// The neighbors' workload, or [`Label::idle`].
    pub interferer: Label,
}

impl CellId {
    /// The same cell beside idle neighbors.
    #[must_use]
    pub fn idle(&self) -> Self {
        Self {
            interferer: Label::idle(),
            ..self.clone()
        }
    }

    /// The same cell without its interferers' budget, if they have one.
    pub fn unbudgeted(&self) -> Option<Self> {
        Some(Self {
            setting: self.setting.unbudgeted()?,
            ..self.clone()
        })
    }

    /// The cell whose measurement is this one's. Idle neighbors spend no budget, so one idle cell
    /// serves all budgets.
    #[must_use]
    pub fn measured_as(&self) -> Self {
        let same = self.unbudgeted().filter(|_| self.interferer.is_idle());
        same.unwrap_or_else(|| self.clone())
    }

    /// The cell in which `workload` has this cell's whole device to itself.
    #[must_use]
    pub fn baseline(&self, workload: &Label) -> Self {
        Self {
            setting: Setting {
                partitions: 1,
                mechanism: Mechanism::TimeSlice.into(),
                ..self.setting.clone()
            },
            workload: workload.clone(),
            interferer: Label::idle(),
        }
    }

    /// Like [`Self::baseline`], with jobs queued ahead as an interferer's are, which hides the
    /// cost of launching them.
    #[must_use]
    pub fn queued_baseline(&self, workload: &Label) -> Self {
        let mut id = self.baseline(workload);
        id.setting.mechanism = Label::queued();
        id
    }
}

impl fmt::Display for CellId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pair = pair_in_words(&self.workload, &self.interferer);
        write!(f, "{}, {pair}", self.setting)
    }
}

pub(crate) fn pair_in_words(workload: &Label, interferer: &Label) -> String {
    if interferer.is_idle() {
        format!("{workload} alone")
    } else {
        format!("{workload} beside {interferer}")
    }
}

/// A cell that gets a row in the tables.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// The cell.
    pub id: CellId,
    /// The part of the device that is due to the measured tenant.
    pub share: f64,
}
