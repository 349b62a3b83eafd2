//! Memory that only the same client's kernels accept.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use fgpu_core::{Bytes, CHUNK};

use super::state::ClientState;
use super::{Error, attempt};
use crate::linux::runtime::Region;
use crate::linux::waiting;

/// Dropped buffers give no room while another thread records a graph, which may take this long.
const CAPTURE_WAIT: Duration = Duration::from_secs(5);

/// Memory on the card, or a part of it. It stays until its clones, its slices, the graphs that use
/// it and the queued work are all gone.
#[derive(Clone)]
pub struct Buffer {
    region: Region,
    allocation: Arc<Region>,
    state: Arc<ClientState>,
}

impl Buffer {
    pub(super) fn new(state: &Arc<ClientState>, bytes: usize) -> anyhow::Result<Self> {
        let attempt = || match state.enter_for_work() {
            Ok(mut runtime) => match runtime.allocate(Bytes(bytes as u64), CHUNK) {
                Err(error) if runtime.is_capturing() => Err(error),
                outcome => Ok(outcome),
            },
            Err(error) => Ok(Err(error)),
        };
        let allocation = waiting::retry(CAPTURE_WAIT, attempt)??;
        Ok(Self {
            region: *allocation,
            allocation,
            state: Arc::clone(state),
        })
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.region.size.0 as usize
    }

    /// These of its bytes.
    pub fn slice(&self, bytes: Range<usize>) -> Result<Self, Error> {
        attempt(|| {
            let size = self.size();
            ensure!(
                bytes.start <= bytes.end && bytes.end <= size,
                "bytes {bytes:?} are not in a buffer of {size}"
            );
            let region = Region {
                address: self.region.address + bytes.start as u64,
                size: Bytes(bytes.len() as u64),
            };
            Ok(Self {
                region,
                ..self.clone()
            })
        })
    }

    /// The pointer that this client's kernels see, to be stored in a buffer or a struct.
    ///
    /// If the buffer is colored, any other kernel faults on it, and a fault reaches every client.
    pub fn address(&self) -> u64 {
        self.region.address
    }

    /// Its memory, for work that `user` is about to queue.
    pub(super) fn region_for(&self, user: &Arc<ClientState>) -> anyhow::Result<Region> {
        (user.check_own(&self.state)).context("the buffer cannot be used")?;
        Ok(self.region)
    }

    /// What keeps its memory from being freed.
    pub(super) fn allocation(&self) -> Arc<Region> {
        Arc::clone(&self.allocation)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.size())
    }
}
