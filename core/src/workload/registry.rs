//! Workloads by name, so that a manifest and a tenant's process can build the same one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workload;
use crate::params::{ParamError, Params, completed, defaults, typed};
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
    /// The SHA-256 of each file that it depends on, by parameter if one names the file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Where the paths of a [`WorkloadKind::own`] start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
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

type Build = dyn Fn(&WorkloadSpec) -> Result<Arc<dyn Workload>, ParamError> + Send + Sync;

/// A family of workloads that differ in their parameters.
#[derive(Clone)]
pub struct WorkloadKind {
    name: &'static str,
    about: &'static str,
    defaults: Params,
    file_params: Vec<&'static str>,
    optional_file_params: Vec<&'static str>,
    own_schema: Option<Value>,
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
        Self::of(name, about, move |params, spec| build(params, spec.seed))
    }

    /// A kind for what users bring. Its parameter `name` has no usable default, and a table with
    /// that key needs no `kind`. `schema` describes `P`, and `build` gets the manifest's folder.
    #[doc(hidden)]
    pub fn own<P, W>(
        name: &'static str,
        about: &'static str,
        schema: Value,
        build: fn(P, Seed, &Path) -> Result<W, ParamError>,
    ) -> Self
    where
        P: Default + Serialize + DeserializeOwned + 'static,
        W: Workload + 'static,
    {
        let build = move |params, spec: &WorkloadSpec| {
            let folder = spec.folder.as_deref().unwrap_or(Path::new("."));
            build(params, spec.seed, folder)
        };
        Self {
            own_schema: Some(schema),
            ..Self::of(name, about, build)
        }
    }

    fn of<P, W>(
        name: &'static str,
        about: &'static str,
        build: impl Fn(P, &WorkloadSpec) -> Result<W, ParamError> + Send + Sync + 'static,
    ) -> Self
    where
        P: Default + Serialize + DeserializeOwned + 'static,
        W: Workload + 'static,
    {
        let defaults = defaults::<P>(name);
        let start = defaults.clone();
        let build = move |spec: &WorkloadSpec| {
            let workload = build(typed(&start, &spec.params)?, spec)?;
            Ok(Arc::new(workload) as Arc<dyn Workload>)
        };
        Self {
            name,
            about,
            defaults,
            file_params: Vec::new(),
            optional_file_params: Vec::new(),
            own_schema: None,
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

    /// As [`Self::with_file`], for a file that may not be there yet.
    #[doc(hidden)]
    #[must_use]
    pub fn with_optional_file(mut self, param: &'static str) -> Self {
        self.optional_file_params.push(param);
        self.with_file(param)
    }

    /// Whether the file that `param` names may be absent.
    #[doc(hidden)]
    pub fn is_optional_file(&self, param: &str) -> bool {
        self.optional_file_params.contains(&param)
    }

    /// The JSON Schema of its parameters, if it was made by [`Self::own`].
    #[doc(hidden)]
    pub fn own_schema(&self) -> Option<&Value> {
        self.own_schema.as_ref()
    }

    /// Whether it was made by [`Self::own`].
    #[doc(hidden)]
    pub fn is_own(&self) -> bool {
        self.own_schema.is_some()
    }

    /// The parameters that name files.
    #[doc(hidden)]
    pub fn file_params(&self) -> &[&'static str] {
        &self.file_params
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
    #[doc(hidden)]
    pub fn kinds(&self) -> &[WorkloadKind] {
        &self.kinds
    }

    /// Completes `overrides` with the kind's defaults. [`Self::build`] checks the values.
    #[doc(hidden)]
    pub fn spec(
        &self,
        kind: &str,
        overrides: &Params,
        seed: Seed,
    ) -> Result<WorkloadSpec, WorkloadError> {
        let kind = self.find(kind)?;
        let params = completed(&kind.defaults, overrides).map_err(WorkloadError::UnknownParam)?;
        Ok(WorkloadSpec {
            kind: kind.name.to_owned(),
            params,
            seed,
            files: BTreeMap::new(),
            folder: None,
        })
    }

    /// Builds the workload that `spec` describes.
    #[doc(hidden)]
    pub fn build(&self, spec: &WorkloadSpec) -> Result<Arc<dyn Workload>, WorkloadError> {
        Ok((self.find(&spec.kind)?.build)(spec)?)
    }

    /// The kind that has `name`.
    #[doc(hidden)]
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
