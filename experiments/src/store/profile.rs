//! Where a device profile may be written.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use fgpu_core::Profile;

use crate::error::{Error, Result};
use crate::source::{MAX_TOML, Source};

/// Refuses a path that cannot be written, or that holds anything but a profile.
pub fn check_profile_path(path: &Path) -> Result<()> {
    let refuse = |cause: &dyn std::fmt::Display| {
        let path = path.display();
        Err(Error::input(format!(
            "cannot write the profile to `{path}`: {cause}"
        )))
    };
    let is_profile =
        || Source::read(path, MAX_TOML).is_ok_and(|source| Profile::parse(&source.text).is_ok());
    let names_no_file =
        path.file_name().is_none() || path.to_string_lossy().ends_with(std::path::is_separator);
    match fs::symlink_metadata(path) {
        _ if names_no_file => refuse(&"that is not a file's name"),
        Ok(_) if path.is_file() && is_profile() => Ok(()),
        Ok(_) => refuse(&"it exists and is not a device profile; give `--out` another file"),
        Err(cause) if cause.kind() != ErrorKind::NotFound => refuse(&cause),
        Err(_) if path.with_file_name(".").is_dir() => Ok(()),
        Err(_) => refuse(&"its folder does not exist"),
    }
}
