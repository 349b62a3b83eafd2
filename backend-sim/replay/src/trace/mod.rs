//! Reads Accel-Sim's text traces, a line at a time. `docs/internals/replay.md` says what becomes of them.

mod header;
mod instruction;
mod job;
mod kernel;
mod lines;
mod local_memory;
mod opcode;
mod warp;
mod words;

use std::path::{Path, PathBuf};

use crate::error::refuse;
use crate::replay::Origin;
use crate::{Replay, Result, input, limits};
use job::Job;
use lines::Lines;

impl Replay {
    /// Reads a `kernelslist.g` and the kernels that it names, or one kernel's trace. A file whose
    /// name ends in `.xz` is unpacked on the way.
    pub fn from_trace(path: &Path) -> Result<Self> {
        let (mut job, mut origin) = (Job::new(), Origin::default());
        match Lines::read(path, |lines| list(lines, path))? {
            None => Lines::read(path, |lines| kernel::read(lines, &mut job))?,
            Some(files) => {
                for file in &files {
                    Lines::read(file, |lines| kernel::read(lines, &mut job))?;
                }
                origin.files = files;
                origin.files.sort();
                origin.files.dedup();
            }
        }
        origin.sms_for_local_memory = job.sms_for_local_memory;
        Self::new(job.program, job.packer.warps, origin).map_err(|error| error.in_file(path))
    }
}

/// The files that the list at `path` names, or `None` if it is a kernel's trace.
fn list(lines: &mut Lines, path: &Path) -> Result<Option<Vec<PathBuf>>> {
    let mut files = Vec::new();
    while let Some(line) = lines.next()? {
        match line.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            _ if line.starts_with('-') && files.is_empty() => return Ok(None),
            // Commands such as `MemcpyHtoD,ADDRESS,BYTES` are the host's, and no part of a job.
            [command, _, ..] if command.chars().all(|own| own.is_ascii_alphanumeric()) => {}
            [name] if names_a_kernel(name) => {
                let file = path.parent().unwrap_or(path).join(name);
                // Reading can take hours, so every file is checked before any is read.
                input::open(&file, limits::TRACE_BYTES).map_err(|error| error.in_file(&file))?;
                files.push(file);
                limits::STEPS.check(files.len())?;
            }
            // Skipping it could lose a kernel.
            _ => {
                let what = "a kernel's file or `MemcpyHtoD,ADDRESS,BYTES`";
                return Err(words::unexpected(line, what));
            }
        }
    }
    if files.is_empty() {
        refuse!("the file names no kernel");
    }
    Ok(Some(files))
}

fn names_a_kernel(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("kernel") || name.contains(".trace")
}
