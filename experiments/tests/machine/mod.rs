//! A machine whose GPU is the stand-in.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use tempfile::TempDir;

/// A directory with the stand-in in place of NVIDIA's libraries and control program.
pub struct Machine(pub TempDir);

impl Machine {
    pub fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        let library = std::env::current_exe()
            .unwrap()
            .with_file_name("libfgpu_stand_in.so");
        let root = machine.0.path();
        symlink(&library, root.join("libcuda.so")).unwrap();
        symlink(&library, root.join("libnvrtc.so")).unwrap();
        fs::create_dir(root.join("tmp")).unwrap();
        machine
    }

    pub fn command(&self, fault: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_fgpu"), fault)
    }

    pub fn program(&self, path: impl AsRef<OsStr>, fault: &str) -> Command {
        let root = self.0.path();
        let control = Path::new(env!("CARGO_MANIFEST_DIR")).join("../backend-cuda/stand-in");
        let mut command = Command::new(path);
        command
            .current_dir(root)
            .env_clear()
            .env("PATH", format!("{}:/usr/bin:/bin", control.display()))
            .env("LD_LIBRARY_PATH", root)
            .env("TMPDIR", root.join("tmp"))
            .env("XDG_CACHE_HOME", root.join("cache"))
            .env("STAND_IN_LOG", root.join("log"))
            .env("STAND_IN_FAULT", fault)
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn log(&self) -> Vec<(Pid, String)> {
        let text = fs::read_to_string(self.0.path().join("log")).unwrap_or_default();
        let entry = |line: &str| {
            let (pid, event) = line.split_once(' ')?;
            Some((Pid::from_raw(pid.parse().ok()?)?, event.to_owned()))
        };
        text.lines().filter_map(entry).collect()
    }

    pub fn events_of(&self, pid: Pid) -> Vec<String> {
        let own = self.log().into_iter().filter(|(other, _)| *other == pid);
        own.map(|(_, event)| event).collect()
    }

    /// No process or temporary file is left, and all who worked drained first, but for `excused`.
    pub fn is_clean(&self, excused: &[Pid]) -> Result<(), String> {
        for (pid, event) in self.log() {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat"));
            // An orphan stays a zombie where nothing reaps, as in many containers.
            if stat.is_ok_and(|stat| !stat.contains(") Z ")) {
                return Err(format!("process {pid} is still there"));
            }
            let drained = self.events_of(pid).contains(&"left drained".into());
            if event == "working" && !drained && !excused.contains(&pid) {
                return Err(format!("process {pid} did not drain"));
            }
        }
        match fs::read_dir(self.0.path().join("tmp")).unwrap().next() {
            Some(entry) => Err(format!("{entry:?} is still there")),
            None => Ok(()),
        }
    }
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}
