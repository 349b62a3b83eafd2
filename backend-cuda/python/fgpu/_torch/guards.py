"""Notices a weight's new type, shape or strides, as after `half()`, where Dynamo would not.

Dynamo skips its guards on a tensor that is still in the same dictionary. Made to check those, it
walks every module, which takes most of the time that the GPU waits for a call.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards
from torch._guards import TracingContext
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.utils.weak import TensorWeakRef


class Outdated(Exception):
    """Ends a call, before it has any effect, whose graph was compiled for other tensors."""


def guarded(run: Callable[..., Any], graph: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
    """`run`, which Dynamo is compiling from `graph` now, behind checks of all its tensors."""
    examples = (it.meta["example_value"] for it in graph.find_nodes(op="placeholder"))
    # Dynamo always checks a tensor with a size that is marked as dynamic.
    is_fixed = [isinstance(it, torch.Tensor) and not has_free_symbols(it) for it in examples]
    given = set(map(id, inputs))
    # The model has only asked these for their type or shape.
    others = [
        (TensorWeakRef(it), _layout(it))
        for it in TracingContext.get().tensor_to_context
        if id(it) not in given
    ]
    guards: Any = None

    def check_and_run(*args: Any) -> Any:
        nonlocal guards
        tensors = tuple(itertools.compress(args, is_fixed))
        if guards is None:
            # They note the thread's modes, which differ while Dynamo compiles.
            guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        elif not guards.check(*tensors) or any(
            (tensor := alive()) is not None and _layout(tensor) != was for alive, was in others
        ):
            raise Outdated
        return run(*args)

    return check_and_run


def _layout(tensor: torch.Tensor) -> object:
    return tensor.dtype, tensor.device, tensor.shape, tensor.stride()
