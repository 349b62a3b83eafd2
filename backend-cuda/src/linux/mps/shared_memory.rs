//! Before Volta, all the host memory that MPS clients pin comes from `/dev/shm`.

use anyhow::{Context as _, Result, ensure};
use fgpu_core::Bytes;

const FOLDER: &str = "/dev/shm";
/// A tenant pins 16 MiB for its transfers, and this MPS takes 16 clients.
const LEAST_FREE: Bytes = Bytes::mib(256);

/// Describes the room in `/dev/shm`, unless it is too little.
pub fn check_shared_memory() -> Result<String> {
    let space = rustix::fs::statvfs(FOLDER).with_context(|| format!("cannot read {FOLDER}"))?;
    judge(Bytes(space.f_bavail.saturating_mul(space.f_frsize)))
}

fn judge(free: Bytes) -> Result<String> {
    let limit =
        format!("before Volta, MPS clients can pin only the {free} that is free in {FOLDER}");
    ensure!(free >= LEAST_FREE, "{limit}; {LEAST_FREE} is advised");
    Ok(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_default_is_too_small() {
        let refusal = judge(Bytes::mib(64)).unwrap_err().to_string();
        assert!(refusal.contains("only the 64.0 MiB that is free in /dev/shm"));
        assert!(judge(LEAST_FREE).is_ok());
    }
}
