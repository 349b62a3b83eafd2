use std::fs::File;
use std::io;
use std::path::Path;

use crate::limits::Limit;
use crate::{Error, Result};

/// Opens a regular file and nothing else. A pipe might never open, and a device never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// Opens a regular file of at most `size`.
pub(crate) fn open(path: &Path, size: Limit) -> Result<File> {
    let file = open_regular(path).map_err(Error::new)?;
    size.check(file.metadata().map_err(Error::new)?.len())?;
    Ok(file)
}
