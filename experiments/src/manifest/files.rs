//! The files that a workload's parameters name.

use std::path::Path;

use fgpu_core::{Bytes, ParamError, WorkloadError, WorkloadRegistry, WorkloadSpec};

use crate::source::read_bytes;
use crate::store::sha256;

const MAX_FILE: Bytes = Bytes::gib(2);

/// Makes each path absolute, starting from `folder`, and notes the hash of its contents.
pub fn resolve(
    spec: &mut WorkloadSpec,
    folder: &Path,
    registry: &WorkloadRegistry,
) -> Result<(), WorkloadError> {
    for &param in registry.find(&spec.kind)?.file_params() {
        let given = spec.params.get(param).and_then(|value| value.as_str());
        let Some(path) = given
            .filter(|given| !given.is_empty())
            .map(|given| folder.join(given))
        else {
            continue;
        };
        let refuse = |cause: String| {
            ParamError::new(param, format!("cannot read {}: {cause}", path.display()))
        };
        let bytes = read_bytes(&path, MAX_FILE).map_err(refuse)?;
        let absolute = std::path::absolute(&path).map_err(|cause| refuse(cause.to_string()))?;
        let absolute = absolute
            .to_str()
            .ok_or_else(|| refuse("its path is not UTF-8".into()))?;
        spec.params.insert(param.into(), absolute.into());
        spec.files.insert(param.into(), sha256(&bytes));
    }
    Ok(())
}

/// `spec` as results depend on it: a file counts by its name and contents, wherever it lies.
pub fn without_folders(spec: &WorkloadSpec) -> WorkloadSpec {
    let mut spec = spec.clone();
    for param in spec.files.keys() {
        let path = spec
            .params
            .get(param)
            .and_then(|it| it.as_str())
            .map(Path::new);
        let name = path
            .and_then(|it| it.file_name()?.to_str())
            .map(str::to_owned);
        spec.params.insert(param.clone(), name.into());
    }
    spec
}
