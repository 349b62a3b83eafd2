//! One job with instrumented kernels, a launch at a time.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{BufferId, Bytes, Launch, PAGE, Program, Role, Step, Warp};
use fgpu_ptx::{Legend, Log, Module};
use fgpu_replay::Recorder;

use crate::linux::compiler::{Compiled, locate};
use crate::linux::runtime::{Command, Pacing, Region, Runtime, StreamId};
use crate::linux::worker::Resident;

pub struct InstrumentedJob<'a> {
    resident: &'a Resident,
    ptx: &'a str,
    region: Arc<Region>,
    legend: Legend,
    /// For each step: as compiled, and instrumented.
    commands: Vec<(Command, Command)>,
}

/// The PTX that logs to `log`, and what its entries mean.
pub fn instrument(compiled: &Compiled, program: &Program, log: Log) -> Result<(String, Legend)> {
    let ptx = &compiled.ptx;
    let threads = program.steps.iter().map(|step| match step {
        Step::Launch(launch) => launch.block.count(),
        Step::Copy { .. } | Step::Fill { .. } => 1,
    });
    let mut module = Module::parse(ptx)?;
    module.retain_kernels(&compiled.symbols);
    let legend = module.record(log, threads.fold(1, u64::max).try_into()?);
    let legend = legend.map_err(|error| locate(ptx, &error))?;
    Ok((module.to_string(), legend))
}

impl<'a> InstrumentedJob<'a> {
    /// Loads kernels that share a log of `size`.
    pub fn new(
        runtime: &mut Runtime,
        resident: &'a Resident,
        compiled: &'a Compiled,
        size: Bytes,
    ) -> Result<Self> {
        let region = (runtime.allocate(size, PAGE)).context("there is no room for the log")?;
        let (logging, legend) =
            instrument(compiled, resident.program(), Log::new(region.address, size))?;
        let [plain, logging] = [&compiled.ptx, &logging].map(|ptx| {
            let launches = resident.load_from(runtime, ptx)?;
            runtime.commands(&launches, &Pacing::default())
        });
        Ok(Self {
            resident,
            ptx: &compiled.ptx,
            region,
            legend,
            commands: plain?.into_iter().zip(logging?).collect(),
        })
    }

    /// Returns the most words that a launch logged. Only if they fit does `recorder` have the job.
    pub fn run(self, runtime: &mut Runtime, recorder: &mut Recorder) -> Result<u64> {
        let (resident, stream) = (self.resident, &*runtime.stream(StreamId::OWN)?);
        let (log, mut most) = (Log::new(self.region.address, self.region.size), 0);
        resident.poison_outputs(runtime)?;
        let steps = resident.program().steps.iter().zip(&self.commands);
        for (step, (what, (plain, logging))) in steps.enumerate() {
            let Step::Launch(launch) = what else {
                logging.queue(stream)?;
                continue;
            };
            let kernel = &plain.function;
            stream.wipe(log.counter(), Log::size_for(0))?;
            logging.queue(stream)?;
            let words: u64 = (stream.read(log.counter(), 1))
                .with_context(|| format!("kernel `{}` failed", kernel.name()))?[0];
            most = most.max(words);
            if most <= log.capacity() {
                let registers = kernel.registers()?;
                recorder.kernel(launch.kernel, registers, kernel.static_shared_memory()?);
                let entries = stream.read(log.entries(), words.try_into()?)?;
                self.decode(step, launch, registers, &entries, recorder)?;
            }
        }
        stream.synchronize()?;
        Ok(most)
    }

    fn decode(
        &self,
        step: usize,
        launch: &Launch,
        registers: u32,
        entries: &[u64],
        recorder: &mut Recorder,
    ) -> Result<()> {
        let located = |error| locate(self.ptx, &error);
        let in_block = launch.warps_per_block();
        let count = launch.grid.count().saturating_mul(in_block.into());
        let count = u32::try_from(count).context("a launch has too many warps")?;
        let warps = self.legend.read(entries, count, registers, &self.buffers());
        let mut warps = warps.map_err(located)?;
        for number in 0..count {
            let (block, index) = ((number / in_block).into(), number % in_block);
            let ops = warps.ops(number).map_err(located)?;
            recorder.push(Warp { step, block, index }, ops)?;
        }
        Ok(())
    }

    fn buffers(&self) -> Vec<(BufferId, Range<u64>)> {
        let roles = [Role::Input, Role::Output, Role::Scratch].into_iter();
        let regions = roles.flat_map(|role| self.resident.with_role(role));
        let addresses = |(id, Region { address, size })| (id, address..address + size.0);
        regions.map(addresses).collect()
    }
}
