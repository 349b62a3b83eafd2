//! Graphs that are given whole, and so get the passes of a manifest's workload.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use fgpu_core::{CHUNK, Submission};
use fgpu_ptx::Pointers;

use super::kernel::bind_launch;
use super::state::ClientState;
use super::{Arg, Buffer, Graph, Shape};
use crate::linux::compiler::{Anchors, symbols};
use crate::linux::driver::PinnedBuffer;
use crate::linux::protocol::PinCause;
use crate::linux::runtime::{CopyKernels, Job, KernelId, Region, Source, Step, Variables};
use crate::linux::throttle;

/// A launch of [`Client::closed_graph`](super::Client::closed_graph).
#[derive(Clone, Copy, Debug)]
pub struct GraphLaunch<'a> {
    /// The kernel's name in the PTX, or in its C++ source.
    pub kernel: &'a str,
    /// Its blocks, threads and dynamic shared memory.
    pub shape: Shape,
    /// One for each parameter.
    pub args: &'a [Arg<'a>],
}

pub(super) fn build(
    state: &Arc<ClientState>,
    ptx: &str,
    launches: &[GraphLaunch<'_>],
) -> Result<Graph> {
    state.check_outside_graph()?;
    let parsed = fgpu_ptx::Module::parse(ptx)?;
    let known = Vec::from_iter(parsed.kernels().map(|(symbol, _)| symbol));
    let used = launches.iter().map(|it| symbols::find(it.kernel, &known));
    let used: Vec<&str> = used.collect::<Result<_>>()?;
    let mut kernels = Vec::from_iter(used.iter().map(|&it| it.to_owned()));
    kernels.sort();
    kernels.dedup();
    if Variables::of(ptx, &kernels)?.have_state_in_module(!state.lease.colors.is_empty()) {
        state.session.pin(PinCause::Variables, true)?;
    }

    let buffers = || {
        launches
            .iter()
            .flat_map(|it| it.args)
            .filter_map(Arg::buffer)
    };
    let allocations = Vec::from_iter(buffers().map(Buffer::allocation));
    let pointers = used.iter().zip(launches).map(|(&symbol, launch)| {
        let is_pointer = launch.args.iter().map(|it| it.buffer().is_some());
        (symbol, is_pointer.collect())
    });
    let source = Source {
        ptx: ptx.to_owned(),
        kernels,
        pointers: Pointers::Colored,
        anchors: Anchors::of_launches(pointers, allocations.iter().map(|it| it.addresses())),
        fills: Vec::new(),
    };
    let mut runtime = state.enter_for_work()?;
    runtime.free_dropped()?;
    let module = runtime.add_module(source, CHUNK)?;
    let bind = |(&symbol, launch): (&&str, &GraphLaunch<'_>)| {
        let signature = parsed.signature(symbol).context("it is no kernel")?;
        let symbol = symbol.to_owned();
        bind_launch(state, KernelId { module, symbol }, &signature, launch)
    };
    let bound: Result<_> = used.iter().zip(launches).map(bind).collect();
    let bound = bound.inspect_err(|_| runtime.remove_module(module))?;
    let steps = Step::serial(launches.len());
    let job = runtime.add_job(Job::new(bound, steps, Submission::Graph));
    let prepared = runtime.prepared(job);
    // Dropping the graph takes the runtime.
    drop(runtime);
    let graph = Graph::new(job, Some(module), allocations, state);
    prepared.map(|_| graph)
}

/// Sets the throttle of `graph`, and returns how many launches got a rate.
pub(super) fn set_throttle(graph: &Graph, written: &[&Buffer]) -> Result<usize> {
    let state = &graph.state;
    let written = written.iter().map(|it| it.region_for(state));
    let written: Vec<Region> = written.collect::<Result<_>>()?;
    let runtime = &mut *state.enter_for_work()?;
    let is_wanted = runtime.terms().passes.throttle && runtime.assignment().budget().is_none();
    let Some(watched) = graph.largest_allocation().filter(|_| is_wanted) else {
        return Ok(0);
    };
    runtime.drain()?;
    // Each timed run must start from the same contents: a position that the graph counts up would
    // otherwise leave its buffer.
    let (mut saved, mut resets) = (Vec::new(), Vec::new());
    for region in written {
        let address =
            (saved.push_mut(PinnedBuffer::new(runtime.context(), region.size)?)).address();
        let on_host = Region { address, ..region };
        runtime.run(&CopyKernels::OF_RUNTIME.copy(on_host, region)?)?;
        resets.push(CopyKernels::OF_RUNTIME.copy(region, on_host)?);
    }
    let launches = runtime.launches_of(graph.job)?;
    let found = throttle::calibrate(runtime, &resets, &launches, watched);
    resets.iter().try_for_each(|it| runtime.run(it))?;
    let found = found.context("cannot set the throttle")?;
    let throttled = found.rates.iter().flatten().count();
    runtime.set_throttle(graph.job, found)?;
    runtime.prepared(graph.job).map(|_| throttled)
}
