"""A partition, with its buffers, kernels and streams."""

import atexit
import contextlib
import ctypes
import math
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _library
from ._library import Arg, Error, Handle, call, make, size, within

Extent = int | Sequence[int]


class _Owner:
    """Gives its handle back when it is collected."""

    def __init__(self, handle: Handle, release: str) -> None:
        self._handle = handle
        # At exit PyTorch may still use a stream.
        weakref.finalize(self, _call_if_joined, release, handle).atexit = False


def _call_if_joined(function: str, *args: object) -> None:
    # After leaving there is nothing to clean up.
    with contextlib.suppress(Error):
        call(function, *args)


class Buffer(_Owner):
    """An array in the partition's colors.

    It shows no pointer to other libraries, whose kernels would fault on it.
    """

    def __init__(self, handle: Handle, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        super().__init__(handle, "free")
        self.shape = shape
        self.dtype = dtype
        #: Triton's name of the elements, for those that NumPy lacks, such as "bf16".
        self.element: str | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def address(self) -> int:
        """The pointer that this client's kernels see, to be stored in a buffer."""
        address = ctypes.c_uint64()
        call("address", self._handle, ctypes.byref(address))
        return address.value

    def rows(self, start: int, stop: int) -> "Buffer":
        """A view of a stretch of its first axis."""
        shape = (within(stop, start, self.shape[0]) - start, *self.shape[1:])
        row = math.prod(shape[1:]) * self.dtype.itemsize
        handle = make("slice", self._handle, size(start * row), size(shape[0] * row))
        view = Buffer(handle, shape, self.dtype)
        view.element = self.element
        return view


class Kernel:
    """A loaded kernel."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle


class Graph(_Owner):
    """Recorded work, which keeps the buffers that it uses."""

    def throttle(self, written: Sequence[Buffer] = ()) -> int:
        """Paces the launches that would fill the memory system's queues, and counts them.

        It runs the graph a few dozen times. `written` get their present contents back before each
        run and at the end, so name all buffers that it both reads and writes.
        """
        handles, count = (Handle * len(written))(*(it._handle for it in written)), size(0)
        call("throttle_graph", self._handle, handles, size(len(written)), ctypes.byref(count))
        return count.value


Value = Buffer | int | float | bytes | np.generic


class GraphLaunch(NamedTuple):
    """A launch of `Client.closed_graph`."""

    kernel: str
    grid: Extent
    block: Extent
    args: Sequence[Value]
    shared_memory: int = 0


class Stream(_Owner):
    """Runs its work in order, and beside that of other streams."""

    def write(self, to: Buffer, values: ArrayLike) -> None:
        """Copies an array of the buffer's shape and type into it, and waits for that."""
        array = np.asarray(values, order="C")
        if (array.shape, array.dtype) != (to.shape, to.dtype):
            raise Error(
                f"the buffer is {to.shape} of {to.dtype}, not {array.shape} of {array.dtype}"
            )
        call("write", self._handle, to._handle, _start_of(array), size(to.nbytes))

    def read(self, source: Buffer) -> NDArray[Any]:
        """The buffer's contents, after the work queued so far."""
        array = np.empty(source.shape, source.dtype)
        call("read", self._handle, _start_of(array), source._handle, size(source.nbytes))
        return array

    def copy(self, to: Buffer, source: Buffer) -> None:
        """Queues a copy of all bytes of `source` to the start of `to`."""
        call("copy", self._handle, to._handle, source._handle)

    def copy_in(self, to: Buffer, address: int) -> None:
        """Queues filling `to` from other CUDA code's memory. Nothing checks that address."""
        call("copy_in", self._handle, to._handle, ctypes.c_uint64(address))

    def copy_out(self, address: int, source: Buffer) -> None:
        """Like `copy_in`, the other way."""
        call("copy_out", self._handle, ctypes.c_uint64(address), source._handle)

    def fill(self, to: Buffer, byte: int) -> None:
        """Queues setting every byte."""
        call("fill", self._handle, to._handle, within(byte, 0, 255))

    def launch(
        self, kernel: Kernel, grid: Extent, block: Extent, *args: Value, shared_memory: int = 0
    ) -> None:
        """Queues a kernel. A number takes its parameter's type; bytes are passed as they are."""
        shape = _library.Shape(_axes(grid), _axes(block), size(shared_memory))
        # These keep their bytes alive until the call has returned.
        given = [_arg(value) for value in args]
        array = (Arg * len(given))(*given)
        call("launch", self._handle, kernel._handle, ctypes.byref(shape), array, size(len(given)))

    def wait_for(self, other: "Stream") -> None:
        """Has later work wait for all that is queued on `other` now."""
        call("wait_for", self._handle, other._handle)

    def begin_job(self, waited: float = 0.0) -> None:
        """Begins a job whose request came `waited` seconds ago, when its deadline began to run."""
        call("begin_job", self._handle, ctypes.c_uint64(max(0, round(waited * 1e9))))

    def synchronize(self) -> None:
        call("synchronize", self._handle)

    def capture(self, queue: Callable[[], object]) -> Graph:
        """Records the work that `queue` queues, in place of running it."""
        call("begin_graph", self._handle)
        try:
            queue()
        finally:
            graph = Graph(make("end_graph", self._handle), "destroy_graph")
        return graph

    def launch_graph(self, graph: Graph) -> None:
        call("launch_graph", self._handle, graph._handle)

    def driver_stream(self) -> int:
        """Its CUstream, for other CUDA code, with the partition's context made current."""
        stream = ctypes.c_void_p()
        call("driver_stream", self._handle, ctypes.byref(stream))
        return stream.value or 0


class Demand(NamedTuple):
    """What the server's policy is told of a client.

    A job is all that is queued on a stream until the program waits for that stream.
    """

    #: Its claim relative to the others', from 1 to 255.
    weight: int | None = None
    #: The seconds that a job may take. Without them it is best-effort.
    deadline: float | None = None
    #: Its jobs a second. By default they run back to back.
    rate: float | None = None
    #: A job's seconds on the whole GPU, from which the policy predicts.
    runtime: float | None = None


class Lease(NamedTuple):
    """The part of a partition that a policy may change between two jobs."""

    sm_count: int
    color_count: int
    colored_bytes: int
    #: The bytes a second that its kernels may request, if there is a limit.
    budget: int | None


class Client:
    """A partition, with its attributes as they were when it joined.

    Any thread may use it. As a context manager it leaves at the end.
    """

    def __init__(self) -> None:
        self.partition = _describe(0)
        #: The device itself still reports all its SMs.
        self.sm_count = _describe(1)
        #: 0 if buffers are ordinary memory.
        self.color_count = _describe(2)
        self.colored_bytes = _describe(3)
        self.ordinary_bytes = _describe(4)
        #: 90 for sm_90.
        self.architecture = _describe(5)
        #: The newest CUDA that the driver supports, such as (12, 5).
        self.driver_version = divmod(_describe(7) // 10, 100)
        #: The stream that is used where no other is named.
        self.stream = self.new_stream()

    def current_lease(self) -> Lease:
        """What it has now."""
        return Lease(_describe(1), _describe(2), _describe(3), _describe(6) or None)

    def new_stream(self) -> Stream:
        return Stream(make("create_stream"), "destroy_stream")

    def empty(self, shape: Extent, dtype: DTypeLike) -> Buffer:
        axes = tuple(within(int(axis), 0, 2**63 - 1) for axis in np.atleast_1d(shape))
        element = np.dtype(dtype)
        if element.hasobject:
            raise Error("a buffer cannot hold Python objects")
        return Buffer(make("allocate", size(math.prod(axes) * element.itemsize)), axes, element)

    def array(self, values: ArrayLike) -> Buffer:
        """A new buffer with these contents."""
        array = np.asarray(values)
        buffer = self.empty(array.shape, array.dtype)
        self.stream.write(buffer, array)
        return buffer

    def load(self, ptx: str, name: str) -> Kernel:
        """A kernel of `ptx`, rewritten if the partition has colors."""
        return Kernel(make("find_kernel", make("load", ptx.encode()), name.encode()))

    def closed_graph(self, ptx: str, launches: Sequence[GraphLaunch]) -> Graph:
        """A graph of these launches in a row, whose kernels are those of `ptx`.

        They must reach no memory but the buffers among the arguments, and so need no range check.
        """
        # These keep their bytes alive until the call has returned.
        args = [[_arg(value) for value in it.args] for it in launches]
        given = [
            _library.GraphLaunch(
                it.kernel.encode(),
                _library.Shape(_axes(it.grid), _axes(it.block), size(it.shared_memory)),
                (Arg * len(own))(*own),
                len(own),
            )
            for it, own in zip(launches, args, strict=True)
        ]
        array = (_library.GraphLaunch * len(given))(*given)
        return Graph(make("closed_graph", ptx.encode(), array, size(len(given))), "destroy_graph")

    def make_current(self) -> None:
        """Makes the partition's context current on this thread, for other CUDA code.

        From then on no policy changes the partition.
        """
        call("make_current")

    def synchronize(self) -> None:
        """Waits for all work in the partition."""
        call("synchronize_all")

    def leave(self) -> None:
        """Waits for all work and gives the partition back. Its objects are then useless."""
        call("leave")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()


def join(
    partition: int | None = None,
    *,
    socket: str | os.PathLike[str] | None = None,
    wait: bool = False,
    demand: Demand | None = None,
) -> Client:
    """Joins a partition, by default any that is free. Call it before any other use of CUDA."""
    number = -1 if partition is None else within(partition, 0, 2**31 - 1)
    path = None if socket is None else os.fsencode(socket)
    call("join_with_demand", path, number, int(wait), ctypes.byref(_stated(demand or Demand())))
    # After Ctrl-C, Python dies of the signal, so the library gets no chance to wait by itself.
    atexit.unregister(_call_if_joined)
    atexit.register(_call_if_joined, "synchronize_all")
    return Client()


def _stated(demand: Demand) -> _library.Demand:
    """To the C library, 0 states nothing."""
    for name, value in demand._asdict().items():
        if value == 0:
            raise Error(f"the {name} must be more than 0")
    weight = within(demand.weight or 0, 0, 255)
    return _library.Demand(weight, demand.deadline or 0, demand.rate or 0, demand.runtime or 0)


def _describe(number: int) -> int:
    value = ctypes.c_uint64()
    call("describe", number, ctypes.byref(value))
    return value.value


def _start_of(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _axes(extent: Extent) -> tuple[int, ...]:
    axes = [within(int(axis), 1, 2**32 - 1) for axis in np.atleast_1d(extent)]
    if len(axes) > 3:
        raise Error(f"{extent} has more than three axes")
    return (*axes, 1, 1, 1)[:3]


def _arg(value: Value) -> Arg:
    if isinstance(value, Buffer):
        return Arg(_library.BUFFER, buffer=value._handle)
    if isinstance(value, int | np.integer | np.bool_):
        number = within(int(value), -(2**63), 2**64 - 1)
        if number < 2**63:
            return Arg(_library.INTEGER, integer=number)
        value = np.uint64(number)
    if isinstance(value, float | np.float32):
        return Arg(_library.REAL, real=value)
    if isinstance(value, bytes | np.generic):
        data = value if isinstance(value, bytes) else value.tobytes()
        return Arg(_library.BYTES, bytes=data, size=len(data))
    raise Error(f"a kernel takes buffers, numbers and bytes, not {type(value).__name__}")
