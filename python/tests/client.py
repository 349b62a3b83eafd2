"""Needs a server. The stand-in for the driver knows one kernel, add_vectors, by its name."""

import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fgpu
import numpy as np
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

PTX = Path(__file__).parents[2] / "experiments/examples/clients/add_vectors.ptx"


@triton.jit
def add_vectors(total, left, right, pairs: tl.int32, unused=None, BLOCK: tl.constexpr = 512):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < 2 * pairs
    tl.store(total + at, tl.load(left + at, inside) + tl.load(right + at, inside), inside)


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
            "not ndarray": lambda: kernel[1](buffer, self.values, buffer, 1),
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(fgpu.Error, cause):
                call()


if __name__ == "__main__":
    unittest.main()
