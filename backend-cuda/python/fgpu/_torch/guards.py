"""Notices a weight's new type, shape or strides, as after `half()`.

By default Dynamo skips its guards on a tensor that is still in the same dictionary. Its *full*
guards do not, but they walk every module, which takes most of the time that the GPU waits for a
call. So a graph has those only if a check of its arguments will not do.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards
from torch._guards import TracingContext
from torch.fx.experimental.symbolic_shapes import has_free_symbols


class Outdated(Exception):
    """Ends a call, before it has any effect, whose graph was compiled for other tensors."""


class Guards:
    """The checks of one model's graphs."""

    def __init__(self) -> None:
        # Tensors that have changed once may keep changing, and full guards keep a graph for each.
        self._has_changed = False

    def around(self, run: Callable[..., Any], graph: Any, inputs: Sequence[Any]) -> Any:
        """`run`, which Dynamo is compiling from `graph`. The caller must restore its settings."""
        if self._has_changed or _depends_on_others(inputs):
            torch._dynamo.config.skip_tensor_guards_with_matching_dict_tags = False
            return run

        examples = (it.meta["example_value"] for it in graph.find_nodes(op="placeholder"))
        # Dynamo never skips a tensor with a size that is marked as dynamic.
        is_fixed = [isinstance(it, torch.Tensor) and not has_free_symbols(it) for it in examples]
        guards: Any = None

        def check_and_run(*args: Any) -> Any:
            nonlocal guards
            tensors = tuple(itertools.compress(args, is_fixed))
            if guards is None:
                # They note the thread's modes, which differ while Dynamo compiles.
                guards = like(tensors)
            elif not guards.check(*tensors):
                self._has_changed = True
                raise Outdated
            return run(*args)

        return check_and_run


def like(tensors: Sequence[torch.Tensor]) -> Any:
    """Its `check` takes as many values, and says whether they have these types and layouts."""
    return TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)


def _depends_on_others(inputs: Sequence[Any]) -> bool:
    """Whether the model has asked a tensor for its type or shape, but not for its data."""
    given = set(map(id, inputs))
    return any(
        # Dynamo also notes what a view is a view of, which the model does not see.
        id(tensor) not in given and not context.tensor_source.name.endswith("._base")
        for tensor, context in TracingContext.get().tensor_to_context.items()
    )
