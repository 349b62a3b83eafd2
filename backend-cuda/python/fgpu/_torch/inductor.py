"""Has `torch.compile` make one graph of Triton kernels of a call."""

import contextlib
import functools
import os
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._dynamo import exc
from torch._dynamo.utils import guard_failures
from torch._functorch import config as autograd_config
from torch._inductor import compile_fx, config, lowering, select_algorithm, utils
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.output_code import CompiledFxGraph
from torch._inductor.runtime import compile_tasks
from torch._inductor.runtime.cache_dir_utils import temporary_cache_dir
from torch._inductor.runtime.hints import DeviceProperties
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._library import Error
from . import counters, guards, spans

aten = torch.ops.aten

_SETTINGS = {
    # Products and convolutions come from Triton's templates, and not from cuBLAS and cuDNN.
    "max_autotune_gemm": True,
    "max_autotune_gemm_backends": "TRITON",
    "max_autotune_conv_backends": "TRITON",
    "conv_1x1_as_mm": True,
    # These would bring calls of those libraries back.
    "pattern_matcher": False,
    "shape_padding": False,
    "triton.num_decompose_k_splits": 0,
    # Tensor maps hide their addresses from the rewriter.
    "triton.enable_persistent_tma_matmul": False,
    "triton.use_tensor_descriptor": False,
    # Every launch must pass through Triton's own launcher, where it is traced.
    "use_static_cuda_launcher": False,
    "triton.cudagraphs": False,
    "cpp_wrapper": False,
    # `Program.is_harmless` finds computed indices by their asserts.
    "assert_indirect_indexing": True,
    # Weights stay inputs, so that all shapes share them.
    "freezing": False,
    "benchmark_epilogue_fusion": False,
    "max_autotune_report_choices_stats": False,
    "autotune_num_choices_displayed": 0,
}
_TEMPLATED = (aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten._int_mm, aten._scaled_mm)
_MOST_SHAPES = 1024
_DYNAMO_SETTINGS = {
    "recompile_limit": _MOST_SHAPES,
    "accumulated_recompile_limit": _MOST_SHAPES,
    # It would ignore a hook that is added later.
    "skip_nnmodule_hook_guards": False,
    # `Guards` may turn this off, for the graph that is being compiled.
    "skip_tensor_guards_with_matching_dict_tags": True,
}


@dataclass(frozen=True)
class InductorGraph:
    """Inductor's code for one call, which runs on ordinary memory."""

    #: It empties the list of arguments that it is given.
    run: Callable[[list[Any]], Any]
    #: The positions of weights, and of the other arguments that rarely change.
    static: frozenset[int]
    #: The positions of the arguments that it updates in place.
    written: frozenset[int]
    #: The positions of those that are no tensors.
    numbers: tuple[int, ...]
    #: What kept its call from using the model's previous graph, if there was one.
    failed_guard: str | None


#: Gives what is to run in place of a graph.
Adopt = Callable[[InductorGraph], Callable[[list[Any]], Any]]


