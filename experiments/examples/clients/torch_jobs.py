"""A PyTorch script as a tenant: `gemv` is a stack of a decoder's layers, and `copy` streams."""

import contextlib
import sys
import time
from collections.abc import Callable

import fgpu
import torch


def gemv() -> Callable[[], object]:
    layers = torch.randn(48, 8192, 4096, dtype=torch.float16, device="cuda")
    token = torch.randn(4096, dtype=torch.float16, device="cuda")
    return lambda: [torch.mv(layer, token) for layer in layers]


def copy() -> Callable[[], object]:
    source, target = torch.zeros(2, 2**28, device="cuda")
    return lambda: [torch.neg(source, out=target) for _ in range(4)]


def main() -> None:
    fgpu.confine_torch()
    job = {"gemv": gemv, "copy": copy}[sys.argv[1]]()
    job()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        job()
    # fgpu ends the run by closing standard output.
    with contextlib.suppress(BrokenPipeError):
        while True:
            start = time.monotonic_ns()
            graph.replay()
            torch.cuda.current_stream().synchronize()
            print("fgpu-job", start, time.monotonic_ns(), flush=True)


if __name__ == "__main__":
    main()
