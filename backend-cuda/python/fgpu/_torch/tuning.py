"""Has Inductor's tuner prefer kernels of few blocks.

All partitions share the unit that hands blocks to the SMs. A kernel of very many short blocks waits
for it behind a neighbor's blocks, and makes those wait.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch.utils._python_dispatch import _disable_current_modes

#: An estimate of the time to hand out a block: 12,288 short ones took 15 us in half of an H100.
_BLOCK_MS = 1e-6


@contextlib.contextmanager
def preferring_few_blocks() -> Iterator[None]:
    """Charges each candidate, beside its own time, what its blocks take from the neighbors."""
    time = CachingAutotuner.bench

    def cost(tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> float:
        # To save memory it would time a copy from the host with each run of an in-place kernel.
        tuner.optimize_mem = False
        _, grid = tuner._interpret_args_grid(args, launcher.config)
        # A graph's first run is under a mode that checks operations, in Python. That is slower than
        # most kernels, and would be timed in their place.
        with _disable_current_modes():
            return float(time(tuner, launcher, *args, **kwargs)) + _BLOCK_MS * math.prod(grid)

    with mock.patch.object(CachingAutotuner, "bench", cost):
        yield
