//! Records what a workload's warps do, on the whole card and in this process.

mod instrumented;
mod times;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use fgpu_core::{BackendError, Bytes, MeasuredTimes, Program, Workload};
use fgpu_ptx::Log;
use fgpu_replay::{Recorder, Replay};

use self::instrumented::{InstrumentedJob, instrument};
use super::card::short_name;
use super::compiler::{Compiler, OWN_KERNELS, Passes};
use super::driver::{Context, Device, driver_version};
use super::monitor::Monitor;
use super::runtime::Runtime;
use super::worker::{HostMemory, Resident, run_natively};
use super::{failed, unsupported};
use crate::CudaOptions;

/// A card that makes recordings. It needs no probe and no MPS.
pub struct CudaRecorder {
    context: Arc<Context>,
    compiler: Compiler,
    device: String,
    provenance: BTreeMap<String, String>,
}

impl CudaRecorder {
    /// Opens the GPU with this index or UUID, or the first. Since a recording holds times, it
    /// refuses one on which others are at work.
    pub fn new(gpu: Option<&str>, options: CudaOptions) -> Result<Self, BackendError> {
        let open = |device: Device| {
            let compiler = Compiler::for_card(device, options.architecture)?;
            if let Ok(monitor) = Monitor::new(device) {
                monitor.check_idle()?;
            }
            let name = short_name(&device.product_name()?);
            let provenance = [
                ("device", name.clone()),
                ("cuda", driver_version()?.to_string()),
                ("nvrtc", compiler.version().to_string()),
                ("ptx", format!("compute_{}", compiler.architecture())),
            ];
            Ok(Self {
                context: Context::whole(device)?,
                compiler,
                device: name,
                provenance: provenance.map(|(key, value)| (key.into(), value)).into(),
            })
        };
        Device::find(gpu).and_then(open).map_err(failed)
    }

    /// Refuses kernels that do not compile or that cannot be recorded, without running any.
    pub fn supports(&mut self, program: &Program) -> Result<(), BackendError> {
        let compiled = self.compiler.check(program, Passes::default());
        let instrumented = compiled.and_then(|it| instrument(&it, program, Log::new(0, Bytes(0))));
        instrumented.map(drop).map_err(unsupported)
    }

    /// Records one job, checks its outputs, and times its steps. `name` is the workload's in messages.
    pub fn record(
        &mut self,
        name: &str,
        workload: &Arc<dyn Workload>,
    ) -> Result<Replay, BackendError> {
        self.try_record(name, workload).map_err(failed)
    }

    fn try_record(&mut self, name: &str, workload: &Arc<dyn Workload>) -> Result<Replay> {
        let program = workload.program();
        let (compiled, own_ptx) = (
            self.compiler.compile(program)?,
            self.compiler.ptx(OWN_KERNELS)?,
        );
        let runtime = &mut Runtime::native(&self.context, &own_ptx)?;
        let host = &mut HostMemory::default();
        let mut resident = Resident::new(runtime, workload.clone(), compiled.clone(), host)?;
        if program.is_own_reference {
            resident.native = Some(run_natively(runtime, &resident, host)?);
        }
        // The first attempt has an empty log, and only counts the words that are needed.
        let mut words = 0;
        loop {
            let mut recorder = Recorder::new(program, self.provenance.clone());
            let job = InstrumentedJob::new(runtime, &resident, &compiled, Log::size_for(words))?;
            let needed = job.run(runtime, &mut recorder)?;
            if needed <= words {
                resident.check(runtime, name, host)?;
                if let Some(steps) = times::measure(runtime, &resident)? {
                    let device = self.device.clone();
                    recorder.times(MeasuredTimes { device, steps });
                }
                return Ok(recorder.finish()?);
            }
            words = room_for(needed)?;
        }
    }
}

/// The words of the next log. Races may make a launch log more the next time.
fn room_for(needed: u64) -> Result<u64> {
    let (size, most) = (Log::size_for(needed), Log::MAX_SIZE);
    let too_long =
        || anyhow!("a launch would log {size}, and the limit is {most}; make it smaller");
    let spare = (Log::new(0, most).capacity().checked_sub(needed)).ok_or_else(too_long)?;
    Ok(needed + spare.min(needed / 4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gets_room_to_spare_up_to_its_limit() {
        let most = (1 << 30) - 1;
        assert_eq!(room_for(1000).unwrap(), 1250);
        assert_eq!(room_for(most - 1).unwrap(), most);
        assert_eq!(room_for(most).unwrap(), most);
        let message = room_for(2 * most).unwrap_err().to_string();
        assert!(message.contains("log 16.0 GiB, and the limit is 8.0 GiB"));
    }
}
