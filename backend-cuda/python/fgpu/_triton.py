"""Runs Triton's kernels on colored buffers."""

import copy
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._client import Buffer, Client, Extent, Kernel, Stream
from ._library import Error
from ._versions import require

Grid = Extent | Callable[[dict[str, Any]], Extent]

_WARP = 32
#: An autotuner's configuration is timed so often.
_SAMPLES = 15


class TritonKernel:
    """A function under `triton.jit`, launched as `kernel[grid](...)` with buffers for tensors.

    It may be under `triton.autotune` and `triton.heuristics` too. Triton only compiles it, since
    its own launcher would not rewrite it.
    """

    def __init__(self, client: Client, function: Any) -> None:
        require("triton")
        self._client = client
        self._outermost = _with_own_launcher(client, function)

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        def launch(*args: Any, stream: Stream | None = None, **named: Any) -> None:
            queue = stream or self._client.stream

            def adapt(value: Any) -> Any:
                if isinstance(value, Buffer):
                    return _Tensor(value, self._client, queue)
                return value.item() if isinstance(value, np.generic) else value

            named = {name: adapt(value) for name, value in named.items()}
            self._outermost.run(*map(adapt, args), grid=grid, stream=queue, **named)

        return launch


def arguments_of(compiled: Any, values: Sequence[Any]) -> list[Any]:
    """What the PTX of a compiled kernel takes of the `values` of its function's parameters."""
    about = compiled.metadata
    if about.global_scratch_size or about.profile_scratch_size or about.tensordesc_meta:
        raise Error(f"{about.name} has tensor descriptors, or needs scratch memory as those do")
    if about.num_ctas > 1 or about.launch_cooperative_grid:
        raise Error(f"{about.name} needs clusters or a cooperative grid")

    def flatten(kinds: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        passed = []
        for kind, value in zip(kinds, values, strict=True):
            if isinstance(kind, tuple):
                passed += flatten(kind, value)
            elif kind in ("fp16", "bf16"):
                raise Error(f"{about.name} takes a 16-bit float; make that a tl.float32")
            elif kind.startswith("*"):
                passed.append(0 if value is None else value)
            elif kind != "constexpr":
                passed.append(float(value) if kind.startswith("f") else int(value))
        return passed

    # Triton appends two pointers to scratch memory.
    return [*flatten(list(compiled.src.signature.values()), values), 0, 0]


def threads_of(compiled: Any) -> int:
    return int(compiled.metadata.num_warps) * _WARP


def _with_own_launcher(client: Client, function: Any) -> Any:
    """A copy of the decorators of `function`, around a launcher in place of Triton's."""
    from triton.runtime import Autotuner, Heuristics, JITFunction

    if isinstance(function, JITFunction):
        return _Launcher(client, function)
    if not isinstance(function, Autotuner | Heuristics):
        raise Error("a TritonKernel takes a function under triton.jit")
    own = copy.copy(function)
    own.fn = launcher = _with_own_launcher(client, function.fn)
    while not isinstance(launcher, _Launcher):
        launcher = launcher.fn
    if isinstance(own, Autotuner):
        # What is best on the whole GPU need not be in a partition.
        own.cache, own.cache_results, own.do_bench = {}, False, launcher.benchmark
    return own


class _Launcher:
    def __init__(self, client: Client, function: Any) -> None:
        from triton.backends.compiler import GPUTarget
        from triton.backends.nvidia.compiler import get_ptxas, ptx_get_version
        from triton.compiler import make_backend
        from triton.runtime.jit import create_function_from_signature

        self._client, self._function = client, function
        self._target = GPUTarget("cuda", client.architecture, _WARP)
        self._backend = make_backend(self._target)
        self._specialize = create_function_from_signature(
            function.signature, function.params, self._backend
        )
        toolkits = (get_ptxas(client.architecture).version, "{}.{}".format(*client.driver_version))
        self._ptx_version = min(map(ptx_get_version, toolkits))
        self._compiled: dict[str, tuple[Any, Kernel]] = {}
        #: The seconds of each launch, while an autotuner is timing them.
        self._samples: list[float] | None = None

    def run(self, *args: Any, grid: Grid, stream: Stream, **named: Any) -> None:
        try:
            values, specialization, options = self._specialize(*args, **named)
        except TypeError as cause:
            raise Error(f"a TritonKernel takes fgpu's buffers and numbers: {cause}") from None
        key = repr((specialization, options))
        if key not in self._compiled:
            named = {"ptx_version": self._ptx_version, "debug": self._function.debug} | named
            self._compiled[key] = self._compile(named, values, specialization, options)
        compiled, kernel = self._compiled[key]
        passed = map(_as_buffer, arguments_of(compiled, list(values.values())))
        blocks = grid({k: _as_buffer(v) for k, v in values.items()}) if callable(grid) else grid
        shape, shared = (blocks, threads_of(compiled)), compiled.metadata.shared

        def launch() -> None:
            stream.launch(kernel, *shape, *passed, shared_memory=shared)

        if self._samples is None:
            launch()
            return
        graph = stream.capture(launch)
        stream.synchronize()
        start = time.perf_counter()
        stream.launch_graph(graph)
        stream.synchronize()
        self._samples.append(time.perf_counter() - start)

    def benchmark(self, launch: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        """An autotuner's `do_bench`. It compares only the first quantile, the median."""
        self._samples = samples = []
        try:
            for _ in range(_SAMPLES):
                launch()
        except Error:
            # If every configuration fails, so does the launch that follows.
            samples = [math.inf]
        finally:
            self._samples = None
        return [1000 * statistics.median(samples)] * len(quantiles)

    def _compile(self, *bound: Any) -> tuple[Any, Kernel]:
        import triton

        options, signature, constants, attributes = self._function._pack_args(self._backend, *bound)
        source = triton.compiler.ASTSource(self._function, signature, constants, attributes)
        compiled = triton.compile(source, target=self._target, options=vars(options))
        return compiled, self._client.load(compiled.asm["ptx"], compiled.name)


class _Tensor:
    """A buffer, with what Triton's launcher and its autotuner use of a tensor."""

    def __init__(self, buffer: Buffer, client: Client, stream: Stream) -> None:
        import triton.language as tl

        prefix = {"f": "fp", "i": "i", "u": "u"}.get(buffer.dtype.kind)
        if buffer.element is None and prefix is None:
            raise Error(f"Triton has no {buffer.dtype}; set the buffer's `element`")
        self.dtype = tl.str_to_ty(buffer.element or f"{prefix}{8 * buffer.dtype.itemsize}", None)
        self.buffer, self.shape = buffer, buffer.shape
        self._client, self._stream = client, stream

    def data_ptr(self) -> int:
        return self.buffer.address

    def zero_(self) -> None:
        self._stream.fill(self.buffer, 0)

    def clone(self) -> Buffer:
        clone = self._client.empty(self.shape, self.buffer.dtype)
        self._stream.copy(clone, self.buffer)
        return clone

    def copy_(self, source: Buffer) -> None:
        self._stream.copy(self.buffer, source)


def _as_buffer(value: Any) -> Any:
    if isinstance(value, _Tensor):
        return value.buffer
    if hasattr(value, "data_ptr"):
        raise Error(f"a TritonKernel takes fgpu's buffers and numbers, not {type(value).__name__}")
    return value
