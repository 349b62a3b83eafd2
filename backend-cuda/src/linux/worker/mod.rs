//! The program that runs a manifest's workloads. It joins its partition as any client does, and
//! then does the broker's tasks.

mod census;
pub mod command;
mod host_memory;
mod jobs;
mod native;
mod resident;
mod run;
mod state;
mod task;
mod yielding;

use std::io::ErrorKind;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use fgpu_core::WorkloadRegistry;
use rustix::process::{Signal, getpid, kill_process};
use serde_json::json;

use self::command::{Sublease, Supervised};
pub use self::host_memory::HostMemory;
pub use self::native::run_natively;
pub use self::resident::Resident;
use self::run::Run;
use self::state::Worker;
pub use self::task::{Census, PassReport, Task, WorkerConfig};
use super::channel::Channel;
use super::protocol::{JoinRequest, Reply};
use super::runtime::{Connection, Session};

/// Serves until the broker hangs up. However this ends, the GPU is drained first.
pub fn serve(broker: &Channel, workloads: &WorkloadRegistry, signaled: &AtomicBool) -> Result<()> {
    let (config, descriptors): (WorkerConfig, _) = broker.receive()?;
    if !config.mechanism.uses_mps() {
        die_if_stuck(broker.try_clone()?, config.timeout.into())?;
    }
    let mut descriptors = descriptors.into_iter();
    let server = descriptors
        .next()
        .context("its connection did not arrive")?;
    let request = JoinRequest {
        partition: Some(config.partition),
        ..JoinRequest::default()
    };
    let session = Session::join(Connection::new(server.into())?, request)?;
    let mut worker = Worker::new(&session, &config, descriptors.next());
    broker.send(&Reply::Ok(worker.take_census()?), &[])?;
    // Unlike other workloads, a command lasts for one run.
    let mut command = None;
    loop {
        let task = match broker.receive() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            received => received?.0,
        };
        let reply = match task {
            Task::Load { spec, compiled } => json!(worker.load(workloads, spec, compiled)?),
            Task::Prepare { is_scheduled } => json!(worker.prepare(is_scheduled)?),
            Task::Spawn { external, lease } => {
                let sublease = Sublease::new(&session, lease)?;
                command = Some(Supervised::start(
                    &external, &config, sublease, broker, signaled,
                )?);
                json!(())
            }
            // Its reply here is that to the `Stop` that ends it.
            Task::Start { arrivals, origin } => {
                let run = Run::new(session.gate(), signaled, origin, config.deadline);
                json!(match command.take() {
                    None => worker.run(broker, &run, &arrivals)?,
                    Some(mut command) => {
                        run.until_stopped(broker, || command.run(&run))?;
                        command.stop()?
                    }
                })
            }
            Task::Stop => bail!("there is no run to stop"),
            Task::TakeCensus => json!(worker.take_census()?),
            Task::NoteSms => json!(worker.note_sms()?),
            Task::Reserve(size) => json!(worker.reserve(size)?),
            Task::Wipe(size) => json!(worker.wipe(size)?),
        };
        broker.send(&Reply::Ok(reply), &[])?;
    }
}

/// Kills this process if it is still alive `timeout` after the broker has hung up. That is safe
/// only without MPS; under MPS the supervisor ends a stuck worker.
fn die_if_stuck(broker: Channel, timeout: Duration) -> Result<()> {
    std::thread::Builder::new().spawn(move || {
        if broker.await_hang_up().is_ok() {
            std::thread::sleep(timeout);
            _ = kill_process(getpid(), Signal::KILL);
        }
    })?;
    Ok(())
}
