//! Copies and fills. They are kernels under every mechanism, because a copy engine would neither
//! translate colored addresses nor stay inside a partition.

use anyhow::{Result, ensure};
use fgpu_core::Bytes;
use fgpu_ptx::Pointers;

use super::{KernelId, Launch, ModuleId, Region, Source};
use crate::linux::driver::Param;

const COPY: &str = "fgpu_copy";
const FILL: &str = "fgpu_fill";
const THREADS: u32 = 256;
const BYTES_PER_THREAD: u64 = 16;

/// The kernels of a module that has [`Self::source`].
#[derive(Clone, Copy)]
pub struct CopyKernels(pub ModuleId);

impl CopyKernels {
    /// Every runtime's first module. Its kernels can also reach the host's memory.
    pub const OF_RUNTIME: Self = Self(ModuleId(0));

    pub fn source(own_ptx: &str) -> Source {
        Source {
            ptx: own_ptx.to_owned(),
            kernels: vec![COPY.into(), FILL.into()],
            pointers: Pointers::Any,
            anchors: None,
            fills: Vec::new(),
        }
    }

    pub fn copy(self, to: Region, from: Region) -> Result<Launch> {
        ensure!(
            from.size <= to.size,
            "{} bytes cannot be copied into {}",
            from.size.0,
            to.size.0
        );
        self.over(COPY, to.address, Param::DoubleWord(from.address), from.size)
    }

    pub fn fill(self, to: Region, byte: u8) -> Result<Launch> {
        let word = Param::Word(u32::from_ne_bytes([byte; 4]));
        self.over(FILL, to.address, word, to.size)
    }

    fn over(self, symbol: &str, to: u64, source: Param, size: Bytes) -> Result<Launch> {
        let kernel = KernelId {
            module: self.0,
            symbol: symbol.into(),
        };
        let blocks = size.0.div_ceil(u64::from(THREADS) * BYTES_PER_THREAD);
        let params = [Param::DoubleWord(to), source, Param::DoubleWord(size.0)];
        Ok(Launch::new(
            kernel,
            blocks.max(1).try_into()?,
            THREADS,
            params,
        ))
    }
}
