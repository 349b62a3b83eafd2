//! A command's processes: starting them, reading what they print, and ending them safely.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_core::External;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::linux::driver::spare_from_sigpipe;
use crate::linux::mps::Control;
use crate::linux::process::Process;
use crate::linux::{waiting, warn};

/// An error message quotes this many bytes from the end of the command's standard error.
const LAST_BYTES: u64 = 600;

pub struct Program {
    pub name: String,
    child: Child,
    /// The command's standard output. Closing it asks the command to stop.
    output: Option<ChildStdout>,
    errors: File,
    mps: Option<Control>,
    /// The command's processes that were seen to be MPS clients.
    clients: Vec<Process>,
    /// The command's processes when it was asked to stop. Some may have left its process group.
    descendants: Vec<Process>,
    /// How long the command gets to stop by itself.
    pub grace: Duration,
}

impl Program {
    pub fn start(
        external: &External,
        mps: Option<Control>,
        grace: Duration,
        configure: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let (name, args) = external.words.split_first().context("it is empty")?;
        let folder = std::path::absolute(external.folder.join("."))?;
        let is_path = name.contains('/');
        let mut command = Command::new(if is_path {
            folder.join(name)
        } else {
            name.into()
        });
        command.args(args).current_dir(folder).process_group(0);
        command.envs(external.environment.iter().cloned());
        configure(&mut command);
        spare_from_sigpipe(&mut command);
        let errors = tempfile::tempfile()?;
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let spawned = command.stderr(errors.try_clone()?).spawn();
        let mut child = spawned.context("it cannot be started")?;
        let program = Self {
            name: name.clone(),
            output: child.stdout.take(),
            child,
            errors,
            mps,
            clients: Vec::new(),
            descendants: Vec::new(),
            grace,
        };
        if let Some(output) = &program.output {
            rustix::io::ioctl_fionbio(output, true)?;
        }
        Ok(program)
    }

    /// What the command has printed since the last call. Fails if the command has ended.
    pub fn read(&mut self) -> Result<Vec<u8>> {
        /// The limit keeps a flood of output from delaying answers to the broker.
        const MOST: u64 = 1 << 20;
        if let Some(status) = self.child.try_wait()? {
            let rule = "a command must go on until its standard output is closed";
            bail!("it ended ({status}), but {rule}{}", self.stderr_tail()?);
        }
        let (output, mut bytes) = (self.output.as_mut().context("it was stopped")?, Vec::new());
        match output.take(MOST).read_to_end(&mut bytes) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(bytes),
        }
    }

    pub fn stderr_tail(&self) -> Result<String> {
        let length = self.errors.metadata()?.len();
        let start = length.saturating_sub(LAST_BYTES);
        let mut bytes = vec![0; (length - start) as usize];
        self.errors.read_exact_at(&mut bytes, start)?;
        Ok(match String::from_utf8_lossy(&bytes).trim() {
            "" => String::new(),
            text => format!("; its standard error ends with:\n{text}"),
        })
    }

    /// Fails unless the command reached the MPS daemon. One that misses it would silently run
    /// without MPS.
    pub fn check_mps(&mut self) -> Result<()> {
        self.find_clients()?;
        ensure!(
            self.mps.is_none() || !self.clients.is_empty(),
            "none of its processes is a client of fgpu's MPS daemon, so the mechanism would not \
             hold; it must use CUDA itself, with the variables that it inherits"
        );
        Ok(())
    }

    fn find_clients(&mut self) -> Result<()> {
        let listed = self.mps.as_ref().map(Control::clients).transpose()?;
        let found = listed.into_iter().flatten().filter_map(Process::find);
        for client in
            found.filter(|it| it.group == self.child.id() || it.descends_from(self.child.id()))
        {
            if self.clients.iter().all(|known| known.id != client.id) {
                self.clients.push(client);
            }
        }
        Ok(())
    }

    /// Asks the command to stop. If it does not, MPS ends its work, and only then is it killed.
    pub fn stop(&mut self) -> Result<()> {
        if self.output.is_none() {
            return Ok(());
        }
        // Clients are found now: once the first process exits, one that has left the group cannot
        // be traced to it.
        let found = self.find_clients();
        let id = self.child.id();
        let was_running = self.child.try_wait()?.is_none();
        self.descendants = Process::all().filter(|it| it.descends_from(id)).collect();
        self.output = None;
        if self.ends_in_time() {
            let status = self.child.wait()?;
            if was_running && status.signal().is_some() {
                warn(format!("`{}` died as it stopped ({status})", self.name));
            }
            return Ok(());
        }
        let stuck = || format!("it is stuck as process {id}, and killing it could hang the GPU");
        found.and(self.find_clients()).with_context(stuck)?;
        self.clients.retain(Process::is_alive);
        if let Some(mps) = &self.mps {
            let mut clients = self.clients.iter();
            (clients.try_for_each(|it| mps.terminate_client(it.id))).with_context(stuck)?;
        }
        self.survivors().for_each(Process::kill);
        _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        ensure!(self.ends_in_time(), "process {id} outlived SIGKILL");
        warn(format!(
            "`{}` was killed, since it went on for {:.1?} after its standard output was closed",
            self.name, self.grace
        ));
        Ok(())
    }

    fn survivors(&self) -> impl Iterator<Item = &Process> {
        (self.clients.iter().chain(&self.descendants)).filter(|it| it.is_alive())
    }

    /// Whether all the command's processes end within the grace period.
    fn ends_in_time(&mut self) -> bool {
        waiting::until(self.grace, || {
            matches!(self.child.try_wait(), Ok(Some(_)))
                && self.survivors().next().is_none()
                && Process::all().all(|it| it.group != self.child.id())
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            warn(format!("`{}`: {error:#}", self.name));
        }
    }
}
