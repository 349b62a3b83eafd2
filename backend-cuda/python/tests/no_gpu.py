"""Has PyTorch take the CPU for the card, whose memory on the stand-in driver is the host's.

Inductor and Triton then compile for an H100 as ever. Like the stand-in, Triton's launcher knows one
kernel, add_vectors, and here it skips any other.
"""

import contextlib
import types
from unittest import mock

import torch
import torch.utils._triton
import triton
import triton.language as tl
from fgpu._torch import confine, spans
from triton.backends.compiler import GPUTarget

H100 = GPUTarget("cuda", 90, 32)


@triton.jit
def add_vectors(total, left, right, pairs, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < 2 * pairs
    tl.store(total + at, tl.load(left + at, inside) + tl.load(right + at, inside), inside)


def add(left, right, total=None):
    total = torch.empty_like(left) if total is None else total
    add_vectors[(left.numel() // 256,)](total, left, right, left.numel() // 2, 256)
    return total


def launcher(source, about):
    def launch(*words):
        if about.name.startswith("add_vectors"):
            total, left, right = (it.as_strided([2 * words[12]], [1]) for it in words[9:12])
            with torch.utils._python_dispatch._disable_current_modes():
                torch.add(left, right, out=total.data)

    return launch


class Confinement:
    has_demand = False

    def __init__(self, client, demand):
        self.client = client

    def in_order(self):
        return contextlib.nullcontext()


def install():
    torch.cuda.is_available = lambda: False
    torch.utils._triton.has_triton = lambda: True
    from fgpu._torch import exported
    from torch._inductor import config
    from torch._inductor.runtime import triton_helpers

    utils = types.SimpleNamespace(
        get_device_properties=lambda _: {"max_shared_mem": 227 << 10},
        load_binary=lambda *_: (1, 1, 32, 0, 1024),
    )
    driver = types.SimpleNamespace(
        launcher_cls=launcher,
        utils=utils,
        get_current_target=lambda: H100,
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)
    compile_kernel = triton.compile
    for owner, name, value in [
        (triton, "compile", lambda source, **given: compile_kernel(source, H100, given["options"])),
        (triton_helpers, "set_driver_to_cpu", lambda: None),
        (triton_helpers, "set_driver_to_gpu", lambda: None),
        (config, "cpu_backend", "triton"),
        (config, "compile_threads", 1),
        (spans, "DEVICE", "cpu"),
        (confine, "Confinement", Confinement),
        (exported, "_sm_count", lambda: 132),
        (exported, "_release_card", lambda: "0"),
    ]:
        mock.patch.object(owner, name, value).start()
