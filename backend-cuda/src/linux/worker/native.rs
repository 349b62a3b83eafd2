//! A workload as it would run without fgpu, which is the reference of one that has no other.

use anyhow::{Result, ensure};
use fgpu_core::{BufferId, Role, Submission};

use super::resident::{Resident, Snapshot};
use crate::linux::runtime::{Job, Runtime, StreamId};

/// The outputs of one job of a workload that is resident in a [native](Runtime::native) runtime.
pub fn run_natively(runtime: &mut Runtime, resident: &Resident) -> Result<Snapshot> {
    let job = Job::new(
        resident.load(runtime)?,
        resident.steps(),
        Submission::Stream,
    );
    let job = runtime.add_job(job);
    resident.poison_outputs(runtime)?;
    let before = input_sums(runtime, resident)?;
    (runtime.prepared(job)?).run(&*runtime.stream(StreamId::OWN)?)?;
    // If a job changed its inputs, each later job would do other work.
    for ((id, before), (_, after)) in before.into_iter().zip(input_sums(runtime, resident)?) {
        ensure!(
            before == after,
            "the kernels write to the input `{}`; give it the role `scratch` or `output`",
            resident.program().buffers[id.index()].name
        );
    }
    resident.snapshot(runtime)
}

fn input_sums(runtime: &mut Runtime, resident: &Resident) -> Result<Vec<(BufferId, u32)>> {
    let sum = |(id, _)| Ok((id, crc32fast::hash(resident.read(runtime, id)?.bytes())));
    resident.with_role(Role::Input).map(sum).collect()
}
