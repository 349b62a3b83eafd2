//! Workloads by name, so that a manifest and a tenant's process can build the same one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Workload;
use crate::params::{ParamError, Params, defaults, typed};
use crate::{Seed, UnknownName, find_name};

/// All that is needed to build a workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkloadSpec {
    /// The name of its [`WorkloadKind`].
    pub kind: String,
    /// A value for every parameter.
    pub params: Params,
    /// The seed of its inputs.
    pub seed: Seed,
    /// By parameter, the SHA-256 of the file that it names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

/// Why a workload could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkloadError {
    /// No kind has that name.
    #[error(transparent)]
    UnknownKind(UnknownName),
    /// The kind has no parameter of that name.
    #[error(transparent)]
    UnknownParam(UnknownName),
    /// A parameter has a bad value.
    #[error(transparent)]
    BadValue(#[from] ParamError),
}

type Build = dyn Fn(&Params, Seed) -> Result<Arc<dyn Workload>, ParamError> + Send + Sync;

/// A family of workloads that differ in their parameters.
#[derive(Clone)]
pub struct WorkloadKind {
    name: &'static str,
    about: &'static str,
    defaults: Params,
    file_params: Vec<&'static str>,
    build: Arc<Build>,
}

impl WorkloadKind {
    /// A kind whose parameters are the fields of the struct `P`, with its defaults.
    pub fn new<P, W>(
        name: &'static str,
        about: &'static str,
        build: fn(P, Seed) -> Result<W, ParamError>,
    ) -> Self
    where
        P: Default + Serialize + DeserializeOwned + 'static,
        W: Workload + 'static,
    {
        let defaults = defaults::<P>(name);
        let start = defaults.clone();
        let build = move |params: &Params, seed| {
            let workload = build(typed(&start, params)?, seed)?;
            Ok(Arc::new(workload) as Arc<dyn Workload>)
        };
        Self {
            name,
            about,
            defaults,
            file_params: Vec::new(),
            build: Arc::new(build),
        }
    }

    /// Declares that `param` names a file, unless it is empty. A manifest gives the path from its
    /// own folder, and the workload gets an absolute one. Results are reused only while the file
    /// keeps its contents.
    #[must_use]
    pub fn with_file(mut self, param: &'static str) -> Self {
        self.file_params.push(param);
        self
    }

    /// The parameters that name files.
    #[doc(hidden)]
    pub fn file_params(&self) -> &[&'static str] {
        &self.file_params
    }

    /// Its name in manifests.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it does, in one line.
    pub fn about(&self) -> &'static str {
        self.about
    }

    /// Its parameters with their default values.
    pub fn defaults(&self) -> &Params {
        &self.defaults
    }
}

/// The kinds of workload that a program knows.
#[derive(Clone, Default)]
pub struct WorkloadRegistry {
    kinds: Vec<WorkloadKind>,
}

impl WorkloadRegistry {
    /// Adds a kind, in place of any that has its name.
    pub fn register(&mut self, kind: WorkloadKind) {
        self.kinds.retain(|known| known.name != kind.name);
        self.kinds.push(kind);
    }

    /// The kinds, in the order of registration.
    pub fn kinds(&self) -> &[WorkloadKind] {
        &self.kinds
    }

    /// Completes `overrides` with the kind's defaults. [`Self::build`] checks the values.
    pub fn spec(
        &self,
        kind: &str,
        overrides: &Params,
        seed: Seed,
    ) -> Result<WorkloadSpec, WorkloadError> {
        let kind = self.find(kind)?;
        let mut params = kind.defaults.clone();
        for (given, value) in overrides {
            let names = kind.defaults.keys().map(|name| (name.as_str(), name));
            let name = find_name("parameter", given, names).map_err(WorkloadError::UnknownParam)?;
            params.insert(name.clone(), value.clone());
        }
        Ok(WorkloadSpec {
            kind: kind.name.to_owned(),
            params,
            seed,
            files: BTreeMap::new(),
        })
    }

    /// Builds the workload that `spec` describes.
    pub fn build(&self, spec: &WorkloadSpec) -> Result<Arc<dyn Workload>, WorkloadError> {
        Ok((self.find(&spec.kind)?.build)(&spec.params, spec.seed)?)
    }

    /// The kind that has `name`.
    pub fn find(&self, name: &str) -> Result<&WorkloadKind, WorkloadError> {
        find_name(
            "workload",
            name,
            self.kinds.iter().map(|kind| (kind.name, kind)),
        )
        .map_err(WorkloadError::UnknownKind)
    }
}

impl FromIterator<WorkloadKind> for WorkloadRegistry {
    fn from_iter<I: IntoIterator<Item = WorkloadKind>>(kinds: I) -> Self {
        let mut registry = Self::default();
        kinds.into_iter().for_each(|kind| registry.register(kind));
        registry
    }
}
