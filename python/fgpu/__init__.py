"""Runs fgpu's experiments, and joins a partition of `fgpu serve` from PyTorch or Triton."""

from ._client import Buffer, Client, Demand, Graph, Kernel, Lease, Stream, join
from ._library import Error
from ._policy import Infeasible, Policy, Prediction
from ._results import Results, load, run
from ._torch import confine_torch
from ._triton import TritonKernel

__all__ = [
    "Buffer",
    "Client",
    "Demand",
    "Error",
    "Graph",
    "Infeasible",
    "Kernel",
    "Lease",
    "Policy",
    "Prediction",
    "Results",
    "Stream",
    "TritonKernel",
    "confine_torch",
    "join",
    "load",
    "run",
]
