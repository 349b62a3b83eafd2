"""Keeps the Python integer in which a sliding window counts its tokens out of a graph.

Dynamo would compile a call anew for each value. Here it is a symbol, whose arithmetic stays on the
host. A result of it that a tensor needs is a constant again, under a guard.

Other integers stay constants: Dynamo cannot trace every use of a symbol, and its guards round some
divisions differently from Python.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_scalar

#: Matches Dynamo's name for the counter of Hugging Face's `StaticSlidingWindowLayer`.
SOURCE = r".*\.cumulative_length_int$"

#: Compiles a graph for its example inputs.
Backend = Callable[[Any, Sequence[Any]], Callable[..., Sequence[Any]]]


def on_host(backend: Backend) -> Backend:
    """`backend`, which is given graphs without their counters."""

    def fgpu_backend(module: Any, inputs: Sequence[Any]) -> Callable[..., Sequence[Any]]:
        graph, counters = module.graph, _find(module.graph)
        if not counters:
            return backend(module, inputs)
        parameters, results = graph.find_nodes(op="placeholder"), graph.output_node().args[0]

        def without_counters(args: Iterable[Any]) -> tuple[Any, ...]:
            pairs = zip(parameters, args, strict=True)
            # Inductor's positions of written arguments would skip a None.
            return tuple(0 if parameter in counters else it for parameter, it in pairs)

        # The host's graph counts, and calls what is left of the given one.
        host = fx.Graph()
        copies = {it: host.node_copy(it) for it in parameters}
        for node in (it for it in counters if it.op != "placeholder"):
            copies[node] = host.node_copy(node, copies.__getitem__)
        tensors = tuple(it for it in results if it not in counters)
        graph.output_node().args = (tensors,)
        _remove(counters)
        module.recompile()
        run = backend(module, without_counters(inputs))
        call = host.call_function(
            lambda *args: run(*args), without_counters(map(copies.get, parameters))
        )
        copies |= {node: fx.Proxy(call)[at].node for at, node in enumerate(tensors)}
        host.output(tuple(copies[it] for it in results))
        return fx.GraphModule({}, host).forward  # type: ignore[no-any-return]

    return fgpu_backend


def _find(graph: Any) -> dict[Any, None]:
    """The nodes that are counters or follow from them alone, in their order."""
    found: dict[Any, None] = {}
    for node in graph.nodes:
        if isinstance(node.meta.get("example_value"), torch.types.py_sym_types) and (
            re.match(SOURCE, node._dynamo_source.name)
            if node.op == "placeholder"
            else all(it in found for it in node.all_input_nodes)
        ):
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
