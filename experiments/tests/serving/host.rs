//! A server and its clients, on the stand-in or on a card.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use fgpu_cuda::{PartitionState, Status};
use rustix::process::{Pid, Signal, kill_process};

use crate::machine::{Machine, eventually, succeeded};

pub const FGPU: &str = env!("CARGO_BIN_EXE_fgpu");

static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(folder).unwrap();
    let (mut build, client) = (Command::new("cc"), folder.join("client"));
    build.args([
        "-std=c99", "-Wall", "-Wextra", "-Werror", "-O1", "-pthread", "-o",
    ]);
    build.arg(&client);
    build.arg(in_repository("experiments/tests/serving/client.c"));
    build.arg("-I").arg(in_repository("backend-cuda/c/include"));
    succeeded(build.arg(library()).output().unwrap());
    client
});

pub struct Host {
    pub machine: Machine,
    /// The stand-in's faults, or none on a card.
    faults: Option<&'static str>,
}

impl Host {
    pub fn new(faults: Option<&'static str>) -> Self {
        Self::on(
            faults.map_or_else(Machine::bare, |_| Machine::new()),
            faults,
        )
    }

    pub fn on(machine: Machine, faults: Option<&'static str>) -> Self {
        let ptx = in_repository("experiments/examples/clients/add_vectors.ptx");
        fs::copy(ptx, machine.path("add_vectors.ptx")).unwrap();
        symlink(&*CLIENT, machine.path("client")).unwrap();
        Self { machine, faults }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.machine.path(name)
    }

    pub fn fgpu(&self, words: &str) -> Command {
        self.command(FGPU, words)
    }

    /// `words` are split at spaces.
    pub fn command(&self, program: impl AsRef<OsStr>, words: &str) -> Command {
        let mut command = match self.faults {
            Some(faults) => self.machine.program(program, faults),
            None => Command::new(program),
        };
        command.args(words.split_whitespace()).process_group(0);
        command.current_dir(self.path("")).stdout(Stdio::piped());
        command.env("FGPU_SOCKET", self.path("socket"));
        command.env("TMPDIR", self.path("tmp"));
        command
    }

    pub fn client(&self, words: &str) -> Command {
        self.command(self.path("client"), words)
    }

    pub fn run(&self, words: &str) {
        succeeded(self.client(words).output().unwrap());
    }

    /// A client that has come to `pause`, and goes on when it is waited for.
    pub fn paused(&self, words: &str) -> Child {
        let mut child = self.client(words).stdin(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        if lines.next().is_none() {
            panic!("{:?}", child.wait_with_output());
        }
        child
    }

    pub fn serve(&self, options: &str) -> Server<'_> {
        self.start_server(&mut self.fgpu(&format!("serve {options}")))
    }

    pub fn start_server(&self, command: &mut Command) -> Server<'_> {
        command.stderr(File::create(self.path("server.log")).unwrap());
        let mut server = Server {
            process: command.spawn().unwrap(),
            host: self,
        };
        eventually("the server serves", || {
            assert_eq!(server.process.try_wait().unwrap(), None, "{}", server.log());
            server.log().contains("Serving on").then_some(())
        });
        server
    }
}

pub struct Server<'a> {
    pub process: Child,
    host: &'a Host,
}

impl Server<'_> {
    pub fn log(&self) -> String {
        self.host.machine.read("server.log")
    }

    pub fn status(&self) -> Status {
        let output = self.host.fgpu("status --json").output().unwrap();
        serde_json::from_str(&succeeded(output)).unwrap()
    }

    pub fn await_states(&self, states: &[PartitionState]) -> Status {
        eventually(&format!("the partitions are {states:?}"), || {
            let status = self.status();
            let found = status.partitions.iter().map(|it| &it.state);
            found.eq(states).then_some(status)
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// It must stop at a signal, and leave nothing.
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.process.wait().unwrap().success(), "{}", self.log());
        assert!(!self.host.path("socket").exists());
        assert_eq!(fs::read_dir(self.host.path("tmp")).unwrap().count(), 0);
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        if self.process.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(Signal::TERM);
            // It waits for any client that the failed test still holds, so this has a limit.
            let deadline = Instant::now() + Duration::from_secs(10);
            while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn library() -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    tests.with_file_name("libfgpu_client.so")
}
