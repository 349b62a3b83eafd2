//! A workload whose kernels and buffers are on the GPU.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{Arg, BufferId, Program, Role, Step, Workload, WorkloadSpec};

use super::memory::{Memory, Region};
use super::transfer::Transfer;
use crate::linux::driver::{Function, Param, Stream};
use crate::linux::job::Command;

/// As a float of any width, these bits are NaN.
const SPOILED: u8 = 0xFF;

pub struct Resident {
    pub spec: WorkloadSpec,
    workload: Arc<dyn Workload>,
    buffers: Vec<Region>,
    ptx: String,
    /// A job's launches without pacing and with it, once a place has needed them.
    commands: [Option<Vec<Command>>; 2],
}

impl Resident {
    pub fn new(
        spec: WorkloadSpec,
        workload: Arc<dyn Workload>,
        ptx: &str,
        memory: &mut Memory,
        transfer: &Transfer,
        is_paced: bool,
    ) -> Result<Self> {
        let program = workload.program();
        let module = memory.load(ptx)?;
        let functions = program
            .kernels
            .iter()
            .map(|kernel| memory.kernel(&module, &kernel.name));
        let functions: Vec<Function> = functions.collect::<Result<_>>()?;
        let buffers = program
            .buffers
            .iter()
            .map(|buffer| memory.allocate(buffer.size));
        let buffers: Vec<Region> = buffers.collect::<Result<_>>()?;

        let region = |id: &BufferId| buffers[id.index()];
        let param = |arg: &Arg| match arg {
            Arg::Buffer(id) => Ok(Param::DoubleWord(region(id).address)),
            Arg::U32(value) => Ok(Param::Word(*value)),
            Arg::U64(value) => Ok(Param::DoubleWord(*value)),
            Arg::F32(value) => Ok(Param::Word(value.to_bits())),
            other => Err(anyhow::anyhow!("a card takes no argument {other:?}")),
        };
        let command = |step: &Step| match step {
            Step::Launch(launch) => Ok(Command {
                function: functions[launch.kernel.index()].clone(),
                stream: launch.stream,
                grid: launch.grid,
                block: launch.block,
                params: launch.args.iter().map(param).collect::<Result<_>>()?,
            }),
            Step::Copy { from, to } => transfer.copy(region(to), region(from)),
            Step::Fill { buffer, byte } => transfer.fill(region(buffer), *byte),
        };
        let mut commands = [None, None];
        commands[usize::from(is_paced)] =
            Some(program.steps.iter().map(command).collect::<Result<_>>()?);
        Ok(Self {
            spec,
            workload,
            buffers,
            ptx: ptx.to_owned(),
            commands,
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
        let kernels = memory.load_paced(&self.ptx, is_paced)?;
        let transfers = memory.load_paced(own_ptx, is_paced)?;
        let mut commands: Vec<Command> =
            self.commands.iter().flatten().flatten().cloned().collect();
        for (command, step) in commands.iter_mut().zip(&self.program().steps) {
            let module = if matches!(step, Step::Launch(_)) {
                &kernels
            } else {
                &transfers
            };
            command.function = memory.kernel(module, command.function.name())?;
        }
        self.commands[usize::from(is_paced)] = Some(commands.clone());
        Ok(commands)
    }

    pub fn fill_inputs(&self, stream: &Stream, transfer: &mut Transfer) -> Result<()> {
        self.with_role(Role::Input).try_for_each(|(id, region)| {
            transfer.upload(stream, region, |bytes| self.workload.fill(id, bytes))
        })
    }

    /// Erases what earlier runs computed, so that the next check is of the next run alone.
    pub fn spoil_outputs(&self, stream: &Stream, transfer: &Transfer) -> Result<()> {
        for (_, region) in self
            .with_role(Role::Output)
            .chain(self.with_role(Role::Scratch))
        {
            transfer.overwrite(stream, region, SPOILED)?;
        }
        stream.synchronize()
    }

    pub fn check(&self, stream: &Stream, transfer: &mut Transfer) -> Result<()> {
        let (ids, regions): (Vec<_>, Vec<_>) = self.with_role(Role::Output).unzip();
        let outputs = ids.into_iter().zip(transfer.download(stream, &regions)?);
        self.workload
            .check(&outputs.collect())
            .with_context(|| format!("the output of `{}` is wrong", self.spec.kind))
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = (BufferId, Region)> {
        let buffers = self.workload.program().buffers_with(role);
        buffers.map(|(id, _)| (id, self.buffers[id.index()]))
    }
}
