//! The paper's policy: the same share for every tenant.

use std::iter::repeat_n;

use super::weighted::check_count;
use super::{Infeasible, Policy, Predictor, View, Weighted};
use crate::Plan;

/// [`Weighted`], with the same weight for every tenant.
#[derive(Clone, Copy, Debug, Default)]
pub struct Equal;

impl Policy for Equal {
    fn plan(&mut self, view: &View<'_>, model: &dyn Predictor) -> Result<Plan, Infeasible> {
        check_count(view.layout, view.tenants.len())?;
        Weighted::new(repeat_n(1, view.tenants.len())).plan(view, model)
    }
}
