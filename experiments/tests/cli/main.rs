//! The `fgpu` command, as a user runs it.

mod arrivals;
mod axes;
mod bad_input;
mod claims;
#[cfg(unix)]
mod clusters;
mod columns;
mod compare;
mod earlier;
#[cfg(unix)]
mod external;
mod figures;
mod files;
mod fit;
mod folders;
mod includes;
mod jobs;
mod kernels;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod manual;
mod microbenchmarks;
mod papers;
#[cfg(target_os = "linux")]
mod previews;
mod profiles;
mod reference;
mod runs;
mod scenarios;
#[cfg(target_os = "linux")]
mod signals;
mod traces;
mod tune;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// Six cells that take a moment.
const TINY: &str = r#"name = "tiny"

[[sweep]]
device = "gtx1080"
partitions = [2]
mechanisms = ["sm", "sm-color"]
workloads = ["va"]
interferers = ["va"]

[workload.va]
elements = 4096

[sampling.sim]
time = "0 us"
"#;

/// Nothing can be kept here, so no run depends on an earlier one.
const NO_CACHE: &str = "/dev/null";

/// A user's working folder.
struct Folder(TempDir);

struct Output {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Output {
    fn of(mut command: Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

impl Folder {
    /// A folder with `manifest` in `m.toml`.
    fn with(manifest: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("m.toml", manifest);
        folder
    }

    /// Copies the files of the repository's folder `run` into `out`.
    fn copy_run(&self, run: &str, out: &str) {
        for file in fs::read_dir(repository().join(run)).unwrap() {
            let path = file.unwrap().path();
            if path.is_file() {
                let name = format!("{out}/{}", path.file_name().unwrap().display());
                self.write(&name, fs::read(path).unwrap());
            }
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from));
        self.write(name, self.read(name).replacen(from, to, 1));
    }

    fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<String> = names.collect();
        names.sort();
        names
    }

    /// Each table of a run, and its record, with the file's name.
    fn tables(&self, out: &str) -> Vec<(String, String)> {
        let names = self.list(out).into_iter();
        let names = names.filter(|name| name.ends_with(".csv") || name == "run.json");
        names
            .map(|name| (name.clone(), self.read(&format!("{out}/{name}"))))
            .collect()
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fgpu"));
        command.args(args.split_whitespace()).current_dir(&self.0);
        command.env("XDG_CACHE_HOME", NO_CACHE);
        command
    }

    fn fgpu(&self, args: &str) -> Output {
        Output::of(self.command(args))
    }

    /// Runs `script` in a shell that finds the command, with this as its temporary folder too.
    #[cfg(unix)]
    fn shell(&self, script: &str) -> Output {
        let own = Path::new(env!("CARGO_BIN_EXE_fgpu")).parent().unwrap();
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!("PATH=$0:$PATH; {script}"))
            .arg(own);
        shell.current_dir(&self.0).env("TMPDIR", self.0.path());
        shell.env("XDG_CACHE_HOME", NO_CACHE);
        Output::of(shell)
    }

    #[track_caller]
    fn succeeds(&self, args: &str) -> Output {
        let output = self.fgpu(args);
        assert_eq!(output.status, Some(0), "{}", output.stderr);
        output
    }

    /// The message with which `args` is turned down as bad input.
    #[track_caller]
    fn refuses(&self, args: &str) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.fgpu(args);
        assert_eq!((status, stdout.as_str()), (Some(2), ""), "{stderr}");
        stderr
    }
}
