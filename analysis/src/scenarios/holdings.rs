//! The table of who held what, and when.

use fgpu_core::{BackendKind, ColorSet, Interval, SmSet};
use serde::{Deserialize, Serialize};

use super::{ScenarioId, Trace};
use crate::{Label, Row};

/// What the plans let a tenant use for some time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// From when the plan held, or the tenant joined.
    pub during: Interval,
    /// How many SMs its kernels could use at once.
    pub sm_count: usize,
    /// Which SMs those were, if the mechanism fixes them.
    pub sms: Option<SmSet>,
    /// The colors of its memory, if the mechanism fixes them.
    pub colors: Option<ColorSet>,
}

/// A row of `holdings.csv`: a [`Holding`] in a scenario's first repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct HoldingRow {
    pub backend: BackendKind,
    pub device: Label,
    pub scenario: Label,
    pub policy: Label,
    pub tenant: Label,
    pub start_us: f64,
    pub end_us: f64,
    pub sm_count: usize,
    pub sms: Option<SmSet>,
    pub colors: Option<ColorSet>,
}

impl Row for HoldingRow {
    const FILE: &str = "holdings.csv";
    const HEADER: &str =
        "backend,device,scenario,policy,tenant,start_us,end_us,sm_count,sms,colors";

    fn flaw(&self) -> Option<&'static str> {
        (self.end_us < self.start_us).then_some("`end_us` is before `start_us`")
    }
}

impl HoldingRow {
    pub(super) fn all_of(id: &ScenarioId, trace: &Trace) -> impl Iterator<Item = Self> {
        trace.tenants.iter().flat_map(move |tenant| {
            tenant.holdings.iter().map(move |holding| Self {
                backend: id.backend,
                device: id.device.clone(),
                scenario: id.scenario.clone(),
                policy: id.policy.clone(),
                tenant: tenant.name.clone(),
                start_us: holding.during.start.as_micros(),
                end_us: holding.during.end.as_micros(),
                sm_count: holding.sm_count,
                sms: holding.sms.clone(),
                colors: holding.colors.clone(),
            })
        })
    }
}
