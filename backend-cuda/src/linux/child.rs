//! Restarts this executable as a worker, a page server or the MPS supervisor.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use fgpu_core::WorkloadRegistry;
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::channel::Channel;
use super::process::Process;
use super::protocol::Reply;
use super::waiting::{self, TIMEOUT_VARIABLE};
use super::{broker, mps, worker};

pub const TENANT: &str = "--fgpu-tenant";
pub const PAGE_SERVER: &str = "--fgpu-page-server";
pub const MPS_SUPERVISOR: &str = "--fgpu-mps-supervisor";

/// Does the work of a broker's child if this process is one. Call it first in `main`.
pub fn serve_if_child(workloads: &WorkloadRegistry) -> Option<ExitCode> {
    let role = std::env::args_os().nth(1)?;
    let role = [TENANT, PAGE_SERVER, MPS_SUPERVISOR]
        .into_iter()
        .find(|known| role == *known)?;
    let Ok(channel) = Channel::to_broker() else {
        return Some(ExitCode::FAILURE);
    };
    let served = catch_signals().and_then(|signaled| match role {
        TENANT => worker::serve(&channel, workloads, &signaled),
        PAGE_SERVER => broker::serve_pages(&channel),
        _ => mps::supervise(&channel),
    });
    Some(match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // If the broker is gone, nobody is left to tell.
            _ = channel.send(&Reply::<()>::Err(format!("{error:#}")), &[]);
            ExitCode::FAILURE
        }
    })
}

/// Whether a broker has started `process` as a tenant or a page server.
pub fn is_brokers_child(process: &Process) -> bool {
    let words = std::fs::read(format!("/proc/{}/cmdline", process.id)).unwrap_or_default();
    let role = words.split(|&byte| byte == 0).nth(1);
    role == Some(TENANT.as_bytes()) || role == Some(PAGE_SERVER.as_bytes())
}

/// A job scheduler signals every process, and dying with work in flight can hang an MPS server.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    let signaled = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, signaled.clone())?;
    }
    Ok(signaled)
}

/// How children are started.
pub struct Launcher {
    executable: PathBuf,
    /// How long a child may take to answer or to exit.
    pub timeout: Duration,
}

impl Launcher {
    pub fn new(executable: PathBuf) -> Result<Self> {
        Ok(Self {
            executable,
            timeout: waiting::timeout()?,
        })
    }

    /// Starts a child in a process group of its own, which a terminal's Ctrl-C does not reach.
    pub fn spawn(
        &self,
        role: &str,
        name: String,
        configure: impl FnOnce(&mut Command),
    ) -> Result<ChildProcess> {
        let (channel, theirs) = Channel::pair(self.timeout)?;
        let mut command = Command::new(&self.executable);
        command.arg(role).process_group(0);
        command.stdin(theirs).stdout(Stdio::null());
        configure(&mut command);
        let process = command
            .spawn()
            .with_context(|| format!("cannot start {name} from {}", self.executable.display()))?;
        Ok(ChildProcess {
            name,
            channel,
            process,
            timeout: self.timeout,
        })
    }
}

/// A child that stops by itself when its channel is hung up.
pub struct ChildProcess {
    pub name: String,
    pub channel: Channel,
    pub process: Child,
    pub timeout: Duration,
}

impl ChildProcess {
    /// The child's next reply, or why there is none.
    pub fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.reply_with_descriptors().map(|(reply, _)| reply)
    }

    pub fn reply_with_descriptors<T: DeserializeOwned>(&mut self) -> Result<(T, Vec<OwnedFd>)> {
        match self.channel.receive::<Reply<T>>() {
            Ok((Ok(reply), descriptors)) => Ok((reply, descriptors)),
            Ok((Err(cause), _)) => Err(anyhow!("{}: {cause}", self.name)),
            Err(error) => Err(self.explain(&error)),
        }
    }

    /// The error for a child that has let its timeout pass.
    pub fn silence(&self) -> anyhow::Error {
        anyhow!(
            "{} did not answer within {:?} (set {TIMEOUT_VARIABLE} to wait longer)",
            self.name,
            self.timeout
        )
    }

    fn explain(&mut self, error: &io::Error) -> anyhow::Error {
        if error.kind() == io::ErrorKind::WouldBlock {
            return self.silence();
        }
        self.channel.hang_up();
        match self.wait() {
            Some(status) => anyhow!("{} ended unexpectedly ({status})", self.name),
            None => anyhow!("{} cannot be reached: {error}", self.name),
        }
    }

    /// Its exit status, if it exits within the timeout.
    pub fn wait(&mut self) -> Option<ExitStatus> {
        waiting::for_exit(&mut self.process, self.timeout)
    }
}
