//! Policies by name, so that a manifest can ask for them.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Policy;
use super::deadline::Deadline;
use super::feedback::Feedback;
use super::manual::Manual;
use super::proportional::{Proportional, Weights};
use super::slack::Slack;
use super::utility::Utility;
use crate::params::{self, ParamError, Params};
use crate::{Mechanism, UnknownName, find_name};

type Build = dyn Fn(&Params) -> Result<Box<dyn Policy>, ParamError> + Send + Sync;

/// A family of policies that differ in their parameters.
#[derive(Clone)]
pub struct PolicyKind {
    name: &'static str,
    about: &'static str,
    mechanism: Mechanism,
    defaults: Params,
    build: Arc<Build>,
}

impl PolicyKind {
    /// A kind whose parameters are the fields of the struct `P`, with its defaults. Each run
    /// builds a policy of its own.
    pub fn new<P, T>(
        name: &'static str,
        about: &'static str,
        build: fn(P) -> Result<T, ParamError>,
    ) -> Self
    where
        P: Default + Serialize + DeserializeOwned + 'static,
        T: Policy + 'static,
    {
        let defaults = params::defaults::<P>(name);
        let start = defaults.clone();
        let build = move |given: &Params| {
            Ok(Box::new(build(params::typed(&start, given)?)?) as Box<dyn Policy>)
        };
        Self {
            name,
            about,
            mechanism: Mechanism::SmColor,
            defaults,
            build: Arc::new(build),
        }
    }

    /// The same kind, whose plans `mechanism` enforces unless the user names another. Otherwise
    /// that is `sm-color`.
    #[must_use]
    pub fn under(self, mechanism: Mechanism) -> Self {
        Self { mechanism, ..self }
    }

    /// What enforces its plans by default.
    #[doc(hidden)]
    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// Its name in manifests.
    #[doc(hidden)]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it does, in one line.
    #[doc(hidden)]
    pub fn about(&self) -> &'static str {
        self.about
    }

    /// Its parameters with their default values.
    #[doc(hidden)]
    pub fn defaults(&self) -> &Params {
        &self.defaults
    }

    /// Builds a policy with the defaults for the parameters that are not given.
    #[doc(hidden)]
    pub fn build(&self, given: &Params) -> Result<Box<dyn Policy>, ParamError> {
        let unknown = |error: UnknownName| ParamError::new(&error.given, &error);
        (self.build)(&params::completed(&self.defaults, given).map_err(unknown)?)
    }
}

/// The kinds of policy that a program knows. It starts with the built-in ones.
#[derive(Clone)]
pub struct PolicyRegistry {
    kinds: Vec<PolicyKind>,
}

impl Default for PolicyRegistry {
    fn default() -> Self {
        let kinds = vec![
            PolicyKind::new("equal", "Equal partitions", |NoParams {}| {
                Ok(Proportional::Equal)
            }),
            PolicyKind::new(
                "weighted",
                "Partitions by the tenants' weights",
                Weights::policy,
            ),
            PolicyKind::new("manual", "The partitions that you write", Manual::checked),
            PolicyKind::new(
                "utility",
                "SMs and colors go where they buy the most speed",
                Ok::<Utility, _>,
            ),
            PolicyKind::new(
                "deadline",
                "The smallest partitions that meet the deadlines; best-effort tenants get the rest",
                Deadline::checked,
            ),
            PolicyKind::new(
                "feedback",
                "Starts as `deadline`, lends idle SMs, and helps tenants whose jobs are late",
                Feedback::new,
            ),
            PolicyKind::new(
                "slack",
                "Best-effort tenants have all SMs, and stop only when a deadline is at risk",
                Slack::checked,
            )
            .under(Mechanism::Yield),
        ];
        Self { kinds }
    }
}

impl PolicyRegistry {
    /// Adds a kind, in place of any that has its name.
    pub fn register(&mut self, kind: PolicyKind) {
        self.kinds.retain(|known| known.name != kind.name);
        self.kinds.push(kind);
    }

    /// The kinds, in the order of registration.
    #[doc(hidden)]
    pub fn kinds(&self) -> &[PolicyKind] {
        &self.kinds
    }

    /// The kind that has `name`.
    #[doc(hidden)]
    pub fn find(&self, name: &str) -> Result<&PolicyKind, UnknownName> {
        find_name("policy", name, self.kinds.iter().map(|it| (it.name, it)))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct NoParams {}
