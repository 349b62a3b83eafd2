"""Runs Triton's kernels on colored buffers."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._client import Buffer, Client, Extent, Kernel, Stream
from ._library import Error

_OPTIONS = ("num_warps", "num_stages", "maxnreg")
_WARP = 32
# Triton makes vector accesses only of what it knows to be a multiple of this.
_ALIGNMENT = 16


@dataclass(frozen=True)
class _Compiled:
    kernel: Kernel
    threads: int
    shared_memory: int
    parameters: int


class TritonKernel:
    """A function under `triton.jit`, launched as `kernel[grid](...)` with buffers for tensors.

    Triton only compiles it. Its own launcher would not rewrite it.
    """

    def __init__(self, client: Client, function: Any) -> None:
        import triton

        if not isinstance(function, triton.JITFunction):
            raise Error("a TritonKernel takes a function under triton.jit, without autotune")
        self._client = client
        self._function = function
        self._compiled: dict[str, _Compiled] = {}

    def __getitem__(self, grid: Extent | Callable[[dict[str, Any]], Extent]) -> Callable[..., None]:
        def launch(*args: Any, stream: Stream | None = None, **named: Any) -> None:
            options = {name: named.pop(name) for name in _OPTIONS if name in named}
            bound = inspect.signature(self._function.fn).bind(*args, **named)
            bound.apply_defaults()
            values = bound.arguments
            constants = {it.name for it in self._function.params if it.is_constexpr}
            constants |= {name for name, value in values.items() if value is None}
            compiled = self._compile(values, constants, options)
            passed = [value for name, value in values.items() if name not in constants]
            # Triton appends pointers to scratch memory, of which this kernel has none.
            passed += [0] * (compiled.parameters - len(passed))
            (stream or self._client.stream).launch(
                compiled.kernel,
                grid(values) if callable(grid) else grid,
                compiled.threads,
                *passed,
                shared_memory=compiled.shared_memory,
            )

        return launch

    def _compile(
        self, values: dict[str, Any], constants: set[str], options: dict[str, int]
    ) -> _Compiled:
        import triton
        from triton.backends.compiler import GPUTarget

        types = dict.fromkeys(values, "constexpr")
        for parameter in self._function.params:
            if parameter.name not in constants:
                found = _type_of(values[parameter.name])
                types[parameter.name] = parameter.annotation_type or found
        fixed = {name: value for name, value in values.items() if name in constants}
        aligned = {
            (index,): [["tt.divisibility", _ALIGNMENT]]
            for index, (name, value) in enumerate(values.items())
            if name not in constants and _is_aligned(value)
        }
        key = repr((types, fixed, aligned, options))
        if key not in self._compiled:
            source = triton.compiler.ASTSource(self._function, types, fixed, aligned)
            target = GPUTarget("cuda", self._client.architecture, _WARP)
            built = triton.compile(source, target=target, options=options)
            about, ptx = built.metadata, built.asm["ptx"]
            if about.global_scratch_size or getattr(about, "profile_scratch_size", 0):
                raise Error(f"{about.name} needs scratch memory, as tensor descriptors do")
            parameters = set(re.findall(rf"\b{re.escape(about.name)}_param_\d+", ptx))
            self._compiled[key] = _Compiled(
                self._client.load(ptx, about.name),
                about.num_warps * _WARP,
                about.shared,
                len(parameters),
            )
        return self._compiled[key]


def _type_of(value: object) -> str:
    if isinstance(value, Buffer):
        prefix = {"f": "fp", "i": "i", "u": "u"}.get(value.dtype.kind)
        if value.element is None and prefix is None:
            raise Error(f"Triton has no {value.dtype}; set the buffer's `element`")
        return "*" + (value.element or f"{prefix}{8 * value.dtype.itemsize}")
    if isinstance(value, bool | np.bool_):
        return "u1"
    if isinstance(value, int | np.integer):
        return "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"
    if isinstance(value, float | np.float32):
        return "fp32"
    raise Error(f"a TritonKernel takes fgpu's buffers and numbers, not {type(value).__name__}")


def _is_aligned(value: object) -> bool:
    if isinstance(value, Buffer):
        return value.address % _ALIGNMENT == 0
    return type(value) is int and value % _ALIGNMENT == 0
