//! Asks MPS whether this process is its client, for drivers that do not say.

use std::io::{ErrorKind, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};

use crate::linux::child::wait;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// The control program inherits the environment, so it finds the daemon that the driver found.
pub fn is_listed_as_mps_client() -> Result<bool> {
    let own = std::process::id().to_string();
    for server in ask("get_server_list")? {
        if ask(&format!("get_client_list {server}"))?.contains(&own) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The words of the answer. There are none if MPS is not installed or no daemon runs.
fn ask(request: &str) -> Result<Vec<String>> {
    let mut command = Command::new("nvidia-cuda-mps-control");
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = match command.stderr(Stdio::null()).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        spawned => spawned.context("cannot ask MPS for its clients")?,
    };
    if let Some(mut input) = process.stdin.take() {
        // With no daemon it exits without reading.
        _ = writeln!(input, "{request}");
    }
    if wait(&mut process, ANSWER_TIMEOUT).is_none() {
        _ = process.kill().and_then(|()| process.wait());
        bail!("MPS did not answer `{request}`");
    }
    let output = process.wait_with_output()?;
    let answer = String::from_utf8_lossy(&output.stdout);
    let words = answer.split_whitespace().map(str::to_owned);
    Ok(words.filter(|_| output.status.success()).collect())
}
