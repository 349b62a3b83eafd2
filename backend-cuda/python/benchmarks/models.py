"""The benchmark's models, in bfloat16 with random weights. Each gives a job and what it returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torchvision
import transformers

TOKENS = 32
Compile = Callable[[Any], Any]


class Jobs(NamedTuple):
    #: What is timed.
    run: Callable[[], Any]
    #: What must be the same on ordinary memory.
    outputs: Callable[[], Any]
    #: What comes, untimed, before each `TOKENS` runs.
    reset: Callable[[], object] = lambda: None


def _classifier(model: Any, compile: Compile) -> Jobs:
    layout = torch.channels_last
    fast = compile(model.eval().bfloat16().to(memory_format=layout))
    images = torch.randn(8, 3, 224, 224).to("cuda", torch.bfloat16, memory_format=layout)
    # Only a later call has a head start.
    return Jobs(lambda: fast(images), lambda: [fast(-images), fast(images)])


def resnet50(compile: Compile) -> Jobs:
    return _classifier(torchvision.models.resnet50(), compile)


def vit(compile: Compile) -> Jobs:
    model = torchvision.models.vit_b_16()
    # It starts as zeros, with which any two outputs would be equal.
    model.heads.head.weight.normal_(std=0.02)
    return _classifier(model, compile)


def bert(compile: Compile) -> Jobs:
    fast = compile(transformers.BertModel(transformers.BertConfig()).eval().bfloat16())
    tokens = torch.randint(30_000, (8, 128), device="cuda")
    return Jobs(lambda: fast(tokens), lambda: fast(tokens).to_tuple())


def _decoder(compile: Compile, **shape: int) -> Jobs:
    config = transformers.LlamaConfig(num_attention_heads=32, num_key_value_heads=8, **shape)
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).eval().bfloat16()
    model.to_empty(device="cpu")
    model.model.rotary_emb = type(model.model.rotary_emb)(config)
    # Drawing billions of numbers would take minutes.
    drawn = 0.02 * torch.randn(max(it.numel() for it in model.parameters()) + 1000).bfloat16()
    for start, weight in enumerate(model.parameters()):
        part = drawn[start : start + weight.numel()].view_as(weight)
        weight.copy_(part if weight.ndim > 1 else 1 + part)
    last: dict[str, Any] = {}
    model.register_forward_pre_hook(lambda _, __, given: last.update(given), with_kwargs=True)
    fast, prompt = compile(model), torch.randint(1000, (1, 16), device="cuda")

    def generate(decoder: Any) -> Any:
        made = decoder.generate(
            prompt,
            min_new_tokens=TOKENS,
            max_new_tokens=TOKENS,
            do_sample=False,
            cache_implementation="static",
            disable_compile=True,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return made.sequences, made.logits

    def reset() -> None:
        if not last:
            generate(model)
        last["past_key_values"].reset()

    # A job is the call that `generate` makes for one token.
    return Jobs(lambda: fast(**last), lambda: generate(fast), reset)


def llama(compile: Compile) -> Jobs:
    """1.2 GB of weights."""
    return _decoder(compile, hidden_size=2048, intermediate_size=8192, num_hidden_layers=8)


def large(compile: Compile) -> Jobs:
    """14.0 GB of weights."""
    return _decoder(compile, hidden_size=4096, intermediate_size=14336, num_hidden_layers=31)


class _Stream(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        for name in ("left", "right", "total"):
            self.register_buffer(name, torch.rand(1 << 26, device="cuda"))

    def forward(self) -> None:
        self.total.copy_(self.left + self.right)


def stream(compile: Compile) -> Jobs:
    """The neighbor, which adds two vectors of 256 MiB."""
    fast = compile(_Stream().eval())
    return Jobs(fast, fast)
