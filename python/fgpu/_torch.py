"""Keeps PyTorch on a partition's SMs."""

import functools
import os

from ._client import Client, Demand, join
from ._library import Error

# PyTorch does not own the stream that it is given.
_clients: list[Client] = []


def confine_torch(
    partition: int | None = None,
    *,
    socket: str | os.PathLike[str] | None = None,
    wait: bool = False,
    demand: Demand | None = None,
) -> Client:
    """Joins a partition until the process ends, and runs this thread's PyTorch work in it.

    Tensors are ordinary memory, which has all colors.
    """
    import torch

    if torch.cuda.is_initialized():
        # cuDNN would keep the plans that it has made for the whole GPU.
        raise Error("PyTorch has used the GPU already; call confine_torch before it does")
    client = join(partition, socket=socket, wait=wait, demand=demand)
    _clients.append(client)
    torch.cuda.init()
    torch.cuda.set_stream(torch.cuda.ExternalStream(client.stream.driver_stream()))
    # cuBLAS sizes its launches for the current context, whatever the stream.
    client.make_current()
    # The first fills the pool from which side streams and captured graphs take theirs.
    torch.cuda.Stream()
    # Its own threads would run the backward pass with the whole GPU's context.
    torch.autograd.set_multithreading_enabled(False)

    set_device = torch.cuda.set_device

    @functools.wraps(set_device)
    def set_device_and_stay(device: object) -> None:
        set_device(device)
        client.make_current()

    torch.cuda.set_device = set_device_and_stay
    return client
