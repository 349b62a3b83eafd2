//! The recording file, as `docs/internals/replay.md` lays it out. Every release reads every earlier version.

mod read;
mod write;

use fgpu_core::Role;

pub use read::Recording;

const MAGIC: &[u8; 8] = b"FGPU-REC";
/// Version 2 added the measured times, asynchronous products, and the number of a wait.
const VERSION: u32 = 2;

/// The roles of buffers, in the order of their numbers in a file.
const ROLES: [Role; 3] = [Role::Input, Role::Output, Role::Scratch];

const LAUNCH: u8 = 0;
const COPY: u8 = 1;
const FILL: u8 = 2;

/// The last value of each of several series. A file stores each value as the difference from the
/// last, which starts at 0.
#[derive(Default)]
struct Series(Vec<u32>);

impl Series {
    fn last(&mut self, series: usize) -> &mut u32 {
        self.0.resize(self.0.len().max(series + 1), 0);
        &mut self.0[series]
    }
}
