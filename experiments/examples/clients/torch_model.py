"""A model of your own: `export` writes it as a workload, and `jobs` runs it as a command."""

import contextlib
import sys
import time

import fgpu
import torch

layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6, enable_nested_tensor=False).eval().bfloat16()
example = torch.randn(8, 128, 512).bfloat16()


def run_jobs() -> None:
    fast, tokens = fgpu.compile(model, example), example.cuda()
    # fgpu ends the run by closing standard output.
    with contextlib.suppress(BrokenPipeError):
        while True:
            start = time.monotonic_ns()
            fast(tokens)
            torch.cuda.synchronize()
            print("fgpu-job", start, time.monotonic_ns(), flush=True)


if sys.argv[1:] == ["export"]:
    fgpu.export(model, example, "encoder")
elif sys.argv[1:] == ["jobs"]:
    run_jobs()
else:
    sys.exit(__doc__)
