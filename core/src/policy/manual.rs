//! The plan that the user wrote.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Infeasible, Policy, Predictor, View, pool};
use crate::{Bandwidth, Bytes, ColorSet, ParamError, Partition, Plan, SmSet};

type ByTenant<T> = BTreeMap<String, T>;

/// Gives each tenant what its tables say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Manual {
    sms: ByTenant<SmSet>,
    colors: ByTenant<ColorSet>,
    budgets: ByTenant<String>,
    /// In place of `sms` under `mps-qos` and `mps-priority`. These are ceilings, so they may add up
    /// to over 100.
    percent: ByTenant<f64>,
    /// Whether its kernels launch early, if not as the mechanism has it.
    early_launch: ByTenant<bool>,
}

impl Manual {
    pub fn checked(self) -> Result<Self, ParamError> {
        for name in self.budgets.keys() {
            self.budget(name)?;
        }
        for (name, &percent) in &self.percent {
            if !(percent > 0.0 && percent <= 100.0) {
                let reason = format!("that of `{name}` must be over 0 and at most 100");
                return Err(ParamError::new("percent", reason));
            }
            if self.sms.contains_key(name) {
                let reason = format!("`{name}` has `sms` too; give one of them");
                return Err(ParamError::new("percent", reason));
            }
        }
        Ok(self)
    }

    fn budget(&self, name: &str) -> Result<Option<Bandwidth>, ParamError> {
        let budget = self.budgets.get(name).map(|text| text.parse());
        (budget.transpose()).map_err(|reason: String| ParamError::new("budgets", reason))
    }

    fn sms(&self, view: &View<'_>, name: &str) -> Result<SmSet, Infeasible> {
        let (layout, mechanism) = (view.layout, view.mechanism);
        match (self.sms.get(name), self.percent.get(name)) {
            (Some(sms), _) => Ok(sms.clone()),
            (None, Some(percent)) if !mechanism.confines_sms() => {
                let grain = layout.sm_grain;
                let runs = (layout.sm_count() / grain) as f64 * percent / 100.0;
                Ok((0..(runs as usize).max(1) * grain).collect())
            }
            (None, _) => Err(Infeasible(format!(
                "under {mechanism}, `{name}` needs an entry in `sms`{}",
                if mechanism.confines_sms() {
                    ""
                } else {
                    " or `percent`"
                }
            ))),
        }
    }

    fn colors(&self, view: &View<'_>, name: &str) -> Result<ColorSet, Infeasible> {
        match (self.colors.get(name), view.mechanism.colors_memory()) {
            (Some(colors), true) => Ok(colors.clone()),
            (None, false) => Ok(view.layout.all_colors()),
            (given, _) => Err(Infeasible(format!(
                "under {}, `{name}` {} entry in `colors`",
                view.mechanism,
                if given.is_some() {
                    "can have no"
                } else {
                    "needs an"
                }
            ))),
        }
    }
}

impl Policy for Manual {
    fn plan(&mut self, view: &View<'_>, _: &dyn Predictor) -> Result<Plan, Infeasible> {
        let named = (self.sms.keys().chain(self.colors.keys()))
            .chain(self.budgets.keys())
            .chain(self.percent.keys())
            .chain(self.early_launch.keys());
        view.check_names(named)?;
        let mut partitions = Vec::new();
        for name in view.tenants.iter().map(|demand| &demand.name) {
            let mut partition =
                Partition::new(self.sms(view, name)?, self.colors(view, name)?, Bytes(0));
            partition.budget =
                (self.budget(name)).map_err(|error| Infeasible(error.to_string()))?;
            partition.early_launch = self.early_launch.get(name).copied();
            partitions.push(partition);
        }
        pool::with_memory(view, partitions)
    }
}
