//! Copies and fills. They are kernels under every mechanism, because a copy engine would neither
//! translate colored addresses nor stay inside a partition.

use std::rc::Rc;

use anyhow::{Result, ensure};
use fgpu_core::Bytes;

use super::driver::{Function, Module, Param};
use super::job::Command;
use super::memory::{Memory, Region};

const THREADS: u32 = 256;
pub const BYTES_PER_THREAD: u64 = 16;

pub struct Movers {
    copy: Function,
    fill: Function,
}

impl Movers {
    /// `module` has the backend's own kernels, as `memory` loaded them.
    pub fn new(memory: &Memory, module: &Rc<Module>) -> Result<Self> {
        Ok(Self {
            copy: memory.kernel(module, "fgpu_copy")?,
            fill: memory.kernel(module, "fgpu_fill")?,
        })
    }

    pub fn copy(&self, to: Region, from: Region) -> Result<Command> {
        ensure!(
            from.size <= to.size,
            "{} bytes cannot be copied into {}",
            from.size.0,
            to.size.0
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
