"""Runs fgpu's experiments, and joins a partition of `fgpu serve` from PyTorch or Triton."""

from ._client import Buffer, Client, Demand, Graph, GraphLaunch, Kernel, Lease, Stream, join
from ._library import Error
from ._policy import Infeasible, Policy, Prediction
from ._results import Results, load, run
from ._torch import compile, confine_torch, export
from ._triton import TritonKernel

__all__ = [
    "Buffer",
    "Client",
    "Demand",
    "Error",
    "Graph",
    "GraphLaunch",
    "Infeasible",
    "Kernel",
    "Lease",
    "Policy",
    "Prediction",
    "Results",
    "Stream",
    "TritonKernel",
    "compile",
    "confine_torch",
    "export",
    "join",
    "load",
    "run",
]
