//! A workload whose kernels and buffers are on the GPU.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{BufferId, Outputs, Program, Role, Step, UNWRITTEN, Workload};

use super::transfer::Transfer;
use crate::linux::compiler::Compiled;
use crate::linux::driver::{Function, Module, Stream};
use crate::linux::job::Command;
use crate::linux::memory::{Memory, Region};
use crate::linux::movers::Movers;

/// The outputs of one job, in words of 16 bytes, which checks may take for granted.
pub type Snapshot = Vec<(BufferId, Vec<u128>)>;

pub struct Resident {
    workload: Arc<dyn Workload>,
    compiled: Compiled,
    buffers: Vec<Region>,
    /// A job's launches without pacing and with it, once a place has needed them.
    commands: [Option<Vec<Command>>; 2],
    /// What the kernels give natively, for a workload that has no other reference.
    pub native: Option<Snapshot>,
}

impl Resident {
    pub fn new(
        workload: Arc<dyn Workload>,
        compiled: Compiled,
        memory: &mut Memory,
    ) -> Result<Self> {
        let buffers = workload.program().buffers.iter();
        let buffers = buffers.map(|buffer| memory.allocate(buffer.size));
        Ok(Self {
            buffers: buffers.collect::<Result<_>>()?,
            workload,
            compiled,
            commands: [None, None],
            native: None,
        })
    }

    pub fn program(&self) -> &Program {
        self.workload.program()
    }

    /// A job's launches, before any restraints.
    pub fn commands(
        &mut self,
        is_paced: bool,
        memory: &Memory,
        own_ptx: &str,
    ) -> Result<Vec<Command>> {
        if let Some(commands) = &self.commands[usize::from(is_paced)] {
            return Ok(commands.clone());
        }
        let kernels = memory.load_paced(&self.compiled.ptx, is_paced)?;
        let movers = Movers::new(memory, &memory.load_paced(own_ptx, is_paced)?)?;
        let commands = self.commands_from(&kernels, &movers, memory)?;
        self.commands[usize::from(is_paced)] = Some(commands.clone());
        Ok(commands)
    }

    /// A command for each step, with the kernels of `module`.
    pub fn commands_from(
        &self,
        module: &Rc<Module>,
        movers: &Movers,
        memory: &Memory,
    ) -> Result<Vec<Command>> {
        let symbols = self.compiled.symbols.iter();
        let functions = symbols.map(|symbol| memory.kernel(module, symbol));
        let functions: Vec<Function> = functions.collect::<Result<_>>()?;
        let region = |id: &BufferId| self.buffers[id.index()];
        let params = self
            .compiled
            .params(self.program(), |id| region(&id).address)?;
        let command = |(step, params): (&Step, _)| match step {
            Step::Launch(launch) => Ok(Command {
                function: functions[launch.kernel.index()]
                    .with_shared_memory(launch.shared_memory)?,
                stream: launch.stream,
                grid: launch.grid,
                block: launch.block,
                params,
            }),
            Step::Copy { from, to } => movers.copy(region(to), region(from)),
            Step::Fill { buffer, byte } => movers.fill(region(buffer), *byte),
        };
        self.program()
            .steps
            .iter()
            .zip(params)
            .map(command)
            .collect()
    }

    pub fn fill_inputs(&self, stream: &Stream, transfer: &mut Transfer) -> Result<()> {
        self.with_role(Role::Input).try_for_each(|(id, region)| {
            transfer.upload(stream, region, |bytes| {
                self.workload.fill(id, bytes);
                let pointers = &self.program().buffers[id.index()].pointers;
                for (word, (target, offset)) in bytes.as_chunks_mut().0.iter_mut().zip(pointers) {
                    *word = (self.buffers[target.index()].address + offset).to_le_bytes();
                }
            })
        })
    }

    /// Erases what earlier runs computed, so that the next check is of the next run alone.
    pub fn spoil_outputs(&self, stream: &Stream, transfer: &Transfer) -> Result<()> {
        for (_, region) in self
            .with_role(Role::Output)
            .chain(self.with_role(Role::Scratch))
        {
            transfer.overwrite(stream, region, UNWRITTEN)?;
        }
        stream.synchronize()
    }

    pub fn snapshot(&self, stream: &Stream, transfer: &mut Transfer) -> Result<Snapshot> {
        let outputs = self.download(stream, transfer)?;
        Ok(outputs
            .map(|(id, bytes)| (id, bytemuck::pod_collect_to_vec(bytes)))
            .collect())
    }

    /// `name` is the workload's in messages.
    pub fn check(&self, name: &str, stream: &Stream, transfer: &mut Transfer) -> Result<()> {
        let mut outputs: Outputs<'_> = self.download(stream, transfer)?.collect();
        if let Some(native) = &self.native {
            let size = |id: &BufferId| self.buffers[id.index()].size.0 as usize;
            let native = native
                .iter()
                .map(|(id, words)| (*id, &bytemuck::cast_slice(words)[..size(id)]));
            outputs = outputs.with_native(native.collect());
        }
        (self.workload.check(&outputs)).with_context(|| format!("the output of `{name}` is wrong"))
    }

    fn download<'a>(
        &self,
        stream: &Stream,
        transfer: &'a mut Transfer,
    ) -> Result<impl Iterator<Item = (BufferId, &'a [u8])> + use<'a>> {
        let (ids, regions): (Vec<_>, Vec<_>) = self.with_role(Role::Output).unzip();
        Ok(ids.into_iter().zip(transfer.download(stream, &regions)?))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = (BufferId, Region)> {
        let buffers = self.workload.program().buffers_with(role);
        buffers.map(|(id, _)| (id, self.buffers[id.index()]))
    }
}
