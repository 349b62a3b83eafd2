"""Needs a server on a card: every way in which PyTorch launches stays on the partition's SMs."""

import itertools
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

import fgpu
import torch
import triton
import triton.language as tl

earlier_thread = ThreadPoolExecutor(1)
earlier_thread.submit(int).result()
client = fgpu.confine_torch()
BLOCKS = 65536


@triton.jit
def note_sms(smids):
    smid = tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, False, 1)
    tl.store(smids + tl.program_id(0), smid)


class Confined(unittest.TestCase):
    def setUp(self):
        self.smids = torch.full((BLOCKS,), -1, dtype=torch.int32, device="cuda")
        torch.cuda.synchronize()

    def launch(self, *_):
        note_sms[(BLOCKS,)](self.smids, num_warps=32)

    def assert_confined(self):
        torch.cuda.synchronize()
        used = set(self.smids.tolist())
        self.assertNotIn(-1, used)
        self.assertEqual(len(used), client.sm_count)

    def test_the_current_stream(self):
        self.launch()
        self.assert_confined()

    def test_side_streams_and_the_default_one(self):
        torch.cuda.set_device(0)
        sides = [torch.cuda.Stream(priority=-(index % 2)) for index in range(40)]
        for stream in [torch.cuda.default_stream(), *sides]:
            with torch.cuda.stream(stream):
                self.launch()
            self.assert_confined()

    def test_a_new_thread(self):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.test_side_streams_and_the_default_one).result()
            pool.submit(self.test_the_backward_pass).result()

    @unittest.skipIf(sys.version_info < (3, 12), "it is only warned of")
    def test_a_thread_that_was_running_already(self):
        earlier_thread.submit(self.launch).result()
        self.assert_confined()

    def test_threads_at_the_same_time(self):
        def work(number):
            with torch.cuda.stream(torch.cuda.Stream() if number % 2 else None):
                total, ones = (torch.full((256, 256), it, device="cuda") for it in (0.0, 1.0))
                for _ in range(2000):
                    total += number * ones @ ones
                self.launch()
                return total.unique().item()

        self.launch()
        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(work, range(8))), [512_000 * it for it in range(8)])
        self.assert_confined()

    def test_a_graph(self):
        self.launch()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.launch()
        self.smids.fill_(-1)
        graph.replay()
        self.assert_confined()

    def test_waiting_for_the_gpu_waits_for_a_graph(self):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(200):
                torch.cuda._sleep(1_000_000)
        for stream in 2 * [torch.cuda.current_stream(), torch.cuda.Stream()]:
            with torch.cuda.stream(stream):
                graph.replay()
            torch.cuda.synchronize()
            self.assertTrue(stream.query())

    def test_the_backward_pass(self):
        weights = torch.ones(64, 64, device="cuda", requires_grad=True)
        weights.register_hook(self.launch)
        (weights @ weights).sum().backward()
        self.assert_confined()
        self.assertEqual(weights.grad.unique().tolist(), [128])

    def test_cublas_in_many_shapes(self):
        sizes, types = [1, 64, 1000, 4096], [torch.float16, torch.bfloat16, torch.float32]
        for rows, inner, columns, kind in itertools.product(sizes, sizes, sizes, types):
            left = torch.ones(rows, inner, dtype=kind, device="cuda", requires_grad=True)
            product = left @ torch.ones(inner, columns, dtype=kind, device="cuda")
            product.sum().backward()
            self.assertTrue(bool((product == inner).all() & (left.grad == columns).all()))

    def test_cudnn(self):
        for torch.backends.cudnn.benchmark in [False, True]:
            layer, images = torch.nn.Conv2d(64, 128, 3), torch.randn(8, 64, 56, 56)
            expected = layer(images).detach()
            found = layer.cuda().half()(images.cuda().half())
            found.sum().backward()
            torch.testing.assert_close(found.detach().float().cpu(), expected, atol=0.01, rtol=0.01)

    def test_the_memory_limit_is_in_force_whatever_is_colored(self):
        free, _ = torch.cuda.mem_get_info()
        self.assertLess(free, client.ordinary_bytes)
        client.empty(client.colored_bytes, "u1")
        self.assertAlmostEqual(torch.cuda.mem_get_info()[0], free, delta=128 << 20)


if __name__ == "__main__":
    unittest.main()
