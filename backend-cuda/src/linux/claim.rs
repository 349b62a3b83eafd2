//! Keeps a user's runs and servers off a card that one of them has.

use std::fs::{self, File, TryLockError};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::cache;

/// The tenants and the daemon of a run that has just ended may still be going.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);

/// A lock that lasts until this and all its copies are closed. It only guards against a mistake,
/// so a machine with no place for it goes without.
pub struct Claim(Option<File>);

impl Claim {
    pub fn take(gpu_uuid: &str) -> Result<Self> {
        let start = Instant::now();
        loop {
            match lock(gpu_uuid) {
                Ok(None) => ensure!(
                    start.elapsed() < PATIENCE,
                    "the GPU is taken by another run of fgpu, by `fgpu serve`, or by the clients \
                     of a server that has stopped; try again once they have ended"
                ),
                Ok(file) => return Ok(Self(file)),
                Err(error) => {
                    eprintln!("warning: nothing keeps a second fgpu off this GPU: {error:#}");
                    return Ok(Self(None));
                }
            }
            std::thread::sleep(POLL);
        }
    }

    /// For a process that may outlive this one.
    pub fn copy(&self) -> Result<Option<OwnedFd>> {
        let copy = self.0.as_ref().map(File::try_clone).transpose()?;
        Ok(copy.map(OwnedFd::from))
    }
}

/// None if another has it.
fn lock(gpu_uuid: &str) -> Result<Option<File>> {
    let folder = cache::folder().context("there is no folder for caches")?;
    let path = folder.join(format!("{gpu_uuid}.lock"));
    let file = fs::create_dir_all(folder).and_then(|()| File::create(&path));
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
