"""Needs the stand-in driver: Inductor's kernels become a workload that fgpu takes."""

import contextlib
import os
import tempfile
import tomllib
import unittest
from pathlib import Path
from unittest import mock

import fgpu
import no_gpu
import numpy as np
import torch
from fgpu import _command
from fgpu._torch.layout import Lifetime, pack
from torch import nn

no_gpu.install()
SWEEP = """
name = "sweep"
include = ["mine/mine.toml"]
[[sweep]]
device = "h100"
partitions = [2]
mechanisms = ["sm-color"]
workloads = ["mine"]
interferers = []
"""
SCENARIO = """
name = "scenario"
include = ["mine/mine.toml"]
workload.va.elements = 65536
[[scenario]]
name = "mine"
device = "h100"
duration = "200 ms"
predictions = "sim"
tenant = [{ workload = "mine", rate = "500/s", deadline = "5 ms" }, { workload = "va" }]
"""


class Everything(nn.Module):
    """An embedding, a convolution, attention and a cache."""

    def __init__(self):
        super().__init__()
        self.words, self.mix = nn.Embedding(1000, 32), nn.Conv1d(32, 32, 3, padding=1, bias=False)
        self.attend = nn.MultiheadAttention(32, 2, batch_first=True)
        self.register_buffer("cache", torch.zeros(1, 64, 32))

    def forward(self, tokens, positions):
        x = self.mix(self.words(tokens).mT).mT
        self.cache.index_copy_(1, positions, x)
        return self.attend(x, self.cache, self.cache, need_weights=False)[0]


class Export(unittest.TestCase):
    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))

    def test_a_model_becomes_a_table_whose_kernels_can_be_colored(self):
        model, tokens = Everything().eval(), torch.arange(16)[None] * 7
        # The stand-in cannot run these kernels.
        with mock.patch("fgpu._command.notes"):
            table = fgpu.export(model, (tokens, torch.arange(16)), "mine")
        self.assertEqual(table, Path("mine/mine.toml"))
        workload = tomllib.loads(table.read_text())["workload"]["mine"]
        buffers = workload["buffer"].items()
        roles = {name.rstrip("0123456789"): it.get("role") for name, it in buffers}
        expected = {"input": None, "weight": None, "state": "scratch", "output": "output"}
        self.assertEqual(roles, expected | {"scratch": "scratch"})
        by_count = {(it["type"], it["count"]): it.get("fill") for _, it in reversed(buffers)}
        self.assertAlmostEqual(by_count["f32", 32_000]["random"]["max"], 3**0.5, delta=0.03)
        stored = [np.fromfile(it, np.int64).tolist() for it in Path("mine").glob("*input*.bin")]
        self.assertCountEqual(stored, [tokens[0].tolist(), list(range(16))])

        Path("sweep.toml").write_text(SWEEP)
        checked = _command.output("run", "sweep.toml", "--backend", "cuda", "--dry-run")
        kernels = {it["kernel"] for it in workload["launch"]}
        self.assertIn(f"{len(kernels)} kernels checked", checked)
        colored = _command.output("ptx", "sweep.toml", "--workload", "mine")
        for kernel in colored.split(".entry")[1:]:
            self.assertRegex(kernel.split("griddepcontrol.wait")[0], r"ld\.param\S*\s+%rd")
        # Indices are checked, and yet the strings of those checks cost no access a range check.
        self.assertIn("__assertfail", colored)
        self.assertIn("%fgpu_anchor", colored)
        self.assertNotIn("%fgpu_inside", colored)
        folder = ", ".join(map(str, b"/inductor/"))
        self.assertNotRegex(Path("mine/mine.ptx").read_text(), f"/inductor/|{folder}")

    def test_an_export_is_recorded_and_can_be_tuned_as_it_is(self):
        weight = torch.rand(1 << 14).double()
        for _ in range(2):
            fgpu.export(lambda x: no_gpu.add(x, weight), torch.rand_like(weight), "mine")
        kept = {it: it.read_bytes() for it in Path("mine").iterdir()}
        busy = mock.patch("fgpu._command.notes", side_effect=fgpu.Error("the GPU is busy"))
        with busy, self.assertRaisesRegex(fgpu.Error, "busy"):
            fgpu.export(lambda x: no_gpu.add(x, x), weight, "mine")
        self.assertEqual({it: it.read_bytes() for it in Path("mine").iterdir()}, kept)
        Path("scenario.toml").write_text(SCENARIO)
        advice = _command.output("tune", "scenario.toml", "--out", "out")
        self.assertIn(": it keeps the SLO", advice)

    def test_what_would_be_wrong_or_lost_is_refused_before_a_file_is_written(self):
        x, dilated = torch.ones(1, 4, 16, 16), nn.Conv2d(4, 4, 3, dilation=2, bias=False).eval()
        Path("own.ptx").write_text("// mine")
        for cause, call in {
            "outside Triton: aten.convolution": lambda: fgpu.export(dilated, x, "a"),
            "training mode": lambda: fgpu.export(nn.ReLU(), x, "a"),
            "'a b' is no name": lambda: fgpu.export(dilated, x, "a b"),
            "own.ptx is no earlier export": lambda: fgpu.export(dilated, x, ".", name="own"),
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(fgpu.Error, cause):
                call()
        self.assertEqual(os.listdir(), ["own.ptx"])


class Tuning(unittest.TestCase):
    def blocks_of_softmax(self, rows, milliseconds):
        """Of the kernel that is chosen if each candidate takes this long."""
        from fgpu._torch import exported
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        def bench(tuner, launcher, *_):
            self.assertEqual(torch._C._len_torch_dispatch_stack(), 0)
            return milliseconds[launcher.config.kwargs["XBLOCK"]]

        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, XDG_CACHE_HOME=cache),
            mock.patch.object(CachingAutotuner, "bench", bench),
        ):
            program, _ = exported._trace(lambda x: x.softmax(-1), (torch.ones(rows, 128),), {})
        return program.steps[0].grid[0]

    def test_fewer_blocks_win_unless_they_cost_more_than_they_save(self):
        self.assertEqual(self.blocks_of_softmax(8192, {1: 0.010, 8: 0.011, 32: 0.011}), 256)
        self.assertEqual(self.blocks_of_softmax(4096, {1: 0.010, 8: 0.020, 32: 0.020}), 4096)


class Layout(unittest.TestCase):
    def test_tensors_share_memory_only_if_no_step_uses_both(self):
        random = np.random.default_rng(1)
        for _ in range(50):
            draws = random.integers([20, 5, 5000], size=(30, 3)).tolist()
            lifetimes = [Lifetime(first, first + steps, size) for first, steps, size in draws]
            offsets, length = pack(lifetimes)
            users = np.zeros((25, length), int)
            for (first, last, size), offset in zip(lifetimes, offsets, strict=True):
                self.assertEqual(offset % 512, 0)
                users[first : last + 1, offset : offset + size] += 1
            self.assertEqual(users.max(), 1)
        chain = [Lifetime(step, step + 1, 512) for step in range(9)]
        self.assertEqual(pack(chain)[1], 1024)


if __name__ == "__main__":
    unittest.main()
