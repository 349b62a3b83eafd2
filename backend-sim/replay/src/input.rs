use std::fs::File;
use std::path::Path;

use crate::error::refuse;
use crate::limits::Limit;
use crate::{Error, Result};

/// Opens a regular file of at most `size`. A pipe might never open, and a device never end.
pub(crate) fn open(path: &Path, size: Limit) -> Result<File> {
    let metadata = path.metadata().map_err(Error::new)?;
    if !metadata.is_file() {
        refuse!("it is not a regular file");
    }
    size.check(metadata.len())?;
    File::open(path).map_err(Error::new)
}
