//! An external policy's process. Threads work its pipes, so that none can block fgpu.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::thread::spawn;
use std::time::Duration;

use fgpu_core::Nanos;
use serde_json::Value;
use wait_timeout::ChildExt;

use super::PolicyCommand;
use crate::note::note;

/// A longer line is cut there, and so is no JSON.
const LONGEST_LINE: u64 = 16 << 20;
/// How long it has to end by itself, once one of its pipes has closed.
const GRACE: Duration = Duration::from_secs(1);

pub struct Process {
    child: Child,
    /// This is `None` only during the drop.
    input: Option<Sender<String>>,
    output: Receiver<String>,
    /// Gets the last line of its standard error, once that has closed.
    last_words: Receiver<String>,
    timeout: Nanos,
}

impl Process {
    pub fn start(policy: &PolicyCommand) -> Result<Self, String> {
        let (program, arguments) = policy.command.split_first().ok_or("is empty")?;
        let mut command = Command::new(executable(program, &policy.folder));
        command.args(arguments).current_dir(&policy.folder);
        // Python would otherwise hold a plan back until its buffer is full.
        command.env("PYTHONUNBUFFERED", "1");
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let started = command.stderr(Stdio::piped()).spawn();
        let mut child = started.map_err(|cause| format!("cannot start: {cause}"))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all three are piped");
        };
        let (input, to_write) = channel::<String>();
        spawn(move || {
            to_write
                .iter()
                .try_for_each(|it| stdin.write_all(it.as_bytes()))
        });
        let (read, output) = sync_channel(0);
        spawn(move || lines(stdout).try_for_each(|line| read.send(line)));
        let (ended, last_words) = channel();
        spawn(move || {
            lines(stderr)
                .inspect(|it| note(it))
                .last()
                .map(|it| ended.send(it))
        });
        Ok(Self {
            child,
            input: Some(input),
            output,
            last_words,
            timeout: policy.timeout,
        })
    }

    /// Writes `message`, and returns the line that comes back.
    pub fn exchange(&mut self, message: &Value) -> Result<String, String> {
        // One that no longer reads has ended or will be late, which says more.
        _ = (self.input.iter()).try_for_each(|it| it.send(format!("{message}\n")));
        self.output
            .recv_timeout(self.timeout.into())
            .map_err(|error| match error {
                RecvTimeoutError::Timeout => format!(
                    "wrote no line within its `timeout` of {}; it must flush each",
                    self.timeout
                ),
                RecvTimeoutError::Disconnected => self.end(),
            })
    }

    /// Why its output has closed.
    fn end(&mut self) -> String {
        let end = match self.child.wait_timeout(GRACE) {
            Ok(Some(status)) => format!("ended with no plan ({status})"),
            _ => "closed its output with no plan".into(),
        };
        match self.last_words.recv_timeout(GRACE) {
            Ok(line) => format!("{end}: {line}"),
            Err(_) => end,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.input = None;
        if !matches!(self.child.wait_timeout(GRACE), Ok(Some(_))) {
            _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

/// A path starts from `folder`, and a bare name is looked up as by a shell.
fn executable(program: &str, folder: &Path) -> PathBuf {
    match program.contains(std::path::is_separator) {
        true => folder.join(program),
        false => program.into(),
    }
}

/// Those that are not blank.
fn lines(pipe: impl Read) -> impl Iterator<Item = String> {
    let mut reader = BufReader::new(pipe);
    let next = move || {
        let mut line = Vec::new();
        let length = (&mut reader)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line);
        (length.ok()? > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
    };
    std::iter::from_fn(next).filter(|line| !line.is_empty())
}
