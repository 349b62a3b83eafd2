//! What a GPU is asked to do for one job.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::WARP_SIZE;
use crate::{Bytes, Submission};

/// CUDA C source with its buffers and the steps of one job, which run in order unless they
/// name [streams](Program::launch_on).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Program {
    /// Plain CUDA C for NVRTC, with `extern "C"` kernels and no trace of partitioning.
    pub source: Cow<'static, str>,
    /// What `source` is, if not that.
    #[doc(hidden)]
    pub language: Language,
    /// The kernels, indexed by [`KernelId`].
    #[doc(hidden)]
    pub kernels: Vec<Kernel>,
    /// The buffers, indexed by [`BufferId`].
    #[doc(hidden)]
    pub buffers: Vec<Buffer>,
    /// What its arguments of the form [`Arg::Literal`] stand for.
    #[doc(hidden)]
    pub literals: Vec<Literal>,
    /// One job.
    pub steps: Vec<Step>,
    /// How a card must get the job. By default the backend chooses.
    #[doc(hidden)]
    pub submission: Option<Submission>,
    /// Whether the check needs [`Outputs::native`](super::Outputs::native).
    #[doc(hidden)]
    pub is_own_reference: bool,
    /// Another program that runs in place of any steps.
    #[doc(hidden)]
    pub command: Option<External>,
}

/// How a source becomes PTX.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    /// NVRTC compiles it, with these options.
    Cuda(Vec<String>),
    /// It is PTX.
    Ptx,
}

/// A program that launches its own work, and prints the times of its jobs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct External {
    /// The executable and its arguments.
    pub words: Vec<String>,
    /// Its working directory.
    pub folder: PathBuf,
    /// Variables that it gets beside those that it inherits.
    pub environment: Vec<(String, String)>,
    /// Whether it joins its partition through the client library.
    pub joins: bool,
}

impl External {
    /// Those of a command's `words` that name files in `folder`, alone or as in `--config=FILE`.
    pub fn files_in<'a>(words: &'a [String], folder: &Path) -> impl Iterator<Item = &'a str> {
        let values = words
            .iter()
            .filter_map(|word| Some(word.split_once('=')?.1));
        let names = words.iter().map(String::as_str).chain(values);
        names.filter(move |name| folder.join(name).is_file())
    }
}

impl Program {
    /// A program of `source` that does nothing yet.
    pub fn new(source: impl Into<Cow<'static, str>>) -> Self {
        Self {
            source: source.into(),
            language: Language::Cuda(Vec::new()),
            kernels: Vec::new(),
            buffers: Vec::new(),
            literals: Vec::new(),
            steps: Vec::new(),
            submission: None,
            is_own_reference: false,
            command: None,
        }
    }

    /// Declares a kernel of the source. The simulator works out its occupancy from `registers`
    /// for each thread and static `shared_memory` for each block.
    pub fn kernel(&mut self, name: &str, registers: u32, shared_memory: Bytes) -> KernelId {
        self.kernels.push(Kernel {
            name: name.to_owned(),
            registers,
            shared_memory,
        });
        KernelId(self.kernels.len() as u32 - 1)
    }

    /// Declares a buffer. It starts on a page boundary.
    pub fn buffer(&mut self, name: &str, role: Role, size: Bytes) -> BufferId {
        self.buffers.push(Buffer {
            name: name.to_owned(),
            role,
            size,
            pointers: Vec::new(),
            variable: None,
        });
        BufferId(self.buffers.len() as u32 - 1)
    }

    /// The argument that passes `literal`. Equal literals give equal arguments.
    #[doc(hidden)]
    pub fn literal(&mut self, literal: Literal) -> Arg {
        let known = self.literals.iter().position(|known| *known == literal);
        Arg::Literal(known.unwrap_or_else(|| {
            self.literals.push(literal);
            self.literals.len() - 1
        }))
    }

    /// Appends a launch to the job.
    pub fn launch(
        &mut self,
        kernel: KernelId,
        grid: impl Into<Dim3>,
        block: impl Into<Dim3>,
        args: impl Into<Vec<Arg>>,
    ) {
        let (grid, block, args) = (grid.into(), block.into(), args.into());
        self.steps.push(Step::Launch(Launch {
            kernel,
            grid,
            block,
            shared_memory: Bytes(0),
            args,
            stream: None,
        }));
    }

    /// Appends a launch that may overlap those on other streams. It follows the earlier launches
    /// on `stream`. A step without a stream follows all earlier steps, and all later ones follow it.
    pub fn launch_on(
        &mut self,
        stream: u8,
        kernel: KernelId,
        grid: impl Into<Dim3>,
        block: impl Into<Dim3>,
        args: impl Into<Vec<Arg>>,
    ) {
        self.launch(kernel, grid, block, args);
        if let Some(Step::Launch(launch)) = self.steps.last_mut() {
            launch.stream = Some(stream);
        }
    }

