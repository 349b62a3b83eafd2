//! Copies and fills. They are kernels under every mechanism, because a copy engine would neither
//! translate colored addresses nor stay inside a partition.

use std::sync::Arc;

use anyhow::{Result, ensure};
use fgpu_core::Bytes;

use super::memory::{Memory, Region};
use super::restraints::Restraints;
use crate::linux::driver::{Context, Function, Param, PinnedBuffer, Stream};
use crate::linux::job::Command;

const THREADS: u32 = 256;
const BYTES_PER_THREAD: u64 = 16;

pub struct Transfer {
    copy: Function,
    fill: Function,
    /// Kernels read and write this directly, so no uncolored device memory is involved.
    staging: PinnedBuffer,
    restraints: Restraints,
    context: Arc<Context>,
}

impl Transfer {
    pub fn new(
        context: &Arc<Context>,
        memory: &Memory,
        restraints: Restraints,
        own_ptx: &str,
    ) -> Result<Self> {
        let module = memory.load(own_ptx)?;
        Ok(Self {
            copy: memory.kernel(&module, "fgpu_copy")?,
            fill: memory.kernel(&module, "fgpu_fill")?,
            staging: PinnedBuffer::new(context, Bytes(0))?,
            restraints,
            context: context.clone(),
        })
    }

    pub fn copy(&self, to: Region, from: Region) -> Result<Command> {
        ensure!(
            from.size <= to.size,
            "{} cannot be copied into {}",
            from.size,
            to.size
        );
        over(
            &self.copy,
            to.address,
            Param::DoubleWord(from.address),
            from.size,
        )
    }

    pub fn fill(&self, to: Region, byte: u8) -> Result<Command> {
        let word = Param::Word(u32::from_ne_bytes([byte; 4]));
        over(&self.fill, to.address, word, to.size)
    }

    /// Fills `to` outside of any job.
    pub fn overwrite(&self, stream: &Stream, to: Region, byte: u8) -> Result<()> {
        self.queue(stream, self.fill(to, byte)?)
    }

    /// Gives `to` the contents that `write` produces.
    pub fn upload(
        &mut self,
        stream: &Stream,
        to: Region,
        write: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let staged = self.stage(stream, to.size)?;
        let bytes = &mut self.staging.bytes(stream)?[..to.size.0 as usize];
        // What a workload leaves unwritten must not depend on what was staged before.
        bytes.fill(0);
        write(bytes);
        self.queue(stream, self.copy(to, staged)?)
    }

    /// The contents of each region, aligned to 16.
    pub fn download(&mut self, stream: &Stream, regions: &[Region]) -> Result<Vec<&[u8]>> {
        let padded = |region: &Region| Bytes(region.size.0.next_multiple_of(BYTES_PER_THREAD));
        let staged = self.stage(stream, regions.iter().map(padded).sum())?;
        let (mut spans, mut offset) = (Vec::new(), 0);
        for region in regions {
            let address = staged.address + offset;
            self.queue(stream, self.copy(Region { address, ..*region }, *region)?)?;
            spans.push(offset as usize..(offset + region.size.0) as usize);
            offset += padded(region).0;
        }
        let bytes = &*self.staging.bytes(stream)?;
        Ok(spans.into_iter().map(|span| &bytes[span]).collect())
    }

    fn queue(&self, stream: &Stream, command: Command) -> Result<()> {
        self.restraints.for_setup(command)?.queue(stream)
    }

    fn stage(&mut self, stream: &Stream, size: Bytes) -> Result<Region> {
        if self.staging.size() < size {
            stream.synchronize()?;
            self.staging = PinnedBuffer::new(&self.context, size)?;
        }
        let address = self.staging.address();
        Ok(Region { address, size })
    }
}

fn over(function: &Function, to: u64, source: Param, size: Bytes) -> Result<Command> {
    let blocks = size
        .0
        .div_ceil(u64::from(THREADS) * BYTES_PER_THREAD)
        .max(1);
    Ok(Command {
        stream: None,
        function: function.clone(),
        grid: u32::try_from(blocks)?.into(),
        block: THREADS.into(),
        params: vec![Param::DoubleWord(to), source, Param::DoubleWord(size.0)],
    })
}
