//! A machine whose GPU is the stand-in.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use tempfile::TempDir;

/// A manifest's line that ends each cell after five samples.
pub const QUICK_SAMPLING: &str = "sampling.cuda = { samples = 5, warmup_jobs = 1, \
    warmup_time = '0ms', time = '10ms', time_slice_time = '5ms', precision_time = '0ms', \
    step = '10ms', limit = '120s' }";

/// Each name that is tried for a library, so that one which the host has is never found.
pub const DRIVER: &[&str] = &["libcuda.so", "libcuda.so.1"];
pub const NVRTC: &[&str] = &["libnvrtc.so", "libnvrtc.so.12", "libnvrtc.so.13"];
const NVML: &[&str] = &["libnvidia-ml.so", "libnvidia-ml.so.1"];

/// The name and the contents of the file that a probe leaves.
static SURVEY: LazyLock<(String, Vec<u8>)> = LazyLock::new(|| {
    let machine = Machine::unprobed();
    let mut command = machine.command("");
    command.args(["serve", "--socket", "socket", "--partitions", "9"]);
    assert_fails(&mut command, 2, "Probing the card");
    let file = machine.survey_file();
    let name = file.file_name().unwrap().display().to_string();
    (name, fs::read(file).unwrap())
});

/// A directory with the stand-in in place of NVIDIA's libraries and control program.
pub struct Machine(TempDir);

impl Machine {
    /// One whose card has been probed, under each of the stand-in's drivers.
    pub fn new() -> Self {
        let (machine, (name, survey)) = (Self::unprobed(), &*SURVEY);
        let cache = machine.path("cache/fgpu");
        fs::create_dir_all(&cache).unwrap();
        for driver in ["_12.0_", "_13.0_", "_580_"] {
            fs::write(cache.join(name.replace("_13.0_", driver)), survey).unwrap();
        }
        machine
    }

    /// Only `fgpu doctor` insists on NVML, so most tests show that runs do without.
    pub fn unprobed() -> Self {
        let machine = Self::bare().with(DRIVER).with(NVRTC);
        machine.without(NVML)
    }

    /// One without the stand-in, for a real card.
    pub fn bare() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        fs::create_dir(machine.path("tmp")).unwrap();
        machine
    }

    pub fn with_nvml(self) -> Self {
        self.with(NVML)
    }

    fn with(self, library: &[&str]) -> Self {
        let tests = std::env::current_exe().unwrap();
        self.link(library, &tests.with_file_name("libfgpu_stand_in.so"))
    }

    /// The loader gives up at a file that is no library.
    pub fn without(self, library: &[&str]) -> Self {
        self.link(library, "/dev/null".as_ref())
    }

    fn link(self, names: &[&str], target: &Path) -> Self {
        for name in names {
            _ = fs::remove_file(self.path(name));
            symlink(target, self.path(name)).unwrap();
        }
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn survey_file(&self) -> PathBuf {
        let files = fs::read_dir(self.path("cache/fgpu")).unwrap();
        let mut files = files.map(|entry| entry.unwrap().path());
        files.find(|it| it.extension().unwrap() == "json").unwrap()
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
        let text = fs::read_to_string(self.path("log")).unwrap_or_default();
        let entry = |line: &str| {
            let (pid, event) = line.split_once(' ')?;
            Some((Pid::from_raw(pid.parse().ok()?)?, event.to_owned()))
        };
        text.lines().filter_map(entry).collect()
    }

    pub fn count(&self, event: &str) -> usize {
        self.log().iter().filter(|it| it.1 == event).count()
    }

    /// Waits for the first process to log `event`.
    pub fn await_event(&self, event: &str) -> Pid {
        let found = || self.log().into_iter().find(|it| it.1 == event);
        eventually(&format!("a process is {event}"), found).0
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
        match fs::read_dir(self.path("tmp")).unwrap().next() {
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

/// Tries all cases at once, for those that mostly wait.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}

/// Its standard output.
#[track_caller]
pub fn succeeded(output: Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains(cause), "{errors}");
    assert_eq!(output.status.code(), Some(status), "{errors}");
}
