"""One call of a model, as launches on numbered buffers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from . import spans

#: Matches the names of Inductor's own kernels.
_GENERATED = re.compile(r"triton_(?:for|per|poi|red|spl|tem)_")


@dataclass(frozen=True)
class Place:
    buffer: int
    #: In bytes.
    offset: int


@dataclass(frozen=True)
class View:
    """A tensor in a buffer."""

    place: Place
    dtype: torch.dtype
    shape: tuple[int, ...]
    stride: tuple[int, ...]

    @property
    def length(self) -> int:
        return spans.length_of(self.shape, self.stride, self.dtype)

    def empty(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.stride, dtype=self.dtype, device=spans.DEVICE)


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, ...]
    threads: int
    shared_memory: int
    args: tuple[Place | int | float, ...]


@dataclass(frozen=True)
class Fallback:
    """An operation that stays outside Triton, with views in place of its tensors."""

    operation: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The arguments that it updates in place.
    written: tuple[View, ...]
    #: What it returns, flattened, with `None` for all but new tensors.
    results: tuple[View | None, ...]


@dataclass(frozen=True)
class Input:
    """A stretch of one storage, in which some of a call's arguments lie."""

    #: Where each of them starts in it, by its position.
    starts: dict[int, int]
    length: int
    #: Whether it is worth keeping between calls, as weights and caches are.
    is_resident: bool
    is_written: bool
    #: Whether any of them has a type that PyTorch takes for indices.
    may_index: bool

    def locate(self, args: Sequence[Any]) -> tuple[torch.Tensor, int]:
        """Its first argument, and where it starts in that one's storage."""
        position, start = next(iter(self.starts.items()))
        return args[position], spans.start_of(args[position]) - start

    def contents(self, args: Sequence[Any]) -> torch.Tensor:
        first, start = self.locate(args)
        return spans.bytes_of(first.untyped_storage(), start, self.length)


@dataclass(frozen=True)
class Program:
    """Its buffers are numbered through all four kinds."""

    inputs: dict[int, Input]
    #: The bytes of the tensors that Inductor has folded into its code.
    constants: dict[int, torch.Tensor]
    #: The length of each storage that it returns.
    outputs: dict[int, int]
    #: The number and the length of the one buffer that holds all else.
    scratch: tuple[int, int]
    ptx: str
    steps: tuple[Launch | Fallback, ...]
    #: What it returns, with views in place of tensors.
    results: tuple[Any, ...]

    @property
    def fallbacks(self) -> list[str]:
        return sorted({str(it.operation) for it in self.steps if isinstance(it, Fallback)})

    @property
    def has_atomics(self) -> bool:
        """If so, two runs may add their floats in different orders."""
        return re.search(r"\b(atom|red)\.", self.ptx) is not None

    @property
    def is_harmless(self) -> bool:
        """Whether a run on any contents changes only its own buffers, and cannot fault."""
        return (
            # Inductor asserts most indices, but not all: a search trusts its `sorter`.
            not any(it.is_written or it.may_index for it in self.inputs.values())
            and all(isinstance(it, Launch) and _GENERATED.match(it.kernel) for it in self.steps)
            and "__assertfail" not in self.ptx
        )
