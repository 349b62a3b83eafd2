//! Commands to one daemon, through NVIDIA's control program.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use crate::Problem;
use crate::linux::waiting;

pub const PIPE_DIRECTORY: &str = "CUDA_MPS_PIPE_DIRECTORY";
pub const THREAD_PERCENTAGE: &str = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
pub const MEMORY_LIMIT: &str = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT";
const LOG_DIRECTORY: &str = "CUDA_MPS_LOG_DIRECTORY";
const PROGRAM: &str = "nvidia-cuda-mps-control";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn not_found(error: io::Error) -> Problem {
    Problem::new(
        format!("cannot run {PROGRAM}: {error}"),
        "install the driver's compute utilities, or put their directory on PATH",
    )
}

/// What the control program says its version is. This reaches no daemon.
pub fn version() -> Result<String> {
    let output = Command::new(PROGRAM)
        .arg("-v")
        .output()
        .map_err(not_found)?;
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.lines().next().unwrap_or_default().to_owned())
}

/// Whether the daemon that this process's environment leads to, if any, has it as a client.
pub fn lists_this_process() -> Result<bool> {
    if version().is_err() {
        return Ok(false);
    }
    // Whatever is no list says that there is no such daemon or server.
    let is_list = |text: &String| text.starts_with(|c: char| c.is_ascii_digit());
    let answer = |request: &str| {
        let text = ask(Command::new(PROGRAM), request)?;
        Ok(text.filter(is_list).unwrap_or_default())
    };
    let own = std::process::id();
    Ok(clients(answer)?.iter().any(|&(_, client)| client == own))
}

/// Each client's process, after that of its server.
fn clients(answer: impl Fn(&str) -> Result<String>) -> Result<Vec<(u32, u32)>> {
    let processes = |request: &str| {
        let text = answer(request)?;
        let ids: Result<Vec<u32>, _> = text.split_whitespace().map(str::parse).collect();
        // A complaint must not pass for an empty list, since whoever is unlisted may be killed.
        ids.with_context(|| format!("MPS answered `{text}` to `{request}`"))
    };
    let mut pairs = Vec::new();
    for server in processes("get_server_list")? {
        let clients = processes(&format!("get_client_list {server}"))?;
        pairs.extend(clients.into_iter().map(|client| (server, client)));
    }
    Ok(pairs)
}

/// The control program's answer, or `None` if it refuses, as it does when no daemon runs.
fn ask(mut command: Command, request: &str) -> Result<Option<String>> {
    // A terminal's Ctrl-C must not cut a command short.
    command.process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.stderr(Stdio::null()).spawn().map_err(not_found)?;
    if let Some(mut input) = process.stdin.take() {
        // A program that exits without reading shows that in its status.
        _ = writeln!(input, "{request}");
    }
    if waiting::for_exit(&mut process, ANSWER_TIMEOUT).is_none() {
        _ = process.kill().and_then(|()| process.wait());
        bail!("MPS did not answer `{request}`");
    }
    let output = process.wait_with_output()?;
    let answer = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    Ok(output.status.success().then_some(answer))
}

#[derive(Clone)]
pub struct Control {
    directory: PathBuf,
}

impl Control {
    /// Addresses the daemon whose pipes and logs are in `directory`.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(PROGRAM);
        command.env(PIPE_DIRECTORY, &self.directory);
        command.env(LOG_DIRECTORY, &self.directory);
        command
    }

    pub(super) fn ask(&self, request: &str) -> Result<String> {
        ask(self.command(), request)?.with_context(|| format!("MPS refused `{request}`"))
    }

    /// The processes that have a context.
    pub fn clients(&self) -> Result<Vec<u32>> {
        let pairs = clients(|request| self.ask(request))?;
        Ok(pairs.into_iter().map(|(_, client)| client).collect())
    }

    /// Ends a client's work on the GPU. Only after this succeeds may the client be killed.
    pub fn terminate_client(&self, client: u32) -> Result<()> {
        for (server, listed) in clients(|request| self.ask(request))? {
            if listed == client {
                let answer = self.ask(&format!("terminate_client {server} {client}"))?;
                // The answer is a CUDA result code.
                ensure!(answer == "0", "MPS answered `{answer}` to terminate_client");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_is_no_empty_list_of_clients() {
        let listed = |of_clients: &str| {
            clients(|request| {
                Ok(if request == "get_server_list" {
                    "7"
                } else {
                    of_clients
                }
                .into())
            })
        };
        assert_eq!(listed("11\n12").unwrap(), [(7, 11), (7, 12)]);
        assert_eq!(listed("").unwrap(), []);
        assert!(listed("Server 7 not found").is_err());
    }
}
