//! A workload whose buffers are on the GPU.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{self as core, BufferId, Outputs, PAGE, Program, Role, UNWRITTEN, Workload};
use fgpu_ptx::Pointers;

use super::HostMemory;
use crate::linux::compiler::{Anchors, Compiled};
use crate::linux::runtime::{
    CopyKernels, KernelId, Launch, Region, Runtime, Source, Step, Variables,
};

/// The outputs of one job. They are stored as `u128`, because checks rely on an alignment of 16.
pub type Snapshot = Vec<(BufferId, Vec<u128>)>;

pub struct Resident {
    workload: Arc<dyn Workload>,
    compiled: Compiled,
    buffers: Vec<Arc<Region>>,
    pub variables: Variables,
    /// What the kernels give natively, for a workload that has no other reference.
    pub native: Option<Snapshot>,
}

impl Resident {
    /// Allocates the buffers, each of which starts a page, and fills the inputs.
    pub fn new(
        runtime: &mut Runtime,
        workload: Arc<dyn Workload>,
        compiled: Compiled,
        host: &mut HostMemory,
    ) -> Result<Self> {
        let buffers = workload.program().buffers.iter();
        let buffers = buffers.map(|buffer| runtime.allocate(buffer.size, PAGE));
        let resident = Self {
            buffers: buffers.collect::<Result<_>>()?,
            variables: Variables::of(&compiled.ptx, &compiled.symbols)?,
            workload,
            compiled,
            native: None,
        };
        for (id, region) in resident.with_role(Role::Input) {
            runtime.write(region, resident.input(id, host)?)?;
        }
        Ok(resident)
    }

    pub fn program(&self) -> &Program {
        self.workload.program()
    }

    pub fn largest_buffer(&self) -> Option<Region> {
        self.buffers.iter().map(|it| **it).max_by_key(|it| it.size)
    }

    /// Gives the runtime the workload's kernels, and returns a launch for each step of a job.
    pub fn load(&self, runtime: &mut Runtime) -> Result<Vec<Launch>> {
        self.load_from(runtime, &self.compiled.ptx)
    }

    /// Likewise, with the kernels of `ptx` in place of those that were compiled.
    pub fn load_from(&self, runtime: &mut Runtime, ptx: &str) -> Result<Vec<Launch>> {
        let buffers = self.buffers.iter().map(|it| it.addresses());
        let source = Source {
            ptx: ptx.to_owned(),
            kernels: self.compiled.symbols.clone(),
            pointers: Pointers::Colored,
            anchors: Anchors::find(self.program(), &self.compiled.symbols, buffers),
            fills: self.fills()?,
        };
        let module = runtime.add_module(source, PAGE)?;
        let copies = Source {
            pointers: Pointers::Colored,
            ..CopyKernels::source(&runtime.terms().own_ptx)
        };
        let copy_kernels = CopyKernels(runtime.add_module(copies, PAGE)?);
        let (program, streams) = (self.program(), self.lanes().max().unwrap_or(0));
        let params = (self.compiled).params(program, |id| self.region(id).address)?;
        let launch = |(step, params): (&core::Step, _)| match step {
            core::Step::Launch(launch) => Ok(Launch {
                kernel: KernelId {
                    module,
                    symbol: self.compiled.symbols[launch.kernel.index()].clone(),
                },
                grid: launch.grid,
                block: launch.block,
                shared_memory: launch.shared_memory,
                params,
                concurrency: launch.stream.map_or(1, |_| streams.max(1) as u64),
            }),
            core::Step::Copy { from, to } => {
                copy_kernels.copy(self.region(*to), self.region(*from))
            }
            core::Step::Fill { buffer, byte } => copy_kernels.fill(self.region(*buffer), *byte),
        };
        program.steps.iter().zip(params).map(launch).collect()
    }

