"""Takes a tensor's storage away for a while, so that nothing can read old contents from it."""

import functools

import torch

from . import spans

_OWN_DATA = "_fgpu_own_data"
_REFUSAL = (
    "a model of fgpu.compile has updated this tensor in its partition, from where this function "
    "cannot fetch it; call the tensor's detach() first, which does"
)


def seal(tensor: torch.Tensor) -> None:
    """Leaves `tensor` its shape, and makes any access to its data an error."""
    vars(tensor)[_OWN_DATA] = tensor.data
    tensor.data = _without_data(tensor.device, tensor.dtype, tensor.shape, tensor.stride())


def unseal(tensor: torch.Tensor) -> None:
    with torch._C.DisableTorchFunctionSubclass():
        tensor.data = vars(tensor).pop(_OWN_DATA)


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage:
    """Its own, even while it is sealed."""
    return vars(tensor).get(_OWN_DATA, tensor).untyped_storage()


@functools.cache
def _without_data(
    device: torch.device, dtype: torch.dtype, shape: torch.Size, stride: tuple[int, ...]
) -> torch.Tensor:
    length = spans.length_of(shape, stride, dtype)
    storage = torch._C._construct_storage_from_data_pointer(0, device, length)
    tensor = spans.tensor_in(storage, 0, dtype, shape, stride)
    # PyTorch cannot undo this, which is why the tensor's own storage does not get it.
    torch._C._set_storage_data_ptr_access_error_msg(storage._cdata, _REFUSAL)
    return tensor
