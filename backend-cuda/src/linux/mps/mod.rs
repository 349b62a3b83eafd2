//! A private MPS daemon, which needs no root and leaves other daemons alone.

mod control;
mod shared_memory;
mod supervisor;

pub use control::{Control, lists_this_process};
pub use shared_memory::check_shared_memory;
pub use supervisor::supervise;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use self::control::THREAD_PERCENTAGE;
use super::card_lock::CardLock;
use super::child::{ChildProcess, Launcher, MPS_SUPERVISOR};
use super::protocol::LeaseTerms;
use super::warn;

const PRIORITY: &str = "CUDA_MPS_CLIENT_PRIORITY";
const BELOW_NORMAL: &str = "1";
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// The version of MPS, unless it is plain that no daemon could start.
pub fn check() -> Result<String> {
    supervisor::make_directory()?;
    control::version()
}

/// A running MPS daemon. Drop it after its clients have exited.
pub struct Mps {
    pub control: Control,
    supervisor: ChildProcess,
}

impl Mps {
    pub fn start(launcher: &Launcher, gpu_uuid: &str, card_lock: &CardLock) -> Result<Self> {
        let card_lock = card_lock.copy()?;
        let mut supervisor = launcher.spawn(MPS_SUPERVISOR, "MPS".into(), |command| {
            command.env(VISIBLE_DEVICES, gpu_uuid);
            command.env_remove(THREAD_PERCENTAGE);
            command.env_remove(PRIORITY);
            command.env_remove(control::MEMORY_LIMIT);
        })?;
        // A supervisor that has failed gives its reason in the reply.
        _ = supervisor
            .channel
            .send(&launcher.timeout, card_lock.as_slice());
        match supervisor.reply::<PathBuf>() {
            Ok(directory) => Ok(Self {
                control: Control::new(directory),
                supervisor,
            }),
            Err(error) => {
                stop(&mut supervisor);
                Err(error)
            }
        }
    }
}

impl Drop for Mps {
    fn drop(&mut self) {
        stop(&mut self.supervisor);
    }
}

/// Tells the supervisor to quit. If it outlasts the wait, its daemon still has a client, so it is
/// left to finish.
fn stop(supervisor: &mut ChildProcess) {
    _ = supervisor.channel.send(&(), &[]);
    supervisor.channel.hang_up();
    if supervisor.wait().is_none() {
        warn(format!(
            "the private MPS daemon has not quit; process {} removes its files once it has",
            supervisor.process.id()
        ));
    }
}

/// The environment variables that choose a process's GPU and MPS limits, each with its value, or with
/// `None` if it must be unset. The driver reads them only once.
pub fn driver_variables(terms: &LeaseTerms) -> [(&'static str, Option<OsString>); 5] {
    let daemon = terms.mps_directory.as_deref();
    // With no daemon of its own, the process is kept from finding anybody else's.
    let pipes = daemon.unwrap_or("/dev/null".as_ref());
    let percentage = terms.thread_percentage.map(|it| it.to_string().into());
    let limit = daemon
        .and(terms.memory_limit)
        .map(|it| format!("0={}M", it.0 >> 20).into());
    [
        (VISIBLE_DEVICES, Some((&terms.gpu_uuid).into())),
        (control::PIPE_DIRECTORY, Some(pipes.into())),
        (THREAD_PERCENTAGE, percentage),
        (PRIORITY, terms.is_below_normal.then(|| BELOW_NORMAL.into())),
        (control::MEMORY_LIMIT, limit),
    ]
}

/// Gives a child the [`driver_variables`].
pub fn configure_child(command: &mut Command, terms: &LeaseTerms) {
    for (name, value) in driver_variables(terms) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

#[cfg(test)]
mod tests {
    use fgpu_core::Bytes;

    use super::*;

    #[test]
    fn a_process_gets_its_card_its_daemon_and_the_limits_that_this_enforces() {
        let values = |daemon: Option<&str>| {
            let terms = LeaseTerms {
                gpu_uuid: "GPU-1".into(),
                mps_directory: daemon.map(PathBuf::from),
                thread_percentage: daemon.and(Some(50)),
                is_below_normal: daemon.is_some(),
                memory_limit: Some(Bytes::gib(2)),
                ..LeaseTerms::default()
            };
            driver_variables(&terms).map(|(_, value)| value)
        };
        let with = [
            Some("GPU-1"),
            Some("/mps"),
            Some("50"),
            Some("1"),
            Some("0=2048M"),
        ];
        assert_eq!(values(Some("/mps")), with.map(|it| it.map(OsString::from)));
        let without = [Some("GPU-1"), Some("/dev/null"), None, None, None];
        assert_eq!(values(None), without.map(|it| it.map(OsString::from)));
    }
}
