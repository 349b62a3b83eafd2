"""Places a call's intermediate tensors in one buffer."""

from collections.abc import Sequence
from typing import NamedTuple

#: That of PyTorch's own allocations.
_ALIGNMENT = 512


class Lifetime(NamedTuple):
    #: The first and the last step that use a tensor.
    first: int
    last: int
    length: int


def pack(lifetimes: Sequence[Lifetime]) -> tuple[list[int], int]:
    """An offset for each, and the buffer's length.

    Each takes the lowest free place, which is the likeliest to be in the L2 still.
    """
    offsets, total = [0] * len(lifetimes), 0
    live: list[tuple[int, int, int]] = []
    for index in sorted(range(len(lifetimes)), key=lifetimes.__getitem__):
        first, last, length = lifetimes[index]
        live = sorted(it for it in live if it[2] >= first)
        offset = 0
        for start, end, _ in live:
            if offset + length <= start:
                break
            offset = max(offset, end + -end % _ALIGNMENT)
        live.append((offset, offset + length, last))
        offsets[index], total = offset, max(total, offset + length)
    return offsets, total
