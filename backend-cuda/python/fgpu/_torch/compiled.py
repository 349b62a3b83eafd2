"""`fgpu.compile`."""

import contextlib
import ctypes
import functools
import itertools
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch

from .. import _library
from .._library import Error
from . import check_inference, confine, guards, inductor, mirrors, spans
from .executable import Executable
from .head_start import HeadStart

#: So many shapes of one model suggest that each call has another.
_MANY_SHAPES = 5
_IS_COMPILED = "_is_compiled_by_fgpu"


class _Prepared(Exception):
    """Ends a call that was only to compile, before it has any effect."""


def compile_model(confinement: confine.Confinement, model: Any, example_input: object) -> Any:
    if getattr(model, _IS_COMPILED, False):
        return model
    is_module = isinstance(model, torch.nn.Module)
    if is_module:
        _move_to_pinned_memory(model)
    function = model.forward if is_module else model
    runner = _Runner(confinement, function)

    # An outer `torch.compile` must not look inside.
    @torch.compiler.disable
    @functools.wraps(function, updated=())
    def forward(*args: Any, **kwargs: Any) -> Any:
        check_inference(model)
        return runner.call(args, kwargs)

    if example_input is not None:
        runner.prepare(*inductor.as_arguments(example_input))
    setattr(forward, _IS_COMPILED, True)
    return _with_forward(model, forward) if is_module else forward


def _with_forward(model: torch.nn.Module, forward: Callable[..., Any]) -> Any:
    """A module with the very attributes of `model`, whose methods call another `forward`."""

    def refuse_copy(*_: object) -> None:
        raise Error("a compiled model cannot be copied or saved; do that with the original")

    members = {"forward": property(lambda _: forward), _IS_COMPILED: True}
    members |= dict.fromkeys(["__reduce_ex__", "__deepcopy__"], refuse_copy)
    members |= {"__module__": type(model).__module__}
    fast: Any = object.__new__(type(type(model).__name__, (type(model),), members))
    object.__setattr__(fast, "__dict__", vars(model))
    return fast


class _Runner:
    """Gives each call of a model to the executable for its shapes."""

    def __init__(self, confinement: confine.Confinement, function: Callable[..., Any]) -> None:
        self._confinement = confinement
        # Dynamo keeps a graph's code for good, which must not keep the model's memory.
        own = weakref.proxy(self)
        self._call = inductor.compile_function(
            function, confinement.client.sm_count, lambda graph: lambda args: own._run(graph, args)
        )
        self._executables: dict[tuple[Any, ...], Executable] = {}
        self._head_start = HeadStart()
        self._is_preparing = False
        self._shapes = 0

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._is_preparing = True
        with contextlib.suppress(_Prepared), torch.no_grad():
            self.call(args, kwargs)
        self._is_preparing = False

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        moved = []

        def place(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            if value.requires_grad and torch.is_grad_enabled():
                raise Error("an input requires a gradient, and fgpu is for inference; detach it")
            if value.device.type == spans.DEVICE:
                return value
            # Only outside that mode does a tensor count its changes.
            with torch.inference_mode(False):
                moved.append((value, value.detach().to(spans.DEVICE)))
            return moved[-1][1]

        with mirrors.unguarded():
            args, kwargs = tuple(map(place, args)), {k: place(v) for k, v in kwargs.items()}
            try:
                results = self._head_start.call(self._call, args, kwargs)
            except guards.Outdated:
                self._executables.clear()
                results = self._head_start.call(self._call, args, kwargs)
        for original, on_device in moved:
            if on_device._version > 0:
                original.copy_(on_device)
        return results

    def _run(self, graph: inductor.InductorGraph, args: list[Any]) -> Any:
        # Sizes that the caller has marked as dynamic come as numbers.
        key = (id(graph), *(args[it] for it in graph.numbers))
        if key not in self._executables or not self._executables[key].fits(args):
            self._executables[key] = Executable(self._confinement, graph, args)
            self._count_shape(graph)
        if self._is_preparing:
            raise _Prepared
        return self._head_start.run(self._executables[key], args)

    def _count_shape(self, graph: inductor.InductorGraph) -> None:
        self._shapes += 1
        if self._shapes == _MANY_SHAPES:
            cause = f"; the last time this guard failed: {graph.failed_guard}"
            warnings.warn(
                f"the model has been compiled {_MANY_SHAPES} times, once for each shape and each "
                "Python number that it reads; pad its inputs, and give a decoder a cache of fixed "
                f"size that counts in a tensor{cause if graph.failed_guard else ''}",
                stacklevel=1,
            )


def _move_to_pinned_memory(model: torch.nn.Module) -> None:
    """Makes a model that is on the CPU one of CUDA tensors that take none of the card's memory."""
    tensors = itertools.chain(model.parameters(), model.buffers())
    if any(it.device.type != spans.DEVICE for it in tensors):
        with torch.cuda.use_mem_pool(_pinned_pool()):
            model.to(spans.DEVICE)


@functools.cache
def _pinned_pool() -> Any:
    functions = ("fgpu_allocate_pinned", "fgpu_free_pinned")
    allocator = torch.cuda.memory.CUDAPluggableAllocator(_library.path(), *functions)
    pool = torch.cuda.MemPool(allocator.allocator())
    # At exit Python would destroy these in any order, and while tensors still use them.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((allocator, pool)))
    return pool
