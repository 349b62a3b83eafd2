//! A workload as it would run without fgpu, which is the reference of one that has no other.

use anyhow::{Result, ensure};
use fgpu_core::{BufferId, Role, Submission};

use super::HostMemory;
use super::resident::{Resident, Snapshot};
use crate::linux::runtime::{Job, Runtime, StreamId};

/// The outputs of one job of a workload that is resident in a [native](Runtime::native) runtime.
pub fn run_natively(
    runtime: &mut Runtime,
    resident: &Resident,
    host: &mut HostMemory,
) -> Result<Snapshot> {
    let job = Job::new(
        resident.load(runtime)?,
        resident.steps(),
        Submission::Stream,
    );
    let job = runtime.add_job(job);
    resident.poison_outputs(runtime)?;
    let before = input_sums(runtime, resident, host)?;
    (runtime.prepared(job)?).run(&*runtime.stream(StreamId::OWN)?)?;
    // If a job changed its inputs, each later job would do other work.
    for ((id, before), (_, after)) in before.into_iter().zip(input_sums(runtime, resident, host)?) {
        ensure!(
            before == after,
            "the kernels write to the input `{}`; give it the role `scratch` or `output`",
            resident.program().buffers[id.index()].name
        );
    }
    let outputs = resident.read(runtime, Role::Output, host)?.into_iter();
    Ok(outputs
        .map(|(id, bytes)| (id, bytemuck::pod_collect_to_vec(bytes)))
        .collect())
}

fn input_sums(
    runtime: &mut Runtime,
    resident: &Resident,
    host: &mut HostMemory,
) -> Result<Vec<(BufferId, u32)>> {
    let inputs = resident.read(runtime, Role::Input, host)?.into_iter();
    Ok(inputs
        .map(|(id, bytes)| (id, crc32fast::hash(bytes)))
        .collect())
}
