//! The part of a run that figures show, in the order that a manifest chose.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::tables::variation_row;
use crate::{CellRow, Label, Tables, grouped};

/// Names in the order in which to show them. An empty list shows all, in the tables' order.
///
/// A name stands for its variants on axes too, and that of a mechanism for its budgets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Selection {
    pub mechanisms: Vec<Label>,
    pub workloads: Vec<Label>,
    pub interferers: Vec<Label>,
    pub policies: Vec<Label>,
    pub tenants: Vec<Label>,
}

/// Where `name` comes among the `chosen`, if it is shown.
fn rank(chosen: &[Label], name: &Label) -> Option<usize> {
    if chosen.is_empty() {
        return Some(0);
    }
    let names = [Some(name.base()), name.without_budget()];
    (chosen.iter()).position(|it| names.iter().flatten().any(|name| name == it))
}

/// The `items` that have a rank, in its order.
fn choose<T, K: Ord>(items: impl IntoIterator<Item = T>, rank: impl Fn(&T) -> Option<K>) -> Vec<T> {
    let mut items = Vec::from_iter(items.into_iter().filter(|it| rank(it).is_some()));
    items.sort_by_cached_key(rank);
    items
}

impl Selection {
    /// Whether `policy` is shown.
    pub fn has_policy(&self, policy: &Label) -> bool {
        rank(&self.policies, policy).is_some()
    }

    /// Whether the workload and the interferer of `row` are shown.
    pub fn has_pair(&self, row: &CellRow) -> bool {
        self.pair_rank(row).is_some()
    }

    /// Idle neighbors are what slowdowns are measured against, so they stay, and come first.
    fn pair_rank(&self, row: &CellRow) -> Option<(usize, usize)> {
        let interferer = match row.interferer.is_idle() {
            true => 0,
            false => rank(&self.interferers, &row.interferer)? + 1,
        };
        Some((rank(&self.workloads, &row.workload)?, interferer))
    }

    /// Those of `items` whose tenant is shown, in order.
    pub fn choose_tenants<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        name: impl Fn(&T) -> &Label,
    ) -> Vec<T> {
        choose(items, |it| rank(&self.tenants, name(it)))
    }

    /// Those of `items` whose mechanism is shown, in order.
    pub fn choose_mechanisms<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        name: impl Fn(&T) -> &Label,
    ) -> Vec<T> {
        choose(items, |it| rank(&self.mechanisms, name(it)))
    }

    fn choose_policies<T: Clone>(&self, rows: &[T], name: fn(&T) -> &Label) -> Vec<T> {
        choose(rows.iter().cloned(), |it| rank(&self.policies, name(it)))
    }

    /// The rows of `all` that are shown. Tenants all stay, since a plan is drawn whole.
    pub fn apply<'a>(&self, all: &'a Tables) -> Cow<'a, Tables> {
        if *self == Self::default() {
            return Cow::Borrowed(all);
        }
        let mut tables = all.clone();
        let by_mechanism = |name: &Label| rank(&self.mechanisms, name);
        tables.cells = choose(tables.cells, |row| {
            Some((by_mechanism(&row.mechanism)?, self.pair_rank(row)?))
        });
        tables.partitions = choose(tables.partitions, |row| by_mechanism(&row.mechanism));
        // A variation is the worst of the interferers that are shown. One that the run lacks,
        // because a cell failed, stays unknown.
        let known = all
            .variation
            .iter()
            .map(|row| (row.setting(), &row.workload));
        let known: HashSet<_> = known.collect();
        let workloads = grouped(tables.cells.clone(), |row| {
            (row.setting(), row.workload.clone())
        });
        let workloads =
            workloads.filter(|((setting, name), _)| known.contains(&(setting.clone(), name)));
        tables.variation = workloads
            .filter_map(|(_, rows)| variation_row(&rows))
            .collect();

        let (from, to) = (&all.scenarios, &mut tables.scenarios);
        to.policies = self.choose_policies(&from.policies, |row| &row.policy);
        to.tenants = self.choose_policies(&from.tenants, |row| &row.policy);
        to.responses = self.choose_policies(&from.responses, |row| &row.policy);
        to.holdings = self.choose_policies(&from.holdings, |row| &row.policy);
        let families = from.by_family();
        to.acceptance =
            (families.flat_map(|rows| self.choose_policies(rows, |row| &row.policy))).collect();
        Cow::Owned(tables)
    }
}
