"""The bytes that tensors take of their storages."""

from collections.abc import Sequence

import torch

#: Where compiled models run.
DEVICE = "cuda"


def start_of(tensor: torch.Tensor) -> int:
    return int(tensor.storage_offset() * tensor.element_size())


def length_of(shape: Sequence[int], stride: Sequence[int], dtype: torch.dtype) -> int:
    """The bytes from a tensor's first element to the end of its last."""
    last = sum((size - 1) * step for size, step in zip(shape, stride, strict=True))
    return (last + 1) * dtype.itemsize if all(shape) else 0


def end_of(tensor: torch.Tensor) -> int:
    return start_of(tensor) + length_of(tensor.shape, tensor.stride(), tensor.dtype)


def bytes_of(storage: torch.UntypedStorage, start: int, length: int) -> torch.Tensor:
    return tensor_in(storage, start, torch.uint8, (length,), (1,))


def tensor_in(
    storage: torch.UntypedStorage,
    start: int,
    dtype: torch.dtype,
    shape: Sequence[int],
    stride: Sequence[int],
) -> torch.Tensor:
    empty = torch.empty(0, dtype=dtype, device=storage.device)
    return empty.set_(storage, start // dtype.itemsize, shape, stride)
