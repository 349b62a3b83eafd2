//! Moves data between the host and a tenant's memory, outside of any job.
//!
//! Kernels read and write pinned host memory directly, so no uncolored device memory is involved.

use anyhow::{Result, ensure};
use fgpu_core::Bytes;

use super::{CopyKernels, Region, Runtime, StreamId};
use crate::linux::driver::PinnedBuffer;

/// Transfers go in pieces of this size.
const STAGING: Bytes = Bytes::mib(16);

impl Runtime {
    /// Sets every byte of `to`, and waits for that.
    pub fn fill(&mut self, to: Region, byte: u8) -> Result<()> {
        self.run(&CopyKernels::OF_RUNTIME.fill(to, byte)?)
    }

    /// Copies `bytes` to the start of `to`, and waits for that.
    pub fn write(&mut self, to: Region, bytes: &[u8]) -> Result<()> {
        for (on_card, piece) in pieces(to, bytes.len())?.zip(bytes.chunks(STAGING.0 as usize)) {
            let (staged, contents) = self.stage(on_card.size)?;
            contents.copy_from_slice(piece);
            self.run(&CopyKernels::OF_RUNTIME.copy(on_card, staged)?)?;
        }
        Ok(())
    }

    /// Fills `bytes` from the start of `from`.
    pub fn read(&mut self, from: Region, bytes: &mut [u8]) -> Result<()> {
        let on_card = pieces(from, bytes.len())?;
        for (on_card, piece) in on_card.zip(bytes.chunks_mut(STAGING.0 as usize)) {
            let (staged, _) = self.stage(on_card.size)?;
            self.run(&CopyKernels::OF_RUNTIME.copy(staged, on_card)?)?;
            piece.copy_from_slice(self.stage(on_card.size)?.1);
        }
        Ok(())
    }

    /// The start of the staging memory, as kernels see it and as the host does.
    fn stage(&mut self, size: Bytes) -> Result<(Region, &mut [u8])> {
        let stream = self.stream(StreamId::OWN)?;
        let staging = match &mut self.staging {
            Some(staging) => staging,
            none => none.insert(PinnedBuffer::new(self.contexts.current(), STAGING)?),
        };
        let address = staging.address();
        let contents = &mut staging.bytes(&stream)?[..size.0 as usize];
        Ok((Region { address, size }, contents))
    }
}

/// The first `size` bytes of `whole`, in pieces that fit the staging memory.
fn pieces(whole: Region, size: usize) -> Result<impl Iterator<Item = Region>> {
    let (room, size) = (whole.size.0, size as u64);
    ensure!(size <= room, "the buffer has {room} bytes, not {size}");
    let piece = move |offset| Region {
        address: whole.address + offset,
        size: STAGING.min(Bytes(size - offset)),
    };
    Ok((0..size).step_by(STAGING.0 as usize).map(piece))
}
