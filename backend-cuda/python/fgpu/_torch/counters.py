"""Keeps Python integers that only count, such as a sliding window's position, out of a graph.

Dynamo would compile a call anew for each value. Here an integer that changes becomes a symbol, whose
arithmetic stays on the host. A result of it that a tensor needs is a constant again, under a guard.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.source import TensorPropertySource
from torch._dynamo.variables.builder import VariableBuilder
from torch.fx.experimental.symbolic_shapes import guard_scalar

#: Compiles a graph for its example inputs.
Backend = Callable[[Any, Sequence[Any]], Callable[..., Sequence[Any]]]

_wrap_integer = VariableBuilder.wrap_symint


def make_symbolic() -> Callable[[], None]:
    """Holds until the function that it returns is called."""
    VariableBuilder.wrap_symint = _wrap_changing_integer
    return lambda: setattr(VariableBuilder, "wrap_symint", _wrap_integer)


def _wrap_changing_integer(*args: Any, **kwargs: Any) -> Any:
    # For a whole call, this setting would make the shapes of tensors symbolic too.
    with torch._dynamo.config.patch(automatic_dynamic_shapes=True):
        return _wrap_integer(*args, **kwargs)


def on_host(backend: Backend) -> Backend:
    """`backend`, which is given graphs without their counters."""

    def compile_rest(module: Any, inputs: Sequence[Any]) -> Callable[..., Sequence[Any]]:
        graph, counters = module.graph, _find(module.graph)
        if not counters:
            return backend(module, inputs)
        # The outer graph counts, and calls what is left of the given one.
        outer, parameters = fx.Graph(), graph.find_nodes(op="placeholder")
        own = {it: outer.node_copy(it) for it in parameters}
        for node in (it for it in counters if it.op != "placeholder"):
            own[node] = outer.node_copy(node, own.__getitem__)
        results = graph.output_node().args[0]
        rest = tuple(it for it in results if it not in counters)
        graph.output_node().args = (rest,)
        _remove(counters)
        module.recompile()

        def blanked(values: Iterable[Any]) -> tuple[Any, ...]:
            pairs = zip(parameters, values, strict=True)
            return tuple(None if parameter in counters else it for parameter, it in pairs)

        run = backend(module, blanked(inputs))
        given = blanked(own[it] for it in parameters)
        returned = fx.Proxy(outer.call_function(lambda *args: run(*args), given))
        own |= {node: returned[at].node for at, node in enumerate(rest)}
        outer.output(tuple(own[it] for it in results))
        return fx.GraphModule({}, outer).forward  # type: ignore[no-any-return]

    return compile_rest


def _find(graph: Any) -> dict[Any, None]:
    """The nodes that are such integers or follow from them alone, in their order."""
    found: dict[Any, None] = {}
    for node in graph.nodes:
        if not isinstance(node.meta.get("example_value"), torch.types.py_sym_types):
            continue
        if node.op == "placeholder":
            # A size that the caller has marked as dynamic belongs to its tensor.
            is_counter = not isinstance(node._dynamo_source, TensorPropertySource)
        else:
            is_counter = all(it in found for it in node.all_input_nodes)
        if is_counter:
            found[node] = None
    return found


def _remove(counters: dict[Any, None]) -> None:
    """Leaves only their placeholders, by which Dynamo will pass the arguments."""

    def constant(node: Any) -> Any:
        return guard_scalar(node.meta["example_value"]) if node in counters else node

    for node in reversed(counters):
        for user in list(node.users):
            user.args, user.kwargs = fx.map_arg((user.args, user.kwargs), constant)
        if node.op != "placeholder":
            node.graph.erase_node(node)
