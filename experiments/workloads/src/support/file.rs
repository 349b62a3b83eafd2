//! Reading a user's file.

use std::fmt::Display;
use std::path::Path;

use fgpu_core::Bytes;

/// The contents of a regular file of at most `room`. `limit` says why no larger one is read.
pub fn read(path: &Path, room: Bytes, limit: impl Display) -> Result<Vec<u8>, String> {
    let refuse = |cause: &dyn Display| format!("cannot read {}: {cause}", path.display());
    let metadata = path.metadata().map_err(|cause| refuse(&cause))?;
    // A pipe might never open, and a device never end.
    if !metadata.is_file() {
        return Err(refuse(&"it is not a regular file"));
    }
    if metadata.len() > room.0 {
        return Err(refuse(&limit));
    }
    std::fs::read(path).map_err(|cause| refuse(&cause))
}
