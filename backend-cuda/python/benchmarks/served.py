"""Times PyTorch models in half of a card, beside an idle neighbor and beside one that streams.

    served.py fgpu MODEL...    with fgpu.compile, under a running `fgpu serve`
    served.py stock MODEL...   with torch.compile and CUDA graphs, under a private MPS daemon at 50%

It prints a table. Two processes take every other model each, and are each other's neighbor.
"""

import contextlib
import copy
import csv
import logging
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

import fgpu
import models
import numpy as np
import torch

#: The host's speed drifts by about as much as a neighbor changes it, so the two take turns.
TURNS = 10
SAMPLES_A_TURN = 4 * models.TOKENS
STREAMED_BYTES = 3 << 28

jobs: dict[str, models.Jobs] = {}


class Turn(NamedTuple):
    latencies: list[float]
    back_to_back: float


def stock(model: Any) -> Any:
    fast = copy.copy(model.cuda())
    fast.forward = torch.compile(model.forward, mode="reduce-overhead", dynamic=False)
    return fast


def prepare(side: str, names: list[str]) -> dict[str, dict[str, object]]:
    """Compiles these models, and compares fgpu's outputs with those on ordinary memory."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    if side == "fgpu":
        start = time.monotonic()
        fgpu.confine_torch()
        print(f"joined in {time.monotonic() - start:.1f} s", file=sys.stderr)
    found = {}
    for name in names:
        try:
            found[name] = prepare_one(side, name)
            print(name, found[name], file=sys.stderr)
        except Exception:
            # The others have taken minutes to compile.
            logging.getLogger(__name__).exception("%s is left out", name)
    return found


def prepare_one(side: str, name: str) -> dict[str, object]:
    job = jobs[name] = getattr(models, name)(fgpu.compile if side == "fgpu" else stock)
    start, is_compared = time.monotonic(), side == "fgpu" and name != "stream"
    if is_compared:
        colored = job.outputs()
        with ordinary_memory():
            torch.testing.assert_close(colored, job.outputs(), rtol=0, atol=0)
    job.reset()
    job.run()
    return {"compile_s": round(time.monotonic() - start), "outputs": "equal" if is_compared else ""}


def ordinary_memory() -> Any:
    from fgpu._torch.executable import Executable

    return mock.patch.object(Executable, "__call__", lambda it, args, **_: it.graph.run(args))


def latencies(name: str) -> list[float]:
    """The microseconds from each call to its outputs."""
    job, times = jobs[name], []
    for sample in range(-models.TOKENS, SAMPLES_A_TURN):
        if sample % models.TOKENS == 0:
            job.reset()
            job.run()
            torch.cuda.synchronize()
        start = time.perf_counter()
        job.run()
        torch.cuda.synchronize()
        times.append(1e6 * (time.perf_counter() - start))
    return times[models.TOKENS :]


def back_to_back(name: str) -> float:
    """The microseconds a call if none waits for the last, so that Python's own time is hidden."""
    job = jobs[name]
    job.reset()
    job.run()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(models.TOKENS):
        job.run()
    end.record()
    end.synchronize()
    return float(1000 * start.elapsed_time(end) / models.TOKENS)


def take_turn(name: str) -> Turn:
    return Turn(latencies(name), back_to_back(name))


def summarize(neighbor: str, turns: list[Turn]) -> dict[str, int]:
    times = np.concatenate([it.latencies for it in turns])
    median, p99 = np.percentile(times, [50, 99], method="inverted_cdf")
    found = {"p50": median, "p99": p99, "queued": np.median([it.back_to_back for it in turns])}
    return {f"{neighbor}_{key}_us": round(value) for key, value in found.items()}


def measure(name: str, own: Executor, neighbor: Executor, manager: Any) -> dict[str, int]:
    idle, beside, rates = [], [], []
    for _ in range(TURNS):
        idle.append(own.submit(take_turn, name).result())
        started, stop = manager.Event(), manager.Event()
        streaming = neighbor.submit(keep_streaming, started, stop)
        try:
            if not started.wait(10):
                raise RuntimeError("the neighbor has not started")
            beside.append(own.submit(take_turn, name).result())
        finally:
            stop.set()
        rates.append(streaming.result())
    found = summarize("idle", idle) | summarize("beside", beside)
    return found | {"neighbor_gb_per_s": min(rates)}


def keep_streaming(started: Any, stop: Any) -> int:
    """Keeps a job queued until `stop` is set, or for two minutes, and gives its GB/s."""
    start, count, last = time.monotonic(), 0, torch.cuda.Event()
    while not stop.is_set() and time.monotonic() - start < 120:
        jobs["stream"].run()
        last.synchronize()
        last, count = torch.cuda.current_stream().record_event(), count + 1
        if count == 2:
            started.set()
    torch.cuda.synchronize()
    return round(count * STREAMED_BYTES / 1e9 / (time.monotonic() - start))


@contextlib.contextmanager
def private_mps() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CUDA_MPS_PIPE_DIRECTORY=folder, CUDA_MPS_LOG_DIRECTORY=folder)
        subprocess.run(["nvidia-cuda-mps-control", "-d"], check=True)
        os.environ["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = "50"
        try:
            yield
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], input=b"quit\n", check=True)


def sm_count() -> int:
    return int(torch.cuda.get_device_properties().multi_processor_count)


def main(side: str, names: list[str]) -> None:
    spawn, rows = multiprocessing.get_context("spawn"), []
    with (
        private_mps() if side == "stock" else contextlib.nullcontext(),
        spawn.Manager() as manager,
        ProcessPoolExecutor(1, spawn) as first,
        ProcessPoolExecutor(1, spawn) as second,
    ):
        tenants = [(first, second, names[::2]), (second, first, names[1::2])]
        prepared = [
            own.submit(prepare, side, its + ["stream"] * bool(set(names) - set(its)))
            for own, _, its in tenants
        ]
        found = prepared[0].result() | prepared[1].result()
        for own, neighbor, its in tenants:
            for name in (it for it in its if it in found):
                rows.append(
                    {"side": side, "model": name, "sms_seen": own.submit(sm_count).result()}
                    | found[name]
                    | measure(name, own, neighbor, manager)
                )
                print(rows[-1], file=sys.stderr)
    if rows:
        table = csv.DictWriter(sys.stdout, rows[0], lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
    sys.exit(len(rows) < len(names))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("fgpu", "stock"):
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
