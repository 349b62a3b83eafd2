"""Keeps PyTorch's own work on a partition's SMs."""

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Iterator

import torch

from .. import _client
from .._library import Error


class Confinement:
    """The partition that this process's PyTorch is in."""

    def __init__(self, client: _client.Client, demand: _client.Demand | None) -> None:
        self.client = client
        self.has_demand = demand is not None
        self._process = os.getpid()
        torch.cuda.init()
        self._stream = torch.cuda.ExternalStream(client.stream.driver_stream())
        self._enter_thread()
        # The first fills the pool from which side streams and captured graphs take theirs.
        torch.cuda.Stream()
        self._follow_set_device()
        self._follow_graphs()
        self._follow_running_threads()
        self._follow_new_threads()

    @contextlib.contextmanager
    def in_order(self) -> Iterator[None]:
        """Has work on the client's stream follow the caller's stream, and that follow it."""
        # This is far quicker than making a `Stream` of it.
        if (
            torch._C._cuda_getCurrentRawStream(self._stream.device_index)
            == self._stream.cuda_stream
        ):
            yield
            return
        caller = torch.cuda.current_stream()
        if torch.cuda.is_current_stream_capturing():
            raise Error("a compiled model is a graph already, and cannot be captured in another")
        self._stream.wait_stream(caller)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            caller.wait_stream(self._stream)

    def _enter_thread(self) -> None:
        # A forked child, such as a data loader's, has no partition.
        if os.getpid() != self._process:
            return
        # cuBLAS sizes its launches for the current context, whatever the stream.
        self.client.make_current()
        # All threads share one stream, as they do by default, so their work stays in order.
        torch.cuda.set_stream(self._stream)
        # Its own threads would run the backward pass with the whole GPU's context.
        torch.autograd.set_multithreading_enabled(False)

    def _enter_unless_left(self) -> None:
        with contextlib.suppress(Error):
            self._enter_thread()

    def _follow_set_device(self) -> None:
        # Parts of PyTorch hold `torch.cuda.set_device` itself, and all of them end here.
        set_device = torch._C._cuda_setDevice

        def set_device_and_stay(device: int) -> None:
            set_device(device)
            self.client.make_current()

        torch._C._cuda_setDevice = set_device_and_stay

    def _follow_graphs(self) -> None:
        replay = torch.cuda.CUDAGraph.replay

        @functools.wraps(replay)
        def replay_and_mark(graph: torch.cuda.CUDAGraph) -> None:
            replay(graph)
            # In a green context, `torch.cuda.synchronize` misses a graph that no kernel follows.
            torch.cuda._sleep(0)

        torch.cuda.CUDAGraph.replay = replay_and_mark

    def _follow_running_threads(self) -> None:
        if sys.version_info >= (3, 12):
            for_new_threads, own = threading.getprofile(), sys.getprofile()

            def enter_once(*_: object) -> None:
                sys.setprofile(for_new_threads)
                self._enter_unless_left()

            # A profiler is the only code that can be put into a running thread.
            threading.setprofile_all_threads(enter_once)
            threading.setprofile(for_new_threads)
            sys.setprofile(own)
        elif others := [it for it in threading.enumerate() if it is not threading.current_thread()]:
            warnings.warn(
                "PyTorch work on the threads that are running already is not confined before "
                f"Python 3.12: {', '.join(it.name for it in others)}",
                stacklevel=2,
            )

    def _follow_new_threads(self) -> None:
        start = threading.Thread.start

        @functools.wraps(start)
        def start_confined(thread: threading.Thread) -> None:
            run = thread.run

            def run_confined() -> None:
                vars(thread).pop("run", None)
                self._enter_unless_left()
                run()

            vars(thread)["run"] = run_confined
            start(thread)

        threading.Thread.start = start_confined  # type: ignore[method-assign, assignment]


#: PyTorch does not own the stream that it is given, so this lasts until the process ends.
current: Confinement | None = None


def join(
    partition: int | None = None,
    socket: str | os.PathLike[str] | None = None,
    wait: bool = False,
    demand: _client.Demand | None = None,
) -> Confinement:
    global current
    if torch.cuda.is_initialized():
        # The driver finds MPS as it starts, and cuDNN would keep its plans for the whole GPU.
        raise Error(
            "PyTorch has used the GPU already; call fgpu.confine_torch() before it does, or give "
            "fgpu.compile a model and an input that are still on the CPU"
        )
    current = Confinement(_client.join(partition, socket=socket, wait=wait, demand=demand), demand)
    return current
