//! The functions of `include/fgpu.h`, which documents them, over [`fgpu_cuda::client`].
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod pointers;
mod state;

use std::ffi::{OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use fgpu_cuda::client::{
    Arg, Buffer, Graph, GraphLaunch, JoinOptions, Kernel, Module, PinnedMemory, Shape, Stream,
};

use self::pointers::{Out, give};
use self::state::{Handle, Joined, status_of, with_client};

const ANY_PARTITION: c_int = -1;
const WAIT: c_uint = 1;

#[repr(C)]
struct CShape {
    grid: [u32; 3],
    block: [u32; 3],
    shared_memory: usize,
}

impl CShape {
    fn read(&self) -> Shape {
        let axes = <(_, _, _)>::from;
        Shape::new(axes(self.grid), axes(self.block)).shared_memory(self.shared_memory)
    }
}

#[repr(C)]
struct CLaunch {
    kernel: *const c_char,
    shape: CShape,
    args: *const CArg,
    arg_count: usize,
}

/// A field of 0 states nothing.
#[repr(C)]
struct CDemand {
    weight: c_uint,
    deadline_s: f64,
    jobs_per_s: f64,
    runtime_s: f64,
}

impl CDemand {
    fn state(&self, mut options: JoinOptions) -> Result<JoinOptions> {
        let time = |name, seconds| {
            Duration::try_from_secs_f64(seconds)
                .with_context(|| format!("the {name} cannot be {seconds} seconds"))
        };
        if self.weight != 0 {
            options = options.weight(
                self.weight
                    .try_into()
                    .context("a weight is from 1 to 255")?,
            );
        }
        if self.deadline_s != 0.0 {
            options = options.deadline(time("deadline", self.deadline_s)?);
        }
        if self.jobs_per_s != 0.0 {
            options = options.rate(self.jobs_per_s);
        }
        if self.runtime_s != 0.0 {
            options = options.runtime(time("runtime", self.runtime_s)?);
        }
        Ok(options)
    }
}

#[repr(C)]
struct CArg {
    kind: c_int,
    buffer: Handle,
    integer: i64,
    real: f64,
    bytes: *const u8,
    size: usize,
}

impl CArg {
    fn buffer(&self, joined: &Joined) -> Result<Option<Arc<Buffer>>> {
        (self.kind == 1)
            .then(|| joined.get(self.buffer))
            .transpose()
    }

    /// `buffer` is what [`Self::buffer`] gave.
    fn read<'a>(&self, buffer: Option<&'a Buffer>) -> Result<Arg<'a>> {
        if let Some(buffer) = buffer {
            return Ok(buffer.into());
        }
        Ok(match self.kind {
            2 => self.integer.into(),
            3 => self.real.into(),
            // SAFETY: the header asks for `size` bytes.
            4 => unsafe { pointers::values(self.bytes, self.size) }?.into(),
            kind => bail!("there is no argument of kind {kind}"),
        })
    }
}

/// A launch's arguments, with their buffers kept alive.
struct Args<'a>(Vec<(&'a CArg, Option<Arc<Buffer>>)>);

impl Args<'_> {
    /// # Safety
    ///
    /// `args` points to `count` arguments, which outlive this.
    unsafe fn new(joined: &Joined, args: *const CArg, count: usize) -> Result<Self> {
        // SAFETY: the caller has promised that.
        let args = unsafe { pointers::values(args, count) }?.iter();
        let with_buffers = args.map(|arg| Ok((arg, arg.buffer(joined)?)));
        with_buffers.collect::<Result<_>>().map(Self)
    }

    fn read(&self) -> Result<Vec<Arg<'_>>> {
        (self
            .0
            .iter()
            .map(|(arg, buffer)| arg.read(buffer.as_deref())))
        .collect()
    }
}

