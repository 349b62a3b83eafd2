"""PyTorch in a partition. The other modules here import it, so they load at their first use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from .._client import Client, Demand
from .._library import Error
from .._versions import require

Model = TypeVar("Model", bound=Callable[..., Any])

# Otherwise `torch.cuda.is_available()` starts the driver, after which a process cannot join.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")


def confine_torch(
    partition: int | None = None,
    *,
    socket: str | os.PathLike[str] | None = None,
    wait: bool = False,
    demand: Demand | None = None,
) -> Client:
    """Joins a partition until the process ends, and runs every thread's PyTorch work in it.

    Tensors are ordinary memory, which has all colors.
    """
    from . import confine

    return confine.join(partition, socket, wait, demand).client


def compile(model: Model, example_input: object = None) -> Model:
    """`model` for inference, with its weights and activations in a partition's colors.

    It joins any free partition, unless `confine_torch` has joined one. `example_input` is a tensor,
    a tuple of arguments or a dictionary of keywords. With it the model compiles now, and otherwise
    at its first call.
    """
    require("torch", "triton")
    check_inference(model)
    from . import confine

    # Loading Inductor may start the driver.
    confinement = confine.current or confine.join()
    from . import compiled

    return cast(Model, compiled.compile_model(confinement, model, example_input))


def export(
    model: Callable[..., Any],
    example_input: object,
    folder: str | os.PathLike[str],
    *,
    name: str | None = None,
) -> Path:
    """Writes one call of `model` as a workload, records it, and returns the file to `include`.

    The workload has the folder's name by default. It needs a card, but no server.
    """
    require("torch", "triton")
    check_inference(model)
    from . import exported

    return exported.export_model(model, example_input, Path(folder), name)


def check_inference(model: object) -> None:
    if getattr(model, "training", False):
        raise Error("the model is in training mode, and fgpu is for inference; call its eval()")
