"""Needs a server on a card: compiled models compute what they do in PyTorch."""

import copy
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import fgpu
import torch
import transformers
from torch import nn
from torch.testing import assert_close

torch.manual_seed(0)
torch.set_grad_enabled(False)
CLOSE = {"atol": 0.02, "rtol": 0.02, "check_device": False}


class Everything(nn.Module):
    """An embedding, a convolution, attention, and a cache that each call adds to."""

    def __init__(self):
        super().__init__()
        self.words, self.mix = nn.Embedding(1000, 64), nn.Conv1d(64, 64, 3, padding=1)
        self.attend = nn.MultiheadAttention(64, 2, batch_first=True)
        self.register_buffer("cache", torch.zeros(1, 64, 64))
        self.register_buffer("length", torch.tensor(0))

    def forward(self, tokens):
        x = self.mix(self.words(tokens).mT).mT
        self.cache.index_copy_(1, self.length + torch.arange(16, device=x.device), x)
        self.length += 16
        return self.attend(x, self.cache, self.cache, need_weights=False)[0]


class Compiled(unittest.TestCase):
    def test_a_model_from_the_cpu_keeps_its_cache_on_any_stream_and_thread(self):
        model, tokens = Everything().eval(), torch.randint(1000, (4, 1, 16))
        eager = copy.deepcopy(model)
        fast = fgpu.compile(model, tokens[0])
        assert_close(fast(tokens[0]), eager(tokens[0]), **CLOSE)
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(tokens[1], device="cuda")
            given = tokens[1].cuda()
            torch.cuda._sleep(100_000_000)
            assert_close(fast(late.add_(given)), eager(tokens[1]), **CLOSE)
        with ThreadPoolExecutor(1) as pool:
            assert_close(pool.submit(fast, tokens[2].cuda()).result(), eager(tokens[2]), **CLOSE)
        self.assertRaisesRegex(RuntimeError, "detach", torch.asarray, model.cache, copy=True)
        assert_close(model.state_dict(), eager.state_dict(), **CLOSE)
        for each in (model, eager):
            each.length.zero_()
            each.words.weight.data.neg_()
        assert_close(fast(tokens[3]), eager(tokens[3]), **CLOSE)

    def test_a_head_start_follows_the_stream_and_the_weights(self):
        model = nn.Sequential(nn.Linear(64, 64), nn.Softmax(1)).eval()
        eager, rows = copy.deepcopy(model), 9 * torch.randn(3, 32, 64)
        fast = fgpu.compile(model, rows[0])
        assert_close(fast(rows[0]), eager(rows[0]), **CLOSE)
        from fgpu._torch.executable import Executable

        with mock.patch.object(
            Executable, "run_unchecked", autospec=True, side_effect=Executable.run_unchecked
        ) as runs:
            with torch.cuda.stream(torch.cuda.Stream()):
                late, given = torch.zeros_like(rows[1], device="cuda"), rows[1].cuda()
                torch.cuda._sleep(100_000_000)
                assert_close(fast(late.add_(given)), eager(rows[1]), **CLOSE)
            for each in (model, eager):
                each[0].weight.data.neg_()
            assert_close(fast(rows[2]), eager(rows[2]), **CLOSE)
        # The second guess was wrong.
        self.assertEqual(runs.call_count, 3)

    def test_a_compiled_model_can_be_exported_and_goes_on(self):
        model, tokens = Everything().eval(), torch.randint(1000, (1, 16))
        eager = copy.deepcopy(model)
        fast = fgpu.compile(model, tokens)
        assert_close(fast(tokens), eager(tokens), **CLOSE)
        with tempfile.TemporaryDirectory() as folder:
            table = fgpu.export(model, tokens, folder, name="mine")
            self.assertTrue(table.with_suffix(".fgrec").exists())
        assert_close(fast(tokens), eager(tokens), **CLOSE)

    def test_a_model_from_the_cpu_takes_no_ordinary_memory(self):
        fgpu.compile(nn.Identity().eval())
        model, free = nn.Embedding(1 << 16, 1024).eval(), torch.cuda.mem_get_info()[0]
        tokens, expected = torch.arange(9), model.weight[:9].clone()
        assert_close(fgpu.compile(model, tokens)(tokens).cpu(), expected)
        torch.cuda.empty_cache()
        self.assertLess(free - torch.cuda.mem_get_info()[0], model.weight.nbytes / 2)

    def test_waiting_for_the_gpu_waits_for_a_call_without_outputs(self):
        def step(total):
            total.add_(1)

        fast, total = fgpu.compile(step), torch.zeros(1 << 26, device="cuda")
        for _ in range(20):
            fast(total)
            torch.cuda.synchronize()
            self.assertTrue(torch.cuda.current_stream().query())
        self.assertEqual(total.unique().tolist(), [20])

    def test_operations_outside_triton_and_tensors_on_the_cpu(self):
        fgpu.compile(nn.Identity().eval())
        dilated, scale = nn.Conv2d(4, 4, 3, dilation=2).cuda(), torch.tensor(2.0)

        def model(x):
            return dilated(x.relu_() * scale).flatten().sort().values.sin()

        x = torch.randn(2, 4, 32, 32)
        with self.assertWarnsRegex(UserWarning, "copies: aten.convolution.default, aten.sort"):
            fast = fgpu.compile(model, x)
        self.assertLess(x.min(), 0)
        scale += 1
        assert_close(fast(x), model(x.cuda()), **CLOSE)
        self.assertEqual(x.min(), 0)


class SlidingWindows(unittest.TestCase):
    """The window fills halfway through the 32 tokens."""

    def check(self, name):
        widths = dict.fromkeys(["hidden_size", "intermediate_size", "vocab_size"], 256)
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
        config = transformers.AutoConfig.for_model(
            name, num_hidden_layers=2, sliding_window=32, **widths, **heads
        )
        model = transformers.AutoModelForCausalLM.from_config(config).eval().half()
        eager = copy.deepcopy(model).float()
        fast, prompt = fgpu.compile(model), torch.randint(3, 256, (1, 16), device="cuda")
        with mock.patch.object(
            fgpu.Client, "closed_graph", autospec=True, side_effect=fgpu.Client.closed_graph
        ) as graphs:
            for _ in range(2):
                made = fast.generate(
                    prompt,
                    min_new_tokens=32,
                    max_new_tokens=32,
                    cache_implementation="static",
                    disable_compile=True,
                    output_logits=True,
                    return_dict_in_generate=True,
                )
                expected = eager(made.sequences.cpu()).logits[:, 15:-1]
                assert_close(torch.stack(made.logits, 1), expected, **CLOSE)
        # The prompt has one, and a token one before the window is full and one after.
        self.assertEqual(graphs.call_count, 3)

    def test_mistral(self):
        self.check("mistral")

    def test_gemma(self):
        self.check("gemma2")


if __name__ == "__main__":
    unittest.main()
