"""Joins a partition of `fgpu serve` from Python, PyTorch and Triton.

It needs libfgpu_client.so on the library path, or named by FGPU_LIBRARY.
"""

from ._client import Buffer, Client, Demand, Graph, Kernel, Lease, Stream, join
from ._library import Error
from ._torch import confine_torch
from ._triton import TritonKernel

__all__ = [
    "Buffer",
    "Client",
    "Demand",
    "Error",
    "Graph",
    "Kernel",
    "Lease",
    "Stream",
    "TritonKernel",
    "confine_torch",
    "join",
]