#[unsafe(no_mangle)]
extern "C" fn fgpu_error() -> *const c_char {
    state::last_error()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fgpu_join(socket: *const c_char, partition: c_int, flags: c_uint) -> c_int {
    // SAFETY: the header asks the same of both.
    unsafe { fgpu_join_with_demand(socket, partition, flags, None) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fgpu_join_with_demand(
    socket: *const c_char,
    partition: c_int,
    flags: c_uint,
    demand: Option<&CDemand>,
) -> c_int {
    status_of(|| {
        ensure!(
            flags & !WAIT == 0,
            "{flags} has flags that this library lacks"
        );
        let mut options = JoinOptions::default().wait(flags == WAIT);
        // SAFETY: the header asks for text or NULL.
        if let Ok(path) = unsafe { pointers::text(socket) } {
            options = options.socket(OsStr::from_bytes(path.to_bytes()));
        }
        if partition != ANY_PARTITION {
            let number = usize::try_from(partition).ok();
            options = options.partition(number.context("partitions are numbered from 0")?);
        }
        if let Some(demand) = demand {
            options = demand.state(options)?;
        }
        state::join(&options)
    })
}

#[unsafe(no_mangle)]
extern "C" fn fgpu_leave() -> c_int {
    status_of(state::leave)
}

#[unsafe(no_mangle)]
extern "C" fn fgpu_allocate_pinned(bytes: usize) -> *mut c_void {
    let mut start = 0;
    with_client(|it| {
        let memory = it.client.allocate_pinned(bytes)?;
        start = it.add_as(memory.address(), memory).0;
        Ok(())
    });
    start as *mut c_void
}

/// Exports functions that need a client, which the first name stands for.
macro_rules! export {
    ($(fn $name:ident($joined:ident $(, $arg:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> c_int {
            with_client(|$joined| $body.map_err(Into::into))
        }
    )*};
}

export! {
    fn fgpu_describe(it, property: c_int, value: Out<'_, u64>) {
        let lease = it.client.current_lease()?;
        give(value, || Ok(match property {
            0 => lease.partition as u64,
            1 => lease.sm_count as u64,
            2 => lease.colors.len() as u64,
            3 => lease.colored_bytes,
            4 => lease.ordinary_bytes,
            5 => lease.architecture.into(),
            6 => lease.budget_bytes_per_s.unwrap_or(0),
            7 => it.client.driver_version().map(|(major, minor)| 1000 * major + 10 * minor)?.into(),
            _ => bail!("there is no property {property}"),
        }))
    }

    fn fgpu_synchronize_all(it) {
        it.client.synchronize()
    }

    fn fgpu_allocate(it, bytes: usize, buffer: Out<'_, Handle>) {
        give(buffer, || Ok(it.add(it.client.allocate(bytes)?)))
    }

    fn fgpu_slice(it, whole: Handle, offset: usize, bytes: usize, part: Out<'_, Handle>) {
        let range = offset..offset.saturating_add(bytes);
        give(part, || Ok(it.add(it.get::<Buffer>(whole)?.slice(range)?)))
    }

    fn fgpu_free(it, buffer: Handle) { it.remove::<Buffer>(buffer) }

    fn fgpu_free_pinned(it, start: *mut c_void) { it.remove::<PinnedMemory>(Handle(start as u64)) }

    fn fgpu_address(it, buffer: Handle, address: Out<'_, u64>) {
        give(address, || Ok(it.get::<Buffer>(buffer)?.address()))
    }

    fn fgpu_load(it, ptx: *const c_char, module: Out<'_, Handle>) {
        // SAFETY: the header asks for text.
        let ptx = unsafe { pointers::text(ptx) }?.to_string_lossy();
        give(module, || Ok(it.add(it.client.load(&ptx)?)))
    }

    fn fgpu_find_kernel(it, module: Handle, name: *const c_char, kernel: Out<'_, Handle>) {
        // SAFETY: the header asks for text.
        let name = unsafe { pointers::text(name) }?.to_string_lossy();
        give(kernel, || Ok(it.add(it.get::<Module>(module)?.kernel(&name)?)))
    }

    fn fgpu_create_stream(it, stream: Out<'_, Handle>) {
        give(stream, || Ok(it.add(it.client.stream()?)))
    }

    fn fgpu_destroy_stream(it, stream: Handle) { it.remove::<Stream>(stream) }

    fn fgpu_launch(
        it,
        stream: Handle,
        kernel: Handle,
        shape: Option<&CShape>,
        args: *const CArg,
        count: usize,
    ) {
        let shape = shape.context("the shape is NULL")?.read();
        // SAFETY: the header asks for `count` arguments.
        let args = unsafe { Args::new(it, args, count) }?;
        it.get::<Stream>(stream)?.launch(&*it.get::<Kernel>(kernel)?, shape, &args.read()?)
    }

    fn fgpu_copy(it, stream: Handle, to: Handle, from: Handle) {
        it.get::<Stream>(stream)?.copy(&*it.get(to)?, &*it.get(from)?)
    }

    fn fgpu_copy_in(it, stream: Handle, to: Handle, from: u64) {
        it.get::<Stream>(stream)?.copy_in(&*it.get(to)?, from)
    }

    fn fgpu_copy_out(it, stream: Handle, to: u64, from: Handle) {
        it.get::<Stream>(stream)?.copy_out(to, &*it.get(from)?)
    }

    fn fgpu_fill(it, stream: Handle, to: Handle, byte: u8) {
        it.get::<Stream>(stream)?.fill(&*it.get(to)?, byte)
    }

    fn fgpu_wait_for(it, stream: Handle, other: Handle) {
        it.get::<Stream>(stream)?.wait_for(&*it.get(other)?)
    }

    fn fgpu_write(it, stream: Handle, to: Handle, from: *const u8, bytes: usize) {
        // SAFETY: the header asks for so many bytes.
        let from = unsafe { pointers::values(from, bytes) }?;
        it.get::<Stream>(stream)?.write(&*it.get(to)?, from)
    }

    fn fgpu_read(it, stream: Handle, to: *mut u8, from: Handle, bytes: usize) {
        // SAFETY: the header asks for room for so many bytes.
        let to = unsafe { pointers::room(to, bytes) }?;
        it.get::<Stream>(stream)?.read(&*it.get(from)?, to)
    }

    fn fgpu_begin_job(it, stream: Handle, waited_ns: u64) {
        it.get::<Stream>(stream)?.begin_job(Duration::from_nanos(waited_ns))
    }

    fn fgpu_synchronize(it, stream: Handle) { it.get::<Stream>(stream)?.synchronize() }

    fn fgpu_begin_graph(it, stream: Handle) { it.get::<Stream>(stream)?.begin_graph() }

    fn fgpu_end_graph(it, stream: Handle, graph: Out<'_, Handle>) {
        give(graph, || Ok(it.add(it.get::<Stream>(stream)?.end_graph()?)))
    }

    fn fgpu_closed_graph(
        it,
        ptx: *const c_char,
        launches: *const CLaunch,
        count: usize,
        graph: Out<'_, Handle>,
    ) {
        // SAFETY: the header asks for text, and for `count` launches.
        let (ptx, given) = unsafe { (pointers::text(ptx)?, pointers::values(launches, count)?) };
        // SAFETY: it asks the like of each launch.
        let parts = given.iter().map(|one| unsafe {
            Ok((pointers::text(one.kernel)?.to_str()?, Args::new(it, one.args, one.arg_count)?))
        });
        let parts: Vec<_> = parts.collect::<Result<_>>()?;
        let args: Vec<_> = parts.iter().map(|(_, args)| args.read()).collect::<Result<_>>()?;
        let launches = (given.iter().zip(&parts).zip(&args))
            .map(|((one, &(kernel, _)), args)| GraphLaunch { kernel, shape: one.shape.read(), args });
        let launches = Vec::from_iter(launches);
        give(graph, || Ok(it.add(it.client.closed_graph(&ptx.to_string_lossy(), &launches)?)))
    }

    fn fgpu_throttle_graph(
        it,
        graph: Handle,
        written: *const Handle,
        count: usize,
        throttled: Out<'_, usize>,
    ) {
        // SAFETY: the header asks for `count` buffers.
        let written = unsafe { pointers::values(written, count) }?.iter();
        let written: Vec<Arc<Buffer>> = written.map(|&one| it.get(one)).collect::<Result<_>>()?;
        let written = Vec::from_iter(written.iter().map(Arc::as_ref));
        give(throttled, || Ok(it.get::<Graph>(graph)?.throttle(&written)?))
    }

    fn fgpu_launch_graph(it, stream: Handle, graph: Handle) {
        it.get::<Stream>(stream)?.launch_graph(&*it.get(graph)?)
    }

    fn fgpu_destroy_graph(it, graph: Handle) { it.remove::<Graph>(graph) }

    fn fgpu_make_current(it) { it.client.make_current() }

    fn fgpu_driver_stream(it, stream: Handle, raw: Out<'_, *mut c_void>) {
        give(raw, || Ok(it.get::<Stream>(stream)?.driver_stream()?))
    }
}
