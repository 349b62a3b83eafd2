"""Needs a server. The stand-in for the driver knows one kernel, add_vectors, by its name."""

import ctypes
import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import fgpu
import numpy as np
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

PTX = Path(__file__).parents[3] / "experiments/examples/clients/add_vectors.ptx"


@triton.jit
def add_vectors(total, left, right, pairs: tl.int32, unused=None, BLOCK: tl.constexpr = 512):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < 2 * pairs
    tl.store(total + at, tl.load(left + at, inside) + tl.load(right + at, inside), inside)


@triton.jit
def square(matrix, row_stride, column_stride, depth):
    tile = tl.arange(0, 64)[:, None] * row_stride + tl.arange(0, 64) * column_stride
    total = tl.zeros((64, 64), tl.float32)
    for step in range(0, depth, 64):
        total = tl.dot(tl.load(matrix + step + tile), tl.load(matrix + tile + 2 * step), total)
    tl.store(matrix + tile, total.to(tl.float16))


class Client(unittest.TestCase):
    def setUp(self):
        self.client = self.enterContext(fgpu.join())
        self.stream = self.client.stream
        self.values = np.arange(2002.0).reshape(1001, 2)

    def test_arrays_keep_their_shape_type_and_order(self):
        larger_than_a_piece = np.arange(5_000_001, dtype=np.int32)
        for array in [self.values.T, np.float16(3), np.zeros((0, 4)), larger_than_a_piece]:
            assert_array_equal(self.stream.read(self.client.array(array)), array, strict=True)

    def test_collected_buffers_make_room(self):
        for _ in range(3):
            self.client.empty(self.client.colored_bytes, np.uint8)

    def test_ptx_runs_in_a_graph_on_views(self):
        add = self.client.load(PTX.read_text(), "add_vectors")
        buffer = self.client.array(self.values)
        low, high = buffer.rows(0, 500), buffer.rows(501, 1001)
        graph = self.stream.capture(
            lambda: self.stream.launch(add, 4, (128, 1), low, high, high, np.int64(500))
        )
        assert_array_equal(self.stream.read(buffer), self.values)
        self.stream.launch_graph(graph)
        assert_array_equal(self.stream.read(low), 2 * self.values[501:])

    def test_threads_share_the_client(self):
        add = self.client.load(PTX.read_text(), "add_vectors")

        def doubled(values):
            stream, buffer = self.client.new_stream(), self.client.array(values)
            stream.launch(add, 8, 128, buffer, buffer, buffer, 1001)
            return stream.read(buffer)

        inputs = [self.values + offset for offset in range(8)]
        with ThreadPoolExecutor(4) as pool:
            assert_array_equal(list(pool.map(doubled, inputs)), 2 * np.array(inputs))

    def test_without_a_policy_the_lease_stays(self):
        client = self.client
        joined = (client.sm_count, client.color_count, client.colored_bytes, None)
        self.assertEqual(client.current_lease(), joined)

    def test_triton_is_compiled_for_each_alignment(self):
        kernel, buffer = fgpu.TritonKernel(self.client, add_vectors), self.client.array(self.values)
        for pairs in [1001, 992]:
            total = self.client.array(np.zeros_like(self.values))
            kernel[lambda meta: triton.cdiv(2002, meta["BLOCK"])](
                total, buffer, buffer, pairs, num_warps=2
            )
            is_added = np.arange(1001)[:, None] < pairs
            assert_array_equal(self.stream.read(total), 2 * self.values * is_added)

    def test_an_argument_of_1_is_a_constant_and_the_ptx_suits_the_driver(self):
        buffer = self.client.array(np.zeros((64, 64), np.float16))
        self.client.driver_version = (12, 3)
        with mock.patch.object(self.client, "load", wraps=self.client.load) as load:
            for stride in [1, 3]:
                with mock.patch.object(self.stream, "launch"):
                    fgpu.TritonKernel(self.client, square)[1](buffer, 64, stride, 256)
        unit, other = (it.args[0] for it in load.call_args_list)
        self.assertEqual(("cp.async" in unit, "cp.async" in other), (True, False))
        self.assertIn(".version 8.3\n", unit)

    def test_an_autotuned_kernel_is_timed_and_what_it_updates_is_restored(self):
        configs = [triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 1024}, num_warps=8)]
        tuned = triton.autotune(configs, key=["pairs"], restore_value=["total"])(
            triton.heuristics({"unused": lambda _: None})(add_vectors)
        )
        kernel, tried = fgpu.TritonKernel(self.client, tuned), []

        def grid(meta):
            tried.append(meta["BLOCK"])
            return triton.cdiv(meta["total"].nbytes // 8, meta["BLOCK"])

        total, values = self.client.array(self.values), self.client.array(self.values)
        kernel[grid](total, total, values, 1001)
        self.assertEqual(set(tried), {256, 1024})
        tried.clear()
        kernel[grid](total, total, values, 1001)
        self.assertEqual(len(tried), 1)
        assert_array_equal(self.stream.read(total), 3 * self.values)

    def test_a_closed_graph_keeps_its_contents_while_its_throttle_is_set(self):
        total, values = self.client.array(self.values), self.client.array(self.values)
        launch = fgpu.GraphLaunch("add_vectors", 8, 128, [total, total, values, 1001])
        graph = self.client.closed_graph(PTX.read_text(), [launch, launch])
        throttled = graph.throttle([total])
        if "Queues" in os.environ.get("STAND_IN_FAULT", ""):
            self.assertEqual(throttled, 2)
        self.stream.launch_graph(graph)
        assert_array_equal(self.stream.read(total), 3 * self.values)

    def test_other_code_that_waits_for_the_context_waits_for_a_graph(self):
        driver, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(self.stream.driver_stream())
        total = self.client.array(self.values)
        launch = fgpu.GraphLaunch("add_vectors", 8, 128, [total, total, total, 1001])
        graph = self.client.closed_graph(PTX.read_text(), 50 * [launch])
        for _ in range(2):
            self.stream.launch_graph(graph)
            self.assertEqual(driver.cuCtxSynchronize(), 0)
            self.assertEqual(driver.cuStreamQuery(stream), 0)

    def test_a_collected_closed_graph_takes_its_kernels_along(self):
        total, values = self.client.array(self.values), self.client.array(self.values)
        launch = fgpu.GraphLaunch("add_vectors", 8, 128, [total, total, values, 1001])
        for _ in range(20):
            self.stream.launch_graph(self.client.closed_graph(PTX.read_text(), [launch]))
        assert_array_equal(self.stream.read(total), 21 * self.values)

    def test_misuse_is_refused(self):
        add = self.client.load(PTX.read_text(), "add_vectors")
        kernel, buffer = fgpu.TritonKernel(self.client, add_vectors), self.client.array(self.values)
        for cause, call in {
            "has joined already": fgpu.join,
            "the rate must be": lambda: fgpu.join(demand=fgpu.Demand(rate=0)),
            "not \\(3,\\) of int64": lambda: self.stream.write(buffer, [1, 2, 3]),
            "256 is not between": lambda: self.stream.fill(buffer, 256),
            "-1 is not between": lambda: self.client.empty(-1, float),
            "1002 is not between": lambda: buffer.rows(0, 1002),
            "Python objects": lambda: self.client.empty(1, object),
            "4294967296 is not": lambda: self.stream.launch(add, 2**32, 1),
            "takes 4 arguments, not 1": lambda: self.stream.launch(add, 1, 1, buffer),
            "1099511627776": lambda: kernel[1](buffer, buffer, buffer, 2**40),
            "no kernel.*`sum`": lambda: self.client.closed_graph(
                PTX.read_text(), [fgpu.GraphLaunch("sum", 1, 1, [])]
            ),
            "buffers and numbers.*ndarray": lambda: kernel[1](buffer, self.values, buffer, 1),
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(fgpu.Error, cause):
                call()


if __name__ == "__main__":
    unittest.main()
