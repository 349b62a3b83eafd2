//! A private MPS daemon, which needs no root and leaves other daemons alone.

mod control;
mod keeper;

pub use control::{Control, lists_this_process, version};
pub use keeper::keep;

use std::path::PathBuf;

use anyhow::Result;

use super::child::{ChildProcess, Launcher, MPS_KEEPER};

/// Drop it after its clients have gone.
pub struct Mps {
    pub control: Control,
    keeper: ChildProcess,
}

impl Mps {
    pub fn start(launcher: &Launcher, gpu_uuid: &str) -> Result<Self> {
        let mut keeper = launcher.spawn(MPS_KEEPER, "MPS".into(), |command| {
            command.env("CUDA_VISIBLE_DEVICES", gpu_uuid);
            command.env_remove(control::THREAD_PERCENTAGE);
        })?;
        match keeper.reply::<PathBuf>() {
            Ok(directory) => Ok(Self {
                control: Control::new(directory),
                keeper,
            }),
            Err(error) => {
                stop(&mut keeper);
                Err(error)
            }
        }
    }
}

impl Drop for Mps {
    fn drop(&mut self) {
        stop(&mut self.keeper);
    }
}

/// A keeper that outlasts the wait is left to finish: its daemon is waiting for a client.
fn stop(keeper: &mut ChildProcess) {
    keeper.channel.hang_up();
    if keeper.wait().is_none() {
        eprintln!(
            "warning: the private MPS daemon has not quit; process {} removes its files once it has",
            keeper.process.id()
        );
    }
}

/// Sets up a tenant's environment. With no daemon, it is kept from finding anybody else's.
pub fn configure_client(
    command: &mut std::process::Command,
    daemon: Option<&Control>,
    thread_percentage: Option<usize>,
) {
    let pipes = daemon.map_or("/dev/null".as_ref(), Control::directory);
    command.env(control::PIPE_DIRECTORY, pipes);
    match thread_percentage {
        Some(percentage) => command.env(control::THREAD_PERCENTAGE, percentage.to_string()),
        None => command.env_remove(control::THREAD_PERCENTAGE),
    };
}