    /// How a job's launches are submitted. Each stretch of launches that name streams branches off
    /// the job's own stream and joins it again.
    pub fn steps(&self) -> Vec<Step> {
        let lanes = Vec::from_iter(self.lanes());
        let further = 1..=lanes.iter().copied().max().unwrap_or(0);
        let mut steps = Vec::new();
        for stretch in lanes.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
            let branches = further.clone().filter(|_| stretch[0] > 0);
            steps.extend(branches.clone().map(|lane| Step::Wait { lane, other: 0 }));
            steps.extend(stretch.iter().map(|&lane| Step::Launch { lane }));
            steps.extend(branches.map(|other| Step::Wait { lane: 0, other }));
        }
        steps
    }

    /// The lane of each launch. A program that names only one stream needs no lane for it.
    fn lanes(&self) -> impl Iterator<Item = usize> {
        let is_parallel = self.program().stream_count() > 1;
        self.program().steps.iter().map(move |step| match step {
            core::Step::Launch(core::Launch {
                stream: Some(stream),
                ..
            }) if is_parallel => usize::from(*stream) + 1,
            _ => 0,
        })
    }

    /// What a workload leaves unwritten of an input is zero.
    fn input<'a>(&self, id: BufferId, host: &'a mut HostMemory) -> Result<&'a [u8]> {
        let contents = host.split(&[self.region(id).size])?.remove(0);
        contents.fill(0);
        self.workload.fill(id, contents);
        let pointers = &self.program().buffers[id.index()].pointers;
        let (words, _) = contents.as_chunks_mut();
        for (word, (target, offset)) in words.iter_mut().zip(pointers) {
            *word = (self.region(*target).address + offset).to_le_bytes();
        }
        Ok(contents)
    }

    /// The inputs that fill variables, by the variables' symbols.
    fn fills(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let mut fills = Vec::new();
        for (id, _) in self.with_role(Role::Input) {
            for (_, symbol) in self
                .compiled
                .variables
                .iter()
                .filter(|it| it.0 == id.index())
            {
                fills.push((
                    symbol.clone(),
                    self.input(id, &mut HostMemory::default())?.to_vec(),
                ));
            }
        }
        Ok(fills)
    }

    /// Erases what earlier runs computed, so that the next check is of the next run alone.
    pub fn poison_outputs(&self, runtime: &mut Runtime) -> Result<()> {
        let mut written = (self.with_role(Role::Output)).chain(self.with_role(Role::Scratch));
        written.try_for_each(|(_, region)| runtime.fill(region, UNWRITTEN))
    }

    /// The contents of the buffers that have `role`.
    pub fn read<'a>(
        &self,
        runtime: &mut Runtime,
        role: Role,
        host: &'a mut HostMemory,
    ) -> Result<Vec<(BufferId, &'a [u8])>> {
        let sizes = Vec::from_iter(self.with_role(role).map(|(_, region)| region.size));
        let read = |((id, region), contents): (_, &'a mut [u8])| {
            runtime.read(region, contents).map(|()| (id, &*contents))
        };
        self.with_role(role)
            .zip(host.split(&sizes)?)
            .map(read)
            .collect()
    }

    /// Compares the outputs with their reference. Messages call the workload `name`.
    pub fn check(&self, runtime: &mut Runtime, name: &str, host: &mut HostMemory) -> Result<()> {
        let mut outputs = Outputs::from_iter(self.read(runtime, Role::Output, host)?);
        if let Some(native) = &self.native {
            let size = |id: BufferId| self.region(id).size.0 as usize;
            let native = native.iter();
            let native = native.map(|(id, words)| (*id, &bytemuck::cast_slice(words)[..size(*id)]));
            outputs = outputs.with_native(native.collect());
        }
        (self.workload.check(&outputs)).with_context(|| format!("the output of `{name}` is wrong"))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = (BufferId, Region)> {
        let buffers = self.program().buffers_with(role);
        buffers.map(|(id, _)| (id, self.region(id)))
    }

    fn region(&self, id: BufferId) -> Region {
        *self.buffers[id.index()]
    }
}
