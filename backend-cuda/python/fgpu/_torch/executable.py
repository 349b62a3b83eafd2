"""Runs a call's program in a partition's colors."""

import gc
import itertools
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .._client import Buffer, Graph, GraphLaunch
from .._library import Error
from . import mirrors, spans, tracer
from .confine import Confinement
from .inductor import InductorGraph
from .mirrors import Mirror, Residents
from .program import Fallback, Input, Launch, Place, View

#: Calls run one after another, so they can share their scratch memory.
_scratch: "weakref.WeakSet[Buffer]" = weakref.WeakSet()


class Executable:
    """Making one changes none of the arguments."""

    def __init__(self, confinement: Confinement, graph: InductorGraph, args: Sequence[Any]) -> None:
        self.graph, self._confinement = graph, confinement
        self._client, self._stream = confinement.client, confinement.client.stream
        with confinement.in_order():
            self._program, expected = tracer.trace(graph, args)
            self._sharing = tracer.sharing_written(graph, args)
            # Models that are gone may still hold colored memory.
            gc.collect()
            self._allocate(args)
            self._stages = self._build_stages()
            self._rehearse(args, expected)
        # A policy would count a wasted run against the runtime that the client has stated.
        self.can_run_unchecked = self._program.is_harmless and not confinement.has_demand
        if uncolored := self._program.fallbacks:
            warnings.warn(
                "these operations stay outside Triton, and so run on ordinary memory between "
                f"copies: {', '.join(uncolored)}",
                stacklevel=1,
            )

    def fits(self, args: Sequence[Any]) -> bool:
        """Whether the arguments share storages as they did, which Dynamo does not check."""
        for input in self._aliased:
            first, start = input.locate(args)
            storage = first.untyped_storage()
            if not 0 <= start <= storage.nbytes() - input.length or any(
                args[position].untyped_storage() is not storage
                or spans.start_of(args[position]) != start + offset
                for position, offset in input.starts.items()
            ):
                return False
        return tracer.sharing_written(self.graph, args) == self._sharing

    def inputs_among(self, args: Sequence[Any]) -> list[torch.Tensor]:
        """Those that each call copies."""
        return [args[position] for position in self._passing]

    def run_unchecked(self, inputs: Sequence[torch.Tensor]) -> None:
        """Runs on whatever weights it holds."""
        with self._confinement.in_order():
            self._copy_in(inputs)
            for stage in self._stages:
                self._run(stage)

    def refresh(self, args: Sequence[Any]) -> bool:
        """Copies the weights that have changed, and says whether there were any."""
        with self._confinement.in_order():
            return self._residents.hold(args)

    def __call__(self, args: Sequence[Any], *, has_run: bool = False) -> list[Any]:
        # If there is no memory for these, the call must not have changed a cache.
        outputs = self._new_outputs()
        with self._confinement.in_order():
            if not has_run:
                self._load(args)
                for input, mirror in self._written:
                    mirror.note_written(input.locate(args)[0])
                for stage in self._stages:
                    self._run(stage)
            self._store(outputs)
        if self._confinement.has_demand:
            # The server's policy sees a job end only here.
            self._stream.synchronize()
        return self._results(outputs, args)

    def _allocate(self, args: Sequence[Any]) -> None:
        program, empty = self._program, self._client.empty
        self._buffers: dict[int, Buffer] = {}
        self._residents = Residents()
        self._written: list[tuple[Input, Mirror]] = []
        self._passing: dict[int, Buffer] = {}
        for number, input in program.inputs.items():
            if input.is_resident:
                mirror = Mirror.of(self._confinement, *input.locate(args), input.length)
                self._residents.add(mirror, *next(iter(input.starts.items())))
                self._written += [(input, mirror)] if input.is_written else []
                self._buffers[number] = mirror.buffer
            else:
                self._buffers[number] = empty(input.length, np.uint8)
                self._passing[next(iter(input.starts))] = self._buffers[number]
        self._aliased = [it for it in program.inputs.values() if list(it.starts.values()) != [0]]
        for number, constant in program.constants.items():
            self._buffers[number] = empty(len(constant), np.uint8)
            self._stream.copy_in(self._buffers[number], constant.data_ptr())
        for number, length in program.outputs.items():
            if number not in program.constants:
                self._buffers[number] = empty(length, np.uint8)
        number, length = program.scratch
        shared = next((it for it in _scratch if it.nbytes >= length), None)
        self._buffers[number] = shared or empty(length, np.uint8)
        _scratch.add(self._buffers[number])

    def _build_stages(self) -> list[Graph | Fallback]:
        """A graph of each stretch of launches."""
        stages: list[Graph | Fallback] = []
        for _, stretch in itertools.groupby(self._program.steps, type):
            steps = list(stretch)
            if launches := [self._bind(it) for it in steps if isinstance(it, Launch)]:
                stages.append(self._client.closed_graph(self._program.ptx, launches))
            stages += (it for it in steps if isinstance(it, Fallback))
        return stages

    def _bind(self, launch: Launch) -> GraphLaunch:
        args = [self._from(it) if isinstance(it, Place) else it for it in launch.args]
        return GraphLaunch(launch.kernel, launch.grid, launch.threads, args, launch.shared_memory)

    def _rehearse(self, args: Sequence[Any], expected: list[torch.Tensor] | None) -> None:
        """Runs a call that sets the throttle, compares it with the traced one, and undoes it."""
        written = [mirror.buffer for _, mirror in self._written]
        if len(self._stages) > 1:
            # A later stage may overwrite what an earlier one left for it.
            written += [self._buffers[it] for it in self._program.outputs]
            written.append(self._from(Place(self._program.scratch[0], 0), self._program.scratch[1]))
        self._load(args)
        try:
            for stage in self._stages:
                if isinstance(stage, Graph):
                    stage.throttle(written)
                self._run(stage)
            outputs = self._new_outputs()
            self._store(outputs)
            states = [self._fetch(mirror.buffer) for _, mirror in self._written]
        finally:
            for _, mirror in self._written:
                mirror.forget()
        # A result that is a view of a written input has not been written here.
        stand_ins = list(args)
        for (input, _), state in zip(self._written, states, strict=True):
            for position, start in input.starts.items():
                stand_ins[position] = state[start:]
        results = [it for it in self._results(outputs, stand_ins) if isinstance(it, torch.Tensor)]
        if expected is not None and not tracer.are_equal(results + states, expected):
            raise Error(
                "the model's results in the partition differ from those of the same kernels on "
                "ordinary memory; it may return memory that it has not written"
            )

    def _load(self, args: Sequence[Any]) -> None:
        # The GPU copies these while the weights are checked.
        self._copy_in(self.inputs_among(args))
        self._residents.hold(args)

    def _copy_in(self, inputs: Sequence[torch.Tensor]) -> None:
        for tensor, buffer in zip(inputs, self._passing.values(), strict=True):
            mirrors.update(tensor)
            self._stream.copy_in(buffer, tensor.data_ptr())

    def _run(self, stage: Graph | Fallback) -> None:
        if isinstance(stage, Graph):
            self._stream.launch_graph(stage)
        else:
            self._run_between_copies(stage)

    def _run_between_copies(self, step: Fallback) -> None:
        tensors: dict[View, torch.Tensor] = {}

        def fetch(view: View) -> torch.Tensor:
            if view not in tensors:
                tensors[view] = view.empty()
                self._stream.copy_out(tensors[view].data_ptr(), self._from(view.place, view.length))
            return tensors[view]

        args, kwargs = pytree.tree_map_only(View, fetch, (step.args, step.kwargs))
        results = pytree.tree_leaves(step.operation(*args, **kwargs))
        changed = [(view, tensors[view]) for view in step.written]
        for view, tensor in [*changed, *zip(step.results, results, strict=True)]:
            if view is not None:
                if tensor.stride() != view.stride:
                    tensor = view.empty().copy_(tensor)
                self._stream.copy_in(self._from(view.place, view.length), tensor.data_ptr())

    def _new_outputs(self) -> dict[int, torch.Tensor]:
        return {number: _bytes(length) for number, length in self._program.outputs.items()}

    def _store(self, outputs: dict[int, torch.Tensor]) -> None:
        for number, output in outputs.items():
            self._stream.copy_out(output.data_ptr(), self._buffers[number])

    def _fetch(self, buffer: Buffer) -> torch.Tensor:
        contents = _bytes(buffer.nbytes)
        self._stream.copy_out(contents.data_ptr(), buffer)
        return contents

    def _results(self, outputs: dict[int, torch.Tensor], args: Sequence[Any]) -> list[Any]:
        def as_tensor(view: View) -> torch.Tensor:
            number, program = view.place.buffer, self._program
            if number in program.inputs:
                owner, start = program.inputs[number].locate(args)
            else:
                owner, start = outputs[number], 0
            storage, start = owner.untyped_storage(), start + view.place.offset
            return spans.tensor_in(storage, start, view.dtype, view.shape, view.stride)

        return [as_tensor(it) if isinstance(it, View) else it for it in self._program.results]

    def _from(self, place: Place, length: int | None = None) -> Buffer:
        """The bytes from `place` on, by default to its buffer's end."""
        whole = self._buffers[place.buffer]
        return whole.rows(place.offset, whole.nbytes if length is None else place.offset + length)


def _bytes(length: int) -> torch.Tensor:
    return torch.empty(length, dtype=torch.uint8, device=spans.DEVICE)
