"""Finds a call's program, by watching Inductor's code run on ordinary memory."""

import contextlib
import dataclasses
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from triton.compiler import CompiledKernel

from .. import _triton
from .._library import Error
from . import layout, mirrors, ptx, spans, tuning
from .inductor import InductorGraph
from .program import Fallback, Input, Launch, Place, Program, View

aten = torch.ops.aten

_ALLOCATIONS = (aten.empty, aten.empty_strided, aten.empty_like, aten.new_empty_strided)
_VALUE_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
#: Triton's vector accesses count on this alignment.
_ALIGNMENT = 16


class Trace(NamedTuple):
    program: Program
    #: The call's results and then the inputs that it wrote, or `None` if two runs may differ.
    outcome: list[torch.Tensor] | None


def trace(graph: InductorGraph, args: Sequence[Any]) -> Trace:
    """Runs `graph` twice, on copies of all that it writes."""
    for tensor in (it for it in args if isinstance(it, torch.Tensor)):
        mirrors.update(tensor)
    inputs = _find_inputs(graph, args)

    def outcome_of(results: Sequence[Any], copies: Sequence[Any]) -> list[torch.Tensor]:
        written = [it.contents(copies) for it in inputs if it.is_written]
        return [it.to("cpu", copy=True) for it in _tensors([results, written])]

    # The first run tunes kernels, with launches that are no part of the program.
    copies = _copy_changing(inputs, args)
    with tuning.preferring_few_blocks():
        first = outcome_of(graph.run(list(copies)), copies)
    del copies
    copies = _copy_changing(inputs, args)
    tracer = _Tracer(inputs, copies)
    with tracer, tracer.watching_triton():
        results = graph.run(list(copies))
    second, views = outcome_of(results, copies), tracer.results(results)
    del results
    program = tracer.program(views)
    repeats = not (program.has_atomics or program.fallbacks) and are_equal(first, second)
    return Trace(program, second if repeats else None)


def are_equal(left: Sequence[torch.Tensor], right: Sequence[torch.Tensor]) -> bool:
    """Bit for bit, so that a NaN equals itself."""

    def bits(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.cpu().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)

    return all(torch.equal(bits(a), bits(b)) for a, b in zip(left, right, strict=True))


def sharing_written(graph: InductorGraph, args: Sequence[Any]) -> dict[int, int]:
    """For each argument in a storage that `graph` writes, the last such written one."""
    written = {id(args[it].untyped_storage()): it for it in sorted(graph.written)}
    tensors = (it for it in enumerate(args if written else ()) if it[0] not in graph.numbers)
    storages = ((at, id(tensor.untyped_storage())) for at, tensor in tensors)
    return {at: written[storage] for at, storage in storages if storage in written}


def _find_inputs(graph: InductorGraph, args: Sequence[Any]) -> list[Input]:
    """Resident arguments that share a storage are one input, so that they stay aliases."""
    groups: dict[object, list[int]] = {}
    resident = graph.static | sharing_written(graph, args).keys()
    for position, arg in enumerate(args):
        if not isinstance(arg, torch.Tensor):
            continue
        storage = ("storage", id(arg.untyped_storage()))
        groups.setdefault(storage if position in resident else position, []).append(position)

    def as_input(positions: list[int]) -> Input:
        is_resident = positions[0] in resident
        start = min(spans.start_of(args[it]) for it in positions)
        start -= start % _ALIGNMENT if is_resident else 0
        length = max(spans.end_of(args[it]) for it in positions) - start
        starts = {it: spans.start_of(args[it]) - start for it in positions}
        is_written = not graph.written.isdisjoint(positions)
        may_index = any(args[it].dtype in (torch.int32, torch.int64) for it in positions)
        return Input(starts, length, is_resident, is_written, may_index)

    return [as_input(it) for it in groups.values()]


def _copy_changing(inputs: Sequence[Input], args: Sequence[Any]) -> list[Any]:
    """The arguments, with all but the weights in storages of their own."""
    copies = list(args)
    for input in (it for it in inputs if it.is_written or not it.is_resident):
        storage = input.contents(args).clone().untyped_storage()
        for position, start in input.starts.items():
            arg = args[position]
            copies[position] = spans.tensor_in(storage, start, arg.dtype, arg.shape, arg.stride())
    return copies


@dataclasses.dataclass
class _Storage:
    number: int
    length: int
    alive: "weakref.ref[torch.UntypedStorage]"
    #: Where its buffer starts in it.
    start: int = 0
    #: The steps that use it.
    uses: list[int] = dataclasses.field(default_factory=list)