def compile_function(
    function: Callable[..., Any], sm_count: int, adopt: Adopt
) -> Callable[..., Any]:
    """`function` without gradients. Each new shape is compiled for so many SMs, and adopted.

    A call that raises `guards.Outdated` has dropped all those graphs, and can be made again.
    """
    # Its workers take PyTorch's ptxas. With Triton's, this process would compile all their work again.
    compile_tasks._set_triton_ptxas_path()
    AsyncCompile.warm_pool()
    checks = guards.Guards()

    def compile_inner(module: Any, inputs: Any, **options: Any) -> Any:
        # Until its workers have started, Inductor would compile every candidate in this process.
        AsyncCompile.wait_pool_ready()
        compiled = compile_fx.compile_fx_inner(module, inputs, **options)
        if not isinstance(compiled, CompiledFxGraph):
            # The graph has no operation, and only passes its arguments on.
            return compiled
        static, written = options["static_input_idxs"], compiled.mutated_input_idxs
        numbers = tuple(at for at, it in enumerate(inputs) if not isinstance(it, torch.Tensor))
        # Dynamo tries the latest graph first, and starts each reason with that graph's number.
        reasons = guard_failures.pop(code, None)
        failed_guard = reasons[0].split(": ", 1)[-1].splitlines()[0] if reasons else None
        graph = InductorGraph(
            compiled.current_callable, frozenset(static), frozenset(written), numbers, failed_guard
        )
        compiled.current_callable = adopt(graph)
        return compiled

    @counters.on_host
    def backend(module: Any, inputs: Any) -> Any:
        on_cpu = _inputs_on_cpu(module, inputs)

        def moved(args: Sequence[Any]) -> list[Any]:
            return [it.to(spans.DEVICE) if at in on_cpu else it for at, it in enumerate(args)]

        with _only_triton(), _tuned_for(sm_count):
            run = compile_fx.compile_fx(module, moved(inputs), inner_compile=compile_inner)
        on_device = (lambda *args: run(*moved(args))) if on_cpu else run
        return checks.around(on_device, module.graph, inputs)

    def entry(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    # Dynamo caches and counts its graphs by code object, so each model needs its own.
    code = entry.__code__.replace()
    own = types.FunctionType(code, globals(), closure=entry.__closure__)
    traced = torch.compile(own, backend=backend, fullgraph=True, dynamic=False)
    configure = torch._dynamo.config._make_closure_patcher(**_DYNAMO_SETTINGS)
    name_counters = torch.compiler.config._make_closure_patcher(dynamic_sources=counters.SOURCE)

    def call(*args: Any, **kwargs: Any) -> Any:
        restore_settings, restore_sources = configure(), name_counters()
        had_fast_path = torch.backends.mha.get_fastpath_enabled()
        # That path is a single operation, which Inductor cannot take apart.
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            with torch.no_grad():
                return traced(*args, **kwargs)
        except guards.Outdated:
            torch._dynamo.eval_frame.remove_from_cache(code)
            raise
        except (exc.Unsupported, exc.UserError) as cause:
            raise Error(f"a call of the model must be one graph: {cause}") from cause
        except (exc.ShortenTraceback, exc.FailOnRecompileLimitHit) as cause:
            raise Error(f"the model cannot be compiled: {cause}") from cause
        finally:
            torch.backends.mha.set_fastpath_enabled(had_fast_path)
            restore_sources()
            restore_settings()

    return call


def as_arguments(example: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(example, Mapping):
        return (), dict(example)
    return (example if isinstance(example, tuple) else (example,)), {}


def _inputs_on_cpu(module: Any, inputs: Sequence[Any]) -> set[int]:
    """Those that a call must move first, such as the length of a cache that is not yet used."""
    positions = set()
    for at, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if isinstance(inputs[at], torch.Tensor) and inputs[at].device.type != spans.DEVICE:
            if node.meta["example_value"]._version > 0:
                raise Error(f"it changes {node.name} on the CPU; move that tensor to the GPU")
            positions.add(at)
    return positions


@contextlib.contextmanager
def _only_triton() -> Iterator[None]:
    overloads = [getattr(it, name) for it in _TEMPLATED for name in it.overloads()]
    known = lowering.lowerings
    own = {it: _or_library(known[it]) for it in overloads if it in known}
    own[aten.convolution.default] = _or_library(_in_two_dimensions(known[aten.convolution.default]))
    with (
        config.patch(_SETTINGS),
        mock.patch.dict(known, own),
        sdpa_kernel(SDPBackend.MATH),
        # It prints a traceback for each candidate that needs too much shared memory.
        mock.patch.object(select_algorithm.log, "disabled", True),
        # A hit there would skip `compile_inner`. Inductor's own cache of graphs still serves.
        autograd_config.patch(enable_autograd_cache=False),
    ):
        yield


def _or_library(lower: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves an operation to cuBLAS or cuDNN only if no template fits it."""

    @functools.wraps(lower)
    def lower_somehow(*args: Any, **kwargs: Any) -> Any:
        try:
            return lower(*args, **kwargs)
        except select_algorithm.NoValidChoicesError:
            with config.patch(max_autotune_gemm_backends="ATEN", max_autotune_conv_backends="ATEN"):
                return lower(*args, **kwargs)

    return lower_somehow


def _in_two_dimensions(convolve: Callable[..., Any]) -> Callable[..., Any]:
    """Inductor has no template for a convolution in one dimension."""

    def lower(x: Any, weight: Any, bias: Any, *layout: Any) -> Any:
        if len(x.get_size()) != 3 or len(weight.get_size()) != 3:
            return convolve(x, weight, bias, *layout)
        stride, padding, dilation, transposed, output_padding, groups = layout
        flat = ((1, *stride), (0, *padding), (1, *dilation), transposed, (0, *output_padding))
        rows = (lowering.unsqueeze(it, 2) for it in (x, weight))
        return lowering.squeeze(convolve(*rows, bias, *flat, groups), 2)

    return lower


@contextlib.contextmanager
def _tuned_for(sm_count: int) -> Iterator[None]:
    of_card = DeviceProperties.create

    def of_partition(device: torch.device) -> DeviceProperties:
        return of_card(device)._replace(multi_processor_count=sm_count)

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with (
        # Inductor's keys of tuned kernels name only the card.
        temporary_cache_dir(str(cache / "fgpu" / "inductor" / f"{sm_count}-sms")),
        mock.patch.object(DeviceProperties, "create", of_partition),
        # It would use no templates on fewer than 68 SMs.
        mock.patch.object(utils, "is_big_gpu", lambda _: True),
    ):
        yield
