//! The process that owns the daemon and its directory.
//!
//! It cleans up when the broker hangs up, so even a broker that was killed leaves nothing behind.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};

use super::control::{Control, NOT_FOUND};
use crate::linux::channel::Channel;
use crate::linux::protocol::Reply;

const START_TIMEOUT: Duration = Duration::from_secs(20);
const START_POLL: Duration = Duration::from_millis(10);
/// A socket's path has 108 bytes, and MPS appends names such as `control_privileged`.
const LONGEST_DIRECTORY: usize = 80;
const OUTPUT: &str = "daemon.out";

pub fn keep(channel: &Channel) -> Result<()> {
    // The card is taken for as long as the daemon has clients, which may outlive the broker.
    let ((), _claim) = channel.receive()?;
    let directory = tempfile::Builder::new().prefix("fgpu-mps-").tempdir();
    let directory = directory.context("cannot make a temporary directory")?;
    let path = directory.path();
    ensure!(
        path.as_os_str().len() <= LONGEST_DIRECTORY,
        "{} is too long a path for a socket; set TMPDIR to a shorter one",
        path.display()
    );
    let control = Control::new(path.to_owned());
    let output = File::create(path.join(OUTPUT))?;
    let mut command = control.command();
    command.arg("-f").stdin(Stdio::null());
    command.stdout(output.try_clone()?).stderr(output);
    let mut daemon = command.spawn().context(NOT_FOUND)?;

    if let Err(error) = wait_until_ready(&control, &mut daemon) {
        // It has had no client, so this is safe.
        _ = daemon.kill().and_then(|()| daemon.wait());
        return Err(error);
    }
    // The broker sends nothing more, so this returns when it hangs up or dies.
    _ = channel
        .send(&Reply::Ok(path), &[])
        .and_then(|()| channel.receive::<()>());
    // The daemon first waits for its clients, which drain when the broker is gone.
    _ = control.ask("quit");
    daemon.wait()?;
    Ok(())
}

fn wait_until_ready(control: &Control, daemon: &mut Child) -> Result<()> {
    let start = Instant::now();
    while control.ask("get_server_list").is_err() {
        if daemon.try_wait()?.is_some() || start.elapsed() > START_TIMEOUT {
            let output = fs::read(control.directory().join(OUTPUT))?;
            let output = String::from_utf8_lossy(&output);
            bail!("the daemon did not start: {}", output.trim());
        }
        std::thread::sleep(START_POLL);
    }
    Ok(())
}