class _Tracer(TorchDispatchMode):
    """Notes Triton's launches and PyTorch's operations, with a buffer for each storage."""

    def __init__(self, inputs: Sequence[Input], args: Sequence[Any]) -> None:
        super().__init__()
        self._inputs = inputs
        self._storages: list[_Storage] = []
        self._by_id: dict[int, _Storage] = {}
        self._steps: list[Launch | Fallback] = []
        self._module = ptx.Module()
        self._is_in_operation = False
        for input in inputs:
            first, start = input.locate(args)
            self._storage(first).start = start

    @contextlib.contextmanager
    def watching_triton(self) -> Iterator[None]:
        # Each launch asks this for its hooks, which themselves see no arguments.
        describe, thread = CompiledKernel.launch_metadata, threading.get_ident()

        def note(kernel: Any, grid: Sequence[int], stream: int, *args: Any) -> Any:
            if threading.get_ident() == thread and not self._is_in_operation and all(grid):
                self._note_launch(kernel, grid, args)
            return describe(kernel, grid, stream, *args)

        with mock.patch.object(CompiledKernel, "launch_metadata", note):
            yield

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if _VALUE_DEPENDENT.intersection(operation.tags):
            raise Error(f"{operation} needs a tensor's values on the host, so a call is no graph")
        self._is_in_operation = True
        try:
            result = operation(*args, **(kwargs or {}))
        finally:
            self._is_in_operation = False
        if not (operation.is_view or operation.overloadpacket in _ALLOCATIONS):
            self._note_fallback(operation, args, kwargs or {}, result)
        return result

    def results(self, results: Sequence[Any]) -> tuple[Any, ...]:
        if any(it.device.type != spans.DEVICE for it in _tensors(results)):
            raise Error("the model returns a tensor that is not on the GPU")
        return tuple(self._view(it) if isinstance(it, torch.Tensor) else it for it in results)

    def program(self, results: tuple[Any, ...]) -> Program:
        """The call's own tensors must be gone, since what outlives it is taken for a constant."""
        returned = {it.place.buffer for it in results if isinstance(it, View)}
        inputs, constants, outputs, scratch = {}, {}, {}, []
        for storage in (it for it in self._storages if it.uses):
            number = storage.number
            if number < len(self._inputs):
                inputs[number] = self._inputs[number]
                continue
            if (alive := storage.alive()) is not None:
                constants[number] = spans.bytes_of(alive, 0, storage.length)
            # An operation may have kept its result alive, so that can be both.
            if number in returned:
                outputs[number] = storage.length
            elif alive is None:
                scratch.append(storage)
        lifetimes = [layout.Lifetime(it.uses[0], it.uses[-1], it.length) for it in scratch]
        offsets, length = layout.pack(lifetimes)
        moved = {it.number: offset for it, offset in zip(scratch, offsets, strict=True)}
        arena = len(self._storages)

        def move(value: Any) -> Any:
            if isinstance(value, Place) and value.buffer in moved:
                return Place(arena, moved[value.buffer] + value.offset)
            if isinstance(value, View | Launch | Fallback):
                return dataclasses.replace(value, **pytree.tree_map(move, vars(value)))
            return value

        steps = tuple(map(move, self._steps))
        return Program(
            inputs, constants, outputs, (arena, length), str(self._module), steps, results
        )

    def _note_launch(self, kernel: Any, grid: Sequence[int], args: Sequence[Any]) -> None:
        passed = _triton.arguments_of(kernel, args)
        placed = (self._view(it).place if isinstance(it, torch.Tensor) else it for it in passed)
        symbol = self._module.add(kernel.name, kernel.asm["ptx"])
        threads, shared_memory = _triton.threads_of(kernel), kernel.metadata.shared
        self._steps.append(Launch(symbol, tuple(grid), threads, shared_memory, tuple(placed)))

    def _note_fallback(self, operation: Any, args: Any, kwargs: Any, result: Any) -> None:
        named = dict(zip((it.name for it in operation._schema.arguments), args, strict=False))
        changed = [it.name for it in operation._schema.arguments if it.is_write]
        written = _tensors([(named | kwargs).get(name) for name in changed])
        given = _tensors((args, kwargs))
        known = {id(it.untyped_storage()) for it in given}

        def is_new(value: Any) -> bool:
            return isinstance(value, torch.Tensor) and id(value.untyped_storage()) not in known

        produced = written + _tensors(result)
        if produced and not any(map(_is_on_device, produced)):
            if (
                any(map(_is_on_device, given))
                or torch.Tag.nondeterministic_seeded in operation.tags
            ):
                raise Error(f"{operation} computes on the CPU, so a call is no graph")
            return

        def view(tensor: torch.Tensor) -> Any:
            # Nothing that varies has reached the CPU, so what is there is a constant.
            return self._view(tensor) if _is_on_device(tensor) else tensor.clone()

        leaves = pytree.tree_leaves(result)
        made = tuple(self._view(it) if is_new(it) and _is_on_device(it) else None for it in leaves)
        args, kwargs = pytree.tree_map_only(torch.Tensor, view, (args, kwargs))
        self._steps.append(Fallback(operation, args, kwargs, tuple(map(view, written)), made))

    def _view(self, tensor: torch.Tensor) -> View:
        storage = self._storage(tensor)
        storage.uses.append(len(self._steps))
        place = Place(storage.number, spans.start_of(tensor) - storage.start)
        return View(place, tensor.dtype, tuple(tensor.shape), tensor.stride())

    def _storage(self, tensor: torch.Tensor) -> _Storage:
        storage = tensor.untyped_storage()
        known = self._by_id.get(id(storage))
        if known is None or known.alive() is not storage:
            known = _Storage(len(self._storages), storage.nbytes(), weakref.ref(storage))
            self._storages.append(known)
            self._by_id[id(storage)] = known
        return known


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [it for it in pytree.tree_leaves(tree) if isinstance(it, torch.Tensor)]


def _is_on_device(tensor: torch.Tensor) -> bool:
    return bool(tensor.device.type == spans.DEVICE)