    /// One more than the highest stream that a launch names, or 0 if none names one.
    #[doc(hidden)]
    pub fn stream_count(&self) -> usize {
        let highest = self.steps.iter().filter_map(Step::stream).max();
        highest.map_or(0, |stream| usize::from(stream) + 1)
    }

    /// The buffers that have `role`.
    #[doc(hidden)]
    pub fn buffers_with(&self, role: Role) -> impl Iterator<Item = (BufferId, &Buffer)> {
        (0..)
            .map(BufferId)
            .zip(&self.buffers)
            .filter(move |(_, buffer)| buffer.role == role)
    }

    /// The size of all buffers together.
    pub fn footprint(&self) -> Bytes {
        self.buffers.iter().map(|buffer| buffer.size).sum()
    }
}

/// Names a kernel of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelId(u32);

impl KernelId {
    /// Its place in [`Program::kernels`].
    #[doc(hidden)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names a buffer of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(u32);

impl BufferId {
    /// How many buffers were declared before it.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A kernel, with what the simulator needs to work out its occupancy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// Its name in the source.
    pub name: String,
    /// Registers for each thread.
    pub registers: u32,
    /// Static shared memory for each block.
    pub shared_memory: Bytes,
}

/// An array in the GPU's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// Its name in messages.
    pub name: String,
    /// Who writes and reads it.
    pub role: Role,
    /// Its size.
    pub size: Bytes,
    /// For an input: the places whose addresses are its first 64-bit words, as buffer and offset.
    pub pointers: Vec<(BufferId, u64)>,
    /// For an input: the `__constant__` or `__device__` variable that gets its contents once the
    /// kernels are loaded, by its name in the source.
    #[doc(hidden)]
    pub variable: Option<String>,
}

/// What the host does with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Filled once, and only read by jobs.
    Input,
    /// Written by every job, and checked.
    Output,
    /// Written and read within a job.
    Scratch,
}

/// One thing that a job does: a launch, or another step, which a `match` takes with a `_` arm.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Runs a kernel.
    Launch(Launch),
    /// Copies a whole buffer to the start of another that is at least as large.
    #[doc(hidden)]
    Copy {
        /// The source.
        from: BufferId,
        /// The destination.
        to: BufferId,
    },
    /// Sets every byte of a buffer.
    #[doc(hidden)]
    Fill {
        /// The destination.
        buffer: BufferId,
        /// The value.
        byte: u8,
    },
}

impl Step {
    /// The stream of a [`Program::launch_on`].
    #[doc(hidden)]
    pub fn stream(&self) -> Option<u8> {
        match self {
            Self::Launch(launch) => launch.stream,
            Self::Copy { .. } | Self::Fill { .. } => None,
        }
    }
}

/// One run of a kernel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel.
    pub kernel: KernelId,
    /// Blocks in the grid.
    pub grid: Dim3,
    /// Threads in a block.
    pub block: Dim3,
    /// Dynamic shared memory for each block.
    pub shared_memory: Bytes,
    /// The kernel's arguments.
    pub args: Vec<Arg>,
    /// The stream of a [`Program::launch_on`].
    pub stream: Option<u8>,
}

impl Launch {
    /// Warps in a block.
    pub fn warps_per_block(&self) -> u32 {
        self.block.count().div_ceil(WARP_SIZE.into()) as u32
    }
}

/// An argument of a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Arg {
    /// A pointer to the start of a buffer.
    Buffer(BufferId),
    /// An `unsigned` or `int`.
    U32(u32),
    /// An `unsigned long long`.
    U64(u64),
    /// A `float`.
    F32(f32),
    /// A pointer to so many bytes into a buffer.
    Within(BufferId, u64),
    /// A whole number, which takes the type of its parameter.
    Integer(i64),
    /// A `float` or a `double`, as its parameter is.
    Real(f64),
    /// A struct, or a number of a given type, by its place in [`Program::literals`].
    #[doc(hidden)]
    Literal(usize),
}

/// A value with a type of its own, as C lays it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal {
    /// Which parameters can take it.
    pub kind: LiteralKind,
    /// Its contents, with zeros for its pointers.
    pub bytes: Vec<u8>,
    /// For each pointer: where in `bytes` it starts, and the buffer and offset that it points to.
    pub pointers: Vec<(usize, BufferId, u64)>,
}

/// As much of a [`Literal`]'s type as a parameter in PTX can be checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    /// Of either sign.
    Integer,
    /// Of any format.
    Float,
    /// A struct or an array.
    Aggregate,
}

/// The extent of a grid or a block along x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    /// The product of the extents.
    pub fn count(self) -> u64 {
        self.0
            .into_iter()
            .map(u64::from)
            .fold(1, u64::saturating_mul)
    }
}

impl From<u32> for Dim3 {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<(u32, u32)> for Dim3 {
    fn from((x, y): (u32, u32)) -> Self {
        Self([x, y, 1])
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self([x, y, z])
    }
}
