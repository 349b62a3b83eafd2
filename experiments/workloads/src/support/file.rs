//! Reading a user's file.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use fgpu_core::Bytes;
use fgpu_replay::open_regular;

/// The contents of a regular file of at most `room`. `limit` says why no larger one is read.
pub fn read(path: &Path, room: Bytes, limit: impl Display) -> Result<Vec<u8>, String> {
    let refuse = |cause: &dyn Display| format!("cannot read {}: {cause}", path.display());
    let mut file = open_regular(path).map_err(|cause| refuse(&cause))?;
    if file.metadata().map_err(|cause| refuse(&cause))?.len() > room.0 {
        return Err(refuse(&limit));
    }
    let mut bytes = Vec::new();
    (file.read_to_end(&mut bytes)).map_err(|cause| refuse(&cause))?;
    Ok(bytes)
}
