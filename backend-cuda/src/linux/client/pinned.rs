//! Memory of the host that kernels can reach.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use fgpu_core::Bytes;

use super::state::ClientState;
use crate::linux::driver::PinnedBuffer;

/// Page-locked memory of the host, for other CUDA code. Dropping it does not wait for that code.
pub struct PinnedMemory {
    buffer: PinnedBuffer,
    _state: Arc<ClientState>,
}

impl PinnedMemory {
    pub(super) fn new(state: &Arc<ClientState>, bytes: usize) -> Result<Self> {
        Ok(Self {
            buffer: PinnedBuffer::new(state.enter()?.context(), Bytes(bytes as u64))?,
            _state: Arc::clone(state),
        })
    }

    /// Where it starts, for the host and for kernels alike.
    pub fn address(&self) -> u64 {
        self.buffer.address()
    }
}

impl fmt::Debug for PinnedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PinnedMemory({} bytes)", self.buffer.size().0)
    }
}
